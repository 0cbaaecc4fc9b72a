/* A receive queue: which lanes it polls, and which of their frames it keeps. */
#include "ether/nic/internal.h"

enum {
    MAX_ALWAYS_HOT = 16,      /* up to this many sources, polling them all is cheapest */
    COLD_CHECKS_PER_POLL = 4, /* so a poll costs the same however many sources are idle */
    POLLS_PER_SWEEP = 4096,
};

/* Rings of rx sources. */

static inline struct rx_source *source_ring_first(const struct source_ring *ring)
{
    return ring->last->next_in_ring;
}

/* Returns the first source, and moves it to the end of the ring. */
static inline struct rx_source *source_ring_rotate(struct source_ring *ring)
{
    return ring->last = source_ring_first(ring);
}

static void source_ring_push(struct source_ring *ring, struct rx_source *source)
{
    source->next_in_ring = ring->count ? source_ring_first(ring) : source;
    if (ring->count++)
        ring->last->next_in_ring = source;
    ring->last = source;
}

static struct rx_source *source_ring_pop(struct source_ring *ring)
{
    struct rx_source *source = source_ring_first(ring);

    ring->last->next_in_ring = source->next_in_ring;
    ring->count--;
    return source;
}

/* Filters. */

static bool mac_is_listed(uint64_t mac, const uint64_t *list, unsigned count)
{
    while (count && *list != mac) {
        list++;
        count--;
    }
    return count;
}

static bool vlan_is_wanted(const struct rx_queue *queue, const struct rte_mbuf *frame)
{
    const struct rx_filter *filter = &queue->nic->filter;
    const uint8_t *tag = rte_pktmbuf_mtod_offset(frame, const uint8_t *, ETHER_ADDRESSES_BYTES);
    const unsigned tags = count_vlan_tags(frame);

    if (!tags)
        return true;
    if (tags == 2 && queue->offloads & RTE_ETH_RX_OFFLOAD_VLAN_EXTEND)
        tag += RTE_VLAN_HLEN;
    unsigned vlan = load_be16(tag + RTE_ETHER_TYPE_LEN) % NIC_VLANS;

    return !vlan || filter->vlans[vlan / 64] >> vlan % 64 & 1;
}

/* The counter of the filter that refuses the frame, or NULL if the frame is accepted. */
static inline uint64_t *reason_to_drop(struct rx_queue *queue, const struct rte_mbuf *frame)
{
    const struct rx_filter *filter = &queue->nic->filter;
    const struct nic_core *core = queue->nic->core;
    uint64_t to = mac_number(rte_pktmbuf_mtod(frame, const void *));

    if (atomic_load_explicit(&filter->promiscuous, memory_order_relaxed)) {
        /*
         * On a switch port, promiscuous mode bypasses the VLAN filter too. A cable is promiscuous
         * by default, so there the VLAN filter still applies.
         */
        if (core->macs)
            return NULL;
    } else if (to != MAC_BROADCAST && !mac_is_listed(to, core->unicast, core->unicast_count)) {
        if (!mac_is_group(to))
            return &queue->counters.unicast_filter_drops;
        if (!atomic_load_explicit(&filter->all_multicast, memory_order_relaxed) &&
            !mac_is_listed(to, filter->multicast, filter->multicast_count))
            return &queue->counters.multicast_filter_drops;
    }
    return queue->offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER && !vlan_is_wanted(queue, frame)
               ? &queue->counters.vlan_filter_drops
               : NULL;
}

static bool is_filtering(const struct rx_queue *queue)
{
    return queue->nic->core->macs || queue->offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER ||
           !queue->nic->filter.promiscuous;
}

/*
 * Frees the frames that a filter refuses, moves the rest to the front, and returns how many remain.
 * A switch port learns the source address of every frame, even one that is refused.
 */
static __rte_always_inline unsigned filter_frames(struct rx_queue *queue,
                                                  const struct nic_peer *peer,
                                                  struct rte_mbuf **frames, unsigned count)
{
    uint64_t last_source = 0;
    unsigned kept = 0;

    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *frame = frames[i];
        uint64_t *drops = &queue->counters.malformed_errors;

