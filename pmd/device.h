/* The private data of a net_shfi port, and the functions that the driver's files share. */
#pragma once

#include <ethdev_driver.h>

#include "compat.h"
#include "ether/nic/nic.h"
#include "net/context/context.h"
#include "net/port/eal.h"

/* A snapshot of all of a NIC's counters. */
struct pmd_counters {
    struct port_counters port;
    struct rx_counters rx[NIC_QUEUES];
    struct tx_counters tx[NIC_QUEUES];
};

/* What the program asked for when it set up a queue. */
struct pmd_queue_setup {
    uint16_t descriptors;
    bool deferred;     /* the queue does not start with the port */
    uint64_t offloads; /* the queue's own, in addition to the port's */
};

/*
 * The port's dev_private. It is in DPDK's shared memory, where a secondary process reads the
 * settings and the counters.
 */
struct pmd_device {
    struct nic nic;
    struct pmd_counters at_reset; /* the counters at the last statistics reset */
    struct pmd_queue_setup rx_setup[NIC_QUEUES];
    struct pmd_queue_setup tx_setup[NIC_QUEUES];
    bool is_switch;
    bool started;
    uint16_t mtu;    /* 0 until the program sets one */
    bool admin_down; /* set by rte_eth_dev_set_link_down() */
    struct fabric_context fabric;
    struct cleanup_hook cleanup; /* closes the port in rte_eal_cleanup() */
};

/* The port's private data. */
static inline struct pmd_device *device_of(const struct rte_eth_dev *dev)
{
    return dev->data->dev_private;
}

/* The port's NIC. */
static inline struct nic *nic_of(const struct rte_eth_dev *dev)
{
    return &device_of(dev)->nic;
}

/* Logs last_failure() under the port's name if `error` is not 0, and returns `error`. */
int log_failure(const char *name, int error);

/*
 * Each of these fills in its file's ethdev operations. A secondary process gets only those that it
 * can serve.
 */
void queues_set_ops(struct eth_dev_ops *ops, bool primary);
void steering_set_ops(struct eth_dev_ops *ops, bool primary);
void statistics_set_ops(struct eth_dev_ops *ops);

/*
 * Starts every queue that is set up and not deferred, or stops them all. Call this between
 * nic_begin_change() and nic_end_change().
 */
void queues_set_running(struct rte_eth_dev *dev, bool running);

/* Applies the MTU and the offloads to every receive queue. Call this during a change too. */
void queues_apply_settings(struct rte_eth_dev *dev);

/* Chooses the port's burst functions. In a secondary process, they only log an error. */
void queues_set_bursts(struct rte_eth_dev *dev);

/*
 * Checks and applies the multi-queue mode, the RSS settings and the number of receive queues. Call
 * this during a change.
 */
int steering_configure(struct rte_eth_dev *dev);

/* Creates an eventfd for each receive queue, if intr_conf.rxq is set. Call this during a change. */
int interrupts_open(struct rte_eth_dev *dev);

/* Closes the receive queues' eventfds. Call this during a change. */
void interrupts_close(struct rte_eth_dev *dev);

/* The rx_queue_intr_enable operation. */
int interrupts_enable(struct rte_eth_dev *dev, uint16_t queue);

/* The rx_queue_intr_disable operation. */
int interrupts_disable(struct rte_eth_dev *dev, uint16_t queue);

/* Stores the link status of the rte_eth_dev `argument`, and raises an event if one is wanted. */
void interrupts_link_changed(void *argument, bool up);

/* Cancels the link events that have not been delivered yet. */
void interrupts_cancel_events(struct rte_eth_dev *dev);
