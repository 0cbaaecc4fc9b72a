/*
 * The memory between two windows: one memfd, which the caller makes. Side 0 is the caller's.
 *
 *   side 0, side 1    armed       set by that side; cleared by the other, which then rings
 *                     parting     by that side: why it closed
 *                     the board   of the lanes that it reads, if there are any: see lane.h
 *                     consumed[]  by that side: its positions in the FIFOs that it reads
 *   slots to 0, to 1              by the other side: entries A and B of each CAU tree
 *   boards of 0, of 1             by both: which of that side's regions the other has mapped
 *   FIFOs to 0, to 1              by the other side: messages, requests and replies
 *   buffers to 0, to 1            by the other side: one for each slot, for longer values
 */
#pragma once

#include <sys/queue.h>

#include "core/base/memory.h"
#include "core/channel/address.h"
#include "core/fifo/fifo.h"

enum fifo_role {
    FIFO_MESSAGES,
    FIFO_REQUESTS,
    FIFO_REPLIES,
    CHANNEL_FIFOS,
};

/* What a side can ask to be rung for. The first three are 1 << enum fifo_role. */
enum {
    WAKE_MESSAGES = 1,
    WAKE_REQUESTS = 2,
    WAKE_REPLIES = 4,
    WAKE_CAU = 8,
    WAKE_SPACE = 16,
    WAKE_LANES = 32, /* a packet or space in any */
    WAKE_ALL = 63,
};

enum {
    CHANNEL_TREES = 64,
    CHANNEL_BUFFER_BYTES = 8192,
    CHANNEL_REGIONS = 4096,
    LANE_QUEUES = 64,
    LANES = LANE_QUEUES * LANE_QUEUES,
};

/* All that the two ends must agree on. */
struct connect_request {
    uint64_t from;
    uint64_t to;
    uint32_t job;
    uint8_t log2_lines[CHANNEL_FIFOS];
    uint8_t has_lanes;
};

struct channel_side {
    alignas(LINE_BYTES) _Atomic uint32_t armed;
    _Atomic uint32_t close_reason;
    _Atomic uint64_t armed_queues; /* like `armed`, for each receive queue */
    _Atomic uint32_t openings;     /* by the other side: rises after each change to `lanes` */
    alignas(LINE_BYTES) _Atomic uint64_t lanes[LANE_QUEUES];
    struct {
        alignas(LINE_BYTES) _Atomic uint32_t position;
    } consumed[CHANNEL_FIFOS], references_read;
};

/* Of one side's regions: see rdma/share.h. */
struct region_board {
    _Atomic uint32_t offered[CHANNEL_REGIONS];
    _Atomic uint32_t readable[CHANNEL_REGIONS];
};

typedef uint8_t cau_entries[CHANNEL_TREES][2][LINE_BYTES];
typedef uint8_t cau_buffers[CHANNEL_TREES][2][CHANNEL_BUFFER_BYTES];

enum channel_state {
    CHANNEL_NEW,
    CHANNEL_RETRY_WAIT,       /* waiting to try again */
    CHANNEL_REQUEST_SENT,     /* our call awaits its answer */
    CHANNEL_ACCEPTED,         /* we have a socket, and await its call */
    CHANNEL_REQUEST_RECEIVED, /* their call awaits our answer */
    CHANNEL_OPEN,
    CHANNEL_CLOSING, /* the hub is delivering what we sent */
    CHANNEL_ENDED,   /* the socket is gone, but the FIFOs can still be read */
};

struct channel {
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

    struct connect_request conn; /* `from` is this end, whoever called */
    enum channel_state state;
    enum conn_status status; /* once it has ended */
    bool relayed;            /* the other side is a hub, standing for a window on another host */
    struct memory memory;
    int file; /* of the memory, if it has lanes */
    int near_number;
    int far_number;

    /* The poller's. */
    uint32_t armed;
    uint32_t tails_at_sweep;
    int bell;
    bool hot;
    unsigned activity_seen; /* these three are channel_prod()'s */
    uint64_t prod_at;
    uint64_t prod_gap;

    /* The endpoint's. */
    int socket;
    uint32_t far_bell;
    struct memory far_doorbell;
    uint64_t connect_at; /* when the call is to be placed, or was */
    uint64_t retry_gap;
    enum conn_status last_failure;
    uint64_t connect_timeout; /* how long a call is made again */
    uint64_t called_at;       /* these three are by the endpoint's running clock */
    uint64_t failing_since;
    uint64_t reply_by; /* while the channel is calling or closing */
    LIST_ENTRY(channel) entry;
};

/* Leaves the FIFOs empty and without room. */
void channel_init(struct channel *channel, const struct connect_request *request);

bool connect_request_is_valid(const struct connect_request *request);
size_t channel_footprint(const struct connect_request *request);

/* Reads as one side of the memory and writes to another; they are the same in a loopback. */
void channel_attach(struct channel *channel, void *memory, int near, int far);

/* Keeps a copy of the memory's descriptor, if there are lanes to be mapped from it. */
int channel_keep_file(struct channel *channel, int descriptor);
void channel_unmap(struct channel *channel);

/* A base header from this end to the other, with no length. */
struct header channel_header(const struct channel *channel, enum packet_type type);

/* The failure of a call on a channel that has ended. */
int channel_failure(const struct channel *channel) __attribute__((cold));
int conn_status_errno(enum conn_status status);

/* True if the link failed under the channel, so that what was sent last may not have crossed. */
static inline bool conn_status_is_link_failure(enum conn_status status)
{
    return status == CONN_UNREACHABLE || status == CONN_SMALL_MTU || status == CONN_NO_HUB;
}

void channel_ring(struct channel *channel) __attribute__((cold));

/* Call after publishing or releasing. */
static inline void channel_notify(struct channel *channel, unsigned reason)
{
    /* No fence: poller.h says how the other side makes up for that. */
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&channel->far->armed, memory_order_relaxed) & reason))
        channel_ring(channel);
}

static inline void channel_publish(struct channel *channel, enum fifo_role role)
{
    if (producer_publish(&channel->out[role]))
        channel_notify(channel, 1U << role);
}

static inline void channel_release(struct channel *channel, enum fifo_role role)
{
    if (likely(!consumer_release(&channel->in[role])))
        return;
    channel_notify(channel, WAKE_SPACE);
    distance_note(&channel->distance,
                  (size_t)fifo_release_step(channel->in[role].lines) * LINE_BYTES);
}
