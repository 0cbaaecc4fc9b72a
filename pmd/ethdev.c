/*
 * The net_shfi poll-mode driver, which presents a NIC (ether/nic/nic.h) as a DPDK port. This file
 * has the port's life cycle, from probe to remove.
 */
#include <bus_vdev_driver.h>
#include <ethdev_vdev.h>
#include <sched.h>

#include "arguments.h"
#include "core/base/error.h"
#include "device.h"

RTE_LOG_REGISTER(logtype, pmd.net.shfi, NOTICE);

/*
 * How long closing a port waits for a hub to deliver what the port has sent. After that the close
 * returns, and the hub goes on delivering.
 */
#define DISCONNECT_TIMEOUT (2 * SECOND)

enum {
    /*
     * The second byte of a default MAC address. It is not 0, because DPDK's examples use
     * 02:00:00:00:00:xx.
     */
    MAC_CLUSTER = 0x53,
    DEFAULT_DESCRIPTORS = 1024,
    DEFAULT_BURST = 64,
};

int log_failure(const char *name, int error)
{
    if (error)
        rte_log(RTE_LOG_ERR, logtype, "%s: %s\n", name, last_failure());
    return error;
}

static void log_notice(void *dev)
{
    rte_log(RTE_LOG_NOTICE, logtype, "%s: %s\n", ((struct rte_eth_dev *)dev)->data->name,
            last_failure());
}

static bool is_primary(void)
{
    return rte_eal_process_type() == RTE_PROC_PRIMARY;
}

/* Configuring. */

static int pmd_dev_infos_get(struct rte_eth_dev *dev, struct rte_eth_dev_info *info)
{
    const struct rte_eth_dev_portconf usual = {DEFAULT_BURST, DEFAULT_DESCRIPTORS, 1};

    info->max_mac_addrs = NIC_UNICAST_ADDRESSES;
    info->max_rx_pktlen = FRAME_MAX_BYTES;
    info->min_rx_bufsize = RTE_ETHER_MIN_LEN;
    info->max_rx_queues = info->max_tx_queues = NIC_QUEUES;
    info->default_rxportconf = info->default_txportconf = usual;
    info->speed_capa = RTE_ETH_LINK_SPEED_100G;
    info->dev_capa =
        RTE_ETH_DEV_CAPA_RUNTIME_RX_QUEUE_SETUP | RTE_ETH_DEV_CAPA_RUNTIME_TX_QUEUE_SETUP;
    info->rx_queue_offload_capa = OFFLOAD_RX | RTE_ETH_RX_OFFLOAD_SCATTER;
    info->rx_offload_capa = info->rx_queue_offload_capa | RTE_ETH_RX_OFFLOAD_RSS_HASH |
                            RTE_ETH_RX_OFFLOAD_VLAN_FILTER | RTE_ETH_RX_OFFLOAD_VLAN_EXTEND;
    info->tx_offload_capa = info->tx_queue_offload_capa =
        OFFLOAD_TX | RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    info->flow_type_rss_offloads = RSS_TYPES;
    info->hash_key_size = RSS_KEY_BYTES;
    info->reta_size = RSS_TABLE_ENTRIES;
    return 0;
}

/*
 * Warns if a queue's mbufs cannot hold a frame of the MTU. Some drivers turn scatter on by
 * themselves in that case, so a program may be counting on it, but this one does not.
 */
static void warn_of_small_mbufs(const struct rte_eth_dev *dev)
{
    const struct pmd_device *device = device_of(dev);

    for (uint16_t queue = 0; queue < dev->data->nb_rx_queues; queue++) {
        const uint32_t longest = device->nic.rx[queue].buffers.longest;

        if (dev->data->rx_queues[queue] && longest < device->mtu + (uint32_t)RTE_ETHER_HDR_LEN) {
            rte_log(RTE_LOG_WARNING, logtype,
                    "%s: the MTU is %u, but queue %u drops frames of over %u bytes: give it larger "
                    "mbufs, or RTE_ETH_RX_OFFLOAD_SCATTER\n",
                    dev->data->name, device->mtu, queue, longest);
            return;
        }
    }
}

static int pmd_dev_configure(struct rte_eth_dev *dev)
{
    struct pmd_device *device = device_of(dev);
    struct nic *nic = &device->nic;

    nic_begin_change(nic);
    int error = steering_configure(dev);

    nic->tx_queues = dev->data->nb_tx_queues;
    /*
     * If the program gives no MTU, DPDK fills in RTE_ETHER_MTU. So that value sets no limit, unless
     * an MTU has been set before.
     */
    if (device->mtu || dev->data->mtu != RTE_ETHER_MTU)
        device->mtu = dev->data->mtu;
    queues_apply_settings(dev);
    nic_end_change(nic);
    return log_failure(dev->data->name, error);
}

