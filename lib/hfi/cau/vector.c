#include "hfi/cau/vector.h"

#include "core/base/copy.h"

enum {
    HALF_BYTES = 1 << 20,
    LEAST_CHUNK_BYTES = 8 << 10, /* for each member, since a round costs more the more there are */
    LEAST_CELL_BYTES = 2048,
    LEAST_STREAMED_BYTES = 8 << 20, /* an output this long would only evict the caches' contents */
    SLICE_BYTES = 4096,             /* of a cell, combined at a time */
};

void vector_init(struct cau_vector *vector, const struct placement *placement, uint32_t position)
{
    vector->placement = placement;
    vector->me = position;
    vector->half_bytes = RTE_MAX((size_t)HALF_BYTES, (size_t)placement->count * CACHE_LINE_BYTES);
    teams_make(&vector->teams, placement, position);
}

/* Where a cell is. */

static size_t cell_length(const struct cau_vector *vector, uint32_t cell)
{
    return kind_has_blocks(vector->call->kind)
               ? vector->length
               : RTE_MIN(vector->stride, vector->length - cell * vector->stride);
}

static size_t user_offset(const struct cau_vector *vector, uint32_t cell)
{
    return vector->done + (kind_has_blocks(vector->call->kind)
                               ? vector->placement->members[cell] * vector->bytes
                               : cell * vector->stride);
}

static const uint8_t *input_cell(const struct cau_vector *vector, uint32_t cell)
{
    const struct shfi_collective *call = vector->call;

    return (const uint8_t *)(call->kind == SHFI_BCAST ? call->output : call->input) +
           (call->kind == SHFI_ALLGATHER ? vector->done : user_offset(vector, cell));
}

static uint8_t *output_cell(const struct cau_vector *vector, uint32_t cell)
{
    return (uint8_t *)vector->call->output +
           (vector->call->kind == SHFI_REDUCE_SCATTER ? vector->done : user_offset(vector, cell));
}

static size_t stage_offset(const struct cau_vector *vector, unsigned half, uint32_t cell)
{
    return half * vector->half_bytes + cell * vector->stride;
}

/* What a move does. */

/* The team whose members own the cells after a move. */
static const struct team *team_after(const struct cau_vector *vector, unsigned move)
{
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): no move comes after the last
    return &vector->teams.at[move + vector->skips_top <= vector->up_moves && vector->up_moves
                                 ? move
                                 : vector->last_move - move];
}

static bool has_root(const struct cau_vector *vector, const struct team *team)
{
    return run_has(team->first, team->count, vector->root);
}

/* A broadcast goes up, and a reduce comes down, only through the root's teams. */
static bool takes_part(const struct cau_vector *vector, unsigned move)
{
    const bool holds_result = move >= vector->up_moves;
    const bool is_roots = has_root(vector, team_after(vector, move));

    if (vector->call->kind == SHFI_BCAST)
        return move == vector->last_move ? !is_roots : holds_result || is_roots;
    return vector->call->kind != SHFI_REDUCE || !holds_result || is_roots;
}

/* The members that a move takes a cell from, in the order in which to combine them. */
struct cell_sources {
    uint32_t count;
    uint32_t cell; /* which cell of their stages to read */
    uint32_t positions[TEAM_RADIX];
};

static void find_sources(const struct cau_vector *vector, uint32_t cell,
                         struct cell_sources *sources)
{
    const uint32_t cells = vector->placement->count;

    sources->count = 0;
    sources->cell = vector->call->kind == SHFI_ALLTOALL ? vector->me : cell;
    if (vector->move > vector->up_moves) {
        const struct team *team = vector->call->kind == SHFI_ALLTOALL
                                      ? &vector->teams.at[vector->teams.top]
                                      : team_after(vector, vector->move - 1);

        sources->positions[sources->count++] =
            team_cell_owner(team->first, team->count, cells, cell);
        return;
    }
    const struct team *team = &vector->teams.at[vector->move];

    for (uint32_t part = 0; part < team->parts; part++) {
        const uint32_t first = team->part_starts[part], count = team->part_starts[part + 1] - first;

        if (vector->call->kind != SHFI_BCAST || run_has(first, count, vector->root))
            sources->positions[sources->count++] = team_cell_owner(first, count, cells, cell);
    }
}

/*
 * Our own contribution to a cell. Move 1 takes it straight from the input, except in an allgather,
 * whose input may be a block of the output that has already been written.
 */
static const uint8_t *own_source(const struct cau_vector *vector, uint32_t cell)
{
    return vector->move == 1 && vector->call->kind != SHFI_ALLGATHER
               ? input_cell(vector, cell)
               : vector->stage + stage_offset(vector, !vector->half, cell);
}

static uint8_t *cell_destination(const struct cau_vector *vector, uint32_t cell)
{
    return vector->move == vector->last_move
               ? output_cell(vector, cell)
               : vector->stage + stage_offset(vector, vector->half, cell);
}

