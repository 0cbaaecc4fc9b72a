/*
 * One member's CAU for one group: it takes a collective to its end. It does no I/O, beyond the
 * channels and the reader that it is given.
 *
 * A collective that fits in an entry is one round. A longer one is a vector's moves and rounds.
 */
#pragma once

#include "cau/round.h"
#include "cau/vector.h"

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

/* A call that is not sound still takes a round, so that the other members hear of it. */
void cau_start(struct cau_unit *unit, const struct shfi_collective *call, bool is_sound);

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
