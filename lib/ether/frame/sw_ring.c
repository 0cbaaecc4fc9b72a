#include "ether/frame/sw_ring.h"

#include "core/base/error.h"
#include "ether/frame/free_batch.h"

int sw_ring_resize(struct sw_ring *ring, unsigned max_mbufs)
{
    uint32_t size = rte_align32pow2(max_mbufs);
    struct sw_ring_entry *entries = calloc(size, sizeof *entries);

    if (!entries)
        return fail_no_memory();
    free(ring->entries);
    *ring = (struct sw_ring){.entries = entries, .mask = size - 1, .max_mbufs = max_mbufs};
    return 0;
}

void sw_ring_free(struct sw_ring *ring)
{
    free(ring->entries);
    *ring = (struct sw_ring){0};
}

static bool is_consumed_past(uint32_t consumed, uint32_t position)
{
    return (int32_t)(consumed - position) > 0;
}

bool sw_ring_can_send(const struct sw_ring *ring, struct lane_tx *lane_tx,
                      const struct pool_area *area, const struct rte_mbuf *frame)
{
    const unsigned claimed = frame->nb_segs;
    unsigned segments = 0;

    for (const struct rte_mbuf *segment = frame; segment; segment = segment->next, segments++) {
        if (segment->pool != area->pool || !RTE_MBUF_DIRECT(segment))
            return false;
    }
    if (unlikely(lane_tx->spilled) &&
        is_consumed_past(producer_consumed(&lane_tx->fifo), lane_tx->spilled_until))
        lane_tx->spilled = 0;
    return !lane_tx->spilled && segments == claimed && segments <= ring->max_mbufs &&
           segments <= RECORD_MAX_BYTES / WIRE_END_descriptor;
}

static bool ring_has_room(const struct sw_ring *ring, const struct rte_mbuf *frame)
{
    return ring->mbufs + frame->nb_segs <= ring->max_mbufs &&
           ring->bytes + frame->pkt_len <= SW_RING_MAX_BYTES;
}

bool sw_ring_make_room(struct sw_ring *ring, const struct rte_mbuf *frame)
{
    return likely(ring_has_room(ring, frame)) ||
           (sw_ring_reclaim(ring, UINT32_MAX) && ring_has_room(ring, frame));
}

static uint64_t make_descriptor(unsigned area, size_t offset, size_t length)
{
    return bits_descriptor_area(area) | bits_descriptor_offset(offset) |
           bits_descriptor_length(length);
}

bool sw_ring_send(struct sw_ring *ring, struct lane_tx *lane_tx, const struct pool_area *area,
                  struct rte_mbuf *frame, uint32_t hash)
{
    /* Stop streaming: a descriptor must be written in place, where a recall can rewrite it. */
    if (unlikely(lane_tx->writer.scratch)) {
        record_publish(&lane_tx->writer, 0);
        record_end_long_bursts(&lane_tx->writer);
    }
    lane_tx_set_variant(lane_tx, IP_DESCRIPTORS);
    uint8_t *at =
        record_reserve(&lane_tx->writer, RECORD_WHOLE, hash, frame->nb_segs * WIRE_END_descriptor);

    if (unlikely(!at))
        return false;
    ring->entries[ring->head++ & ring->mask] = (struct sw_ring_entry){
        frame, rte_pktmbuf_mtod(frame, void *), lane_tx, at, lane_tx->fifo.head, frame->pkt_len};
    ring->mbufs += frame->nb_segs;
    ring->bytes += frame->pkt_len;
    for (const struct rte_mbuf *segment = frame; segment; segment = segment->next) {
        fifo_store(at,
                   make_descriptor(area->number, rte_pktmbuf_mtod(segment, uintptr_t) - area->base,
                                   segment->data_len));
        at += WIRE_END_descriptor;
    }
    return true;
}

static struct rte_mbuf *pop_oldest(struct sw_ring *ring)
{
    const struct sw_ring_entry *entry = &ring->entries[ring->tail++ & ring->mask];

    ring->mbufs -= entry->frame->nb_segs;
    ring->bytes -= entry->bytes;
    return entry->frame;
}

/* How many frames, from the oldest on and up to `most`, their receivers have finished with. */
static unsigned count_received(const struct sw_ring *ring, unsigned most)
{
    const struct lane_tx *lane_tx = NULL;
    uint32_t consumed = 0;
    unsigned count = 0;

    for (; ring->tail + count != ring->head && count < most; count++) {
        const struct sw_ring_entry *entry = &ring->entries[(ring->tail + count) & ring->mask];

        if (entry->lane_tx != lane_tx)
            consumed = producer_consumed(&(lane_tx = entry->lane_tx)->fifo);
        if (!is_consumed_past(consumed, entry->position))
            break;
    }
    return count;
}

/*
 * Prefetches the cache lines that will be written when the mbuf is freed and reused. The receiver's
 * core holds them: it read the data, and its hardware prefetcher took the mbuf's fields too.
 */
static inline void prefetch_mbuf(const struct sw_ring_entry *entry)
{
    prefetch_for_write(entry->frame);
    prefetch_for_write((uint8_t *)entry->frame + CACHE_LINE_BYTES);
    prefetch_for_write(entry->start);
}

unsigned sw_ring_reclaim(struct sw_ring *ring, unsigned most)
{
    enum {
        FETCH_AHEAD = 8
    };
    const unsigned count = count_received(ring, most);
    const uint32_t end = ring->tail + count;
    struct free_batch to_free;

    free_batch_init(&to_free);
    ring->head_at_reclaim = ring->head;
    for (uint32_t fetched = ring->tail; ring->tail != end;
         free_batch_add(&to_free, pop_oldest(ring))) {
        while (fetched != end && fetched - ring->tail < FETCH_AHEAD)
            prefetch_mbuf(&ring->entries[fetched++ & ring->mask]);
    }
    free_batch_flush(&to_free);
    return count;
}

/*
 * Copies a frame to the spill buffer, and points its descriptors there. If a copy fails, the
 * descriptors get an invalid area, which the receiver refuses, and this returns false.
 */
static bool spill_frame(const struct sw_ring_entry *entry)
{
    struct lane_tx *lane_tx = entry->lane_tx;
    uint8_t *at = entry->descriptors;
    bool kept = true;

    for (const struct rte_mbuf *segment = entry->frame; segment; segment = segment->next) {
        kept = kept && lane_spill(lane_tx->channel, lane_tx->lane, lane_tx->spilled,
                                  rte_pktmbuf_mtod(segment, const void *), segment->data_len);
        /*
         * Pairs with was_recalled() in lane_rx.c: the receiver either sees this store, or has
         * copied the segment intact.
         */
        atomic_store((_Atomic uint64_t *)at, make_descriptor(kept ? AREA_SPILL : AREAS,
                                                             lane_tx->spilled, segment->data_len));
        at += WIRE_END_descriptor;
        lane_tx->spilled += segment->data_len;
    }
    lane_tx->spilled_until = entry->position;
    atomic_thread_fence(memory_order_release);
    return kept;
}

unsigned sw_ring_recall(struct sw_ring *ring)
{
    unsigned lost = 0;

    while (ring->tail != ring->head) {
        const struct sw_ring_entry *entry = &ring->entries[ring->tail & ring->mask];

        if (!is_consumed_past(producer_consumed(&entry->lane_tx->fifo), entry->position))
            lost += !spill_frame(entry);
        rte_pktmbuf_free(pop_oldest(ring));
    }
    return lost;
}
