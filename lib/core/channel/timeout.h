/* How long silence is tolerated, and the clock by which it is measured. */
#pragma once

#include "core/base/machine.h"

/* The default wherever a fabric file does not decide: about as long as TCP keeps trying. */
#define LONG_TIMEOUT (900 * SECOND)

/* True if the text is a number of seconds that SHFI_TIMEOUT could have. */
bool parse_timeout(const char *text, uint64_t *timeout);

/* Sets *timeout if SHFI_TIMEOUT is set. -EINVAL if its value is not a time-out. */
int timeout_from_environment(uint64_t *timeout);

/*
 * A clock that stands still while its process does not run: in a debugger, after Ctrl-Z, or in a
 * suspended batch job. A peer cannot be heard during that time, so it must not count as silence.
 * The clock starts as zeros, and while a deadline depends on it, it must be read regularly.
 */
struct running_clock {
    uint64_t read_at;
    uint64_t skipped;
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
