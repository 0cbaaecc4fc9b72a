/*
 * A round: one packet each way on each edge of the tree. It combines a value of up to
 * CHANNEL_BUFFER_BYTES, checks that all the members made the same call, and gives them all the same
 * status.
 *
 * A value that is to be combined goes up the tree in reduce packets, and the result comes down in
 * multicast packets. A broadcast goes in multicast packets, whether up or down. Where an edge has
 * no value to carry in one direction, it carries an acknowledgement.
 */
#pragma once

#include "hfi/cau/arithmetic.h"
#include "hfi/cau/edge.h"
#include "hfi/cau/tree.h"

/*
 * The parameters of a call, in their wire format. Every packet carries them, and the round fails if
 * a neighbour's differ from ours.
 */
struct cau_params {
    uint64_t description; /* the group id, type and function */
    uint64_t cookies[2];  /* the count; and the kind, root and signature */
};

/* One member's progress through a round. */
struct cau_round {
    unsigned step;           /* the next in the plan */
    unsigned status;         /* the failures that are known so far, such as CAU_MEMBERS_DIFFER */
    unsigned received_edges; /* a bit for each edge whose packet has come */
    unsigned value_edges;    /* a bit for each edge whose packet brought a value */
    shfi_type type;
    shfi_function function; /* SHFI_NO_OP with nonzero `bytes` is a broadcast */
    size_t bytes;
    const uint8_t *value; /* the partial result; NULL until a broadcast has come */
    uint8_t *result;      /* where the final value goes */
};

/* One member's part of a group's tree. */
struct cau_tree {
    struct cau_round round;
    struct cau_params params;
    cau_combiner *combine;
    struct cau_plan plan;
    struct cau_edge edges[CAU_MOST_EDGES];
    unsigned work; /* changes when a step has been taken */
    alignas(CACHE_LINE_BYTES) uint8_t scratch[CHANNEL_BUFFER_BYTES]; /* holds partial results */
};

/*
 * How many of a packet's 64-bit lanes carry the value, or 0 if the entry's buffer does. A 32-bit
 * element takes a whole lane.
 */
static inline unsigned round_lanes(const struct cau_round *round)
{
    const size_t lanes = round->type & SHFI_INT64 ? (round->bytes + 7) / 8 : round->bytes / 4;

    return lanes <= CAU_LANES ? lanes : 0;
}

/*
 * Puts the value into lanes: elements in network byte order, and a broadcast's bytes as they are.
 */
static inline void round_pack(const struct cau_round *round, uint64_t *lanes, unsigned count)
{
    if (round->function == SHFI_NO_OP) {
        lanes[count - 1] = 0;
        copy_bytes(lanes, round->value, round->bytes);
        return;
    }
    for (unsigned i = 0; i < count; i++)
        lanes[i] = htobe64(round->type & SHFI_INT64 ? ((const loose_uint64 *)round->value)[i]
                                                    : ((const loose_uint32 *)round->value)[i]);
}

union round_elements {
    uint64_t wide[CAU_LANES];
    uint32_t narrow[CAU_LANES];
};

/* The reverse of round_pack(). Returns the value, which is in `elements` or in the packet. */
static inline const void *round_unpack(const struct cau_round *round, const uint8_t *packet,
                                       union round_elements *elements, unsigned count)
{
    if (round->function == SHFI_NO_OP)
        return packet + WIRE_END_cau;
    for (unsigned i = 0; i < count; i++) {
        const uint64_t lane = be64toh(fifo_load(packet + WIRE_END_cau + i * sizeof lane));

        if (round->type & SHFI_INT64)
            elements->wide[i] = lane;
        else
            elements->narrow[i] = lane;
    }
    return elements;
}

