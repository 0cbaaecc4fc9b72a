/* net_shfi: a NIC as a DPDK port. This file has the port's life, from probe to remove. */
#include <bus_vdev_driver.h>
#include <ethdev_vdev.h>
#include <sched.h>

#include "arguments.h"
#include "core/base/error.h"
#include "device.h"

RTE_LOG_REGISTER(logtype, pmd.net.shfi, NOTICE);

/* After this, the hub goes on delivering what a closed port had sent. */
#define LONGEST_DISCONNECT (2 * SECOND)

enum {
    MAC_CLUSTER = 0x53, /* not 0, or we would share 02:00:00:00:00:xx with DPDK's examples */
    DEFAULT_DESCRIPTORS = 1024,
    BEST_BURST = 64,
};

int log_failure(const char *name, int error)
{
    if (error)
        rte_log(RTE_LOG_ERR, logtype, "%s: %s\n", name, last_failure());
    return error;
}

static void complain(void *dev)
{
    rte_log(RTE_LOG_NOTICE, logtype, "%s: %s\n", ((struct rte_eth_dev *)dev)->data->name,
            last_failure());
}

static bool is_primary(void)
{
    return rte_eal_process_type() == RTE_PROC_PRIMARY;
}

/* Configuring. */

static int get_info(struct rte_eth_dev *dev, struct rte_eth_dev_info *info)
{
    const struct rte_eth_dev_portconf usual = {BEST_BURST, DEFAULT_DESCRIPTORS, 1};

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

/* Some NICs' drivers turn scatter on unasked in this case, so a program may be counting on that. */
static void warn_of_small_mbufs(const struct rte_eth_dev *dev)
{
    const struct device *device = device_of(dev);

    for (uint16_t queue = 0; queue < dev->data->nb_rx_queues; queue++) {
        const uint32_t longest = device->nic.rx[queue].intake.longest;

        if (dev->data->rx_queues[queue] && longest < device->mtu + (uint32_t)RTE_ETHER_HDR_LEN) {
            rte_log(RTE_LOG_WARNING, logtype,
                    "%s: the MTU is %u, but queue %u drops frames of over %u bytes: give it larger "
                    "mbufs, or RTE_ETH_RX_OFFLOAD_SCATTER\n",
                    dev->data->name, device->mtu, queue, longest);
            return;
        }
    }
}

static int configure(struct rte_eth_dev *dev)
{
    struct device *device = device_of(dev);
    struct nic *nic = &device->nic;

    nic_begin_change(nic);
    int error = steering_configure(dev);

    nic->tx_queues = dev->data->nb_tx_queues;
    /* DPDK puts the standard MTU in place of none, so that value alone sets no limit. */
    if (device->mtu || dev->data->mtu != RTE_ETHER_MTU)
        device->mtu = dev->data->mtu;
    queues_take_settings(dev);
    nic_end_change(nic);
    return log_failure(dev->data->name, error);
}

/* As on a NIC, it limits only what is received. */
static int set_mtu(struct rte_eth_dev *dev, uint16_t mtu)
{
    nic_begin_change(nic_of(dev));
    device_of(dev)->mtu = mtu;
    queues_take_settings(dev);
    nic_end_change(nic_of(dev));
    if (device_of(dev)->started)
        warn_of_small_mbufs(dev);
    return 0;
}

/* The status is stored as it changes. */
static int update_link(struct rte_eth_dev *dev, int wait)
{
    return 0;
}

/* Starting and stopping. Frames that have arrived wait until the port starts again. */

static int set_started(struct rte_eth_dev *dev, bool started)
{
    struct device *device = device_of(dev);
    int error = 0;

    nic_begin_change(&device->nic);
    if (started)
        error = interrupts_open(dev);
    else
        interrupts_close(dev);
    device->started = started && !error;
    device->nic.attributes.up = device->started && !device->unplugged;
    queues_run(dev, device->started);
    nic_end_change(&device->nic);
    return log_failure(dev->data->name, error);
}

static int start(struct rte_eth_dev *dev)
{
    warn_of_small_mbufs(dev);
    return set_started(dev, true);
}

static int stop(struct rte_eth_dev *dev)
{
    return set_started(dev, false);
}

static int set_unplugged(struct rte_eth_dev *dev, bool unplugged)
{
    struct device *device = device_of(dev);

    nic_begin_change(&device->nic);
    device->unplugged = unplugged;
    device->nic.attributes.up = device->started && !unplugged;
    nic_end_change(&device->nic);
    return 0;
}

static int set_link_up(struct rte_eth_dev *dev)
{
    return set_unplugged(dev, false);
}

static int set_link_down(struct rte_eth_dev *dev)
{
    return set_unplugged(dev, true);
}

static void watch_pools(enum rte_mempool_event event, struct rte_mempool *pool, void *nic)
{
    if (event == RTE_MEMPOOL_EVENT_DESTROY)
        nic_forget_pool(nic, pool);
}

static int close_port(struct rte_eth_dev *dev)
{
    struct device *device = device_of(dev);

    if (!is_primary())
        return 0;
    cleanup_hook_remove(&device->cleanup);
    if (device->started)
        stop(dev);
    if (device->nic.attributes.zero_copy)
        rte_mempool_event_callback_unregister(watch_pools, &device->nic);
    interrupts_cancel_events(dev);
    nic_disconnect(&device->nic);
    for (uint64_t end = now_ns() + LONGEST_DISCONNECT;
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
    close_port(dev);
    rte_eth_dev_release_port(dev);
}

static struct eth_dev_ops operations;

static void provide_operations(void)
{
    operations = (struct eth_dev_ops){
        .dev_infos_get = get_info, .link_update = update_link, .dev_close = close_port};
    queues_provide(&operations, is_primary());
    steering_provide(&operations, is_primary());
    statistics_provide(&operations);
    if (!is_primary())
        return;
    operations.dev_configure = configure;
    operations.mtu_set = set_mtu;
    operations.dev_start = start;
    operations.dev_stop = stop;
    operations.dev_set_link_up = set_link_up;
    operations.dev_set_link_down = set_link_down;
}

/* The bus. */

static void set_defaults(struct rte_eth_dev *dev, const struct arguments *arguments)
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
    nic->give_types = true;
    nic->filter.promiscuous = nic->filter.all_multicast = !arguments->is_switch;
    dev->data->promiscuous = dev->data->all_multicast = !arguments->is_switch;
    dev->data->dev_flags = RTE_ETH_DEV_INTR_LSC;
    interrupts_link_changed(dev, false);
}

static int open_nic(struct rte_eth_dev *dev, const struct arguments *arguments)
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
                                                 .complain = complain,
                                                 .owner = dev});

    free(hosts);
    return error;
}

