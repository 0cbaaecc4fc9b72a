/* Statistics. The NIC's counters only rise, so a reset need not race with the bursts. */
#include "device.h"

/* Since the last reset, with the sums over all queues, also those that were configured away. */
struct reading {
    struct tally each;
    struct rx_counters rx;
    struct tx_counters tx;
};

static void read_from_start(const struct nic *nic, struct tally *tally)
{
    tally->port = nic->counters;
    for (int queue = 0; queue < NIC_QUEUES; queue++) {
        tally->rx[queue] = nic_rx_counters(&nic->rx[queue]);
        tally->tx[queue] = nic->tx[queue].counters;
    }
}

static void take_reading(const struct rte_eth_dev *dev, struct reading *reading)
{
    const struct tally before = device_of(dev)->at_reset; /* first, in case of a reset meanwhile */
    struct tally *each = &reading->each;

    *reading = (struct reading){0};
    atomic_thread_fence(memory_order_acquire);
    read_from_start(nic_of(dev), each);
#define SINCE_RESET(name) each->port.name -= before.port.name;
    NIC_PORT_COUNTERS(SINCE_RESET)
    for (int queue = 0; queue < NIC_QUEUES; queue++) {
#define ADD_RX(name) reading->rx.name += each->rx[queue].name -= before.rx[queue].name;
#define ADD_TX(name) reading->tx.name += each->tx[queue].name -= before.tx[queue].name;
        NIC_RX_COUNTERS(ADD_RX)
        NIC_TX_COUNTERS(ADD_TX)
    }
}

static uint64_t rx_errors(const struct rx_counters *rx)
{
    return rx->oversize_errors + rx->malformed_errors + rx->truncated_errors;
}

static uint64_t rx_drops(const struct rx_counters *rx)
{
    return rx_errors(rx) + rx->unicast_filter_drops + rx->multicast_filter_drops +
           rx->vlan_filter_drops;
}

static uint64_t tx_errors(const struct tx_counters *tx)
{
    return tx->bad_length_errors + tx->bad_offload_errors + tx->recall_errors;
}

static uint64_t tx_drops(const struct tx_counters *tx)
{
    return tx_errors(tx) + tx->peer_full_drops + tx->peer_stopped_drops + tx->no_peer_drops +
           tx->no_memory_drops;
}

static int get_basic(struct rte_eth_dev *dev, struct rte_eth_stats *stats)
{
    struct reading now;

    take_reading(dev, &now);
    stats->ipackets = now.rx.frames;
    stats->ibytes = now.rx.bytes;
    stats->imissed = now.each.port.rx_switch_missed_drops + now.each.port.rx_abandoned_drops;
    stats->ierrors = rx_errors(&now.rx);
    stats->rx_nombuf = now.rx.mbuf_waits;
    stats->opackets = now.tx.frames;
    stats->obytes = now.tx.bytes;
    stats->oerrors = tx_errors(&now.tx);
    for (int queue = 0; queue < RTE_MIN(NIC_QUEUES, RTE_ETHDEV_QUEUE_STAT_CNTRS); queue++) {
        stats->q_ipackets[queue] = now.each.rx[queue].frames;
        stats->q_ibytes[queue] = now.each.rx[queue].bytes;
        stats->q_errors[queue] = rx_drops(&now.each.rx[queue]);
        stats->q_opackets[queue] = now.each.tx[queue].frames;
        stats->q_obytes[queue] = now.each.tx[queue].bytes;
    }
    return 0;
}

static int reset(struct rte_eth_dev *dev)
{
    struct tally now;

    read_from_start(nic_of(dev), &now);
    atomic_thread_fence(memory_order_release);
    device_of(dev)->at_reset = now;
    return 0;
}

/* Extended statistics. One walk gives the names or the values, so that they cannot differ. */

struct list {
    struct rte_eth_xstat_name *names;
    struct rte_eth_xstat *values;
    unsigned room;
    unsigned count;
};

/* `queue` is -1 for the whole port. */
static void put(struct list *list, const char *direction, int queue, const char *name,
                uint64_t value)
{
    unsigned at = list->count++;

    if (at < list->room && list->values)
        list->values[at] = (struct rte_eth_xstat){at, value};
    if (at >= list->room || !list->names)
        return;
    if (queue < 0)
        snprintf(list->names[at].name, sizeof list->names[at].name, "%s%s", direction, name);
    else
        snprintf(list->names[at].name, sizeof list->names[at].name, "%sq%d_%s", direction, queue,
                 name);
}

static int list_all(const struct rte_eth_dev *dev, struct list list)
{
    struct reading now;

    take_reading(dev, &now);
#define PUT_RX(name) put(&list, "rx_", -1, #name, now.rx.name);
#define PUT_TX(name) put(&list, "tx_", -1, #name, now.tx.name);
#define PUT_PORT(name) put(&list, "", -1, #name, now.each.port.name);
    NIC_RX_DETAILS(PUT_RX)
    NIC_TX_DETAILS(PUT_TX)
    NIC_PORT_COUNTERS(PUT_PORT)
    for (int queue = 0; queue < dev->data->nb_rx_queues; queue++) {
        put(&list, "rx_", queue, "packets", now.each.rx[queue].frames);
        put(&list, "rx_", queue, "bytes", now.each.rx[queue].bytes);
        put(&list, "rx_", queue, "drops", rx_drops(&now.each.rx[queue]));
    }
    for (int queue = 0; queue < dev->data->nb_tx_queues; queue++) {
        put(&list, "tx_", queue, "packets", now.each.tx[queue].frames);
        put(&list, "tx_", queue, "bytes", now.each.tx[queue].bytes);
        put(&list, "tx_", queue, "drops", tx_drops(&now.each.tx[queue]));
    }
    return list.count;
}

static int get_values(struct rte_eth_dev *dev, struct rte_eth_xstat *values, unsigned room)
{
    return list_all(dev, (struct list){.values = values, .room = room});
}

static int get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names, unsigned room)
{
    return list_all(dev, (struct list){.names = names, .room = room});
}

void statistics_provide(struct eth_dev_ops *ops)
{
    ops->stats_get = get_basic;
    ops->stats_reset = ops->xstats_reset = reset;
    ops->xstats_get = get_values;
    ops->xstats_get_names = get_names;
}
