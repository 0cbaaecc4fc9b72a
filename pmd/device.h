/* A net_shfi port, and the ethdev operations that its files provide. */
#pragma once

#include <ethdev_driver.h>

#include "compat.h"
#include "ether/nic/nic.h"
#include "net/context/context.h"
#include "net/port/eal.h"

struct tally {
    struct port_counters port;
    struct rx_counters rx[NIC_QUEUES];
    struct tx_counters tx[NIC_QUEUES];
};

struct queue_setup {
    uint16_t descriptors;
    bool deferred;
    uint64_t offloads; /* its own, beside the port's */
};

/* It lives in DPDK's memory, where a secondary process reads the settings and the counters. */
struct device {
    struct nic nic;
    struct tally at_reset;
    struct queue_setup rx_setup[NIC_QUEUES];
    struct queue_setup tx_setup[NIC_QUEUES];
    bool is_switch;
    bool started;
    uint16_t mtu;   /* 0 until the program sets one */
    bool unplugged; /* by rte_eth_dev_set_link_down() */
    struct fabric_context fabric;
    struct cleanup_hook cleanup;
};

static inline struct device *device_of(const struct rte_eth_dev *dev)
{
    return dev->data->dev_private;
}

static inline struct nic *nic_of(const struct rte_eth_dev *dev)
{
    return &device_of(dev)->nic;
}

/* Logs last_failure() if `error` is one, and returns it. */
int log_failure(const char *name, int error);

/* Each of these sets its operations. A secondary process gets only those that it can serve. */
void queues_provide(struct eth_dev_ops *ops, bool primary);
void steering_provide(struct eth_dev_ops *ops, bool primary);
void statistics_provide(struct eth_dev_ops *ops);

/* queues.c. The first two are for use during a change of the NIC. */
void queues_run(struct rte_eth_dev *dev, bool running);
void queues_take_settings(struct rte_eth_dev *dev);
void queues_set_bursts(struct rte_eth_dev *dev);

/* steering.c, during a change. */
int steering_configure(struct rte_eth_dev *dev);

/* interrupts.c. The first two are for use during a change. */
int interrupts_open(struct rte_eth_dev *dev);
void interrupts_close(struct rte_eth_dev *dev);
int interrupts_enable(struct rte_eth_dev *dev, uint16_t queue);
int interrupts_disable(struct rte_eth_dev *dev, uint16_t queue);
void interrupts_link_changed(void *argument, bool up);
void interrupts_cancel_events(struct rte_eth_dev *dev);