        if (likely(frame->data_len >= RTE_ETHER_HDR_LEN)) {
            uint64_t source =
                mac_number(rte_pktmbuf_mtod_offset(frame, void *, RTE_ETHER_ADDR_LEN));

            if (source != last_source && peer->is_connected && queue->nic->core->macs)
                macs_learn(queue->nic->core->macs, last_source = source, peer->channel.bell);
            drops = reason_to_drop(queue, frame);
        }
        if (likely(!drops)) {
            frames[kept++] = frame;
            continue;
        }
        ++*drops;
        queue->buffers.bytes -= frame->pkt_len;
        rte_pktmbuf_free(frame);
    }
    return kept;
}

/* Receiving from the sources. */

/*
 * After a batch in which every frame was filtered out, reads on until a frame is accepted, for up
 * to one lap of the lane. A program that sleeps takes an empty burst to mean that nothing is
 * waiting.
 */
static __rte_noinline unsigned receive_until_wanted(struct rx_queue *queue,
                                                    struct rx_source *source,
                                                    struct rte_mbuf **frames, unsigned most)
{
    const struct consumer *fifo = &source->lane_rx.fifo;
    unsigned kept = 0;

    for (uint32_t start = fifo->tail, count = 1;
         count && !kept && fifo->tail - start < fifo->lines;) {
        count = lane_rx_receive(&source->lane_rx, &queue->buffers, frames, most);
        kept = filter_frames(queue, source->peer, frames, count);
    }
    return kept;
}

static __rte_noinline unsigned filter_and_offload(struct rx_queue *queue, struct rx_source *source,
                                                  struct rte_mbuf **frames, unsigned count)
{
    struct nic *nic = queue->nic;

    if (is_filtering(queue)) {
        const unsigned kept = filter_frames(queue, source->peer, frames, count);

        count = likely(kept) ? kept : receive_until_wanted(queue, source, frames, count);
    }
    if (queue->offloads & OFFLOAD_RX || nic->set_ptypes)
        queue->counters.bad_checksum_packets +=
            offload_receive(frames, count, queue->offloads, nic->set_ptypes);
    return count;
}

/* Has the worker disconnect a peer that broke a lane's format. */
static __rte_noinline void flag_faulty_peer(struct rx_queue *queue, struct rx_source *source)
{
    if (!source->peer->faulty && !atomic_exchange(&source->peer->faulty, true))
        worker_wake(&queue->nic->core->worker);
}

static inline unsigned receive_from(struct rx_queue *queue, struct rx_source *source,
                                    struct rte_mbuf **frames, unsigned most)
{
    unsigned count = lane_rx_receive(&source->lane_rx, &queue->buffers, frames, most);

    if (unlikely(source->lane_rx.reader.broken))
        flag_faulty_peer(queue, source);
    return queue->needs_processing && count ? filter_and_offload(queue, source, frames, count)
                                            : count;
}

/*
 * Receives from departed peers. It drains one source at a time, so that a peer's last frames come
 * before the first frames of a peer that replaced it.
 */
static __rte_noinline unsigned receive_departed(struct rx_queue *queue, struct rte_mbuf **frames,
                                                unsigned most)
{
    while (queue->departed.count && most) {
        struct rx_source *source = source_ring_first(&queue->departed);
        unsigned count = receive_from(queue, source, frames, most);

        if (count || (!source->lane_rx.mid_frame && !lane_rx_is_empty(&source->lane_rx)))
            return count;
        queue->counters.truncated_errors += source->lane_rx.mid_frame;
        source_ring_pop(&queue->departed)->finished = true;
        worker_wake(&queue->nic->core->worker);
    }
    return 0;
}

/*
 * Checks a few cold sources, and makes hot those that have frames. Now and then it also sweeps the
 * hot sources, and makes cold those that have been idle since the last sweep.
 */
