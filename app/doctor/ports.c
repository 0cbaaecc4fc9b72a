/* This host's ports, against what the kernel has. */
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
struct needs {
    uint64_t locked_bytes;
    bool udp_buffers;
    bool hugepages;
    int node; /* of the first NIC, where the buffers go */
};

static bool driven_by(const struct port_plan *port, const char *driver)
{
    return device_is(port->device, driver);
}

static void check_interface(struct visit *visit, const struct interface *interface)
{
    const struct ports_plan *plan = &visit->config->ports;
    struct report *report = &visit->report;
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
    check_node(visit, name, read_number("/sys/class/net/%s/device/numa_node", name));
}

static void check_socket(struct visit *visit, const struct port_plan *port)
{
    struct report *report = &visit->report;
    uint16_t udp_port = visit->config->ports.udp_port;
    struct dotted address = dotted(port->address, 0);
    struct interface interface;

    if (!interface_with(port->address, &interface)) {
        remedy(report, "give this host an address that `ip -4 address` lists, or check --host");
        finding(report, PROBLEM, "address", "%s does not belong to this host, as a socket's must",
                address.text);
        return;
    }
    finding(report, FINE, "address", "%s belongs to %s", address.text, interface.name);
    check_interface(visit, &interface);
    if (visit->hub_runs)
        return;
    int bound = udp_socket_bind(port->address, &udp_port);

    remedy(report, "choose another udp_port on every host; `ss -ulpn` shows those in use");
    if (bound < 0)
        finding(report, PROBLEM, "port", "%s", last_failure());
    close_private(&bound);
}

/* The hub answers ARP for a bare port, and the kernel would answer and refuse datagrams too. */
static void check_bare_address(struct visit *visit, const struct port_plan *port)
{
    struct report *report = &visit->report;
    struct dotted address = dotted(port->address, 0);
    struct interface owner;

    remedy(report, "give the port an address that nothing else has, or use 'port = socket'");
    if (interface_with(port->address, &owner))
        finding(report, PROBLEM, "address", "%s belongs to the kernel, on %s, as %s's must not",
                address.text, owner.name, port->device);
    else
        finding(report, FINE, "address", "%s is not the kernel's", address.text);
}

static void check_packet_rights(struct visit *visit)
{
    int probe = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0); /* with no protocol it is deaf */

    if (probe >= 0) {
        close(probe);
        finding(&visit->report, FINE, "rights", "af_packet has CAP_NET_RAW");
        return;
    }
    int error = errno;

    remedy(&visit->report, "run `shfi hub` as root or from its systemd unit, or use 'transport = "
                           "udp' with sockets, which need no rights");
    finding(&visit->report, hub_blocker(visit), "rights", "af_packet needs CAP_NET_RAW: %s",
            strerror(error));
}

static void check_xdp(struct visit *visit, const struct interface *interface)
{
    struct report *report = &visit->report;
    unsigned mtu = RTE_MAX(interface->mtu, visit->config->ports.mtu);

    remedy(report, "run `shfi hub` as root outside any user namespace, or use net_af_packet");
    if (is_real_root())
        finding(report, FINE, "rights", "af_xdp has real root");
    else
        finding(report, hub_blocker(visit), "rights", "af_xdp needs real root");
    remedy(report, "lower the MTU of both %s and the fabric, or use net_af_packet",
           interface->name);
    if (mtu > XDP_LARGEST_MTU)
        finding(report, PROBLEM, "mtu", "af_xdp takes an MTU of at most %d, not %u",
                XDP_LARGEST_MTU, mtu);
}

/* A ring each way, of DPDK's default size or, for jumbo frames, the one that port/setup.c gives. */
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

/* af_packet or af_xdp. */
static void check_borrowed(struct visit *visit, const struct port_plan *port, struct needs *needs)
{
    struct report *report = &visit->report;
    const char *comma = strchr(port->device, ',');
    struct rte_kvargs *arguments = comma ? rte_kvargs_parse(comma + 1, NULL) : NULL;
    const char *name = rte_kvargs_get(arguments, "iface");
    struct interface interface;

    if (!name || !interface_named(name, &interface)) {
        remedy(report, "end the port with ',iface=NAME', for a name that `ip link` lists");
        finding(report, PROBLEM, "port", "%s names no interface of this host", port->device);
    } else if (driven_by(port, "net_af_xdp")) {
        check_interface(visit, &interface);
        check_xdp(visit, &interface);
    } else {
        check_interface(visit, &interface);
        check_packet_rights(visit);
        needs->locked_bytes += packet_ring_bytes(arguments, visit->config->ports.mtu);
    }
    rte_kvargs_free(arguments);
}

static void check_nic(struct visit *visit, const struct port_plan *port, struct needs *needs)
{
    char address[32];

    snprintf(address, sizeof address, "%.*s", (int)strcspn(port->device, ","), port->device);
    int node = check_pci(visit, address);

    check_node(visit, address, node);
    needs->node = needs->hugepages ? needs->node : node;
    needs->hugepages = true;
}

static void check_port(struct visit *visit, const struct port_plan *port, struct needs *needs)
{
    struct report *report = &visit->report;

    if (driven_by(port, SOCKET_DEVICE)) {
        needs->udp_buffers = true;
        check_socket(visit, port);
        return;
    }
    if (!device_is_virtual(port->device)) {
        check_nic(visit, port, needs);
    } else if (driven_by(port, "net_af_packet") || driven_by(port, "net_af_xdp")) {
        check_borrowed(visit, port, needs);
    } else if (driven_by(port, "net_memif")) {
        remedy(report, "keep memif for benchmarks, and use af_packet or a socket otherwise");
        finding(report, ADVICE, "port", "memif can crash a process when its far end dies");
    } else {
        remedy(report, "start `shfi hub`, which says whether DPDK accepts it");
        finding(report, ADVICE, "port", "%s cannot be checked without starting it", port->device);
    }
    if (visit->config->ports.udp_port)
        check_bare_address(visit, port);
}

void check_ports(struct visit *visit)
{
    const struct ports_plan *plan = &visit->config->ports;
    struct needs needs = {.node = -1};

    for (unsigned i = 0; i < plan->count; i++)
        check_port(visit, &plan->port[i], &needs);
    if (needs.udp_buffers)
        check_udp_buffers(visit);
    check_hugepages(visit, needs.hugepages, needs.node);
    check_locked_memory(visit, needs.hugepages ? UINT64_MAX : needs.locked_bytes);
}
