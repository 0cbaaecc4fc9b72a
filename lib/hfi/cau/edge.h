/*
 * An edge of a group's tree: the CAU packets that two neighbours exchange over their channel.
 *
 * For each group id the channel has two CAU entries in each direction, A and B, which are used in
 * turn. An entry holds one packet, and has a buffer for a value that is too long for the packet. A
 * neighbour on this host writes straight into both. A neighbour on another host uses the FIFO of
 * requests: it sends the buffer as RDMA writes and then the packet, and our engine copies them into
 * the entry. Every round carries one packet each way, so no member can get two rounds ahead, and an
 * entry is free by the time that it is used again.
 *
 * The last packet on an edge is a FIN, which always goes by the FIFO. As in TCP, it tells the
 * neighbour that no more will come. Once both ends have sent one, the next group with that id can
 * begin.
 */
#pragma once

#include "hfi/rdma/packet.h"

enum {
    CAU_DESCRIPTION_OFFSET = 16,
    CAU_SEQUENCE_OFFSET = 24,
    CAU_COOKIES_OFFSET = 32,

    /* Failures, which a packet's status passes on to every member. */
    CAU_MEMBERS_DIFFER = STATUS_DESCRIPTOR_FAILURE,
    CAU_NO_MEMORY = STATUS_POWERBUS_MASTER,
    CAU_UNREADABLE = STATUS_TRANSLATION_FAULT,
    CAU_ENDED = STATUS_KILLED, /* on the wire, this marks a FIN */
};

/* Why a group ended: which member left it, and how. */
struct cau_end_reason {
    uint32_t address;        /* the member's ISR and window number */
    enum conn_status status; /* CONN_OK if it closed the group */
};

/*
 * What has passed over a channel for one group id, across all the groups that have had that id.
 * Each far_ field is the neighbour's value, from its last FIN.
 */
struct cau_history {
    uint32_t fins; /* how many groups with this id we have ended */
    uint32_t far_fins;
    uint32_t sent; /* the sequence number of our last packet before our last FIN */
    uint32_t far_sent;
    struct cau_end_reason end_reason;
    struct cau_end_reason far_end_reason;
};

/*
 * The CAU's end of a channel, which all groups share. The owner sets `wire`; the rest starts as
 * zeros.
 */
struct cau_neighbour {
    struct rdma_wire wire;
    uint64_t fins_owed; /* a bit for each group id whose FIN is still to be sent */
    struct cau_history histories[CHANNEL_TREES];
};

/*
 * One group's use of that channel. The owner sets `neighbour` and `id`; the rest starts as zeros.
 */
struct cau_edge {
    struct cau_neighbour *neighbour;
    unsigned id;          /* the group's */
    bool has_begun;       /* edge_begin() has succeeded */
    bool has_received;    /* a packet has come from the neighbour */
    uint32_t buffer_sent; /* bytes of the outgoing packet's buffer that are in the FIFO */

    /* Set by edge_begin(). The first two are the sequence numbers of the last packets. */
    uint32_t sent;
    uint32_t received;
    struct channel *channel;
    uint8_t (*cau_entries_in)[LINE_BYTES];
    uint8_t (*cau_entries_out)[LINE_BYTES];
};

/* A packet to send. Its header fields and lanes are already in their wire format. */
struct cau_packet {
    uint64_t type;
    uint64_t status;
    uint64_t description;
    uint64_t cookies[2];
    unsigned lane_count; /* of the 64-bit values in the packet itself */
    const uint64_t *lanes;
    const uint8_t *buffer; /* a longer value, for the entry's buffer */
    size_t buffer_bytes;
};

/* The base header for a neighbour's `wire`. The channel must be open. */
struct header cau_header(const struct channel *channel);

static inline struct cau_history *edge_history(const struct cau_edge *edge)
{
    return &edge->neighbour->histories[edge->id];
}

static inline struct channel *edge_channel(const struct cau_edge *edge)
{
    return edge->neighbour->wire.channel;
}

/* The word of a packet that holds its sequence number. Writing it last marks an entry as full. */
static inline uint64_t cau_sequence_word(uint32_t sequence)
{
    return bits_cau_seq_num(sequence) | bits_cau_entry(sequence);
}

/*
 * Starts to use the edge. False until the channel is open, and both ends have sent their FINs for
 * the previous group with this id.
 */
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