/* As on a hardware NIC, the MTU limits only what is received. */
static int pmd_mtu_set(struct rte_eth_dev *dev, uint16_t mtu)
{
    nic_begin_change(nic_of(dev));
    device_of(dev)->mtu = mtu;
    queues_apply_settings(dev);
    nic_end_change(nic_of(dev));
    if (device_of(dev)->started)
        warn_of_small_mbufs(dev);
    return 0;
}

/* There is nothing to do, since interrupts_link_changed() stores the status as it changes. */
static int pmd_link_update(struct rte_eth_dev *dev, int wait)
{
    return 0;
}

/* Starting and stopping. Frames that have arrived wait until the port starts again. */

static int set_started(struct rte_eth_dev *dev, bool started)
{
    struct pmd_device *device = device_of(dev);
    int error = 0;

    nic_begin_change(&device->nic);
    if (started)
        error = interrupts_open(dev);
    else
        interrupts_close(dev);
    device->started = started && !error;
    device->nic.attributes.up = device->started && !device->admin_down;
    queues_set_running(dev, device->started);
    nic_end_change(&device->nic);
    return log_failure(dev->data->name, error);
}

static int pmd_dev_start(struct rte_eth_dev *dev)
{
    warn_of_small_mbufs(dev);
    return set_started(dev, true);
}

static int pmd_dev_stop(struct rte_eth_dev *dev)
{
    return set_started(dev, false);
}

static int set_admin_down(struct rte_eth_dev *dev, bool admin_down)
{
    struct pmd_device *device = device_of(dev);

    nic_begin_change(&device->nic);
    device->admin_down = admin_down;
    device->nic.attributes.up = device->started && !admin_down;
    nic_end_change(&device->nic);
    return 0;
}

static int pmd_dev_set_link_up(struct rte_eth_dev *dev)
{
    return set_admin_down(dev, false);
}

static int pmd_dev_set_link_down(struct rte_eth_dev *dev)
{
    return set_admin_down(dev, true);
}

static void on_mempool_event(enum rte_mempool_event event, struct rte_mempool *pool, void *nic)
{
    if (event == RTE_MEMPOOL_EVENT_DESTROY)
        nic_forget_pool(nic, pool);
}

static int pmd_dev_close(struct rte_eth_dev *dev)
{
    struct pmd_device *device = device_of(dev);

    if (!is_primary())
        return 0;
    cleanup_hook_remove(&device->cleanup);
    if (device->started)
        pmd_dev_stop(dev);
    if (device->nic.attributes.zero_copy)
        rte_mempool_event_callback_unregister(on_mempool_event, &device->nic);
    interrupts_cancel_events(dev);
    nic_disconnect(&device->nic);
    for (uint64_t end = now_ns() + DISCONNECT_TIMEOUT;
         !nic_is_disconnected(&device->nic) && now_ns() < end;) {
        if (device->fabric.hub)
            hub_poll(device->fabric.hub);
        sched_yield();
    }
    nic_close(&device->nic);
    fabric_context_close(&device->fabric);
    return 0;
}

static void close_and_release(void *dev)
{
    pmd_dev_close(dev);
    rte_eth_dev_release_port(dev);
}

static struct eth_dev_ops pmd_dev_ops;

static void init_dev_ops(void)
{
    pmd_dev_ops = (struct eth_dev_ops){.dev_infos_get = pmd_dev_infos_get,
                                       .link_update = pmd_link_update,
                                       .dev_close = pmd_dev_close};
    queues_set_ops(&pmd_dev_ops, is_primary());
    steering_set_ops(&pmd_dev_ops, is_primary());
    statistics_set_ops(&pmd_dev_ops);
    if (!is_primary())
        return;
    pmd_dev_ops.dev_configure = pmd_dev_configure;
    pmd_dev_ops.mtu_set = pmd_mtu_set;
    pmd_dev_ops.dev_start = pmd_dev_start;
    pmd_dev_ops.dev_stop = pmd_dev_stop;
    pmd_dev_ops.dev_set_link_up = pmd_dev_set_link_up;
    pmd_dev_ops.dev_set_link_down = pmd_dev_set_link_down;
}

/* Probing and removing. */

static void set_defaults(struct rte_eth_dev *dev, const struct pmd_devargs *arguments)
{
    struct nic *nic = nic_of(dev);
    const unsigned isr = device_of(dev)->fabric.folder.isr;
    const struct rte_ether_addr own = {
        {0x02, MAC_CLUSTER, isr >> 8, isr, arguments->window >> 8, arguments->window}};

    nic->attributes.addresses[0] = dev->data->mac_addrs[0] =
        arguments->has_mac ? arguments->mac : own;
    nic->attributes.zero_copy = arguments->zero_copy;
    memcpy(nic->attributes.rss_key, rss_default_key, sizeof nic->attributes.rss_key);
    device_of(dev)->is_switch = arguments->is_switch;
    nic->set_ptypes = true;
    nic->filter.promiscuous = nic->filter.all_multicast = !arguments->is_switch;
    dev->data->promiscuous = dev->data->all_multicast = !arguments->is_switch;
    dev->data->dev_flags = RTE_ETH_DEV_INTR_LSC;
    interrupts_link_changed(dev, false);
}

