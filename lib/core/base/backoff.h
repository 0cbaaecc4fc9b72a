/* How a thread waits: it spins, then yields, and then it is time to sleep. */
#pragma once

#include <stdint.h>

#include "core/base/machine.h"

struct patience {
    unsigned spins;
    uint64_t yielding_since;
};

enum {
    PATIENCE_SPINS = 64
};

bool patience_yield(struct patience *patience, uint8_t *crowded);

/*
 * Waits a moment, or returns true if it is time to sleep. *crowded lasts from wait to wait: once a
 * yield has found another thread wanting this CPU, spinning would only keep it from its work.
 */
static inline bool patience_spent(struct patience *patience, uint8_t *crowded)
{
    if (*crowded || patience->spins >= PATIENCE_SPINS)
        return patience_yield(patience, crowded);
    patience->spins++;
    rte_pause();
    return false;
}
