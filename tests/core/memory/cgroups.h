/* What the tests that run in real cgroups share. */
#pragma once

#include "support/shell.h"

#define ALLOCATOR "\"$BUILD/tests/core/memory/allocator\""

/* Skips the test unless programs/cgroup works for that controller. */
static inline void need_cgroups(const char *controller)
{
    need_root("make cgroups");
    need_no_sanitiser("its own memory would count against the limit");
    struct outcome outcome = sh("cgroup %s 64M none true", controller);

    if (outcome.status)
        cr_skip_test("a %s cgroup cannot be made here: %s", controller, outcome.err);
}