static void begin_move(struct cau_vector *vector, unsigned move)
{
    const struct team *team =
        vector->call->kind == SHFI_ALLTOALL ? vector->teams.at : team_after(vector, move);
    const uint32_t cells = vector->placement->count;

    vector->move = move;
    vector->cell = vector->batch_end = team_first_cell(team, cells, vector->me);
    vector->end = takes_part(vector, move)
                      ? RTE_MIN(team_first_cell(team, cells, vector->me + 1), vector->cells_used)
                      : 0;
}

static void begin_chunk(struct cau_vector *vector)
{
    const uint32_t cells = vector->placement->count;

    vector->length = RTE_MIN(vector->chunk_bytes, vector->bytes - vector->done);
    if (kind_has_blocks(vector->call->kind)) {
        vector->stride = RTE_ALIGN_CEIL(vector->length, CACHE_LINE_BYTES);
        vector->cells_used = cells;
    } else {
        vector->stride =
            RTE_MAX(RTE_ALIGN_CEIL((vector->length + cells - 1) / cells, CACHE_LINE_BYTES),
                    (size_t)LEAST_CELL_BYTES);
        vector->cells_used = (vector->length + vector->stride - 1) / vector->stride;
    }
    begin_move(vector, 0);
}

static size_t choose_chunk(const struct cau_vector *vector)
{
    const struct placement *placement = vector->placement;
    size_t bytes = vector->half_bytes;

    if (kind_has_blocks(vector->call->kind))
        return RTE_ALIGN_FLOOR(bytes / placement->count, CACHE_LINE_BYTES);

    /* The root works while the others wait, and the reverse, unless there are several chunks. */
    if (kind_has_root(vector->call->kind) && placement->host_count == 1)
        bytes = RTE_MIN(bytes,
                        RTE_MAX(vector->bytes / 4, (size_t)LEAST_CHUNK_BYTES * placement->count));
    return RTE_ALIGN_FLOOR(bytes, CACHE_LINE_BYTES);
}

/*
 * If the top team has two parts, each part can combine both contributions for itself (`skips_top`).
 * That moves no more bytes than going up to the top and coming down, and saves a round. The same
 * holds for a broadcast within one host.
 */
void vector_begin(struct cau_vector *vector, const struct shfi_collective *call, size_t bytes)
{
    const unsigned top = vector->teams.top;

    vector->call = call;
    vector->bytes = bytes;
    vector->root = kind_has_root(call->kind) ? vector->placement->positions[call->root] : 0;
    vector->chunk_bytes = choose_chunk(vector);
    vector->skips_top = !kind_has_blocks(call->kind) &&
                        (vector->teams.at[top].parts == 2 ||
                         (call->kind == SHFI_BCAST && vector->placement->host_count == 1));
    vector->up_moves = call->kind == SHFI_ALLGATHER || call->kind == SHFI_ALLTOALL ? 0 : top;
    vector->last_move = call->kind == SHFI_ALLTOALL   ? 1
                        : kind_has_blocks(call->kind) ? top
                                                      : 2 * top - vector->skips_top;
    vector->done = 0;
    vector->half = 0; /* members whose last calls differed may not agree on it */
    begin_chunk(vector);
}

/* Doing it. */

/* True if only this member will read the cell, so it need not be copied to the stage. */
static bool is_only_ours(const struct cau_vector *vector, uint32_t cell)
{
    const struct team *team = &vector->teams.at[1];

    if (vector->call->kind == SHFI_ALLTOALL)
        return cell == vector->me;
    if (vector->skips_top && vector->up_moves == 1)
        return vector->call->kind == SHFI_REDUCE && vector->me == vector->root;
    return vector->up_moves &&
           team_cell_owner(team->first, team->count, vector->placement->count, cell) == vector->me;
}

static bool goes_past_caches(const struct cau_vector *vector)
{
    return vector->move == vector->last_move ? vector->bytes >= LEAST_STREAMED_BYTES
                                             : vector->streams;
}

static void copy_cell(const struct cau_vector *vector, uint8_t *to, const uint8_t *from,
                      size_t length)
{
    if (goes_past_caches(vector))
        copy_past_caches(to, from, length);
    else
        copy_long(to, from, length);
}

static void stage_input(struct cau_vector *vector)
{
    for (uint32_t cell = vector->cell; cell < vector->end; cell++) {
        if (!is_only_ours(vector, cell))
            copy_cell(vector, cell_destination(vector, cell), input_cell(vector, cell),
                      cell_length(vector, cell));
    }
}

/*
 * Combines `count` sources into `to`, or copies a single one. `to` may be any of the sources, so
 * only the last combination writes it.
 */
static void combine_sources(const struct cau_vector *vector, uint8_t *to,
                            const uint8_t *const *from, uint32_t count, size_t length)
{
    alignas(CACHE_LINE_BYTES) uint8_t partial[SLICE_BYTES];
    const bool streams = goes_past_caches(vector);
    const size_t slice = count > 2 || streams ? sizeof partial : length;

    if (count == 1 && to != from[0])
        copy_cell(vector, to, from[0], length);
    for (size_t at = 0; count > 1 && at < length; at += slice) {
        const size_t bytes = RTE_MIN(slice, length - at);

        for (uint32_t i = 1; i < count; i++)
            vector->combine(vector->call->type, vector->call->function,
                            i + 1 == count && !streams ? to + at : partial,
                            i == 1 ? from[0] + at : partial, from[i] + at, bytes);
        if (streams)
            copy_past_caches(to + at, partial, bytes);
    }
}