/* Takes a step that sends. False if it has to wait. */
static __rte_always_inline bool round_send(struct cau_tree *tree, struct cau_step step)
{
    const struct cau_round *round = &tree->round;
    const bool broadcasts = round->bytes && round->function == SHFI_NO_OP;
    uint64_t lanes[CAU_LANES];
    struct cau_packet packet = {.type = step.action == CAU_SEND_UP && !broadcasts
                                            ? bits_base_header_type(PACKET_CAU_REDUCE)
                                            : bits_base_header_type(PACKET_CAU_MULTICAST),
                                .description = tree->params.description,
                                .cookies = {tree->params.cookies[0], tree->params.cookies[1]},
                                .lanes = lanes,
                                .buffer = round->value};

    if (unlikely(round->status) ||
        (broadcasts && (!round->value || round->value_edges >> step.edge & 1))) {
        packet.type = bits_base_header_type(PACKET_CAU_ACK);
        packet.status = bits_base_status(round->status);
    } else if ((packet.lane_count = round_lanes(round))) {
        round_pack(round, lanes, packet.lane_count);
    } else {
        packet.buffer_bytes = round->bytes;
    }
    return edge_send(&tree->edges[step.edge], &packet);
}

/*
 * Combines a neighbour's value with ours, or copies it. Only the last packet to come writes
 * `result`, because only that one carries every member's status. So a failed round leaves the
 * program's output untouched.
 */
static inline void round_take_value(struct cau_tree *tree, struct cau_step step,
                                    const uint8_t *packet, const uint8_t *buffer)
{
    struct cau_round *round = &tree->round;
    union round_elements elements;
    const unsigned lanes = round_lanes(round);
    const void *theirs = lanes ? round_unpack(round, packet, &elements, lanes) : buffer;
    uint8_t *to = step.edge + 1U == tree->plan.edge_count ? round->result : tree->scratch;
    const bool ours_first = step.action == CAU_COMBINE_AFTER;

    if (!lanes)
        edge_fetch_buffer(tree->edges[step.edge].channel, buffer, round->bytes);
    if (step.action == CAU_TAKE_RESULT || round->function == SHFI_NO_OP)
        copy_long(to, theirs, round->bytes);
    else
        tree->combine(round->type, round->function, to, ours_first ? round->value : theirs,
                      ours_first ? theirs : round->value, round->bytes);
    round->value = to;
    round->value_edges |= 1U << step.edge;
}

/* Takes a step that receives. False if the packet has not come. */
static __rte_always_inline bool round_receive(struct cau_tree *tree, struct cau_step step,
                                              unsigned pauses)
{
    struct cau_round *round = &tree->round;
    const uint8_t *packet = edge_peek(&tree->edges[step.edge], pauses);

    if (!packet)
        return false;
    const uint8_t *buffer = edge_advance(&tree->edges[step.edge]);
    const struct header header = {{fifo_load(packet), fifo_load(packet + sizeof(uint64_t))}};
    const uint64_t differences =
        ((fifo_load(packet + CAU_DESCRIPTION_OFFSET) & ~bits_cau_payload_cnt(UINT8_MAX)) ^
         tree->params.description) |
        (fifo_load(packet + CAU_COOKIES_OFFSET) ^ tree->params.cookies[0]) |
        (fifo_load(packet + CAU_COOKIES_OFFSET + sizeof(uint64_t)) ^ tree->params.cookies[1]);

    round->received_edges |= 1U << step.edge;
    round->status |= (base_status(&header) & ~CAU_ENDED) | (differences ? CAU_MEMBERS_DIFFER : 0);
    if (round->bytes && likely(!round->status) && base_header_type(&header) != PACKET_CAU_ACK)
        round_take_value(tree, step, packet, buffer);
    return true;
}

/*
 * Takes as many steps as it can, and spins for up to `pauses` for each local packet. True when the
 * round is over.
 */
static __rte_always_inline bool round_advance(struct cau_tree *tree, unsigned pauses)
{
    struct cau_round *round = &tree->round;

    for (unsigned index = round->step; index < tree->plan.step_count; index++) {
        const struct cau_step step = tree->plan.steps[index];
        struct cau_edge *edge = &tree->edges[step.edge];

        if ((unlikely(!edge->has_begun) && !edge_begin(edge)) ||
            !(step.action <= CAU_SEND_DOWN ? round_send(tree, step)
                                           : round_receive(tree, step, pauses))) {
            tree->work += index != round->step;
            round->step = index;
            return false;
        }
    }
    tree->work++;
    if (round->value != round->result && round->value && !round->status)
        copy_long(round->result, round->value, round->bytes);
    round->received_edges = 0;
    return true;
}
