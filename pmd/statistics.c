/*
 * Basic and extended statistics. The NIC's counters only rise: a reset takes a snapshot, which
 * later reads subtract. So a reset does not race with the bursts.
 */
#include "device.h"

/*
 * The counters since the last reset. `rx` and `tx` are sums over all queues, including those that
 * are no longer configured.
 */
struct pmd_stats {
    struct pmd_counters each;
    struct rx_counters rx;
    struct tx_counters tx;
};

static void read_counters(const struct nic *nic, struct pmd_counters *counters)
{
    counters->port = nic->counters;
    for (int queue = 0; queue < NIC_QUEUES; queue++) {
        counters->rx[queue] = nic_rx_counters(&nic->rx[queue]);
        counters->tx[queue] = nic->tx[queue].counters;
    }
}

static void read_stats(const struct rte_eth_dev *dev, struct pmd_stats *stats)
{
    /* The snapshot is read first, so that a concurrent reset cannot make a difference negative. */
    const struct pmd_counters before =
        device_of(dev)->at_reset; /* first, in case of a reset meanwhile */
    struct pmd_counters *each = &stats->each;

    *stats = (struct pmd_stats){0};
    atomic_thread_fence(memory_order_acquire);
    read_counters(nic_of(dev), each);
#define SINCE_RESET(name) each->port.name -= before.port.name;
    NIC_PORT_COUNTERS(SINCE_RESET)
    for (int queue = 0; queue < NIC_QUEUES; queue++) {
#define ADD_RX(name) stats->rx.name += each->rx[queue].name -= before.rx[queue].name;
#define ADD_TX(name) stats->tx.name += each->tx[queue].name -= before.tx[queue].name;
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

static int pmd_stats_get(struct rte_eth_dev *dev, struct rte_eth_stats *stats)
{
    struct pmd_stats now;

    read_stats(dev, &now);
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

static int pmd_stats_reset(struct rte_eth_dev *dev)
{
    struct pmd_counters now;

    read_counters(nic_of(dev), &now);
    atomic_thread_fence(memory_order_release);
    device_of(dev)->at_reset = now;
    return 0;
}

/*
 * Extended statistics. One function lists both the names and the values, so they cannot disagree.
 */

struct xstats_list {
    struct rte_eth_xstat_name *names;
    struct rte_eth_xstat *values;
    unsigned capacity;
    unsigned count;
};

/* Counts a statistic, and stores it if there is room. `queue` is -1 for the whole port. */
static void add_xstat(struct xstats_list *list, const char *direction, int queue, const char *name,
                      uint64_t value)
{
    unsigned at = list->count++;

    if (at < list->capacity && list->values)
        list->values[at] = (struct rte_eth_xstat){at, value};
    if (at >= list->capacity || !list->names)
        return;
    if (queue < 0)
        snprintf(list->names[at].name, sizeof list->names[at].name, "%s%s", direction, name);
    else
        snprintf(list->names[at].name, sizeof list->names[at].name, "%sq%d_%s", direction, queue,
                 name);
}

static int list_xstats(const struct rte_eth_dev *dev, struct xstats_list list)
{
    struct pmd_stats now;

    read_stats(dev, &now);
#define LIST_RX(name) add_xstat(&list, "rx_", -1, #name, now.rx.name);
#define LIST_TX(name) add_xstat(&list, "tx_", -1, #name, now.tx.name);
#define LIST_PORT(name) add_xstat(&list, "", -1, #name, now.each.port.name);
    NIC_RX_DETAILS(LIST_RX)
    NIC_TX_DETAILS(LIST_TX)
    NIC_PORT_COUNTERS(LIST_PORT)
    for (int queue = 0; queue < dev->data->nb_rx_queues; queue++) {
        add_xstat(&list, "rx_", queue, "packets", now.each.rx[queue].frames);
        add_xstat(&list, "rx_", queue, "bytes", now.each.rx[queue].bytes);
        add_xstat(&list, "rx_", queue, "drops", rx_drops(&now.each.rx[queue]));
    }
    for (int queue = 0; queue < dev->data->nb_tx_queues; queue++) {
        add_xstat(&list, "tx_", queue, "packets", now.each.tx[queue].frames);
        add_xstat(&list, "tx_", queue, "bytes", now.each.tx[queue].bytes);
        add_xstat(&list, "tx_", queue, "drops", tx_drops(&now.each.tx[queue]));
    }
    return list.count;
}

static int pmd_xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *values, unsigned capacity)
{
    return list_xstats(dev, (struct xstats_list){.values = values, .capacity = capacity});
}

static int pmd_xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names,
                                unsigned capacity)
{
    return list_xstats(dev, (struct xstats_list){.names = names, .capacity = capacity});
}

void statistics_set_ops(struct eth_dev_ops *ops)
{
    ops->stats_get = pmd_stats_get;
    ops->stats_reset = ops->xstats_reset = pmd_stats_reset;
    ops->xstats_get = pmd_xstats_get;
    ops->xstats_get_names = pmd_xstats_get_names;
}
