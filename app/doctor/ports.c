/* Checks this host's ports in the fabric file against the kernel's interfaces and devices. */
#include <errno.h>
#include <rte_kvargs.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/number.h"
#include "core/base/process.h"
#include "doctor.h"
#include "interfaces.h"
#include "net/port/eal.h"
#include "net/port/udp_socket.h"
#include "system.h"

enum {
    XDP_LARGEST_MTU = 3000
};

/* What the ports ask of the host, all together. */
struct port_needs {
    uint64_t locked_bytes;
    bool udp_buffers;
    bool hugepages;
    int node; /* of the first NIC, where the buffers go */
};

static bool driven_by(const struct port_plan *port, const char *driver)
{
    return device_is(port->device, driver);
}

static void check_interface(struct doctor *doctor, const struct interface *interface)
{
    const struct ports_plan *plan = &doctor->config->ports;
    struct doctor_report *report = &doctor->report;
    const char *name = interface->name;

    if (!interface->is_up) {
        remedy(report, "sudo ip link set %s up", name);
        finding(report, PROBLEM, "port", "%s is down", name);
    } else if (!interface->has_carrier) {
        remedy(report, "check its cable, and that the far end is up");
        finding(report, plan->count > 1 ? ADVICE : PROBLEM, "port", "%s has no carrier", name);
    } else {
        finding(report, FINE, "port", "%s is up", name);
    }
    remedy(report, "sudo ip link set %s mtu %u, or set 'mtu = %u' under [fabric] on every host",
           name, plan->mtu, interface->mtu);
    finding(report, interface->mtu < plan->mtu ? PROBLEM : FINE, "mtu",
            "%s has MTU %u, and the fabric %u", name, interface->mtu, plan->mtu);
    check_node(doctor, name, read_number("/sys/class/net/%s/device/numa_node", name));
}

static void check_socket(struct doctor *doctor, const struct port_plan *port)
{
    struct doctor_report *report = &doctor->report;
    uint16_t udp_port = doctor->config->ports.udp_port;
    struct dotted address = dotted(port->address, 0);
    struct interface interface;

    if (!interface_with(port->address, &interface)) {
        remedy(report, "give this host an address that `ip -4 address` lists, or check --host");
        finding(report, PROBLEM, "address", "%s does not belong to this host, as a socket's must",
                address.text);
        return;
    }
    finding(report, FINE, "address", "%s belongs to %s", address.text, interface.name);
    check_interface(doctor, &interface);
    if (doctor->hub_runs)
        return;
    int bound = udp_socket_bind(port->address, &udp_port);

    remedy(report, "choose another udp_port on every host; `ss -ulpn` shows those in use");
    if (bound < 0)
        finding(report, PROBLEM, "port", "%s", last_failure());
    close_private(&bound);
}

/*
 * On a DPDK port, the hub answers ARP itself. If the kernel had the same address, it would answer
 * too, and would refuse the hub's datagrams.
 */
static void check_dpdk_port_address(struct doctor *doctor, const struct port_plan *port)
{
    struct doctor_report *report = &doctor->report;
    struct dotted address = dotted(port->address, 0);
    struct interface owner;

    remedy(report, "give the port an address that nothing else has, or use 'port = socket'");
    if (interface_with(port->address, &owner))
        finding(report, PROBLEM, "address", "%s belongs to the kernel, on %s, as %s's must not",
                address.text, owner.name, port->device);
    else
        finding(report, FINE, "address", "%s is not the kernel's", address.text);
}

static void check_packet_rights(struct doctor *doctor)
{
    int probe = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0); /* protocol 0 receives nothing */

    if (probe >= 0) {
        close(probe);
        finding(&doctor->report, FINE, "rights", "af_packet has CAP_NET_RAW");
        return;
    }
    int error = errno;

    remedy(&doctor->report, "run `shfi hub` as root or from its systemd unit, or use 'transport = "
                            "udp' with sockets, which need no rights");
    finding(&doctor->report, hub_blocker(doctor), "rights", "af_packet needs CAP_NET_RAW: %s",
            strerror(error));
}

