/*
 * A biased lock: it costs one thread, the owner, only plain loads and stores, and any other thread
 * a system call. The owner is the program, in its fast path. The other is a background thread.
 *
 * The owner sets `inside` and then checks `revoked`. The other thread sets `revoked` and then
 * checks `inside`. As in Dekker's algorithm, each needs a full fence between its store and its
 * load. The other thread pays for both with membarrier(), which interrupts only this process's own
 * threads. Once the bias has been revoked, both sides use the mutex, until the owner next enters.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "core/base/machine.h"

/*
 * Each flag has a word of its own. A load has to wait for an older store to the same word, and that
 * store for all those before it.
 */
struct biased_lock {
    atomic_ulong inside;    /* written by the owner */
    atomic_ulong returning; /* written by the owner, while it waits for the mutex */
    atomic_ulong revoked;   /* written under the mutex */
    pthread_mutex_t mutex;
};

/* Call before this process uses any such lock. It is quick only before any thread has started. */
int biased_locks_enable(void);

void biased_lock_init(struct biased_lock *lock);

/* The slow path of biased_lock_enter(): waits for the other thread, and restores the bias. */
[[gnu::cold]] void biased_lock_reclaim(struct biased_lock *lock);

/*
 * Takes the lock for the owner. Returns true if the other thread has held it, or has tried to,
 * since the owner last entered.
 */
static inline bool biased_lock_enter(struct biased_lock *lock)
{
    atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with the membarrier in revoke_bias() */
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

/* For the other thread. The try fails if the owner is inside, or is waiting to enter. */
bool biased_lock_try_acquire(struct biased_lock *lock);
void biased_lock_acquire(struct biased_lock *lock);
void biased_lock_release(struct biased_lock *lock);
