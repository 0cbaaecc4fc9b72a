/*
 * Messages and frames in a FIFO. A packet holds as many as are sent together, because the cost of
 * a FIFO is its cache lines:
 *
 *   | base header | record header | bytes, padded to 8 | record header | bytes | ...
 *
 * Neighbours with the same length and tag share one record header, which counts the repeats.
 * What is too long for one packet goes as a first piece, which gives the total, and next pieces.
 */
#pragma once

#include "core/base/copy.h"
#include "core/fifo/fifo.h"
#include "shfi/common.h"

enum {
    RECORD_MAX_BYTES = PACKET_MAX_BYTES - WIRE_END_base - WIRE_END_record,
    RECORD_MOST_REPEATS = 127,
    RECORD_TINY_BYTES = CACHE_LINE_BYTES - WIRE_END_base - WIRE_END_record,
};

struct record_writer {
    uint8_t *cursor; /* in the open packet */
    uint8_t *end;    /* the end of its room */
    uint8_t *packet; /* NULL, as are the two above, if no packet is open */
    size_t lead;
    uint8_t *scratch; /* where packets are built, in a burst that is streamed; or NULL */
    bool leads_in;
    struct producer *fifo;
    struct header header;
    uint64_t packets;
};

/* What is left of the packet that is being read. */
struct record_place {
    const uint8_t *cursor;
    const uint8_t *end;
    uint32_t repeats; /* still to come at the cursor, with this length and tag */
    uint32_t length;
    uint32_t tag;
};

struct record_reader {
    struct record_place place;
    uint64_t missing; /* of the message or frame that is arriving in pieces */
    uint64_t total;
    uint32_t lines; /* of the packet that is being read */
    bool broken;    /* the producer broke the format, and nothing more is read */
    struct consumer *fifo;
    uint64_t expected;   /* the job id and type, as in a header's first word */
    uint64_t checked;    /* the bits of it that must match */
    uint64_t first_word; /* of the packet that is being read */
    struct shfi_counters *counters;
    uint64_t packets;
};

/* Bytes [offset, offset + length) of a message or frame. */
struct record {
    const uint8_t *data;
    uint32_t length;
    uint32_t tag;
    uint32_t count; /* of whole ones alike, each record_stride() after the last */
    uint64_t offset;
    uint64_t total;
};

/* It holds only the address and length of a message, in memory that the reader has mapped. */
static inline bool record_is_reference(const struct record *record)
{
    return !record->count;
}

static __rte_always_inline void record_close_packet(struct record_writer *writer, uint64_t flags)
{
    uint8_t *packet = writer->packet;

    if (!packet)
        return;
    size_t bytes = writer->cursor - packet;
    struct header header = writer->header;

    set_record_packet_bytes(packet + WIRE_END_base, bytes);
    header.word[0] |= flags;
    header.word[1] |= bits_base_pkt_len(lines_for(bytes));
    if (unlikely(writer->scratch))
        producer_stream(writer->fifo, header, packet, bytes);
    else
        producer_append(writer->fifo, header, lines_for(bytes), bytes);
    writer->packet = writer->cursor = writer->end = NULL;
    writer->packets++;
}

static inline bool record_writer_is_idle(const struct record_writer *writer)
{
    return !writer->packet && writer->fifo->head == writer->fifo->published;
}

/*
 * Until record_end_long_bursts(), each burst begins with a line that holds nothing: a consumer that
 * waits keeps taking the line that it polls, and each store there would hold up all those behind
 * it. With a stage, which has room for a packet, the rest goes past the caches if it is long
 * enough. The writer is idle.
 */
enum {
    RECORD_LEAST_LONG_BURST = 256,
    RECORD_LEAST_STREAMED_BURST = 2048,
};

static inline void record_begin_long_bursts(struct record_writer *writer, size_t bytes,
                                            uint8_t *scratch)
{
    writer->leads_in = bytes >= RECORD_LEAST_LONG_BURST;
    writer->scratch = bytes >= RECORD_LEAST_STREAMED_BURST ? scratch : NULL;
}

static inline void record_end_long_bursts(struct record_writer *writer)
{
    writer->leads_in = false;
    writer->scratch = NULL;
}

static inline void record_lead_in(struct record_writer *writer)
{
    struct header header = writer->header;

    header.word[1] |= bits_base_pkt_len(1) | bits_base_status(STATUS_KILLED);
    producer_append(writer->fifo, header, 1, WIRE_END_base);
}

