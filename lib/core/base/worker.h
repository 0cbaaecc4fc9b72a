/* A background thread that takes turns at an object's work, and sleeps on a descriptor between. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* What to do until the next turn. */
struct worker_rest {
    int timeout_ms; /* -1 for none */
    bool watch;     /* wake when the descriptor is readable */
};

typedef struct worker_rest worker_turn(void *object, bool readable);

struct worker {
    worker_turn *turn; /* NULL unless the thread runs */
    void *object;
    int watched;
    int wakeups;
    int alarm; /* a timerfd, or -1 */
    int tick_ms;
    atomic_bool stopping;
    pthread_t thread;
};

int worker_start(struct worker *worker, const char *name, int watched, worker_turn *turn,
                 void *object);

/* The same, for a thread that worker_set_alarm() is to be used on. */
int worker_start_with_alarm(struct worker *worker, const char *name, int watched, worker_turn *turn,
                            void *object);
void worker_stop(struct worker *worker);

/* Ends the current rest. */
void worker_wake(struct worker *worker);

/* Ends whatever rest there is at that time by now_ns(). It replaces the last alarm. */
void worker_set_alarm(struct worker *worker, uint64_t at);

/* A rest for when the owner is doing the work itself: longer each time, so as not to disturb it. */
struct worker_rest worker_stand_by(struct worker *worker, bool watch);

/* Makes the next worker_stand_by() short again. */
static inline void worker_step_in(struct worker *worker)
{
    worker->tick_ms = 0;
}
