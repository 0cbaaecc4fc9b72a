/* Whether a call leaves the upper halves of the vector registers in use, which slows SSE code. */
#pragma once

#include <err.h>
#include <stdlib.h>

#include "support/registers.h"

static bool watches_registers;

static inline int registers_check(int result, const char *call)
{
    if (watches_registers && vector_registers_are_dirty())
        errx(EXIT_FAILURE, "the vector registers are dirty after %s", call);
    return result;
}

#define WATCHED(call)                                                                              \
    (watches_registers ? clean_vector_registers() : (void)0, registers_check(call, #call))
