/* A NIC's private state, and the functions that the files of this folder share. */
#pragma once

#include "ether/nic/nic.h"

/* A lane from a peer. It is in that peer's list, and in one ring of the queue that reads it. */
struct rx_source {
    struct lane_rx lane_rx;
    struct nic_peer *peer;
    struct rx_source *next_in_ring;
    uint32_t tail_at_sweep; /* the FIFO's tail at the last sweep, to tell whether it is idle */
    atomic_bool finished;   /* the peer has gone, and the lane has been drained */
    SLIST_ENTRY(rx_source) entry;
};

/* Another NIC, to which this one has a channel. peers.c describes its life cycle. */
struct nic_peer {
    struct channel channel; /* first, so that a channel can be cast to its peer */

    /* What the queues use. It changes only under nic_lock_queues(). */
    bool is_connected;
    unsigned rx_queues;                 /* 0 while the peer is down */
    bool zero_copy;                     /* we may send it descriptors */
    struct rss *rss;                    /* for the peer's key; NULL if it does not use RSS */
    uint8_t by_hash[RSS_TABLE_ENTRIES]; /* the peer's receive queue for each hash */
    uint8_t by_tx_queue[NIC_QUEUES];    /* without RSS, the one for each of our queues */
    struct memory areas[AREAS];         /* the peer's mbuf pools, as mapped here */
    SLIST_HEAD(, rx_source) sources;

    /* By our transmit queue and the peer's receive queue. Each transmit queue fills its row. */
    struct lane_tx *tx_lanes[NIC_QUEUES][NIC_QUEUES];

    /* Shared by the queues and the worker, without a lock. */
    _Atomic uint32_t serial_acked; /* the peer has mapped our pools up to this serial */
    _Atomic uint64_t missed;       /* frames for the peer that our switch port dropped */
    atomic_bool faulty;            /* the peer broke a lane's format */

    /* The rest is under the NIC's lock. */
    struct record_writer writer; /* for attributes messages, as is `reader` */
    struct record_reader reader;
    struct known_lanes lanes;
    bool has_all_sources; /* the peer has departed, and every lane that it opened is mapped */
    struct port_attributes attributes; /* the peer's */
    bool has_attributes;               /* the peer has sent its attributes at least once */
    bool needs_update;                 /* we owe the peer an attributes message */
    uint64_t missed_sent;              /* `missed`, as we last reported it */
    uint64_t missed_received;          /* frames for us that the peer has reported dropping */
    uint32_t serial_offered;           /* the last of our pools that we have offered in full */
    uint32_t serial_offering;          /* the pool that we are offering */
    unsigned pieces_offered;           /* how many of that pool's pieces have been sent */
    uint32_t serial_mapped;            /* the last of the peer's pools that we have mapped */
    uint32_t serial_mapping;           /* the pool that is being mapped into `partial_area` */
    struct memory partial_area;
    bool mapping_failed; /* so we ask the peer to copy its frames instead */
    TAILQ_ENTRY(nic_peer) entry;
};

/* One of the program's mbuf pools, as it is offered to peers for zero-copy. */
struct shared_pool {
    struct pool_area area; /* area.pool is NULL if this entry is free */
    bool usable;           /* false if the pool's memory cannot be shared */
    uint32_t serial;       /* from `last_serial`, and new whenever this entry changes */
    size_t bytes;
    unsigned piece_count;

    /* A range of one of the files that back the pool. */
    struct pool_piece {
        int file;        /* a descriptor that DPDK owns */
        size_t position; /* the offset in the area */
        size_t file_offset;
        size_t bytes;
    } *pieces;
};

TAILQ_HEAD(nic_peer_list, nic_peer);

/* The part of a NIC that only the process that opened it can use. */
struct nic_core {
    struct nic *nic;
    struct nic_plan plan;

    /* What the queues use. It changes only under nic_lock_queues(). */
    struct nic_peer_list connected;          /* a cable has one at most */
    bool up;                                 /* the link status */
    struct macs *macs;                       /* NULL for a cable */
    uint64_t unicast[NIC_UNICAST_ADDRESSES]; /* our own addresses, as mac_number() gives them */
    unsigned unicast_count;
    struct shared_pool pools[AREAS - AREA_FIRST_POOL];

    /* Requests from the queues to the worker. */
    alignas(LINE_BYTES) _Atomic(const struct rte_mempool *) wanted_pool; /* to be shared */
    atomic_bool misses_pending; /* some peer's `missed` has to be reported */

