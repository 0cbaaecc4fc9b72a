/* Creating, starting, maintaining and closing ports. */
#include <errno.h>
#include <net/if.h>
#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "net/port/eal.h"
#include "net/port/port.h"
#include "net/port/udp_socket.h"

enum {
    DESCRIPTORS = 512,
    /* Af_xdp keeps 2048 in its fill ring, and as many again until they are sent. */
    XDP_BUFFERS = 4608,
    HELD_BUFFERS = 2048, /* for retransmission, shared among the users */
    INBOX_FRAMES = 1024,
};

#define CHECK_BOUNCES_EVERY (50 * MILLISECOND)
#define RECONNECT_EVERY (5 * MILLISECOND)
#define CHECK_INTERFACE_EVERY (250 * MILLISECOND)
#define HANDSHAKE_TIME (500 * MILLISECOND)

static atomic_uint serial; /* keeps the names of devices and pools apart */

static int port_failure(const char *device, const char *step, int error)
{
    return fail(error < 0 ? -error : EIO, "cannot %s port '%s': %s", step, device,
                eal_last_message());
}

/* Left to their defaults, af_packet cuts jumbo frames short and memif corrupts them. */
static int create_virtual(const char *name, const struct port_plan *plan,
                          const struct ports_plan *all)
{
    const char *given = strchr(plan->device, ',');
    unsigned bytes = jumbo_ring_bytes(all->mtu);
    uint16_t udp_port = all->udp_port;
    char arguments[512];
    char more[64] = "";
    int socket = -1;

    if (strcmp(plan->device, SOCKET_DEVICE) == 0 &&
        (socket = udp_socket_bind(plan->address, &udp_port)) < 0)
        return socket;
    if (socket >= 0)
        snprintf(more, sizeof more, ",fd=%d", socket);
    else if (all->mtu > RTE_ETHER_MTU && device_is(plan->device, "net_af_packet") &&
             !strstr(plan->device, "framesz="))
        snprintf(more, sizeof more, ",blocksz=%u,framesz=%u,framecnt=%d", bytes, bytes,
                 JUMBO_RING_FRAMES);
    else if (all->mtu > RTE_ETHER_MTU && device_is(plan->device, "net_memif") &&
             !strstr(plan->device, "bsize="))
        snprintf(more, sizeof more, ",bsize=%u", bytes);
    snprintf(arguments, sizeof arguments, "%s%s", given ? given : "", more);
    int error = rte_vdev_init(name, arguments + (arguments[0] == ','))
                    ? port_failure(plan->device, "create", -ENODEV)
                    : 0;

    close_private(&socket);
    return error;
}

static int probe_port(struct port *port, const struct port_plan *plan, const struct ports_plan *all)
{
    char name[RTE_DEV_NAME_MAX_LEN];
    int length = strcspn(plan->device, ",");
    struct rte_eth_dev_info info;
    int error = 0;

    snprintf(name, sizeof name, "%.*s", length, plan->device);
    if (rte_eth_dev_get_port_by_name(name, &port->id) == 0)
        return 0;
    if (device_is_virtual(plan->device)) {
        snprintf(name, sizeof name, "%.*s_shfi%u", length, plan->device, serial++);
        error = create_virtual(name, plan, all);
    } else {
        rte_dev_probe(plan->device);
    }
    if (!error &&
        (rte_eth_dev_get_port_by_name(name, &port->id) || rte_eth_dev_info_get(port->id, &info)))
        return port_failure(plan->device, "find", -ENODEV);
    port->created = error ? NULL : info.device;
    return error;
}

static int configure_port(struct ports *ports, struct port *port, unsigned mtu)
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
    if (!error && device_is(port->plan.device, "net_af_packet"))
        port->interface = info.if_index;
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
 * Makes an mbuf pool. It is a stack, which hands out the buffer that is still in the CPU's cache,
 * since our threads have no mempool cache. Without DMA the buffers are packed across page
 * boundaries, as af_xdp takes them to be.
 */
