#include "base/patience.h"

#include <sched.h>

#define YIELD_FOR (2 * MILLISECOND)

/* A yield that finds nobody to yield to returns well within this. */
#define LONE_YIELD (3 * MICROSECOND / 2)

bool patience_yield(struct patience *patience, bool *crowded)
{
    uint64_t before = now_ns();

    if (!patience->yielding_since)
        patience->yielding_since = before;
    if (before - patience->yielding_since > YIELD_FOR)
        return true;
    sched_yield();
    *crowded = now_ns() - before > LONE_YIELD;
    patience->spins = 0;
    return false;
}
