/* Whole jobs: programs/rank.c under shfi run, on one host and on several. */
#include "support/shell.h"

SUITE(jobs);

#define EVERYTHING "all-to-all rumours updates hammers puts computing busy collectives eager"
#define FAULTS "FABRIC='" BAD_NETWORK "'"

Test(jobs, the_promises_hold_for_any_number_of_ranks_on_one_host)
{
    static const int counts[] = {1, 2, 3, 11};

    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++)
        assert_lines(sh("shfi run -n %d rank " EVERYTHING, counts[i]), "passed", counts[i]);
}

Test(jobs, a_program_runs_alone_without_a_launcher)
{
    assert_lines(sh("rank " EVERYTHING), "rank 0 of 1 passed", 1);
}

Test(jobs, the_promises_hold_across_hosts_on_a_bad_network)
{
    need_namespaces();
    assert_lines(sh(FAULTS " hosts 3 shfi run -n 3 bash -c 'on $SHFI_RANK rank " EVERYTHING "'"),
                 "passed", 3);
}

Test(jobs, ranks_on_one_host_share_its_hub)
{
    need_namespaces();
    assert_lines(sh("hosts 2 shfi run -n 4 bash -c 'on $((SHFI_RANK %% 2)) rank " EVERYTHING "'"),
                 "passed", 4);
}

Test(jobs, eight_ranks_on_several_hosts_count_exactly_on_one_word)
{
    need_namespaces();
    assert_lines(sh(FAULTS " hosts 3 shfi run -n 8 bash -c 'on $((SHFI_RANK %% 3)) rank hammers'"),
                 "passed", 8);
}

Test(jobs, what_was_accepted_outlives_an_exit)
{
    assert_lines(sh("shfi run -n 2 rank exits && echo delivered"), "delivered", 1);
    need_namespaces();
    assert_lines(
        sh(FAULTS " hosts 2 shfi run -n 2 bash -c 'on $SHFI_RANK rank exits' && echo delivered"),
        "delivered", 1);
}

Test(jobs, a_killed_rank_is_an_error_for_every_other_and_the_next_run_works)
{
    assert_lines(sh("shfi run -n 12 bash -c 'rank dies; true'"), "saw the death", 11);
    assert_lines(sh("shfi run -n 12 rank collectives"), "passed", 12);
    need_namespaces();
    assert_lines(sh("FABRIC='[fabric]\\ntimeout=1' hosts 3 shfi run -n 3 bash -c 'on $SHFI_RANK "
                    "rank dies; true'"),
                 "saw the death", 2);
}

Test(jobs, a_lost_message_fails_one_sync_and_hangs_no_later_one)
{
    need_no_sanitiser("its allocator cannot be capped or counted");
    assert_lines(sh("shfi run -n 2 rank loses"), "passed", 2);
}

Test(jobs, two_jobs_run_at_once_without_meeting)
{
    assert_lines(
        sh("shfi run -n 3 rank " EVERYTHING " & shfi run -n 3 rank " EVERYTHING " && wait $!"),
        "passed", 6);
}

Test(jobs, a_rank_that_never_joins_does_not_hang_the_others)
{
    struct outcome outcome = sh("shfi run -n 3 bash -c '[ $SHFI_RANK = 1 ] || rank'");

    cr_assert_eq(outcome.status, 1);
    assert_contains(outcome.err, "every rank must call shfi_join()");
}

Test(jobs, a_rank_that_ends_without_leaving_hangs_no_other)
{
    assert_lines(sh("shfi run -n 8 rank slips-away && echo ended"), "ended", 1);
}

Test(jobs, a_sighup_that_is_ignored_ends_nothing)
{
    assert_lines(
        sh("nohup shfi run sh -c 'touch up; until [ -e go ]; do sleep 0.01; done; echo lived' & "
           "until [ -e up ]; do sleep 0.01; done; kill -HUP $!; sleep 0.1; touch go; wait $!"),
        "lived", 1);
}

/* Each rank starts a grandchild that holds a lock, so the lock is free only when all have ended. */
#define SLEEPERS "shfi run -n 3 bash -c 'flock -s lock sh -c \"touch up$SHFI_RANK; sleep 1000\" & "
#define UNTIL_UP "until [ -e up0 -a -e up1 -a -e up2 ]; do sleep 0.01; done; "

Test(jobs, when_one_rank_fails_all_end)
{
    struct outcome outcome = sh(
        SLEEPERS UNTIL_UP "[ $SHFI_RANK = 1 ] && exit 7; wait'; echo $?; flock -n lock echo ended");

    cr_assert_str_eq(outcome.out, "7\nended\n");
    assert_contains(outcome.err, "rank 1 exited with status 7");
}

Test(jobs, when_the_launcher_is_killed_all_end)
{
    assert_lines(sh(SLEEPERS "wait' & " UNTIL_UP "kill -9 $!; flock -w 20 lock echo ended"),
                 "ended", 1);
}

Test(jobs, the_launcher_passes_arguments_and_input_on_and_names_what_it_cannot_run)
{
    cr_assert_str_eq(
        sh("echo in | shfi run -n 2 sh -c 'cat; [ $SHFI_RANK = 1 ] || echo \"$1\"' sh '-n $x'").out,
        "in\n-n $x\n");
    struct outcome outcome = sh("shfi run -n 2 ./missing");

    cr_assert_eq(outcome.status, 127);
    assert_contains(outcome.err, "cannot run ./missing");
    assert_contains(sh("shfi run -n 513 true").err, "from 1 to 512");
}
