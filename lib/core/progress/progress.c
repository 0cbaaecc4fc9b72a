#include "core/progress/progress.h"

#include <sched.h>

#include "core/base/backoff.h"

/* Each tick interrupts the owner, so they grow longer while it goes on polling. */
#define SHORTEST_TICK MILLISECOND
#define LONGEST_TICK (8 * MILLISECOND)

/* How long to spin after traffic. It outlasts the gap in a stream whose sender is interrupted. */
#define SPIN_FOR (50 * MICROSECOND)

/* How often a serving thread checks the sockets, since it is not asleep on them. */
#define SOCKETS_EVERY (100 * MICROSECOND)

enum {
    MOST_SPINS_SKIPPED = 63
};

/* One stretch of SERVING. */
struct service {
    uint64_t now;
    uint64_t sockets_at;
    uint64_t spin_until; /* 0 if the thread is not spinning */
    bool has_waited;     /* some poll of this spin has found nothing */
    struct backoff backoff;
};

static unsigned count_of_polls(const struct progress *progress)
{
    return atomic_load_explicit(progress->polls, memory_order_relaxed);
}

/* True if the owner has polled since the thread last looked, and can be left to do the work. */
static bool owner_is_polling(struct progress *progress)
{
    const unsigned before = progress->polls_seen;

    progress->polls_seen = count_of_polls(progress);
    return progress->polls_seen != before &&
           !(progress->ops->is_needed && progress->ops->is_needed(progress->object));
}

/* Polls on the thread, in a way that owner_is_polling() does not take for the owner's. */
static enum progress_result poll_object(struct progress *progress)
{
    const enum progress_result result = progress->ops->poll(progress->object);

    progress->polls_seen = count_of_polls(progress);
    return result;
}

/* STANDING BY. */

static struct worker_sleep stand_by(struct progress *progress)
{
    progress->tick = progress->short_ticks
                         ? SHORTEST_TICK
                         : RTE_MIN(RTE_MAX(2 * progress->tick, SHORTEST_TICK), LONGEST_TICK);
    return (struct worker_sleep){now_ns() + progress->tick, progress->endpoint->events};
}

/* The sockets stay readable until the owner has read them, so they cannot be watched meanwhile. */
static struct worker_sleep leave_sockets_to_owner(struct progress *progress)
{
    atomic_store(&progress->sockets_due, true);
    return (struct worker_sleep){now_ns() + SHORTEST_TICK, -1};
}

/* A peer is connecting, has gone or has prodded us, while the owner seems to be polling. */
static struct worker_sleep serve_once(struct progress *progress)
{
    if (!progress->ops->lock(progress->object, false))
        return leave_sockets_to_owner(progress);
    progress->sleeps_until = 0;
    poll_object(progress);
    endpoint_service(progress->endpoint, 0);
    progress->ops->unlock(progress->object);
    progress->tick = 0;
    return stand_by(progress);
}

/* SERVING. */

/*
 * A spin pays only if the next packet comes during it. That fails in a conversation with a thread
 * on this same CPU, which cannot answer until we sleep. So after each spin that was in vain, twice
 * as many are skipped.
 */
static void begin_spin(struct progress *progress, struct service *service)
{
    if (service->has_waited)
        progress->spin_penalty = 0;
    service->has_waited = false;
    if (progress->spins_to_skip)
        progress->spins_to_skip--;
    else
        service->spin_until = service->now + RTE_MAX(SPIN_FOR, progress->busy_poll_for);
}

static void end_spin(struct progress *progress, struct service *service)
{
    if (!progress->busy_poll_for)
        progress->spins_to_skip = progress->spin_penalty =
            RTE_MIN(2 * progress->spin_penalty + 1, (unsigned)MOST_SPINS_SKIPPED);
    service->spin_until = 0;
    service->has_waited = false;
}

static enum progress_result poll_and_adapt(struct progress *progress, struct service *service)
{
    const enum progress_result result = poll_object(progress);

