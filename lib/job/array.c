/* Arrays: a region on every rank, and GUPS updates to them. */
#include <unistd.h>

#include "base/error.h"
#include "job/job.h"

struct target {
    struct gups_writer *writer; /* one with no room, until the peer has been opened */
    uint64_t key;
};

struct shfi_array {
    shfi_job *job;
    size_t count;
    struct extent {
        size_t words; /* what updates may index: `count`, if the elements are words */
        unsigned ranks;
    } extent;
    int rank;
    unsigned sip; /* a little more than the lines that come in for each chunk that goes out */
    unsigned unanswered; /* updates issued since the last sip */
    shfi_window *window;
    shfi_key key;
    struct memory memory;
    struct gups_writer no_room;
    LIST_ENTRY(shfi_array) entry;
    struct target targets[];
};

void array_destroy(shfi_array *array)
{
    if (array->key)
        shfi_region_deregister(array->job->window, array->key);
    memory_unmap(&array->memory);
    LIST_REMOVE(array, entry);
    free(array);
}

static int allocate(shfi_array *array, size_t element_size)
{
    size_t bytes;

    if (!element_size || __builtin_mul_overflow(array->count, element_size, &bytes))
        return fail(EINVAL, "an array cannot have %zu elements of %zu bytes", array->count,
                    element_size);
    int descriptor = memory_create_large(&array->memory, "shfi-array", RTE_MAX(bytes, (size_t)1));

    if (descriptor < 0)
        return descriptor;
    close(descriptor);
    return shfi_region_register(array->job->window, array->memory.base, bytes, SHFI_ALLOW_UPDATE,
                                &array->key);
}

/* Every rank fails if any did, so that none goes on alone. */
static int agree(shfi_job *job, size_t count, size_t element_size, int own_error)
{
    uint64_t greatest[] = {count, ~count, element_size, ~element_size, -own_error};
    int error = shfi_allreduce(job, greatest, RTE_DIM(greatest), SHFI_UINT64, SHFI_MAX);

    if (error || own_error)
        return error ? error : own_error;
    if (greatest[0] != ~greatest[1] || greatest[2] != ~greatest[3])
        return fail(EINVAL, "every rank must give an array the same count and element size");
    return greatest[4] ? fail(greatest[4], "another rank could not make its part of the array: %s",
                              strerror(greatest[4]))
                       : 0;
}

int shfi_array_new(shfi_job *job, size_t count, size_t element_size, shfi_array **result)
{
    int ranks = shfi_ranks(job);
    int error = job_may_wait(job, __func__);

    if (error)
        return error;
    shfi_array *array = calloc(1, sizeof *array + ranks * sizeof(struct target));
    uint64_t *keys = calloc(ranks, sizeof *keys);

    if (!array || !keys) {
        free(array);
        free(keys);
        return agree(job, count, element_size, fail_no_memory());
    }
    *array = (shfi_array){.job = job,
                          .count = count,
                          .extent = {element_size == 8 ? count : 0, ranks},
                          .rank = shfi_rank(job),
                          .sip = GUPS_TURN * (ranks - 1) / ranks / GUPS_PER_LINE + 1,
                          .window = job->window};
    LIST_INSERT_HEAD(&job->arrays, array, entry);
    error = agree(job, count, element_size, allocate(array, element_size));
    keys[shfi_rank(job)] = array->key;
    if (!error)
        error = shfi_allreduce(job, keys, ranks, SHFI_UINT64, SHFI_BIT_OR);
    for (int rank = 0; rank < ranks; rank++)
        array->targets[rank] = (struct target){&array->no_room, keys[rank]};
    free(keys);
    if (error)
        array_destroy(array);
    else
        *result = array;
    return error;
}

int shfi_array_free(shfi_array *array)
{
    int error = job_may_wait(array->job, __func__);

    if (error)
        return error;
    error = shfi_sync(array->job);
    array_destroy(array);
    return error;
}

void *shfi_local(shfi_array *array)
{
    return array->memory.base;
}

enum pages array_pages(const shfi_array *array)
{
    return array->memory.pages;
}

/*
 * Updates. This rank's own go straight into its engine's pipeline. Between chunks the engine takes
 * about as many from other ranks, so that the misses of both overlap with the work of issuing.
 */

