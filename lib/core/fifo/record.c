#include "core/fifo/record.h"

uint8_t *record_reserve_piece(struct record_writer *writer, uint32_t tag, uint64_t offset,
                              uint64_t total, size_t *length)
{
    if (offset || total <= RECORD_MAX_BYTES) {
        *length = RTE_MIN(total - offset, (uint64_t)RECORD_MAX_BYTES);
        return record_reserve(writer, offset ? RECORD_NEXT : RECORD_WHOLE, tag, *length);
    }
    uint8_t *room = record_reserve(writer, RECORD_FIRST, tag, RECORD_MAX_BYTES);

    if (!room)
        return NULL;
    fifo_store(room, htobe64(total));
    *length = RECORD_MAX_BYTES - RECORD_TOTAL_BYTES;
    return room + RECORD_TOTAL_BYTES;
}

/*
 * Streams a next piece that fills a whole packet straight from the message, without the scratch
 * buffer. Returns false if the FIFO is full, or if the packet would be the first of its burst.
 */
static bool stream_piece(struct record_writer *writer, uint32_t tag, const uint8_t *bytes)
{
    struct producer *fifo = writer->fifo;

    record_close_packet(writer, 0);
    if (record_writer_is_idle(writer) || producer_room(fifo, PACKET_MAX_LINES) < PACKET_MAX_LINES)
        return false;
    const struct {
        struct header header;
        uint64_t record[2];
    } start = {
        {{writer->header.word[0], writer->header.word[1] | fifo_polarity(fifo->lines, fifo->head)}},
        {bits_record_tag(tag) | bits_record_kind(RECORD_NEXT) |
             bits_record_length(RECORD_MAX_BYTES) | bits_record_packet_bytes(PACKET_MAX_BYTES),
         *(const loose_uint64 *)bytes}};

    stream_lines(producer_next(fifo), (const uint8_t *)&start, sizeof start);
    stream_lines(producer_next(fifo) + sizeof start, bytes + sizeof(uint64_t),
                 PACKET_MAX_BYTES - sizeof start);
    producer_skip(fifo, PACKET_MAX_LINES);
    writer->packets++;
    return true;
}

bool record_add_piece(struct record_writer *writer, uint32_t tag, const uint8_t *message,
                      uint64_t offset, uint64_t total, size_t *length)
{
    *length = RECORD_MAX_BYTES;
    if (writer->scratch && offset && total - offset >= *length &&
        stream_piece(writer, tag, message + offset))
        return true;
    uint8_t *room = record_reserve_piece(writer, tag, offset, total, length);

    if (room)
        record_fill(writer, room, message + offset, *length);
    return room;
}

bool record_has_room(struct record_writer *writer, size_t total)
{
    /* A packet for each whole piece, one for the rest, and the one that may be open. */
    uint32_t lines = ((total + RECORD_TOTAL_BYTES) / RECORD_MAX_BYTES + 2) * PACKET_MAX_LINES;

    return producer_room(writer->fifo, lines) >= lines;
}

/* Going on past a bad record would hand over a message with a hole in it. */
bool record_mark_broken(struct record_reader *reader)
{
    reader->counters->malformed++;
    reader->broken = true;
    reader->place = (struct record_place){0};
    return false;
}

bool record_refuse_packet(struct record_reader *reader, uint64_t first_word)
{
    if (base_job_id(&first_word) == base_job_id(&reader->expected))
        return record_mark_broken(reader);
    reader->counters->wrong_job++;
    return false;
}

bool record_take_piece(struct record_reader *reader, struct record *record)
{
    struct record_place *place = &reader->place;
    uint64_t word = fifo_load(place->cursor);
    enum record_kind kind = record_kind(&word);

    *record = (struct record){.data = place->cursor + WIRE_END_record,
                              .length = record_length(&word),
                              .tag = record_tag(&word),
                              .count = 1};
    if (record_repeats(&word) || place->end - record->data < (ptrdiff_t)record->length)
        return record_mark_broken(reader);
    place->cursor = record->data + record_stride(record->length);
    if (kind == RECORD_REFERENCE && !reader->missing && record->length == RECORD_REFERENCE_BYTES) {
        record->count = 0;
        record->total = record->length;
        return true;
    }
    if (kind == RECORD_FIRST && !reader->missing && record->length > RECORD_TOTAL_BYTES) {
        reader->missing = reader->total = be64toh(fifo_load(record->data));
        record->data += RECORD_TOTAL_BYTES;
        record->length -= RECORD_TOTAL_BYTES;
    } else if (kind != RECORD_NEXT || !record->length) {
        return record_mark_broken(reader);
    }
    if (record->length > reader->missing)
        return record_mark_broken(reader);
    record->offset = reader->total - reader->missing;
    record->total = reader->total;
    reader->missing -= record->length;
    return true;
}
