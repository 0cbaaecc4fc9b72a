/*
 * A channel is a connection between two endpoints on one host: a block of shared memory for the
 * data, and a Unix socket for the handshake, for wake-ups and for seeing the other side close. A
 * window on another host is reached through a channel to this host's hub, which relays the packets.
 *
 * The memory is one memfd, which the connecting side creates. That side is side 0, and the
 * accepting side is side 1. Each part exists once for each side, in this order:
 *
 *   part                 written by      holds
 *   struct channel_side
 *     armed              both            what this side wants to be woken for: see poller.h
 *     close_reason       this side       why it closed
 *     lanes[]            the other side  which lanes towards this side are open: see lane.h
 *     consumed[]         this side       its positions in the FIFOs that it reads
 *   CAU entries          the other side  entries A and B of each CAU tree
 *   region board         both            which of this side's regions the other has mapped
 *   FIFOs                the other side  messages, requests and replies
 *   CAU buffers          the other side  one for each CAU entry, for values too long for it
 *
 * In the code, "near" is this process's side and "far" is the other.
 */
#pragma once

#include <sys/queue.h>

#include "core/base/memory.h"
#include "core/channel/address.h"
#include "core/fifo/fifo.h"

/* A channel has one FIFO of each role in each direction. */
enum fifo_role {
    FIFO_MESSAGES, /* messages that the receiving program reads */
    FIFO_REQUESTS, /* one-sided operations, which need nothing of the receiving program */
    FIFO_REPLIES,  /* the completions of those operations, and the data of reads */
    CHANNEL_FIFOS,
};

/*
 * The events for which a side can ask to have its doorbell rung. The first three mean that a packet
 * has arrived in a FIFO, and each is 1 << enum fifo_role.
 */
enum {
    WAKE_MESSAGES = 1,
    WAKE_REQUESTS = 2,
    WAKE_REPLIES = 4,
    WAKE_CAU = 8,    /* a CAU entry has been written */
    WAKE_SPACE = 16, /* the other side has freed space in a FIFO that this side writes */
    WAKE_LANES = 32, /* a packet has arrived, or space has been freed, in any lane */
    WAKE_ALL = 63,
};

enum {
    CHANNEL_TREES = 64,          /* CAU trees: one for each group id */
    CHANNEL_BUFFER_BYTES = 8192, /* the size of one CAU buffer */
    CHANNEL_REGIONS = 4096,      /* the most regions that a window can have */
    LANE_QUEUES = 64,            /* the most transmit or receive queues */
    LANES = LANE_QUEUES * LANE_QUEUES,
};

/* The parameters of a channel, which the connecting side chooses and both sides must agree on. */
struct connect_request {
    uint64_t from; /* the sender's address, which is exact */
    uint64_t to;   /* may be a wildcard until the channel opens */
    uint32_t job;
    uint8_t log2_lines[CHANNEL_FIFOS]; /* the size of each FIFO, the same in both directions */
    uint8_t has_lanes;
};

/* One side's control words in the shared memory. */
struct channel_side {
    /* WAKE_ flags; the other side clears them as it rings. */
    alignas(LINE_BYTES) _Atomic uint32_t armed;
    _Atomic uint32_t close_reason; /* an enum conn_status; CONN_OK until it closes */
    _Atomic uint64_t armed_queues; /* like `armed`, with a bit for each receive queue */
    _Atomic uint32_t openings;     /* the other side adds 1 after each change to `lanes` */

    /* A word for each receive queue, with a bit for each transmit queue whose lane is open. */
    alignas(LINE_BYTES) _Atomic uint64_t lanes[LANE_QUEUES];

    /*
     * This side's position in each FIFO that it reads, and the number of messages sent by reference
     * (RECORD_REFERENCE) that it has finished with.
     */
    struct {
        alignas(LINE_BYTES) _Atomic uint32_t position;
    } consumed[CHANNEL_FIFOS], references_read;
};

/*
 * A table of which of one side's regions the other side has mapped, with a word for each region.
 * The regions' owner writes `offered`, and the other side `readable`: see hfi/rdma/share.h.
 */
struct region_board {
    _Atomic uint32_t offered[CHANNEL_REGIONS];
    _Atomic uint32_t readable[CHANNEL_REGIONS];
};

/* Both are indexed by the tree, and then by the entry (A or B). */
typedef uint8_t cau_entries[CHANNEL_TREES][2][LINE_BYTES];
typedef uint8_t cau_buffers[CHANNEL_TREES][2][CHANNEL_BUFFER_BYTES];

/*
 * The life of a channel. The connecting side is on the left, and the accepting side on the right.
 *
 *            endpoint_connect()               a socket is accepted
 *         +------------------------ NEW ------------------------+
 *         v                                                     v
 *     RETRY_WAIT <------+                                    ACCEPTED
 *         | the request | a failure that                        | the request arrives, and
 *         v is sent     | is worth a retry                      v the owner takes it
 *    REQUEST_SENT ------+                                REQUEST_RECEIVED
 *         |                                                     |
 *         +-----------------------> OPEN <----------------------+
 *            the reply accepts it   |  |    endpoint_reply()
 *                                   |  +--------+
 *             either side closes,   |           v  we close a relayed channel in good order
 *             or the peer dies      |        CLOSING
 *                                   v           |  the hub has delivered all that we sent
 *                                 ENDED <-------+
 *
 * A final refusal, a timeout or endpoint_disconnect() also leads to ENDED before the channel is
 * open. endpoint_drop() returns a channel in any state to NEW.
 *
 * An ACCEPTED channel is a temporary one that belongs to the endpoint. Its socket and memory then
 * move to the owner's channel, which is NEW, or on the left if both sides were connecting at once.
 *
 * The order of the values matters: the code tests for states before CLOSING.
 */
