/* The kernel's UDP, as a job under mpirun or srun uses it when there is no fabric file. */
#include <errno.h>

#include "core/base/error.h"
#include "doctor.h"
#include "interfaces.h"
#include "net/port/udp_socket.h"
#include "net/socket/addresses.h"
#include "system.h"

void check_udp_buffers(struct doctor *doctor)
{
    static const char *const limits[] = {"rmem_max", "wmem_max"};

    for (size_t i = 0; i < RTE_DIM(limits); i++) {
        long bytes = read_number("/proc/sys/net/core/%s", limits[i]);
        bool small = bytes < SOCKET_BUFFER_BYTES;

        if (bytes < 0) /* older kernels show these only in the first network namespace */
            continue;
        remedy(&doctor->report, "sudo sysctl -w net.core.%s=%d", limits[i], SOCKET_BUFFER_BYTES);
        finding(&doctor->report, small ? ADVICE : FINE, "udp", "net.core.%s is %ld%s", limits[i],
                bytes, small ? ", so bursts between hosts may be dropped and sent again" : "");
    }
}

void check_launched_network(struct doctor *doctor)
{
    struct doctor_report *report = &doctor->report;
    struct host_addresses local;
    int error = host_addresses_read(&local);

    if (error == -ENETDOWN) {
        remedy(report, "bring up an interface with an IPv4 address, if jobs are to span hosts");
        finding(report, ADVICE, "launch", "%s", last_failure());
    } else if (error) {
        remedy(report, "correct it or unset it; `ip -4 address show up` lists the interfaces");
        finding(report, PROBLEM, "launch", "%s", last_failure());
    } else {
        for (const struct host_address *one = local.addresses; one < local.addresses + local.count;
             one++)
            finding(report, FINE, "launch", "a job across hosts would offer %s, on %s with MTU %u",
                    dotted(one->address, one->mask).text, one->interface, one->mtu);
        finding(report, FINE, "launch", "it would use MTU %u, or another host's if that is less",
                local.mtu);
    }
    check_udp_buffers(doctor);
}
