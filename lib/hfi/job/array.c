/* Making and freeing a job's arrays, which all ranks do together; and shfi_alloc(). */

#include "core/base/error.h"
#include "hfi/job/job.h"

/* Checks that all ranks gave the same sizes. Every rank fails if any did, so none goes on alone. */
static int agree_on_array(shfi_job *job, size_t count, size_t element_size, int own_error)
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
    const int rank = shfi_rank(job), ranks = shfi_ranks(job);
    shfi_key *keys = calloc(ranks, sizeof *keys);
    shfi_array *array = NULL;
    int error = keys
                    ? array_open(job->window, rank, ranks, count, element_size, &array, &keys[rank])
                    : fail_no_memory();

    error = agree_on_array(job, count, element_size, error);
    if (!error)
        error = shfi_allreduce(job, keys, ranks, SHFI_UINT64, SHFI_BIT_OR);
    if (!error) {
        array_connect(array, keys);
        *result = array;
    } else if (array) {
        array_close(array);
    }
    free(keys);
    return error;
}

/*
 * The handler is removed meanwhile, so messages are deferred. A faster rank's message may refer to
 * the new array, which our program has not been given yet.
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
    shfi_job *job = (shfi_job *)array_hooks(array);
    int error = job_may_wait(job, __func__);

    if (error)
        return error;
    error = shfi_sync(job);
    array_close(array);
    return error;
}

int shfi_alloc(shfi_job *job, size_t bytes, void **memory)
{
    shfi_key key;

    return shfi_region_alloc(job->window, RTE_MAX(bytes, (size_t)1), SHFI_ALLOW_READ, memory, &key);
}

int shfi_free(shfi_job *job, void *memory)
{
    if (!memory)
        return 0;
    const shfi_key key = window_find_region(job->window, memory, SHFI_ALLOW_READ);

    return key ? shfi_region_deregister(job->window, key)
               : fail(EINVAL, "%p did not come from shfi_alloc(), or has been freed", memory);
}
