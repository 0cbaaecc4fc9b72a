/* A transmit queue: which lanes a frame goes to, and what happens when it cannot. */
#include "ether/frame/spent.h"
#include "ether/nic/steer.h"

enum fate {
    COPIED,
    LENT,
    PEER_FULL,
    PEER_STOPPED,
    NO_MEMORY,
};

/* A frame that has been checked. */
struct cargo {
    struct rte_mbuf *frame;
    const struct patch *patch; /* NULL if it is plain */
    unsigned to_come;          /* in the burst, with this one */
    unsigned variant;          /* 0 or IP_MULTICAST */
};

struct outlet *open_outlet(struct tx_queue *queue, struct peer *peer, unsigned rx_queue)
{
    struct outlet *outlet = outlet_open(&peer->channel, lane_number(queue->number, rx_queue));

    if (outlet)
        nic_ring(queue->nic->core, &peer->channel);
    return peer->outlets[queue->number][rx_queue] = outlet;
}

/* A distant core gets what is in our cache sooner through memory than by reading it there. */
static inline bool may_be_lent(const struct peer *peer, const struct outlet *outlet,
                               struct cargo cargo)
{
    return cargo.frame->pkt_len >= LOAN_LEAST_BYTES && peer->borrows && !cargo.variant &&
           !(cargo.frame->ol_flags & OFFLOAD_TX_FLAGS) &&
           !(outlet->distance.is_far && frame_is_from_inlet(cargo.frame));
}

static inline void list_outlet(struct tx_queue *queue, const struct peer *peer,
                               struct outlet *outlet, struct cargo cargo)
{
    unsigned share = peer->rss ? RTE_MAX(cargo.to_come / peer->rx_queues, 1U) : cargo.to_come;

    outlet_begin(outlet, &outlet->writer, (size_t)share * cargo.frame->pkt_len,
                 !may_be_lent(peer, outlet, cargo));
    outlet->listed = true;
    outlet->next_listed = queue->listed;
    queue->listed = outlet;
}

static inline void publish(struct tx_queue *queue)
{
    for (struct outlet *outlet = queue->listed; outlet; outlet = outlet->next_listed) {
        outlet->listed = false;
        if (unlikely(outlet_publish(outlet)))
            nic_ring(queue->nic->core, outlet->channel);
    }
    queue->listed = NULL;
}

/* Zero-copy. Until the peer has mapped a pool, its frames are copied. */

static const struct area *area_for(struct nic_core *core, const struct peer *peer,
                                   const struct rte_mempool *pool)
{
    const struct rte_mempool *none = NULL;
    bool has_vacancy = false;

    for (const struct lent_pool *lent = core->pools; lent < core->pools + RTE_DIM(core->pools);
         lent++) {
        if (lent->area.pool == pool)
            return lent->usable && lent->serial <= atomic_load_explicit(&peer->offers_it_has,
                                                                        memory_order_relaxed)
                       ? &lent->area
                       : NULL;
        has_vacancy |= !lent->area.pool;
    }
    if (has_vacancy && atomic_compare_exchange_strong(&core->wanted_pool, &none, pool))
        worker_wake(&core->worker);
    return NULL;
}

/* COPIED if it is yet to be copied. A switch copies rather than wait for its mbufs. */
static enum fate try_to_lend(struct tx_queue *queue, struct peer *peer, struct outlet *outlet,
                             struct rte_mbuf *frame, uint32_t hash)
{
    struct nic_core *core = queue->nic->core;
    const struct area *area = area_for(core, peer, frame->pool);

    if (!area || !loans_allow(&queue->loans, outlet, area, frame))
        return COPIED;
    if (!loans_make_room(&queue->loans, frame))
        return core->macs ? COPIED : PEER_FULL;
    if (!loans_lend(&queue->loans, outlet, area, frame, hash))
        return PEER_FULL;
    queue->counters.zero_copy_packets++;
    return LENT;
}

/* One frame to one peer. */

static __rte_always_inline enum fate deliver(struct tx_queue *queue, struct peer *peer,
                                             struct cargo cargo)
{
    struct rte_mbuf *frame = cargo.frame;
    uint32_t hash;

    if (unlikely(!peer->rx_queues))
        return PEER_STOPPED;
    struct outlet *outlet = steer(queue, peer, frame, &hash);

    if (unlikely(!outlet))
        return NO_MEMORY;
    if (unlikely(!outlet->listed))
        list_outlet(queue, peer, outlet, cargo);
    enum fate fate =
        may_be_lent(peer, outlet, cargo) ? try_to_lend(queue, peer, outlet, frame, hash) : COPIED;

    if (likely(fate == COPIED)) {
        outlet_choose(outlet, cargo.variant);
        if (unlikely(likely(!cargo.patch) ? !outlet_add_plain(outlet, frame, hash)
                                          : !outlet_add(outlet, frame, cargo.patch, hash)))
            return PEER_FULL;
    }
    outlet_go_on(&outlet->writer);
    distance_note(&outlet->distance, fate == PEER_FULL ? 0 : frame->pkt_len);
    return fate;
}

/* The switch. */

