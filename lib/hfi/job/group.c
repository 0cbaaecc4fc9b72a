/* A job's groups, and the shorthands for the one of all its ranks. */
#include "core/base/crc.h"
#include "core/base/error.h"
#include "hfi/job/job.h"

shfi_group *shfi_everyone(shfi_job *job)
{
    return job->everyone;
}

int shfi_barrier(shfi_job *job)
{
    return shfi_group_barrier(job->everyone);
}

int shfi_bcast(shfi_job *job, void *data, size_t length, int root)
{
    return shfi_group_bcast(job->everyone, data, length, root);
}

int shfi_allreduce(shfi_job *job, void *data, size_t count, shfi_type type, shfi_function function)
{
    return shfi_group_allreduce(job->everyone, data, data, count, type, function);
}

static int by_address(const void *one, const void *other)
{
    return (*(const shfi_address *)one > *(const shfi_address *)other) -
           (*(const shfi_address *)one < *(const shfi_address *)other);
}

/*
 * The members agree on a free id, through a temporary group with a reserved id. That group's list
 * is sorted, so it forms even if the members gave different orders, which they can then detect.
 * `members` has room for the sorted copy after its first `count` entries.
 */
static int open_group(shfi_job *job, shfi_address *members, int count, shfi_group **group)
{
    const uint64_t order = checksum_crc64(members, count * sizeof *members);
    struct {
        uint64_t in_use, ones, zeros;
    } any = {0, order, ~order};
    shfi_group *temporary;

    qsort(memcpy(members + count, members, count * sizeof *members), count, sizeof *members,
          by_address);
    int error = shfi_group_open(job->window, JOB_TEMPORARY_ID, members + count, count, &temporary);

    if (error)
        return error;
    any.in_use = window_group_ids(job->window);
    error = shfi_group_allreduce(temporary, &any, &any, sizeof any / sizeof order, SHFI_UINT64,
                                 SHFI_BIT_OR);
    shfi_group_close(temporary);
    if (error)
        return error;
    if (any.ones & any.zeros)
        return fail(EINVAL, "the members of a group must list its ranks in the same order");
    return ~any.in_use
               ? shfi_group_open(job->window, __builtin_ctzll(~any.in_use), members, count, group)
               : fail(ENOSPC, "among them, the members use all %d ids for groups: close one",
                      SHFI_GROUP_IDS - 2);
}

int shfi_group_new(shfi_job *job, const int *ranks, int count, shfi_group **group)
{
    if (count < 1 || count > shfi_ranks(job))
        return fail(EINVAL, "a group cannot have %d members in a job of %d", count,
                    shfi_ranks(job));
    shfi_address *members = calloc(2 * (size_t)count, sizeof *members);
    int error = members ? job_may_wait(job, __func__) : fail_no_memory();

    for (int i = 0; members && !error && i < count; i++) {
        error = job_check_rank(job, ranks[i]);
        members[i] = error ? 0 : job->addresses[ranks[i]];
    }
    if (members && !error)
        error = open_group(job, members, count, group);
    free(members);
    return error;
}
