/* Jobs as people really start and end them: see programs/disturbed.c. */
#include "support/hosts.h"
#include "support/registers.h"

SUITE(launchers);

#define ON_TWO_HOSTS "shfi run -n 2 bash -c 'on $SHFI_RANK disturbed "

Test(launchers, a_launcher_without_pmix_gets_the_remedy)
{
    struct outcome outcome = sh("SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1 rank");

    cr_assert_eq(outcome.status, 1);
    assert_contains(outcome.err, "srun --mpi=pmix");
    outcome = sh("PMI_SIZE=2 shfi bench barrier");
    assert_contains(outcome.err, "offers no PMIx");
    assert_lines(sh("SLURM_STEP_NUM_TASKS=4 shfi run -n 2 rank"), "of 2 passed", 2);
}

Test(launchers, a_lone_program_in_an_sbatch_script_is_a_job_of_one)
{
    assert_lines(sh("SLURM_JOB_ID=1 SLURM_NTASKS=4 SLURM_PROCID=0 rank"), "rank 0 of 1 passed", 1);
}

Test(launchers, a_benchmark_under_shfi_run_is_one_benchmark_on_all_its_ranks)
{
    struct outcome outcome = sh("shfi run -n 3 shfi bench barrier --seconds 0.01 --json");

    assert_lines(outcome, "\"name\"", 1);
    assert_contains(outcome.out, "\"ranks\": 3");
}

Test(launchers, a_hundred_ranks_can_all_connect_with_the_stock_limit_on_descriptors)
{
    assert_lines(sh("shfi run -n 100 disturbed calls-everyone"), "passed", 100);
}

static void assert_rejoined_and_spawned(struct outcome outcome)
{
    assert_lines(outcome, "of 4 passed", 4);
    assert_lines(outcome, "rank 0 of 1 passed", 2);
}

Test(launchers, a_rank_can_join_again_and_what_it_starts_runs_alone)
{
    assert_rejoined_and_spawned(sh("shfi run -n 4 disturbed rejoins spawns"));
    assert_rejoined_and_spawned(on_hosts(1, "", "launch 4 disturbed rejoins spawns"));
    assert_rejoined_and_spawned(on_hosts(2, "", "launch 2 disturbed rejoins spawns"));
}

Test(launchers, programs_that_a_script_runs_in_turn_are_each_the_rank)
{
    assert_lines(sh("shfi run -n 2 sh -c 'rank; rank'"), "of 2 passed", 4);
}

Test(launchers, exit_in_a_signal_handler_ends_a_process_that_is_inside_its_hub)
{
    assert_succeeds(on_hosts(2, "FABRIC='timeout = 0.5'",
                             "for round in 1 2 3 4; do " ON_TWO_HOSTS "exits-on-a-signal'; done\n"
                             "rm -f ./*.hub*"));
}

Test(launchers, what_a_handler_sent_outlives_its_exit)
{
    assert_lines(sh("shfi run -n 2 disturbed exits-in-a-handler"), "had it all", 1);
    assert_lines(on_hosts(2, "", ON_TWO_HOSTS "exits-in-a-handler'"), "had it all", 1);
}

Test(launchers, a_lone_message_to_any_host_has_left_when_its_call_returns)
{
    assert_lines(on_hosts(4, "FABRIC='timeout = 1'",
                          "shfi run -n 4 bash -c 'on $SHFI_RANK disturbed sends-lone-messages'\n"
                          "rm ./*.hub*"),
                 "had it all", 3);
}

Test(launchers, no_call_or_handler_finds_the_processors_state_changed)
{
    if (!can_see_vector_state())
        cr_skip_test("this processor cannot say which vector registers are in use");
    assert_lines(sh("shfi run -n 3 disturbed keeps-the-processors-state"), "passed", 3);
    assert_lines(on_hosts(2, "", "launch 2 disturbed keeps-the-processors-state"), "passed", 4);
}

Test(launchers, the_memory_for_long_messages_is_shared_among_senders_and_given_back)
{
    need_no_sanitiser("its allocator cannot be capped or counted");
    assert_lines(sh("shfi run -n 6 disturbed gives-memory-back"), "passed", 6);
}

Test(launchers, a_rank_can_have_as_many_peers_as_the_doctor_says_under_a_low_limit)
{
    assert_lines(sh("prlimit --nofile=48 shfi doctor"), "have 21 peers on its own host", 1);
    assert_lines(sh("shfi run -n 22 prlimit --nofile=48 disturbed calls-everyone"), "passed", 22);
    assert_lines(sh("prlimit --nofile=88 shfi doctor"), "srun 11 on other hosts", 1);
    assert_lines(on_hosts(12, "", "launch 1 prlimit --nofile=88 disturbed calls-everyone"),
                 "passed", 12);
}

Test(launchers, ranks_that_another_launcher_starts_from_a_rank_make_a_job_of_their_own)
{
    assert_lines(sh("OTHER_PROGRAM='mpirun.openmpi --allow-run-as-root --oversubscribe -n 3 "
                    "disturbed' shfi run disturbed spawns"),
                 "of 3 passed", 6);
}
