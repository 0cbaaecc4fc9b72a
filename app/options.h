/* Parsing numeric options. Each call ends the program with a message if the value is invalid. */
#pragma once

#include <argp.h>
#include <inttypes.h>

#include "core/base/number.h"

static inline uint64_t whole_option(struct argp_state *state, const char *name, const char *text,
                                    uint64_t min, uint64_t max)
{
    uint64_t value = 0;

    if (!parse_whole(text, min, max, &value))
        argp_error(state, "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                   name, min, max, text);
    return value;
}

static inline double real_option(struct argp_state *state, const char *name, const char *text,
                                 double min, double max)
{
    double value = 0;

    if (!parse_real(text, min, max, &value))
        argp_error(state, "%s must be a number from %g to %g, not '%s'", name, min, max, text);
    return value;
}
