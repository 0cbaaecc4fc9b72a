/*
 * A transmit queue. A burst takes the fastest of three routes that its frames allow:
 *
 *   send_plain()       plain frames that all go to one lane: a cable without RSS
 *   send_in_batches()  plain frames that go to several lanes
 *   send_each()        all else: chains, offloads, zero-copy, flooding and full lanes
 */
#include "ether/frame/free_batch.h"
#include "ether/nic/steer.h"

/* What became of a frame. The results after TX_ZERO_COPY are failures. */
enum tx_result {
    TX_COPIED,
    TX_ZERO_COPY,
    TX_PEER_FULL,
    TX_PEER_STOPPED,
    TX_NO_MEMORY,
};

/* A frame that has been validated, and is ready to be sent. */
struct tx_frame {
    struct rte_mbuf *mbuf;
    const struct tx_headers *headers; /* NULL if the frame is plain */
    unsigned remaining;               /* frames left in the burst, including this one */
    unsigned variant;                 /* IP_MULTICAST if it is flooded, otherwise 0 */
};

struct lane_tx *open_tx_lane(struct tx_queue *queue, struct nic_peer *peer, unsigned rx_queue)
{
    struct lane_tx *lane_tx = lane_tx_open(&peer->channel, lane_number(queue->number, rx_queue));

    if (lane_tx)
        nic_ring(queue->nic->core, &peer->channel);
    return peer->tx_lanes[queue->number][rx_queue] = lane_tx;
}

/*
 * True if the frame is worth sending as descriptors. A frame that we have just received is in our
 * cache, and a distant core gets it sooner if we stream a copy through memory.
 */
static inline bool suits_zero_copy(const struct nic_peer *peer, const struct lane_tx *lane_tx,
                                   struct tx_frame tx)
{
    return tx.mbuf->pkt_len >= ZERO_COPY_MIN_BYTES && peer->zero_copy && !tx.variant &&
           !(tx.mbuf->ol_flags & OFFLOAD_TX_FLAGS) &&
           !(lane_tx->distance.is_far && frame_is_from_lane(tx.mbuf));
}

/* Begins the burst on a lane, with an estimate of its share, and lists it to be published. */
static inline void add_pending_lane(struct tx_queue *queue, const struct nic_peer *peer,
                                    struct lane_tx *lane_tx, struct tx_frame tx)
{
    unsigned share = peer->rss ? RTE_MAX(tx.remaining / peer->rx_queues, 1U) : tx.remaining;

    lane_tx_begin_burst(lane_tx, &lane_tx->writer, (size_t)share * tx.mbuf->pkt_len,
                        !suits_zero_copy(peer, lane_tx, tx));
    lane_tx->is_pending = true;
    lane_tx->next_pending = queue->pending;
    queue->pending = lane_tx;
}

static inline void publish_pending(struct tx_queue *queue)
{
    for (struct lane_tx *lane_tx = queue->pending; lane_tx; lane_tx = lane_tx->next_pending) {
        lane_tx->is_pending = false;
        if (unlikely(lane_tx_publish(lane_tx)))
            nic_ring(queue->nic->core, lane_tx->channel);
    }
    queue->pending = NULL;
}

/* Zero-copy. Until the peer has mapped a pool, frames from that pool are copied. */

/*
 * The pool's area, if the peer has mapped it; otherwise NULL. For a pool that is new, this asks the
 * worker to offer it.
 */
static const struct pool_area *area_for(struct nic_core *core, const struct nic_peer *peer,
                                        const struct rte_mempool *pool)
{
    const struct rte_mempool *none = NULL;
    bool has_vacancy = false;

    for (const struct shared_pool *shared = core->pools;
         shared < core->pools + RTE_DIM(core->pools); shared++) {
        if (shared->area.pool == pool)
            return shared->usable && shared->serial <= atomic_load_explicit(&peer->serial_acked,
                                                                            memory_order_relaxed)
                       ? &shared->area
                       : NULL;
        has_vacancy |= !shared->area.pool;
    }
    if (has_vacancy && atomic_compare_exchange_strong(&core->wanted_pool, &none, pool))
        worker_wake(&core->worker);
    return NULL;
}

/*
 * Sends the frame as descriptors, or returns TX_COPIED if the caller must copy it instead. When the
 * software ring is full, a cable pushes back, but a switch port copies rather than wait.
 */
