#include "hfi/rdma/packet.h"

#include <errno.h>

static const struct rdma_failure {
    unsigned status;
    int error;
    const char *reason;
} failures[] = {
    {RDMA_BAD_KEY, -EFAULT, "the key is not that of a registered region"},
    {RDMA_BAD_BOUND, -ERANGE, "it goes past the end of its region"},
    {RDMA_BAD_RIGHT, -EPERM, "its region does not allow that"},
    {RDMA_BAD_REQUEST, -EINVAL, "its word is not aligned to its size"},
    {RDMA_NO_NOTIFICATION, -ENOMEM, "it took effect, but there was no memory to tell the program"},
};

unsigned rdma_status_for(enum region_status status)
{
    static const unsigned statuses[] = {[REGION_STALE] = RDMA_BAD_KEY,
                                        [REGION_OUT_OF_BOUNDS] = RDMA_BAD_BOUND,
                                        [REGION_FORBIDDEN] = RDMA_BAD_RIGHT};

    return statuses[status];
}

int rdma_errno(unsigned status)
{
    for (size_t i = 0; status && i < RTE_DIM(failures); i++) {
        if (failures[i].status == status)
            return failures[i].error;
    }
    return status ? -EPROTO : 0;
}

const char *rdma_reason(int error)
{
    for (size_t i = 0; i < RTE_DIM(failures); i++) {
        if (failures[i].error == error)
            return failures[i].reason;
    }
    return NULL;
}

void rdma_append_run(const struct rdma_wire *wire)
{
    const struct producer *fifo = &wire->channel->out[FIFO_REQUESTS];
    const uint32_t start = fifo->head;

    gups_append_run(wire->updates);
    wire->traffic->sent[TRAFFIC_GUPS] += fifo->head - start; /* each packet is one line */
}

/* The headers of the stream's next packet. */
static inline struct rdma_header next_header(const struct rdma_stream *stream)
{
    const uint64_t in_piece = stream->done % RDMA_PIECE_BYTES;
    const uint64_t piece = RTE_MIN(stream->total - (stream->done - in_piece), RDMA_PIECE_BYTES);
    struct rdma_header header = stream->header;

    set_rdma_source_ea(&header, stream->total - stream->done);
    set_rdma_dest_ea(&header, stream->address);
    set_rdma_msg_len(&header, piece);
    set_rdma_breakup(&header, stream->done / RDMA_PIECE_BYTES);
    set_rdma_seq_num(&header, in_piece / RDMA_PAYLOAD_BYTES);
    set_rdma_pkt_cnt(&header, (piece + RDMA_PAYLOAD_BYTES - 1) / RDMA_PAYLOAD_BYTES);
    return header;
}

/*
 * Appends a full-sized packet with non-temporal stores, which bypass the caches. The packet must
 * not be the first of its burst, because its valid bit is written at once.
 */
static inline void append_streamed(const struct rdma_wire *wire, struct producer *fifo,
                                   struct rdma_header header, const uint8_t *payload)
{
    header.word[1] |= fifo_polarity(fifo->lines, fifo->head); /* pkt_len is 0, which means 16 */
    stream_lines(producer_next(fifo), (const uint8_t *)&header, sizeof header);
    stream_lines(producer_next(fifo) + sizeof header, payload, RDMA_PAYLOAD_BYTES);
    producer_skip(fifo, PACKET_MAX_LINES);
    wire->traffic->sent[TRAFFIC_FULL_RDMA]++;
}

size_t rdma_send_stream(const struct rdma_wire *wire, enum fifo_role role,
                        struct rdma_stream stream, size_t most)
{
    struct channel *channel = wire->channel;
    struct producer *fifo = &channel->out[role];
    const bool streams = channel->distance.is_far;
    const uint32_t part_lines = streams ? fifo->lines / 2 - PACKET_MAX_LINES : 4 * PACKET_MAX_LINES;
    size_t sent = 0;

    for (size_t length;
         sent < most &&
         (length = RTE_MIN(stream.total - stream.done, (uint64_t)RDMA_PAYLOAD_BYTES)) &&
         rdma_has_room(wire, role, length);
         sent += length) {
        if (streams && length == RDMA_PAYLOAD_BYTES && fifo->head != fifo->published)
            append_streamed(wire, fifo, next_header(&stream), stream.bytes);
        else
            rdma_append(wire, role, next_header(&stream), stream.bytes, length);
        stream.bytes += length;
        stream.address += length;
        stream.done += length;
        if (fifo->head - fifo->published >= part_lines) { /* so the reader's copy overlaps ours */
            stream_fence();
            channel_publish(channel, role);
        }
    }
    stream_fence();
    channel_publish(channel, role);
    distance_note(&channel->distance, sent);
    return sent;
}
