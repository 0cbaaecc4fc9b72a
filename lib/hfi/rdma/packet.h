/*
 * RDMA packets, as both ends write and read them. docs/protocol.md says what each field holds.
 *
 * There are three sizes. Small RDMA is an atomic. Half RDMA is a put or get that fits in one
 * packet. Full RDMA is a longer one: a stream of packets, divided into pieces of up to 32 MiB.
 */
#pragma once

#include "core/channel/inquiry.h"
#include "hfi/gups/gups.h"
#include "hfi/region/region.h"

enum {
    RDMA_TURN_BYTES = 1 << 20, /* the most that is copied for one peer before others get a turn */
    RDMA_ONLY_RCXT = 1,        /* a FIFO keeps its order, so one RDMA context (RCxt) is enough */

    /* The reasons for refusing a request, as they appear in the reply's `status`. */
    RDMA_BAD_KEY = RDMA_TRANSLATION_FAULT,
    RDMA_BAD_BOUND = RDMA_TRANSLATION_FAULT | RDMA_KILLED,
    RDMA_BAD_RIGHT = RDMA_POWERBUS_MASTER,
    RDMA_BAD_REQUEST = RDMA_KILLED,
    RDMA_NO_NOTIFICATION = RDMA_POWERBUS_MASTER | RDMA_KILLED,
};

/* The length of a piece: the payload of as many whole packets as `msg_len` can count. */
#define RDMA_PIECE_BYTES ((UINT64_C(32) << 20) / RDMA_PAYLOAD_BYTES * RDMA_PAYLOAD_BYTES)

/* The base and RDMA headers, as they lie in memory. */
struct rdma_header {
    uint64_t word[WIRE_END_rdma / sizeof(uint64_t)];
};

/* One end of a channel, as far as RDMA is concerned. */
struct rdma_wire {
    struct channel *channel;
    struct header header;        /* the base header for its packets, without their type */
    struct traffic *traffic;     /* the window's packet counters */
    struct gups_writer *updates; /* the GUPS writer, which shares the FIFO of requests */
};

/* The packet status for a region's refusal, or RDMA_GOOD. */
unsigned rdma_status_for(enum region_status status);

/* Converts a packet's status to 0 or a negative errno. */
int rdma_errno(unsigned status);

/*
 * The text that follows "the peer refused it: " for an error from rdma_errno(). NULL if the error
 * is not a refusal.
 */
const char *rdma_reason(int error);

/* Starts the headers of a packet of that type. */
static inline struct rdma_header rdma_header(const struct rdma_wire *wire, enum packet_type type)
{
    struct rdma_header header = {
        {wire->header.word[0] | bits_base_header_type(type), wire->header.word[1]}};

    set_rdma_rcxt_index(&header, type < PACKET_HALF_WRITE ? RDMA_ONLY_RCXT : 0);
    return header;
}

/* Copies a packet's headers out of shared memory. `base` is the part that was already copied. */
static inline struct rdma_header rdma_read_header(const struct header *base, const uint8_t *packet)
{
    struct rdma_header header = {{base->word[0], base->word[1]}};

    for (size_t i = RTE_DIM(base->word); i < RTE_DIM(header.word); i++)
        header.word[i] = fifo_load(packet + i * sizeof(uint64_t));
    return header;
}

/* True if the packet's lines hold that much payload. */
static inline bool rdma_holds(const struct rdma_header *header, size_t payload)
{
    return WIRE_END_rdma + payload <=
           packet_lines(&(struct header){{header->word[0], header->word[1]}}) * LINE_BYTES;
}

/* The slow path of rdma_end_run(). */
void rdma_append_run(const struct rdma_wire *wire);

/* If a run of GUPS updates is open, appends it to the FIFO of requests. It does not publish. */
static inline void rdma_end_run(const struct rdma_wire *wire)
{
    if (unlikely(gups_run_is_open(wire->updates)))
        rdma_append_run(wire);
}

/*
 * True if the FIFO has room for a packet with that much payload. Every writer of a packet calls
 * this first, so it also ends any open run of GUPS updates: the run has taken the lines at the head
 * of the FIFO of requests, and must take effect before any later request.
 */
static inline bool rdma_has_room(const struct rdma_wire *wire, enum fifo_role role, size_t payload)
{
    uint32_t lines = lines_for(WIRE_END_rdma + payload);

    if (role == FIFO_REQUESTS)
        rdma_end_run(wire);
    return producer_room(&wire->channel->out[role], lines) >= lines;
}

/* Appends a packet to a FIFO, after rdma_has_room(). The caller publishes it. */
static __rte_always_inline void rdma_append(const struct rdma_wire *wire, enum fifo_role role,
                                            struct rdma_header header, const void *payload,
                                            size_t length)
{
    struct producer *fifo = &wire->channel->out[role];
    const uint32_t lines = lines_for(WIRE_END_rdma + length);
    uint8_t *packet = producer_next(fifo);

    header.word[1] |= bits_base_pkt_len(lines);
    set_rdma_pkt_len(&header, lines);
    prefetch_for_write(packet + producer_lead(fifo, lines));
    copy_bytes(packet + WIRE_END_rdma, payload, length);
#pragma GCC unroll 8
    for (size_t i = WIRE_END_base / sizeof(uint64_t); i < RTE_DIM(header.word); i++)
        fifo_store(packet + i * sizeof(uint64_t), header.word[i]);
    producer_append(fifo, (struct header){{header.word[0], header.word[1]}}, lines,
                    WIRE_END_rdma + length);
    wire->traffic->sent[TRAFFIC_FULL_RDMA + (base_header_type(&header) - PACKET_FULL_WRITE) / 8]++;
}

/* The bytes of a full write, or of the reply to a full read. */
struct rdma_stream {
    struct rdma_header header; /* the fields that all its packets share */
    const uint8_t *bytes;      /* the next packet's payload */
    uint64_t address;          /* the address of that payload in the target's region */
    uint64_t done;             /* bytes of the operation that have been sent */
    uint64_t total;
};

/*
 * Sends and publishes whole packets until the stream ends, the FIFO is full, or at least `most`
 * bytes have gone. Returns how many bytes it sent.
 */
size_t rdma_send_stream(const struct rdma_wire *wire, enum fifo_role role,
                        struct rdma_stream stream, size_t most);

/* Copies a payload out of a FIFO. */
static inline void rdma_copy_in(const struct channel *channel, void *to, const uint8_t *packet,
                                size_t length)
{
    copy_from_ring(to, packet + WIRE_END_rdma, length, distance_lead(&channel->distance));
}
