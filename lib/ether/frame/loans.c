#include "ether/frame/loans.h"

#include "core/base/error.h"
#include "ether/frame/spent.h"

int loans_resize(struct loans *loans, unsigned most_mbufs)
{
    uint32_t entries = rte_align32pow2(most_mbufs);
    struct loan *ring = calloc(entries, sizeof *ring);

    if (!ring)
        return fail_no_memory();
    free(loans->ring);
    *loans = (struct loans){.ring = ring, .mask = entries - 1, .most_mbufs = most_mbufs};
    return 0;
}

void loans_free(struct loans *loans)
{
    free(loans->ring);
    *loans = (struct loans){0};
}

static bool has_passed(uint32_t consumed, uint32_t position)
{
    return (int32_t)(consumed - position) > 0;
}

bool loans_allow(const struct loans *loans, struct outlet *outlet, const struct area *area,
                 const struct rte_mbuf *frame)
{
    const unsigned claimed = frame->nb_segs;
    unsigned segments = 0;

    for (const struct rte_mbuf *segment = frame; segment; segment = segment->next, segments++) {
        if (segment->pool != area->pool || !RTE_MBUF_DIRECT(segment))
            return false;
    }
    if (unlikely(outlet->spilled) &&
        has_passed(producer_consumed(&outlet->fifo), outlet->spilled_until))
        outlet->spilled = 0;
    return !outlet->spilled && segments == claimed && segments <= loans->most_mbufs &&
           segments <= RECORD_MAX_BYTES / WIRE_END_descriptor;
}

static bool has_room(const struct loans *loans, const struct rte_mbuf *frame)
{
    return loans->mbufs + frame->nb_segs <= loans->most_mbufs &&
           loans->bytes + frame->pkt_len <= LOANS_MOST_BYTES;
}

bool loans_make_room(struct loans *loans, const struct rte_mbuf *frame)
{
    return likely(has_room(loans, frame)) ||
           (loans_reclaim(loans, UINT32_MAX) && has_room(loans, frame));
}

static uint64_t describe(unsigned area, size_t offset, size_t length)
{
    return bits_descriptor_area(area) | bits_descriptor_offset(offset) |
           bits_descriptor_length(length);
}

bool loans_lend(struct loans *loans, struct outlet *outlet, const struct area *area,
                struct rte_mbuf *frame, uint32_t hash)
{
    if (unlikely(outlet->writer.scratch)) /* a descriptor is written where it can be rewritten */
    {
        record_publish(&outlet->writer, 0);
        record_end_long_bursts(&outlet->writer);
    }
    outlet_choose(outlet, IP_DESCRIPTORS);
    uint8_t *at =
        record_reserve(&outlet->writer, RECORD_WHOLE, hash, frame->nb_segs * WIRE_END_descriptor);

    if (unlikely(!at))
        return false;
    loans->ring[loans->head++ & loans->mask] = (struct loan){
        frame, rte_pktmbuf_mtod(frame, void *), outlet, at, outlet->fifo.head, frame->pkt_len};
    loans->mbufs += frame->nb_segs;
    loans->bytes += frame->pkt_len;
    for (const struct rte_mbuf *segment = frame; segment; segment = segment->next) {
        fifo_store(at, describe(area->number, rte_pktmbuf_mtod(segment, uintptr_t) - area->base,
                                segment->data_len));
        at += WIRE_END_descriptor;
    }
    return true;
}

static struct rte_mbuf *end_oldest(struct loans *loans)
{
    const struct loan *loan = &loans->ring[loans->tail++ & loans->mask];

    loans->mbufs -= loan->frame->nb_segs;
    loans->bytes -= loan->bytes;
    return loan->frame;
}

/* How many of the oldest have been received. */
static unsigned count_received(const struct loans *loans, unsigned most)
{
    const struct outlet *outlet = NULL;
    uint32_t consumed = 0;
    unsigned count = 0;

    for (; loans->tail + count != loans->head && count < most; count++) {
        const struct loan *loan = &loans->ring[(loans->tail + count) & loans->mask];

        if (loan->outlet != outlet)
            consumed = producer_consumed(&(outlet = loan->outlet)->fifo);
        if (!has_passed(consumed, loan->position))
            break;
    }
    return count;
}

/* The receiver has the lines that are written next: its prefetcher takes the mbuf's too. */
static inline void fetch_back(const struct loan *loan)
{
    prefetch_for_write(loan->frame);
    prefetch_for_write((uint8_t *)loan->frame + CACHE_LINE_BYTES);
    prefetch_for_write(loan->start);
}

unsigned loans_reclaim(struct loans *loans, unsigned most)
{
    enum {
        FETCH_AHEAD = 8
    };
    const unsigned count = count_received(loans, most);
    const uint32_t end = loans->tail + count;
    struct spent_mbufs spent;

    spent_init(&spent);
    loans->head_at_reclaim = loans->head;
    for (uint32_t fetched = loans->tail; loans->tail != end; spent_add(&spent, end_oldest(loans))) {
        while (fetched != end && fetched - loans->tail < FETCH_AHEAD)
            fetch_back(&loans->ring[fetched++ & loans->mask]);
    }
    spent_free(&spent);
    return count;
}

static bool spill(const struct loan *loan)
{
    struct outlet *outlet = loan->outlet;
    uint8_t *at = loan->descriptors;
    bool kept = true;

    for (const struct rte_mbuf *segment = loan->frame; segment; segment = segment->next) {
        kept = kept && lane_spill(outlet->channel, outlet->lane, outlet->spilled,
                                  rte_pktmbuf_mtod(segment, const void *), segment->data_len);
        /* Pairs with the second reading in inlet.c: it sees this, or it copied the frame intact. */
        atomic_store((_Atomic uint64_t *)at,
                     describe(kept ? AREA_SPILL : AREAS, outlet->spilled, segment->data_len));
        at += WIRE_END_descriptor;
        outlet->spilled += segment->data_len;
    }
    outlet->spilled_until = loan->position;
    atomic_thread_fence(memory_order_release);
    return kept;
}

unsigned loans_recall(struct loans *loans)
{
    unsigned lost = 0;

    while (loans->tail != loans->head) {
        const struct loan *loan = &loans->ring[loans->tail & loans->mask];

        if (!has_passed(producer_consumed(&loan->outlet->fifo), loan->position))
            lost += !spill(loan);
        rte_pktmbuf_free(end_oldest(loans));
    }
    return lost;
}
