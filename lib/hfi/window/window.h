/*
 * What a window offers to the job layer above it, beyond the public calls in shfi/window.h. The
 * window's structures are private to this folder. Call these without the window's lock.
 */
#pragma once

#include <errno.h>

#include "core/base/backoff.h"
#include "core/base/memory.h"
#include "net/context/context.h"
#include "shfi.h"
#include "shfi/window.h"

/* Waiting. */

/* One wait, in a loop that tries, makes progress and calls window_idle(). It starts as zeros. */
struct waiter {
    struct backoff backoff;
    uint64_t deadline;    /* 0 for none */
    int longest_sleep_ms; /* 0 for no limit */
    bool slept_long;      /* a sleep lasted that long */
    unsigned work;        /* the window's count, at the last look */
    unsigned wakings;     /* from poller_arm() */
    bool armed;
};

/* False once timeout_ms (-1: for ever) have passed since the first call. */
static inline bool waiter_has_time(struct waiter *waiter, int timeout_ms)
{
    if (timeout_ms <= 0)
        return timeout_ms;
    if (!waiter->deadline)
        waiter->deadline = now_ns() + timeout_ms * MILLISECOND;
    return now_ns() < waiter->deadline;
}

/* Spins, yields or sleeps a little: the longer nothing has happened, the longer it takes. */
void window_idle(shfi_window *window, struct waiter *waiter);

/* Runs the embedded hub and the engine once, and takes no events. */
void window_progress(shfi_window *window);

/* One poll for events. With will_wait, it may spin a moment for a reply rather than return 0. */
int window_poll(shfi_window *window, struct shfi_event *into, int most, bool will_wait);

/* A job must go on handling messages while its window waits, so it does the waiting itself. */
struct wait_hooks {
    bool in_handler; /* the job is running a message handler, which may not wait for a collective */

    /* Makes progress once. */
    void (*step)(struct wait_hooks *hooks);

    /* Makes progress and calls attempt(), for as long as `status` and its results are -EAGAIN. */
    int (*wait)(struct wait_hooks *hooks, int status, int (*attempt)(void *), void *argument);

    /* The peer for that rank of an array, which is opened if need be. */
    int (*peer_of_rank)(struct wait_hooks *hooks, int rank, shfi_peer **peer);
};

/*
 * Gives the window to a job. From then on it waits through the hooks, the program cannot close the
 * group of all ranks, and posts of up to most_copied_bytes are copied rather than lent.
 */
void window_serve_job(shfi_window *window, struct wait_hooks *hooks, shfi_group *everyone,
                      size_t most_copied_bytes);

/* Messages. */

/* shfi_peer_post(), for a caller that will poll until the post completes. It needs no timer. */
int peer_post_and_poll(shfi_peer *peer, uint32_t tag, const void *data, size_t length,
                       uint64_t cookie);

/* True if a post to a peer that has not gone is not yet wholly in its FIFO. */
bool window_has_unsent_posts(shfi_window *window);

/* Copies out the data of an SHFI_EVENT_MESSAGE, prefetching as suits the sender's core. */
void window_copy_message(void *to, const struct shfi_event *event);

/*
 * shfi_window_flush() in two halves. The second returns -EAGAIN until the flush is done.
 * `is_collective` says that every peer is about to poll, so none need be interrupted for this.
 */
void window_flush_start(shfi_window *window, bool is_collective);
int window_flush_test(void *argument /* the window */);

/* Regions and groups. */

/* The key of the region that begins at `base` and has exactly those rights, or 0. */
shfi_key window_find_region(const shfi_window *window, const void *base, unsigned rights);

/* The kind of pages that back an address in one of the window's regions. */
enum pages window_pages_at(const shfi_window *window, const void *address);

/* A bit for each group id that is in use. */
uint64_t window_group_ids(const shfi_window *window);

/* Arrays: a region on every rank, indexed as one. */

/* Makes this rank's part, which lasts until array_close() or the window's closing. */
int array_open(shfi_window *window, int rank, int ranks, size_t count, size_t element_size,
               shfi_array **result, shfi_key *key);

/* Gives it the keys of all the ranks' parts. */
void array_connect(shfi_array *array, const shfi_key *keys);

/* Frees this rank's part. */
void array_close(shfi_array *array);

/* The hooks of the array's window. */
struct wait_hooks *array_hooks(const shfi_array *array);

/* Closing. */

/* Disconnects every peer, and waits as shfi_window_close() does. Only that call may follow. */
int window_disconnect(shfi_window *window);

/* The window's place in its fabric. */
struct fabric_context *window_fabric(shfi_window *window);

/* How long it waits for a silent peer on this host. */
uint64_t window_timeout(const shfi_window *window);

/* True if its owner is inside a call. Only a signal handler or another thread can find it so. */
bool window_is_entered(const shfi_window *window);
