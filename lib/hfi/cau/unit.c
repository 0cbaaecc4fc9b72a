#include "hfi/cau/unit.h"

#include <errno.h>
#include <stdckdint.h>

#include "core/base/error.h"
#include "core/base/settings.h"

enum {
    KEYS_PER_ROUND = CHANNEL_BUFFER_BYTES / sizeof(uint64_t),

    /*
     * A round of blocks carries every block to every member. Within a host, moves are cheaper once
     * the blocks add up to more than this.
     */
    MOST_LOCAL_ROUND_OF_BLOCKS = 2048,
};

/* In an allgather or alltoall of two members, each just broadcasts one block to the other. */
static bool swaps_blocks(const struct cau_unit *unit, enum shfi_collective_kind kind)
{
    return unit->members == 2 && kind >= SHFI_ALLGATHER;
}

static const uint8_t *block_for(const struct cau_unit *unit, uint32_t member)
{
    return (const uint8_t *)unit->call->input +
           (unit->call->kind == SHFI_ALLTOALL ? member * unit->bytes : 0);
}

int cau_unit_init(struct cau_unit *unit, unsigned id, const struct placement *placement,
                  uint32_t member, uint32_t signature)
{
    const size_t count = placement->count;
    const size_t blocks =
        placement->host_count == 1 ? MOST_LOCAL_ROUND_OF_BLOCKS : CHANNEL_BUFFER_BYTES;
    int error = cau_choose_combiner(setting_text(SETTING_VECTOR), &unit->tree.combine);

    unit->id = id;
    unit->member = member;
    unit->members = count;
    unit->signature = signature;
    for (int kind = 0; kind <= SHFI_ALLTOALL; kind++)
        unit->most_short_blocks[kind] = !kind_has_blocks(kind) || swaps_blocks(unit, kind)
                                            ? CHANNEL_BUFFER_BYTES
                                        : kind == SHFI_ALLTOALL ? blocks / count / count
                                                                : blocks / count;
    cau_plan(&unit->tree.plan, placement, placement->positions[member]);
    for (unsigned edge = 0; edge < unit->tree.plan.edge_count; edge++)
        unit->tree.edges[edge].id = id;
    unit->vector.combine = unit->tree.combine;
    vector_init(&unit->vector, placement, placement->positions[member]);
    return error;
}

/* Checking. */

/* Buffers may overlap only if they start together, or the shorter is a block of the longer. */
static bool overlaps_badly(uintptr_t one, size_t one_bytes, uintptr_t other, size_t other_bytes)
{
    if (one == other || one + one_bytes <= other || other + other_bytes <= one)
        return false;
    return one_bytes < other_bytes   ? one < other || (one - other) % one_bytes
           : other_bytes < one_bytes ? other < one || (other - one) % other_bytes
                                     : true;
}

int cau_check(const struct cau_unit *unit, const struct shfi_collective *call)
{
    const enum shfi_collective_kind kind = call->kind;

    if ((unsigned)kind > SHFI_ALLTOALL)
        return fail(EINVAL, "%d is not a kind of collective", kind);
    if (kind_combines(kind) && !cau_can_combine(call->type, call->function))
        return cau_refuse_combination(call->type, call->function);
    if (kind_has_root(kind) && (uint32_t)call->root >= unit->members)
        return fail(EINVAL, "there is no root %d in a group of %u", call->root, unit->members);
    const size_t block = cau_block_bytes(call), blocks = kind_has_blocks(kind) ? unit->members : 1;
    size_t all;

    if (kind != SHFI_BARRIER && ckd_mul(&all, call->count, blocks * sizeof(uint64_t)))
        return fail(EINVAL, "%zu elements are more than memory can hold", call->count);
    const bool has_input = kind != SHFI_BCAST;
    const bool has_output = kind != SHFI_REDUCE || (uint32_t)call->root == unit->member;

    if (block && ((has_input && !call->input) || (has_output && !call->output)))
        return fail(EINVAL, "a collective's buffer is NULL");
    if (block && has_input && has_output &&
        overlaps_badly((uintptr_t)call->input, kind == SHFI_ALLGATHER ? block : block * blocks,
                       (uintptr_t)call->output,
                       kind == SHFI_REDUCE_SCATTER ? block : block * blocks))
        return fail(EINVAL, "a collective's input and output overlap, but are not the same block");
    return 0;
}

/* Starting. */

/*
 * Begins a round that ORs the members' scratch buffers. Each member then fills in only its own
 * part, and the round gives all of them the whole.
 */
static void begin_gathering(struct cau_unit *unit, size_t bytes)
{
    struct cau_tree *tree = &unit->tree;

    tree->round = (struct cau_round){.type = SHFI_UINT64,
                                     .function = SHFI_BIT_OR,
                                     .bytes = RTE_ALIGN_CEIL(bytes, sizeof(uint64_t)),
                                     .value = tree->scratch,
                                     .result = tree->scratch};
    memset(tree->scratch, 0, tree->round.bytes);
}

static void begin_round_of_keys(struct cau_unit *unit)
{
    const uint32_t count = RTE_MIN(unit->members - unit->keys_known, (uint32_t)KEYS_PER_ROUND);

    unit->phase = CAU_ROUND_OF_KEYS;
    begin_gathering(unit, count * sizeof *unit->keys);
    if (run_has(unit->keys_known, count, unit->vector.me))
        memcpy(unit->tree.scratch + (unit->vector.me - unit->keys_known) * sizeof *unit->keys,
               &unit->own_key, sizeof unit->own_key);
    unit->tree.round.status = unit->own_key ? 0 : CAU_NO_MEMORY;
}

