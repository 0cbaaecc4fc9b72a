/* Helpers for checking the output of shfi doctor. */
#pragma once

#include "support/shell.h"

/* Shell that makes a key, and a fabric file for this host from the lines that it is given. */
#define WRITE_FABRIC(fabric, host)                                                                 \
    "(umask 077; echo 0123456789abcdef >key); export SHFI_HOST=a SHFI_CONFIG=fabric.ini; "         \
    "printf '[fabric]\\nkey = key\\n" fabric "\\n[host a]\\nisr = 1\\n" host "\\n' >fabric.ini; "

/* This is a function because a macro would evaluate `outcome`, and so run its command, again. */
static inline void assert_says(struct outcome outcome, int status, const char *const *parts)
{
    cr_assert_eq(outcome.status, status, "status %d\n%s%s", outcome.status, outcome.out,
                 outcome.err);
    for (; *parts; parts++)
        assert_contains(outcome.out, *parts);
}

#define assert_passes(outcome, ...) assert_says(outcome, 0, (const char *[]){__VA_ARGS__, NULL})
#define assert_fails(outcome, ...) assert_says(outcome, 1, (const char *[]){__VA_ARGS__, NULL})
