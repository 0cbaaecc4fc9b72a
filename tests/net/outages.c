/* Pauses, cuts and lost hubs: what a job must outlast, and what must end it promptly. */
#include <stdio.h>

#include "core/base/process.h"
#include "net/context/standby.h"
#include "support/hosts.h"

SUITE(outages);

/* One talking rank on each host, under mpirun, with its process id in rankN.pid. */
#define LAUNCH_TALKERS                                                                             \
    "launch 1 sh -c 'echo $$ >rank$PMIX_RANK.pid; exec rank talks' &\n"                            \
    "talkers=$!; await_talk\n"

#define DROP(what)                                                                                 \
    "nft 'add table bridge cut; add chain bridge cut wire { type filter hook forward priority 0; " \
    "}\n"                                                                                          \
    "     add rule bridge cut wire " what " drop'\n"

/* Has the hubs of a UDP fabric use the kernel's sockets. */
#define ON_SOCKETS                                                                                 \
    "sed -i /^port/d fabric.ini\n"                                                                 \
    "for host in 0 1; do on $host ip address add 10.0.0.$((host + 1))/24 dev eth0; done\n"

/* mpirun then leaves the other ranks running when one is killed. */
#define KEEP_GOING "MPIRUN='mpirun.openmpi --enable-recovery'"

Test(outages, a_launched_job_outlasts_a_stopped_rank_and_a_cut_of_more_than_4_seconds)
{
    assert_lines(on_hosts(3, "",
                          LAUNCH_TALKERS "kill -STOP $(cat rank1.pid)\n" DROP(
                              "ip protocol udp") "sleep 5.5; kill -CONT $(cat rank1.pid); nft "
                                                 "delete table bridge cut\n"
                                                 "await_talk; await_talk; hush\n"),
                 "passed", 3);
}

Test(outages, a_job_whose_ranks_are_all_suspended_outlasts_any_timeout)
{
    assert_lines(on_hosts(2, "SHFI_TIMEOUT=1",
                          LAUNCH_TALKERS
                          "kill -STOP $(cat rank?.pid); sleep 2.5; kill -CONT $(cat rank?.pid)\n"
                          "await_talk; await_talk; hush\n"),
                 "passed", 2);
}

/* Only rank 0 has the variable, and it is rank 1 that has to give up. */
Test(outages, one_ranks_timeout_holds_on_every_host)
{
    struct outcome outcome =
        on_hosts(2, KEEP_GOING,
                 "launch 1 sh -c '[ $PMIX_RANK = 1 ] || export SHFI_TIMEOUT=1\n"
                 "                echo $$ >rank$PMIX_RANK.pid; exec rank talks' >said &\n"
                 "talkers=$!; await_talk; kill -STOP $(cat rank0.pid)\n"
                 "until grep failed said; do sleep 0.05; done; kill -9 $(cat rank0.pid); wait "
                 "$talkers || true\n"
                 "rm -f ./*.hub*");

    assert_lines(outcome, "failed: ", 1);
}

/* Both timeouts are longer than the test may run, so only the ICMP error can end the link. */
Test(outages, a_killed_rank_is_an_error_at_once_when_its_port_is_closed)
{
    assert_lines(on_hosts(2, KEEP_GOING,
                          LAUNCH_TALKERS
                          "kill -9 $(cat rank1.pid); wait $talkers || true; rm ./*.hub*"),
                 "failed: ", 1);
    assert_lines(
        on_hosts(2, "ADDRESSES=1 FABRIC='transport = udp\\ntimeout = 1000'",
                 ON_SOCKETS
                 "start_hubs; talk 2; kill -9 $(cat hub1.pid); wait $talkers; start_hub 1\n"
                 "talk 2; hush\n"),
        "failed: ", 2);
}

/* The message is accepted while the remote hub is stopped, and that hub is then killed. */
Test(outages, a_close_fails_if_the_remote_hub_was_killed_before_it_had_everything)
{
    struct outcome outcome = on_hosts(
        2, "ADDRESSES=1 FABRIC='transport = udp\\ntimeout = 1000'",
        ON_SOCKETS
        "start_hubs; mkfifo go0 go1\n"
        "on 1 echoes 1 <go1 >said1 2>&1 & on 0 echoes 2 <go0 >said0 & sender=$!\n"
        "exec 3>go0 4>go1; echo >&3; echo >&4\n"
        "until grep -q echoed said0 && grep -q echoed said1; do sleep 0.02; done\n"
        "kill -STOP $(cat hub1.pid); echo -n s >&3; exec 3>&-; sleep 0.3; kill -9 $(cat hub1.pid)\n"
        "wait $sender || echo refused; exec 4>&-; start_hub 1\n");

    assert_lines(outcome, "refused", 1);
    assert_contains(outcome.err, "before it had all that was sent");
}