/* The base header of a packet to that neighbour. */
static inline struct header cau_packet_header(const struct cau_neighbour *neighbour,
                                              const struct cau_packet *packet)
{
    return (struct header){
        {neighbour->wire.header.word[0] | packet->type,
         neighbour->wire.header.word[1] | bits_base_pkt_len(1) | packet->status}};
}

/* Copies a value into the buffer of a local neighbour's entry. */
void edge_fill_buffer(struct channel *channel, uint8_t *buffer, const uint8_t *bytes,
                      size_t length);

/* Starts to prefetch the buffer of one of our entries. */
void edge_fetch_buffer(struct channel *channel, const uint8_t *buffer, size_t length);

/* edge_send() for a neighbour on another host. After false, call it again with the same packet. */
bool edge_send_by_fifo(struct cau_edge *edge, struct cau_packet packet);

/* Sends this round's packet. False if it has to wait for room. The edge must have begun. */
static __rte_always_inline bool edge_send(struct cau_edge *edge, const struct cau_packet *packet)
{
    struct channel *channel = edge->channel;

    if (unlikely(channel->relayed))
        return edge_send_by_fifo(edge, *packet);
    const uint32_t sequence = ++edge->sent;
    const struct header header = cau_packet_header(edge->neighbour, packet);
    uint8_t *entry = edge->cau_entries_out[sequence % 2];

    if (packet->buffer_bytes)
        edge_fill_buffer(channel, (*channel->buffers_out)[edge->id][sequence % 2], packet->buffer,
                         packet->buffer_bytes);
    cau_write_packet(entry, packet);
    fifo_store(entry, header.word[0]);
    fifo_store(entry + sizeof(uint64_t), header.word[1]);
    /* Pairs with the acquire in edge_peek(): publishes the rest of the entry. */
    atomic_store_explicit((_Atomic uint64_t *)(entry + CAU_SEQUENCE_OFFSET),
                          cau_sequence_word(sequence), memory_order_release);
    channel_notify(channel, WAKE_CAU);
    edge->neighbour->wire.traffic->sent[TRAFFIC_CAU]++;
    return true;
}

/*
 * The next packet, or NULL. It spins for up to `pauses` pause instructions if the neighbour is
 * local. The edge must have begun.
 */
static inline const uint8_t *edge_peek(const struct cau_edge *edge, unsigned pauses)
{
    const uint32_t sequence = edge->received + 1;
    const uint64_t expected = cau_sequence_word(sequence);
    const uint8_t *entry = edge->cau_entries_in[sequence % 2];

    while (atomic_load_explicit((const _Atomic uint64_t *)(entry + CAU_SEQUENCE_OFFSET),
                                memory_order_acquire) != expected) {
        if (!pauses-- || edge->channel->relayed)
            return NULL;
        rte_pause();
    }
    return entry;
}

/*
 * Consumes the packet from edge_peek(), and returns its buffer. The neighbour has finished with the
 * entry that we will write next and is not yet polling it, so this is the moment to prefetch it.
 */
static inline const uint8_t *edge_advance(struct cau_edge *edge)
{
    prefetch_for_write(edge->cau_entries_out[(edge->sent + 1) % 2]);
    edge->has_received = true;
    edge->neighbour->wire.traffic->received++;
    return (*edge->channel->buffers_in)[edge->id][++edge->received % 2];
}

/* True if the neighbour has sent a FIN or has gone, and no packet is left to read. Sets *why. */
bool edge_is_at_eof(const struct cau_edge *edge, struct cau_end_reason *why);

/* Ends our use of the edge, and queues a FIN for cau_send_fins(). */
void edge_end(struct cau_edge *edge, struct cau_end_reason why);

/* Sends as many of the queued FINs as the FIFO has room for. The channel must be open. */
void cau_send_fins(struct cau_neighbour *neighbour);

/* True if we have left some group that the neighbour has not. */
bool cau_awaits_fins(const struct cau_neighbour *neighbour);

/* True for the packets that cau_take() is for. */
static inline bool cau_takes(const struct header *header)
{
    return type_is_cau(base_header_type(header)) ||
           (base_dst_cau(header) && base_header_type(header) == PACKET_HALF_WRITE);
}

/*
 * Moves a packet from the FIFO of requests into its entry or buffer, or records a FIN. Returns its
 * group's id, or -1 if it is malformed.
 */
int cau_take(struct cau_neighbour *neighbour, const struct header *header, const uint8_t *packet);
