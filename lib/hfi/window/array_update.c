/*
 * GUPS updates to an array. Updates to this rank's own part go straight into its engine's pipeline.
 * After each turn of GUPS_TURN updates, the engine takes about as many from other ranks, so that
 * all the cache misses overlap with issuing.
 */
#include "core/base/error.h"
#include "hfi/window/array.h"

enum {
    /* The embedded hub is run once in this many lines, so that few frames leave part full. */
    LINES_PER_PUSH = 8 * GUPS_RUN_LINES
};

static int try_open_run(void *argument)
{
    shfi_peer *peer = argument;

    window_enter(peer->window);
    int status = peer_open_run(peer);

    if (status || peer->channel.out[FIFO_REQUESTS].head % LINES_PER_PUSH < GUPS_RUN_LINES)
        window_run_hub(peer->window);
    window_leave(peer->window);
    return status;
}

/* Opens a new run of updates for the part. Called with the lock, which it drops while it waits. */
static __rte_noinline int make_room(shfi_array *array, struct array_part *part)
{
    window_leave(array->window);
    int status = array_open_part(array, part);

    if (!status) {
        part->writer = &part->peer->gups;
        status = array_wait(array, try_open_run, part->peer);
    }
    window_enter(array->window);
    return status;
}

static int refuse_update(const shfi_array *array)
{
    if (array->count && !array->words)
        return fail(EINVAL, "only an array of 8-byte elements can be updated");
    return fail(ERANGE,
                "an update is outside its array, which has %zu elements on each of %d ranks",
                array->count, array->ranks);
}

/* The part that holds an index. The reciprocal is rounded down, so the quotient may be one low. */
static inline struct array_part *part_of(shfi_array *array, size_t index)
{
    struct array_part *part = &array->parts[(unsigned __int128)index * array->reciprocal >> 64];

    return unlikely(index >= part->end) ? part + 1 : part;
}

static inline int send_update(shfi_array *array, struct array_part *part, shfi_op op,
                              struct shfi_update update)
{
    int error = 0;

    while (!error && !gups_write(part->writer, part->origin + op + update.index * sizeof(uint64_t),
                                 update.value))
        error = make_room(array, part);
    return error;
}

/* Issues up to GUPS_TURN updates: local ones into the pipeline, and the rest to their ranks. */
static inline int issue_turn(shfi_array *array, shfi_op op, const struct shfi_update *update,
                             const struct shfi_update *end)
{
    struct gups_target *engine = &array->window->target;
    const uintptr_t base_and_op = (uintptr_t)array->base + op;
    const size_t words = array->words;
    const size_t first = array->first;
    const size_t count = array->count;
    const struct shfi_update *remote[GUPS_TURN];
    const struct shfi_update **last = remote;
    struct pending_update *local = engine->end;

    /* No branch on the rank, which would be mispredicted half the time. */
#pragma GCC unroll 4
    for (; update < end; update++) {
        size_t index = update->index;

        if (unlikely(index >= words))
            break;
        size_t is_local = -(size_t)(index - first < count);

        *local = (struct pending_update){base_and_op + (index - first) * sizeof(uint64_t),
                                         update->value};
        *last = update;
        local += is_local & 1;
        last += 1 + is_local;
    }
    engine->end = local;
    gups_pump(engine);
    for (const struct shfi_update **each = remote; each < last; each++) {
        int error = send_update(array, part_of(array, (*each)->index), op, **each);

        if (unlikely(error))
            return error;
    }
    return likely(update == end) ? 0 : refuse_update(array);
}

/*
 * Makes a partial poll after each turn of updates. An engine that has found nothing skips some
 * turns, or it would fetch lines that the senders are still writing.
 */
static inline void poll_if_due(shfi_array *array, size_t issued)
{
    enum {
        TURNS_TO_FALL_BEHIND = 48
    };

    array->until_poll -= (int)issued;
    if (array->until_poll <= 0)
        array->until_poll =
            GUPS_TURN *
            (engine_poll_partial(array->window, array->poll_lines) ? 1 : TURNS_TO_FALL_BEHIND);
}

int shfi_update_many(shfi_array *array, shfi_op op, const struct shfi_update *updates, size_t count)
{
    struct gups_target *engine = &array->window->target;
    int error = likely(gups_op_is_known(op)) ? 0 : window_check_op(op);

    window_enter(array->window);
    for (size_t done = 0, turn; !error && done < count; done += turn) {
        /* Updates that shfi_update() left in the pipeline would leave no room for a turn. */
        if (unlikely(engine->end != engine->fetched))
            gups_pump(engine);
        turn = RTE_MIN(count - done, (size_t)GUPS_TURN);
        error = issue_turn(array, op, updates + done, updates + done + turn);
        poll_if_due(array, turn);
    }
    window_leave(array->window);
    return error;
}

int shfi_update(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value)
{
    struct gups_target *engine = &array->window->target;
    int error = 0;

    if (unlikely(!gups_op_is_known(op)))
        return window_check_op(op);
    if (unlikely((unsigned)rank >= (unsigned)array->ranks || index >= array->count ||
                 !array->words))
        return refuse_update(array);
    window_enter(array->window);
    if (rank == array->rank) {
        *engine->end++ =
            (struct pending_update){(uintptr_t)array->base + op + index * sizeof(uint64_t), value};
        if (engine->end - engine->fetched >= GUPS_TURN / 2)
            gups_pump(engine);
    } else {
        error = send_update(array, &array->parts[rank], op,
                            (struct shfi_update){rank * array->count + index, value});
    }
    poll_if_due(array, 1);
    window_leave(array->window);
    return error;
}
