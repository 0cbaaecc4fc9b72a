/*
 * How a thread waits for something that it has to poll for: it spins for a few microseconds, then
 * yields the CPU for 2 ms, and then it is time to sleep. This is the first half of the progress
 * policy; core/progress/progress.h has the rest. It is here so that plug-ins can use it.
 *
 * `crowded` is a counter that the caller keeps from one wait to the next, and that starts as 0. It
 * is not 0 while yields find other threads that want this CPU. Spinning would then only keep them
 * from their work, so it is skipped.
 */
#pragma once

#include <rte_pause.h>
#include <stdatomic.h>

#include "core/base/machine.h"

enum {
    BACKOFF_SPINS = 64,
    EMPTY_POLLS_PER_YIELD = 1024,
};

/* One wait. It starts as zeros. */
struct backoff {
    unsigned spins;
    uint64_t yielding_since;
};

/* The slow path of backoff_is_over(). */
bool backoff_yield(struct backoff *backoff, uint8_t *crowded);

/*
 * Call after each poll that found nothing. Waits a moment, or returns true if it is time to sleep.
 */
static inline bool backoff_is_over(struct backoff *backoff, uint8_t *crowded)
{
    if (*crowded || backoff->spins >= BACKOFF_SPINS)
        return backoff_yield(backoff, crowded);
    backoff->spins++;
    rte_pause();
    return false;
}

/*
 * Programs spin on calls such as ibv_poll_cq() and fi_cq_read() as if each thread had a core of its
 * own. Such a call may not sleep, but it can yield now and then. After a poll that found nothing,
 * it asks yield_is_due(), and if that is true, it calls yield_between_polls() with no lock held.
 */
static inline bool yield_is_due(unsigned empty_polls_in_a_row, const _Atomic uint8_t *crowded)
{
    return empty_polls_in_a_row % EMPTY_POLLS_PER_YIELD == 0 ||
           atomic_load_explicit(crowded, memory_order_relaxed);
}

/* Yields the CPU, unless the program is yielding by itself, and updates *crowded. */
void yield_between_polls(_Atomic uint8_t *crowded);
