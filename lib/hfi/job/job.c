/* Joining and leaving a job, and waiting for what its ranks have done. */
#include "hfi/job/job.h"

#include "core/base/error.h"
#include "hfi/job/bootstrap.h"

int shfi_rank(const shfi_job *job)
{
    return job->launcher.rank;
}

int shfi_ranks(const shfi_job *job)
{
    return job->launcher.ranks;
}

void shfi_job_counters(shfi_job *job, struct shfi_counters *counters)
{
    shfi_window_counters(job->window, counters);
}

int job_check_rank(const shfi_job *job, int rank)
{
    return rank >= 0 && rank < shfi_ranks(job)
               ? 0
               : fail(ERANGE, "there is no rank %d in a job of %d", rank, shfi_ranks(job));
}

int job_peer(shfi_job *job, int rank, shfi_peer **peer)
{
    if (job_check_rank(job, rank))
        return -ERANGE;
    struct rank *known = &job->ranks[rank];

    if (unlikely(!known->peer)) {
        int error = shfi_peer_open(job->window, job->addresses[rank], &known->peer);

        if (error)
            return error;
        *shfi_peer_context(known->peer) = known;
    }
    *peer = known->peer;
    return 0;
}

int job_may_wait(const shfi_job *job, const char *call)
{
    return likely(!job->hooks.in_handler) ? 0 : fail(EDEADLK, "a handler cannot call %s()", call);
}

static int flush_job(shfi_job *job, bool is_collective)
{
    window_flush_start(job->window, is_collective);
    job_step(job);
    int error = job_wait(job, window_flush_test(job->window), window_flush_test, job->window);

    if (!error && job->lost_message)
        error = fail(-job->lost_message, "a message was lost: %s", strerror(-job->lost_message));
    job->lost_message = 0;
    return error;
}

int shfi_flush(shfi_job *job)
{
    return flush_job(job, false);
}

/*
 * Detects termination by counting. In each wave, every rank flushes and the ranks add up their
 * counts of messages. When as many had been received by one wave as have been sent by the next, no
 * handler ran between the two, so the flush between them covered everything.
 */
int shfi_sync(shfi_job *job)
{
    enum {
        SENT,
        RECEIVED,
        FAILED,  /* ranks whose flush failed */
        CUT_OFF, /* those of them whose counts can no longer be expected to balance */
        COUNTS
    };
    uint64_t received_before = 0;
    int error = job_may_wait(job, __func__);

    if (error)
        return error;
    job_step(job); /* handles the deferred messages */
    for (;;) {
        const int own_error = flush_job(job, true);
        /* A message that found no memory has still been counted, so the waves can go on. */
        uint64_t counts[COUNTS] = {job->sent, job->received, own_error != 0,
                                   own_error && own_error != -ENOMEM};
        const int wave_error = shfi_allreduce(job, counts, COUNTS, SHFI_UINT64, SHFI_SUM);

        if (wave_error) /* other ranks may not have called this at all, so the epoch goes on */
            return wave_error;
        if (counts[FAILED])
            error = own_error ? own_error : fail(EIO, "another rank lost an update or a message");
        if (counts[CUT_OFF] || counts[SENT] == received_before)
            break;
        received_before = counts[RECEIVED];
    }
    buffer_pool_trim(&job->buffers);
    job->epoch++;
    job->received = job->early;
    job->sent = job->early = 0;
    return error;
}

/* Joining and leaving. */

static void destroy_job(shfi_job *job)
{
    exit_hook_remove(&job->at_exit);
    job_drop_messages(job);
    shfi_window_close(job->window);
    fabric_context_close(&job->fabric);
    free(job->addresses);
    free(job->ranks);
    free(job);
}

static void step_for_window(struct wait_hooks *job)
{
    job_step((shfi_job *)job);
    job_wait((shfi_job *)job, 0, NULL, NULL);
}

static int wait_for_window(struct wait_hooks *job, int status, int (*attempt)(void *),
                           void *argument)
{
    return job_wait((shfi_job *)job, status, attempt, argument);
}

static int peer_for_window(struct wait_hooks *job, int rank, shfi_peer **peer)
{
    return job_peer((shfi_job *)job, rank, peer);
}

/* Opens the window, exchanges addresses with the other ranks, and opens the group of them all. */
static int connect_ranks(shfi_job *job)
{
    const struct shfi_window_options options = {
        .job = job->launcher.job, .peers = shfi_ranks(job), .borrows = true};

    job->ranks = calloc(shfi_ranks(job), sizeof *job->ranks);
    job->addresses = calloc(shfi_ranks(job), sizeof *job->addresses);
    int error =
        job->ranks && job->addresses ? shfi_window_open(&options, &job->window) : fail_no_memory();

    if (!error)
        error = launcher_exchange(&job->launcher, shfi_window_address(job->window), job->addresses);
    if (!error)
        error = shfi_group_open(job->window, JOB_EVERYONE_ID, job->addresses, shfi_ranks(job),
                                &job->everyone);
    if (error)
        return error;
    job->last_sender = job->ranks;
    job->hooks = (struct wait_hooks){
        .step = step_for_window, .wait = wait_for_window, .peer_of_rank = peer_for_window};
    window_serve_job(job->window, &job->hooks, job->everyone, JOB_MOST_COPIED_BYTES);
    job->at_exit.is_early = true;
    exit_hook_add(&job->at_exit, job_send_copies_at_exit, job);
    return shfi_barrier(job);
}

int shfi_join(shfi_job **result)
{
    shfi_job *job = calloc(1, sizeof *job);

    if (!job)
        return fail_no_memory();
    STAILQ_INIT(&job->deferred);
    job->fabric.folder.descriptor = -1;
    int error = launcher_open(&job->launcher);

    if (!error && job->launcher.pmix)
        error = bootstrap(&job->launcher, &job->fabric);

    if (!error)
        error = connect_ranks(job);
    if (!error) {
        *result = job;
        return 0;
    }
    launcher_close(&job->launcher, true);
    destroy_job(job);
    return error;
}

/*
 * Disconnects, with two exchanges through the launcher as barriers. The first keeps each hub
 * running until no rank needs its acknowledgements. The second makes all hubs stop before any
 * closes its ports, because DPDK's memif unmaps its rings under a poll when the far end goes.
 */
static int disconnect_ranks(shfi_job *job)
{
    struct hub *hub = window_fabric(job->window)->hub;
    int error = window_disconnect(job->window);

    if (hub)
        hub_hand_over(hub);
    if (!error)
        error = launcher_exchange(&job->launcher, 0, job->addresses);
    fabric_context_close(&job->fabric);
    if (!error)
        fabric_context_stop(window_fabric(job->window));
    return error ? error : launcher_exchange(&job->launcher, 0, job->addresses);
}

int shfi_leave(shfi_job *job)
{
    int error = job_may_wait(job, __func__);

    if (error)
        return error;
    error = shfi_sync(job);
    if (!error)
        error = disconnect_ranks(job);
    launcher_close(&job->launcher, error);
    destroy_job(job);
    return error;
}