static int try_open_run(void *argument)
{
    shfi_peer *peer = argument;

    window_enter(peer->window);
    int status = peer_open_run(peer);

    window_run_hub(peer->window);
    window_leave(peer->window);
    return status;
}

/* From inside the window, which it leaves meanwhile. */
static __rte_noinline int make_room(shfi_array *array, int rank)
{
    shfi_job *job = array->job;
    shfi_peer *peer;

    window_leave(job->window);
    int status = job_peer(job, rank, &peer);

    if (!status) {
        array->targets[rank].writer = &peer->gups;
        status = job_wait(job, try_open_run(peer), try_open_run, peer);
    }
    window_enter(job->window);
    return status;
}

static int refuse(const shfi_array *array, const struct shfi_update *update)
{
    if (array->count && !array->extent.words)
        return fail(EINVAL, "only an array of 8-byte elements can be updated");
    return fail(
        ERANGE,
        "there is no element %zu of rank %d in an array of %zu elements on each of %u ranks",
        update->index, update->rank, array->count, array->extent.ranks);
}

static inline bool is_sound(struct extent extent, const struct shfi_update *update)
{
    return (unsigned)update->rank < extent.ranks && update->index < extent.words;
}

static inline struct pending_update as_pending(uintptr_t base_and_op,
                                               const struct shfi_update *update)
{
    return (struct pending_update){base_and_op + update->index * sizeof(uint64_t), update->value};
}

static inline int issue_there(shfi_array *array, shfi_op op, const struct shfi_update *update)
{
    const struct target *target = &array->targets[update->rank];
    int error = 0;

    while (!error &&
           !gups_write(target->writer, target->key + update->index * sizeof(uint64_t) + op,
                       update->value))
        error = make_room(array, update->rank);
    return error;
}

static inline int issue_chunk(shfi_array *array, shfi_op op, const struct shfi_update *updates,
                              size_t count)
{
    struct gups_target *engine = &array->window->target;
    const uintptr_t base_and_op = (uintptr_t)array->memory.base + op;
    const struct extent extent = array->extent;
    const int rank = array->rank;
    const struct shfi_update *elsewhere[GUPS_TURN];
    const struct shfi_update *update = updates;
    struct pending_update *here = engine->end;
    size_t leaving = 0;

    /* No branch on the rank, which would be mispredicted half the time. */
    for (; update < updates + count && likely(is_sound(extent, update)); update++) {
        size_t leaves = update->rank != rank;

        *here = as_pending(base_and_op, update);
        elsewhere[leaving] = update;
        here += 1 - leaves;
        leaving += leaves;
    }
    engine->end = here;
    gups_pump(engine);
    for (size_t i = 0; i < leaving; i++) {
        int error = issue_there(array, op, elsewhere[i]);

        if (unlikely(error))
            return error;
    }
    return likely(update == updates + count) ? 0 : refuse(array, update);
}

static inline void keep_pace(shfi_array *array, size_t issued)
{
    array->unanswered += issued;
    if (array->unanswered < GUPS_TURN)
        return;
    array->unanswered = 0;
    engine_sip(array->window, array->sip);
}

int shfi_update_many(shfi_array *array, shfi_op op, const struct shfi_update *updates, size_t count)
{
    int error = likely(gups_op_is_known(op)) ? 0 : window_check_op(op);

    window_enter(array->window);
    if (array->window->target.end != array->window->target.fetched)
        gups_pump(&array->window->target);
    for (size_t done = 0, chunk; !error && done < count; done += chunk) {
        chunk = RTE_MIN(count - done, (size_t)GUPS_TURN);
        error = issue_chunk(array, op, updates + done, chunk);
        keep_pace(array, chunk);
    }
    window_leave(array->window);
    return error;
}

int shfi_update(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value)
{
    const struct shfi_update update = {index, value, rank};
    struct gups_target *engine = &array->window->target;
    int error = 0;

    if (unlikely(!gups_op_is_known(op)))
        return window_check_op(op);
    if (unlikely(!is_sound(array->extent, &update)))
        return refuse(array, &update);
    window_enter(array->window);
    if (rank == array->rank) {
        *engine->end++ = as_pending((uintptr_t)array->memory.base + op, &update);
        if (engine->end - engine->fetched >= GUPS_TURN / 2)
            gups_pump(engine);
    } else {
        error = issue_there(array, op, &update);
    }
    keep_pace(array, 1);
    window_leave(array->window);
    return error;
}
