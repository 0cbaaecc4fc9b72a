/*
 * A NIC: a window that acts as an Ethernet adapter with many queues. pmd/ makes it a DPDK port.
 *
 * A NIC is either one end of a cable or a port of the fabric's switch. A cable has one peer, and
 * pushes back when that peer is full. A switch port connects to every other switch port, forwards
 * by MAC address, and drops and counts what a peer cannot take.
 *
 * The NIC has a channel to each peer. Frames go through the channel's lanes, one for each pair of a
 * transmit queue and a receive queue. The sender chooses the receive queue, from the port
 * attributes that the receiver has sent it.
 *
 * One thread at a time uses each queue, as the owner of the queue's biased lock. The NIC's worker
 * thread connects to peers and exchanges port attributes with them. To change anything that the
 * queues use, it takes all of their locks.
 */
#pragma once

#include "core/base/biased_lock.h"
#include "core/base/worker.h"
#include "core/channel/endpoint.h"
#include "ether/frame/lane_rx.h"
#include "ether/frame/rss.h"
#include "ether/frame/sw_ring.h"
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
    rte_be32_t rss_types; /* RTE_ETH_RSS_*; if 0, the transmit queue picks the receive queue */
    uint8_t up;           /* the port is started, and its link has not been set down */
    uint8_t rx_queues;
    uint8_t zero_copy; /* the port accepts descriptors */
    uint8_t reserved;
    uint8_t rss_key[RSS_KEY_BYTES];
    uint8_t rss_table[RSS_TABLE_ENTRIES];                   /* the redirection table (RETA) */
    struct rte_ether_addr addresses[NIC_UNICAST_ADDRESSES]; /* unused entries are zeros */
};

/* Which frames a port accepts, besides broadcasts and those for its own unicast addresses. */
struct rx_filter {
    atomic_bool promiscuous;   /* on a switch port, this may be written outside a change */
    atomic_bool all_multicast; /* on any port, this may be written outside a change */
    unsigned multicast_count;
    uint64_t multicast[NIC_MULTICAST_ADDRESSES]; /* as mac_number() gives them */
    uint64_t vlans[NIC_VLANS / 64];              /* a bitmap, for RTE_ETH_RX_OFFLOAD_VLAN_FILTER */
};

/* A circular list of rx sources (see internal.h), which are polled round-robin. */
struct source_ring {
    struct rx_source *last; /* its next_in_ring is the first */
    unsigned count;
};

struct rx_queue {
    alignas(LINE_BYTES) struct biased_lock lock;
    struct nic *nic;
    struct source_ring departed;  /* lanes from peers that have gone, which are drained first */
    struct source_ring hot;       /* lanes that every burst polls */
    struct source_ring cold;      /* idle lanes, of which each burst checks only a few */
    unsigned polls;               /* a count, for the periodic sweep of idle lanes to `cold` */
    bool needs_processing;        /* frames need filtering, offloads or packet types */
    struct shfi_counters refused; /* packets that the lanes' readers refused */
    struct rx_counters counters;  /* incomplete: read them with nic_rx_counters() */

    /* Settings. */
    struct rx_buffers buffers;
    uint64_t offloads; /* RTE_ETH_RX_OFFLOAD_* */
    bool running;
    int wake_descriptor; /* an eventfd, for nic_arm(); or -1 */
};

struct tx_queue {
    alignas(LINE_BYTES) struct biased_lock lock;
    struct nic *nic;
    unsigned number;
    struct lane_tx *direct;  /* the lane for every frame, on a cable without RSS; or NULL */
    uint32_t longest_direct; /* the longest frame that the fast path copies into `direct` */
    struct lane_tx *pending; /* the lanes that this burst has written to and must publish */
    struct tx_counters counters;

    /* Settings. */
    struct sw_ring sw_ring; /* allocated only if zero-copy is on */
    bool running;
};

/* The parameters of nic_open(). */
struct nic_plan {
    const struct folder *folder;
    struct hub_slots hub;
    unsigned number; /* the NIC's window number */
    bool is_switch;
    uint64_t peer;         /* for a cable: the address of the other end */
    uint64_t ageing;       /* for the switch: how long a MAC address is remembered, in ns */
    const uint16_t *hosts; /* for the switch: the ISRs of all the other hosts */
    size_t host_count;

    /* These are called with the NIC's lock held. */
    void (*link_changed)(void *owner, bool up);
    void (*warn)(void *owner); /* logs last_failure() */
    void *owner;
};

struct nic {
    struct rx_queue rx[NIC_QUEUES];
    struct tx_queue tx[NIC_QUEUES];

    /* Settings. Write these, and the queues' settings, only after nic_begin_change(). */
    struct port_attributes attributes;
    struct rx_filter filter;
    unsigned tx_queues;
    bool set_ptypes; /* fill in the packet_type of received mbufs */

    struct port_counters counters;
    struct nic_core *core; /* in the memory of the process that opened it */
};

/*
 * Claims the window number and starts the worker thread. `nic` must be all zeros, except for its
 * settings. Returns 0 or a negative errno.
 */
int nic_open(struct nic *nic, const struct nic_plan *plan);

/* The first step of closing: stops the worker and the queues, and disconnects from all peers. */
void nic_disconnect(struct nic *nic);

/* Poll this after nic_disconnect(). It is false while a hub is still delivering what was sent. */
bool nic_is_disconnected(struct nic *nic);

/* The last step of closing: frees all that the NIC holds. */
void nic_close(struct nic *nic);

/* Begins a change of settings. It takes the NIC's lock and the queues' locks, so no burst runs. */
void nic_begin_change(struct nic *nic);

/*
 * Applies the new settings and releases the locks. Transmit queues that are stopped free their
 * zero-copy mbufs. If the port attributes have changed, and the port is or was up, this waits
 * briefly for the peers to acknowledge them.
 */
void nic_end_change(struct nic *nic);

/* Call before an mbuf pool is freed. It recalls zero-copy frames, and has peers unmap the pool. */
void nic_forget_pool(struct nic *nic, const struct rte_mempool *pool);

/*
 * Sends a burst, as rte_eth_tx_burst() does, and returns how many frames it took. It frees those,
 * now or later. The rest still belong to the caller.
 */
unsigned nic_send(struct tx_queue *queue, struct rte_mbuf **frames, unsigned count);

/* Frees up to `most` zero-copy frames that have been received, and returns how many. */
unsigned nic_reclaim(struct tx_queue *queue, unsigned most);

/* Receives a burst of up to `most` frames, as rte_eth_rx_burst() does. */
unsigned nic_receive(struct rx_queue *queue, struct rte_mbuf **frames, unsigned most);

/* How many frames are waiting for the queue, or have begun to arrive. */
unsigned nic_count_waiting(struct rx_queue *queue);

/* All of the queue's counters, including those that are kept in `buffers` and `refused`. */
static inline struct rx_counters nic_rx_counters(const struct rx_queue *queue)
{
    struct rx_counters counters = queue->counters;

    counters.zero_copy_packets = queue->buffers.zero_copy_frames;
    counters.oversize_errors = queue->buffers.oversize;
    counters.mbuf_waits = queue->buffers.alloc_failures;
    counters.malformed_errors += queue->refused.malformed + queue->refused.wrong_job;
    return counters;
}

/* Enables the queue's receive interrupt: frames for it then make its wake_descriptor readable. */
void nic_arm(struct rx_queue *queue);

/* Disables the queue's receive interrupt. */
void nic_disarm(struct rx_queue *queue);