static struct rte_mempool *make_pool(unsigned buffers, unsigned frame, int socket, bool for_dma)
{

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

/*
 * Makes the pools on the NUMA node of the first NIC, which is probed for that. Virtual ports are
 * created only later, because memif listens as soon as it exists.
 */
static int make_pools(struct ports *ports, const struct ports_plan *plan)
{
    unsigned frame = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + plan->mtu + RTE_ETHER_CRC_LEN;
    unsigned in_ports = plan->count * (DESCRIPTORS + PORT_BURST * plan->users);
    unsigned to_receive = in_ports + (plan->users > 1 ? plan->users * INBOX_FRAMES : 0);
    unsigned received_frame = frame;
    int socket = SOCKET_ID_ANY;
    bool for_dma = false;

    for (unsigned i = 0; i < plan->count; i++) {
        const char *device = plan->port[i].device;

        if (!device_is_virtual(device) && !for_dma &&
            probe_port(&ports->port[i], &plan->port[i], plan) == 0)
            socket = rte_eth_dev_socket_id(ports->port[i].id);
        for_dma |= !device_is_virtual(device);
        to_receive += device_is(device, "net_af_xdp") ? XDP_BUFFERS : 0;
        if (device_is(device, "net_af_packet") && plan->mtu > RTE_ETHER_MTU)
            received_frame = jumbo_ring_bytes(plan->mtu);
    }
    ports->spare_buffers = RTE_MAX(HELD_BUFFERS / plan->users, (unsigned)LINK_WINDOW_FRAMES * 2);
    ports->rx_pool = make_pool(to_receive, received_frame, socket, for_dma);
    ports->tx_pool =
        make_pool(ports->spare_buffers * plan->users + in_ports, frame, socket, for_dma);
    if (!ports->rx_pool || !ports->tx_pool)
        return fail(
            ENOMEM,
            "cannot make the hub's buffers: DPDK needs more memory, and its stack mempool driver");
    return 0;
}

static int add_user(struct ports *ports, const struct ports_plan *plan)
{
    struct port_user *user = &ports->users[ports->user_count];
    char name[RTE_RING_NAMESIZE];

    user->ports = ports;
    user->number = ports->user_count++;
    snprintf(name, sizeof name, "shfi%u", serial++);
    if (plan->users > 1 && !(user->inbox = rte_ring_create(
                                 name, INBOX_FRAMES, ports->rx_pool->socket_id, RING_F_SC_DEQ)))
        return fail_no_memory();
    return 0;
}

static int add_port(struct ports *ports, const struct ports_plan *plan)
{
    const struct rte_eth_dev_owner owner = {ports->owner, "shfi hub"};
    const char *device = plan->port[ports->count].device;
    struct port *port = &ports->port[ports->count];
    int error = probe_port(port, &plan->port[ports->count], plan);

    if (error)
        return error;
    if (rte_eth_dev_owner_set(port->id, &owner))
        return fail(EBUSY, "port '%s' is in use by another part of this program", device);
    port->plan = plan->port[ports->count++];
    if ((error = configure_port(ports, port, plan->mtu)))
        return port_failure(device, "configure", error);
    port->longest_frame = ports->longest_frame;
    port->arp = (struct arp){.mac = port->mac, .address = port->plan.address};
    error = rte_eth_dev_start(port->id);
    port->started = !error;
    port->is_socket = device_is(device, SOCKET_DEVICE);
    port->is_memif = device_is(device, "net_memif");
    port->is_memif_client = port->is_memif && !strstr(device, "role=server");
    if (port->is_socket && ports->vlan)
        return fail(
            EINVAL,
            "a socket cannot tag frames: remove 'vlan', and give the address of a VLAN interface");
    return error && !port->is_memif_client ? port_failure(device, "start", error) : 0;
}

static unsigned frame_bytes(const struct ports *ports, unsigned mtu)
{
    return RTE_ETHER_HDR_LEN + (ports->vlan ? RTE_VLAN_HLEN : 0) + mtu;
}

int ports_open(struct ports *ports, const struct ports_plan *plan)
{
    *ports = (struct ports){.vlan = plan->vlan, .udp_port = plan->udp_port};
    ports->longest_frame = frame_bytes(ports, plan->mtu);
    eal_hold();
    int error = eal_start(plan);

    if (!error && rte_eth_dev_owner_new(&ports->owner))
        error = fail(ENOMEM, "DPDK cannot make an owner for the hub's ports");
    if (!error)
        error = make_pools(ports, plan);
    while (!error && ports->user_count < plan->users)
        error = add_user(ports, plan);
    while (!error && ports->count < plan->count)
        error = add_port(ports, plan);
    if (error)
        ports_close(ports);
    eal_release();
    return error;
}

/*
 * memif also tears its rings down in its interrupt handler, and takes no lock against these two
 * functions. So for memif they run on the interrupt thread.
 */

static void restart_port(void *argument)
{
    struct port *port = argument;

    if (port->started)
        rte_eth_dev_stop(port->id);
    port->started = rte_eth_dev_start(port->id) == 0;
}

static void shut_down_port(void *argument)
{
    const struct port *port = argument;

    rte_eth_dev_stop(port->id);
    rte_eth_dev_close(port->id); /* the only way to make it let go of our buffers */
}

static bool has_link(const struct port *port)
{
    struct rte_eth_link link;

    return port->started && rte_eth_link_get_nowait(port->id, &link) == 0 && link.link_status;
}

bool port_is_up(struct port *port)
{
    rte_spinlock_lock(&port->lock);
    const bool up = has_link(port);

    rte_spinlock_unlock(&port->lock);
    return up;
}

/*
 * Restarts a memif client that is down, and returns true if it is up. A client fails to start
 * before its server does, and stays down once it has been refused.
 */
static bool reconnect_memif(struct port *port, uint64_t now)
{
    if (has_link(port)) {
        port->down_since = 0;
        return true;
    }
    port->down_since = port->down_since ? port->down_since : now;
    if (port->started && now - port->down_since < HANDSHAKE_TIME)
        return false;
    eal_between_interrupts(restart_port, port);
    port->down_since = now;
    return false;
}

/*
 * af_packet silently accepts frames for an interface that is down or has too small an MTU. This
 * finds the longest frame that really leaves, so that the others are counted as dropped.
 */
static void check_interface(const struct ports *ports, struct port *port)
{
    struct ifreq request = {.ifr_ifindex = port->interface};
    int ioctl_socket = PRIVATE(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));

