/* A NIC's insides, and what its parts ask of each other. */
#pragma once

#include "ether/nic/nic.h"

/* An inlet, in its peer's list and in one ring of the queue that reads it. */
struct feed {
    struct inlet inlet;
    struct peer *peer;
    struct feed *next_in_ring;
    uint32_t tail_at_sweep;
    atomic_bool finished; /* its peer has gone, and it has been read to the end */
    SLIST_ENTRY(feed) entry;
};

struct peer {
    struct channel channel; /* first, so that a NIC's channel is its peer */

    /* What the queues use. It changes only while they are held. */
    bool is_member;
    unsigned rx_queues; /* 0 unless it takes frames */
    bool borrows;
    struct rss *rss;                    /* NULL if it wants no hash */
    uint8_t by_hash[RSS_TABLE_ENTRIES]; /* its receive queues, each below rx_queues */
    uint8_t by_tx_queue[NIC_QUEUES];
    struct memory areas[AREAS];
    SLIST_HEAD(, feed) feeds;
    struct outlet *outlets[NIC_QUEUES][NIC_QUEUES]; /* each row is its transmit queue's to fill */

    _Atomic uint32_t offers_it_has; /* it has mapped our pools up to this serial */
    _Atomic uint64_t missed;        /* frames that we dropped for it */
    atomic_bool faulty;

    /* The rest is under the NIC's lock. */
    struct record_writer writer;
    struct record_reader reader;
    struct lane_news lanes;
    bool has_all_feeds; /* it has departed, and every lane that it opened is mapped */
    struct port_attributes attributes;
    bool heard;    /* it has shown its face */
    bool outdated; /* we owe it a profile */
    uint64_t missed_told;
    uint64_t missed_heard;
    uint32_t offered;  /* the last serial that we sent it whole */
    uint32_t offering; /* the serial that we are sending, and how much of it has gone */
    unsigned pieces_offered;
    uint32_t offers_mapped; /* of its pools */
    uint32_t mapping;       /* the serial that is arriving, into `unfinished` */
    struct memory unfinished;
    bool cannot_borrow;
    TAILQ_ENTRY(peer) entry;
};

/* One of the program's mbuf pools, as it is offered to peers. */
struct lent_pool {
    struct area area; /* with no pool, it is vacant */
    bool usable;
    uint32_t serial;
    size_t bytes;
    unsigned piece_count;
    struct piece {
        int file; /* DPDK's */
        size_t position;
        size_t file_offset;
        size_t bytes;
    } *pieces;
};

TAILQ_HEAD(peers, peer);

struct nic_core {
    struct nic *nic;
    struct nic_plan plan;

    /* What the queues use. It changes only while they are held. */
    struct peers members; /* those whose channels are open: for a cable, one at most */
    bool up;
    struct macs *macs; /* NULL for a cable */
    uint64_t unicast[NIC_UNICAST_ADDRESSES];
    unsigned unicast_count;
    struct lent_pool pools[AREAS - AREA_FIRST_POOL];

    /* What the queues tell the thread. */
    alignas(LINE_BYTES) _Atomic(const struct rte_mempool *) wanted_pool;
    atomic_bool misses_to_tell;

    alignas(LINE_BYTES) pthread_mutex_t lock;
    uint64_t armed_queues;
    uint64_t armed_at;      /* when a lane was last armed */
    uint64_t look_again_at; /* at the armed queues; 0 once ARMING_GRACE has passed for all */
    unsigned held_rx;
    unsigned held_tx;
    struct port_attributes shown; /* the face that peers have been or are being told */
    bool has_begun;               /* the thread has made its first calls */
    struct peers departed;        /* with frames still to be received, oldest first */
    unsigned departed_count;
    uint64_t due; /* when the thread has something to do, if nothing wakes it before */
    uint64_t call_at;
    uint64_t age_at;
    uint64_t misses_until; /* misses were seen just before this */
    enum conn_status last_complaint;
    uint32_t serials;
    struct roll *roll;
    struct traffic past_traffic;
    struct shfi_counters refused;
    struct worker worker;
    struct endpoint endpoint;
};

/* For what the thread could not do just now. */
#define NIC_TRY_AGAIN (10 * MILLISECOND)

static inline void nic_wake_by(struct nic_core *core, uint64_t when)
{
    core->due = RTE_MIN(core->due, when);
}

/* A loopback has no socket to ring through. */
static inline void nic_ring(struct nic_core *core, struct channel *channel)
{
    if (channel->socket < 0)
        worker_wake(&core->worker);
    else
        channel_ring(channel);
}

/* Except in transmit.c and receive.c, these need the lock. */

/* nic.c */

void queues_hold(struct nic_core *core);
void queues_release(struct nic_core *core); /* once they have been brought up to date */

/* peers.c */

extern const struct endpoint_ops peers_ops;
void peers_call(struct nic_core *core, uint64_t address, uint64_t give_up_at);
void peers_tend(struct nic_core *core);
void peers_drop_all(struct nic_core *core);

/* profile.c */

void profile_hear(struct nic_core *core, struct peer *peer);
void profile_tell(struct nic_core *core, struct peer *peer);
bool profile_is_settled(const struct peer *peer);
void profile_teach_addresses(struct nic_core *core, const struct peer *peer);

/* roll.c */

int roll_open(struct nic_core *core);
void roll_close(struct nic_core *core);
void roll_tend(struct nic_core *core);
void roll_hear(struct nic_core *core, struct channel *channel);
void roll_again(struct nic_core *core, unsigned isr);

/* pools.c */

void pools_tend(struct nic_core *core);
void pools_offer(struct nic_core *core, struct peer *peer);
void pools_take_offer(struct nic_core *core, struct peer *peer, const struct area_offer *offer,
                      int file);
void pools_free(struct nic_core *core);

/* transmit.c and receive.c: for a queue that is held. */

void tx_queue_refresh(struct tx_queue *queue);
void tx_queue_recall(struct tx_queue *queue);
void rx_queues_refresh(struct nic_core *core);
bool rx_queue_has_frames(const struct rx_queue *queue);

/* wakeups.c */

void wakeups_tend(struct nic_core *core);
void wakeups_refresh(struct nic_core *core); /* while the queues are held */