static void check_xdp(struct doctor *doctor, const struct interface *interface)
{
    struct doctor_report *report = &doctor->report;
    unsigned mtu = RTE_MAX(interface->mtu, doctor->config->ports.mtu);

    remedy(report, "run `shfi hub` as root outside any user namespace, or use net_af_packet");
    if (is_real_root())
        finding(report, FINE, "rights", "af_xdp has real root");
    else
        finding(report, hub_blocker(doctor), "rights", "af_xdp needs real root");
    remedy(report, "lower the MTU of both %s and the fabric, or use net_af_packet",
           interface->name);
    if (mtu > XDP_LARGEST_MTU)
        finding(report, PROBLEM, "mtu", "af_xdp takes an MTU of at most %d, not %u",
                XDP_LARGEST_MTU, mtu);
}

/*
 * The memory that af_packet locks: a ring in each direction, of DPDK's default size or, for jumbo
 * frames, the size that net/port/setup.c gives.
 */
static uint64_t packet_ring_bytes(const struct rte_kvargs *arguments, unsigned mtu)
{
    bool jumbo = mtu > RTE_ETHER_MTU && !rte_kvargs_get(arguments, "framesz");
    uint64_t size, count;

    if (!parse_whole(rte_kvargs_get(arguments, "framesz"), 1, UINT32_MAX, &size))
        size = jumbo ? jumbo_ring_bytes(mtu) : 2048;
    if (!parse_whole(rte_kvargs_get(arguments, "framecnt"), 1, INT32_MAX, &count))
        count = jumbo ? JUMBO_RING_FRAMES : 512;
    return 2 * size * count;
}

/* Checks an af_packet or af_xdp port, which works through one of the kernel's interfaces. */
static void check_kernel_backed_port(struct doctor *doctor, const struct port_plan *port,
                                     struct port_needs *needs)
{
    struct doctor_report *report = &doctor->report;
    const char *comma = strchr(port->device, ',');
    struct rte_kvargs *arguments = comma ? rte_kvargs_parse(comma + 1, NULL) : NULL;
    const char *name = rte_kvargs_get(arguments, "iface");
    struct interface interface;

    if (!name || !interface_named(name, &interface)) {
        remedy(report, "end the port with ',iface=NAME', for a name that `ip link` lists");
        finding(report, PROBLEM, "port", "%s names no interface of this host", port->device);
    } else if (driven_by(port, "net_af_xdp")) {
        check_interface(doctor, &interface);
        check_xdp(doctor, &interface);
    } else {
        check_interface(doctor, &interface);
        check_packet_rights(doctor);
        needs->locked_bytes += packet_ring_bytes(arguments, doctor->config->ports.mtu);
    }
    rte_kvargs_free(arguments);
}

static void check_nic(struct doctor *doctor, const struct port_plan *port, struct port_needs *needs)
{
    char address[32];

    snprintf(address, sizeof address, "%.*s", (int)strcspn(port->device, ","), port->device);
    int node = check_pci(doctor, address);

    check_node(doctor, address, node);
    needs->node = needs->hugepages ? needs->node : node;
    needs->hugepages = true;
}

static void check_port(struct doctor *doctor, const struct port_plan *port,
                       struct port_needs *needs)
{
    struct doctor_report *report = &doctor->report;

    if (driven_by(port, SOCKET_DEVICE)) {
        needs->udp_buffers = true;
        check_socket(doctor, port);
        return;
    }
    if (!device_is_virtual(port->device)) {
        check_nic(doctor, port, needs);
    } else if (driven_by(port, "net_af_packet") || driven_by(port, "net_af_xdp")) {
        check_kernel_backed_port(doctor, port, needs);
    } else if (driven_by(port, "net_memif")) {
        remedy(report, "keep memif for benchmarks, and use af_packet or a socket otherwise");
        finding(report, ADVICE, "port", "memif can crash a process when its far end dies");
    } else {
        remedy(report, "start `shfi hub`, which says whether DPDK accepts it");
        finding(report, ADVICE, "port", "%s cannot be checked without starting it", port->device);
    }
    if (doctor->config->ports.udp_port)
        check_dpdk_port_address(doctor, port);
}

void check_ports(struct doctor *doctor)
{
    const struct ports_plan *plan = &doctor->config->ports;
    struct port_needs needs = {.node = -1};

    for (unsigned i = 0; i < plan->count; i++)
        check_port(doctor, &plan->port[i], &needs);
    if (needs.udp_buffers)
        check_udp_buffers(doctor);
    check_hugepages(doctor, needs.hugepages, needs.node);
    check_locked_memory(doctor, needs.hugepages ? UINT64_MAX : needs.locked_bytes);
}
