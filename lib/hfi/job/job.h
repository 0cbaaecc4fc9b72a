/* A job's private structure: a window, a group of all the ranks, and what is known of each rank. */
#pragma once

#include <errno.h>

#include "core/base/process.h"
#include "hfi/job/buffers.h"
#include "hfi/job/launcher.h"
#include "hfi/window/window.h"
#include "shfi.h"

enum {
    JOB_EVERYONE_ID,  /* the id of the group of all ranks */
    JOB_TEMPORARY_ID, /* the id of the temporary group in shfi_group_new() */
};

/*
 * A longer message may be lent rather than copied. The limit is higher than a plain window's, since
 * shfi_send() has to wait until a lent message has been read.
 */
enum {
    JOB_MOST_COPIED_BYTES = 4095
};

struct rank {
    shfi_peer *peer; /* NULL until we first send to the rank, or access its part of an array */
    struct message_buffer *assembly; /* where a message that comes in pieces is being reassembled */
};

/* A message that came while there was no handler, or that belongs to the next epoch. */
struct deferred_message {
    STAILQ_ENTRY(deferred_message) entry;
    int rank;
    uint32_t epoch;
    size_t length;
    uint8_t data[];
};

struct shfi_job {
    struct wait_hooks hooks; /* first, so that a pointer to the hooks is a pointer to the job */
    shfi_window *window;
    shfi_group *everyone;
    struct launcher launcher;
    struct fabric_context fabric; /* open only if the job has made a fabric of its own */
    struct rank *ranks;
    struct rank *last_sender; /* a cache for rank_of_peer(); never NULL once the job is joined */
    uint64_t *addresses;      /* of the ranks' windows */

    shfi_handler *handler;
    void *context;    /* the handler's */
    unsigned handled; /* counts the calls of the handler */
    unsigned copies;  /* messages that handlers sent, which were copied to wait for room */
    pthread_t copier; /* the thread that made the last such copy */
    struct exit_hook at_exit;
    struct buffer_pool buffers;
    STAILQ_HEAD(, deferred_message) deferred;
    struct rank *gone; /* the first rank whose SHFI_EVENT_GONE came, or NULL */
    int lost_message;  /* for the next flush: why a message was lost where no call could say so */

    /* A message's tag is its sender's epoch: the number of times that it has called shfi_sync(). */
    uint32_t epoch;
    uint64_t sent;     /* messages sent in this epoch */
    uint64_t received; /* messages of this epoch that have come */
    uint64_t early;    /* messages of the next epoch that have come */
};

/* job.c */

/* 0, or -ERANGE with a message. */
int job_check_rank(const shfi_job *job, int rank);

/* The peer for a rank, which is opened at its first use. */
int job_peer(shfi_job *job, int rank, shfi_peer **peer);

/* 0; or inside a handler, -EDEADLK with a message that names `call`. */
int job_may_wait(const shfi_job *job, const char *call);

/* message.c */

/* Makes progress, and handles messages unless a handler is running. True if there were events. */
bool job_step(shfi_job *job);

/* Frees the deferred messages and the reassembly buffers. */
void job_drop_messages(shfi_job *job);

/* The job's exit hook. */
void job_send_copies_at_exit(void *object);

/*
 * Makes progress and calls attempt() for as long as `status` is -EAGAIN. Outside a handler, it also
 * waits until the copies of handlers' messages have been sent. With a `status` of 0 it does only
 * that, and `attempt` may be NULL.
 */
static inline int job_wait(shfi_job *job, int status, int (*attempt)(void *), void *argument)
{
    struct waiter waiter = {0};

    while (status == -EAGAIN || unlikely(job->copies && !job->hooks.in_handler)) {
        window_idle(job->window, &waiter);
        if (job_step(job))
            waiter = (struct waiter){0};
        if (status == -EAGAIN)
            status = attempt(argument);
    }
    return status;
}
