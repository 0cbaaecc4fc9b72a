/* Where a frame goes: to which peer, and through which lane. For a transmit queue's own thread. */
#pragma once

#include "ether/nic/internal.h"

/* transmit.c. NULL if there is no memory. */
struct outlet *open_outlet(struct tx_queue *queue, struct peer *peer, unsigned rx_queue);

/* piles.c. Sends plain frames until one needs more thought, and returns how many. */
unsigned send_in_piles(struct tx_queue *queue, struct peer *cable, struct rte_mbuf **frames,
                       unsigned count);

static inline struct outlet *outlet_to(struct tx_queue *queue, struct peer *peer, unsigned rx_queue)
{
    struct outlet *outlet = peer->outlets[queue->number][rx_queue];

    return likely(outlet) ? outlet : open_outlet(queue, peer, rx_queue);
}

/* The peer takes frames. */
static __rte_always_inline struct outlet *steer(struct tx_queue *queue, struct peer *peer,
                                                const struct rte_mbuf *frame, uint32_t *hash)
{
    *hash = peer->rss ? rss_hash(peer->rss, frame) : FRAME_NO_HASH;
    return outlet_to(queue, peer,
                     peer->rss ? peer->by_hash[*hash % RSS_TABLE_ENTRIES]
                               : peer->by_tx_queue[queue->number]);
}

/* The switch's peer for a destination address, or NULL if the frame is to be flooded. */
static inline struct peer *peer_behind(struct nic_core *core, uint64_t mac)
{
    int bell = macs_find(core->macs, mac);

    return likely(bell >= 0) ? (struct peer *)core->endpoint.poller.by_bell[bell] : NULL;
}

/* A longer frame takes several records, or may be lent. */
static inline uint32_t longest_plain(const struct peer *peer)
{
    return peer->borrows ? LOAN_LEAST_BYTES - 1 : RECORD_MAX_BYTES;
}

/* Publishes and frees frames, as outlet_send_plain() does, and counts them. */
static __rte_always_inline unsigned send_plain(struct tx_queue *queue, struct outlet *outlet,
                                               struct rte_mbuf **frames, const uint32_t *hashes,
                                               unsigned count, uint32_t longest)
{
    unsigned taken =
        outlet_send_plain(outlet, frames, hashes, count, longest, &queue->counters.bytes);

    queue->counters.frames += taken;
    if (taken && unlikely(lane_must_ring(outlet->channel, outlet->lane)))
        nic_ring(queue->nic->core, outlet->channel);
    return taken;
}
