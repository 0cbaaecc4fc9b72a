/*
 * The progress policy: who does an object's work, and when. It serves windows, hubs and the verbs
 * device alike.
 *
 * The program that owns an object does the work itself whenever it polls. But peers must be served
 * while it computes or sleeps too, so each object has a progress thread:
 *
 *                   the owner has not polled              no work, even after
 *                   since the last tick                   arming the channels
 *     STANDING BY --------------------------> SERVING --------------------------> ASLEEP
 *      |      ^   <--------------------------  |   ^                                 |
 *      +------+     the owner has polled,      |   +---------------------------------+
 *      a tick,      or holds the lock          |     a peer rings, a timer is due,
 *      1 to 8 ms                               |     or progress_wake()
 *                                              v
 *                                 polls, and spins briefly after traffic
 *
 * Whenever the thread wakes, it first looks at the owner. If that has polled meanwhile, the thread
 * stands by, even coming from ASLEEP. progress_hand_over() makes it serve without that look.
 *
 * A thread that is standing by also watches the sockets, and if one is readable, it polls once. So
 * a peer that is waiting for a reply need not wait for the next tick. It sees that nobody here is
 * polling, and writes to its socket: see channel_prod().
 *
 * When the owner itself has to wait, it spins and yields as core/base/backoff.h says, and then arms
 * its channels and sleeps as core/channel/poller.h says. The progress thread of a window or a verbs
 * device skips the yielding, since the thread that got its CPU may be computing, and keep it for
 * milliseconds. A hub's ports cannot wake it, so its thread polls for longer (`busy_poll_for`), and
 * does yield meanwhile.
 */
#pragma once

#include "core/base/worker.h"
#include "core/channel/endpoint.h"

enum progress_result {
    PROGRESS_IDLE,    /* there was nothing to do */
    PROGRESS_BUSY,    /* poll again before sleeping, but expect no more */
    PROGRESS_TRAFFIC, /* packets moved, and more may soon follow */
};

/* What the progress thread needs of its object. */
struct progress_ops {
    /* False if the owner is inside. With may_wait, the owner may be waited for instead. */
    bool (*lock)(void *object, bool may_wait);
    void (*unlock)(void *object);

    /* With the lock: does the work that there is. */
    enum progress_result (*poll)(void *object);

    /* With the lock, and optional: the WAKE_ flags to arm the channels with. The default is all. */
    unsigned (*wake_reasons)(void *object);

    /* With the lock, and optional: when the object must next be polled, even if no peer rings. */
    uint64_t (*next_due)(void *object);

    /* Without the lock, whenever the thread has woken. False if it must be called again soon. */
    bool (*on_wake)(void *object);

    /* Without the lock, and optional: true if the owner's polls are not enough just now. */
    bool (*is_needed)(void *object);
};

struct progress {
    /* Set before progress_start(). */
    const struct progress_ops *ops;
    void *object;
    struct endpoint *endpoint;
    const atomic_uint *polls; /* a count of the owner's polls, which may include the thread's */
    int descriptor;           /* readable when there is work; it includes the endpoint's `events` */
    uint64_t busy_poll_for;   /* after traffic, if some work cannot wake the thread; or 0 */
    atomic_bool short_ticks;  /* stand by for only 1 ms at a time. It may change at any time. */

    /* Under the object's lock. */
    uint64_t sleeps_until; /* 0 unless the thread is ASLEEP */
    unsigned wakings;      /* the poller's, when it fell asleep */

    atomic_bool handed_over;
    atomic_bool interrupted;
    atomic_bool sockets_due;

    /* The thread's own. */
    uint64_t active_at; /* when it last saw traffic, or the owner polling */
    unsigned polls_seen;
    uint64_t tick;
    unsigned spins_to_skip;
    unsigned spin_penalty;
    uint8_t crowded;
    struct worker worker;
};

/* With has_alarm, worker_set_alarm() may be used on progress->worker. */
int progress_start(struct progress *progress, const char *name, bool has_alarm);
void progress_stop(struct progress *progress);

/* Says that the owner will not poll for a while, so the thread should take over at once. */
void progress_hand_over(struct progress *progress);

/* Has the thread call on_wake() soon, whatever it is doing. It is safe in a signal handler. */
void progress_interrupt(struct progress *progress);

/*
 * With the lock. Ends the thread's sleep, for an owner that has left work behind or whose poll has
 * called poller_wake(), after which peers no longer write to the sockets. A hub's naps end anyway.
 */
static inline void progress_wake(struct progress *progress)
{
    progress->sleeps_until = 0;
    worker_wake(&progress->worker);
}

/* For an owner's poll: true, once, if the thread found the sockets readable but could not lock. */
static inline bool progress_take_sockets_due(struct progress *progress)
{
    return unlikely(atomic_load_explicit(&progress->sockets_due, memory_order_relaxed)) &&
           atomic_exchange(&progress->sockets_due, false);
}

/* Counts a poll. Racing counts may merge, which is fine: only a change of the count matters. */
static inline void progress_count_poll(atomic_uint *polls)
{
    atomic_store_explicit(polls, atomic_load_explicit(polls, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}
