/* testpmd's forwarding modes, over a cable between two processes. */
#include "pmd/testpmd.h"

#define SOURCE_MAC "02:53:00:00:00:01"
#define ECHO_MAC "02:53:00:00:00:02"
#define DEFAULT_PEER_MAC "02:00:00:00:00:00" /* where testpmd sends, unless told otherwise */

PROGRAM_SUITE(modes);

static struct program *source, *echo;

static void start_pair(const char *arguments, const char *source_options, const char *echo_options)
{
    source = testpmd_start(
        (struct testpmd_plan){.devices = cable(1, 2, arguments), .options = source_options});
    echo = testpmd_start(
        (struct testpmd_plan){.devices = cable(2, 1, arguments), .options = echo_options});
}

static void end_pair(void)
{
    assert_counters_add_up(source, echo, 0);
    program_end(source, 0);
    program_end(echo, 0);
}

/* After the flood, one more burst shows what the mode did to the addresses. */
static void check_mode(const char *mode, const char *from, const char *to)
{
    start_pair("", "", "");
    assert_flood_returns(source, echo, mode);
    testpmd_do(source, "set verbose 1\nset fwd rxonly");
    program_type(source, "start tx_first");
    for (int i = 0; i < BURST_FRAMES; i++)
        program_await(source, text("src=%s - dst=%s", from, to));
    end_pair();
}

Test(modes, io_returns_every_frame_as_it_was)
{
    check_mode("io", SOURCE_MAC, DEFAULT_PEER_MAC);
}

Test(modes, mac_returns_every_frame_from_its_own_address)
{
    check_mode("mac", ECHO_MAC, DEFAULT_PEER_MAC);
}

Test(modes, macswap_returns_every_frame_to_its_sender)
{
    check_mode("macswap", DEFAULT_PEER_MAC, SOURCE_MAC);
}

Test(modes, five_tuple_swap_returns_every_frame_to_its_sender)
{
    check_mode("5tswap", DEFAULT_PEER_MAC, SOURCE_MAC);
}

Test(modes, flowgen_with_cloned_frames_runs_at_both_ends_at_once)
{
    start_pair("", "--flowgen-clones 7", "--flowgen-clones 3 --txpkts 1000");
    testpmd_do(source, "set fwd flowgen\nstart");
    testpmd_do(echo, "set fwd flowgen\nstart");
    testpmd_await_frames(source, 0, 20000);
    testpmd_await_frames(echo, 0, 20000);
    testpmd_do(source, "stop\nset fwd rxonly\nstart");
    testpmd_do(echo, "stop\nset fwd rxonly\nstart");
    end_pair();
}

static void assert_queues_share(struct program *testpmd, int queues)
{
    const char *xstats = testpmd_do(testpmd, "show port xstats 0");
    uint64_t total = 0;

    for (int queue = 0; queue < queues; queue++) {
        uint64_t frames = number_after(xstats, text("rx_q%d_packets:", queue));

        cr_assert_gt(frames, 0, "queue %d had nothing:\n%s", queue, xstats);
        total += frames;
    }
    cr_assert_eq(total, number_after(xstats, "rx_good_packets:"), "%s", xstats);
}

Test(modes, ends_with_unequal_queue_counts_use_every_queue)
{
    start_pair("", "--rxq 2 --txq 2", "--rxq 5 --txq 5");
    assert_flood_returns(source, echo, "macswap");
    assert_queues_share(source, 2);
    assert_queues_share(echo, 5);
    end_pair();
}

Test(modes, four_queues_forward_to_and_from_one)
{
    start_pair("", "--rxq 4 --txq 4", "");
    assert_flood_returns(source, echo, "io");
    assert_queues_share(source, 4);
    end_pair();
}

Test(modes, zero_copy_returns_every_frame)
{
    start_pair(",zero-copy=1", "--txpkts 1500", "");
    assert_flood_returns(source, echo, "macswap");
    end_pair();
}

static void check_jumbo_frames(const char *receivers_options, bool oversize)
{
    start_pair("", "--txpkts 2000,2000,2000,2000,1014", receivers_options);
    testpmd_await_link(source, 0, true);
    testpmd_do(echo, "set fwd rxonly\nstart");
    testpmd_send(source, 1);
    assert_eventually(number_after(testpmd_do(echo, "show port xstats 0"),
                                   oversize ? "rx_oversize_errors:" : "rx_good_packets:") ==
                          BURST_FRAMES,
                      "with '%s', the frames were not counted", receivers_options);
    program_end(source, 0);
    program_end(echo, 0);
}

