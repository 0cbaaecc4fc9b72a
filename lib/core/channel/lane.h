/*
 * Lanes: further FIFOs of a channel, one from each transmit queue to each receive queue. They lie
 * past the rest of its memory, which is a sparse file, and each is mapped when it is first used.
 *
 *   | ring | overhang | consumed | for measuring the distance |  ...  | spill |
 *
 * The producer opens a lane by setting its bit on the other side's board, and then rings.
 */
#pragma once

#include "core/channel/channel.h"

enum {
    LANE_LOG2_LINES = 13, /* so long that a line has left the consumer's cache when it is reused */
    LANE_SPILL_BYTES = 1 << 20, /* for the two ends to use as they agree; it is never mapped */
};

/* Which lanes a side has been told of. It starts as zeros. */
struct lane_news {
    uint32_t openings;
    uint64_t known[LANE_QUEUES];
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

/* Each maps a lane of an open channel, for memory_unmap(). The first leaves it to ring. */
int lane_produce(struct channel *channel, unsigned lane, struct memory *memory,
                 struct producer *fifo);
int lane_consume(const struct channel *channel, unsigned lane, struct memory *memory,
                 struct consumer *fifo);

/* For one end of a lane that is mapped there. */
struct distance lane_distance(const struct memory *memory, bool is_producer);

/* A lane that the other side has opened and lane_note() has not been given, or -1. */
int lane_next_new(const struct channel *channel, struct lane_news *news);
void lane_note(struct lane_news *news, unsigned lane);

static inline bool lane_has_news(const struct channel *channel, const struct lane_news *news)
{
    return atomic_load_explicit(&channel->near->openings, memory_order_relaxed) != news->openings;
}

/* Copy to the spill of a lane that we produce, and from that of one that we consume. */
bool lane_spill(const struct channel *channel, unsigned lane, size_t offset, const void *bytes,
                size_t length);
bool lane_unspill(const struct channel *channel, unsigned lane, size_t offset, void *bytes,
                  size_t length);

/* Asks to be rung, or no longer, when these receive queues get a packet. See ARMING_GRACE. */
static inline void lanes_arm(struct channel *channel, uint64_t rx_queues)
{
    atomic_fetch_or(&channel->near->armed_queues, rx_queues);
}

static inline void lanes_disarm(struct channel *channel, uint64_t rx_queues)
{
    atomic_fetch_and(&channel->near->armed_queues, ~rx_queues);
}

/* Call after publishing. True if the other side is to be rung, for which it has been disarmed. */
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
