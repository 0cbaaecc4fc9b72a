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
    size_t words; /* what updates may index: `count`, if the elements are words */
    unsigned ranks;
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
    *array = (shfi_array){
        .job = job, .count = count, .words = element_size == 8 ? count : 0, .ranks = ranks};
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

/* Updates. */

static int try_open_run(void *argument)
{
    shfi_peer *peer = argument;

    window_enter(peer->window);
    int status = peer_open_run(peer);

    window_leave(peer->window);
    return status;
}

/* Also applies what has come in, which keeps the ranks' FIFOs moving while they only issue. */
static __rte_noinline int make_room(shfi_array *array, struct shfi_update update)
{
    shfi_job *job = array->job;
    shfi_peer *peer;

    if (array->count && !array->words)
        return fail(EINVAL, "only an array of 8-byte elements can be updated");
    if (update.index >= array->words)
        return fail(ERANGE, "there is no element %zu in an array of %zu", update.index,
                    array->count);
    int status = job_peer(job, update.rank, &peer);

    if (status)
        return status;
    array->targets[update.rank].writer = &peer->gups;
    window_enter(job->window);
    status = peer_open_run(peer);
    window_run_hub(job->window);
    engine_run(job->window, ENGINE_DUTIES & ~PEER_STAGED);
    window_leave(job->window);
    return job_wait(job, status, try_open_run, peer);
}

static inline bool write_update(const struct target *targets, unsigned ranks, size_t words,
                                shfi_op op, const struct shfi_update *update)
{
    if (unlikely((unsigned)update->rank >= ranks || update->index >= words))
        return false;
    const struct target *target = &targets[update->rank];

    return gups_write(target->writer, target->key + update->index * sizeof(uint64_t) + op,
                      update->value);
}

static __rte_always_inline int write_updates(shfi_array *array, shfi_op op,
                                             const struct shfi_update *update, size_t count)
{
    const struct shfi_update *end = update + count;
    shfi_window *window = array->job->window;
    const unsigned ranks = array->ranks;
    const size_t words = array->words;

    if (unlikely(!gups_op_is_known(op)))
        return window_check_op(op);
    for (;;) {
        window_enter(window);
        while (update < end && write_update(array->targets, ranks, words, op, update))
            update++;
        window_leave(window);
        if (likely(update == end))
            return 0;
        int error = make_room(array, *update);

        if (error)
            return error;
    }
}

int shfi_update_many(shfi_array *array, shfi_op op, const struct shfi_update *updates, size_t count)
{
    return write_updates(array, op, updates, count);
}

int shfi_update(shfi_array *array, int rank, size_t index, shfi_op op, uint64_t value)
{
    return write_updates(array, op, &(struct shfi_update){index, value, rank}, 1);
}