static __rte_noinline void count_miss(struct tx_queue *queue, struct peer *peer, enum fate fate)
{
    struct nic_core *core = queue->nic->core;

    queue->counters.peer_full_drops += fate == PEER_FULL;
    queue->counters.peer_stopped_drops += fate == PEER_STOPPED;
    queue->counters.no_memory_drops += fate == NO_MEMORY;
    peer->missed++;
    if (!core->misses_to_tell && !atomic_exchange(&core->misses_to_tell, true))
        worker_wake(&core->worker);
}

static enum fate deliver_or_drop(struct tx_queue *queue, struct peer *peer, struct cargo cargo)
{
    enum fate fate = deliver(queue, peer, cargo);

    if (likely(fate <= LENT))
        return fate;
    count_miss(queue, peer, fate);
    return COPIED;
}

static void flood(struct tx_queue *queue, struct cargo cargo)
{
    const struct peers *members = &queue->nic->core->members;
    struct peer *peer;

    cargo.variant = IP_MULTICAST;
    queue->counters.flooded_packets++;
    queue->counters.no_peer_drops += TAILQ_EMPTY(members);
    TAILQ_FOREACH (peer, members, entry)
        deliver_or_drop(queue, peer, cargo);
}

static inline enum fate switch_frame(struct tx_queue *queue, struct cargo cargo)
{
    uint8_t spare[RTE_ETHER_ADDR_LEN];
    struct peer *peer = peer_behind(
        queue->nic->core, mac_number(rte_pktmbuf_read(cargo.frame, 0, sizeof spare, spare)));

    if (peer)
        return deliver_or_drop(queue, peer, cargo);
    flood(queue, cargo);
    return COPIED;
}

/* Bursts. */

/* False if the frame can never be sent, which it counts. */
static __rte_noinline bool check_awkward(struct tx_queue *queue, const struct rte_mbuf *frame,
                                         uint32_t least, struct patch *patch)
{
    bool has_length = frame_can_be_carried(frame) && frame->pkt_len >= least;

    patch->length = patch->replaces = 0;
    if (has_length && frame->ol_flags & OFFLOAD_TX_FLAGS && !offload_transmit(frame, patch)) {
        queue->counters.bad_offload_errors++;
        return false;
    }
    has_length = has_length && frame->pkt_len + patch->length - patch->replaces <= FRAME_MAX_BYTES;
    queue->counters.bad_length_errors += !has_length;
    return has_length;
}

/* `cable` is the peer, or NULL for the switch. */
static unsigned send_each(struct tx_queue *queue, struct peer *cable, struct rte_mbuf **frames,
                          unsigned count)
{
    const uint32_t least = cable ? 1 : RTE_ETHER_HDR_LEN;
    struct spent_mbufs spent;
    struct patch patch;
    uint64_t bytes = 0;
    unsigned taken = 0, refused = 0;

    spent_init(&spent);
    for (; taken < count; taken++) {
        struct cargo cargo = {.frame = frames[taken], .to_come = count - taken};
        uint32_t length = cargo.frame->pkt_len;

        if (unlikely(!frame_is_plain(cargo.frame, RECORD_MAX_BYTES) || length < least)) {
            if (!check_awkward(queue, cargo.frame, least, &patch)) {
                refused++;
                spent_add(&spent, cargo.frame);
                continue;
            }
            cargo.patch = &patch;
            length += patch.length - patch.replaces;
        }
        enum fate fate = cable ? deliver(queue, cable, cargo) : switch_frame(queue, cargo);

        if (unlikely(fate > LENT))
            break;
        if (fate == COPIED)
            spent_add(&spent, cargo.frame);
        bytes += length;
    }
    publish(queue);
    spent_free(&spent);
    queue->counters.frames += taken - refused;
    queue->counters.bytes += bytes;
    return taken;
}

static __rte_noinline unsigned send_steered(struct tx_queue *queue, struct rte_mbuf **frames,
                                            unsigned count)
{
    struct nic_core *core = queue->nic->core;
    struct peer *cable = core->macs ? NULL : TAILQ_FIRST(&core->members);

    if (unlikely(!queue->running || !core->up))
        return 0;
    unsigned taken = queue->direct ? 0 : send_in_piles(queue, cable, frames, count);

    loans_tidy(&queue->loans);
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
    unsigned count = loans_reclaim(&queue->loans, most);

    biased_lock_leave(&queue->lock);
    return count;
}

void tx_queue_recall(struct tx_queue *queue)
{
    queue->counters.recall_errors += loans_recall(&queue->loans);
}

/* A cable's usual lanes are opened at once, so that its first frames wait for no thread. */
void tx_queue_refresh(struct tx_queue *queue)
{
    struct nic_core *core = queue->nic->core;
    struct peer *cable = core->macs ? NULL : TAILQ_FIRST(&core->members);

    queue->direct = NULL;
    if (!queue->running) {
        tx_queue_recall(queue);
    } else if (cable && core->up && cable->rx_queues) {
        struct outlet *usual = outlet_to(queue, cable, cable->by_tx_queue[queue->number]);

        queue->direct = cable->rss ? NULL : usual;
        queue->longest_direct = longest_plain(cable);
    }
}
