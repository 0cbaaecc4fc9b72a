/*
 * A window that is an Ethernet adapter with many queues. It is either a cable to one peer, which
 * pushes back, or a port of the fabric's switch, which drops and counts.
 *
 * Each queue is used by one thread at a time, with no lock. The NIC's own thread meets peers and
 * tells them its face; when the queues must hear of a change, it takes their batons.
 */
#pragma once

#include "core/base/biased_lock.h"
#include "core/base/worker.h"
#include "core/channel/endpoint.h"
#include "ether/frame/lane_rx.h"
#include "ether/frame/loans.h"
#include "ether/frame/rss.h"
#include "ether/nic/counters.h"
#include "ether/nic/macs.h"

enum {
    NIC_QUEUES = LANE_QUEUES,
    NIC_UNICAST_ADDRESSES = 32,
    NIC_MULTICAST_ADDRESSES = 128,
    NIC_VLANS = RTE_ETHER_MAX_VLAN_ID + 1,
};

/* What a peer must know in order to send to this NIC. It goes on the wire as it is. */
struct port_attributes {
    rte_be32_t rss_types; /* RTE_ETH_RSS_*; with none, transmit queue i feeds receive queue i */
    uint8_t up;
    uint8_t rx_queues;
    uint8_t zero_copy;
    uint8_t reserved;
    uint8_t rss_key[RSS_KEY_BYTES];
    uint8_t rss_table[RSS_TABLE_ENTRIES];
    struct rte_ether_addr addresses[NIC_UNICAST_ADDRESSES]; /* zeros where there is none */
};

/* Which frames a port takes, beside broadcasts and those for its face's addresses. */
struct filter {
    atomic_bool promiscuous;   /* on the switch, this may change at any time */
    atomic_bool all_multicast; /* and this, on any port */
    unsigned multicast_count;
    uint64_t multicast[NIC_MULTICAST_ADDRESSES];
    uint64_t vlans[NIC_VLANS / 64]; /* for a queue with RTE_ETH_RX_OFFLOAD_VLAN_FILTER */
};

/* A ring of feeds, which are taken in turn. */
struct feeds {
    struct feed *last;
    unsigned count;
};

struct rx_queue {
    alignas(LINE_BYTES) struct biased_lock lock;
    struct nic *nic;
    struct feeds parting; /* from peers that have gone; these come first */
    struct feeds hot;
    struct feeds cold;
    unsigned polls;
    bool has_more_to_do; /* to each frame than to copy it */
    struct shfi_counters refused;
    struct rx_counters counters; /* some are kept above and below: see nic_rx_counters() */

    /* Settings. */
    struct intake intake;
    uint64_t offloads; /* RTE_ETH_RX_OFFLOAD_* */
    bool running;
    int wake_descriptor; /* an eventfd, for nic_arm(); or -1 */
};

struct tx_queue {
    alignas(LINE_BYTES) struct biased_lock lock;
    struct nic *nic;
    unsigned number;
    struct outlet *direct; /* where every frame goes, if that is known without looking at it */
    uint32_t longest_direct;
    struct outlet *listed; /* those that this burst has written to */
    struct tx_counters counters;

    /* Settings. */
    struct loans loans; /* with room only for zero-copy */
    bool running;
};

struct nic_plan {
    const struct folder *folder;
    struct hub_slots hub;
    unsigned number;
    bool is_switch;
    uint64_t peer;         /* of a cable */
    uint64_t ageing;       /* of the switch's addresses */
    const uint16_t *hosts; /* every other ISR, on which the switch may have ports */
    size_t host_count;

    /* These are called with the NIC's lock held. */
    void (*link_changed)(void *owner, bool up);
    void (*complain)(void *owner); /* of last_failure() */
    void *owner;
};

struct nic {
    struct rx_queue rx[NIC_QUEUES];
    struct tx_queue tx[NIC_QUEUES];

    /* Settings. These and the queues' may be written only during a change. */
    struct port_attributes attributes;
    struct filter filter;
    unsigned tx_queues;
    bool give_types;

    struct port_counters counters;
    struct nic_core *core; /* in the memory of the process that opened it */
};

/* The NIC starts as zeros, but for its settings. */
int nic_open(struct nic *nic, const struct nic_plan *plan);

/* Stops the thread and hangs up. Until nic_is_disconnected(), a hub is delivering what was sent. */
void nic_disconnect(struct nic *nic);
bool nic_is_disconnected(struct nic *nic);
void nic_close(struct nic *nic);

/*
 * Between these, no queue runs. The second gives back the mbufs of transmit queues that are not
 * running, and waits a moment for the peers to take up a new face.
 */
void nic_begin_change(struct nic *nic);
void nic_end_change(struct nic *nic);

/* Call before an mbuf pool is freed. */
void nic_forget_pool(struct nic *nic, const struct rte_mempool *pool);

/* Frees the mbufs that it takes, now or later, and leaves the rest. */
unsigned nic_send(struct tx_queue *queue, struct rte_mbuf **frames, unsigned count);

/* Frees up to `most` frames that zero-copy no longer needs. */
unsigned nic_reclaim(struct tx_queue *queue, unsigned most);

unsigned nic_receive(struct rx_queue *queue, struct rte_mbuf **frames, unsigned most);
unsigned nic_count_waiting(struct rx_queue *queue);

static inline struct rx_counters nic_rx_counters(const struct rx_queue *queue)
{
    struct rx_counters counters = queue->counters;

    counters.zero_copy_packets = queue->intake.borrowed;
    counters.oversize_errors = queue->intake.oversize;
    counters.mbuf_waits = queue->intake.no_mbufs;
    counters.malformed_errors += queue->refused.malformed + queue->refused.wrong_job;
    return counters;
}

/* While a queue is armed, frames for it make its wake_descriptor readable. */
void nic_arm(struct rx_queue *queue);
void nic_disarm(struct rx_queue *queue);
