/*
 * Frames that go as descriptors. Their mbufs are held until the receiver has copied them, or until
 * they are recalled: their bytes then move to the lane's spill, and the descriptors are rewritten.
 */
#pragma once

#include "ether/frame/lane_tx.h"

enum {
    LOAN_LEAST_BYTES = 768, /* a shorter frame costs less to copy */
    LOANS_MOST_BYTES = LANE_SPILL_BYTES,
};

/* An mbuf pool as the receiver has mapped it. */
struct area {
    const struct rte_mempool *pool;
    uintptr_t base;
    unsigned number;
};

struct loan {
    struct rte_mbuf *frame;
    const void *start; /* of its bytes */
    struct outlet *outlet;
    uint8_t *descriptors;
    uint32_t position; /* of its packet */
    uint32_t bytes;
};

/* Those of one transmit queue, oldest first. */
struct loans {
    struct loan *ring;
    uint32_t mask;
    uint32_t head;
    uint32_t tail;
    uint32_t head_at_reclaim;
    uint32_t bytes;
    uint32_t mbufs;
    uint32_t most_mbufs;
};

/* `loans` starts as zeros, or has been recalled. */
int loans_resize(struct loans *loans, unsigned most_mbufs);
void loans_free(struct loans *loans);

/* True if the frame lies wholly in the area, and the outlet may be given descriptors now. */
bool loans_allow(const struct loans *loans, struct outlet *outlet, const struct area *area,
                 const struct rte_mbuf *frame);

/* True if there is room to hold the frame. */
bool loans_make_room(struct loans *loans, const struct rte_mbuf *frame);

/* Takes the frame, unless the lane is full. The caller publishes. */
bool loans_lend(struct loans *loans, struct outlet *outlet, const struct area *area,
                struct rte_mbuf *frame, uint32_t hash);

/* Frees up to `most` frames that have been received, and returns how many. */
unsigned loans_reclaim(struct loans *loans, unsigned most);

/* Does so now and then, since each look takes a cache line from the receiver. */
static inline void loans_tidy(struct loans *loans)
{
    enum {
        RECLAIM_EVERY = 32
    };

    if (loans->head - loans->head_at_reclaim >= RECLAIM_EVERY)
        loans_reclaim(loans, UINT32_MAX);
}

/* Frees them all. Returns how many were lost, for lack of memory to spill them to. */
unsigned loans_recall(struct loans *loans);