static enum tx_result try_zero_copy(struct tx_queue *queue, struct nic_peer *peer,
                                    struct lane_tx *lane_tx, struct rte_mbuf *frame, uint32_t hash)
{
    struct nic_core *core = queue->nic->core;
    const struct pool_area *area = area_for(core, peer, frame->pool);

    if (!area || !sw_ring_can_send(&queue->sw_ring, lane_tx, area, frame))
        return TX_COPIED;
    if (!sw_ring_make_room(&queue->sw_ring, frame))
        return core->macs ? TX_COPIED : TX_PEER_FULL;
    if (!sw_ring_send(&queue->sw_ring, lane_tx, area, frame, hash))
        return TX_PEER_FULL;
    queue->counters.zero_copy_packets++;
    return TX_ZERO_COPY;
}

/* One frame to one peer. */

static __rte_always_inline enum tx_result send_to_peer(struct tx_queue *queue,
                                                       struct nic_peer *peer, struct tx_frame tx)
{
    struct rte_mbuf *frame = tx.mbuf;
    uint32_t hash;

    if (unlikely(!peer->rx_queues))
        return TX_PEER_STOPPED;
    struct lane_tx *lane_tx = steer_frame(queue, peer, frame, &hash);

    if (unlikely(!lane_tx))
        return TX_NO_MEMORY;
    if (unlikely(!lane_tx->is_pending))
        add_pending_lane(queue, peer, lane_tx, tx);
    enum tx_result result = suits_zero_copy(peer, lane_tx, tx)
                                ? try_zero_copy(queue, peer, lane_tx, frame, hash)
                                : TX_COPIED;

    if (likely(result == TX_COPIED)) {
        lane_tx_set_variant(lane_tx, tx.variant);
        if (unlikely(likely(!tx.headers) ? !lane_tx_add_plain(lane_tx, frame, hash)
                                         : !lane_tx_add(lane_tx, frame, tx.headers, hash)))
            return TX_PEER_FULL;
    }
    lane_tx_publish_if_long(&lane_tx->writer);
    distance_note(&lane_tx->distance, result == TX_PEER_FULL ? 0 : frame->pkt_len);
    return result;
}

/* The switch. */

/* Counts a frame that was dropped, and has the worker report it to the peer, for its `imissed`. */
static __rte_noinline void count_miss(struct tx_queue *queue, struct nic_peer *peer,
                                      enum tx_result result)
{
    struct nic_core *core = queue->nic->core;

    queue->counters.peer_full_drops += result == TX_PEER_FULL;
    queue->counters.peer_stopped_drops += result == TX_PEER_STOPPED;
    queue->counters.no_memory_drops += result == TX_NO_MEMORY;
    peer->missed++;
    if (!core->misses_pending && !atomic_exchange(&core->misses_pending, true))
        worker_wake(&core->worker);
}

/* A switch port never pushes back. A dropped frame gives TX_COPIED, so that the caller frees it. */
static enum tx_result send_or_drop(struct tx_queue *queue, struct nic_peer *peer,
                                   struct tx_frame tx)
{
    enum tx_result result = send_to_peer(queue, peer, tx);

    if (likely(result <= TX_ZERO_COPY))
        return result;
    count_miss(queue, peer, result);
    return TX_COPIED;
}

static void flood_frame(struct tx_queue *queue, struct tx_frame tx)
{
    const struct nic_peer_list *connected = &queue->nic->core->connected;
    struct nic_peer *peer;

    tx.variant = IP_MULTICAST;
    queue->counters.flooded_packets++;
    queue->counters.no_peer_drops += TAILQ_EMPTY(connected);
    TAILQ_FOREACH (peer, connected, entry)
        send_or_drop(queue, peer, tx);
}

static inline enum tx_result switch_frame(struct tx_queue *queue, struct tx_frame tx)
{
    uint8_t spare[RTE_ETHER_ADDR_LEN];
    struct nic_peer *peer = peer_for_mac(
        queue->nic->core, mac_number(rte_pktmbuf_read(tx.mbuf, 0, sizeof spare, spare)));

    if (peer)
        return send_or_drop(queue, peer, tx);
    flood_frame(queue, tx);
    return TX_COPIED;
}

/* Bursts. */

/*
 * Validates a frame that is not plain, and applies its offloads to `headers`. `least` is the
 * shortest length allowed. If the frame can never be sent, this counts an error and returns false.
 */
