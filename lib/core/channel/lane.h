/*
 * Lanes are a channel's extra FIFOs for multi-queue Ethernet ports: one from each transmit queue to
 * each receive queue. They lie after the rest of the channel's memory, in a sparse file, and each
 * is mapped when it is first used. One lane looks like this:
 *
 *   | ring | overhang | consumed | the line for struct distance |  ...  | spill |
 *
 * The producer opens a lane by setting its bit in the other side's `lanes`, and then rings that
 * side's doorbell. The spill is a buffer that is reached only by pread() and pwrite(). A sender
 * copies a frame there when it must take back an mbuf that the receiver has yet to read.
 */
#pragma once

#include "core/channel/channel.h"

enum {
    /* 1 MiB: so long that a line has left the consumer's cache before it is reused. */
    LANE_LOG2_LINES = 13,
    LANE_SPILL_BYTES = 1 << 20, /* the size of the spill */
};

/* The consumer's record of which open lanes it already knows. It starts as zeros. */
struct known_lanes {
    uint32_t openings;           /* near->openings, when there was last no new lane */
    uint64_t known[LANE_QUEUES]; /* laid out as near->lanes */
};

static inline unsigned lane_number(unsigned tx_queue, unsigned rx_queue)
{
    return rx_queue * LANE_QUEUES + tx_queue;
}

static inline unsigned lane_rx_queue(unsigned lane)
{
    return lane / LANE_QUEUES;
}

/* The size of the file of a channel that has lanes. */
size_t lanes_footprint(const struct connect_request *request);

/*
 * These map a lane of an open channel, as its producer or its consumer. memory_unmap() undoes that.
 * lane_produce() also marks the lane as open, but leaves it to the caller to ring the other side.
 */
int lane_produce(struct channel *channel, unsigned lane, struct memory *memory,
                 struct producer *fifo);
int lane_consume(const struct channel *channel, unsigned lane, struct memory *memory,
                 struct consumer *fifo);

/* Returns the struct distance (core/base/copy.h) for one end of a mapped lane. */
struct distance lane_distance(const struct memory *memory, bool is_producer);

/* Returns a lane that the other side has opened and that is not yet marked as known, or -1. */
int lane_next_new(const struct channel *channel, struct known_lanes *known_set);

/* Marks a lane as known, so that lane_next_new() does not return it again. */
void lane_mark_known(struct known_lanes *known_set, unsigned lane);

/* A check that is cheap enough for every poll: true if lane_next_new() may find a lane. */
static inline bool lane_may_have_new(const struct channel *channel,
                                     const struct known_lanes *known_set)
{
    return atomic_load_explicit(&channel->near->openings, memory_order_relaxed) !=
           known_set->openings;
}

/*
 * These write to the spill of a lane that we produce, and read from the spill of one that we
 * consume. They return false if the range is outside the spill, or the copy fails.
 */
bool lane_spill(const struct channel *channel, unsigned lane, size_t offset, const void *bytes,
                size_t length);
bool lane_unspill(const struct channel *channel, unsigned lane, size_t offset, void *bytes,
                  size_t length);

/*
 * Asks to be rung when a packet arrives for any receive queue in the mask. As with any arming, the
 * caller must poll again after ARMING_GRACE: see poller.h.
 */
static inline void lanes_arm(struct channel *channel, uint64_t rx_queues)
{
    atomic_fetch_or(&channel->near->armed_queues, rx_queues);
}

/* Undoes lanes_arm() for the receive queues in the mask. */
static inline void lanes_disarm(struct channel *channel, uint64_t rx_queues)
{
    atomic_fetch_and(&channel->near->armed_queues, ~rx_queues);
}

/*
 * Call after publishing to a lane. True if the caller must wake the other side. If the lane's
 * receive queue was armed, this disarms it.
 */
static inline bool lane_must_ring(struct channel *channel, unsigned lane)
{
    const uint64_t queue = UINT64_C(1) << lane_rx_queue(lane);
    struct channel_side *far = channel->far;

    /* No fence: poller.h says how the other side makes up for that. */
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&far->armed_queues, memory_order_relaxed) & queue))
        return atomic_fetch_and(&far->armed_queues, ~queue) & queue;
    return atomic_load_explicit(&far->armed, memory_order_relaxed) & WAKE_LANES;
}
