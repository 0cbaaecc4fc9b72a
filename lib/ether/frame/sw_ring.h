/*
 * Zero-copy transmit. The sender puts descriptors in the lane, and the receiver copies each frame
 * straight from the sender's mbufs. As in a hardware driver, a software ring holds those mbufs
 * until the receiver is done with them.
 *
 * Sometimes the sender needs its mbufs back sooner, as when a queue stops or a pool is freed. It
 * then recalls the unread frames: it copies their bytes to the lane's spill buffer, and rewrites
 * their descriptors to point there.
 */
#pragma once

#include "ether/frame/lane_tx.h"

enum {
    ZERO_COPY_MIN_BYTES = 768,            /* a shorter frame costs less to copy */
    SW_RING_MAX_BYTES = LANE_SPILL_BYTES, /* so that every held frame could be spilled */
};

/* One of our mbuf pools, as descriptors refer to it. */
struct pool_area {
    const struct rte_mempool *pool;
    uintptr_t base;  /* the address that descriptors' offsets count from */
    unsigned number; /* the area number in descriptors */
};

/* A frame that was sent as descriptors. */
struct sw_ring_entry {
    struct rte_mbuf *frame;
    const void *start; /* of the frame's data, for prefetching */
    struct lane_tx *lane_tx;
    uint8_t *descriptors; /* where they are in the lane */
    uint32_t position;    /* of their packet in the lane's FIFO */
    uint32_t bytes;
};

/* The frames that one transmit queue holds. The indices run freely, and `tail` is the oldest. */
struct sw_ring {
    struct sw_ring_entry *entries;
    uint32_t mask;
    uint32_t head;
    uint32_t tail;
    uint32_t head_at_reclaim; /* `head` at the last sw_ring_reclaim() */
    uint32_t bytes;
    uint32_t mbufs; /* segments held */
    uint32_t max_mbufs;
};

/*
 * Allocates room to hold `max_mbufs` segments. The ring must be all zeros, or have been emptied by
 * sw_ring_recall(). Returns 0 or a negative errno.
 */
int sw_ring_resize(struct sw_ring *ring, unsigned max_mbufs);

/* Frees the ring's own memory. It must hold no frames. */
void sw_ring_free(struct sw_ring *ring);

/*
 * True if the frame can go as descriptors: its segments are direct mbufs of the area's pool, there
 * are not too many, and the receiver has read all that was spilled in this lane.
 */
bool sw_ring_can_send(const struct sw_ring *ring, struct lane_tx *lane_tx,
                      const struct pool_area *area, const struct rte_mbuf *frame);

/* True if the ring has room for the frame, after freeing received frames if need be. */
bool sw_ring_make_room(struct sw_ring *ring, const struct rte_mbuf *frame);

/*
 * Writes the frame's descriptors into the lane, and holds the frame. False if the lane is full. The
 * caller publishes.
 */
bool sw_ring_send(struct sw_ring *ring, struct lane_tx *lane_tx, const struct pool_area *area,
                  struct rte_mbuf *frame, uint32_t hash);

/* Frees up to `most` frames that have been received, and returns how many. */
unsigned sw_ring_reclaim(struct sw_ring *ring, unsigned most);

/*
 * Frees received frames, but only once in RECLAIM_EVERY sends, since each check takes a cache line
 * from the receiver.
 */
static inline void sw_ring_reclaim_if_due(struct sw_ring *ring)
{
    enum {
        RECLAIM_EVERY = 32
    };

    if (ring->head - ring->head_at_reclaim >= RECLAIM_EVERY)
        sw_ring_reclaim(ring, UINT32_MAX);
}

/*
 * Frees every held frame, after spilling those that are unread. Returns how many were lost, for
 * lack of memory to spill them to.
 */
unsigned sw_ring_recall(struct sw_ring *ring);
