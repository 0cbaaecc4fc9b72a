/* The kernel's UDP, as a job under mpirun or srun uses it when there is no fabric file. */
#include <inttypes.h>

#include "base/number.h"
#include "doctor.h"
#include "interfaces.h"
#include "system.h"

enum {
    SMALLEST_MTU = 576,
    SOCKET_BUFFER_BYTES = 4 << 20, /* what net_udp_socket asks for */
};

void check_udp_buffers(struct visit *visit)
{
    static const char *const limits[] = {"rmem_max", "wmem_max"};

    for (size_t i = 0; i < RTE_DIM(limits); i++) {
        long bytes = read_number("/proc/sys/net/core/%s", limits[i]);
        bool small = bytes < SOCKET_BUFFER_BYTES;

        if (bytes < 0) /* older kernels show these only in the first network namespace */
            continue;
        remedy(&visit->report, "sudo sysctl -w net.core.%s=%d", limits[i], SOCKET_BUFFER_BYTES);
        finding(&visit->report, small ? ADVICE : FINE, "udp", "net.core.%s is %ld%s", limits[i],
                bytes, small ? ", so bursts between hosts may be dropped and sent again" : "");
    }
}

/* Makes the choice that job/muster.c makes. */
void check_launched_network(struct visit *visit)
{
    struct report *report = &visit->report;
    const char *wanted = getenv("SHFI_INTERFACE");
    const char *limit = getenv("SHFI_MTU");
    uint64_t mtu = LINK_MAX_MTU;
    struct interface one;
    unsigned count = 0;

    if (limit && !parse_whole(limit, SMALLEST_MTU, LINK_MAX_MTU, &mtu)) {
        remedy(report, "set it to a number from %d to %d, or unset it", SMALLEST_MTU, LINK_MAX_MTU);
        finding(report, PROBLEM, "launch", "SHFI_MTU is '%s'", limit);
        return;
    }
    for (const struct ifaddrs *cursor = NULL;
         count < STATION_ADDRESSES && interface_next(&cursor, &one);) {
        if (!one.address || !one.is_up ||
            (wanted ? strcmp(wanted, one.name) != 0 : one.is_loopback))
            continue;
        count++;
        mtu = one.mtu >= SMALLEST_MTU && one.mtu < mtu ? one.mtu : mtu;
        finding(report, FINE, "launch", "a job across hosts would offer %s, on %s with MTU %u",
                dotted(one.address, one.mask).text, one.name, one.mtu);
    }
    if (count) {
        finding(report, FINE, "launch",
                "it would use MTU %" PRIu64 ", or another host's if that is less", mtu);
    } else if (wanted) {
        remedy(report, "set SHFI_INTERFACE to one that `ip -4 address show up` lists, or unset it");
        finding(report, PROBLEM, "launch",
                "'%s' is not an interface that is up with an IPv4 address", wanted);
    } else {
        remedy(report, "bring up an interface with an IPv4 address, if jobs are to span hosts");
        finding(report, ADVICE, "launch", "this host has no IPv4 address but loopback");
    }
    check_udp_buffers(visit);
}
