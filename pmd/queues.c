/* The burst functions, and the operations that set up, start and stop queues. */
#include <errno.h>

#include "core/base/error.h"
#include "device.h"

/* Bursts. */

static uint16_t pmd_rx_burst(void *queue, struct rte_mbuf **frames, uint16_t most)
{
    return nic_receive(queue, frames, most);
}

static uint16_t pmd_tx_burst(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    return nic_send(queue, frames, count);
}

static struct hub *hub_of(struct nic *nic)
{
    return container_of(nic, struct pmd_device, nic)->fabric.hub;
}

/* With a hub embedded in this process, each burst polls the hub as well. */
static uint16_t pmd_rx_burst_with_hub(void *queue, struct rte_mbuf **frames, uint16_t most)
{
    hub_poll(hub_of(((struct rx_queue *)queue)->nic));
    return nic_receive(queue, frames, most);
}

static uint16_t pmd_tx_burst_with_hub(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    uint16_t taken = nic_send(queue, frames, count);

    hub_poll(hub_of(((struct tx_queue *)queue)->nic));
    return taken;
}

static uint16_t refuse_burst(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    static atomic_bool logged;

    if (!logged && !atomic_exchange(&logged, true))
        log_failure("net_shfi", fail(ENOTSUP, "only the primary process can send and receive"));
    return 0;
}

static uint32_t pmd_rx_queue_count(void *queue)
{
    return nic_count_waiting(queue);
}

static int pmd_tx_done_cleanup(void *queue, uint32_t most)
{
    return nic_reclaim(queue, most ? most : UINT32_MAX);
}

void queues_set_bursts(struct rte_eth_dev *dev)
{
    if (rte_eal_process_type() != RTE_PROC_PRIMARY) {
        dev->rx_pkt_burst = dev->tx_pkt_burst = refuse_burst;
        return;
    }
    dev->rx_pkt_burst = device_of(dev)->fabric.hub ? pmd_rx_burst_with_hub : pmd_rx_burst;
    dev->tx_pkt_burst = device_of(dev)->fabric.hub ? pmd_tx_burst_with_hub : pmd_tx_burst;
    dev->rx_queue_count = pmd_rx_queue_count;
}

/* Starting and stopping. */

static uint8_t state_of(bool running)
{
    return running ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
}

static void set_rx_running(struct rte_eth_dev *dev, uint16_t queue, bool running)
{
    nic_of(dev)->rx[queue].running = running;
    dev->data->rx_queue_state[queue] = state_of(running);
}

static void set_tx_running(struct rte_eth_dev *dev, uint16_t queue, bool running)
{
    nic_of(dev)->tx[queue].running = running;
    dev->data->tx_queue_state[queue] = state_of(running);
}

void queues_set_running(struct rte_eth_dev *dev, bool running)
{
    const struct pmd_device *device = device_of(dev);

    for (uint16_t queue = 0; queue < dev->data->nb_rx_queues; queue++)
        set_rx_running(dev, queue,
                       running && dev->data->rx_queues[queue] && !device->rx_setup[queue].deferred);
    for (uint16_t queue = 0; queue < dev->data->nb_tx_queues; queue++)
        set_tx_running(dev, queue,
                       running && dev->data->tx_queues[queue] && !device->tx_setup[queue].deferred);
}

static int change_queue_state(struct rte_eth_dev *dev,
                              void (*set_running)(struct rte_eth_dev *, uint16_t, bool),
                              uint16_t queue, bool running)
{
    nic_begin_change(nic_of(dev));
    set_running(dev, queue, running);
    nic_end_change(nic_of(dev));
    return 0;
}

static int pmd_rx_queue_start(struct rte_eth_dev *dev, uint16_t queue)
{
    return change_queue_state(dev, set_rx_running, queue, true);
}

static int pmd_rx_queue_stop(struct rte_eth_dev *dev, uint16_t queue)
{
    return change_queue_state(dev, set_rx_running, queue, false);
}

static int pmd_tx_queue_start(struct rte_eth_dev *dev, uint16_t queue)
{
    return change_queue_state(dev, set_tx_running, queue, true);
}

static int pmd_tx_queue_stop(struct rte_eth_dev *dev, uint16_t queue)
{
    return change_queue_state(dev, set_tx_running, queue, false);
}

/*
 * Setting up. A queue that is being set up is stopped, so it holds no mbufs, and no release
 * operation is needed.
 */

static uint64_t rx_offloads(const struct rte_eth_dev *dev, uint16_t queue)
{
    return dev->data->dev_conf.rxmode.offloads | device_of(dev)->rx_setup[queue].offloads;
}

