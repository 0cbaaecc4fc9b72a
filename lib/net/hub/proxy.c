/* The data path of one proxy channel: packets from FIFOs to parcels and back, and credits. */
#include "net/hub/hub.h"
#include "net/hub/internal.h"

enum {
    /* A first piece must hold the header, and smaller ones are mostly overhead. */
    SMALLEST_PIECE = 64,
};

unsigned pump_credit(struct proxy_channel *proxy, unsigned index, const struct producer *fifo,
                     uint32_t *credited, uint64_t now)
{
    struct link *link = &proxy->remote->link;
    uint32_t position = producer_consumed(fifo);

    if (position == *credited)
        return PUMPED_NOTHING;
    uint64_t parcel[] = {parcel_header(PARCEL_CREDIT, proxy->remote_id, WIRE_END_credit) |
                             bits_parcel_fifo(index),
                         bits_credit_position(position)};
    size_t room;
    uint8_t *at = link_reserve(link, sizeof parcel, &room, now);

    if (!at)
        return PUMPED_NOT_ALL;
    memcpy(at, parcel, sizeof parcel);
    link_commit(link, sizeof parcel);
    *credited = position;
    return PUMPED_SOME;
}

/* Sends what is left of the packet. False if the link filled first. */
static bool send_packet(struct proxy_channel *proxy, unsigned index, struct partial_packet *partial,
                        const uint8_t *packet, uint64_t now)
{
    struct link *link = &proxy->remote->link;

    while (partial->done < partial->bytes) {
        size_t left = partial->bytes - partial->done;
        size_t room;
        uint8_t *at =
            link_reserve(link, WIRE_END_parcel + RTE_MIN(left, (size_t)SMALLEST_PIECE), &room, now);

        if (!at)
            return false;
        size_t length = RTE_MIN(left, room - WIRE_END_parcel);
        uint64_t parcel = parcel_header(PARCEL_PACKET, proxy->remote_id, length) |
                          bits_parcel_fifo(index) | bits_parcel_offset(partial->done) |
                          bits_parcel_more(length < left);

        memcpy(at, &parcel, sizeof parcel);
        copy_bytes(at + WIRE_END_parcel, packet + partial->done, length);
        if (!partial->done) /* the header that we checked, whatever the FIFO holds by now */
            memcpy(at + WIRE_END_parcel, &partial->header, sizeof partial->header);
        link_commit(link, WIRE_END_parcel + length);
        partial->done += length;
    }
    return true;
}

static struct header without_fifo_fields(struct header header)
{
    header.word[1] &= ~(bits_fifo_valid(1) | bits_fifo_burst_lines(UINT8_MAX));
    return header;
}

unsigned pump_packets(struct proxy_channel *proxy, unsigned index, struct consumer *fifo,
                      struct partial_packet *partial, uint64_t now)
{
    uint32_t start = fifo->tail;
    struct header header;
    const uint8_t *packet;

    while ((packet = consumer_peek(fifo, &header)) && fifo->tail - start < HUB_TURN_LINES) {
        if (!partial->done) {
            consumer_prefetch(fifo, &header);
            partial->header = without_fifo_fields(header);
            partial->bytes = packet_bytes(&header, packet);
        }
        if (!send_packet(proxy, index, partial, packet, now))
            break;
        partial->done = 0;
        consumer_advance(fifo, packet_lines(&partial->header));
    }
    return (fifo->tail != start ? PUMPED_SOME : 0) | (packet ? PUMPED_NOT_ALL : 0);
}

unsigned proxy_pump(struct proxy_channel *proxy, uint64_t now)
{
    struct channel *channel = &proxy->channel;
    unsigned pumped = PUMPED_NOTHING;

    for (int role = 0; role < CHANNEL_FIFOS; role++)
        pumped |= pump_credit(proxy, role, &channel->out[role], &proxy->credited[role], now);
    for (int role = CHANNEL_FIFOS - 1; role >= 0; role--) {
        if (!consumer_is_empty(&channel->in[role]))
            pumped |= pump_packets(proxy, role, &channel->in[role], &proxy->tx[role], now);
    }
    return proxy->lanes ? pumped | lanes_pump(proxy, now) : pumped;
}

bool receive_credit(struct consumer *fifo, uint64_t parcel, const uint8_t *body)
{
    if (parcel_length(&parcel) != WIRE_END_credit)
        return false;
    uint32_t position = credit_position(body);

    if (position - fifo->released > fifo->tail - fifo->released)
        return false;
    consumer_release_to(fifo, position);
    return true;
}

/* Pieces are copied straight to their place in the FIFO. The header is written with the last. */
bool receive_piece(struct producer *fifo, struct partial_packet *partial, uint64_t parcel,
                   const uint8_t *body)
{
    size_t length = parcel_length(&parcel);

    if (parcel_offset(&parcel) != partial->done)
        return false;
    if (!partial->done) {
        if (length < sizeof partial->header)
            return false;
        memcpy(&partial->header, body, sizeof partial->header);
        partial->done = sizeof partial->header;
        body += sizeof partial->header;
        length -= sizeof partial->header;
    }
    uint32_t lines = packet_lines(&partial->header);

    if (partial->done + length > lines * LINE_BYTES || producer_room(fifo, lines) < lines)
        return false;
    copy_bytes(producer_next(fifo) + partial->done, body, length);
    partial->done += length;
    if (!parcel_more(&parcel)) {
        producer_append(fifo, without_fifo_fields(partial->header), lines, partial->done);
        partial->done = 0;
    }
    return true;
}

bool proxy_receive(struct proxy_channel *proxy, uint64_t parcel, const uint8_t *body)
{
    struct channel *channel = &proxy->channel;
    unsigned role = parcel_fifo(&parcel);

    if (role >= CHANNEL_FIFOS)
        return proxy->lanes && lanes_receive(proxy, parcel, body);
    if (parcel_kind(&parcel) == PARCEL_PACKET)
        return receive_piece(&channel->out[role], &proxy->rx[role], parcel, body);
    if (!receive_credit(&channel->in[role], parcel, body))
        return false;
    channel_notify(channel, WAKE_SPACE);
    return true;
}

void proxy_publish(struct proxy_channel *proxy)
{
    for (int role = 0; role < CHANNEL_FIFOS; role++)
        channel_publish(&proxy->channel, role);
    if (proxy->lanes)
        lanes_publish(proxy);
}