Test(outages, a_silent_rank_is_an_error_at_once_when_the_launcher_says_that_it_has_ended)
{
    assert_lines(on_hosts(2, "", "launch 1 disturbed hears-of-a-death"), "heard of it", 1);
}

Test(outages, a_firewall_is_named_when_the_job_is_joined)
{
    struct outcome outcome = on_hosts(2, "SHFI_TIMEOUT=1", DROP("ip protocol udp") "launch 2 rank");

    cr_assert_eq(outcome.status, 1);
    assert_contains(outcome.err, "let UDP through the firewall");
}

Test(outages, a_small_mtu_is_reported_long_before_a_launched_jobs_timeout)
{
    struct outcome outcome = on_hosts(
        2, KEEP_GOING,
        "for host in 0 1; do on $host ethtool -K eth0 tx off >/dev/null; done\n" LAUNCH_TALKERS
            DROP("ip protocol udp meta length > 1000") "wait $talkers || true");

    assert_contains(outcome.out, "gets only short frames");
}

Test(outages, a_job_that_starts_just_after_a_hub_was_killed_and_restarted_runs)
{
    assert_lines(on_hosts(2, "",
                          "start_hubs\n"
                          "for host in 0 1; do\n"
                          "  shfi run -n 2 bash -c 'on $SHFI_RANK rank'\n"
                          "  kill -9 $(cat hub$host.pid)\n"
                          "  while kill -0 $(cat hub$host.pid); do sleep 0.01; done\n"
                          "  start_hub $host\n"
                          "done\n"
                          "shfi run -n 2 bash -c 'on $SHFI_RANK rank'\n"),
                 "passed", 6);
}

/*
 * On each host one program runs the embedded hub, while another waits to make its first connect
 * request. `ending` is the shell command that ends the first programs.
 */
static void lose_the_embedded_hubs(const char *settings, const char *ending)
{
    char *script;

    cr_assert_gt(
        asprintf(&script,
                 "[ -z \"${ADDRESSES:-}\" ] || sed -i /^port/d fabric.ini\n"
                 "for host in 0 1; do\n"
                 "  on $host ip address add 10.0.0.$((host + 1))/24 dev eth0\n"
                 "  on $host sh -c \"echo \\$\\$ >holder$host; exec rank talks\" &\n"
                 "  until [ -e default.$((host + 1)).hub0.control ]; do sleep 0.02; done\n"
                 "done\n"
                 "mkfifo go0 go1\n"
                 "for host in 0 1; do on $host echoes $((2 - host)) <go$host >said$host & done\n"
                 "exec 3>go0 4>go1\n"
                 "until [ -s said0 ] && [ -s said1 ]; do sleep 0.02; done\n"
                 "%s\n"
                 "while kill -0 $(cat holder0) || kill -0 $(cat holder1); do sleep 0.02; done\n"
                 "echo >&3; echo >&4; exec 3>&- 4>&-; wait; cat said0 said1\n"
                 "rm -f stop said? holder? go?\n",
                 ending),
        0);
    assert_lines(on_hosts(2, settings, script), "echoed", 2);
    free(script);
}

Test(outages, another_process_takes_over_an_embedded_hub_when_its_process_ends)
{
    lose_the_embedded_hubs("", "touch stop");
    lose_the_embedded_hubs("", "kill -9 $(cat holder0 holder1)");
    lose_the_embedded_hubs("ADDRESSES=1 FABRIC='transport = udp'", "touch stop");
}

Test(outages, an_embedded_hub_that_is_half_way_through_dying_is_not_taken_for_a_daemon)
{
    struct folder folder;
    int control, standby;

    cr_assert_eq(folder_open(&folder, NULL, NULL, 1), 0);
    cr_assert_eq(folder_open_standby(&folder, &standby), 0);
    cr_assert_eq(folder_open_control(&folder, FOLDER_HUB, &control), 0);
    cr_assert(!standby_sees_daemon(&folder));
    close_private(&standby);
    cr_assert(!standby_sees_daemon(&folder));
    folder_unlink_standby(&folder);
    cr_assert(standby_sees_daemon(&folder));
    close_private(&control);
    cr_assert(!standby_sees_daemon(&folder));
    folder_close(&folder);
}

Test(outages, no_program_takes_the_place_of_a_daemon_that_is_being_restarted)
{
    assert_lines(
        on_hosts(2, "",
                 "start_hubs; mkfifo go; on 0 echoes 1 <go >said & exec 3>go\n"
                 "until [ -s said ]; do sleep 0.02; done; sleep 0.2\n"
                 "kill $(cat hub0.pid); while kill -0 $(cat hub0.pid); do sleep 0.02; done\n"
                 "on 0 sh -c 'sleep 1.2; touch stop' & on 0 rank talks; sleep 0.3; start_hub 0 "
                 "3>&-; exec 3>&-; echo restarted"),
        "restarted", 1);
}