void queues_apply_settings(struct rte_eth_dev *dev)
{
    struct pmd_device *device = device_of(dev);
    const uint32_t longest =
        device->mtu ? device->mtu + RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN : FRAME_MAX_BYTES;

    for (uint16_t queue = 0; queue < dev->data->nb_rx_queues; queue++) {
        struct rx_queue *rx = &device->nic.rx[queue];

        rx->offloads = rx_offloads(dev, queue);
        rx_buffers_set_limit(&rx->buffers, longest, rx->offloads & RTE_ETH_RX_OFFLOAD_SCATTER);
    }
}

static int pmd_rx_queue_setup(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors,
                              unsigned socket, const struct rte_eth_rxconf *conf,
                              struct rte_mempool *pool)
{
    struct pmd_device *device = device_of(dev);

    nic_begin_change(&device->nic);
    device->rx_setup[queue] =
        (struct pmd_queue_setup){descriptors, conf->rx_deferred_start, conf->offloads};
    rx_buffers_set_pool(&device->nic.rx[queue].buffers, pool, dev->data->port_id);
    queues_apply_settings(dev);
    dev->data->rx_queues[queue] = &device->nic.rx[queue];
    nic_end_change(&device->nic);
    return 0;
}

static int pmd_tx_queue_setup(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors,
                              unsigned socket, const struct rte_eth_txconf *conf)
{
    struct pmd_device *device = device_of(dev);

    nic_begin_change(&device->nic);
    int error = device->nic.attributes.zero_copy
                    ? sw_ring_resize(&device->nic.tx[queue].sw_ring, descriptors)
                    : 0;

    device->tx_setup[queue] =
        (struct pmd_queue_setup){descriptors, conf->tx_deferred_start, conf->offloads};
    dev->data->tx_queues[queue] = error ? NULL : &device->nic.tx[queue];
    nic_end_change(&device->nic);
    return log_failure(dev->data->name, error);
}

static int pmd_vlan_offload_set(struct rte_eth_dev *dev, int changed)
{
    nic_begin_change(nic_of(dev));
    queues_apply_settings(dev);
    nic_end_change(nic_of(dev));
    return 0;
}

static void pmd_rxq_info_get(struct rte_eth_dev *dev, uint16_t queue, struct rte_eth_rxq_info *info)
{
    const struct pmd_device *device = device_of(dev);

    info->mp = device->nic.rx[queue].buffers.pool;
    info->rx_buf_size = device->nic.rx[queue].buffers.data_room;
    info->scattered_rx = !!(rx_offloads(dev, queue) & RTE_ETH_RX_OFFLOAD_SCATTER);
    info->nb_desc = device->rx_setup[queue].descriptors;
    info->conf.rx_deferred_start = device->rx_setup[queue].deferred;
    info->conf.offloads = rx_offloads(dev, queue);
}

static void pmd_txq_info_get(struct rte_eth_dev *dev, uint16_t queue, struct rte_eth_txq_info *info)
{
    const struct pmd_queue_setup *setup = &device_of(dev)->tx_setup[queue];

    info->nb_desc = setup->descriptors;
    info->conf.tx_deferred_start = setup->deferred;
    info->conf.offloads = dev->data->dev_conf.txmode.offloads | setup->offloads;
}

static const uint32_t *pmd_supported_ptypes_get(struct rte_eth_dev *dev PTYPES_COUNT_PARAMETER)
{
    static const uint32_t types[] = {LAYERS_TYPES, RTE_PTYPE_UNKNOWN};

    PTYPES_SET_COUNT(RTE_DIM(types) - 1);
    return types;
}

static int pmd_ptypes_set(struct rte_eth_dev *dev, uint32_t mask)
{
    nic_begin_change(nic_of(dev));
    nic_of(dev)->set_ptypes = mask != RTE_PTYPE_UNKNOWN;
    nic_end_change(nic_of(dev));
    return 0;
}

void queues_set_ops(struct eth_dev_ops *ops, bool primary)
{
    ops->rxq_info_get = pmd_rxq_info_get;
    ops->txq_info_get = pmd_txq_info_get;
    ops->dev_supported_ptypes_get = pmd_supported_ptypes_get;
    if (!primary)
        return;
    ops->rx_queue_setup = pmd_rx_queue_setup;
    ops->tx_queue_setup = pmd_tx_queue_setup;
    ops->rx_queue_start = pmd_rx_queue_start;
    ops->rx_queue_stop = pmd_rx_queue_stop;
    ops->tx_queue_start = pmd_tx_queue_start;
    ops->tx_queue_stop = pmd_tx_queue_stop;
    ops->tx_done_cleanup = pmd_tx_done_cleanup;
    ops->vlan_offload_set = pmd_vlan_offload_set;
    ops->dev_ptypes_set = pmd_ptypes_set;
    ops->rx_queue_intr_enable = interrupts_enable;
    ops->rx_queue_intr_disable = interrupts_disable;
}