static int plug_in(struct rte_eth_dev *dev, const struct arguments *arguments)
{
    /* Not by rte_eth_vdev_allocate(), which aligns to only half of a line. */
    struct device *device = dev->data->dev_private =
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
               rte_mempool_event_callback_register(watch_pools, &device->nic)) {
        close_port(dev);
        error = fail_no_memory();
    }
    return error;
}

static int create(struct rte_vdev_device *vdev, struct rte_eth_dev **dev)
{
    struct arguments arguments;
    int error = arguments_parse(&arguments, rte_vdev_device_args(vdev));

    if (!error && !(*dev = rte_eth_vdev_allocate(vdev, 0)))
        error = fail(ENOMEM, "DPDK has no room for another port");
    if (!error && (error = plug_in(*dev, &arguments)))
        rte_eth_dev_release_port(*dev);
    arguments_free(&arguments);
    return error;
}

static int attach(struct rte_vdev_device *vdev, struct rte_eth_dev **dev)
{
    *dev = rte_eth_dev_attach_secondary(rte_vdev_device_name(vdev));
    if (!*dev)
        return fail(ENODEV, "the primary process has no such port");
    (*dev)->device = &vdev->device;
    return 0;
}

static int probe(struct rte_vdev_device *vdev)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct rte_eth_dev *dev = NULL;
    int error = is_primary() ? create(vdev, &dev) : attach(vdev, &dev);

    if (error || !dev)
        return log_failure(rte_vdev_device_name(vdev), error);
    pthread_once(&once, provide_operations);
    dev->dev_ops = &operations;
    queues_set_bursts(dev);
    /* DPDK would remove the port in its turn, which may be after the ports of its hub. */
    if (is_primary())
        cleanup_hook_add(&device_of(dev)->cleanup, close_and_release, dev);
    rte_eth_dev_probing_finish(dev);
    return 0;
}

static int remove_port(struct rte_vdev_device *vdev)
{
    struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

    if (dev && dev->state != RTE_ETH_DEV_UNUSED)
        close_and_release(dev);
    return 0;
}

static struct rte_vdev_driver driver = {.probe = probe, .remove = remove_port};

RTE_PMD_REGISTER_VDEV(net_shfi, driver);
RTE_PMD_REGISTER_PARAM_STRING(net_shfi, ARGUMENTS_HELP);
