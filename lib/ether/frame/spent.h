/* Freeing mbufs in bulk, and without a look at each field when they all came from one pool. */
#pragma once

#include <rte_mbuf.h>

struct spent_mbufs {
    unsigned count;
    struct rte_mempool *pool;
    struct rte_mbuf *mbufs[64];
};

/* True if an mbuf of one segment can go straight back to that pool. */
static inline bool mbuf_is_plainly_from(const struct rte_mbuf *mbuf, const struct rte_mempool *pool)
{
    return mbuf->pool == pool && RTE_MBUF_DIRECT(mbuf) && rte_mbuf_refcnt_read(mbuf) == 1;
}

static inline void spent_init(struct spent_mbufs *spent)
{
    spent->count = 0;
    spent->pool = NULL;
}

static inline void spent_free(struct spent_mbufs *spent)
{
    if (spent->pool && spent->count)
        rte_mempool_put_bulk(spent->pool, (void **)spent->mbufs, spent->count);
    spent->count = 0;
}

static inline void spent_add(struct spent_mbufs *spent, struct rte_mbuf *frame)
{
    for (struct rte_mbuf *segment = frame, *next; segment; segment = next) {
        next = segment->next;
        if (unlikely(!rte_pktmbuf_prefree_seg(segment)))
            continue;
        if (unlikely(segment->pool != spent->pool || spent->count == RTE_DIM(spent->mbufs))) {
            spent_free(spent);
            spent->pool = segment->pool;
        }
        spent->mbufs[spent->count++] = segment;
    }
}
