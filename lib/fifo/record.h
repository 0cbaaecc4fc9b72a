/*
 * Messages and frames in a FIFO. A packet holds as many as are sent together, because the cost of
 * a FIFO is its cache lines:
 *
 *   | base header | record header | bytes, padded to 8 | record header | bytes | ...
 *
 * What is too long for one packet goes as a first piece, which gives the total, and next pieces.
 */
#pragma once

#include "fifo/fifo.h"
#include "shfi/common.h"

enum {
    RECORD_MAX_BYTES = PACKET_MAX_BYTES - WIRE_END_base - WIRE_END_record
};

struct record_writer {
    uint8_t *cursor; /* the end of the open packet's last record */
    uint8_t *end;    /* the end of its room */
    uint8_t *packet; /* NULL, as are the two above, if no packet is open */
    struct producer *fifo;
    struct header header;
};

struct record_reader {
    const uint8_t *cursor;
    const uint8_t *end;
    uint64_t missing; /* of the message or frame that is arriving in pieces */
    uint64_t total;
    uint32_t lines; /* of the packet that is being read */
    bool broken;    /* the producer broke the format, and nothing more is read */
    struct consumer *fifo;
    uint64_t expected; /* the job id and type, as in a header's first word */
    struct shfi_counters *counters;
};

/* Bytes [offset, offset + length) of a message or frame. */
struct record {
    const uint8_t *data;
    uint32_t length;
    uint32_t tag;
    uint64_t offset;
    uint64_t total;
};

static inline void record_close_packet(struct record_writer *writer, uint64_t flags)
{
    uint8_t *packet = writer->packet;

    if (!packet)
        return;
    size_t bytes = writer->cursor - packet;
    struct header header = writer->header;

    set_record_packet_bytes(packet + WIRE_END_base, bytes);
    header.word[0] |= flags;
    header.word[1] |= bits_base_pkt_len(lines_for(bytes));
    producer_append(writer->fifo, header, lines_for(bytes), bytes);
    writer->packet = writer->cursor = writer->end = NULL;
}

/* Starts a packet with room for a record of `length` bytes. */
static inline bool record_open_packet(struct record_writer *writer, size_t length)
{
    record_close_packet(writer, 0);
    uint32_t room = producer_room(writer->fifo, PACKET_MAX_LINES);

    if (unlikely(room < lines_for(WIRE_END_base + WIRE_END_record + length)))
        return false;
    writer->packet = producer_next(writer->fifo);
    writer->cursor = writer->packet + WIRE_END_base;
    writer->end = writer->packet + RTE_MIN(room, (uint32_t)PACKET_MAX_LINES) * LINE_BYTES;
    return true;
}

/* Room for up to RECORD_MAX_BYTES, aligned to 8, or NULL if the FIFO is full. */
static __rte_always_inline uint8_t *
record_reserve(struct record_writer *writer, enum record_kind kind, uint32_t tag, size_t length)
{
    /* The end is aligned, so a record that fits before the padding is added fits after. */
    if (unlikely((size_t)(writer->end - writer->cursor) <
                 WIRE_END_record + RTE_ALIGN_CEIL(length, 8)) &&
        !record_open_packet(writer, length))
        return NULL;
    uint8_t *at = writer->cursor + (-(uintptr_t)writer->cursor & 7);
    uint64_t word = bits_record_tag(tag) | bits_record_kind(kind) | bits_record_length(length);

    writer->cursor = at + WIRE_END_record + length;
    memcpy(at, &word, sizeof word);
    return at + WIRE_END_record;
}

/* Publishes all that was reserved, with `flags` in the last header's first word. */
static inline bool record_publish(struct record_writer *writer, uint64_t flags)
{
    record_close_packet(writer, flags);
    return producer_publish(writer->fifo);
}

/* Room for the piece at `offset` of `total` bytes, whose length it chooses; or NULL. */
uint8_t *record_reserve_piece(struct record_writer *writer, uint32_t tag, uint64_t offset,
                              uint64_t total, size_t *length);

/* True if every piece of `total` bytes could be reserved now. */
bool record_has_room(struct record_writer *writer, size_t total);

bool record_next_packet(struct record_reader *reader);
bool record_take_piece(struct record_reader *reader, enum record_kind kind, struct record *record);

/* True if there is a record to read. Whatever was read before may then be released. */
static inline bool record_is_waiting(struct record_reader *reader)
{
    if (reader->cursor < reader->end)
        return true;
    consumer_advance(reader->fifo, reader->lines);
    reader->lines = 0;
    return !consumer_is_empty(reader->fifo) && record_next_packet(reader);
}

/* True if nothing more can be read for now. It changes nothing. */
static inline bool record_reader_is_drained(const struct record_reader *reader)
{
    struct consumer ahead = *reader->fifo;

    consumer_advance(&ahead, reader->lines);
    return reader->broken || (reader->cursor >= reader->end && consumer_is_empty(&ahead));
}

/* The next record, in place, until the consumer is next released. */
static __rte_always_inline bool record_next(struct record_reader *reader, struct record *record)
{
    if (!record_is_waiting(reader))
        return false;
    uint64_t word = fifo_load(reader->cursor);
    uint32_t length = record_length(&word);
    const uint8_t *data = reader->cursor + WIRE_END_record;

    *record = (struct record){data, length, record_tag(&word), 0, length};
    reader->cursor = data + RTE_ALIGN_CEIL(length, 8);
    if (likely(record_kind(&word) == RECORD_WHOLE && !reader->missing &&
               reader->end - data >= (ptrdiff_t)length))
        return true;

    /* Through a copy, so that the caller's record can stay in registers. */
    struct record piece = *record;
    bool sound = record_take_piece(reader, record_kind(&word), &piece);

    *record = piece;
    return sound;
}

static inline struct record_reader record_reader(struct consumer *fifo, uint32_t job,
                                                 enum packet_type type,
                                                 struct shfi_counters *counters)
{
    return (struct record_reader){.fifo = fifo,
                                  .expected = bits_base_job_id(job) | bits_base_header_type(type),
                                  .counters = counters};
}
