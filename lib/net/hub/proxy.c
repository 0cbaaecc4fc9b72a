/* The data path of one mirror: FIFOs to parcels, and back. */
#include "net/hub/hub.h"
#include "net/hub/internal.h"

enum {
    SMALLEST_PIECE = 64, /* a first piece must hold the header, and a shorter one is all overhead */
};

unsigned pump_credit(struct mirror *mirror, unsigned index, const struct producer *fifo,
                     uint32_t *credited, uint64_t now)
{
    struct link *link = &mirror->neighbour->link;
    uint32_t position = producer_consumed(fifo);

    if (position == *credited)
        return PUMPED_NOTHING;
    uint64_t parcel[] = {parcel_header(PARCEL_CREDIT, mirror->far_id, WIRE_END_credit) |
                             bits_parcel_fifo(index),
                         bits_credit_position(position)};
    size_t room;
    uint8_t *at = link_room(link, sizeof parcel, &room, now);

    if (!at)
        return PUMPED_NOT_ALL;
    memcpy(at, parcel, sizeof parcel);
    link_wrote(link, sizeof parcel);
    *credited = position;
    return PUMPED_SOME;
}

/* Sends what is left of the packet. False if the link filled first. */
static bool send_packet(struct mirror *mirror, unsigned index, struct crossing *crossing,
                        const uint8_t *packet, uint64_t now)
{
    struct link *link = &mirror->neighbour->link;

    while (crossing->done < crossing->bytes) {
        size_t left = crossing->bytes - crossing->done;
        size_t room;
        uint8_t *at =
            link_room(link, WIRE_END_parcel + RTE_MIN(left, (size_t)SMALLEST_PIECE), &room, now);

        if (!at)
            return false;
        size_t length = RTE_MIN(left, room - WIRE_END_parcel);
        uint64_t parcel = parcel_header(PARCEL_PACKET, mirror->far_id, length) |
                          bits_parcel_fifo(index) | bits_parcel_offset(crossing->done) |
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

unsigned pump_packets(struct mirror *mirror, unsigned index, struct consumer *fifo,
                      struct crossing *crossing, uint64_t now)
{
    uint32_t start = fifo->tail;
    struct header header;
    const uint8_t *packet;

    while ((packet = consumer_peek(fifo, &header)) && fifo->tail - start < HUB_TURN_LINES) {
        if (!crossing->done) {
            consumer_prefetch(fifo, &header);
            crossing->header = without_fifo_fields(header);
            crossing->bytes = packet_bytes(&header, packet);
        }
        if (!send_packet(mirror, index, crossing, packet, now))
            break;
        crossing->done = 0;
        consumer_advance(fifo, packet_lines(&crossing->header));
    }
    return (fifo->tail != start ? PUMPED_SOME : 0) | (packet ? PUMPED_NOT_ALL : 0);
}

unsigned mirror_pump(struct mirror *mirror, uint64_t now)
{
    struct channel *channel = &mirror->channel;
    unsigned pumped = PUMPED_NOTHING;

    for (int role = 0; role < CHANNEL_FIFOS; role++)
        pumped |= pump_credit(mirror, role, &channel->out[role], &mirror->credited[role], now);
    for (int role = CHANNEL_FIFOS - 1; role >= 0; role--) {
        if (!consumer_is_empty(&channel->in[role]))
            pumped |= pump_packets(mirror, role, &channel->in[role], &mirror->leaving[role], now);
    }
    return mirror->lanes ? pumped | lanes_pump(mirror, now) : pumped;
}

bool take_credit(struct consumer *fifo, uint64_t parcel, const uint8_t *body)
{
    if (parcel_length(&parcel) != WIRE_END_credit)
        return false;
    uint32_t position = credit_position(body);

    if (position - fifo->released > fifo->tail - fifo->released)
        return false;
    consumer_release_to(fifo, position);
    return true;
}

/* Pieces go straight to their place in the FIFO, and the header goes in with the last. */
bool take_piece(struct producer *fifo, struct crossing *crossing, uint64_t parcel,
                const uint8_t *body)
{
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
    struct channel *channel = &mirror->channel;
    unsigned role = parcel_fifo(&parcel);

    if (role >= CHANNEL_FIFOS)
        return mirror->lanes && lanes_take(mirror, parcel, body);
    if (parcel_kind(&parcel) == PARCEL_PACKET)
        return take_piece(&channel->out[role], &mirror->arriving[role], parcel, body);
    if (!take_credit(&channel->in[role], parcel, body))
        return false;
    channel_notify(channel, WAKE_SPACE);
    return true;
}

void mirror_publish(struct mirror *mirror)
{
    for (int role = 0; role < CHANNEL_FIFOS; role++)
        channel_publish(&mirror->channel, role);
    if (mirror->lanes)
        lanes_publish(mirror);
}
