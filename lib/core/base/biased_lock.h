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
struct biased_lock {
    atomic_ulong inside;    /* written by the owner */
    atomic_ulong returning; /* written by the owner, while it waits for the mutex */
    atomic_ulong revoked;   /* written under the mutex */
    pthread_mutex_t mutex;
};

/* Lets this process use the two fences below. Quick only before it has started any thread. */
int fences_enable(void);

/* Acts as a full fence on every running thread of every process that called fences_enable(). */
void fence_all_processes(void);

void biased_lock_init(struct biased_lock *lock);
void biased_lock_reclaim(struct biased_lock *lock) __attribute__((cold));

/* Returns true if the other thread has held the baton, or asked for it, since the last time. */
static inline bool biased_lock_enter(struct biased_lock *lock)
{
    atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with the membarrier in ask() */
    if (likely(!atomic_load_explicit(&lock->revoked, memory_order_relaxed)))
        return false;
    biased_lock_reclaim(lock);
    return true;
}

static inline void biased_lock_leave(struct biased_lock *lock)
{
    /* Pairs with the acquire in owner_is_inside(): gives the other thread all that we wrote. */
    atomic_store_explicit(&lock->inside, false, memory_order_release);
}

/* For the other thread. biased_lock_try_acquire() fails if the owner is inside or wants to be. */
bool biased_lock_try_acquire(struct biased_lock *lock);
void biased_lock_acquire(struct biased_lock *lock);
void biased_lock_release(struct biased_lock *lock);