/* Starts a packet with room for a record of `length` bytes. */
static __rte_always_inline bool record_open_packet(struct record_writer *writer, size_t length)
{
    record_close_packet(writer, 0);
    uint32_t room = producer_room(writer->fifo, PACKET_MAX_LINES);
    bool leads_in = writer->leads_in && record_writer_is_idle(writer);

    if (unlikely(room < leads_in + lines_for(WIRE_END_base + WIRE_END_record + length)))
        return false;
    if (leads_in)
        record_lead_in(writer);
    room -= leads_in;
    writer->lead = unlikely(writer->scratch) ? 0 : producer_lead(writer->fifo, PACKET_MAX_LINES);
    writer->packet = unlikely(writer->scratch) ? writer->scratch : producer_next(writer->fifo);
    writer->cursor = writer->packet + WIRE_END_base;
    writer->end = writer->packet + RTE_MIN(room, (uint32_t)PACKET_MAX_LINES) * LINE_BYTES;
    return true;
}

/* Room for up to RECORD_MAX_BYTES, aligned to 8, or NULL if the FIFO is full. */
static __rte_always_inline uint8_t *
record_reserve(struct record_writer *writer, enum record_kind kind, uint32_t tag, size_t length)
{
    if (unlikely((size_t)(writer->end - writer->cursor) <
                 WIRE_END_record + record_stride(length)) &&
        !record_open_packet(writer, length))
        return NULL;
    uint8_t *at = writer->cursor;

    writer->cursor = at + WIRE_END_record + record_stride(length);
    fifo_store(at, bits_record_tag(tag) | bits_record_kind(kind) | bits_record_length(length));
    prefetch_for_write(at + writer->lead);
    return at + WIRE_END_record;
}

/* Room for repeat number `repeat`, from 1, of the whole record that was just reserved; or NULL. */
static __rte_always_inline uint8_t *record_reserve_repeat(struct record_writer *writer,
                                                          size_t length, unsigned repeat)
{
    uint8_t *at = writer->cursor;

    if (unlikely(at + record_stride(length) > writer->end || repeat > RECORD_MOST_REPEATS))
        return NULL;
    writer->cursor = at + record_stride(length);
    prefetch_for_write(at + writer->lead);
    return at;
}

/* In a ring so long that its lines have left the consumer's cache, long copies need no prefetching.
 */
enum {
    RECORD_COLD_RING_LINES = 8192,
    RECORD_LEAST_PLAIN_COPY = 512,
};

/* Copies into reserved room. */
static __rte_always_inline void record_fill(const struct record_writer *writer, uint8_t *room,
                                            const void *bytes, size_t length)
{
    if (length <= CACHE_LINE_BYTES || writer->scratch ||
        (length >= RECORD_LEAST_PLAIN_COPY && writer->fifo->lines >= RECORD_COLD_RING_LINES))
        copy_bytes(room, bytes, length);
    else
        copy_ahead(room, bytes, length, writer->lead, 0);
}

/* Says how many repeats followed the record whose room is `first`. */
static inline void record_end_repeats(uint8_t *first, unsigned repeats)
{
    if (repeats)
        set_record_repeats(first - WIRE_END_record, repeats);
}

/* Publishes all that was reserved, with `flags` in the last header's first word. */
static __rte_always_inline bool record_publish(struct record_writer *writer, uint64_t flags)
{
    record_close_packet(writer, flags);
    if (unlikely(writer->scratch))
        stream_fence();
    return producer_publish(writer->fifo);
}

/*
 * Publishes a record of up to RECORD_TINY_BYTES by itself, when the writer is idle. The
 * stores to its one cache line come together, so a consumer that is polling there takes it once.
 */
static __rte_always_inline bool record_send_tiny(struct record_writer *writer, uint64_t flags,
                                                 uint32_t tag, const void *data, size_t length)
{
    struct producer *fifo = writer->fifo;

    if (unlikely(!producer_room(fifo, 1)))
        return false;
    const uint32_t head = fifo->head;
    uint8_t *packet = producer_next(fifo);
    uint64_t first = writer->header.word[0] | flags;
    uint64_t second =
        writer->header.word[1] | bits_base_pkt_len(1) | fifo_polarity(fifo->lines, head);
    uint64_t word =
        bits_record_tag(tag) | bits_record_length(length) |
        bits_record_packet_bytes(WIRE_END_base + WIRE_END_record + record_stride(length));

    producer_disguise(fifo, head + 1);
    copy_bytes(packet + WIRE_END_base + WIRE_END_record, data, length);
    fifo_store(packet + WIRE_END_base, word);
    fifo_store(packet, first);
    fifo_make_valid(packet, second);
    prefetch_for_write(packet + producer_lead(fifo, 1));
    fifo->published = fifo->head = head + 1;
    writer->packets++;
    return true;
}

/* Room for the piece at `offset` of `total` bytes, whose length it chooses; or NULL. */
uint8_t *record_reserve_piece(struct record_writer *writer, uint32_t tag, uint64_t offset,
                              uint64_t total, size_t *length);

/* Reserves that piece, and fills it from the message. False if the FIFO is full. */
bool record_add_piece(struct record_writer *writer, uint32_t tag, const uint8_t *message,
                      uint64_t offset, uint64_t total, size_t *length);

/* True if every piece of `total` bytes could be reserved now. */
bool record_has_room(struct record_writer *writer, size_t total);

