/*
 * The transmit fast path with RSS or on a switch port, where a burst's frames go to several lanes.
 * They are first sorted into a batch for each lane, so that each batch is copied in one go.
 */
#include "ether/nic/steer.h"

enum {
    MAX_BATCHES = 16,
    MAX_BATCH_FRAMES = 64,
};

/* The frames of one burst that go to one lane, in order. */
struct lane_batch {
    struct lane_tx *lane_tx;
    uint32_t count;
    uint32_t bytes;
    uint32_t hashes[MAX_BATCH_FRAMES];
    struct rte_mbuf *frames[MAX_BATCH_FRAMES];
};

struct lane_batches {
    struct lane_batch *end; /* just past the last batch in use */
    struct lane_batch each[MAX_BATCHES];
};

/* Finds or starts the lane's batch. NULL if all the batches are in use. */
static inline struct lane_batch *batch_for(struct lane_batches *batches, struct lane_tx *lane_tx)
{
    struct lane_batch *batch = &batches->each[lane_tx->batch];

    if (likely(batch < batches->end && batch->lane_tx == lane_tx))
        return batch;
    if (batches->end == batches->each + MAX_BATCHES)
        return NULL;
    batch = batches->end++;
    batch->lane_tx = lane_tx;
    batch->count = batch->bytes = 0;
    lane_tx->batch = batch - batches->each;
    return batch;
}

/*
 * Sorts frames from the front of the burst until one needs the slow path, and returns how many.
 * `cable` is the cable's peer, or NULL on a switch port.
 */
static __rte_always_inline unsigned sort_into_batches(struct tx_queue *queue,
                                                      struct nic_peer *cable,
                                                      struct rte_mbuf **frames, unsigned count,
                                                      struct lane_batches *batches)
{
    struct nic_peer *peer = cable;
    uint64_t last_mac = MAC_BROADCAST;
    unsigned sorted = 0;

    for (; sorted < count; sorted++) {
        struct rte_mbuf *frame = frames[sorted];
        uint32_t hash;

        if (!cable && unlikely(frame->data_len < RTE_ETHER_HDR_LEN))
            break;
        if (!cable && mac_number(rte_pktmbuf_mtod(frame, const void *)) != last_mac)
            peer = peer_for_mac(queue->nic->core,
                                last_mac = mac_number(rte_pktmbuf_mtod(frame, const void *)));
        if (unlikely(!peer || !peer->rx_queues || !frame_is_plain(frame, longest_plain(peer))))
            break;
        struct lane_tx *lane_tx = steer_frame(queue, peer, frame, &hash);
        struct lane_batch *batch = likely(lane_tx) ? batch_for(batches, lane_tx) : NULL;

        if (unlikely(!batch))
            break;
        batch->bytes += frame->data_len;
        batch->hashes[batch->count] = hash;
        batch->frames[batch->count++] = frame;
    }
    return sorted;
}

/*
 * Sends every batch, or none if any lane may lack room. Sending only some would leave gaps in the
 * burst, and rte_eth_tx_burst() can only report that it took the first so many frames.
 */
static bool send_batches(struct tx_queue *queue, struct lane_batches *batches)
{
    for (struct lane_batch *batch = batches->each; batch < batches->end; batch++) {
        if (!record_has_room_for_many(&batch->lane_tx->writer, batch->count, batch->bytes))
            return false;
    }
    for (struct lane_batch *batch = batches->each; batch < batches->end; batch++)
        send_plain(queue, batch->lane_tx, batch->frames, batch->hashes, batch->count,
                   RECORD_MAX_BYTES);
    return true;
}

unsigned send_in_batches(struct tx_queue *queue, struct nic_peer *cable, struct rte_mbuf **frames,
                         unsigned count)
{
    struct lane_batches batches;
    unsigned taken = 0;

    for (unsigned sorted = 1; sorted && taken < count; taken += sorted) {
        unsigned most = RTE_MIN(count - taken, (unsigned)MAX_BATCH_FRAMES);

        batches.end = batches.each;
        sorted = cable ? sort_into_batches(queue, cable, frames + taken, most, &batches)
                       : sort_into_batches(queue, NULL, frames + taken, most, &batches);
        if (!send_batches(queue, &batches))
            break;
    }
    return taken;
}
