#include "ether/frame/lane_tx.h"

#include "ether/frame/free_batch.h"

struct lane_tx *lane_tx_open(struct channel *channel, unsigned lane)
{
    struct lane_tx *tx = aligned_alloc(LINE_BYTES, RTE_ALIGN_CEIL(sizeof *tx, LINE_BYTES));

    if (!tx)
        return NULL;
    *tx = (struct lane_tx){
        .writer = {.fifo = &tx->fifo, .header = channel_header(channel, PACKET_IP)},
        .channel = channel,
        .lane = lane};
    set_base_job_id(&tx->writer.header, JOB_ID_IP);
    if (lane_produce(channel, lane, &tx->memory, &tx->fifo)) {
        free(tx);
        return NULL;
    }
    tx->distance = lane_distance(&tx->memory, true);
    return tx;
}

void lane_tx_close(struct lane_tx *tx)
{
    memory_unmap(&tx->memory);
    free(tx);
}

bool frame_length_is_valid(const struct rte_mbuf *frame)
{
    const uint32_t claimed = frame->pkt_len;
    uint64_t bytes = 0;

    for (const struct rte_mbuf *segment = frame; segment; segment = segment->next)
        bytes += segment->data_len;
    return bytes == claimed && bytes > 0 && bytes <= FRAME_MAX_BYTES;
}

/* The bytes of a frame that are still to be copied: its rewritten headers, then its segments. */
struct gather_cursor {
    const uint8_t *bytes;
    size_t length;
    const struct rte_mbuf *next;
    size_t to_skip; /* bytes of the coming segments that the rewritten headers replace */
};

static void gather_bytes(const struct record_writer *writer, uint8_t *room, size_t length,
                         struct gather_cursor *from)
{
    while (length) {
        size_t piece = RTE_MIN(length, from->length);

        record_fill(writer, room, from->bytes, piece);
        room += piece;
        length -= piece;
        from->bytes += piece;
        from->length -= piece;
        if (length) {
            const struct rte_mbuf *segment = from->next;
            size_t skipped = RTE_MIN(from->to_skip, (size_t)segment->data_len);

            *from = (struct gather_cursor){
                rte_pktmbuf_mtod_offset(segment, const uint8_t *, skipped),
                segment->data_len - skipped, segment->next, from->to_skip - skipped};
        }
    }
}

bool lane_tx_add(struct lane_tx *tx, const struct rte_mbuf *frame, const struct tx_headers *headers,
                 uint32_t hash)
{
    const size_t total = frame->pkt_len + headers->length - headers->replaces;
    struct gather_cursor from = {headers->bytes, headers->length, frame, headers->replaces};

    if (!record_has_room(&tx->writer, total))
        return false;
    for (size_t offset = 0, length; offset < total; offset += length) {
        uint8_t *room = record_reserve_piece(&tx->writer, hash, offset, total, &length);

        gather_bytes(&tx->writer, room, length, &from);
    }
    return true;
}

/*
 * The body of lane_tx_send_plain(), inlined with and without hashes. Consecutive frames of one
 * length and hash form a run, which shares one record header.
 */
static __rte_always_inline unsigned send_runs(struct lane_tx *tx, struct rte_mbuf **frames,
                                              const uint32_t *hashes, unsigned count,
                                              uint32_t longest, uint64_t *bytes)
{
    struct record_writer writer = tx->writer; /* a copy, which the frames cannot alias */
    struct rte_mempool *pool = frames[0]->pool;
    uint64_t sent = 0;
    unsigned taken = 0;

    if (!frame_is_plain(frames[0], longest))
        return 0;
    lane_tx_begin_burst(tx, &writer, (size_t)count * frames[0]->data_len, true);
    while (taken < count && likely(frame_is_plain(frames[taken], longest))) {
        const uint32_t length = frames[taken]->data_len;
        const uint32_t hash = hashes ? hashes[taken] : FRAME_NO_HASH;
        uint8_t *first = record_reserve(&writer, RECORD_WHOLE, hash, length);
        uint8_t *room = first;
        unsigned repeats = 0;

        if (unlikely(!first))
            break;
        do {
            if (unlikely(!mbuf_can_fast_free(frames[taken], pool)))
                pool = NULL;
            record_fill(&writer, room, rte_pktmbuf_mtod(frames[taken], const void *), length);
        } while (++taken < count && frames[taken]->data_len == length &&
                 (!hashes || hashes[taken] == hash) && frame_is_plain(frames[taken], longest) &&
                 (room = record_reserve_repeat(&writer, length, repeats + 1)) && ++repeats);
        record_end_repeats(first, repeats);
        sent += (repeats + 1) * length;
        lane_tx_publish_if_long(&writer);
    }
    *bytes += sent;
    distance_note(&tx->distance, sent);
    record_publish(&writer, 0);
    record_end_long_bursts(&writer);
    tx->writer = writer;
    /* `pool` is NULL if any mbuf was shared, indirect or from another pool. */
    if (likely(pool))
        rte_mempool_put_bulk(pool, (void **)frames, taken);
    else
        rte_pktmbuf_free_bulk(frames, taken);
    return taken;
}

unsigned lane_tx_send_plain(struct lane_tx *tx, struct rte_mbuf **frames, const uint32_t *hashes,
                            unsigned count, uint32_t longest, uint64_t *bytes)
{
    return hashes ? send_runs(tx, frames, hashes, count, longest, bytes)
                  : send_runs(tx, frames, NULL, count, longest, bytes);
}
