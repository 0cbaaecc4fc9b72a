/* Programs that connect through librdmacm: on one host, and on two with 2% of frames lost. */
#include "pairs.h"

SUITE(rdmacm);

Test(rdmacm, rping_ucmatose_and_rdma_client_pass_their_own_checks)
{
    for (int hosts = 1; hosts <= 2; hosts++) {
        assert_lines(pair(hosts, "rping -s -V -C 100", "rping -c -a $SERVER -V -v -C 100"),
                     "ping data: rdma-ping-", 100);
        assert_lines(pair(hosts, "ucmatose -c 20", "ucmatose -c 20 -s $SERVER"), "return status 0",
                     2);
        assert_lines(pair(hosts, "rdma_server", "rdma_client -s $SERVER"), ": end 0", 2);
        assert_lines(pair(hosts, "rdma_xserver", "rdma_xclient -s $SERVER"), ": end 0", 2);
    }
}

Test(rdmacm, perftest_and_libfabric_connect_through_rdma_cm)
{
    for (int hosts = 1; hosts <= 2; hosts++) {
        assert_contains(both(hosts, "ib_send_bw -R -F -n 200").out, " 200  ");
        assert_lines(both(hosts, "fi_pingpong -p verbs -e msg -c -I 20 -S 4096"), "=20 ", 2);
    }
}

Test(rdmacm, qperf_runs_its_rc_tests)
{
    for (int hosts = 1; hosts <= 2; hosts++) {
        struct outcome outcome =
            pair(hosts, "qperf",
                 text("qperf $SERVER -t 1 -cm1 %s quit",
                      hosts == 1 ? "rc_bi_bw rc_lat rc_rdma_write_poll_lat ver_rc_fetch_add"
                                 : "rc_bw rc_rdma_read_bw rc_rdma_write_lat ver_rc_compare_swap"));

        assert_lines(outcome, "  =  ", 4);
    }
}

Test(rdmacm, datagram_services_are_looked_up)
{
    setenv("LOSS", "", 1);
    for (int hosts = 1; hosts <= 2; hosts++)
        assert_lines(pair(hosts, "udaddy", "udaddy -s $SERVER"), "return status 0", 2);
}

Test(rdmacm, private_data_rejections_and_backlogs_work_on_the_loopback)
{
    assert_lines(sh("shfi verbs cm-cases basics"), "passed", 1);
}

Test(rdmacm, connections_are_made_with_a_fifth_of_all_packets_lost)
{
    assert_lines(pair(1, "--loss 0.2 --seed 5 ucmatose -c 20 -C 0",
                      "--loss 0.2 ucmatose -c 20 -C 0 -s $SERVER"),
                 "return status 0", 2);
}

/* The server only waits for a message, so nothing but connection management can tell it. */
Test(rdmacm, a_killed_peer_is_a_disconnection)
{
    need_namespaces();
    for (int hosts = 1; hosts <= 2; hosts++) {
        assert_lines(sh("SHFI_TIMEOUT=1 hosts %d verbs-pair 'bash -c \"rping -s; true\"' "
                        "'bash -c \"rping -c -v -a $SERVER | { head -n 300 >/dev/null; pkill -9 -g "
                        "0 -f ^rping.-c; }\"' 2>&1",
                        hosts),
                     "server DISCONNECT EVENT", 1);
    }
}

Test(rdmacm, a_new_process_is_not_taken_for_the_last_that_had_its_window)
{
    assert_lines(sh("shfi verbs cm-cases successors"), "passed", 1);
}

Test(rdmacm, a_cancelled_thread_leaves_the_device_usable)
{
    assert_lines(sh("shfi verbs cm-cases cancellation"), "passed", 1);
}

Test(rdmacm, a_forked_child_can_close_what_it_inherited)
{
    assert_lines(sh("shfi verbs cm-cases inheritance"), "passed", 1);
}

Test(rdmacm, a_channel_takes_its_ports_and_connections_with_it)
{
    assert_lines(sh("shfi verbs cm-cases abandonment"), "passed", 1);
}

Test(rdmacm, a_request_migrates_with_its_listener)
{
    assert_lines(sh("shfi verbs cm-cases migration"), "passed", 1);
}

Test(rdmacm, a_channel_can_be_destroyed_while_a_thread_waits_on_it)
{
    assert_lines(sh("shfi verbs cm-cases waiters"), "passed", 1);
}

/*
 * The REP usually arrives at another process, which has just seen the previous owner of the
 * client's window end.
 */
Test(rdmacm, a_process_that_shares_the_udp_port_does_not_reply_for_a_windows_new_owner)
{
    setenv("LOSS", "", 1);
    setenv("SERVE", "rping -s -P -C 1 & until [ -e done ]; do sleep 0.05; done; kill $!", 1);
    setenv("CALL",
           "trap 'touch done; kill $(jobs -p)' EXIT; for i in {1..7}; do rping -s -p 900$i & done; "
           "sleep 0.3; for i in {1..20}; do timeout 5 rping -c -a $SERVER -C 1 || exit; done",
           1);
    pair(2, "bash -c \"$SERVE\"", "bash -c \"$CALL\"");
}

Test(rdmacm, a_peers_last_messages_are_handled_before_its_exit_is_reported)
{
    assert_lines(sh("shfi verbs cm-cases brevity"), "passed", 1);
}

Test(rdmacm, one_port_can_be_bound_at_several_addresses_and_for_each_family)
{
    need_namespaces();
    assert_lines(sh("hosts 1 shfi verbs cm-cases shared-port"), "passed", 1);
}

/* Debian gives the host's own name 127.0.1.1. */
Test(rdmacm, every_address_of_the_loopback_can_be_listened_on_and_connected_to)
{
    static const char *const ends[][2] = {{"", "-a 127.0.1.1"},
                                          {"-a 127.0.1.1", "-a 127.0.1.1"},
                                          {"-a 127.0.1.1", "-a 127.0.1.1 -I 127.2.3.4"},
                                          {"", "-a $SERVER -I 127.0.1.1"}};

    for (size_t i = 0; i < sizeof ends / sizeof ends[0]; i++)
        assert_lines(pair(1, text("rping -s -V -C 2 %s", ends[i][0]),
                          text("rping -c -V -v -C 2 %s", ends[i][1])),
                     "ping data: rdma-ping-", 2);
    assert_lines(pair(1, "udaddy", "udaddy -s 127.0.1.1"), "return status 0", 2);
}

Test(rdmacm, no_event_is_lost_when_memory_is_short)
{
    need_no_sanitiser("it replaces calloc()");
    assert_lines(sh("shfi verbs cm-cases no-memory"), "passed", 1);
}

Test(rdmacm, exit_from_a_signal_handler_ends_the_process_whatever_lock_it_holds)
{
    need_no_sanitiser("it calls exit() from a signal handler");
    assert_lines(sh("shfi verbs cm-cases exit-in-handler"), "passed", 1);
}

/* Without a DREQ, the server would wait for a day. */
Test(rdmacm, a_program_that_exits_without_disconnecting_tells_the_other_host)
{
    setenv("LOSS", "", 1);
    setenv("SHFI_TIMEOUT", "86400", 1);
    assert_lines(pair(2, "cm-cases await-goodbye",
                      "bash -c \"until shfi dm $SERVER | grep -q 7000; do :; done; cm-cases "
                      "exit-connected\""),
                 "passed", 2);
}
