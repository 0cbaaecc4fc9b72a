/* For test programs that know nothing of SoftHFI. */
#pragma once

#include <err.h>
#include <stdlib.h>

#define MUST(condition)                                                                            \
    ((condition) ? (void)0 : err(EXIT_FAILURE, "%s:%d: %s", __FILE_NAME__, __LINE__, #condition))
