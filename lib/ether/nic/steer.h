/*
 * Chooses the peer and the lane for a frame. The caller must be inside the transmit queue's lock.
 */
#pragma once

#include "ether/nic/internal.h"

/* Opens the lane to one of the peer's receive queues (transmit.c). NULL if there is no memory. */
struct lane_tx *open_tx_lane(struct tx_queue *queue, struct nic_peer *peer, unsigned rx_queue);

/*
 * Sorts frames by lane, and sends each lane's together (batches.c). It stops at a frame that is not
 * plain or has no single lane, or when a lane may lack room, and returns how many it sent. `cable`
 * is the cable's peer, or NULL on a switch port.
 */
unsigned send_in_batches(struct tx_queue *queue, struct nic_peer *cable, struct rte_mbuf **frames,
                         unsigned count);

/* The lane to one of the peer's receive queues, opened on first use. NULL if there is no memory. */
static inline struct lane_tx *tx_lane_to(struct tx_queue *queue, struct nic_peer *peer,
                                         unsigned rx_queue)
{
    struct lane_tx *lane_tx = peer->tx_lanes[queue->number][rx_queue];

    return likely(lane_tx) ? lane_tx : open_tx_lane(queue, peer, rx_queue);
}

/*
 * Returns the lane for a frame, or NULL if there is no memory, and sets *hash to the frame's RSS
 * hash. The peer must be up, with at least one receive queue.
 */
static __rte_always_inline struct lane_tx *steer_frame(struct tx_queue *queue,
                                                       struct nic_peer *peer,
                                                       const struct rte_mbuf *frame, uint32_t *hash)
{
    *hash = peer->rss ? rss_hash(peer->rss, frame) : FRAME_NO_HASH;
    return tx_lane_to(queue, peer,
                      peer->rss ? peer->by_hash[*hash % RSS_TABLE_ENTRIES]
                                : peer->by_tx_queue[queue->number]);
}

/* The switch's peer for a destination address, or NULL if the frame is to be flooded. */
static inline struct nic_peer *peer_for_mac(struct nic_core *core, uint64_t mac)
{
    int bell = macs_find(core->macs, mac);

    return likely(bell >= 0) ? (struct nic_peer *)core->endpoint.poller.by_bell[bell] : NULL;
}

/*
 * The longest frame that the fast path copies to this peer. A longer one needs several records, or
 * may go by zero-copy.
 */
static inline uint32_t longest_plain(const struct nic_peer *peer)
{
    return peer->zero_copy ? ZERO_COPY_MIN_BYTES - 1 : RECORD_MAX_BYTES;
}

/* Calls lane_tx_send_plain(), counts the frames, and rings the peer if it is waiting. */
static __rte_always_inline unsigned send_plain(struct tx_queue *queue, struct lane_tx *lane_tx,
                                               struct rte_mbuf **frames, const uint32_t *hashes,
                                               unsigned count, uint32_t longest)
{
    unsigned taken =
        lane_tx_send_plain(lane_tx, frames, hashes, count, longest, &queue->counters.bytes);

    queue->counters.frames += taken;
    if (taken && unlikely(lane_must_ring(lane_tx->channel, lane_tx->lane)))
        nic_ring(queue->nic->core, lane_tx->channel);
    return taken;
}
