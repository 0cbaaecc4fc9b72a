/*
 * Records: how messages and Ethernet frames are packed into a FIFO's packets. One packet holds as
 * many records as are sent together, because the cost of a FIFO is the cache lines that it moves:
 *
 *   | base header | record header | bytes, padded to 8 | record header | bytes | ...
 *
 * Consecutive records with the same length and tag share one record header, which counts the
 * repeats. Such a sequence is called a run. A message that is too long for one packet is split into
 * a first piece, which starts with the total length, and next pieces.
 */
#pragma once

#include "core/base/copy.h"
#include "core/fifo/fifo.h"
#include "shfi/common.h"

enum {
    RECORD_MAX_BYTES = PACKET_MAX_BYTES - WIRE_END_base - WIRE_END_record,
    RECORD_MOST_REPEATS = 127, /* after the first record of a run */
    RECORD_TINY_BYTES = CACHE_LINE_BYTES - WIRE_END_base - WIRE_END_record,
};

/*
 * The sending side. Records go into an open packet, which is appended to the FIFO when it is
 * closed.
 */
struct record_writer {
    uint8_t *cursor;  /* where the next record goes in the open packet */
    uint8_t *end;     /* the end of the open packet's room */
    uint8_t *packet;  /* NULL, as are the two above, if no packet is open */
    size_t lead;      /* how many bytes ahead of the cursor to prefetch */
    uint8_t *scratch; /* where packets are built for non-temporal stores; or NULL */
    bool leads_in;    /* each burst starts with an empty packet: see record_lead_in() */
    struct producer *fifo;
    struct header header; /* the template for each packet's base header */
    uint64_t packets;     /* a count of those written */
};

/* The reader's position in the packet that it is reading. */
struct record_place {
    const uint8_t *cursor;
    const uint8_t *end;
    uint32_t repeats; /* still to come at the cursor, with this length and tag */
    uint32_t length;
    uint32_t tag;
};

/* The receiving side, which checks all that the producer wrote. record_reader() makes one. */
struct record_reader {
    struct record_place place;
    uint64_t missing; /* the bytes still to come of a message that is arriving in pieces */
    uint64_t total;   /* the whole length of that message */
    uint32_t lines;   /* of the packet that is being read */
    bool broken;      /* the producer broke the format, and nothing more is read */
    struct consumer *fifo;
    uint64_t expected;   /* the job id and type, as in a header's first word */
    uint64_t checked;    /* the bits of it that must match */
    uint64_t first_word; /* of the packet that is being read */
    struct shfi_counters *counters;
    uint64_t packets;
};

/*
 * What the reader returns: bytes [offset, offset + length) of a message or frame of `total` bytes.
 */
struct record {
    const uint8_t *data;
    uint32_t length;
    uint32_t tag;
    uint32_t count; /* the records in the run, record_stride() apart; 0 for a reference */
    uint64_t offset;
    uint64_t total;
};

/*
 * True if the record is a reference: it holds only the address and length of a message, which lies
 * in memory of the sender's that the reader has mapped.
 */
static inline bool record_is_reference(const struct record *record)
{
    return !record->count;
}

/*
 * Appends the open packet, if there is one, to the FIFO, with `flags` in its header's first word.
 */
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

/* True if no packet is open, and all that was appended has been published. */
static inline bool record_writer_is_idle(const struct record_writer *writer)
{
    return !writer->packet && writer->fifo->head == writer->fifo->published;
}

/* The sizes in bytes from which a burst gets a lead-in, and from which it is streamed. */
enum {
    RECORD_LEAST_LONG_BURST = 256,
    RECORD_LEAST_STREAMED_BURST = 2048,
};

/*
 * Chooses how to write bursts of about `bytes` bytes, until record_end_long_bursts(). Long ones get
 * a lead-in. Still longer ones are built in `scratch`, and streamed into the ring with non-temporal
 * stores. `scratch` has room for one packet, or is NULL for no streaming. The writer must be idle.
 */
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

/*
 * Starts a burst with a one-line packet that holds nothing. A waiting consumer keeps pulling the
 * line that it polls into its own cache, so each store to that line would delay all the stores
 * behind it. With a lead-in, that line is written only when the burst is published.
 */
static inline void record_lead_in(struct record_writer *writer)
{
    struct header header = writer->header;

    header.word[1] |= bits_base_pkt_len(1) | bits_base_status(STATUS_KILLED);
    producer_append(writer->fifo, header, 1, WIRE_END_base);
}

