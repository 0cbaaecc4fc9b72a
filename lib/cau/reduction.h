/* One operation of the CAU on up to eight lanes, and its packets. It does no I/O. */
#pragma once

#include "cau/tree.h"
#include "fifo/fifo.h"
#include "shfi/common.h"

enum {
    CAU_DESCRIPTION_OFFSET = 16, /* the word with the group, type, function and lanes */
    CAU_SEQUENCE_OFFSET = 24,    /* the word with the sequence number and entry */
    CAU_COUNT_OFFSET = 32,       /* the left cookie: the elements in the whole call */

    /* A packet's status passes a failure on to every member. */
    CAU_MEMBER_GONE = STATUS_KILLED,
    CAU_MEMBERS_DIFFER = STATUS_DESCRIPTOR_FAILURE,
};

struct reduction {
    uint64_t description;
    uint64_t count;
    unsigned status;
    unsigned lane_count;
    shfi_type type;
    enum cau_function function;
    uint64_t lanes[CAU_LANES]; /* a 32-bit value is in the low half */
};

static inline size_t cau_type_bytes(shfi_type type)
{
    return type & SHFI_INT64 ? sizeof(uint64_t) : sizeof(uint32_t);
}

/* 0, or -EINVAL for a combination that makes no sense. */
int cau_check(shfi_type type, shfi_function function);

/* Takes the next `lanes` elements of a call on `count`. A barrier is CAU_NOP with none. */
static inline void reduction_begin(struct reduction *reduction, unsigned group, shfi_type type,
                                   enum cau_function function, uint64_t count, const void *data,
                                   unsigned lanes)
{
    reduction->description = bits_cau_group_id(group) | bits_cau_op_attr_float(type) |
                             bits_cau_op_attr_64bit(type >> 1) |
                             bits_cau_op_attr_unsigned(type >> 2) | bits_cau_function(function) |
                             bits_cau_payload_cnt(0xFF00 >> lanes);
    reduction->count = htobe64(count);
    reduction->status = 0;
    reduction->lane_count = lanes;
    reduction->type = type;
    reduction->function = function;
    for (unsigned i = 0; i < lanes; i++)
        reduction->lanes[i] = cau_type_bytes(type) == 8 ? ((const unaligned_uint64_t *)data)[i]
                                                        : ((const unaligned_uint32_t *)data)[i];
}

static inline void reduction_result(const struct reduction *reduction, void *data)
{
    for (unsigned i = 0; i < reduction->lane_count; i++) {
        if (cau_type_bytes(reduction->type) == 8)
            ((unaligned_uint64_t *)data)[i] = reduction->lanes[i];
        else
            ((unaligned_uint32_t *)data)[i] = reduction->lanes[i];
    }
}

/* Each edge counts its packets from 1, and uses entries A and B in turn. */
static inline uint64_t cau_sequence_word(uint32_t sequence)
{
    return bits_cau_seq_num(sequence) | bits_cau_entry(sequence);
}

/* `header` has the edge's addresses. */
static inline struct header reduction_header(const struct reduction *reduction,
                                             struct header header, enum cau_action action)
{
    header.word[0] |=
        bits_base_header_type(action == CAU_SEND_REDUCE ? PACKET_CAU_REDUCE : PACKET_CAU_MULTICAST);
    header.word[1] |= bits_base_pkt_len(1) | bits_base_status(reduction->status);
    return header;
}

/* Writes all of a packet but its base header and sequence word, and returns its length. */
static inline size_t reduction_write(const struct reduction *reduction, uint8_t *packet)
{
    for (unsigned i = reduction->lane_count; i-- > 0;)
        fifo_store(packet + WIRE_END_cau + 8 * i, htobe64(reduction->lanes[i]));
    fifo_store(packet + CAU_DESCRIPTION_OFFSET, reduction->description);
    fifo_store(packet + CAU_COUNT_OFFSET, reduction->count);
    fifo_store(packet + CAU_COUNT_OFFSET + 8, 0);
    return WIRE_END_cau + 8 * reduction->lane_count;
}

void reduction_combine(struct reduction *reduction, enum cau_action action, const uint8_t *packet);

/* Takes in a neighbour's packet, which is a whole line. */
static inline void reduction_read(struct reduction *reduction, enum cau_action action,
                                  const uint8_t *packet)
{
    const struct header header = {{0, fifo_load(packet + 8)}};

    reduction->status |= base_status(&header);
    if (unlikely(fifo_load(packet + CAU_DESCRIPTION_OFFSET) != reduction->description ||
                 fifo_load(packet + CAU_COUNT_OFFSET) != reduction->count))
        reduction->status |= CAU_MEMBERS_DIFFER;
    else if (reduction->lane_count)
        reduction_combine(reduction, action, packet);
}
