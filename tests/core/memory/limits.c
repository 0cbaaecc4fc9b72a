/* Jobs in real memory cgroups, of whichever version the system has. */
#include "cgroups.h"

SUITE(memory_limits);

static void assert_job_passes(const char *limits, const char *before, int ranks,
                              const char *scenarios)
{
    assert_lines(sh("cgroup memory %s bash -ec '%s\nshfi run -n %d " ALLOCATOR " %s'", limits,
                    before, ranks, scenarios),
                 "passed", ranks);
}

Test(memory_limits, as_root_an_array_past_the_limit_is_refused_and_the_job_goes_on)
{
    need_cgroups("memory");
    assert_job_passes("none 128M", "", 1, "too-much half");
}

Test(memory_limits, as_root_an_ancestors_limit_counts_too)
{
    need_cgroups("memory");
    assert_job_passes("128M none", "", 1, "too-much half");
    assert_job_passes("128M 1G", "", 1, "too-much half");
}

Test(memory_limits, as_root_ranks_that_allocate_at_once_are_refused_and_none_is_killed)
{
    need_cgroups("memory");
    assert_job_passes("128M none", "", 2, "too-much half greedy");
    assert_job_passes("128M none", "", 12, "too-much half greedy");
}

Test(memory_limits, as_root_many_small_regions_meet_the_limit_too)
{
    need_cgroups("memory");
    assert_job_passes("none 128M", "", 1, "crumbs");
}

static void need_a_disk(void)
{
    need_cgroups("memory");
    if (sh("stat --file-system --format %%T . | grep -x tmpfs").status == 0)
        cr_skip_test("/tmp is in memory, so nothing in it can be reclaimed");
}

Test(memory_limits, as_root_a_page_cache_that_fills_the_cgroup_makes_way)
{
    need_a_disk();
    assert_job_passes("none 128M", "head -c 110M /dev/zero >cached; sync cached; cksum cached", 2,
                      "half too-much");
}

Test(memory_limits, as_root_cached_file_names_make_way)
{
    need_a_disk();
    assert_job_passes("none 128M", "seq 450000 | xargs rm -f", 1, "half too-much");
}

Test(memory_limits, as_root_the_doctor_shows_the_limit)
{
    need_cgroups("memory");
    assert_lines(sh("cgroup memory 48M none shfi doctor"),
                 "advice   memory       a cgroup's limit of 48 MiB leaves", 1);
}
