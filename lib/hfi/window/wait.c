/* What happens when the owner has nothing to do, and when it has other things to do. */
#include <errno.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "hfi/window/window.h"

#define SPIN_AFTER_WORK (50 * MICROSECOND)
#define FLUSH_AFTER (1400 * MICROSECOND)

/* The owner. */

void window_progress(struct shfi_window *window)
{
    window_enter(window);
    window_run_hub(window);
    engine_run(window);
    window_leave(window);
}

static void count_blocked(struct shfi_window *window, int change)
{
    window_enter(window);
    window->blocked_calls += change;
    window_leave(window);
}

void shfi_window_on_wait(shfi_window *window, void (*busy)(void *context), void *context)
{
    window->busy = busy;
    window->busy_context = context;
}

int window_wait(struct shfi_window *window, int (*attempt)(void *), void *argument)
{
    struct waiter waiter = {0};
    int status;

    count_blocked(window, +1);
    while (window_progress(window), (status = attempt(argument)) == -EAGAIN) {
        if (window->busy) {
            window->busy(window->busy_context);
            waiter.backoff.yielding_since = 0;
        }
        window_idle(window, &waiter);
    }
    count_blocked(window, -1);
    return status;
}

static void sleep_on_sockets(struct shfi_window *window, struct waiter *waiter)
{
    uint64_t now = now_ns();
    uint64_t long_enough =
        waiter->longest_sleep_ms ? now + waiter->longest_sleep_ms * MILLISECOND : NEVER;
    uint64_t end = RTE_MIN(waiter->deadline ? waiter->deadline : NEVER, long_enough);

    window->flush_at = 0; /* the polls before this have sent it all */
    if (window->fabric.hub)
        hub_hand_over(window->fabric.hub);
    endpoint_service(&window->endpoint, end == NEVER ? -1
                                        : end > now
                                            ? (int)((end - now + MILLISECOND - 1) / MILLISECOND)
                                            : 0);
    waiter->slept_long = now_ns() >= long_enough;
}

/* Takes two calls to fall asleep: between them the caller has its last look. */
void window_idle(struct shfi_window *window, struct waiter *waiter)
{
    struct poller *poller = &window->endpoint.poller;

    window_enter(window);
    if (waiter->work != window->work) {
        *waiter = (struct waiter){.deadline = waiter->deadline,
                                  .longest_sleep_ms = waiter->longest_sleep_ms,
                                  .work = window->work};
    } else if (backoff_is_over(&waiter->backoff, &window->crowded)) {
        if (!waiter->armed || waiter->wakings != poller->wakings) {
            waiter->wakings = poller_arm(poller, WAKE_ALL);
            waiter->armed = true;
        } else {
            sleep_on_sockets(window, waiter);
        }
    }
    window_leave(window);
}

/* While calls keep coming, the alarm is moved on before it rings, so the stand-in sleeps on. */
void window_flush_soon(struct shfi_window *window)
{
    const uint64_t now = now_ns();

    if (now + FLUSH_AFTER / 3 < window->flush_at)
        return;
    window->flush_at = now + FLUSH_AFTER;
    worker_set_alarm(&window->worker, now + FLUSH_AFTER);
}

void window_resume(struct shfi_window *window)
{
    endpoint_service(&window->endpoint, 0);
    if (window->parked)
        worker_wake(&window->worker);
    window->parked = false;
}

/* A program that sleeps on the descriptor. */

static bool any_events(struct shfi_window *window)
{
    struct poller *poller = &window->endpoint.poller;

    for (unsigned i = 0; i < poller->hot_count; i++) {
        if (peer_has_events((struct shfi_peer *)poller->hot[i]))
            return true;
    }
    return window->telling_groups;
}

int shfi_window_descriptor(const shfi_window *window)
{
    return window->wakeup;
}

