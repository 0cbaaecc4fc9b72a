#include "core/base/backoff.h"

#include <sched.h>
#include <sys/resource.h>

#define YIELD_FOR (2 * MILLISECOND)

/* A yield that finds no other thread to run returns well within this time. */
#define LONE_YIELD (3 * MICROSECOND / 2)

/* One such yield proves little: the scheduler may hold that the others have had their share. */
enum {
    LONE_YIELDS_TO_BE_SURE = 8
};

/* Yields, and returns the new value of `crowded`. */
static uint8_t timed_yield(uint64_t now, uint8_t crowded)
{
    sched_yield();
    return now_ns() - now > LONE_YIELD ? LONE_YIELDS_TO_BE_SURE : crowded - (crowded > 0);
}

bool backoff_yield(struct backoff *backoff, uint8_t *crowded)
{
    const uint64_t now = now_ns();

    if (!backoff->yielding_since)
        backoff->yielding_since = now;
    if (now - backoff->yielding_since > YIELD_FOR)
        return true;
    *crowded = timed_yield(now, *crowded);
    backoff->spins = 0;
    return false;
}

static long context_switches(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/*
 * The program's own loop may yield too, and a second yield would double the time between its polls.
 * So this does nothing if the thread has been switched out since the last call.
 */
void yield_between_polls(_Atomic uint8_t *crowded)
{
    static thread_local long switches;
    const uint8_t was_crowded = atomic_load_explicit(crowded, memory_order_relaxed);
    const long before = switches;

    switches = context_switches();
    if (was_crowded && switches != before)
        return;
    atomic_store_explicit(crowded, timed_yield(now_ns(), was_crowded), memory_order_relaxed);
    switches = context_switches();
}
