/* net_shfi: a cable, as a DPDK port. */
#include <bus_vdev_driver.h>
#include <ethdev_driver.h>
#include <ethdev_vdev.h>
#include <sched.h>

#include "arguments.h"
#include "base/error.h"
#include "frame/cable.h"

RTE_LOG_REGISTER(logtype, pmd.net.shfi, NOTICE);

enum {
    FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN,
    MAC_CLUSTER = 0x53, /* not 0, or we would share 02:00:00:00:00:xx with DPDK's examples */
};

struct device {
    struct cable cable;
    struct site site;
    struct rte_eth_stats at_reset;
};

static struct device *device_of(const struct rte_eth_dev *dev)
{
    return dev->process_private;
}

static int report(const char *name, int error)
{
    if (error)
        rte_log(RTE_LOG_ERR, logtype, "%s: %s\n", name, last_failure());
    return error;
}

/* Bursts. */

static uint16_t receive(void *queue, struct rte_mbuf **frames, uint16_t most)
{
    struct device *device = queue;

    if (device->site.hub)
        hub_poll(device->site.hub);
    return cable_receive(&device->cable, frames, most);
}

static uint16_t transmit(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    struct device *device = queue;
    uint16_t taken = cable_send(&device->cable, frames, count);

    if (device->site.hub)
        hub_poll(device->site.hub);
    return taken;
}

/* Set-up. */

static int get_info(struct rte_eth_dev *dev, struct rte_eth_dev_info *info)
{
    info->max_mac_addrs = 1;
    info->max_rx_pktlen = FRAME_MAX_BYTES;
    info->max_mtu = UINT16_MAX - FRAME_OVERHEAD;
    info->max_rx_queues = 1;
    info->max_tx_queues = 1;
    info->min_rx_bufsize = RTE_ETHER_MIN_LEN;
    info->speed_capa = RTE_ETH_LINK_SPEED_100G;
    info->rx_offload_capa = RTE_ETH_RX_OFFLOAD_SCATTER;
    info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    return 0;
}

/* A cable carries whatever it is given, so these have nothing to change. */
static int accept_setting(struct rte_eth_dev *dev)
{
    return 0;
}

static int accept_mtu(struct rte_eth_dev *dev, uint16_t mtu)
{
    return 0;
}

static int accept_mac(struct rte_eth_dev *dev, struct rte_ether_addr *mac)
{
    return 0;
}

static int set_up_rx(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
    frame_receiver_set_pool(&device_of(dev)->cable.rx, pool, dev->data->port_id);
    dev->data->rx_queues[queue] = device_of(dev);
    return 0;
}

static int set_up_tx(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_txconf *conf)
{
    dev->data->tx_queues[queue] = device_of(dev);
    return 0;
}

static int update_link(struct rte_eth_dev *dev, int wait)
{
    bool up = dev->data->dev_started && atomic_load(&device_of(dev)->cable.up);
    struct rte_eth_link link = {.link_speed = RTE_ETH_SPEED_NUM_100G,
                                .link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
                                .link_status = up ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN};

    return rte_eth_linkstatus_set(dev, &link);
}

static void mark_queues(struct rte_eth_dev *dev, uint8_t state)
{
    memset(dev->data->rx_queue_state, state, dev->data->nb_rx_queues);
    memset(dev->data->tx_queue_state, state, dev->data->nb_tx_queues);
}

static int start(struct rte_eth_dev *dev)
{
    int error = cable_start(&device_of(dev)->cable);

    if (!error)
        mark_queues(dev, RTE_ETH_QUEUE_STATE_STARTED);
    return report(dev->data->name, error);
}

/* The cable stays plugged in: frames wait in it, and it pushes back, until the port starts again.
 */
static int stop(struct rte_eth_dev *dev)
{
    mark_queues(dev, RTE_ETH_QUEUE_STATE_STOPPED);
    dev->data->dev_started = 0;
    update_link(dev, 0);
    return 0;
}

static int close_port(struct rte_eth_dev *dev)
{
    struct device *device = device_of(dev);

    cable_hang_up(&device->cable);
    while (!cable_is_hung_up(&device->cable)) {
        if (device->site.hub)
            hub_poll(device->site.hub);
        sched_yield();
    }
    report(dev->data->name, cable_close(&device->cable));
    site_close(&device->site);
    free(device);
    dev->process_private = NULL;
    return 0;
}

/* Statistics. The bursts' counters only rise, so a reset need not race with them. */

static struct rte_eth_stats count_from_start(const struct cable *cable)
{
    return (struct rte_eth_stats){
        .ipackets = cable->rx.counters.frames,
        .opackets = cable->tx.counters.frames,
        .ibytes = cable->rx.counters.bytes,
        .obytes = cable->tx.counters.bytes,
        .imissed = cable->missed,
        .ierrors =
            cable->rx.counters.errors + cable->rx_refused.malformed + cable->rx_refused.wrong_job,
        .oerrors = cable->tx.counters.errors,
        .rx_nombuf = cable->rx.counters.no_mbufs,
    };
}