void cau_begin_long(struct cau_unit *unit)
{
    if (unit->keys_known < unit->members) {
        begin_round_of_keys(unit);
        return;
    }
    unit->phase = CAU_MOVING;
    vector_begin(&unit->vector, unit->call, unit->bytes);
}

void cau_begin_round_of_blocks(struct cau_unit *unit)
{
    const struct shfi_collective *call = unit->call;
    const size_t given = unit->bytes * (call->kind == SHFI_ALLGATHER ? 1 : unit->members);

    unit->phase = CAU_ROUND_OF_BLOCKS;
    if (call->kind == SHFI_REDUCE_SCATTER) {
        unit->tree.round = (struct cau_round){.type = call->type,
                                              .function = call->function,
                                              .bytes = given,
                                              .value = call->input,
                                              .result = unit->tree.scratch};
    } else if (swaps_blocks(unit, call->kind)) {
        unit->tree.round = (struct cau_round){.type = SHFI_UINT64,
                                              .bytes = unit->bytes,
                                              .value = block_for(unit, !unit->member),
                                              .result = unit->tree.scratch};
    } else {
        begin_gathering(unit, given * unit->members);
        copy_long(unit->tree.scratch + unit->member * given, call->input, given);
    }
}

/* Copies this member's share of a round of blocks from the scratch to the output. */
static void take_blocks(const struct cau_unit *unit)
{
    const struct shfi_collective *call = unit->call;
    const size_t block = unit->bytes, row = block * unit->members;
    const uint8_t *ours = unit->tree.scratch + unit->member * block;
    uint8_t *output = call->output;

    if (swaps_blocks(unit, call->kind)) {
        copy_long(output + unit->member * block, block_for(unit, unit->member), block);
        copy_long(output + !unit->member * block, unit->tree.scratch, block);
    } else if (call->kind == SHFI_ALLGATHER) {
        copy_long(output, unit->tree.scratch, row);
    } else if (call->kind == SHFI_REDUCE_SCATTER) {
        copy_long(output, ours, block);
    } else {
        for (uint32_t member = 0; member < unit->members; member++)
            copy_long(output + member * block, ours + member * row, block);
    }
}

/* Advancing. */

/* Chooses non-temporal stores for the stage if any local neighbour is on a distant core. */
static void measure_distances(struct cau_unit *unit)
{
    unit->vector.streams = false;
    for (unsigned edge = 0; edge < unit->tree.plan.edge_count; edge++) {
        struct channel *channel = edge_channel(&unit->tree.edges[edge]);

        if (channel->relayed)
            continue;
        distance_note(&channel->distance, unit->vector.length);
        unit->vector.streams |= channel->distance.is_far;
    }
}

/* Works on the current move, and begins the round that follows it. False if the move must wait. */
static bool advance_move(struct cau_unit *unit)
{
    const enum vector_state state = vector_advance(&unit->vector);

    if (state != VECTOR_WAITS)
        measure_distances(unit);
    if (state != VECTOR_WAITS)
        cau_begin_empty_round(
            unit, state == VECTOR_NEEDS_ROUND ? CAU_ROUND_BETWEEN_MOVES : CAU_ONLY_ROUND,
            state == VECTOR_UNREADABLE ? CAU_UNREADABLE : 0);
    return state != VECTOR_WAITS;
}

/* Starts whatever follows a successful round. True if nothing does: the collective is over. */
static __rte_noinline bool continue_after_round(struct cau_unit *unit)
{
    if (unit->phase == CAU_ROUND_OF_BLOCKS) {
        take_blocks(unit);
        return true;
    }
    if (unit->phase == CAU_ROUND_OF_KEYS) {
        memcpy(unit->keys + unit->keys_known, unit->tree.scratch, unit->tree.round.bytes);
        unit->keys_known += unit->tree.round.bytes / sizeof *unit->keys;
        cau_begin_long(unit);
    } else {
        unit->phase = CAU_MOVING;
    }
    return false;
}

bool cau_advance(struct cau_unit *unit, unsigned pauses)
{
    for (unsigned rounds = 0; rounds < 2; rounds++) {
        if ((unlikely(unit->phase == CAU_MOVING) && !advance_move(unit)) ||
            !round_advance(&unit->tree, pauses))
            break;
        if (likely(unit->phase == CAU_ONLY_ROUND) || cau_status(unit) || continue_after_round(unit))
            return true;
    }
    return false;
}

/* Edges that end. */

int cau_find_edge_at_eof(const struct cau_unit *unit, struct cau_end_reason *why)
{
    for (unsigned edge = 0; edge < unit->tree.plan.edge_count; edge++) {
        if (!(unit->tree.round.received_edges >> edge & 1) &&
            edge_is_at_eof(&unit->tree.edges[edge], why))
            return edge;
    }
    return -1;
}

/*
 * Only on the edge that leads up do we send before we receive. If we have, that step is repeated.
 */
void cau_restart_edge(struct cau_unit *unit, unsigned edge, struct cau_neighbour *neighbour)
{
    struct cau_tree *tree = &unit->tree;

    tree->edges[edge] = (struct cau_edge){.neighbour = neighbour, .id = unit->id};
    if (tree->round.step && tree->plan.steps[tree->round.step - 1].edge == edge)
        tree->round.step--;
}
