/*
 * A background thread that calls one function over and over, and sleeps between the calls. The
 * function says when it wants its next turn. Progress threads (core/progress), the command server,
 * the NIC's thread and the hub's standby are all workers.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* When to take the next turn. worker_wake() and the alarm also end the sleep. */
struct worker_sleep {
    uint64_t until; /* by now_ns(); or NEVER */
    int descriptor; /* or as soon as this is readable; -1 for none */
};

/* `readable` says whether the last sleep's descriptor was readable when it ended. */
typedef struct worker_sleep worker_turn(void *object, bool readable);

struct worker {
    worker_turn *turn; /* NULL unless the thread runs */
    void *object;
    int wakeups; /* an eventfd */
    int alarm;   /* a timerfd, or -1 */
    atomic_bool stopping;
    pthread_t thread;
};

/* Starts the thread, which takes its first turn at once. An alarm costs one more descriptor. */
int worker_start(struct worker *worker, const char *name, worker_turn *turn, void *object,
                 bool has_alarm);

/* Waits for the current turn to end. It does nothing if the thread does not run. */
void worker_stop(struct worker *worker);

/* Ends the current sleep, or the next one if the thread is in a turn. */
void worker_wake(struct worker *worker);

/* Wakes the thread at that time by now_ns(). It replaces any earlier alarm. */
void worker_set_alarm(struct worker *worker, uint64_t at);
