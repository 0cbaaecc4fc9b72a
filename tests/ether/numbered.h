/*
 * Numbered frames, whose length, segments and bytes all follow from their number. So a receiver can
 * check each one, even if another process sent it.
 */
#pragma once

#include <rte_ethdev.h>
#include <stdlib.h>

#include "support/random.h"

enum {
    MBUFS = 4095,
    MBUF_BYTES = 2048,
    LONGEST_FRAME = 65535,
};

/* Creates a pool of MBUFS mbufs, each with room for MBUF_BYTES. */
static inline struct rte_mempool *numbered_pool(const char *name)
{
    return rte_pktmbuf_pool_create(name, MBUFS, 0, 0, RTE_PKTMBUF_HEADROOM + MBUF_BYTES,
                                   SOCKET_ID_ANY);
}

/* Copies bytes into a new frame, `segment` bytes to an mbuf. It aborts if the pool is empty. */
static inline struct rte_mbuf *frame_of(struct rte_mempool *pool, const void *bytes, size_t length,
                                        size_t segment)
{
    struct rte_mbuf *head = NULL;

    for (size_t offset = 0, piece; offset < length; offset += piece) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

        if (!mbuf)
            abort();
        piece = RTE_MIN(length - offset, segment);
        memcpy(rte_pktmbuf_append(mbuf, piece), (const uint8_t *)bytes + offset, piece);
        if (head)
            rte_pktmbuf_chain(head, mbuf);
        head = head ? head : mbuf;
    }
    return head;
}

/* The length of a numbered frame. Lengths come in runs of 20 frames. */
static inline size_t numbered_length(uint64_t number)
{
    return number == 999 ? LONGEST_FRAME : 1 + text_length(number / 20);
}

/* Makes a numbered frame. Every third run of frames is in short segments. */
static inline struct rte_mbuf *numbered_frame(struct rte_mempool *pool, uint64_t number)
{
    static thread_local uint8_t bytes[LONGEST_FRAME];

    text_fill(bytes, number, 0, numbered_length(number));
    return frame_of(pool, bytes, numbered_length(number), number / 20 % 3 ? MBUF_BYTES : 333);
}

/*
 * Sends one burst of up to `count` frames, numbered from `first`, and returns how many the port
 * took. It leaves some mbufs in the pool, for a receiver that shares it.
 */
static inline unsigned numbered_send(struct rte_mempool *pool, uint16_t port, uint64_t first,
                                     unsigned count)
{
    struct rte_mbuf *frames[512];
    unsigned made = 0;

    for (; made < count && rte_mempool_avail_count(pool) > 300; made++)
        frames[made] = numbered_frame(pool, first + made);
    unsigned sent = rte_eth_tx_burst(port, 0, frames, made);

    rte_pktmbuf_free_bulk(frames + sent, made - sent);
    return sent;
}