    service->now = now_ns();
    if (result == PROGRESS_TRAFFIC) {
        progress->active_at = service->now;
        begin_spin(progress, service);
    } else if (service->spin_until && service->now >= service->spin_until) {
        end_spin(progress, service);
    } else {
        service->has_waited = service->spin_until;
    }
    return result;
}

/* Asks the peers to ring, and looks once more. Sets sleeps_until if there was still nothing. */
static void try_to_sleep(struct progress *progress, struct service *service)
{
    const struct progress_ops *ops = progress->ops;
    struct poller *poller = &progress->endpoint->poller;

    progress->wakings =
        poller_arm(poller, ops->wake_reasons ? ops->wake_reasons(progress->object) : WAKE_ALL);
    if (poll_and_adapt(progress, service) != PROGRESS_IDLE || poller->wakings != progress->wakings)
        return;
    const uint64_t due = ops->next_due ? ops->next_due(progress->object) : NEVER;

    progress->sleeps_until = RTE_MAX(RTE_MIN(due, poller->look_again_at), service->now);
}

/*
 * A thread that peers can wake spins for so short a time that it need not yield. One that must poll
 * for its work spins for longer, and so shares the CPU as a waiting owner does.
 */
static void yield_if_busy_polling(struct progress *progress, struct service *service,
                                  enum progress_result result)
{
    if (!progress->busy_poll_for)
        return;
    if (result != PROGRESS_IDLE && progress->crowded)
        sched_yield();
    else if (result != PROGRESS_IDLE || backoff_is_over(&service->backoff, &progress->crowded))
        service->backoff = (struct backoff){0};
}

static struct worker_sleep serve_until_idle(struct progress *progress, bool readable)
{
    struct service service = {.sockets_at = readable ? 0 : now_ns() + SOCKETS_EVERY};

    do {
        if (!progress->ops->lock(progress->object, true))
            return readable ? leave_sockets_to_owner(progress) : stand_by(progress);
        progress->sleeps_until = progress->tick = 0;
        const enum progress_result result = poll_and_adapt(progress, &service);

        if (service.now >= service.sockets_at) {
            endpoint_service(progress->endpoint, 0);
            service.sockets_at = service.now + SOCKETS_EVERY;
            readable = false;
        }
        if (!service.spin_until && result != PROGRESS_BUSY)
            try_to_sleep(progress, &service);
        const uint64_t sleeps_until = progress->sleeps_until;

        progress->ops->unlock(progress->object);
        if (sleeps_until)
            return (struct worker_sleep){sleeps_until, progress->descriptor};
        yield_if_busy_polling(progress, &service, result);
    } while (!owner_is_polling(progress) && !progress->interrupted && !progress->worker.stopping);
    return stand_by(progress);
}

static struct worker_sleep progress_turn(void *object, bool readable)
{
    struct progress *progress = object;
    const bool is_polling = owner_is_polling(progress);

    progress->interrupted = false;
    const bool is_done = progress->ops->on_wake(progress->object);

    progress->polls_seen = count_of_polls(progress); /* in case on_wake() has polled */
    if (!is_done)
        return (struct worker_sleep){now_ns() + SHORTEST_TICK,
                                     readable ? -1 : progress->endpoint->events};
    if (atomic_exchange(&progress->handed_over, false) || !is_polling)
        return serve_until_idle(progress, readable);
    progress->active_at = now_ns();
    return readable ? serve_once(progress) : stand_by(progress);
}

int progress_start(struct progress *progress, const char *name, bool has_alarm)
{
    progress->active_at = now_ns();
    return worker_start(&progress->worker, name, progress_turn, progress, has_alarm);
}

void progress_stop(struct progress *progress)
{
    worker_stop(&progress->worker);
    progress->sleeps_until = 0;
}

void progress_hand_over(struct progress *progress)
{
    atomic_store(&progress->handed_over, true);
    worker_wake(&progress->worker);
}

void progress_interrupt(struct progress *progress)
{
    atomic_store(&progress->interrupted, true);
    worker_wake(&progress->worker);
}
