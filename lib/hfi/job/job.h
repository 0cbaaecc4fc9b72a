/* A job's insides: a window, a group of all the ranks, and what is known of each. */
#pragma once

#include <errno.h>

#include "core/base/process.h"
#include "hfi/job/buffers.h"
#include "hfi/job/launcher.h"
#include "hfi/window/window.h"
#include "shfi.h"

enum {
    JOB_EVERYONE_ID,
    JOB_MEETING_ID,
};

/* More than a window's own, since shfi_send() has to wait until a lent message has been read. */
enum {
    JOB_MOST_COPIED_BYTES = 4095
};

struct rank {
    shfi_peer *peer;         /* NULL until one of us has called the other */
    struct buffer *assembly; /* where a message that comes in pieces is being put together */
};

/* A message that could not be handled when it came. */
struct kept {
    STAILQ_ENTRY(kept) entry;
    int rank;
    uint32_t epoch;
    size_t length;
    uint8_t data[];
};

struct shfi_job {
    struct wait_hooks hooks; /* first, so that a window's keeper is its job */
    shfi_window *window;
    shfi_group *everyone;
    struct launcher launcher;
    struct fabric_context fabric; /* open only if the job has made a fabric of its own */
    struct rank *ranks;
    struct rank *last_sender;
    uint64_t *addresses;

    shfi_handler *handler;
    void *context;
    unsigned handled;
    unsigned copies;  /* of handlers' messages, which wait for room */
    pthread_t copier; /* the thread that made the last of them */
    struct exit_hook at_exit;
    struct buffer_pool buffers;
    STAILQ_HEAD(, kept) kept;
    struct rank *gone; /* the first that went */
    int lost_message;  /* the error, if one was lost where no call could say so */

    /* A message's tag is its sender's epoch: the number of times that it has called shfi_sync(). */
    uint32_t epoch;
    uint64_t sent;     /* in this epoch */
    uint64_t received; /* of this epoch */
    uint64_t early;    /* of the next */
};

/* job.c */

int job_check_rank(const shfi_job *job, int rank);
int job_peer(shfi_job *job, int rank, shfi_peer **peer);

/* 0, or -EDEADLK inside a handler. */
int job_may_wait(const shfi_job *job, const char *call);

/* message.c */

/* Makes progress, and handles messages unless a handler is running. True if there were events. */
bool job_step(shfi_job *job);

void job_drop_messages(shfi_job *job);
void job_send_copies_at_exit(void *object);

/* Calls attempt() for as long as `status` is -EAGAIN, and sees handlers' messages off. */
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