static int open_nic(struct rte_eth_dev *dev, const struct pmd_devargs *arguments)
{
    const struct fabric_context *fabric = &device_of(dev)->fabric;
    const unsigned isr =
        arguments->peer_isr < 0 ? fabric->folder.isr : (unsigned)arguments->peer_isr;
    uint16_t *hosts = NULL;
    int host_count =
        arguments->is_switch ? fabric_context_list_hosts(fabric, arguments->names, &hosts) : 0;

    if (host_count < 0)
        return host_count;
    if (isr != fabric->folder.isr && !fabric->slots.count)
        return fail(EINVAL, "the peer is on another host, so give the fabric file as config=FILE");
    set_defaults(dev, arguments);
    int error =
        nic_open(nic_of(dev), &(struct nic_plan){.folder = &fabric->folder,
                                                 .hub = fabric->slots,
                                                 .number = arguments->window,
                                                 .is_switch = arguments->is_switch,
                                                 .peer = address_of(isr, arguments->peer_window),
                                                 .ageing = arguments->ageing,
                                                 .hosts = hosts,
                                                 .host_count = host_count,
                                                 .link_changed = interrupts_link_changed,
                                                 .warn = log_notice,
                                                 .owner = dev});

    free(hosts);
    return error;
}

static int init_port(struct rte_eth_dev *dev, const struct pmd_devargs *arguments)
{
    /*
     * rte_eth_vdev_allocate() could allocate this, but would align it to only half of LINE_BYTES.
     */
    struct pmd_device *device = dev->data->dev_private =
        rte_zmalloc("net_shfi", sizeof *device, LINE_BYTES);

    dev->data->mac_addrs =
        rte_calloc("net_shfi", NIC_UNICAST_ADDRESSES, sizeof(struct rte_ether_addr), 0);
    if (!device || !dev->data->mac_addrs)
        return fail(ENOMEM, "DPDK has no memory left for the port: raise -m");
    int error = fabric_context_open(&device->fabric, arguments->names);

    if (error)
        return error;
    error = open_nic(dev, arguments);
    if (error) {
        fabric_context_close(&device->fabric);
    } else if (arguments->zero_copy &&
               rte_mempool_event_callback_register(on_mempool_event, &device->nic)) {
        pmd_dev_close(dev);
        error = fail_no_memory();
    }
    return error;
}

static int create_port(struct rte_vdev_device *vdev, struct rte_eth_dev **dev)
{
    struct pmd_devargs arguments;
    int error = arguments_parse(&arguments, rte_vdev_device_args(vdev));

    if (!error && !(*dev = rte_eth_vdev_allocate(vdev, 0)))
        error = fail(ENOMEM, "DPDK has no room for another port");
    if (!error && (error = init_port(*dev, &arguments)))
        rte_eth_dev_release_port(*dev);
    arguments_free(&arguments);
    return error;
}

static int attach_secondary(struct rte_vdev_device *vdev, struct rte_eth_dev **dev)
{
    *dev = rte_eth_dev_attach_secondary(rte_vdev_device_name(vdev));
    if (!*dev)
        return fail(ENODEV, "the primary process has no such port");
    (*dev)->device = &vdev->device;
    return 0;
}

static int pmd_probe(struct rte_vdev_device *vdev)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct rte_eth_dev *dev = NULL;
    int error = is_primary() ? create_port(vdev, &dev) : attach_secondary(vdev, &dev);

    if (error || !dev)
        return log_failure(rte_vdev_device_name(vdev), error);
    pthread_once(&once, init_dev_ops);
    dev->dev_ops = &pmd_dev_ops;
    queues_set_bursts(dev);
    /*
     * rte_eal_cleanup() would remove this port in its turn, which may be after the ports that its
     * hub sends through. The hook closes it before those.
     */
    if (is_primary())
        cleanup_hook_add(&device_of(dev)->cleanup, close_and_release, dev);
    rte_eth_dev_probing_finish(dev);
    return 0;
}

static int pmd_remove(struct rte_vdev_device *vdev)
{
    struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

    if (dev && dev->state != RTE_ETH_DEV_UNUSED)
        close_and_release(dev);
    return 0;
}

static struct rte_vdev_driver pmd_driver = {.probe = pmd_probe, .remove = pmd_remove};

RTE_PMD_REGISTER_VDEV(net_shfi, pmd_driver);
RTE_PMD_REGISTER_PARAM_STRING(net_shfi, ARGUMENTS_HELP);