/* True if that many whole records, of that many bytes together, could be. The writer is idle. */
static inline bool record_has_room_for_many(struct record_writer *writer, unsigned count,
                                            size_t bytes)
{
    /* At worst, each has a packet of its own, with a lead-in. */
    uint32_t lines = lines_for(bytes) + 3 * count;

    return producer_room(writer->fifo, lines) >= lines;
}

bool record_refuse_packet(struct record_reader *reader, uint64_t first_word) __attribute__((cold));
bool record_take_piece(struct record_reader *reader, struct record *record);

/* Reads no more, since the producer broke the format. Returns false. */
bool record_give_up(struct record_reader *reader) __attribute__((cold));

static inline bool record_place_has_more(const struct record_place *place)
{
    return place->repeats || place->cursor < place->end;
}

/* True if there is a record to read. Whatever was read before may then be released. */
static __rte_always_inline bool record_is_waiting(struct record_reader *reader)
{
    struct header header;

    if (record_place_has_more(&reader->place))
        return true;
    consumer_advance(reader->fifo, reader->lines);
    reader->lines = 0;
    const uint8_t *packet = consumer_peek(reader->fifo, &header);

    if (packet && header.word[1] & bits_base_status(STATUS_KILLED)) {
        consumer_prefetch(reader->fifo, &header);
        consumer_advance(reader->fifo, 1);
        packet = consumer_peek(reader->fifo, &header);
    }
    if (!packet || unlikely(reader->broken))
        return false;
    uint64_t first = fifo_load(packet + WIRE_END_base);
    size_t bytes = record_packet_bytes(&first);

    consumer_prefetch(reader->fifo, &header);
    reader->lines = packet_lines(&header);
    if (unlikely((header.word[0] & reader->checked) != reader->expected ||
                 bytes < WIRE_END_base + WIRE_END_record || bytes > reader->lines * LINE_BYTES))
        return record_refuse_packet(reader, header.word[0]);
    reader->place = (struct record_place){.cursor = packet + WIRE_END_base, .end = packet + bytes};
    reader->first_word = header.word[0];
    reader->packets++;
    return true;
}

/* True if nothing more can be read for now. It changes nothing. */
static inline bool record_reader_is_drained(const struct record_reader *reader)
{
    struct consumer ahead = *reader->fifo;

    consumer_advance(&ahead, reader->lines);
    return reader->broken || (!record_place_has_more(&reader->place) && consumer_is_empty(&ahead));
}

static inline struct record record_take_run(struct record_place *place, uint32_t most)
{
    struct record run = {place->cursor, place->length, place->tag, RTE_MIN(place->repeats, most), 0,
                         place->length};

    place->cursor += run.count * record_stride(run.length);
    place->repeats -= run.count;
    return run;
}

/*
 * True if `place` is now at a run of whole records. If not, it is at a piece or at the end. `place`
 * is the reader's, or for a loop a copy that stays in registers and is stored at the end.
 */
static __rte_always_inline bool record_find_run(struct record_reader *reader,
                                                struct record_place *place)
{
    if (unlikely(place->repeats))
        return true;
    if (unlikely(place->cursor >= place->end)) {
        reader->place = *place;
        if (!record_is_waiting(reader))
            return false;
        *place = reader->place;
    }
    uint64_t word = fifo_load(place->cursor);
    struct record_place run = {place->cursor + WIRE_END_record, place->end,
                               record_repeats(&word) + 1, record_length(&word), record_tag(&word)};

    if (unlikely(record_kind(&word) != RECORD_WHOLE || reader->missing ||
                 run.end - run.cursor < (ptrdiff_t)(run.repeats * record_stride(run.length))))
        return false;
    *place = run;
    return true;
}

/* The next record and up to `most` - 1 repeats, in place, until the consumer is next released. */
static __rte_always_inline bool record_next(struct record_reader *reader,
                                            struct record_place *place, uint32_t most,
                                            struct record *record)
{
    if (likely(record_find_run(reader, place))) {
        *record = record_take_run(place, most);
        return true;
    }
    if (place->cursor >= place->end)
        return false;
    struct record piece; /* a copy, so the caller's stays in registers */

    reader->place = *place;
    bool sound = record_take_piece(reader, &piece);

    *record = piece;
    *place = reader->place;
    return sound;
}

/* A reader of IP packets takes every type of them. */
static inline struct record_reader record_reader(struct consumer *fifo, uint32_t job,
                                                 enum packet_type type,
                                                 struct shfi_counters *counters)
{
    unsigned variants = type == PACKET_IP ? IP_VARIANTS : 0;

    return (struct record_reader){.fifo = fifo,
                                  .expected = bits_base_job_id(job) | bits_base_header_type(type),
                                  .checked = bits_base_job_id(UINT32_MAX) |
                                             bits_base_header_type(~variants),
                                  .counters = counters};
}
