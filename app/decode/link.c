/* What hubs send each other: the link header, its payload, and the CRC. */
#include <sys/param.h>

#include "core/base/crc.h"
#include "dissect.h"
#include "header.h"
#include "net/link/link.h"

/*
 * Shows a parcel's body or a frame's payload that must be exactly one header. Its sender says that
 * it has `length` bytes, and `size` of them were captured.
 */
static void show_sole_header(const struct output *out, enum header_id id, const char *kind,
                             const char *holder, const uint8_t *bytes, size_t size, size_t length)
{
    show_header(out, id, bytes, size);
    if (length != header_bytes(id))
        out->problem("length does not match: a %s %s holds %zu bytes, not %zu", kind, holder,
                     header_bytes(id), length);
}

static void show_body(const struct output *out, enum header_id id, const uint8_t *parcel,
                      size_t size)
{
    show_sole_header(out, id, parcel_kind_name(parcel_kind(parcel)), "parcel",
                     parcel + WIRE_END_parcel, size, parcel_length(parcel));
}

static void show_piece(const struct output *out, const uint8_t *parcel, size_t size)
{
    const uint8_t *piece = parcel + WIRE_END_parcel;
    size_t end = parcel_offset(parcel) + parcel_length(parcel);

    if (parcel_offset(parcel) == 0) {
        bool partial = parcel_more(parcel) || size < parcel_length(parcel);

        out->group("packet");
        dissect_packet(out, piece, size, partial ? EXTENT_BEGINNING : EXTENT_TRIMMED);
        out->close();
    } else {
        out->bytes("continuation", piece, size);
    }
    if (end > PACKET_MAX_BYTES)
        out->problem("the piece ends at byte %zu, but a packet has at most %d", end,
                     PACKET_MAX_BYTES);
}

/*
 * Shows a parcel's body, of which `size` bytes were captured. A call, an answer and a hang-up are a
 * connect request, its reply and a disconnect.
 */
static void show_contents(const struct output *out, const uint8_t *parcel, size_t size)
{
    switch (parcel_kind(parcel)) {
    case PARCEL_PACKET:
        show_piece(out, parcel, size);
        break;
    case PARCEL_CREDIT:
        show_body(out, HEADER_credit, parcel, size);
        break;
    case PARCEL_CONNECT:
    case PARCEL_CONNECT_REPLY:
    case PARCEL_DISCONNECT:
        show_body(out, HEADER_call, parcel, size);
        break;
    default:
        out->bytes("data", parcel + WIRE_END_parcel, size);
    }
}

/* Parcels are checked against `length`, so that a frame cut to `size` is reported only once. */
static void show_parcels(const struct output *out, const uint8_t *payload, size_t size,
                         size_t length)
{
    out->list("parcels");
    for (size_t at = 0, taken; at < size; at += taken) {
        const uint8_t *parcel = payload + at;

        taken = WIRE_END_parcel;
        out->group("parcel");
        if (show_fields(out, HEADER_parcel, parcel, size - at)) {
            taken += parcel_length(parcel);
            show_contents(out, parcel, MIN(taken, size - at) - WIRE_END_parcel);
        }
        if (taken > length - at)
            out->problem("truncated: the parcel has %zu of %zu bytes", length - at, taken);
        out->close();
    }
    out->close();
}

static void show_arrivals(const struct output *out, uint32_t ack, const uint8_t *bitmap,
                          size_t size)
{
    out->list("arrived");
    for (uint32_t i = 0; i < size * 8; i++)
        if (bitmap[i / 8] >> i % 8 & 1)
            out->number("arrived", ack + i, NULL);
    out->close();
}

static void show_ping_zeros(const struct output *out, const uint8_t *payload, size_t size,
                            size_t length)
{
    if (length > WIRE_END_ping)
        out->number("zeros", length - WIRE_END_ping, NULL);
    for (size_t at = WIRE_END_ping; at < size; at++) {
        if (payload[at]) {
            out->problem("a ping goes on with zeros, but byte %zu of its payload is 0x%02x", at,
                         payload[at]);
            return;
        }
    }
}

static void show_link_payload(const struct output *out, const uint8_t *link, size_t size)
{
    const uint8_t *payload = link + WIRE_END_link;
    const char *name = link_kind_name(link_kind(link));
    size_t length = link_length(link);

    switch (link_kind(link)) {
    case LINK_HELLO:
    case LINK_WELCOME:
        show_sole_header(out, HEADER_handshake, name, "frame", payload, size, length);
        break;
    case LINK_DATA:
        show_parcels(out, payload, size, length);
        break;
    case LINK_ACK:
        show_arrivals(out, link_ack(link), payload, size);
        break;
    case LINK_PING:
        show_ping_zeros(out, payload, size, length);
        show_sole_header(out, HEADER_ping, name, "frame", payload, size,
                         MIN(length, WIRE_END_ping));
        break;
    case LINK_PONG:
        show_sole_header(out, HEADER_ping, name, "frame", payload, size, length);
        break;
    default:
        if (name && length)
            out->problem("a %s frame has no payload, but its length is %zu", name, length);
    }
}

static size_t covered_bytes(const uint8_t *link)
{
    return WIRE_END_link + link_length(link);
}

static uint32_t computed_crc(const uint8_t *link)
{
    return checksum_crc32c(link, covered_bytes(link));
}

static uint32_t carried_crc(const uint8_t *link)
{
    uint32_t crc;

    memcpy(&crc, link + covered_bytes(link), sizeof crc);
    return be32toh(crc);
}

bool is_link_frame(const uint8_t *bytes, size_t size)
{
    return size >= WIRE_END_link && link_version(bytes) == LINK_VERSION &&
           size >= covered_bytes(bytes) + LINK_CRC_BYTES &&
           carried_crc(bytes) == computed_crc(bytes);
}

static void check_crc(const struct output *out, const uint8_t *link)
{
    uint32_t computed = computed_crc(link);
    uint32_t carried = carried_crc(link);

    out->flag("crc_ok", carried == computed);
    if (carried != computed)
        out->problem("bad CRC-32C: the frame carries 0x%08x, but its bytes give 0x%08x", carried,
                     computed);
}

size_t dissect_link(const struct output *out, const uint8_t *bytes, size_t size, size_t sent)
{
    bool whole = size >= WIRE_END_link;
    size_t covered = whole ? covered_bytes(bytes) : WIRE_END_link;
    size_t needed = covered + LINK_CRC_BYTES;

    show_type(out, whole ? link_kind_name(link_kind(bytes)) : NULL);
    if (size >= needed)
        check_crc(out, bytes);
    else if (sent >= needed)
        out->problem("cut by the snap length: %zu of the link's %zu bytes were captured", size,
                     whole ? needed : sent);
    else
        out->problem("truncated: the link has %zu of %zu bytes", sent, needed);
    if (!show_header(out, HEADER_link, bytes, size))
        return 0;
    if (link_version(bytes) != LINK_VERSION)
        out->problem("unknown link version %u: decoded as version %d",
                     (unsigned)link_version(bytes), LINK_VERSION);
    show_link_payload(out, bytes, MIN(size, covered) - WIRE_END_link);
    return sent - MIN(sent, needed);
}