static __rte_noinline bool prepare_complex_frame(struct tx_queue *queue,
                                                 const struct rte_mbuf *frame, uint32_t least,
                                                 struct tx_headers *headers)
{
    bool has_length = frame_length_is_valid(frame) && frame->pkt_len >= least;

    headers->length = headers->replaces = 0;
    if (has_length && frame->ol_flags & OFFLOAD_TX_FLAGS && !offload_transmit(frame, headers)) {
        queue->counters.bad_offload_errors++;
        return false;
    }
    has_length =
        has_length && frame->pkt_len + headers->length - headers->replaces <= FRAME_MAX_BYTES;
    queue->counters.bad_length_errors += !has_length;
    return has_length;
}

/*
 * The slow path, which sends frames one by one and returns how many it took. `cable` is the cable's
 * peer, or NULL on a switch port.
 */
static unsigned send_each(struct tx_queue *queue, struct nic_peer *cable, struct rte_mbuf **frames,
                          unsigned count)
{
    const uint32_t least = cable ? 1 : RTE_ETHER_HDR_LEN;
    struct free_batch to_free;
    struct tx_headers headers;
    uint64_t bytes = 0;
    unsigned taken = 0, refused = 0;

    free_batch_init(&to_free);
    for (; taken < count; taken++) {
        struct tx_frame tx = {.mbuf = frames[taken], .remaining = count - taken};
        uint32_t length = tx.mbuf->pkt_len;

        if (unlikely(!frame_is_plain(tx.mbuf, RECORD_MAX_BYTES) || length < least)) {
            if (!prepare_complex_frame(queue, tx.mbuf, least, &headers)) {
                refused++;
                free_batch_add(&to_free, tx.mbuf);
                continue;
            }
            tx.headers = &headers;
            length += headers.length - headers.replaces;
        }
        enum tx_result result = cable ? send_to_peer(queue, cable, tx) : switch_frame(queue, tx);

        if (unlikely(result > TX_ZERO_COPY))
            break;
        if (result == TX_COPIED)
            free_batch_add(&to_free, tx.mbuf);
        bytes += length;
    }
    publish_pending(queue);
    free_batch_flush(&to_free);
    queue->counters.frames += taken - refused;
    queue->counters.bytes += bytes;
    return taken;
}

static __rte_noinline unsigned send_steered(struct tx_queue *queue, struct rte_mbuf **frames,
                                            unsigned count)
{
    struct nic_core *core = queue->nic->core;
    struct nic_peer *cable = core->macs ? NULL : TAILQ_FIRST(&core->connected);

    if (unlikely(!queue->running || !core->up))
        return 0;
    unsigned taken = queue->direct ? 0 : send_in_batches(queue, cable, frames, count);

    sw_ring_reclaim_if_due(&queue->sw_ring);
    return taken < count ? taken + send_each(queue, cable, frames + taken, count - taken) : taken;
}

unsigned nic_send(struct tx_queue *queue, struct rte_mbuf **frames, unsigned count)
{
    unsigned taken = 0;

    biased_lock_enter(&queue->lock);
    if (likely(queue->direct && count))
        taken = send_plain(queue, queue->direct, frames, NULL, count, queue->longest_direct);
    if (taken < count)
        taken += send_steered(queue, frames + taken, count - taken);
    queue->counters.push_backs += taken < count;
    biased_lock_leave(&queue->lock);
    return taken;
}

unsigned nic_reclaim(struct tx_queue *queue, unsigned most)
{
    biased_lock_enter(&queue->lock);
    unsigned count = sw_ring_reclaim(&queue->sw_ring, most);

    biased_lock_leave(&queue->lock);
    return count;
}

void tx_queue_recall(struct tx_queue *queue)
{
    queue->counters.recall_errors += sw_ring_recall(&queue->sw_ring);
}

/*
 * On a cable, this opens the queue's usual lane ahead of time, so that the first frames need not
 * wait for the peer's worker to map it.
 */
void tx_queue_refresh(struct tx_queue *queue)
{
    struct nic_core *core = queue->nic->core;
    struct nic_peer *cable = core->macs ? NULL : TAILQ_FIRST(&core->connected);

    queue->direct = NULL;
    if (!queue->running) {
        tx_queue_recall(queue);
    } else if (cable && core->up && cable->rx_queues) {
        struct lane_tx *usual = tx_lane_to(queue, cable, cable->by_tx_queue[queue->number]);

        queue->direct = cable->rss ? NULL : usual;
        queue->longest_direct = longest_plain(cable);
    }
}