/* The stand-in does the rest, so the descriptor is readable only when there is an event. */
int shfi_window_arm(shfi_window *window)
{
    eventfd_t old;

    window_enter(window);
    eventfd_read(window->wakeup, &old);
    engine_run(window);
    bool armed = window->armed = !any_events(window);

    window_leave(window);
    if (!armed)
        return -EAGAIN;
    atomic_store(&window->handed_over, true);
    worker_wake(&window->worker);
    if (window->fabric.hub)
        hub_hand_over(window->fabric.hub);
    return 0;
}

/* The stand-in. */

/* True if it did any work. */
static bool run_engine(struct shfi_window *window)
{
    unsigned before = window->work;

    window->standing_in = true;
    engine_run(window);
    window->standing_in = false;
    window->polls_seen = poller_polls(&window->endpoint.poller);
    if (window->has_dead && !window->armed)
        window_free_strangers(window);
    if (window->armed && any_events(window)) {
        window->armed = false;
        eventfd_write(window->wakeup, 1);
    }
    return window->work != before;
}

/* True if there was nothing to do even after the peers were asked to ring. */
static bool try_to_park(struct shfi_window *window)
{
    struct poller *poller = &window->endpoint.poller;
    unsigned wakings =
        poller_arm(poller, window->armed ? WAKE_ALL
                                         : (window->busy_groups ? WAKE_CAU : 0) | WAKE_REQUESTS |
                                               WAKE_REPLIES | WAKE_SPACE);

    window->parked = !run_engine(window) && poller->wakings == wakings;
    return window->parked;
}

static bool owner_has_polled(struct shfi_window *window)
{
    unsigned before = window->polls_seen;

    window->polls_seen = poller_polls(&window->endpoint.poller);
    return window->polls_seen != before;
}

/* Sends what calls have left. False if the owner is inside, so that it must be tried again. */
static bool flush(struct shfi_window *window)
{
    bool has_backlog = false;

    if (!biased_lock_try_acquire(&window->lock))
        return false;
    window->flush_at = 0;
    run_engine(window);
    biased_lock_release(&window->lock);
    if (window->fabric.hub)
        hub_push(window->fabric.hub, &has_backlog);
    if (has_backlog)
        hub_hand_over(window->fabric.hub);
    return true;
}

/* Does the window's work for as long as its owner does not. */
static struct worker_rest stand_in(struct shfi_window *window, bool polling, bool readable)
{
    struct worker *worker = &window->worker;

    if (polling && !readable)
        return worker_stand_by(worker, true);

    /* If the owner is inside, our asking makes it see to the sockets when it next comes in. */
    if (!biased_lock_try_acquire(&window->lock))
        return readable ? (struct worker_rest){1, false} : worker_stand_by(worker, true);
    endpoint_service(&window->endpoint, 0);
    for (uint64_t spin_until = 0; !polling && !atomic_load(&worker->stopping);) {
        if (run_engine(window))
            spin_until = now_ns() + SPIN_AFTER_WORK;
        bool parked = now_ns() >= spin_until && try_to_park(window);

        biased_lock_release(&window->lock);
        worker_step_in(worker);
        if (parked)
            return (struct worker_rest){-1, true};
        sched_yield();
        if (owner_has_polled(window) || !biased_lock_try_acquire(&window->lock))
            return worker_stand_by(worker, true);
        endpoint_service(&window->endpoint, 0);
    }
    biased_lock_release(&window->lock);
    return worker_stand_by(worker, true);
}

struct worker_rest window_standin_turn(void *object, bool readable)
{
    struct shfi_window *window = object;
    const bool handed_over = atomic_exchange(&window->handed_over, false);
    const bool polling = owner_has_polled(window) && !handed_over;
    const uint64_t flush_at = window->flush_at;

    atomic_store_explicit(&window->ticked, true, memory_order_relaxed);
    if (flush_at && now_ns() >= flush_at && !flush(window))
        return (struct worker_rest){1, !readable};
    return stand_in(window, polling, readable);
}
