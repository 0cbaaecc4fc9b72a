/*
 * Debian's own programs on the provider, on one host and on several. Each must be seen to move the
 * window's counters, which the provider logs when it closes.
 */
#include <stdio.h>

#include "support/shell.h"

static void set_up(void)
{
    scratch_enter();
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 1);
    setenv("OMPI_MCA_coll_base_verbose", "1", 1);
    setenv("FI_LOG_LEVEL", "info", 1);
    setenv("FI_LOG_PROV", "shfi", 1);
    setenv("FI_LOG_SUBSYS", "domain", 1);
}

TestSuite(mpi, .init = set_up, .fini = scratch_leave);

/*
 * Runs an MPI program with `ranks` ranks on each host. It must succeed, and each rank must have
 * sent packets, and frames too if there are several hosts.
 */
static struct outcome run_mpi(int hosts, int ranks, const char *program)
{
    if (hosts > 1)
        need_namespaces();
    struct outcome outcome =
        hosts > 1
            ? sh("MPIRUN='shfi mpirun' hosts %d bash -c 'launch %d %s' 2>&1", hosts, ranks, program)
            : sh("shfi mpirun --oversubscribe -np %d %s 2>&1", ranks, program);
    int busy = 0;

    assert_succeeds(outcome);
    for (const char *line = outcome.out; (line = strstr(line, "> the window sent ")); line++) {
        const char *frames = strstr(line, "its hub sent ") + strlen("its hub sent ");

        busy += line[strlen("> the window sent ")] != '0' && (hosts > 1) == (*frames != '0');
    }
    cr_assert_geq(busy, hosts * ranks, "%s", outcome.out);
    return outcome;
}

#define EVERYTHING                                                                                 \
    "mpi-rank objects buffers roomy_receives probes datatypes cancelled_send splits one_sided "    \
    "accumulates "                                                                                 \
    "compare_and_swap threads"

Test(mpi, an_mpi4py_program_gets_everything_right)
{
    struct outcome outcome = run_mpi(1, 3, EVERYTHING);

    assert_lines(outcome, "passed", 3);
    assert_lines(outcome, "coll:shfi: the window sent", 3);
    assert_lines(outcome, "coll:shfi: the window sent 0", 0);
    assert_lines(outcome, "will not use the CAU: other communicators have all 64 groups", 1);
    assert_lines(run_mpi(2, 2, EVERYTHING), "passed", 4);
}

Test(mpi, every_predefined_reduction_is_right_and_those_that_fit_use_the_cau)
{
    struct outcome outcome = run_mpi(1, 3, "mpi-reductions");
    char *wanted = strstr(outcome.out, "expects "), line[100];

    cr_assert_not_null(wanted);
    snprintf(line, sizeof line, "with %lu reductions on the CAU",
             strtoul(wanted + strlen("expects "), NULL, 10));
    assert_lines(outcome, "passed", 3);
    assert_lines(outcome, line, 3);
}

Test(mpi, a_dynamic_window_works_on_one_host_and_is_refused_on_two)
{
    assert_lines(run_mpi(1, 2, "mpi-rank dynamic_window"), "passed", 2);
    need_namespaces();
    struct outcome outcome =
        sh("MPIRUN='shfi mpirun' hosts 2 bash -c 'launch 1 mpi-rank dynamic_window' 2>&1");

    cr_assert_neq(outcome.status, 0);
    assert_contains(outcome.out, "a dynamic window cannot span hosts");
}

Test(mpi, more_buffers_than_regions_are_sent_without_a_warning)
{
    struct outcome outcome = sh("env -u FI_LOG_LEVEL -u OMPI_MCA_coll_base_verbose "
                                "shfi mpirun --oversubscribe -np 2 mpi-rank many_buffers 2>&1");

    assert_lines(outcome, "passed", 2);
    assert_lines(outcome, "\n", 2);
}

Test(mpi, short_messages_move_while_their_sender_or_their_receiver_computes)
{
    assert_lines(run_mpi(2, 2, "mpi-rank computing objects"), "passed", 4);
}

Test(mpi, other_hosts_get_our_variables_except_those_of_one_host_or_rank)
{
    assert_lines(sh("SHFI_TIMEOUT=9 shfi mpirun --print a : b"), "-x SHFI_TIMEOUT ", 2);
    assert_lines(sh("SHFI_HOST=h SHFI_RANK=1 SHFI_RANKS=2 SHFI_JOB=3 SHFI_LAUNCHER=4 "
                    "shfi mpirun --print a"),
                 "-x SHFI_", 1 /* SHFI_DIR */);
}