/*
 * Closes the open packet, and opens one with room for a record of `length` bytes. False if the FIFO
 * is full.
 */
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

/*
 * Reserves a record of up to RECORD_MAX_BYTES. Returns where to write its data, aligned to 8, or
 * NULL if the FIFO is full.
 */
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

/*
 * Reserves repeat number `repeat`, counted from 1, of the whole record that was just reserved.
 * Returns NULL if the packet or the run is full. Finish the run with record_end_repeats().
 */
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

/*
 * In a ring so long that its lines have left the consumer's cache before they are reused, long
 * copies need no prefetching.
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

/* Ends a run, by storing its number of repeats. `first` is what record_reserve() returned. */
static inline void record_end_repeats(uint8_t *first, unsigned repeats)
{
    if (repeats)
        set_record_repeats(first - WIRE_END_record, repeats);
}

/*
 * Publishes all that was reserved, with `flags` in the first word of the last packet's header.
 * Returns false if there was nothing to publish.
 */
static __rte_always_inline bool record_publish(struct record_writer *writer, uint64_t flags)
{
    record_close_packet(writer, flags);
    if (unlikely(writer->scratch))
        stream_fence();
    return producer_publish(writer->fifo);
}

/*
 * Writes and publishes one record of up to RECORD_TINY_BYTES. The writer must be idle. The stores
 * to the packet's one cache line are made together, so that a consumer that is polling there
 * fetches it only once. Returns false if the FIFO is full.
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

/*
 * Reserves the piece that starts at `offset` in a message of `total` bytes, and sets *length to the
 * size of that piece. Returns where to write it, or NULL if the FIFO is full.
 */
uint8_t *record_reserve_piece(struct record_writer *writer, uint32_t tag, uint64_t offset,
                              uint64_t total, size_t *length);

/*
 * Reserves a piece as record_reserve_piece() does, and fills it from the message. False if the FIFO
 * is full.
 */
bool record_add_piece(struct record_writer *writer, uint32_t tag, const uint8_t *message,
                      uint64_t offset, uint64_t total, size_t *length);

/* True if every piece of `total` bytes could be reserved now. */
bool record_has_room(struct record_writer *writer, size_t total);

/*
 * True if `count` whole records, of `bytes` bytes in all, could be reserved now. The writer must be
 * idle.
 */
static inline bool record_has_room_for_many(struct record_writer *writer, unsigned count,
                                            size_t bytes)
{
    /* At worst, each has a packet of its own, with a lead-in. */
    uint32_t lines = lines_for(bytes) + 3 * count;

    return producer_room(writer->fifo, lines) >= lines;
}

/*
 * Deals with a packet whose header is wrong. One of another job is counted and skipped, and any
 * other breaks the reader. Returns false.
 */
bool record_refuse_packet(struct record_reader *reader, uint64_t first_word) __attribute__((cold));

/* The slow path of record_next(): reads a piece or a reference. False if it is malformed. */
bool record_take_piece(struct record_reader *reader, struct record *record);

/* Counts a malformed packet and stops reading this FIFO for good. Returns false. */
bool record_mark_broken(struct record_reader *reader) __attribute__((cold));

static inline bool record_place_has_more(const struct record_place *place)
{
    return place->repeats || place->cursor < place->end;
}

/*
 * True if there is a record to read. If the current packet is finished, this moves on to the next,
 * so the records that were read before may then be released.
 */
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

/* Takes up to `most` records from the run that record_find_run() has found. */
static inline struct record record_take_run(struct record_place *place, uint32_t most)
{
    struct record run = {place->cursor, place->length, place->tag, RTE_MIN(place->repeats, most), 0,
                         place->length};

    place->cursor += run.count * record_stride(run.length);
    place->repeats -= run.count;
    return run;
}

/*
 * Moves `place` to the next run of whole records, and returns true if there is one. If not, `place`
 * is at a piece, at a reference or at the end. `place` is either the reader's own, or a copy that a
 * loop keeps in registers and stores back when it ends.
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

/*
 * Reads the next record, with up to `most` - 1 of its repeats. Returns false if there is none. The
 * data stays in the ring, and is valid until the consumer next releases space.
 */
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

/* Returns a reader for packets of one job and type. PACKET_IP accepts all the IP variants too. */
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
