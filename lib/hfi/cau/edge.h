/*
 * An edge of a tree: CAU packets over a channel.
 *
 * Each tree has two entries each way, A and B, and each entry is a packet and a buffer. A neighbour
 * on this host writes straight into them. From another host the buffer comes as RDMA writes and
 * then the packet, by the request FIFO. Every round carries one packet each way, so nobody can get
 * two rounds ahead, and an entry is free by the time that it is used again.
 *
 * An edge's last word is a farewell, by the FIFO. It tells a waiting neighbour that no more will
 * come, and lets the next group with that id begin.
 */
#pragma once

#include "hfi/rdma/packet.h"

enum {
    CAU_DESCRIPTION_OFFSET = 16,
    CAU_SEQUENCE_OFFSET = 24,
    CAU_COOKIES_OFFSET = 32,

    /* A packet's status passes a failure on to every member. */
    CAU_MEMBERS_DIFFER = STATUS_DESCRIPTOR_FAILURE,
    CAU_NO_MEMORY = STATUS_POWERBUS_MASTER,
    CAU_UNREADABLE = STATUS_TRANSLATION_FAULT,
    CAU_ENDED = STATUS_KILLED, /* in a farewell only */
};

/* Why a tree ended: what became of which member. */
struct cau_ending {
    uint32_t address; /* without its incarnation */
    enum conn_status status;
};

/* What has passed over a channel for one id, through all the groups that have had it. */
struct cau_ledger {
    uint32_t fins;
    uint32_t far_fins;
    uint32_t sent; /* packets, by the last farewell */
    uint32_t far_sent;
    struct cau_ending ending;
    struct cau_ending far_ending;
};

/* The CAU's end of a channel. It starts as zeros, but for `wire`. */
struct cau_neighbour {
    struct rdma_wire wire;
    uint64_t fins_owed; /* a bit for each id */
    struct cau_ledger ledgers[CHANNEL_TREES];
};

/* It starts as zeros, but for the first two. */
struct cau_edge {
    struct cau_neighbour *neighbour;
    unsigned id;
    bool has_begun;
    bool has_heard;
    uint32_t buffer_sent; /* of the packet that is leaving */

    /* Once it has begun. */
    uint32_t sent;
    uint32_t received;
    struct channel *channel;
    uint8_t (*cau_entries_in)[LINE_BYTES];
    uint8_t (*cau_entries_out)[LINE_BYTES];
};

/* A packet to send. Its fields are as they lie in memory. */
struct cau_packet {
    uint64_t type;
    uint64_t status;
    uint64_t description;
    uint64_t cookies[2];
    unsigned lane_count;
    const uint64_t *lanes;
    const uint8_t *buffer;
    size_t buffer_bytes;
};

/* For a `wire`, once the channel is open. */
struct header cau_header(const struct channel *channel);

static inline struct cau_ledger *edge_ledger(const struct cau_edge *edge)
{
    return &edge->neighbour->ledgers[edge->id];
}

static inline struct channel *edge_channel(const struct cau_edge *edge)
{
    return edge->neighbour->wire.channel;
}

static inline uint64_t cau_sequence_word(uint32_t sequence)
{
    return bits_cau_seq_num(sequence) | bits_cau_entry(sequence);
}

/* False until the channel is open, and the last group with this id has left it. */
bool edge_begin(struct cau_edge *edge);

/* Writes all of a packet but its base header and sequence word. */
static __rte_always_inline void cau_write_packet(uint8_t *to, const struct cau_packet *packet)
{
    for (unsigned i = packet->lane_count; i-- > 0;)
        fifo_store(to + WIRE_END_cau + i * sizeof(uint64_t), packet->lanes[i]);
    fifo_store(to + CAU_DESCRIPTION_OFFSET,
               packet->description | bits_cau_payload_cnt(0xFF00 >> packet->lane_count));
    fifo_store(to + CAU_COOKIES_OFFSET, packet->cookies[0]);
    fifo_store(to + CAU_COOKIES_OFFSET + sizeof(uint64_t), packet->cookies[1]);
}

