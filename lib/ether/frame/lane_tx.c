#include "ether/frame/lane_tx.h"

#include "ether/frame/spent.h"

struct outlet *outlet_open(struct channel *channel, unsigned lane)
{
    struct outlet *outlet = aligned_alloc(LINE_BYTES, RTE_ALIGN_CEIL(sizeof *outlet, LINE_BYTES));

    if (!outlet)
        return NULL;
    *outlet = (struct outlet){
        .writer = {.fifo = &outlet->fifo, .header = channel_header(channel, PACKET_IP)},
        .channel = channel,
        .lane = lane};
    set_base_job_id(&outlet->writer.header, JOB_ID_IP);
    if (lane_produce(channel, lane, &outlet->memory, &outlet->fifo)) {
        free(outlet);
        return NULL;
    }
    outlet->distance = lane_distance(&outlet->memory, true);
    return outlet;
}

void outlet_close(struct outlet *outlet)
{
    memory_unmap(&outlet->memory);
    free(outlet);
}

bool frame_can_be_carried(const struct rte_mbuf *frame)
{
    const uint32_t claimed = frame->pkt_len;
    uint64_t bytes = 0;

    for (const struct rte_mbuf *segment = frame; segment; segment = segment->next)
        bytes += segment->data_len;
    return bytes == claimed && bytes > 0 && bytes <= FRAME_MAX_BYTES;
}

/* What is left of a patched frame. */
struct source {
    const uint8_t *bytes;
    size_t length;
    const struct rte_mbuf *next;
    size_t to_skip; /* of the segments to come */
};

static void gather(const struct record_writer *writer, uint8_t *room, size_t length,
                   struct source *source)
{
    while (length) {
        size_t piece = RTE_MIN(length, source->length);

        record_fill(writer, room, source->bytes, piece);
        room += piece;
        length -= piece;
        source->bytes += piece;
        source->length -= piece;
        if (length) {
            const struct rte_mbuf *segment = source->next;
            size_t skipped = RTE_MIN(source->to_skip, (size_t)segment->data_len);

            *source = (struct source){rte_pktmbuf_mtod_offset(segment, const uint8_t *, skipped),
                                      segment->data_len - skipped, segment->next,
                                      source->to_skip - skipped};
        }
    }
}

bool outlet_add(struct outlet *outlet, const struct rte_mbuf *frame, const struct patch *patch,
                uint32_t hash)
{
    const size_t total = frame->pkt_len + patch->length - patch->replaces;
    struct source source = {patch->bytes, patch->length, frame, patch->replaces};

    if (!record_has_room(&outlet->writer, total))
        return false;
    for (size_t offset = 0, length; offset < total; offset += length) {
        uint8_t *room = record_reserve_piece(&outlet->writer, hash, offset, total, &length);

        gather(&outlet->writer, room, length, &source);
    }
    return true;
}

static __rte_always_inline unsigned send_runs(struct outlet *outlet, struct rte_mbuf **frames,
                                              const uint32_t *hashes, unsigned count,
                                              uint32_t longest, uint64_t *bytes)
{
    struct record_writer writer = outlet->writer; /* a copy, which the frames cannot alias */
    struct rte_mempool *pool = frames[0]->pool;
    uint64_t sent = 0;
    unsigned taken = 0;

    if (!frame_is_plain(frames[0], longest))
        return 0;
    outlet_begin(outlet, &writer, (size_t)count * frames[0]->data_len, true);
    while (taken < count && likely(frame_is_plain(frames[taken], longest))) {
        const uint32_t length = frames[taken]->data_len;
        const uint32_t hash = hashes ? hashes[taken] : FRAME_NO_HASH;
        uint8_t *first = record_reserve(&writer, RECORD_WHOLE, hash, length);
        uint8_t *room = first;
        unsigned repeats = 0;

        if (unlikely(!first))
            break;
        do {
            if (unlikely(!mbuf_is_plainly_from(frames[taken], pool)))
                pool = NULL;
            record_fill(&writer, room, rte_pktmbuf_mtod(frames[taken], const void *), length);
        } while (++taken < count && frames[taken]->data_len == length &&
                 (!hashes || hashes[taken] == hash) && frame_is_plain(frames[taken], longest) &&
                 (room = record_reserve_repeat(&writer, length, repeats + 1)) && ++repeats);
        record_end_repeats(first, repeats);
        sent += (repeats + 1) * length;
        outlet_go_on(&writer);
    }
    *bytes += sent;
    distance_note(&outlet->distance, sent);
    record_publish(&writer, 0);
    record_end_long_bursts(&writer);
    outlet->writer = writer;
    if (likely(pool))
        rte_mempool_put_bulk(pool, (void **)frames, taken);
    else
        rte_pktmbuf_free_bulk(frames, taken);
    return taken;
}

unsigned outlet_send_plain(struct outlet *outlet, struct rte_mbuf **frames, const uint32_t *hashes,
                           unsigned count, uint32_t longest, uint64_t *bytes)
{
    return hashes ? send_runs(outlet, frames, hashes, count, longest, bytes)
                  : send_runs(outlet, frames, NULL, count, longest, bytes);
}
