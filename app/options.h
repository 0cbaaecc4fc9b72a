/* Options' values, checked. Each ends the program with a message if the value will not do. */
#pragma once

#include <argp.h>
#include <inttypes.h>

#include "core/base/number.h"

static inline uint64_t whole_option(struct argp_state *state, const char *name, const char *text,
                                    uint64_t least, uint64_t most)
{
    uint64_t value = 0;

    if (!parse_whole(text, least, most, &value))
        argp_error(state, "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                   name, least, most, text);
    return value;
}

static inline double real_option(struct argp_state *state, const char *name, const char *text,
                                 double least, double most)
{
    double value = 0;

    if (!parse_real(text, least, most, &value))
        argp_error(state, "%s must be a number from %g to %g, not '%s'", name, least, most, text);
    return value;
}
