/* One HFI packet: its headers, then its records, lanes or payload. */
#include <inttypes.h>
#include <sys/param.h>

#include "checks.h"
#include "dissect.h"
#include "header.h"

enum {
    TYPE_BYTES = 5, /* enough to hold header_type */
    LANE_BYTES = sizeof(uint64_t),
    FIRST_LANE = 1 << (CAU_LANES - 1),
    FIRST_RECORD_END = WIRE_END_base + WIRE_END_record,
};

struct packet_view {
    const uint8_t *bytes;
    size_t size;
    size_t line_bytes; /* what its header says that it takes in a FIFO */
    unsigned type;
    enum extent extent;
};

/* Each function below that returns a size gives the least length that the packet must have. */

static size_t show_gups(const struct output *out, const struct packet_view *packet)
{
    size_t end = gups_elements(packet->type) * WIRE_END_gups;

    out->list("gups");
    for (size_t at = 0; at < MIN(end, packet->size); at += WIRE_END_gups) {
        out->group("gups");
        if (show_fields(out, HEADER_gups, packet->bytes + at, packet->size - at))
            check_gups(out, packet->bytes + at, packet->type);
        out->close();
    }
    out->close();
    return end;
}

static void show_payload(const struct output *out, const struct packet_view *packet, size_t at)
{
    if (packet->extent != EXTENT_BEGINNING && packet->size > at)
        out->bytes("payload", packet->bytes + at, packet->size - at);
}

static size_t show_rdma(const struct output *out, const struct packet_view *packet)
{
    if (packet->size > WIRE_END_base && show_header(out, HEADER_rdma, packet->bytes, packet->size))
        check_rdma(out, packet->bytes);
    show_payload(out, packet, WIRE_END_rdma);
    return WIRE_END_rdma;
}

static size_t show_lanes(const struct output *out, const struct packet_view *packet)
{
    size_t end = WIRE_END_cau;

    out->list("lanes");
    for (unsigned lane = 0; lane < CAU_LANES; lane++) {
        if (!(cau_payload_cnt(packet->bytes) & FIRST_LANE >> lane))
            continue;
        end = WIRE_END_cau + (lane + 1) * LANE_BYTES;
        if (end > packet->size)
            continue;
        out->group("lane");
        out->number("index", lane, NULL);
        out->word("value", wire_get(packet->bytes + end - LANE_BYTES, 0, 64));
        out->close();
    }
    out->close();
    return end;
}

static size_t show_cau(const struct output *out, const struct packet_view *packet)
{
    if (packet->size == WIRE_END_base || !show_header(out, HEADER_cau, packet->bytes, packet->size))
        return WIRE_END_cau;
    check_cau(out, packet->bytes);
    return packet->extent == EXTENT_BEGINNING ? WIRE_END_cau : show_lanes(out, packet);
}

static void show_record_data(const struct output *out, const uint8_t *record, size_t room)
{
    const uint8_t *data = record + WIRE_END_record;
    size_t size = MIN(record_length(record), room - WIRE_END_record);
    size_t stride = record_stride(size);

    if (record_kind(record) == RECORD_FIRST && size >= RECORD_TOTAL_BYTES) {
        uint64_t total = wire_get(data, 0, 64);

        data += RECORD_TOTAL_BYTES;
        size -= RECORD_TOTAL_BYTES;
        if (total < size || total > INT64_MAX)
            out->problem("bad record: a first piece of %zu bytes gives a total of %" PRIu64, size,
                         total);
        else
            out->number("total", total, NULL);
    }
    if (size)
        out->bytes("data", data, size);
    if (!record_repeats(record) || !size)
        return;
    out->list("repeated");
    for (size_t i = 1; i <= record_repeats(record) && WIRE_END_record + i * stride + size <= room;
         i++)
        out->bytes("data", data + i * stride, size);
    out->close();
}

static size_t show_records(const struct output *out, const struct packet_view *packet)
{
    if (packet->extent == EXTENT_BEGINNING || packet->size < FIRST_RECORD_END)
        return FIRST_RECORD_END;
    size_t end = record_packet_bytes(packet->bytes + WIRE_END_base);
    size_t limit = MIN(MAX(end, FIRST_RECORD_END), packet->size);

    if (end == 0)
        return FIRST_RECORD_END;
    if (end > packet->line_bytes)
        out->problem("bad record: packet_bytes is %zu, but pkt_len allows %zu", end,
                     packet->line_bytes);
    out->list("records");
    for (size_t at = WIRE_END_base; at + WIRE_END_record <= limit;) {
        const uint8_t *record = packet->bytes + at;

        out->group("record");
        show_fields(out, HEADER_record, record, limit - at);
        show_record_data(out, record, limit - at);
        check_record(out, record, at, end);
        out->close();
        at += record_bytes(record);
    }
    out->close();
    return MIN(end, packet->line_bytes);
}

static bool looks_immediate(const struct header *header)
{
    return base_send_origin(header) && immediate_cop_type(header) == IMMEDIATE_COP_TYPE &&
           !(wire_get(header, 0, 64) & reserved_bits(HEADER_immediate, 0));
}

static size_t show_base_and_rest(const struct output *out, const struct packet_view *packet,
                                 const struct header *header)
{
    bool whole = show_header(out, HEADER_base, packet->bytes, packet->size);

    if (looks_immediate(header))
        show_header(out, HEADER_immediate, packet->bytes, packet->size);
    if (!whole)
        return WIRE_END_base;
    check_base(out, packet->bytes);
    if (type_is_rdma(packet->type))
        return show_rdma(out, packet);
    if (type_is_cau(packet->type))
        return show_cau(out, packet);
    if (type_has_records(packet->type))
        return show_records(out, packet);
    show_payload(out, packet, WIRE_END_base);
    return WIRE_END_base;
}

static void check_size(const struct output *out, const struct packet_view *packet, size_t needed)
{
    bool has_pkt_len = packet->size >= WIRE_END_base && !type_is_gups(packet->type);

    if (packet->extent == EXTENT_PADDED && has_pkt_len)
        needed = packet->line_bytes;
    if (packet->size < needed && packet->extent != EXTENT_BEGINNING)
        out->problem("truncated: the packet has %zu of %zu bytes", packet->size, needed);
    if (packet->size > packet->line_bytes)
        out->problem("length does not match: the packet has %zu bytes, but its header says %zu",
                     packet->size, packet->line_bytes);
}

void dissect_packet(const struct output *out, const uint8_t *bytes, size_t size, enum extent extent)
{
    struct header header = {0};

    memcpy(&header, bytes, MIN(size, sizeof header));
    const struct packet_view packet = {
        .bytes = bytes,
        .size = size,
        .line_bytes = packet_lines(&header) * LINE_BYTES,
        .type = base_header_type(&header),
        .extent = extent,
    };
    bool is_gups = type_is_gups(packet.type);

    show_type(out, size >= TYPE_BYTES ? packet_type_name(packet.type) : NULL);
    size_t needed = is_gups ? show_gups(out, &packet) : show_base_and_rest(out, &packet, &header);

    /* The base header has already shown the valid bit, as pkt_valid. */
    if (fifo_burst_lines(&header) || (is_gups && fifo_valid(&header)))
        show_header(out, HEADER_fifo, bytes, size);
    check_size(out, &packet, needed);
}