/* Produces the next cell straight from its sources. False unless all of them are mapped. */
static bool move_in_place(const struct cau_vector *vector, const struct cell_sources *sources)
{
    const size_t length = cell_length(vector, vector->cell);
    const uint8_t *from[TEAM_RADIX];

    for (uint32_t i = 0; i < sources->count; i++) {
        from[i] = sources->positions[i] == vector->me
                      ? own_source(vector, sources->cell)
                      : vector->reader->direct_address(
                            vector->owner, sources->positions[i],
                            stage_offset(vector, !vector->half, sources->cell), length);
        if (!from[i])
            return false;
    }
    combine_sources(vector, cell_destination(vector, vector->cell), from, sources->count, length);
    return true;
}

/* Where a read of the batch goes. A cell that needs no combining goes straight to its place. */
static uint8_t *read_destination(const struct cau_vector *vector,
                                 const struct cell_sources *sources, uint32_t cell, uint32_t source)
{
    return sources->count == 1
               ? cell_destination(vector, cell)
               : vector->read_buffer +
                     ((cell - vector->cell) * sources->count + source) * vector->stride;
}

/* A batch is as many of the remaining cells as the read buffer has room for. */
static void begin_batch(struct cau_vector *vector, const struct cell_sources *sources)
{
    const size_t room = sources->count == 1
                            ? UINT32_MAX
                            : vector_stage_bytes(vector) / sources->count / vector->stride;

    vector->batch_end = RTE_MIN(vector->cell + room, (size_t)vector->end);
    vector->read_cell = vector->cell;
    vector->read_source = 0;
}

/* Starts the batch's reads. False if some must be started later. */
static bool start_batch_reads(struct cau_vector *vector)
{
    struct cell_sources sources;

    for (; vector->read_cell < vector->batch_end; vector->read_cell++, vector->read_source = 0) {
        find_sources(vector, vector->read_cell, &sources);
        for (; vector->read_source < sources.count; vector->read_source++, vector->work++) {
            const uint32_t position = sources.positions[vector->read_source];

            if (position != vector->me &&
                !vector->reader->read(
                    vector->owner, position, stage_offset(vector, !vector->half, sources.cell),
                    cell_length(vector, vector->read_cell),
                    read_destination(vector, &sources, vector->read_cell, vector->read_source)))
                return false;
        }
    }
    return true;
}

static void finish_batch(struct cau_vector *vector)
{
    struct cell_sources sources;
    const uint8_t *from[TEAM_RADIX];

    for (uint32_t cell = vector->cell; cell < vector->batch_end; cell++) {
        find_sources(vector, cell, &sources);
        for (uint32_t i = 0; i < sources.count; i++)
            from[i] = sources.positions[i] == vector->me
                          ? own_source(vector, sources.cell)
                          : read_destination(vector, &sources, cell, i);
        combine_sources(vector, cell_destination(vector, cell), from, sources.count,
                        cell_length(vector, cell));
    }
    vector->cell = vector->batch_end;
}

/* Produces this member's cells for the move: in place where it can, and otherwise in batches. */
static enum cau_reads take_cells(struct cau_vector *vector)
{
    for (struct cell_sources sources; vector->cell < vector->end; vector->work++) {
        if (vector->batch_end == vector->cell) {
            find_sources(vector, vector->cell, &sources);
            if (move_in_place(vector, &sources)) {
                vector->batch_end = ++vector->cell;
                continue;
            }
            begin_batch(vector, &sources);
        }
        const enum cau_reads outcome = start_batch_reads(vector)
                                           ? vector->reader->outcome(vector->owner)
                                           : CAU_READS_UNDER_WAY;

        if (outcome == CAU_READS_DONE)
            finish_batch(vector);
        else if (outcome == CAU_READS_LOST)
            vector->batch_end = vector->cell;
        else
            return outcome;
    }
    return CAU_READS_DONE;
}

enum vector_state vector_advance(struct cau_vector *vector)
{
    const enum cau_reads outcome = vector->move ? take_cells(vector) : CAU_READS_DONE;

    if (outcome != CAU_READS_DONE)
        return outcome == CAU_READS_FAILED ? VECTOR_UNREADABLE : VECTOR_WAITS;
    if (vector->move == vector->last_move) {
        vector->done += vector->length;
        if (vector->done == vector->bytes)
            return VECTOR_NEEDS_LAST_ROUND;
        begin_chunk(vector);
    }
    if (!vector->move)
        stage_input(vector);
    vector->half ^= 1;
    begin_move(vector, vector->move + 1);
    return VECTOR_NEEDS_ROUND;
}
