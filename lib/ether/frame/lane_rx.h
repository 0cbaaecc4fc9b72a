/* The receiving end of a lane. It copies frames out of the HFI's IP packets into mbufs. */
#pragma once

#include "ether/frame/frame.h"

/* How a receive queue allocates and fills its mbufs, and counters of what its lanes delivered. */
struct rx_buffers {
    struct rte_mempool *pool;
    uint64_t rearm_data;        /* a fresh mbuf's data_off, refcnt, nb_segs and port */
    uint64_t pool_flags;        /* the ol_flags that every mbuf of the pool has */
    uint64_t hash_flag;         /* the ol_flag for a frame with an RSS hash; 0 if RSS is off */
    uint32_t data_room;         /* bytes in each mbuf, after the headroom */
    uint32_t longest;           /* longer frames are dropped */
    uint32_t longest_unchained; /* the longest frame that is accepted and fits one mbuf */
    uint64_t bytes;             /* of all received frames */
    uint64_t alloc_failures;    /* times that a frame had to wait for an mbuf */
    uint64_t oversize;          /* frames that were dropped for their length */
    uint64_t zero_copy_frames;  /* frames that came as descriptors */
};

struct lane_rx {
    struct record_reader reader;
    struct consumer fifo;
    struct channel *channel;
    const struct memory
        *areas;        /* the sender's memory, by area number; empty where none is mapped */
    unsigned lane;     /* see lane_number() */
    bool mid_frame;    /* the last receive stopped at a frame whose end had not arrived */
    bool must_release; /* descriptors were read, so the sender waits to free their mbufs */
    struct distance distance;
    struct memory memory;
};

/*
 * True if a net_shfi port received the frame. This hints that its bytes are in this core's cache,
 * since they were copied out of a lane.
 */
static inline bool frame_is_from_lane(const struct rte_mbuf *frame)
{
    extern bool lane_rx_ports[RTE_MAX_ETHPORTS];

    return frame->port < RTE_MAX_ETHPORTS && lane_rx_ports[frame->port];
}

/* Chooses the pool that mbufs come from, and the DPDK port id that they carry. */
void rx_buffers_set_pool(struct rx_buffers *buffers, struct rte_mempool *pool, uint16_t port);

/*
 * Sets the length above which frames are dropped. Without `may_chain`, a frame must also fit in one
 * mbuf. Call this after rx_buffers_set_pool().
 */
void rx_buffers_set_limit(struct rx_buffers *buffers, uint32_t longest, bool may_chain);

/*
 * Maps a lane that the peer has opened. `areas` has AREAS entries, and must outlive the lane. The
 * caller must set `reader.counters` before it receives. Returns 0 or a negative errno.
 */
int lane_rx_open(struct lane_rx *rx, struct channel *channel, unsigned lane,
                 const struct memory *areas);

/* Unmaps the lane. */
void lane_rx_close(struct lane_rx *rx);

/*
 * Receives up to `most` frames, and returns how many. A frame that cannot be completed stays in the
 * lane, so no mbuf is held between calls.
 */
unsigned lane_rx_receive(struct lane_rx *rx, struct rx_buffers *buffers, struct rte_mbuf **frames,
                         unsigned most);

/* How many frames are waiting, or have begun to arrive. */
unsigned lane_rx_count(const struct lane_rx *rx);

/* True if there is nothing to read, or if the sender has broken the lane's format. */
static inline bool lane_rx_is_empty(const struct lane_rx *rx)
{
    return record_reader_is_drained(&rx->reader);
}