    if (ioctl_socket < 0)
        return;
    const bool is_running = ioctl(ioctl_socket, SIOCGIFNAME, &request) == 0 &&
                            ioctl(ioctl_socket, SIOCGIFFLAGS, &request) == 0 &&
                            request.ifr_flags & IFF_RUNNING &&
                            ioctl(ioctl_socket, SIOCGIFMTU, &request) == 0;

    port->longest_frame = is_running ? frame_bytes(ports, request.ifr_mtu) : 0;
    close_private(&ioctl_socket);
}

uint64_t ports_maintain(struct port_user *user)
{
    struct ports *ports = user->ports;
    uint64_t due = ports->udp_port ? user->now + CHECK_BOUNCES_EVERY : NEVER;

    for (unsigned index = user->number; index < ports->count; index += ports->user_count) {
        struct port *port = &ports->port[index];

        rte_spinlock_lock(&port->lock);
        if (port->is_memif_client)
            due = RTE_MIN(due, user->now + (reconnect_memif(port, user->now) ? HANDSHAKE_TIME
                                                                             : RECONNECT_EVERY));
        if (port->interface) {
            check_interface(ports, port);
            due = RTE_MIN(due, user->now + CHECK_INTERFACE_EVERY);
        }
        rte_spinlock_unlock(&port->lock);
    }
    return due;
}

/* Gives the devices, rings and pools back to DPDK, once. The counters and plans stay readable. */
static void release_devices(struct ports *ports)
{
    if (ports->is_released)
        return;
    ports->is_released = true;
    for (struct port *port = ports->port; port < ports->port + ports->count; port++) {
        rte_spinlock_lock(&port->lock);
        port->started = false;
        rte_spinlock_unlock(&port->lock);
        rte_eth_dev_owner_unset(port->id, ports->owner);
        if (port->is_memif)
            eal_between_interrupts(shut_down_port, port);
        else
            shut_down_port(port);
        /* A virtual device stays on its bus, closed: rte_eal_cleanup() may be walking that list. */
        if (port->created && !device_is_virtual(port->plan.device))
            rte_dev_remove(port->created);
        arp_free(&port->arp);
    }
    for (unsigned i = 0; i < ports->user_count; i++)
        rte_ring_free(ports->users[i].inbox);
    rte_mempool_free(ports->tx_pool);
    rte_mempool_free(ports->rx_pool);
}

static void release_at_cleanup(void *argument)
{
    struct ports *ports = argument;

    ports->stop_users(ports->stop_context);
    release_devices(ports);
}

void ports_stop_at_cleanup(struct ports *ports, void (*stop_users)(void *), void *context)
{
    ports->stop_users = stop_users;
    ports->stop_context = context;
    cleanup_hook_add(&ports->cleanup, release_at_cleanup, ports);
}

void ports_close(struct ports *ports)
{
    eal_hold();
    cleanup_hook_remove(&ports->cleanup);
    release_devices(ports);
    eal_release();
    *ports = (struct ports){0};
}
