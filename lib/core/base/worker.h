/* A background thread that takes turns at an object's work, and sleeps on a descriptor between. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* What to do until the next turn. */
struct standin_rest {
    int timeout_ms; /* -1 for none */
    bool watch;     /* wake when the descriptor is readable */
};

typedef struct standin_rest standin_turn(void *object, bool readable);

struct standin {
    standin_turn *turn; /* NULL unless the thread runs */
    void *object;
    int watched;
    int nudges;
    int alarm; /* a timerfd, or -1 */
    int tick_ms;
    atomic_bool stopping;
    pthread_t thread;
};

int standin_start(struct standin *standin, const char *name, int watched, standin_turn *turn,
                  void *object);

/* The same, for a thread that standin_set_alarm() is to be used on. */
int standin_start_with_alarm(struct standin *standin, const char *name, int watched,
                             standin_turn *turn, void *object);
void standin_stop(struct standin *standin);

/* Ends the current rest. */
void standin_nudge(struct standin *standin);

/* Ends whatever rest there is at that time by now_ns(). It replaces the last alarm. */
void standin_set_alarm(struct standin *standin, uint64_t at);

/* A rest for when the owner is doing the work itself: longer each time, so as not to disturb it. */
struct standin_rest standin_stand_by(struct standin *standin, bool watch);

/* Makes the next standin_stand_by() short again. */
static inline void standin_step_in(struct standin *standin)
{
    standin->tick_ms = 0;
}