Test(mpi, it_says_when_its_components_do_not_fit_the_mpirun)
{
    assert_lines(sh("printf '#!/bin/sh\\necho mpirun Open MPI 9.9' >mpirun; chmod +x mpirun; "
                    "PATH=$PWD:$PATH shfi mpirun true 2>&1"),
                 "will not use the CAU: this is Open MPI 9.9", 1);
}

/* Open MPI chooses that algorithm by default from 128 ranks. */
Test(mpi, collectives_work_where_an_allreduce_is_a_reduce_and_a_broadcast)
{
    assert_lines(
        run_mpi(1, 2,
                "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 2 "
                "mpi-rank splits"),
        "passed", 2);
}

Test(mpi, messages_move_while_a_rank_calls_only_collectives)
{
    assert_lines(run_mpi(1, 2, "mpi-rank last"), "passed", 2);
}

Test(mpi, netpipe_finds_every_byte_intact)
{
    for (int hosts = 1; hosts <= 2; hosts++) {
        struct outcome outcome = run_mpi(hosts, 3 - hosts, "NPopenmpi -i -n 3 -u 3000000");

        cr_assert(strstr(outcome.out, "Integrity check passed") &&
                  !strstr(outcome.out, "check failed"));
    }
}

Test(mpi, hpcc_passes_its_own_checks)
{
    assert_succeeds(sh(
        "sed -E 's/^[0-9]+( +Ns)/300\\1/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt"));
    for (int hosts = 1; hosts <= 2; hosts++) {
        run_mpi(hosts, 4 / hosts, "hpcc");
        assert_lines(sh("grep -E '^Success=|MPIRandomAccess_Errors=' hpccoutf.txt | tr -d '\\n'; "
                        "rm hpccoutf.txt"),
                     "Success=1MPIRandomAccess_Errors=0", 1);
    }
}

#define PINGPONG "fi_pingpong -p shfi -e rdm -c -I 20 -m tagged"
#define PROVIDER "export FI_PROVIDER_PATH=$BUILD/lib/plugins/ofi; "

Test(mpi, fi_info_lists_the_provider_and_fi_pingpong_checks_its_data)
{
    assert_lines(sh(PROVIDER "fi_info -p shfi"), "provider: shfi", 1);
    need_namespaces();
    for (int far = 0; far <= 1; far++) {
        struct outcome outcome =
            sh(PROVIDER "hosts 2 bash -c 'launch 1 true; on 0 " PINGPONG
                        " & until on 0 ss -ltn | grep -q 47592; do sleep 0.01; done; "
                        "ip -n h0 link set lo up; on %d " PINGPONG " 10.9.0.1 && wait $!' 2>&1",
               far);

        assert_lines(outcome, "the window sent", 2);
        assert_lines(outcome, "the window sent 0", 0);
        assert_lines(outcome, "\n1m ", 2);
    }
}

Test(mpi, it_fails_rather_than_run_on_another_transport)
{
    struct outcome outcome =
        sh("touch file; SHFI_DIR=$PWD/file shfi mpirun -np 2 --oversubscribe mpi-rank late 2>&1");

    cr_assert(outcome.status && !strstr(outcome.out, "passed"));
    assert_contains(outcome.out, "/file");
    assert_contains(sh("printf '#!/bin/sh\\necho HYDRA' >mpirun; chmod +x mpirun; PATH=$PWD:$PATH "
                       "shfi mpirun true")
                        .err,
                    "not Open MPI's");
    assert_lines(sh("shfi mpirun --print -np 1 'a b' : c"), "-x FI_PROVIDER_PATH", 2);
}

/* Failures that other transports have had. */

Test(mpi, a_message_of_over_2_gib_needs_no_process_vm_readv)
{
    assert_lines(run_mpi(1, 2, "unshare --user --map-current-user --pid --fork mpi-rank late huge"),
                 "passed", 2);
}

Test(mpi, unexpected_messages_hang_nothing_however_long_or_many)
{
    assert_lines(run_mpi(1, 2, "mpi-rank unexpected"), "passed", 2);
}

Test(mpi, a_rank_that_starts_late_gets_its_first_message)
{
    assert_lines(run_mpi(2, 1, "mpi-rank late"), "passed", 2);
}

Test(mpi, a_slow_receiver_gets_all_that_was_sent_by_ranks_that_have_finalised)
{
    assert_lines(run_mpi(1, 3, "mpi-rank late hurried"), "passed", 3);
    assert_lines(run_mpi(2, 1, "mpi-rank late hurried"), "passed", 2);
}

Test(mpi, a_full_local_ring_does_not_starve_the_network)
{
    assert_lines(run_mpi(2, 2, "mpi-rank late stalled"), "passed", 4);
}
