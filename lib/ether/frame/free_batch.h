/* Frees mbufs in bulk, with one mempool call for each run of mbufs from the same pool. */
#pragma once

#include <rte_mbuf.h>

/* Segments that are ready to go back to `pool`. */
struct free_batch {
    unsigned count;
    struct rte_mempool *pool;
    struct rte_mbuf *mbufs[64];
};

/*
 * True if an mbuf of one segment can be put straight into `pool`, as
 * RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE would assume: it is from there, direct, and not shared.
 */
static inline bool mbuf_can_fast_free(const struct rte_mbuf *mbuf, const struct rte_mempool *pool)
{
    return mbuf->pool == pool && RTE_MBUF_DIRECT(mbuf) && rte_mbuf_refcnt_read(mbuf) == 1;
}

/* Makes the batch empty. */
static inline void free_batch_init(struct free_batch *to_free)
{
    to_free->count = 0;
    to_free->pool = NULL;
}

/* Returns the batch's mbufs to their pool. */
static inline void free_batch_flush(struct free_batch *to_free)
{
    if (to_free->pool && to_free->count)
        rte_mempool_put_bulk(to_free->pool, (void **)to_free->mbufs, to_free->count);
    to_free->count = 0;
}

/* Frees a frame as rte_pktmbuf_free() does, but its segments may wait for free_batch_flush(). */
static inline void free_batch_add(struct free_batch *to_free, struct rte_mbuf *frame)
{
    for (struct rte_mbuf *segment = frame, *next; segment; segment = next) {
        next = segment->next;
        if (unlikely(!rte_pktmbuf_prefree_seg(segment)))
            continue;
        if (unlikely(segment->pool != to_free->pool || to_free->count == RTE_DIM(to_free->mbufs))) {
            free_batch_flush(to_free);
            to_free->pool = segment->pool;
        }
        to_free->mbufs[to_free->count++] = segment;
    }
}
