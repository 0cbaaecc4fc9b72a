#include "hfi/cau/edge.h"

enum {
    LEAST_STREAMED_BYTES = 4096,
    MOST_FETCHED_BYTES = 2048,
};

struct header cau_header(const struct channel *channel)
{
    struct header header = channel_header(channel, 0);

    set_base_src_cau(&header, 1);
    set_base_dst_cau(&header, 1);
    return header;
}

/* A group may have ended in the middle of a round, so both ends go on from the higher count. */
bool edge_begin(struct cau_edge *edge)
{
    const struct cau_history *history = edge_history(edge);

    if (edge_channel(edge)->state != CHANNEL_OPEN || history->fins != history->far_fins ||
        edge->neighbour->fins_owed >> edge->id & 1)
        return false;
    edge->sent = edge->received =
        (int32_t)(history->far_sent - history->sent) > 0 ? history->far_sent : history->sent;
    edge->channel = edge_channel(edge);
    edge->cau_entries_in = (*edge->channel->cau_entries_in)[edge->id];
    edge->cau_entries_out = (*edge->channel->cau_entries_out)[edge->id];
    return edge->has_begun = true;
}

void edge_fill_buffer(struct channel *channel, uint8_t *buffer, const uint8_t *bytes, size_t length)
{
    if (channel->distance.is_far && length >= LEAST_STREAMED_BYTES)
        copy_past_caches(buffer, bytes, length);
    else
        copy_long(buffer, bytes, length);
    distance_note(&channel->distance, length);
}

void edge_fetch_buffer(struct channel *channel, const uint8_t *buffer, size_t length)
{
    for (size_t at = 0; at < RTE_MIN(length, (size_t)MOST_FETCHED_BYTES); at += CACHE_LINE_BYTES)
        __builtin_prefetch(buffer + at);
    distance_note(&channel->distance, length);
}

/* Appends a CAU packet to the FIFO of requests, and publishes the FIFO. False if it has no room. */
static bool append_packet(struct cau_neighbour *neighbour, const struct cau_packet *packet,
                          uint32_t sequence)
{
    struct channel *channel = neighbour->wire.channel;
    struct producer *fifo = &channel->out[FIFO_REQUESTS];
    const bool has_room = rdma_has_room(&neighbour->wire, FIFO_REQUESTS, 0); /* one line */

    if (has_room) {
        cau_write_packet(producer_next(fifo), packet);
        fifo_store(producer_next(fifo) + CAU_SEQUENCE_OFFSET, cau_sequence_word(sequence));
        producer_append(fifo, cau_packet_header(neighbour, packet), 1,
                        WIRE_END_cau + packet->lane_count * sizeof(uint64_t));
        neighbour->wire.traffic->sent[TRAFFIC_CAU]++;
    }
    channel_publish(channel, FIFO_REQUESTS);
    return has_room;
}

bool edge_send_by_fifo(struct cau_edge *edge, struct cau_packet packet)
{
    const struct rdma_wire *wire = &edge->neighbour->wire;
    const uint32_t sequence = edge->sent + 1;

    if (wire->channel->state != CHANNEL_OPEN)
        return true; /* nothing is owed to a member that has gone */
    for (size_t length;
         (length = RTE_MIN(packet.buffer_bytes - edge->buffer_sent, (size_t)RDMA_PAYLOAD_BYTES));
         edge->buffer_sent += length) {
        struct rdma_header header = rdma_header(wire, PACKET_HALF_WRITE);

        if (!rdma_has_room(wire, FIFO_REQUESTS, length)) {
            channel_publish(wire->channel, FIFO_REQUESTS);
            return false;
        }
        set_rdma_dest_ea(&header,
                         (2 * edge->id + sequence % 2) * CHANNEL_BUFFER_BYTES + edge->buffer_sent);
        set_rdma_msg_len(&header, length);
        rdma_append(wire, FIFO_REQUESTS, header, packet.buffer + edge->buffer_sent, length);
    }
    if (!append_packet(edge->neighbour, &packet, sequence))
        return false;
    edge->buffer_sent = 0;
    edge->sent = sequence;
    return true;
}

