/* Running out of memory, threads or descriptors at each step in turn: see programs/starved.c. */
#include "support/shell.h"

SUITE(starving);

static void starve(const char *work)
{
    need_no_sanitiser("its allocator cannot be capped or counted");
    assert_lines(
        sh("GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1 starved %s", work),
        "passed", 1);
}

Test(starving, windows_give_an_error_and_leak_nothing)
{
    starve("windows");
}

Test(starving, a_job_gives_an_error_and_leaks_nothing)
{
    starve("job");
}

Test(starving, a_verbs_device_gives_an_error_and_leaks_nothing)
{
    starve("device");
}