enum channel_state {
    CHANNEL_NEW,
    CHANNEL_RETRY_WAIT,       /* the connect request is to be sent at `connect_at` */
    CHANNEL_REQUEST_SENT,     /* our connect request awaits the peer's reply */
    CHANNEL_ACCEPTED,         /* we have accepted a socket, and await its connect request */
    CHANNEL_REQUEST_RECEIVED, /* the peer's connect request awaits our reply */
    CHANNEL_OPEN,
    CHANNEL_CLOSING, /* the hub is delivering what we sent */
    CHANNEL_ENDED,   /* the connection is over, but the FIFOs can still be read */
};

/* One side's private view of a channel. */
struct channel {
    /* These lead into the shared memory. channel_attach() sets them. */
    struct consumer in[CHANNEL_FIFOS];
    struct producer out[CHANNEL_FIFOS];
    struct channel_side *near;
    struct channel_side *far;
    cau_entries *cau_entries_in;
    cau_entries *cau_entries_out;
    cau_buffers *buffers_in;
    cau_buffers *buffers_out;
    struct region_board *own_board;
    struct region_board *far_board;
    struct distance distance;

    struct connect_request conn; /* `from` is this side, whichever side connected */
    enum channel_state state;
    enum conn_status status; /* why the channel ended, once it has */
    bool relayed;            /* the other side is a hub, as proxy for a remote window */
    struct memory memory;
    int file;        /* the memfd, kept only if there are lanes to map; or -1 */
    int near_number; /* our side of the memory, 0 or 1 */
    int far_number;

    /* These belong to the poller. */
    uint32_t armed;          /* a private copy of what we last wrote to near->armed */
    uint32_t tails_at_sweep; /* the sum of the `in` tails, by which a sweep sees traffic */
    int bell;                /* this channel's bit in our doorbell, or -1 */
    bool hot;                /* the channel is in the hot list */
    unsigned activity_seen;  /* these three are channel_prod()'s */
    uint64_t prod_at;
    uint64_t prod_gap;

    /* These belong to the endpoint. */
    int socket;        /* -1 if there is none, as in a loopback */
    uint32_t far_bell; /* this channel's bit in the other side's doorbell */
    struct memory far_doorbell;
    uint64_t connect_at;           /* by now_ns(): when the request is to be sent, or last was */
    uint64_t retry_gap;            /* the pause before the next retry, which doubles */
    enum conn_status last_failure; /* why the last attempt to connect failed */
    uint64_t connect_timeout;      /* how long a failed connect is retried */
    uint64_t first_connect_at;     /* when endpoint_connect() was called, by endpoint_now() */
    uint64_t failing_since;        /* when `last_failure` first occurred, by endpoint_now() */
    uint64_t reply_by;             /* the deadline in REQUEST_SENT or CLOSING, by endpoint_now() */
    LIST_ENTRY(channel) entry;
};

/*
 * Makes a NEW channel. Its FIFOs can be polled at once: until the channel opens, those that it
 * reads are empty and those that it writes have no room.
 */
void channel_init(struct channel *channel, const struct connect_request *request);

/* Checks a request from a peer: its FIFO sizes, a job id that is not 0, and an exact `from`. */
bool connect_request_is_valid(const struct connect_request *request);

/* Returns the size in bytes of the channel's shared memory, without any lanes. */
size_t channel_footprint(const struct connect_request *request);

/*
 * Points the channel into its mapped memory. It will read as side `near`, and write to side `far`.
 * The two are equal in a loopback, which is a channel from a window to itself.
 */
void channel_attach(struct channel *channel, void *memory, int near, int far);

/* Keeps a duplicate of the memfd in `file`, if the channel has lanes to map from it later. */
int channel_keep_file(struct channel *channel, int descriptor);

/* Unmaps the channel's memory, and closes `file`. */
void channel_unmap(struct channel *channel);

/* Returns a base header for packets from this side to the other. The length is left as 0. */
struct header channel_header(const struct channel *channel, enum packet_type type);

/* For a channel that has ended: returns the negative errno, and leaves a message that says why. */
int channel_failure(const struct channel *channel) __attribute__((cold));

/* Returns the positive errno that stands for a status, or 0 for CONN_OK. */
int conn_status_errno(enum conn_status status);

/* True if the link failed under the channel, so that what was sent last may not have crossed. */
static inline bool conn_status_is_link_failure(enum conn_status status)
{
    return status == CONN_UNREACHABLE || status == CONN_SMALL_MTU || status == CONN_NO_HUB;
}

/* The slow path of channel_notify(), in poller.c: disarms the other side and rings its doorbell. */
void channel_ring(struct channel *channel) __attribute__((cold));

/*
 * Rings the other side's doorbell if that side is armed for `reason`, a WAKE_ flag. Call it after
 * publishing packets or releasing space.
 */
static inline void channel_notify(struct channel *channel, unsigned reason)
{
    /* No fence: poller.h says how the other side makes up for that. */
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&channel->far->armed, memory_order_relaxed) & reason))
        channel_ring(channel);
}

/* Publishes the packets that were appended to an outgoing FIFO, and notifies the other side. */
static inline void channel_publish(struct channel *channel, enum fifo_role role)
{
    if (producer_publish(&channel->out[role]))
        channel_notify(channel, 1U << role);
}

/* Returns an incoming FIFO's consumed lines to the other side, once there are enough of them. */
static inline void channel_release(struct channel *channel, enum fifo_role role)
{
    if (likely(!consumer_release(&channel->in[role])))
        return;
    channel_notify(channel, WAKE_SPACE);
    distance_note(&channel->distance,
                  (size_t)fifo_release_step(channel->in[role].lines) * LINE_BYTES);
}
