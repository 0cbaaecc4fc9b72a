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

int fences_enable(void)
{
    if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ||
        membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED))
        return fail_errno("the membarrier system call (Linux 4.16) is needed; allow it");
    return 0;
}

void fence_all_processes(void)
{
    membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}

void baton_init(struct baton *baton)
{
    *baton = (struct baton){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void baton_reclaim(struct baton *baton)
{
    atomic_store(&baton->returning, true);
    baton_leave(baton);
    pthread_mutex_lock(&baton->mutex);
    atomic_store(&baton->returning, false);
    atomic_store(&baton->seized, false);
    atomic_store(&baton->inside, true);
    pthread_mutex_unlock(&baton->mutex);
}

/* Needs the mutex. After this, the owner cannot enter without it. */
static void ask(struct baton *baton)
{
    if (!atomic_exchange(&baton->seized, true))
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

static bool owner_is_inside(struct baton *baton)
{
    return atomic_load_explicit(&baton->inside, memory_order_acquire);
}

bool baton_try_seize(struct baton *baton)
{
    if (atomic_load(&baton->returning) || !lock_unless_stuck(&baton->mutex))
        return false;
    ask(baton);
    if (!owner_is_inside(baton))
        return true;
    baton_release(baton);
    return false;
}

void baton_seize(struct baton *baton)
{
    pthread_mutex_lock(&baton->mutex);
    ask(baton);
    while (owner_is_inside(baton))
        sched_yield();
}

void baton_release(struct baton *baton)
{
    pthread_mutex_unlock(&baton->mutex);
}
