#include "core/base/biased_lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

int biased_locks_enable(void)
{
    return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
               ? fail_errno("the membarrier system call (Linux 4.14) is needed; allow it")
               : 0;
}

void biased_lock_init(struct biased_lock *lock)
{
    *lock = (struct biased_lock){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void biased_lock_reclaim(struct biased_lock *lock)
{
    atomic_store(&lock->returning, true);
    biased_lock_leave(lock);
    pthread_mutex_lock(&lock->mutex);
    atomic_store(&lock->returning, false);
    atomic_store(&lock->revoked, false);
    atomic_store(&lock->inside, true);
    pthread_mutex_unlock(&lock->mutex);
}

/* Needs the mutex. After this, the owner cannot enter without it. */
static void revoke_bias(struct biased_lock *lock)
{
    if (!atomic_exchange(&lock->revoked, true))
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

static bool owner_is_inside(struct biased_lock *lock)
{
    return atomic_load_explicit(&lock->inside, memory_order_acquire);
}

bool biased_lock_try_acquire(struct biased_lock *lock)
{
    if (atomic_load(&lock->returning) || !lock_unless_stuck(&lock->mutex))
        return false;
    revoke_bias(lock);
    if (!owner_is_inside(lock))
        return true;
    biased_lock_release(lock);
    return false;
}

void biased_lock_acquire(struct biased_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    revoke_bias(lock);
    while (owner_is_inside(lock))
        sched_yield();
}

void biased_lock_release(struct biased_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}
