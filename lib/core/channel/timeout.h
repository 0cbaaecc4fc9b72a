/* How long to wait for a silent peer, and the clock that measures the wait. */
#pragma once

#include "core/base/machine.h"

/* The default wherever a fabric file does not decide: about as long as TCP keeps trying. */
#define LONG_TIMEOUT (900 * SECOND)

/* True if the text is a valid value for SHFI_TIMEOUT. *timeout then gets it in nanoseconds. */
bool parse_timeout(const char *text, uint64_t *timeout);

/*
 * Sets *timeout, in nanoseconds, if SHFI_TIMEOUT is set. Returns -EINVAL if its value is invalid.
 */
int timeout_from_environment(uint64_t *timeout);

/*
 * A clock that stands still while its process does not run: in a debugger, after Ctrl-Z, or in a
 * suspended batch job. The process receives nothing during that time, so it must not count as the
 * peer's silence. The clock starts as zeros. While a deadline depends on it, it must be read
 * regularly, since it takes any long gap between two readings for a stop.
 */
struct running_clock {
    uint64_t read_at; /* the last reading, by now_ns() */
    uint64_t skipped; /* the total time that has been left out */
};

/* `now` is from now_ns(). The clock advances by at most `longest_step` between two readings. */
static inline uint64_t running_clock_read(struct running_clock *clock, uint64_t now,
                                          uint64_t longest_step)
{
    if (unlikely(now - clock->read_at > longest_step) && clock->read_at)
        clock->skipped += now - clock->read_at - longest_step;
    clock->read_at = now;
    return now - clock->skipped;
}
