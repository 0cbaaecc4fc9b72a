/* Making, starting and closing ports. */
#include <errno.h>
#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/machine.h"
#include "port/eal.h"
#include "port/port.h"

enum {
    DESCRIPTORS = 512,
    RX_BUFFERS =
        5000, /* af_xdp keeps 2048 in its fill ring, and as many again until they are sent */
    HELD_BUFFERS = 2048,
};

#define DIAL_EVERY (5 * MILLISECOND)
#define HANDSHAKE_TIME (500 * MILLISECOND)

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
    if (device_is_virtual(device)) {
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

/*
 * A stack hands out the buffer that is still in the cache, and our threads have no mempool cache.
 * Without DMA the buffers are packed across page boundaries, as af_xdp takes them to be.
 */
static struct rte_mempool *make_pool(unsigned buffers, unsigned mtu, int socket, bool for_dma)
{
    unsigned frame = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + mtu + RTE_ETHER_CRC_LEN;
    unsigned room = RTE_PKTMBUF_HEADROOM + RTE_MAX(frame, (unsigned)RTE_MBUF_DEFAULT_DATAROOM);
    char name[RTE_MEMPOOL_NAMESIZE];

    snprintf(name, sizeof name, "shfi%u", serial++);
    struct rte_mempool *pool = rte_mempool_create_empty(
        name, buffers, sizeof(struct rte_mbuf) + room, 0, sizeof(struct rte_pktmbuf_pool_private),
        socket, for_dma ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG);

    if (pool && rte_mempool_set_ops_byname(pool, "stack", NULL) == 0) {
        rte_pktmbuf_pool_init(pool, NULL);
        if (rte_mempool_populate_default(pool) > 0) {
            rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
            return pool;
        }
    }
    rte_mempool_free(pool);
    return NULL;
}

/* On the NUMA node of the first NIC. The virtual ports come later: memif listens once it exists. */
static int make_pools(struct ports *ports, char *const *devices, unsigned count, unsigned mtu)
{
    unsigned in_ports = count * (DESCRIPTORS + PORT_BURST);
    int socket = SOCKET_ID_ANY;
    bool for_dma = false;

    for (unsigned i = 0; i < count && !for_dma; i++) {
        for_dma = !device_is_virtual(devices[i]);
        if (for_dma && probe(&ports->port[i], devices[i]) == 0)
            socket = rte_eth_dev_socket_id(ports->port[i].id);
    }
    ports->spare_buffers = HELD_BUFFERS;
    ports->rx_pool = make_pool(RX_BUFFERS + in_ports, mtu, socket, for_dma);
    ports->tx_pool = make_pool(HELD_BUFFERS + in_ports, mtu, socket, for_dma);
    if (!ports->rx_pool || !ports->tx_pool)
        return fail(
            ENOMEM,
            "cannot make the hub's buffers: DPDK needs more memory, and its stack mempool driver");
    return 0;
}

static int add_port(struct ports *ports, const char *device, unsigned mtu)
{
    const struct rte_eth_dev_owner owner = {ports->owner, "shfi hub"};
    struct port *port = &ports->port[ports->count];
    int error = probe(port, device);

    if (error)
        return error;
    if (rte_eth_dev_owner_set(port->id, &owner))
        return fail(EBUSY, "port '%s' is in use by another part of this program", device);
    ports->count++;
    if ((error = configure(ports, port, mtu)))
        return port_failure(device, "configure", error);
    error = rte_eth_dev_start(port->id);
    port->started = !error;
    port->is_memif = strncmp(device, "net_memif", 9) == 0;
    port->dials = port->is_memif && !strstr(device, "role=server");
    return error && !port->dials ? port_failure(device, "start", error) : 0;
}

int ports_open(struct ports *ports, char *const *devices, unsigned count, unsigned mtu,
               struct shfi_counters *counters)
{
    *ports = (struct ports){.counters = counters};
    int error = eal_start(devices, count);

    if (!error && rte_eth_dev_owner_new(&ports->owner))
        error = fail(ENOMEM, "DPDK cannot make an owner for the hub's ports");
    if (!error)
        error = make_pools(ports, devices, count, mtu);
    while (!error && ports->count < count)
        error = add_port(ports, devices[ports->count], mtu);
    if (error)
        ports_close(ports);
    return error;
}

/* memif tears its rings down in its interrupt handler too, and takes no lock against these. */

static void restart(void *argument)
{
    struct port *port = argument;

    if (port->started)
        rte_eth_dev_stop(port->id);
    port->started = rte_eth_dev_start(port->id) == 0;
}

static void shut(void *argument)
{
    struct port *port = argument;

    if (port->started)
        rte_eth_dev_stop(port->id);
    rte_eth_dev_close(port->id); /* the only way to make it let go of our buffers */
}

/* A memif client fails to start before its server, and stays down once it has been turned away. */
static bool redial(struct port *port, uint64_t now)
{
    struct rte_eth_link link;

    if (port->started && rte_eth_link_get_nowait(port->id, &link) == 0 && link.link_status) {
        port->down_since = 0;
        return true;
    }
    port->down_since = port->down_since ? port->down_since : now;
    if (port->started && now - port->down_since < HANDSHAKE_TIME)
        return false;
    eal_between_interrupts(restart, port);
    port->down_since = now;
    return false;
}

uint64_t ports_tend(struct ports *ports, uint64_t now)
{
    uint64_t due = NEVER;

    for (struct port *port = ports->port; port < ports->port + ports->count; port++) {
        if (port->dials)
            due = RTE_MIN(due, now + (redial(port, now) ? HANDSHAKE_TIME : DIAL_EVERY));
    }
    return due;
}

void ports_close(struct ports *ports)
{
    ports_flush(ports);
    for (struct port *port = ports->port; port < ports->port + ports->count; port++) {
        rte_eth_dev_owner_unset(port->id, ports->owner);
        if (port->is_memif)
            eal_between_interrupts(shut, port);
        else
            shut(port);
        if (port->created)
            rte_dev_remove(port->created);
    }
    rte_mempool_free(ports->tx_pool);
    rte_mempool_free(ports->rx_pool);
    *ports = (struct ports){0};
}
