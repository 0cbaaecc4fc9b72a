/* Queues: their bursts, and setting them up, starting and stopping them. */
#include <errno.h>

#include "core/base/error.h"
#include "device.h"

/* Bursts. */

static uint16_t receive(void *queue, struct rte_mbuf **frames, uint16_t most)
{
    return nic_receive(queue, frames, most);
}

static uint16_t transmit(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    return nic_send(queue, frames, count);
}

static struct hub *hub_of(struct nic *nic)
{
    return container_of(nic, struct device, nic)->fabric.hub;
}

static uint16_t receive_with_hub(void *queue, struct rte_mbuf **frames, uint16_t most)
{
    hub_poll(hub_of(((struct rx_queue *)queue)->nic));
    return nic_receive(queue, frames, most);
}

static uint16_t transmit_with_hub(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    uint16_t taken = nic_send(queue, frames, count);

    hub_poll(hub_of(((struct tx_queue *)queue)->nic));
    return taken;
}

static uint16_t refuse_burst(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    static atomic_bool told;

    if (!told && !atomic_exchange(&told, true))
        log_failure("net_shfi", fail(ENOTSUP, "only the primary process can send and receive"));
    return 0;
}

static uint32_t count_waiting(void *queue)
{
    return nic_count_waiting(queue);
}

static int clean_up(void *queue, uint32_t most)
{
    return nic_reclaim(queue, most ? most : UINT32_MAX);
}

void queues_set_bursts(struct rte_eth_dev *dev)
{
    if (rte_eal_process_type() != RTE_PROC_PRIMARY) {
        dev->rx_pkt_burst = dev->tx_pkt_burst = refuse_burst;
        return;
    }
    dev->rx_pkt_burst = device_of(dev)->fabric.hub ? receive_with_hub : receive;
    dev->tx_pkt_burst = device_of(dev)->fabric.hub ? transmit_with_hub : transmit;
    dev->rx_queue_count = count_waiting;
}

/* Starting and stopping. */

static uint8_t state_of(bool running)
{
    return running ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
}

static void run_rx(struct rte_eth_dev *dev, uint16_t queue, bool running)
{
    nic_of(dev)->rx[queue].running = running;
    dev->data->rx_queue_state[queue] = state_of(running);
}

static void run_tx(struct rte_eth_dev *dev, uint16_t queue, bool running)
{
    nic_of(dev)->tx[queue].running = running;
    dev->data->tx_queue_state[queue] = state_of(running);
}

void queues_run(struct rte_eth_dev *dev, bool running)
{
    const struct device *device = device_of(dev);

    for (uint16_t queue = 0; queue < dev->data->nb_rx_queues; queue++)
        run_rx(dev, queue,
               running && dev->data->rx_queues[queue] && !device->rx_setup[queue].deferred);
    for (uint16_t queue = 0; queue < dev->data->nb_tx_queues; queue++)
        run_tx(dev, queue,
               running && dev->data->tx_queues[queue] && !device->tx_setup[queue].deferred);
}

static int run_one(struct rte_eth_dev *dev, void (*run)(struct rte_eth_dev *, uint16_t, bool),
                   uint16_t queue, bool running)
{
    nic_begin_change(nic_of(dev));
    run(dev, queue, running);
    nic_end_change(nic_of(dev));
    return 0;
}

static int start_rx(struct rte_eth_dev *dev, uint16_t queue)
{
    return run_one(dev, run_rx, queue, true);
}

static int stop_rx(struct rte_eth_dev *dev, uint16_t queue)
{
    return run_one(dev, run_rx, queue, false);
}

static int start_tx(struct rte_eth_dev *dev, uint16_t queue)
{
    return run_one(dev, run_tx, queue, true);
}

static int stop_tx(struct rte_eth_dev *dev, uint16_t queue)
{
    return run_one(dev, run_tx, queue, false);
}

/* Setting up. Such a queue is stopped, so it has no frames and needs no releasing. */

static uint64_t rx_offloads(const struct rte_eth_dev *dev, uint16_t queue)
{
    return dev->data->dev_conf.rxmode.offloads | device_of(dev)->rx_setup[queue].offloads;
}

