/*
 * Debian's own verbs programs, run with no capabilities: on one host, and on two with 2% of frames
 * lost.
 */
#include "pairs.h"

SUITE(verbs_programs);

Test(verbs_programs, ibv_devices_and_ibv_devinfo_show_an_active_ethernet_port)
{
    assert_lines(sh("shfi verbs ibv_devices"), "shfi0", 1);
    struct outcome outcome = sh("shfi verbs ibv_devinfo -v");

    assert_lines(outcome, "PORT_ACTIVE (4)", 1);
    assert_contains(outcome.out, "Ethernet");
    assert_contains(outcome.out, "::ffff:127.0.0.1, RoCE v2");
    assert_contains(sh("shfi verbs no-such-program").err, "cannot run no-such-program");
}

Test(verbs_programs, the_reliable_pingpongs_check_their_data_with_polls_and_with_events)
{
    for (int hosts = 1; hosts <= 2; hosts++) {
        for (int events = 0; events <= 1; events++) {
            const char *flags = events ? "-g 0 -c -n 200 -e" : "-g 0 -c -n 200";

            assert_pingpong(both(hosts, text("ibv_rc_pingpong %s", flags)));
            assert_pingpong(both(hosts, text("ibv_srq_pingpong %s", flags)));
        }
    }
}

/* These two programs wait for ever if a message is lost, as they would on any NIC. */
Test(verbs_programs, the_unreliable_pingpongs_check_their_data_on_a_lossless_wire)
{
    setenv("LOSS", "", 1);
    for (int hosts = 1; hosts <= 2; hosts++) {
        for (int events = 0; events <= 1; events++) {
            const char *flags = events ? "-g 0 -c -n 200 -e" : "-g 0 -c -n 200";

            assert_pingpong(both(hosts, text("ibv_uc_pingpong %s", flags)));
            assert_pingpong(both(hosts, text("ibv_ud_pingpong %s", flags)));
        }
    }
}

/* The kernel gives the flow to one of eight processes, and seldom to the one that it is for. */
Test(verbs_programs, the_first_datagram_is_not_lost_when_others_share_the_udp_port)
{
    setenv("LOSS", "", 1);
    assert_pingpong(pair(2,
                         "bash -c \"for port in 1 2 3 4 5 6 7; do rping -s -p 900\\$port & done; "
                         "ibv_ud_pingpong -g 0 -n 9; jobs -p | xargs kill\"",
                         "bash -c \"sleep 0.3; ibv_ud_pingpong -g 0 -n 9 $SERVER\""));
}

Test(verbs_programs, perftest_sends_writes_reads_and_adds)
{
    static const char *const operations[] = {"send", "write", "read", "atomic"};

    for (int hosts = 1; hosts <= 2; hosts++) {
        for (size_t i = 0; i < 4; i++) {
            assert_contains(both(hosts, text("ib_%s_bw -F -n 200", operations[i])).out, " 200  ");
            assert_contains(both(hosts, text("ib_%s_lat -F -n 200", operations[i])).out, " 200  ");
        }
    }
}

Test(verbs_programs, shfi_stat_shows_queue_pairs)
{
    struct outcome outcome = beside("ibv_rc_pingpong -g 0 -n 100000000",
                                    "shfi stat; shfi stat --json | jq -c '.queue_pairs | "
                                    "[map(.qpn) == (map(.far_qpn) | reverse), map(.state)]'");

    assert_lines(outcome, "Queue pairs", 1);
    assert_lines(outcome, "[true,[\"rts\",\"rts\"]]", 1);
}

Test(verbs_programs, threads_share_a_device_and_every_add_counts_once)
{
    for (int hosts = 1; hosts <= 2; hosts++)
        both(hosts, "verbs-cases threads");
}

Test(verbs_programs, a_program_built_with_asan_runs)
{
    if (sh("cc -fsanitize=address \"$SOURCE/tests/programs/verbs-cases.c\" -libverbs -o checked")
            .status)
        cr_skip_test("the compiler has no address sanitizer");
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* it frees nothing */
    both(1, "./checked every-packet");
}

Test(verbs_programs, a_program_that_loads_the_library_itself_finds_the_device)
{
    assert_lines(sh("shfi verbs /usr/bin/python3 -c 'from ctypes import *\n"
                    "verbs, libc, count = CDLL(\"libibverbs.so.1\"), CDLL(None), c_int()\n"
                    "libc.dlvsym.restype = CFUNCTYPE(c_void_p, c_void_p)\n"
                    "libc.dlvsym(c_void_p(verbs._handle), b\"ibv_get_device_list\", "
                    "b\"IBVERBS_1.1\")(byref(count))\n"
                    "print(count.value, verbs.ibv_rate_to_mult(5), "
                    "CDLL(\"librdmacm.so\").rdma_get_devices(None) != 0)'"),
                 "1 2 True", 1);
}

Test(verbs_programs, the_tests_of_pyverbs_pass)
{
    need_namespaces();
    if (sh("test -f /usr/share/doc/rdma-core/tests/run_tests.py").status)
        cr_skip_test("this system leaves out /usr/share/doc, where Debian puts them");
    if (!sh("zgrep -q \"'rdma', 'link'\" /usr/share/doc/rdma-core/tests/base.py.gz").status)
        cr_skip_test("this version of them asks the kernel for the device");
    struct outcome outcome = sh("hosts 1 pyverbs-suite");

    assert_lines(outcome, "OK (skipped=", 1);
    cr_assert_geq(number_after(outcome.out, "\nRan ") - number_after(outcome.out, "OK (skipped="),
                  92);
}
