/*
 * One member's collective acceleration unit (CAU) for one group: the state machine that runs one
 * collective at a time. It does no I/O except through the channels and the reader that it is given.
 *
 * A short collective, whose data fits in a CAU entry, is a single round (round.h). A long one
 * alternates the moves of vector.h with empty rounds, which act as barriers.
 *
 * Reduce-scatter, allgather and alltoall have a block of data for each member. The other
 * collectives have a single vector.
 */
#pragma once

#include "hfi/cau/round.h"
#include "hfi/cau/vector.h"

struct cau_unit {
    const struct shfi_collective *call; /* the collective that is running */
    enum cau_phase {
        CAU_ONLY_ROUND,      /* a short collective's round, or a long one's last */
        CAU_ROUND_OF_BLOCKS, /* a short one with blocks; the result is in the scratch */
        CAU_ROUND_OF_KEYS,   /* exchanging the keys of the stages */
        CAU_MOVING,          /* a move of a long vector */
        CAU_ROUND_BETWEEN_MOVES,
    } phase;
    uint32_t member; /* our index in the list of members */
    uint32_t members;
    uint32_t signature; /* a checksum of that list */
    unsigned id;        /* the group's */
    size_t bytes;       /* of a block, or of the vector if the collective has no blocks */
    size_t most_short_blocks[SHFI_ALLTOALL + 1]; /* by kind: the most `bytes` for one round */
    struct cau_tree tree;
    struct cau_vector vector;

    /*
     * The keys of the members' stages, by position. They are exchanged before the first long
     * vector.
     */
    uint64_t *keys;
    uint64_t own_key;
    uint32_t keys_known;
};

/*
 * Sets up a unit, which must be zeros except for its vector's `reader` and `owner`. The caller then
 * gives each edge its neighbour. Before the first long vector it must set `keys`, `own_key` and the
 * vector's `stage` and `read_buffer`, or that collective fails with CAU_NO_MEMORY.
 */
int cau_unit_init(struct cau_unit *unit, unsigned id, const struct placement *placement,
                  uint32_t member, uint32_t signature);

/* Checks a call's arguments. Returns 0, or -EINVAL with a message. */
int cau_check(const struct cau_unit *unit, const struct shfi_collective *call);

/* The length of a call's block, or of its vector if it has no blocks. */
static inline size_t cau_block_bytes(const struct shfi_collective *call)
{
    if (!kind_combines(call->kind))
        return call->kind == SHFI_BARRIER ? 0 : call->count;
    return call->function == SHFI_NO_OP ? 0 : call->count * cau_type_bytes(call->type);
}

/* True if a valid call needs more than one round, and so a stage. */
static inline bool cau_is_long(const struct cau_unit *unit, const struct shfi_collective *call)
{
    return cau_block_bytes(call) > unit->most_short_blocks[call->kind] && unit->members > 1;
}

/* Encodes what the members' calls must agree on. */
static inline struct cau_params cau_params_of(const struct cau_unit *unit,
                                              const struct shfi_collective *call)
{
    const shfi_type type = kind_combines(call->kind) ? call->type : 0;
    const uint64_t root = kind_has_root(call->kind) ? (uint32_t)call->root : 0;

    return (struct cau_params){
        bits_cau_group_id(unit->id) | bits_cau_op_attr_float(type) |
            bits_cau_op_attr_64bit(type >> 1) | bits_cau_op_attr_unsigned(type >> 2) |
            bits_cau_function(kind_combines(call->kind) ? call->function : SHFI_NO_OP),
        {htobe64(call->kind == SHFI_BARRIER ? 0 : call->count),
         htobe64((uint64_t)call->kind << 56 | root << 32 | unit->signature)}};
}

/* Begins a round that carries only a status. */
static inline void cau_begin_empty_round(struct cau_unit *unit, enum cau_phase phase,
                                         unsigned status)
{
    unit->phase = phase;
    unit->tree.round = (struct cau_round){.status = status};
}

/* The slow paths of cau_start(). */
void cau_begin_long(struct cau_unit *unit);
void cau_begin_round_of_blocks(struct cau_unit *unit);

/* Begins a collective. An invalid call still takes a round, so that the other members fail too. */
static __rte_always_inline void cau_start(struct cau_unit *unit, const struct shfi_collective *call,
                                          bool is_valid)
{
    const bool is_root = (uint32_t)call->root == unit->member;

    unit->call = call;
    unit->bytes = cau_block_bytes(call);
    unit->tree.params = cau_params_of(unit, call);
    if (!unit->bytes || unlikely(!is_valid)) {
        cau_begin_empty_round(unit, CAU_ONLY_ROUND, is_valid ? 0 : CAU_MEMBERS_DIFFER);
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

/*
 * Does what it can of the collective, up to two rounds and their moves. `pauses` is as for
 * round_advance(). True when the collective is over.
 */
bool cau_advance(struct cau_unit *unit, unsigned pauses);

/* Once the collective is over: 0, or its failures, such as CAU_MEMBERS_DIFFER. */
static inline unsigned cau_status(const struct cau_unit *unit)
{
    return unit->tree.round.status;
}

/* A number that changes whenever the unit makes progress. */
static inline unsigned cau_work(const struct cau_unit *unit)
{
    return unit->tree.work + unit->vector.work;
}

/* Finds an edge that will never bring the packet that this round or the next needs; or -1. */
int cau_find_edge_at_eof(const struct cau_unit *unit, struct cau_end_reason *why);

/* Restarts an edge on a new channel to the same member. Nothing may have come on the old one. */
void cau_restart_edge(struct cau_unit *unit, unsigned edge, struct cau_neighbour *neighbour);
