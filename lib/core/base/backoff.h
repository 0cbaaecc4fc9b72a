/* How a thread waits: it spins, then yields, and then it is time to sleep. */
#pragma once

#include <stdint.h>

#include "core/base/machine.h"

struct backoff {
    unsigned spins;
    uint64_t yielding_since;
};

enum {
    BACKOFF_SPINS = 64
};

bool backoff_yield(struct backoff *backoff, uint8_t *crowded);

/*
 * Waits a moment, or returns true if it is time to sleep. *crowded lasts from wait to wait: once a
 * yield has found another thread wanting this CPU, spinning would only keep it from its work.
 */
static inline bool backoff_is_over(struct backoff *backoff, uint8_t *crowded)
{
    if (*crowded || backoff->spins >= BACKOFF_SPINS)
        return backoff_yield(backoff, crowded);
    backoff->spins++;
    rte_pause();
    return false;
}
