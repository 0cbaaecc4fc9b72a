/* Arrays: a region on every rank, and memory of a rank's own. */
#include "hfi/job/array.h"

#include <stdckdint.h>

#include "core/base/error.h"

void array_destroy(shfi_array *array)
{
    if (array->key)
        shfi_region_deregister(array->job->window, array->key);
    LIST_REMOVE(array, entry);
    free(array);
}

static int allocate(shfi_array *array, size_t element_size)
{
    size_t bytes;

    if (!element_size || ckd_mul(&bytes, array->count, element_size))
        return fail(EINVAL, "an array cannot have %zu elements of %zu bytes", array->count,
                    element_size);
    array->element_size = element_size;
    return shfi_region_alloc(array->window, bytes, SHFI_ALLOW_ALL, (void **)&array->base,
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

static int make_array(shfi_job *job, size_t count, size_t element_size, shfi_array **result)
{
    int ranks = shfi_ranks(job);
    shfi_array *array = calloc(1, sizeof *array + ranks * sizeof(struct target));
    uint64_t *keys = calloc(ranks, sizeof *keys);

    if (!array || !keys) {
        free(array);
        free(keys);
        return agree(job, count, element_size, fail_no_memory());
    }
    *array = (shfi_array){.job = job,
                          .window = job->window,
                          .count = count,
                          .first = shfi_rank(job) * count,
                          .words = element_size == sizeof(uint64_t) ? ranks * count : 0,
                          .reciprocal = count ? UINT64_MAX / count : 0,
                          .poll_lines = GUPS_TURN * (ranks - 1) / ranks / GUPS_PER_LINE + 1};
    LIST_INSERT_HEAD(&job->arrays, array, entry);
    int error = agree(job, count, element_size, allocate(array, element_size));
    keys[shfi_rank(job)] = array->key;
    if (!error)
        error = shfi_allreduce(job, keys, ranks, SHFI_UINT64, SHFI_BIT_OR);
    for (int rank = 0; rank < ranks; rank++)
        array->targets[rank] =
            (struct target){&array->no_room, keys[rank] - rank * count * sizeof(uint64_t),
                            (rank + 1) * count, keys[rank]};
    free(keys);
    if (error)
        array_destroy(array);
    else
        *result = array;
    return error;
}

/* Messages are kept meanwhile: a faster rank's may be about an array that we have not returned yet.
 */
int shfi_array_new(shfi_job *job, size_t count, size_t element_size, shfi_array **result)
{
    shfi_handler *handler = job->handler;
    int error = job_may_wait(job, __func__);

    if (error)
        return error;
    job->handler = NULL;
    error = make_array(job, count, element_size, result);
    job->handler = handler;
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
    return array->base;
}

int shfi_alloc(shfi_job *job, size_t bytes, void **memory)
{
    shfi_key key;

    return shfi_region_alloc(job->window, RTE_MAX(bytes, (size_t)1), SHFI_ALLOW_READ, memory, &key);
}

/* Only this thread changes the regions, so it can read them from outside. */
int shfi_free(shfi_job *job, void *memory)
{
    const struct region *region = region_holding(&job->window->regions, memory, 1);

    if (!memory)
        return 0;
    if (!region || region->base != memory || region->rights != SHFI_ALLOW_READ)
        return fail(EINVAL, "%p did not come from shfi_alloc(), or has been freed", memory);
    return shfi_region_deregister(job->window, region->key);
}