    /* The NIC's lock, and the state that it protects. */
    alignas(LINE_BYTES) pthread_mutex_t lock;
    uint64_t armed_queues;  /* a bit for each queue whose receive interrupt is enabled */
    uint64_t armed_at;      /* when a lane was last armed */
    uint64_t look_again_at; /* when to check the armed queues; 0 once ARMING_GRACE is over */
    unsigned locked_rx;     /* how many queues nic_lock_queues() has locked */
    unsigned locked_tx;
    struct port_attributes advertised; /* what peers have been sent, or are being sent */
    bool has_run;                      /* the worker has sent its first connect requests */
    struct nic_peer_list departed;     /* peers with frames still unread, oldest first */
    unsigned departed_count;
    uint64_t due;                  /* when the worker must next run, if nothing wakes it before */
    uint64_t connect_at;           /* a cable sends no connect request before this */
    uint64_t age_at;               /* when macs_tick() is next due */
    uint64_t misses_until;         /* until then, the worker looks for new misses by its timer */
    enum conn_status last_warning; /* so that a repeated failure is logged once */
    uint32_t last_serial;
    struct discovery *discovery;  /* NULL for a cable */
    struct traffic past_traffic;  /* of peers that have been freed */
    struct shfi_counters refused; /* counted by the endpoint and the message readers */
    struct worker worker;
    struct endpoint endpoint;
};

/* How long the worker waits before it retries something that failed for the moment. */
#define NIC_RETRY_DELAY (10 * MILLISECOND)

/* Within a turn of the worker, asks for its next turn to come no later than `when`. */
static inline void nic_wake_by(struct nic_core *core, uint64_t when)
{
    core->due = RTE_MIN(core->due, when);
}

/* Wakes the peer. A loopback has no socket to ring through, so this wakes our own worker. */
static inline void nic_ring(struct nic_core *core, struct channel *channel)
{
    if (channel->socket < 0)
        worker_wake(&core->worker);
    else
        channel_ring(channel);
}

/* The functions below need the NIC's lock, except those of transmit.c and receive.c. */

/* nic.c */

/* Takes the biased lock of every configured queue, so that no burst runs. */
void nic_lock_queues(struct nic_core *core);

/* Brings the queues and the link status up to date, and releases the queues' locks. */
void nic_unlock_queues(struct nic_core *core);

/* peers.c */

extern const struct endpoint_ops peers_ops;

/* Starts to connect to the port at `address`, unless there is a channel to it already. */
void peers_connect(struct nic_core *core, uint64_t address, uint64_t give_up_at);

/* For each peer: maps new lanes, exchanges attributes and pools, and frees it once drained. */
void peers_service(struct nic_core *core);

/* Frees every peer, in whatever state, with any frames that are unread. */
void peers_drop_all(struct nic_core *core);

/* attributes.c */

/* Applies the peer's newest attributes message, if any has come, and acknowledges it. */
void attributes_receive(struct nic_core *core, struct nic_peer *peer);

/* Sends the peer an attributes message, if anything in it has changed. */
void attributes_send(struct nic_core *core, struct nic_peer *peer);

/* True if we have the peer's attributes, and the peer has acknowledged our latest. */
bool attributes_are_in_sync(const struct nic_peer *peer);

/* On a switch port, puts the peer's own addresses in the MAC table, if the peer is up. */
void attributes_learn_macs(struct nic_core *core, const struct nic_peer *peer);

/* discovery.c */

/* Marks this NIC as a switch port, and schedules a scan of every host. */
int discovery_open(struct nic_core *core);

/* Abandons any queries, and frees the discovery state if there is one. */
void discovery_close(struct nic_core *core);

/* Starts the scans that are due. */
void discovery_service(struct nic_core *core);

/* Handles the end of a query's channel: connects to the port that it names, and asks for more. */
void discovery_handle_reply(struct nic_core *core, struct channel *channel);

/* Schedules another scan of that host, after a delay. It does nothing for a cable. */
void discovery_retry(struct nic_core *core, unsigned isr);

/* pools.c */

/* Adds the pool that a transmit queue has asked for, if any, to those that are offered. */
void pools_service(struct nic_core *core);

/* Sends the peer the pools that it has not yet been offered. */
void pools_offer(struct nic_core *core, struct nic_peer *peer);

/* Maps one piece of a peer's pool. After a failure, the peer is asked to copy its frames. */
void pools_handle_offer(struct nic_core *core, struct nic_peer *peer,
                        const struct area_offer *offer, int file);

/* Frees the lists of the pools' pieces. */
void pools_free(struct nic_core *core);

/* transmit.c and receive.c. These need the locks of the queues that they touch. */

/* Chooses the queue's direct lane, or recalls its zero-copy frames if it has been stopped. */
void tx_queue_refresh(struct tx_queue *queue);

/* Frees all of the queue's zero-copy mbufs, and counts any frames lost: see sw_ring_recall(). */
void tx_queue_recall(struct tx_queue *queue);

/* Reassigns all the rx sources to the queues, and applies the filter and RSS settings. */
void rx_queues_refresh(struct nic_core *core);

/* True if any lane of the queue has something to read. */
bool rx_queue_has_frames(const struct rx_queue *queue);

/* wakeups.c */

/* Signals the queues for which a sender has rung, and arms their lanes again. */
void wakeups_service(struct nic_core *core);

/* Signals each armed queue that has frames. The queues must be locked. */
void wakeups_refresh(struct nic_core *core);
