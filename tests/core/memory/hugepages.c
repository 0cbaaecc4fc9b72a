/* Regions on reserved hugepages: under real hugetlb cgroups, and between users. */
#include "cgroups.h"

SUITE(hugepages);

enum {
    TRIES = 20
};

/*
 * Runs the command with hugepages reserved, and checks that its output contains `wanted`. Other
 * tests may take the pages first, so wrong output is retried. A failing exit status is not.
 */
static void assert_says_with_hugepages(const char *command, const char *wanted)
{
    struct outcome outcome = sh("hugepages 64 true");

    if (outcome.status)
        cr_skip_test("hugepages cannot be reserved here: %s", outcome.err);
    for (int try = 0; try < TRIES; try++) {
        outcome = sh("hugepages 64 %s | sort | tr '\\n' ';'", command);
        assert_succeeds(outcome);
        if (strstr(outcome.out, wanted))
            return;
        sh("sleep 1");
    }
    assert_contains(outcome.out, wanted);
}

#define COUNT_HUGE ALLOCATOR " count-huge"

Test(hugepages, as_root_an_array_within_the_limit_is_on_hugepages)
{
    need_cgroups("hugetlb");
    assert_says_with_hugepages("cgroup hugetlb none 8M " COUNT_HUGE, "rank 0 has 1 huge");
}

Test(hugepages, as_root_an_array_past_the_limit_or_an_ancestors_is_on_smaller_pages)
{
    need_cgroups("hugetlb");
    assert_says_with_hugepages("cgroup hugetlb none 0 " COUNT_HUGE, "rank 0 has 0 huge");
    assert_says_with_hugepages("cgroup hugetlb none 6M " COUNT_HUGE, "rank 0 has 0 huge");
    assert_says_with_hugepages("cgroup hugetlb 6M 64M " COUNT_HUGE, "rank 0 has 0 huge");
}

Test(hugepages, as_root_ranks_that_share_a_limit_all_get_their_memory)
{
    need_cgroups("hugetlb");
    assert_says_with_hugepages("cgroup hugetlb 20M none shfi run -n 6 " COUNT_HUGE,
                               "rank 5 of 6 passed");
}

Test(hugepages, as_root_a_peer_that_is_allowed_none_still_maps_the_owners)
{
    need_cgroups("hugetlb");
    assert_says_with_hugepages(
        "shfi run -n 2 bash -c '[ $SHFI_RANK = 0 ] || set -- cgroup hugetlb none 0; "
        "exec \"$@\" " COUNT_HUGE "'",
        "rank 0 has 1 huge;rank 0 of 2 passed;rank 1 has 1 huge");
}

Test(hugepages, as_root_the_doctor_counts_only_those_that_the_cgroup_allows)
{
    need_cgroups("hugetlb");
    assert_says_with_hugepages("cgroup hugetlb 6M none shfi doctor",
                               "hugepages    6 MiB free within a cgroup's limit");
}

Test(hugepages, as_root_one_user_cannot_take_pages_from_under_another)
{
    need_root("reserve hugepages");
    assert_says_with_hugepages("\"$BUILD/tests/core/memory/other_user\"", "passed");
}
