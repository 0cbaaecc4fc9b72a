/* A job's groups, and the shorthands for the one of all its ranks. */
#include "base/error.h"
#include "job/job.h"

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

/* The members agree on an id in a group that lasts only for that. No other rank takes part. */
static int open_group(shfi_job *job, const shfi_address *members, int count, shfi_group **group)
{
    shfi_group *meeting;
    uint64_t in_use = 0;
    int error = shfi_group_open(job->window, JOB_MEETING_ID, members, count, &meeting);

    if (error)
        return error;
    for (int id = 0; id < SHFI_GROUP_IDS; id++)
        in_use |= (uint64_t)(job->window->groups[id] != NULL) << id;
    error = shfi_group_allreduce(meeting, &in_use, &in_use, 1, SHFI_UINT64, SHFI_BIT_OR);
    shfi_group_close(meeting);
    if (!error && !~in_use)
        error = fail(ENOSPC, "the members have all %d ids for groups in use: close one",
                     SHFI_GROUP_IDS - 2);
    return error ? error
                 : shfi_group_open(job->window, __builtin_ctzll(~in_use), members, count, group);
}

int shfi_group_new(shfi_job *job, const int *ranks, int count, shfi_group **group)
{
    if (count < 1 || count > shfi_ranks(job))
        return fail(EINVAL, "a group cannot have %d members in a job of %d", count,
                    shfi_ranks(job));
    shfi_address *members = calloc(count, sizeof *members);
    int error = members ? job_may_wait(job, __func__) : fail_no_memory();

    for (int i = 0; members && !error && i < count; i++) {
        error = job_check_rank(job, ranks[i]);
        members[i] = error ? 0 : job->addresses[ranks[i]];
    }
    if (!error)
        error = open_group(job, members, count, group);
    free(members);
    return error;
}