static __rte_noinline void update_hot_sources(struct rx_queue *queue)
{
    for (unsigned checks = RTE_MIN(queue->cold.count, (unsigned)COLD_CHECKS_PER_POLL); checks;
         checks--) {
        if (lane_rx_is_empty(&source_ring_first(&queue->cold)->lane_rx))
            source_ring_rotate(&queue->cold);
        else
            source_ring_push(&queue->hot, source_ring_pop(&queue->cold));
    }
    /*
     * A queue with interrupts keeps all its sources hot, because its program takes one empty poll
     * to mean that nothing is waiting.
     */
    if (++queue->polls % POLLS_PER_SWEEP || queue->wake_descriptor >= 0)
        return;
    for (unsigned left = queue->hot.count; left; left--) {
        struct rx_source *source = source_ring_pop(&queue->hot);

        source_ring_push(source->lane_rx.fifo.tail == source->tail_at_sweep ? &queue->cold
                                                                            : &queue->hot,
                         source);
        source->tail_at_sweep = source->lane_rx.fifo.tail;
    }
}

unsigned nic_receive(struct rx_queue *queue, struct rte_mbuf **frames, unsigned most)
{
    unsigned count = 0;

    biased_lock_enter(&queue->lock);
    if (unlikely(queue->departed.count))
        count = receive_departed(queue, frames, most);
    if (unlikely(queue->hot.count + queue->cold.count > MAX_ALWAYS_HOT))
        update_hot_sources(queue);
    for (unsigned left = likely(!queue->departed.count) ? queue->hot.count : 0;
         left && count < most; left--)
        count += receive_from(queue, source_ring_rotate(&queue->hot), frames + count, most - count);
    if (count) {
        queue->counters.frames += count;
        queue->counters.bytes = queue->buffers.bytes;
    }
    biased_lock_leave(&queue->lock);
    return count;
}

/* Adds up `measure` over all of the queue's sources. */
static unsigned sum_sources(const struct rx_queue *queue,
                            unsigned (*measure)(const struct lane_rx *))
{
    struct source_ring rings[] = {queue->departed, queue->hot, queue->cold};
    unsigned sum = 0;

    for (struct source_ring *ring = rings; ring < rings + RTE_DIM(rings); ring++) {
        for (unsigned left = ring->count; left; left--)
            sum += measure(&source_ring_rotate(ring)->lane_rx);
    }
    return sum;
}

unsigned nic_count_waiting(struct rx_queue *queue)
{
    biased_lock_enter(&queue->lock);
    unsigned count = sum_sources(queue, lane_rx_count);

    biased_lock_leave(&queue->lock);
    return count;
}

static unsigned has_frames(const struct lane_rx *lane_rx)
{
    return !lane_rx_is_empty(lane_rx);
}

bool rx_queue_has_frames(const struct rx_queue *queue)
{
    return sum_sources(queue, has_frames);
}

/*
 * Gives each source of these peers to its receive queue. If that queue has been configured away,
 * the source goes to one that remains.
 */
static void assign_sources(struct nic *nic, const struct nic_peer_list *peers)
{
    struct nic_peer *peer;
    struct rx_source *source;

    TAILQ_FOREACH (peer, peers, entry) {
        SLIST_FOREACH (source, &peer->sources, entry) {
            struct rx_queue *queue =
                &nic->rx[lane_rx_queue(source->lane_rx.lane) % nic->attributes.rx_queues];

            source->lane_rx.reader.counters = &queue->refused;
            if (queue->running && !source->finished)
                source_ring_push(peer->is_connected ? &queue->hot : &queue->departed, source);
        }
    }
}

void rx_queues_refresh(struct nic_core *core)
{
    struct nic *nic = core->nic;

    for (struct rx_queue *queue = nic->rx; queue < nic->rx + NIC_QUEUES; queue++) {
        queue->departed = queue->hot = queue->cold = (struct source_ring){0};
        queue->needs_processing =
            is_filtering(queue) || queue->offloads & OFFLOAD_RX || nic->set_ptypes;
        queue->buffers.hash_flag = nic->attributes.rss_types ? RTE_MBUF_F_RX_RSS_HASH : 0;
    }
    if (nic->attributes.rx_queues) {
        assign_sources(nic, &core->departed);
        assign_sources(nic, &core->connected);
    }
    core->unicast_count = 0;
    for (int i = 0; i < NIC_UNICAST_ADDRESSES; i++) {
        if (!rte_is_zero_ether_addr(&nic->attributes.addresses[i]))
            core->unicast[core->unicast_count++] = mac_number(&nic->attributes.addresses[i]);
    }
}