void queues_take_settings(struct rte_eth_dev *dev)
{
    struct device *device = device_of(dev);
    const uint32_t longest =
        device->mtu ? device->mtu + RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN : FRAME_MAX_BYTES;

    for (uint16_t queue = 0; queue < dev->data->nb_rx_queues; queue++) {
        struct rx_queue *rx = &device->nic.rx[queue];

        rx->offloads = rx_offloads(dev, queue);
        intake_set_limit(&rx->intake, longest, rx->offloads & RTE_ETH_RX_OFFLOAD_SCATTER);
    }
}

static int set_up_rx(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
    struct device *device = device_of(dev);

    nic_begin_change(&device->nic);
    device->rx_setup[queue] =
        (struct queue_setup){descriptors, conf->rx_deferred_start, conf->offloads};
    intake_set_pool(&device->nic.rx[queue].intake, pool, dev->data->port_id);
    queues_take_settings(dev);
    dev->data->rx_queues[queue] = &device->nic.rx[queue];
    nic_end_change(&device->nic);
    return 0;
}

static int set_up_tx(struct rte_eth_dev *dev, uint16_t queue, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_txconf *conf)
{
    struct device *device = device_of(dev);

    nic_begin_change(&device->nic);
    int error = device->nic.attributes.zero_copy
                    ? loans_resize(&device->nic.tx[queue].loans, descriptors)
                    : 0;

    device->tx_setup[queue] =
        (struct queue_setup){descriptors, conf->tx_deferred_start, conf->offloads};
    dev->data->tx_queues[queue] = error ? NULL : &device->nic.tx[queue];
    nic_end_change(&device->nic);
    return log_failure(dev->data->name, error);
}

static int set_vlan_offloads(struct rte_eth_dev *dev, int changed)
{
    nic_begin_change(nic_of(dev));
    queues_take_settings(dev);
    nic_end_change(nic_of(dev));
    return 0;
}

static void describe_rx(struct rte_eth_dev *dev, uint16_t queue, struct rte_eth_rxq_info *info)
{
    const struct device *device = device_of(dev);

    info->mp = device->nic.rx[queue].intake.pool;
    info->rx_buf_size = device->nic.rx[queue].intake.room;
    info->scattered_rx = !!(rx_offloads(dev, queue) & RTE_ETH_RX_OFFLOAD_SCATTER);
    info->nb_desc = device->rx_setup[queue].descriptors;
    info->conf.rx_deferred_start = device->rx_setup[queue].deferred;
    info->conf.offloads = rx_offloads(dev, queue);
}

static void describe_tx(struct rte_eth_dev *dev, uint16_t queue, struct rte_eth_txq_info *info)
{
    const struct queue_setup *setup = &device_of(dev)->tx_setup[queue];

    info->nb_desc = setup->descriptors;
    info->conf.tx_deferred_start = setup->deferred;
    info->conf.offloads = dev->data->dev_conf.txmode.offloads | setup->offloads;
}

static const uint32_t *list_types(struct rte_eth_dev *dev PTYPES_COUNT_PARAMETER)
{
    static const uint32_t types[] = {LAYERS_TYPES, RTE_PTYPE_UNKNOWN};

    PTYPES_SET_COUNT(RTE_DIM(types) - 1);
    return types;
}

static int choose_types(struct rte_eth_dev *dev, uint32_t mask)
{
    nic_begin_change(nic_of(dev));
    nic_of(dev)->give_types = mask != RTE_PTYPE_UNKNOWN;
    nic_end_change(nic_of(dev));
    return 0;
}

void queues_provide(struct eth_dev_ops *ops, bool primary)
{
    ops->rxq_info_get = describe_rx;
    ops->txq_info_get = describe_tx;
    ops->dev_supported_ptypes_get = list_types;
    if (!primary)
        return;
    ops->rx_queue_setup = set_up_rx;
    ops->tx_queue_setup = set_up_tx;
    ops->rx_queue_start = start_rx;
    ops->rx_queue_stop = stop_rx;
    ops->tx_queue_start = start_tx;
    ops->tx_queue_stop = stop_tx;
    ops->tx_done_cleanup = clean_up;
    ops->vlan_offload_set = set_vlan_offloads;
    ops->dev_ptypes_set = choose_types;
    ops->rx_queue_intr_enable = interrupts_enable;
    ops->rx_queue_intr_disable = interrupts_disable;
}
