/* The receiving end of a lane: the HFI's IP packets become mbufs. */
#pragma once

#include "ether/frame/frame.h"

/* Where a receive queue's mbufs come from, and what it has taken in. */
struct intake {
    struct rte_mempool *pool;
    uint64_t rearm;      /* the first fields of a fresh mbuf */
    uint64_t pool_flags; /* that every mbuf of the pool has */
    uint64_t hash_flag;  /* for a frame that came with a hash; 0 if none is wanted */
    uint32_t room;       /* in each mbuf */
    uint32_t longest;    /* longer frames are dropped */
    uint32_t longest_unchained;
    uint64_t bytes;
    uint64_t no_mbufs; /* times that a frame had to wait for one */
    uint64_t oversize; /* frames that were dropped for their length */
    uint64_t borrowed; /* frames that came as descriptors */
};

struct inlet {
    struct record_reader reader;
    struct consumer fifo;
    struct channel *channel;
    const struct memory *areas; /* AREAS of them; those that were not offered are empty */
    unsigned lane;
    bool mid_frame; /* the last call stopped at a frame whose end had not come */
    bool owes;      /* the sender is waiting for its mbufs */
    struct distance distance;
    struct memory memory;
};

/* A hint: the frame was copied out of a lane, so its bytes are in this core's cache. */
static inline bool frame_is_from_inlet(const struct rte_mbuf *frame)
{
    extern bool inlet_ports[RTE_MAX_ETHPORTS];

    return frame->port < RTE_MAX_ETHPORTS && inlet_ports[frame->port];
}

void intake_set_pool(struct intake *intake, struct rte_mempool *pool, uint16_t port);

/* Call after intake_set_pool(). Unless it may chain mbufs, a frame must also fit in one. */
void intake_set_limit(struct intake *intake, uint32_t longest, bool may_chain);

/* Before it is read, `reader.counters` must be set. */
int inlet_open(struct inlet *inlet, struct channel *channel, unsigned lane,
               const struct memory *areas);
void inlet_close(struct inlet *inlet);

/* Whole frames only: it holds no mbuf between calls. */
unsigned inlet_receive(struct inlet *inlet, struct intake *intake, struct rte_mbuf **frames,
                       unsigned most);

/* How many frames are waiting, or have begun to arrive. */
unsigned inlet_count(const struct inlet *inlet);

static inline bool inlet_is_empty(const struct inlet *inlet)
{
    return record_reader_is_drained(&inlet->reader);
}
