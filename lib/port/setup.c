/* Making, starting and closing ports. */
#include <errno.h>
#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <stdatomic.h>

#include "base/error.h"
#include "port/eal.h"
#include "port/port.h"

enum {
    DESCRIPTORS = 512,
    RX_BUFFERS =
        5000, /* af_xdp keeps 2048 in its fill ring, and as many again until they are sent */
    HELD_BUFFERS = 2048,
};

static atomic_uint serial; /* keeps the names of devices and pools apart */

static int port_failure(const char *device, const char *step, int error)
{
    return fail(error < 0 ? -error : EIO, "cannot %s port '%s': %s", step, device, eal_complaint());
}

static int probe(struct port *port, const char *device)
{
    char name[RTE_DEV_NAME_MAX_LEN];
    int length = strcspn(device, ",");
    struct rte_eth_dev_info info;
    int error;

    snprintf(name, sizeof name, "%.*s", length, device);
    if (rte_eth_dev_get_port_by_name(name, &port->id) == 0)
        return 0;
    if (strncmp(device, "net_", 4) == 0) {
        snprintf(name, sizeof name, "%.*s_shfi%u", length, device, serial++);
        error = rte_vdev_init(name, device[length] ? device + length + 1 : "");
    } else {
        error = rte_dev_probe(device);
    }
    if (error || rte_eth_dev_get_port_by_name(name, &port->id) ||
        rte_eth_dev_info_get(port->id, &info))
        return port_failure(device, "create", -ENODEV);
    port->created = info.device;
    return 0;
}

static int configure(struct ports *ports, struct port *port, unsigned mtu)
{
    uint16_t rx_descriptors = DESCRIPTORS;
    uint16_t tx_descriptors = DESCRIPTORS;
    int socket = rte_eth_dev_socket_id(port->id);
    struct rte_eth_conf conf = {0};
    struct rte_eth_dev_info info;
    int error = rte_eth_dev_info_get(port->id, &info);

    /* af_packet and memif refuse a jumbo MTU, yet carry such frames if their buffers are large. */
    if (!error && mtu > RTE_ETHER_MTU && mtu + RTE_ETHER_HDR_LEN <= info.max_rx_pktlen)
        conf.rxmode.mtu = mtu;
    if (!error)
        error = rte_eth_dev_configure(port->id, 1, 1, &conf);
    if (!error)
        error = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_descriptors, &tx_descriptors);
    if (!error)
        error = rte_eth_rx_queue_setup(port->id, 0, rx_descriptors, socket, NULL, ports->rx_pool);
    if (!error)
        error = rte_eth_tx_queue_setup(port->id, 0, tx_descriptors, socket, NULL);
    if (!error)
        error = rte_eth_macaddr_get(port->id, &port->mac);
    return error;
}

/* A stack hands out the buffer that is still in the cache, and our threads have no mempool cache.
 */
static struct rte_mempool *make_pool(unsigned buffers, unsigned mtu, int socket)
{
    unsigned room =
        RTE_PKTMBUF_HEADROOM + mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 2 * RTE_VLAN_HLEN;
    char name[RTE_MEMPOOL_NAMESIZE];

    snprintf(name, sizeof name, "shfi%u", serial++);
    return rte_pktmbuf_pool_create_by_ops(
        name, buffers, 0, 0, RTE_MAX(room, (unsigned)RTE_MBUF_DEFAULT_BUF_SIZE), socket, "stack");
}

static int make_pools(struct ports *ports, unsigned count, unsigned mtu)
{
    int socket = rte_eth_dev_socket_id(ports->port[0].id);
    unsigned in_ports = count * (DESCRIPTORS + PORT_BURST);

    ports->spare_buffers = HELD_BUFFERS;
    ports->rx_pool = make_pool(RX_BUFFERS + in_ports, mtu, socket);
    ports->tx_pool = ports->rx_pool ? make_pool(HELD_BUFFERS + in_ports, mtu, socket) : NULL;
    if (!ports->tx_pool)
        return fail(rte_errno, "cannot make the hub's buffers: %s; give DPDK more memory",
                    rte_strerror(rte_errno));
    return 0;
}

static int add_port(struct ports *ports, char *const *devices, unsigned count, unsigned mtu)
{
    const struct rte_eth_dev_owner owner = {ports->owner, "shfi hub"};
    const char *device = devices[ports->count];
    struct port *port = &ports->port[ports->count];
    int error = probe(port, device);

    if (error)
        return error;
    if (rte_eth_dev_owner_set(port->id, &owner))
        return fail(EBUSY, "port '%s' is in use by another part of this program", device);
    if (ports->count++ == 0 && (error = make_pools(ports, count, mtu)))
        return error;
    if ((error = configure(ports, port, mtu)))
        return port_failure(device, "configure", error);
    error = rte_eth_dev_start(port->id);
    port->started = !error;
    ports->any_stopped |= !port->started;

    /* A memif client cannot start before its server. */
    return error && strncmp(device, "net_memif", 9) != 0 ? port_failure(device, "start", error) : 0;
}

int ports_open(struct ports *ports, char *const *devices, unsigned count, unsigned mtu,
               struct shfi_counters *counters)
{
    *ports = (struct ports){.counters = counters};
    int error = eal_start(devices, count);

    if (!error && rte_eth_dev_owner_new(&ports->owner))
        error = fail(ENOMEM, "DPDK cannot make an owner for the hub's ports");
    while (!error && ports->count < count)
        error = add_port(ports, devices, count, mtu);
    if (error)
        ports_close(ports);
    return error;
}

void ports_start(struct ports *ports)
{
    ports->any_stopped = false;
    for (struct port *port = ports->port; port < ports->port + ports->count; port++) {
        if (!port->started)
            port->started = rte_eth_dev_start(port->id) == 0;
        ports->any_stopped |= !port->started;
    }
}

void ports_close(struct ports *ports)
{
    ports_flush(ports);
    for (struct port *port = ports->port; port < ports->port + ports->count; port++) {
        if (port->started)
            rte_eth_dev_stop(port->id);
        rte_eth_dev_owner_unset(port->id, ports->owner);
        rte_eth_dev_close(port->id); /* the only way to make it let go of our buffers */
        if (port->created)
            rte_dev_remove(port->created);
    }
    rte_mempool_free(ports->tx_pool);
    rte_mempool_free(ports->rx_pool);
    *ports = (struct ports){0};
}
