/* A window's progress thread, under the policy of core/progress/progress.h. */
#include <sys/eventfd.h>

#include "hfi/window/internal.h"

#define BATCH_TIMEOUT (1400 * MICROSECOND)

/* The owner's side. */

/* While calls keep coming, the alarm is moved on before it rings, so the thread sleeps on. */
void window_send_batch_soon(struct shfi_window *window)
{
    const uint64_t now = now_ns();

    if (now + BATCH_TIMEOUT / 3 < window->batch_due_at)
        return;
    window->batch_due_at = now + BATCH_TIMEOUT;
    worker_set_alarm(&window->progress.worker, now + BATCH_TIMEOUT);
}

void window_send_batch_now(struct shfi_window *window)
{
    window->batch_due_at = 0;
    engine_run(window);
    window_push_hub(window);
}

/* The thread may have left the sockets to us. If it is asleep, it must go back to standing by. */
void window_resume(struct shfi_window *window)
{
    endpoint_service(&window->endpoint, 0);
    if (window->progress.sleeps_until)
        progress_wake(&window->progress);
}

/* A program that sleeps on the window's descriptor. */

static bool has_events(struct shfi_window *window)
{
    struct poller *poller = &window->endpoint.poller;

    for (unsigned i = 0; i < poller->hot_count; i++) {
        if (peer_has_events((struct shfi_peer *)poller->hot[i]))
            return true;
    }
    return window->reporting_groups;
}

int shfi_window_descriptor(const shfi_window *window)
{
    return window->wakeup;
}

/* The thread does the sleeping, so the descriptor is readable only when there is an event. */
int shfi_window_arm(shfi_window *window)
{
    eventfd_t old;

    window_enter(window);
    eventfd_read(window->wakeup, &old);
    engine_run(window);
    bool armed = window->descriptor_armed = !has_events(window);

    window_leave(window);
    if (!armed)
        return -EAGAIN;
    progress_hand_over(&window->progress);
    if (window->fabric.hub)
        hub_hand_over(window->fabric.hub);
    return 0;
}

/* The thread's side. */

/*
 * The owner cannot be waited for, since it may be asleep with the lock. But the attempt revokes the
 * lock's bias, so the owner calls window_resume() when it next enters.
 */
static bool lock_for_thread(void *object, bool may_wait)
{
    return biased_lock_try_acquire(&((struct shfi_window *)object)->lock);
}

static void unlock_for_thread(void *object)
{
    biased_lock_release(&((struct shfi_window *)object)->lock);
}

static enum progress_result poll_on_thread(void *object)
{
    struct shfi_window *window = object;
    const unsigned before = window->work;

    window->on_progress_thread = true;
    engine_run(window);
    window->on_progress_thread = false;
    if (window->may_reap && !window->descriptor_armed)
        window_reap_peers(window, false);
    if (window->descriptor_armed && has_events(window)) {
        window->descriptor_armed = false;
        eventfd_write(window->wakeup, 1);
    }
    return window->work != before ? PROGRESS_TRAFFIC : PROGRESS_IDLE;
}

/*
 * Messages are for the owner, so the thread asks to be woken for them only after shfi_window_arm().
 * One may wake it anyway, on a channel that a sweep or a waiting owner has armed for everything.
 */
static unsigned wake_reasons(void *object)
{
    const struct shfi_window *window = object;

    return window->descriptor_armed
               ? WAKE_ALL
               : WAKE_REQUESTS | WAKE_REPLIES | WAKE_SPACE | (window->busy_groups ? WAKE_CAU : 0);
}

/* Sends what calls have held back, once that is due. False if the owner has the lock. */
static bool send_batch_if_due(void *object)
{
    struct shfi_window *window = object;
    const uint64_t batch_due_at = window->batch_due_at;
    bool has_backlog = false;

    atomic_store_explicit(&window->ticked, true, memory_order_relaxed);
    if (!batch_due_at || now_ns() < batch_due_at)
        return true;
    if (!lock_for_thread(window, false))
        return false;
    window->batch_due_at = 0;
    poll_on_thread(window);
    unlock_for_thread(window);
    if (window->fabric.hub)
        hub_push(window->fabric.hub, &has_backlog);
    if (has_backlog)
        hub_hand_over(window->fabric.hub);
    return true;
}

int window_start_progress_thread(struct shfi_window *window)
{
    static const struct progress_ops ops = {.lock = lock_for_thread,
                                            .unlock = unlock_for_thread,
                                            .poll = poll_on_thread,
                                            .wake_reasons = wake_reasons,
                                            .on_wake = send_batch_if_due};

    window->progress = (struct progress){.ops = &ops,
                                         .object = window,
                                         .endpoint = &window->endpoint,
                                         .polls = &window->endpoint.poller.polls,
                                         .descriptor = window->endpoint.events};
    return progress_start(&window->progress, "shfi-progress", true);
}