static int get_stats(struct rte_eth_dev *dev, struct rte_eth_stats *stats)
{
    const struct rte_eth_stats *before = &device_of(dev)->at_reset;
    struct rte_eth_stats now = count_from_start(&device_of(dev)->cable);

    stats->ipackets = stats->q_ipackets[0] = now.ipackets - before->ipackets;
    stats->opackets = stats->q_opackets[0] = now.opackets - before->opackets;
    stats->ibytes = stats->q_ibytes[0] = now.ibytes - before->ibytes;
    stats->obytes = stats->q_obytes[0] = now.obytes - before->obytes;
    stats->imissed = now.imissed - before->imissed;
    stats->ierrors = now.ierrors - before->ierrors;
    stats->oerrors = now.oerrors - before->oerrors;
    stats->rx_nombuf = now.rx_nombuf - before->rx_nombuf;
    return 0;
}

static int reset_stats(struct rte_eth_dev *dev)
{
    device_of(dev)->at_reset = count_from_start(&device_of(dev)->cable);
    return 0;
}

static const struct eth_dev_ops operations = {
    .dev_infos_get = get_info,
    .dev_configure = accept_setting,
    .promiscuous_enable = accept_setting,
    .promiscuous_disable = accept_setting,
    .allmulticast_enable = accept_setting,
    .allmulticast_disable = accept_setting,
    .mtu_set = accept_mtu,
    .mac_addr_set = accept_mac,
    .rx_queue_setup = set_up_rx,
    .tx_queue_setup = set_up_tx,
    .link_update = update_link,
    .dev_start = start,
    .dev_stop = stop,
    .dev_close = close_port,
    .stats_get = get_stats,
    .stats_reset = reset_stats,
};

/* The bus. */

static int plug_in(struct device *device, const struct arguments *arguments)
{
    struct site *site = &device->site;
    int error = site_open(site, arguments->names);

    if (error)
        return error;
    unsigned isr = arguments->peer_isr < 0 ? site->folder.isr : (unsigned)arguments->peer_isr;

    if (isr != site->folder.isr && !site->seats.count)
        error = fail(EINVAL, "the peer is on another host, so give the fabric file as config=FILE");
    else
        error = cable_open(&device->cable, &site->folder, site->seats, arguments->window,
                           address_of(isr, arguments->peer_window));
    if (error)
        site_close(site);
    return error;
}

static int fill_in(struct rte_eth_dev *dev, const struct arguments *arguments)
{
    struct device *device = aligned_alloc(LINE_BYTES, sizeof *device);

    dev->data->mac_addrs = rte_zmalloc("net_shfi", sizeof *dev->data->mac_addrs, 0);
    int error = device && dev->data->mac_addrs
                    ? plug_in(memset(device, 0, sizeof *device), arguments)
                    : fail_no_memory();

    if (error) {
        free(device);
        return error;
    }
    unsigned isr = device->site.folder.isr;
    struct rte_ether_addr own = {
        {0x02, MAC_CLUSTER, isr >> 8, isr, arguments->window >> 8, arguments->window}};

    *dev->data->mac_addrs = arguments->has_mac ? arguments->mac : own;
    dev->data->promiscuous = 1;
    dev->data->all_multicast = 1;
    dev->data->dev_flags |= RTE_ETH_DEV_AUTOFILL_QUEUE_XSTATS;
    dev->process_private = device;
    dev->dev_ops = &operations;
    dev->rx_pkt_burst = receive;
    dev->tx_pkt_burst = transmit;
    return 0;
}

static int probe(struct rte_vdev_device *vdev)
{
    struct rte_eth_dev *dev = NULL;
    struct arguments arguments;
    int error = arguments_parse(&arguments, rte_vdev_device_args(vdev));

    if (rte_eal_process_type() != RTE_PROC_PRIMARY)
        error = fail(ENOTSUP, "a secondary process cannot use this port");
    if (!error && !(dev = rte_eth_vdev_allocate(vdev, 0)))
        error = fail(ENOMEM, "DPDK has no room for another port");
    if (!error)
        error = fill_in(dev, &arguments);
    if (!error)
        rte_eth_dev_probing_finish(dev);
    else if (dev)
        rte_eth_dev_release_port(dev);
    arguments_free(&arguments);
    return report(rte_vdev_device_name(vdev), error);
}

static int remove_port(struct rte_vdev_device *vdev)
{
    struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

    if (!dev)
        return 0;
    close_port(dev);
    return rte_eth_dev_release_port(dev);
}

static struct rte_vdev_driver driver = {.probe = probe, .remove = remove_port};

RTE_PMD_REGISTER_VDEV(net_shfi, driver);
RTE_PMD_REGISTER_PARAM_STRING(net_shfi, ARGUMENTS_HELP);
