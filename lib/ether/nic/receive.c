/* A receive queue: which lanes it reads, and which of their frames it keeps. */
#include "ether/nic/internal.h"

enum {
    ALWAYS_HOT = 16, /* so few feeds cost less to poll than to sort */
    COLD_LOOKS = 4,  /* in each poll, so that it costs the same however many are idle */
    POLLS_PER_SWEEP = 4096,
};

/* Rings. */

static inline struct feed *feeds_first(const struct feeds *feeds)
{
    return feeds->last->next_in_ring;
}

/* Returns the first, which becomes the last. */
static inline struct feed *feeds_turn(struct feeds *feeds)
{
    return feeds->last = feeds_first(feeds);
}

static void feeds_push(struct feeds *feeds, struct feed *feed)
{
    feed->next_in_ring = feeds->count ? feeds_first(feeds) : feed;
    if (feeds->count++)
        feeds->last->next_in_ring = feed;
    feeds->last = feed;
}

static struct feed *feeds_pop(struct feeds *feeds)
{
    struct feed *feed = feeds_first(feeds);

    feeds->last->next_in_ring = feed->next_in_ring;
    feeds->count--;
    return feed;
}

/* Filters. */

static bool is_among(uint64_t mac, const uint64_t *list, unsigned count)
{
    while (count && *list != mac) {
        list++;
        count--;
    }
    return count;
}

static bool vlan_is_wanted(const struct rx_queue *queue, const struct rte_mbuf *frame)
{
    const struct filter *filter = &queue->nic->filter;
    const uint8_t *tag = rte_pktmbuf_mtod_offset(frame, const uint8_t *, ETHER_ADDRESSES_BYTES);
    const unsigned tags = count_vlan_tags(frame);

    if (!tags)
        return true;
    if (tags == 2 && queue->offloads & RTE_ETH_RX_OFFLOAD_VLAN_EXTEND)
        tag += RTE_VLAN_HLEN;
    unsigned vlan = load_be16(tag + RTE_ETHER_TYPE_LEN) % NIC_VLANS;

    return !vlan || filter->vlans[vlan / 64] >> vlan % 64 & 1;
}

/* NULL if the frame is wanted. */
static inline uint64_t *reason_to_drop(struct rx_queue *queue, const struct rte_mbuf *frame)
{
    const struct filter *filter = &queue->nic->filter;
    const struct nic_core *core = queue->nic->core;
    uint64_t to = mac_number(rte_pktmbuf_mtod(frame, const void *));

    if (atomic_load_explicit(&filter->promiscuous, memory_order_relaxed)) {
        /* A cable is promiscuous without being asked, so that must not undo its VLAN filter. */
        if (core->macs)
            return NULL;
    } else if (to != MAC_BROADCAST && !is_among(to, core->unicast, core->unicast_count)) {
        if (!mac_is_group(to))
            return &queue->counters.unicast_filter_drops;
        if (!atomic_load_explicit(&filter->all_multicast, memory_order_relaxed) &&
            !is_among(to, filter->multicast, filter->multicast_count))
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

/* Returns how many frames it keeps. The switch learns from all of them. */
static __rte_always_inline unsigned sift(struct rx_queue *queue, const struct peer *peer,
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

            if (source != last_source && peer->is_member && queue->nic->core->macs)
                macs_learn(queue->nic->core->macs, last_source = source, peer->channel.bell);
            drops = reason_to_drop(queue, frame);
        }
        if (likely(!drops)) {
            frames[kept++] = frame;
            continue;
        }
        ++*drops;
        queue->intake.bytes -= frame->pkt_len;
        rte_pktmbuf_free(frame);
    }
    return kept;
}

/* Feeds. */

/*
 * After a batch that was all filtered out, reads on for up to one lap of the ring. A program that
 * sleeps takes an empty burst to mean that nothing is waiting.
 */
static __rte_noinline unsigned find_wanted(struct rx_queue *queue, struct feed *feed,
                                           struct rte_mbuf **frames, unsigned most)
{
    const struct consumer *fifo = &feed->inlet.fifo;
    unsigned kept = 0;

    for (uint32_t start = fifo->tail, count = 1;
         count && !kept && fifo->tail - start < fifo->lines;) {
        count = inlet_receive(&feed->inlet, &queue->intake, frames, most);
        kept = sift(queue, feed->peer, frames, count);
    }
    return kept;
}

static __rte_noinline unsigned do_more(struct rx_queue *queue, struct feed *feed,
                                       struct rte_mbuf **frames, unsigned count)
{
    struct nic *nic = queue->nic;

    if (is_filtering(queue)) {
        const unsigned kept = sift(queue, feed->peer, frames, count);

        count = likely(kept) ? kept : find_wanted(queue, feed, frames, count);
    }
    if (queue->offloads & OFFLOAD_RX || nic->give_types)
        queue->counters.bad_checksum_packets +=
            offload_receive(frames, count, queue->offloads, nic->give_types);
    return count;
}

static __rte_noinline void report_fault(struct rx_queue *queue, struct feed *feed)
{
    if (!feed->peer->faulty && !atomic_exchange(&feed->peer->faulty, true))
        worker_wake(&queue->nic->core->worker);
}

