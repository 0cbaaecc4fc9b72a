/* For test programs that know nothing of SoftHFI. */
#pragma once

#include <err.h>
#include <stdlib.h>

#define MUST(condition)                                                                            \
    ((condition) ? (void)0 : err(EXIT_FAILURE, "line %d: %s", __LINE__, #condition))
