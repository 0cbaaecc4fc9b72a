#include "core/base/backoff.h"

#include <sched.h>

#define YIELD_FOR (2 * MILLISECOND)

/* A yield that finds nobody to yield to returns well within this. */
#define LONE_YIELD (3 * MICROSECOND / 2)

/* The scheduler may refuse a yield, if it holds that the other threads have had their share. */
enum {
    LONE_YIELDS_TO_BE_SURE = 8
};

bool backoff_yield(struct backoff *backoff, uint8_t *crowded)
{
    uint64_t before = now_ns();

    if (!backoff->yielding_since)
        backoff->yielding_since = before;
    if (before - backoff->yielding_since > YIELD_FOR)
        return true;
    sched_yield();
    *crowded = now_ns() - before > LONE_YIELD ? LONE_YIELDS_TO_BE_SURE : *crowded - (*crowded > 0);
    backoff->spins = 0;
    return false;
}