Test(modes, jumbo_frames_need_scatter_or_large_mbufs_and_an_mtu_that_allows_them)
{
    check_jumbo_frames("", true);
    check_jumbo_frames("--enable-scatter", false);
    check_jumbo_frames("--enable-scatter --max-pkt-len=9000", true);
    check_jumbo_frames("--mbuf-size=9216 --max-pkt-len=9018 --total-num-mbufs 4096", false);
}

/*
 * The capture has TCP and UDP over both versions of IP, in five lengths. Each frame appears once
 * intact, and once with a forged source address, which makes its checksums wrong.
 */
enum {
    FORGED_IPV4 = 10,
    FORGED = 20,
    CAPTURE_FRAMES = 2 * FORGED
};

static void make_capture(void)
{
    struct outcome outcome =
        sh("for n in 1 18 19 500 1399; do seq 999 | od -Ax -tx1 -v -N $n; done >hex; "
           "for ip in '-4 192.0.2.1,192.0.2.2' '-6 2001:db8::1,2001:db8::2'; do for l4 in T u; do "
           "text2pcap -q $ip -$l4 9,9 hex part${ip:1:1}$l4 || exit; done; done && "
           "mergecap -a -F pcap -w sound part* && "
           "LC_ALL=C sed 's/\\xc0\\x00\\x02\\x01/\\xc0\\x00\\x02\\x03/g; "
           "s/\\x20\\x01\\x0d\\xb8\\x00/\\x20\\x01\\x0d\\xb8\\x01/g' sound >forged && "
           "mergecap -a -F pcap -w in.pcap sound forged");

    assert_succeeds(outcome);
}

static void offload_checksums(void)
{
    testpmd_do(echo, "stop\nport stop 0\ncsum set ip hw 0\ncsum set udp hw 0\ncsum set tcp hw 0\n"
                     "port config 0 rx_offload ipv4_cksum on\n"
                     "port config 0 rx_offload udp_cksum on\n"
                     "port config 0 rx_offload tcp_cksum on");
    const char *settings = testpmd_do(echo, "csum show 0\nport start 0");

    assert_contains(settings, "IP checksum offload is hw");
    assert_contains(settings, "UDP checksum offload is hw");
    assert_contains(settings, "TCP checksum offload is hw");
}

/* Plays the capture through csum mode, and has tshark verify the result. Returns csum's totals. */
static const char *repair_checksums(bool offloaded)
{
    make_capture();
    source = testpmd_start((struct testpmd_plan){
        .devices = text("%s --vdev net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap", cable(1, 2, ""))});
    echo = testpmd_start((struct testpmd_plan){.devices = cable(2, 1, "")});
    if (offloaded)
        offload_checksums();
    testpmd_forward(echo, "csum");
    testpmd_forward(source, "io");
    testpmd_await_frames(source, 0, CAPTURE_FRAMES);
    const char *totals = testpmd_do(echo, "stop");

    end_pair();
    struct outcome outcome =
        sh("tshark -r out.pcap -o ip.check_checksum:TRUE -o tcp.check_checksum:TRUE "
           "-o udp.check_checksum:TRUE -T fields -e eth.src -Y '(ipv6 or ip.checksum.status == 1) "
           "and (tcp.checksum.status == 1 or udp.checksum.status == 1)'");

    assert_lines(outcome, ECHO_MAC, CAPTURE_FRAMES);
    return totals;
}

Test(modes, csum_in_software_repairs_wrong_checksums)
{
    const char *totals = repair_checksums(false);

    cr_assert_eq(number_after(totals, "Bad-l4csum:"), 0, "the port checked unasked:\n%s", totals);
}

Test(modes, csum_offloaded_to_the_port_finds_and_repairs_wrong_checksums)
{
    const char *totals = repair_checksums(true);

    cr_assert_eq(number_after(totals, "Bad-ipcsum:"), FORGED_IPV4, "%s", totals);
    cr_assert_eq(number_after(totals, "Bad-l4csum:"), FORGED, "%s", totals);
}

Test(modes, csum_returns_every_frame_with_and_without_offloads)
{
    start_pair("", "", "");
    assert_flood_returns(source, echo, "csum");
    offload_checksums();
    assert_flood_returns(source, echo, "csum");
    end_pair();
}
