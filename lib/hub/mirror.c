/* The data path of one mirror: FIFOs to parcels, and back. */
#include "hub/parts.h"

enum {
    SMALLEST_PIECE = 64, /* a first piece must hold the header, and a shorter one is all overhead */
    LINES_PER_TURN = 256, /* of one FIFO, so that none starves the rest */
};

static bool send_credit(struct mirror *mirror, enum fifo_role role, uint32_t position, uint64_t now)
{
    struct link *link = &mirror->neighbour->link;
    uint64_t parcel[] = {parcel_header(PARCEL_CREDIT, mirror->far_id, WIRE_END_credit) |
                             bits_parcel_fifo(role),
                         bits_credit_position(position)};
    size_t room;
    uint8_t *at = link_room(link, sizeof parcel, &room, now);

    if (!at)
        return false;
    memcpy(at, parcel, sizeof parcel);
    link_wrote(link, sizeof parcel);
    mirror->credited[role] = position;
    return true;
}

/* Sends what is left of the packet. False if the link filled first. */
static bool send_packet(struct mirror *mirror, enum fifo_role role, const uint8_t *packet,
                        uint64_t now)
{
    struct link *link = &mirror->neighbour->link;
    struct crossing *crossing = &mirror->leaving[role];

    while (crossing->done < crossing->bytes) {
        size_t left = crossing->bytes - crossing->done;
        size_t room;
        uint8_t *at =
            link_room(link, WIRE_END_parcel + RTE_MIN(left, (size_t)SMALLEST_PIECE), &room, now);

        if (!at)
            return false;
        size_t length = RTE_MIN(left, room - WIRE_END_parcel);
        uint64_t parcel = parcel_header(PARCEL_PACKET, mirror->far_id, length) |
                          bits_parcel_fifo(role) | bits_parcel_offset(crossing->done) |
                          bits_parcel_more(length < left);

        memcpy(at, &parcel, sizeof parcel);
        copy_bytes(at + WIRE_END_parcel, packet + crossing->done, length);
        if (!crossing->done) /* the header that we checked, whatever the FIFO holds by now */
            memcpy(at + WIRE_END_parcel, &crossing->header, sizeof crossing->header);
        link_wrote(link, WIRE_END_parcel + length);
        crossing->done += length;
    }
    return true;
}

static struct header without_fifo_fields(struct header header)
{
    header.word[1] &= ~(bits_fifo_valid(1) | bits_fifo_burst_lines(UINT8_MAX));
    return header;
}

static unsigned pump_fifo(struct mirror *mirror, enum fifo_role role, uint64_t now)
{
    struct consumer *fifo = &mirror->channel.in[role];
    struct crossing *crossing = &mirror->leaving[role];
    uint32_t start = fifo->tail;
    struct header header;
    const uint8_t *packet;

    while ((packet = consumer_peek(fifo, &header)) && fifo->tail - start < LINES_PER_TURN) {
        if (!crossing->done) {
            consumer_prefetch(fifo, &header);
            crossing->header = without_fifo_fields(header);
            crossing->bytes = packet_bytes(&header, packet);
        }
        if (!send_packet(mirror, role, packet, now))
            break;
        crossing->done = 0;
        consumer_advance(fifo, packet_lines(&crossing->header));
    }
    return (fifo->tail != start ? PUMPED_SOME : 0) | (packet ? PUMPED_NOT_ALL : 0);
}

unsigned mirror_pump(struct mirror *mirror, uint64_t now)
{
    unsigned pumped = PUMPED_NOTHING;

    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        uint32_t position = producer_consumed(&mirror->channel.out[role]);

        if (position != mirror->credited[role])
            pumped |= send_credit(mirror, role, position, now) ? PUMPED_SOME : PUMPED_NOT_ALL;
    }
    for (int role = CHANNEL_FIFOS - 1; role >= 0; role--) {
        if (!consumer_is_empty(&mirror->channel.in[role]))
            pumped |= pump_fifo(mirror, role, now);
    }
    return pumped;
}

static bool take_credit(struct mirror *mirror, enum fifo_role role, uint32_t position)
{
    struct consumer *fifo = &mirror->channel.in[role];

    if (position - fifo->released > fifo->tail - fifo->released)
        return false;
    consumer_release_to(fifo, position);
    channel_notify(&mirror->channel, WAKE_SPACE);
    return true;
}

/* Pieces go straight to their place in the FIFO, and the header goes in with the last. */
static bool take_piece(struct mirror *mirror, enum fifo_role role, uint64_t parcel,
                       const uint8_t *body)
{
    struct producer *fifo = &mirror->channel.out[role];
    struct crossing *crossing = &mirror->arriving[role];
    size_t length = parcel_length(&parcel);

    if (parcel_offset(&parcel) != crossing->done)
        return false;
    if (!crossing->done) {
        if (length < sizeof crossing->header)
            return false;
        memcpy(&crossing->header, body, sizeof crossing->header);
        crossing->done = sizeof crossing->header;
        body += sizeof crossing->header;
        length -= sizeof crossing->header;
    }
    uint32_t lines = packet_lines(&crossing->header);

    if (crossing->done + length > lines * LINE_BYTES || producer_room(fifo, lines) < lines)
        return false;
    copy_bytes(producer_next(fifo) + crossing->done, body, length);
    crossing->done += length;
    if (!parcel_more(&parcel)) {
        producer_append(fifo, without_fifo_fields(crossing->header), lines, crossing->done);
        crossing->done = 0;
    }
    return true;
}

bool mirror_take(struct mirror *mirror, uint64_t parcel, const uint8_t *body)
{
    enum fifo_role role = parcel_fifo(&parcel);

    if (role >= CHANNEL_FIFOS)
        return false;
    if (parcel_kind(&parcel) == PARCEL_PACKET)
        return take_piece(mirror, role, parcel, body);
    return parcel_length(&parcel) == WIRE_END_credit &&
           take_credit(mirror, role, credit_position(body));
}

void mirror_publish(struct mirror *mirror)
{
    for (int role = 0; role < CHANNEL_FIFOS; role++)
        channel_publish(&mirror->channel, role);
}
