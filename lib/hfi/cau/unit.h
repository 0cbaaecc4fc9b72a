/*
 * One member's CAU for one group: it takes a collective to its end. It does no I/O, beyond the
 * channels and the reader that it is given.
 *
 * A collective that fits in an entry is one round. A longer one is a vector's moves and rounds.
 */
#pragma once

#include "hfi/cau/round.h"
#include "hfi/cau/vector.h"

struct cau_unit {
    const struct shfi_collective *call;
    enum cau_phase {
        CAU_ONLY_ROUND,
        CAU_ROUND_OF_BLOCKS, /* whose result is in the tree's scratch */
        CAU_ROUND_OF_KEYS,
        CAU_MOVING,
        CAU_ROUND_BETWEEN_MOVES,
    } phase;
    uint32_t member;
    uint32_t members;
    uint32_t signature; /* of their list */
    unsigned id;
    size_t bytes; /* of a block, or of the vector if it has none */
    size_t most_short_blocks[SHFI_ALLTOALL + 1];
    struct cau_tree tree;
    struct cau_vector vector;

    /* Of the members' stages, by position. They are exchanged before the first long vector. */
    uint64_t *keys;
    uint64_t own_key;
    uint32_t keys_known;
};

/*
 * The unit starts as zeros, but for its vector's `reader` and `owner`. The caller then gives each
 * edge its neighbour. Before the first long vector it sets `keys`, `own_key` and the vector's
 * `stage` and `landing`; or else that fails with CAU_NO_MEMORY.
 */
int cau_unit_init(struct cau_unit *unit, unsigned id, const struct placement *placement,
                  uint32_t member, uint32_t signature);

/* 0, or -EINVAL with the reason. */
int cau_check(const struct cau_unit *unit, const struct shfi_collective *call);

static inline size_t cau_block_bytes(const struct shfi_collective *call)
{
    if (!kind_combines(call->kind))
        return call->kind == SHFI_BARRIER ? 0 : call->count;
    return call->function == SHFI_NO_OP ? 0 : call->count * cau_type_bytes(call->type);
}

/* For a call that is sound. */
static inline bool cau_is_long(const struct cau_unit *unit, const struct shfi_collective *call)
{
    return cau_block_bytes(call) > unit->most_short_blocks[call->kind] && unit->members > 1;
}

static inline struct cau_terms cau_terms_of(const struct cau_unit *unit,
                                            const struct shfi_collective *call)
{
    const shfi_type type = kind_combines(call->kind) ? call->type : 0;
    const uint64_t root = kind_has_root(call->kind) ? (uint32_t)call->root : 0;

    return (struct cau_terms){
        bits_cau_group_id(unit->id) | bits_cau_op_attr_float(type) |
            bits_cau_op_attr_64bit(type >> 1) | bits_cau_op_attr_unsigned(type >> 2) |
            bits_cau_function(kind_combines(call->kind) ? call->function : SHFI_NO_OP),
        {htobe64(call->kind == SHFI_BARRIER ? 0 : call->count),
         htobe64((uint64_t)call->kind << 56 | root << 32 | unit->signature)}};
}

static inline void cau_begin_empty_round(struct cau_unit *unit, enum cau_phase phase,
                                         unsigned status)
{
    unit->phase = phase;
    unit->tree.round = (struct cau_round){.status = status};
}

void cau_begin_long(struct cau_unit *unit);
void cau_begin_round_of_blocks(struct cau_unit *unit);

/* A call that is not sound still takes a round, so that the other members hear of it. */
static __rte_always_inline void cau_start(struct cau_unit *unit, const struct shfi_collective *call,
                                          bool is_sound)
{
    const bool is_root = (uint32_t)call->root == unit->member;

    unit->call = call;
    unit->bytes = cau_block_bytes(call);
    unit->tree.terms = cau_terms_of(unit, call);
    if (!unit->bytes || unlikely(!is_sound)) {
        cau_begin_empty_round(unit, CAU_ONLY_ROUND, is_sound ? 0 : CAU_MEMBERS_DIFFER);
    } else if (cau_is_long(unit, call)) {
        cau_begin_long(unit);
    } else if (kind_has_blocks(call->kind) && unit->members > 1) {
        cau_begin_round_of_blocks(unit);
    } else {
        const bool broadcasts = call->kind == SHFI_BCAST;

        unit->phase = CAU_ONLY_ROUND;
        unit->tree.round = (struct cau_round){
            .type = broadcasts ? SHFI_UINT64 : call->type,
            .function = broadcasts ? SHFI_NO_OP : call->function,
            .bytes = unit->bytes,
            .value = !broadcasts ? call->input
                     : is_root   ? call->output
                                 : NULL,
            .result = call->kind == SHFI_REDUCE && !is_root ? unit->tree.scratch : call->output};
    }
}

/* As round_advance(), for up to one chunk. At the end cau_status() has the failures, if any. */
bool cau_advance(struct cau_unit *unit, unsigned pauses);

static inline unsigned cau_status(const struct cau_unit *unit)
{
    return unit->tree.round.status;
}

/* Changes with any progress. */
static inline unsigned cau_work(const struct cau_unit *unit)
{
    return unit->tree.work + unit->vector.work;
}

/* An edge that will never bring the packet that this round or the next needs of it; or -1. */
int cau_find_spent_edge(const struct cau_unit *unit, struct cau_ending *why);

/* Has an edge start afresh with a new channel to its member, from which nothing had come. */
void cau_renew_edge(struct cau_unit *unit, unsigned edge, struct cau_neighbour *neighbour);