static inline struct header cau_packet_header(const struct cau_neighbour *neighbour,
                                              const struct cau_packet *packet)
{
    return (struct header){
        {neighbour->wire.header.word[0] | packet->type,
         neighbour->wire.header.word[1] | bits_base_pkt_len(1) | packet->status}};
}

/* The two ends of a local edge's buffer. The second only starts to fetch it. */
void edge_fill_buffer(struct channel *channel, uint8_t *buffer, const uint8_t *bytes,
                      size_t length);
void edge_fetch_buffer(struct channel *channel, const uint8_t *buffer, size_t length);

bool edge_send_by_fifo(struct cau_edge *edge, struct cau_packet packet);

/* False if it has to wait. The edge has begun, and its FIFO has no run of updates under way. */
static __rte_always_inline bool edge_send(struct cau_edge *edge, const struct cau_packet *packet)
{
    struct channel *channel = edge->channel;

    if (unlikely(channel->relayed))
        return edge_send_by_fifo(edge, *packet);
    const uint32_t sequence = ++edge->sent;
    const struct header header = cau_packet_header(edge->neighbour, packet);
    uint8_t *slot = edge->cau_entries_out[sequence % 2];

    if (packet->buffer_bytes)
        edge_fill_buffer(channel, (*channel->buffers_out)[edge->id][sequence % 2], packet->buffer,
                         packet->buffer_bytes);
    cau_write_packet(slot, packet);
    fifo_store(slot, header.word[0]);
    fifo_store(slot + sizeof(uint64_t), header.word[1]);
    /* Pairs with the acquire in edge_peek(): publishes the rest of the entry. */
    atomic_store_explicit((_Atomic uint64_t *)(slot + CAU_SEQUENCE_OFFSET),
                          cau_sequence_word(sequence), memory_order_release);
    channel_notify(channel, WAKE_CAU);
    edge->neighbour->wire.traffic->sent[TRAFFIC_CAU]++;
    return true;
}

/* The next packet, if it comes within that many pauses; or NULL. The edge has begun. */
static inline const uint8_t *edge_peek(const struct cau_edge *edge, unsigned pauses)
{
    const uint32_t sequence = edge->received + 1;
    const uint64_t expected = cau_sequence_word(sequence);
    const uint8_t *slot = edge->cau_entries_in[sequence % 2];

    while (atomic_load_explicit((const _Atomic uint64_t *)(slot + CAU_SEQUENCE_OFFSET),
                                memory_order_acquire) != expected) {
        if (!pauses-- || edge->channel->relayed)
            return NULL;
        rte_pause();
    }
    return slot;
}

/*
 * Moves past that packet, and returns its buffer. The neighbour has finished with our next entry
 * and is not yet polling it, so this is the moment to take its cache line.
 */
static inline const uint8_t *edge_advance(struct cau_edge *edge)
{
    prefetch_for_write(edge->cau_entries_out[(edge->sent + 1) % 2]);
    edge->has_heard = true;
    edge->neighbour->wire.traffic->received++;
    return (*edge->channel->buffers_in)[edge->id][++edge->received % 2];
}

/* True if no further packet will come, and then it says why. */
bool edge_is_spent(const struct cau_edge *edge, struct cau_ending *why);

/* Leaves a farewell owed. */
void edge_end(struct cau_edge *edge, struct cau_ending why);

/* Sends those that are owed and have room. The channel is open, as for edge_send(). */
void cau_send_fins(struct cau_neighbour *neighbour);

/* True if we have left some group that the neighbour has not. */
bool cau_awaits_fins(const struct cau_neighbour *neighbour);

/* True for the packets that cau_take() is for. */
static inline bool cau_takes(const struct header *header)
{
    return type_is_cau(base_header_type(header)) ||
           (base_dst_cau(header) && base_header_type(header) == PACKET_HALF_WRITE);
}

/* Takes one from the request FIFO. Returns its tree's id, or -1 if it makes no sense. */
int cau_take(struct cau_neighbour *neighbour, const struct header *header, const uint8_t *packet);