static inline unsigned take(struct rx_queue *queue, struct feed *feed, struct rte_mbuf **frames,
                            unsigned most)
{
    unsigned count = inlet_receive(&feed->inlet, &queue->intake, frames, most);

    if (unlikely(feed->inlet.reader.broken))
        report_fault(queue, feed);
    return queue->has_more_to_do && count ? do_more(queue, feed, frames, count) : count;
}

/* One at a time, so that a peer's last frames come before the first of its successor. */
static __rte_noinline unsigned take_parting(struct rx_queue *queue, struct rte_mbuf **frames,
                                            unsigned most)
{
    while (queue->parting.count && most) {
        struct feed *feed = feeds_first(&queue->parting);
        unsigned count = take(queue, feed, frames, most);

        if (count || (!feed->inlet.mid_frame && !inlet_is_empty(&feed->inlet)))
            return count;
        queue->counters.truncated_errors += feed->inlet.mid_frame;
        feeds_pop(&queue->parting)->finished = true;
        worker_wake(&queue->nic->core->worker);
    }
    return 0;
}

static __rte_noinline void sort_feeds(struct rx_queue *queue)
{
    for (unsigned looks = RTE_MIN(queue->cold.count, (unsigned)COLD_LOOKS); looks; looks--) {
        if (inlet_is_empty(&feeds_first(&queue->cold)->inlet))
            feeds_turn(&queue->cold);
        else
            feeds_push(&queue->hot, feeds_pop(&queue->cold));
    }
    /* A program that sleeps takes one empty poll to mean that nothing is waiting. */
    if (++queue->polls % POLLS_PER_SWEEP || queue->wake_descriptor >= 0)
        return;
    for (unsigned left = queue->hot.count; left; left--) {
        struct feed *feed = feeds_pop(&queue->hot);

        feeds_push(feed->inlet.fifo.tail == feed->tail_at_sweep ? &queue->cold : &queue->hot, feed);
        feed->tail_at_sweep = feed->inlet.fifo.tail;
    }
}

unsigned nic_receive(struct rx_queue *queue, struct rte_mbuf **frames, unsigned most)
{
    unsigned count = 0;

    biased_lock_enter(&queue->lock);
    if (unlikely(queue->parting.count))
        count = take_parting(queue, frames, most);
    if (unlikely(queue->hot.count + queue->cold.count > ALWAYS_HOT))
        sort_feeds(queue);
    for (unsigned left = likely(!queue->parting.count) ? queue->hot.count : 0; left && count < most;
         left--)
        count += take(queue, feeds_turn(&queue->hot), frames + count, most - count);
    if (count) {
        queue->counters.frames += count;
        queue->counters.bytes = queue->intake.bytes;
    }
    biased_lock_leave(&queue->lock);
    return count;
}

/* Adds up `measure` over the queue's feeds. */
static unsigned sum_feeds(const struct rx_queue *queue, unsigned (*measure)(const struct inlet *))
{
    struct feeds rings[] = {queue->parting, queue->hot, queue->cold};
    unsigned sum = 0;

    for (struct feeds *ring = rings; ring < rings + RTE_DIM(rings); ring++) {
        for (unsigned left = ring->count; left; left--)
            sum += measure(&feeds_turn(ring)->inlet);
    }
    return sum;
}

unsigned nic_count_waiting(struct rx_queue *queue)
{
    biased_lock_enter(&queue->lock);
    unsigned count = sum_feeds(queue, inlet_count);

    biased_lock_leave(&queue->lock);
    return count;
}

static unsigned has_any(const struct inlet *inlet)
{
    return !inlet_is_empty(inlet);
}

bool rx_queue_has_frames(const struct rx_queue *queue)
{
    return sum_feeds(queue, has_any);
}

/* What was sent to a queue that is no longer there goes to one that is. */
static void deal(struct nic *nic, const struct peers *peers)
{
    struct peer *peer;
    struct feed *feed;

    TAILQ_FOREACH (peer, peers, entry) {
        SLIST_FOREACH (feed, &peer->feeds, entry) {
            struct rx_queue *queue =
                &nic->rx[lane_rx_queue(feed->inlet.lane) % nic->attributes.rx_queues];

            feed->inlet.reader.counters = &queue->refused;
            if (queue->running && !feed->finished)
                feeds_push(peer->is_member ? &queue->hot : &queue->parting, feed);
        }
    }
}

void rx_queues_refresh(struct nic_core *core)
{
    struct nic *nic = core->nic;

    for (struct rx_queue *queue = nic->rx; queue < nic->rx + NIC_QUEUES; queue++) {
        queue->parting = queue->hot = queue->cold = (struct feeds){0};
        queue->has_more_to_do =
            is_filtering(queue) || queue->offloads & OFFLOAD_RX || nic->give_types;
        queue->intake.hash_flag = nic->attributes.rss_types ? RTE_MBUF_F_RX_RSS_HASH : 0;
    }
    if (nic->attributes.rx_queues) {
        deal(nic, &core->departed);
        deal(nic, &core->members);
    }
    core->unicast_count = 0;
    for (int i = 0; i < NIC_UNICAST_ADDRESSES; i++) {
        if (!rte_is_zero_ether_addr(&nic->attributes.addresses[i]))
            core->unicast[core->unicast_count++] = mac_number(&nic->attributes.addresses[i]);
    }
}
