/*
 * A lock that costs its owner only plain stores, and anyone else a system call.
 *
 * The owner marks itself inside and then checks `seized`. The other thread sets `seized` and then
 * checks the mark. Each needs a full fence between its store and its load; membarrier lets the rare
 * side pay for both.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "core/base/machine.h"

/* A word each: a load waits for an older store to the same word, and that for the stores before it.
 */
struct baton {
    atomic_ulong inside;    /* written by the owner */
    atomic_ulong returning; /* written by the owner, while it waits for the mutex */
    atomic_ulong seized;    /* written under the mutex */
    pthread_mutex_t mutex;
};

/* Lets this process use the two fences below. Quick only before it has started any thread. */
int fences_enable(void);

/* Acts as a full fence on every running thread of every process that called fences_enable(). */
void fence_all_processes(void);

void baton_init(struct baton *baton);
void baton_reclaim(struct baton *baton) __attribute__((cold));

/* Returns true if the other thread has held the baton, or asked for it, since the last time. */
static inline bool baton_enter(struct baton *baton)
{
    atomic_store_explicit(&baton->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with the membarrier in ask() */
    if (likely(!atomic_load_explicit(&baton->seized, memory_order_relaxed)))
        return false;
    baton_reclaim(baton);
    return true;
}

static inline void baton_leave(struct baton *baton)
{
    /* Pairs with the acquire in owner_is_inside(): gives the other thread all that we wrote. */
    atomic_store_explicit(&baton->inside, false, memory_order_release);
}

/* For the other thread. baton_try_seize() fails if the owner is inside or wants to be. */
bool baton_try_seize(struct baton *baton);
void baton_seize(struct baton *baton);
void baton_release(struct baton *baton);