/* Ending. */

bool edge_is_at_eof(const struct cau_edge *edge, struct cau_end_reason *why)
{
    const struct cau_history *history = edge_history(edge);
    const struct channel *channel = edge_channel(edge);

    if ((int32_t)(history->far_fins - history->fins) > 0)
        *why = history->far_end_reason;
    else if (channel->state > CHANNEL_OPEN && consumer_is_empty(&channel->in[FIFO_REQUESTS]))
        *why = (struct cau_end_reason){address_number(channel->conn.to), channel->status};
    else
        return false;
    return !edge->has_begun || !edge_peek(edge, 0);
}

void edge_end(struct cau_edge *edge, struct cau_end_reason why)
{
    if (edge->has_begun)
        edge_history(edge)->sent = edge->sent;
    edge_history(edge)->fins++;
    edge_history(edge)->end_reason = why;
    edge->neighbour->fins_owed |= UINT64_C(1) << edge->id;
}

void cau_send_fins(struct cau_neighbour *neighbour)
{
    for (; neighbour->fins_owed; neighbour->fins_owed &= neighbour->fins_owed - 1) {
        const unsigned id = __builtin_ctzll(neighbour->fins_owed);
        const struct cau_history *history = &neighbour->histories[id];
        const struct cau_packet fin = {
            .type = bits_base_header_type(PACKET_CAU_ACK),
            .status = bits_base_status(CAU_ENDED),
            .description = bits_cau_group_id(id),
            .cookies = {htobe64(history->fins), htobe64((uint64_t)history->end_reason.status << 32 |
                                                        history->end_reason.address)}};

        if (!append_packet(neighbour, &fin, history->sent))
            break;
    }
}

bool cau_awaits_fins(const struct cau_neighbour *neighbour)
{
    bool awaits = false;

    for (int id = 0; id < CHANNEL_TREES; id++)
        awaits |= (int32_t)(neighbour->histories[id].fins - neighbour->histories[id].far_fins) > 0;
    return awaits;
}

/* Receiving from the FIFO of requests. */

static int take_buffer(struct channel *channel, const struct header *base, const uint8_t *packet)
{
    const struct rdma_header header = rdma_read_header(base, packet);
    const uint64_t entry = rdma_dest_ea(&header) / CHANNEL_BUFFER_BYTES;
    const size_t offset = rdma_dest_ea(&header) % CHANNEL_BUFFER_BYTES,
                 length = rdma_msg_len(&header);

    if (entry / 2 >= CHANNEL_TREES || offset + length > CHANNEL_BUFFER_BYTES ||
        !rdma_holds(&header, length))
        return -1;
    copy_bytes((*channel->buffers_in)[entry / 2][entry % 2] + offset, packet + WIRE_END_rdma,
               length);
    return entry / 2;
}

static void take_fin(struct cau_history *history, const uint8_t *packet)
{
    const uint64_t status = cau_cookie_right(packet) >> 32;

    history->far_fins = cau_cookie_left(packet);
    history->far_sent = cau_seq_num(packet);
    history->far_end_reason = (struct cau_end_reason){
        address_number(cau_cookie_right(packet)), conn_status_name(status) ? status : CONN_FAULTY};
}

int cau_take(struct cau_neighbour *neighbour, const struct header *header, const uint8_t *packet)
{
    struct channel *channel = neighbour->wire.channel;
    alignas(uint64_t) uint8_t copy[LINE_BYTES];

    if (base_header_type(header) == PACKET_HALF_WRITE)
        return take_buffer(channel, header, packet);
    memcpy(copy, packet, sizeof copy);
    const unsigned id = cau_group_id(copy);

    if (id >= CHANNEL_TREES || base_header_type(header) == PACKET_CAU_RETRANSMIT)
        return -1;
    if (base_status(header) & CAU_ENDED)
        take_fin(&neighbour->histories[id], copy);
    else
        memcpy((*channel->cau_entries_in)[id][cau_entry(copy)], copy, sizeof copy);
    return id;
}
