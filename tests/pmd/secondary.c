/* DPDK's own tools, as secondary processes of a testpmd. */
#include "pmd/testpmd.h"

#define HUGEPAGES "hugepages 40"

enum {
    BURSTS = 3,
    FRAMES = BURSTS * BURST_FRAMES
};

PROGRAM_SUITE(secondary);

static struct program *primary, *peer;
static const char *prefix;

static void start_pair(void)
{
    need_no_sanitiser("DPDK cannot map its memory at the same place in two processes");
    struct outcome outcome = sh(HUGEPAGES " true");

    if (outcome.status)
        cr_skip_test("a secondary process needs hugepages, and only root can reserve them: %s",
                     outcome.err);
    prefix = namespaces_open(HUGEPAGES);
    primary = testpmd_start((struct testpmd_plan){.prefix = prefix,
                                                  .memory = "--huge-dir \"$SCRATCH/huge\"",
                                                  .devices = cable(1, 2, ""),
                                                  .options = "--rxq 2 --txq 2"});
    peer = testpmd_start((struct testpmd_plan){.devices = cable(2, 1, "")});
    testpmd_await_link(primary, 0, true);
    testpmd_await_link(peer, 0, true);
}

/* The tools close the ports that they have seen, which must not harm the primary's. */
static void assert_primary_is_unharmed(void)
{
    testpmd_do(peer, "stop\nclear port stats 0");
    testpmd_do(primary, "stop\nclear port stats 0");
    assert_flood_returns(peer, primary, "io");
    assert_counters_add_up(peer, primary, 0);
    program_end(primary, 0);
    program_end(peer, 0);
}

static void echo_frames(void)
{
    testpmd_forward(primary, "macswap");
    testpmd_send(peer, BURSTS);
    testpmd_await_frames(peer, 0, FRAMES);
    testpmd_do(primary, "stop");
    testpmd_do(peer, "stop");
}

static const char *tool_command(const char *command, const char *more_libraries)
{
    return text("%s env LD_LIBRARY_PATH=\"$BUILD/pmd\" LD_PRELOAD=\"librte_net_shfi.so %s\" %s",
                prefix, more_libraries, command);
}

static const char *proc_info(const char *options)
{
    struct outcome outcome = sh("%s --no-pci -- %s", tool_command("dpdk-proc-info", ""), options);

    assert_succeeds(outcome);
    return outcome.out;
}

Test(secondary, proc_info_shows_and_resets_the_primarys_statistics)
{
    start_pair();
    echo_frames();
    const char *shown = proc_info("--stats");

    cr_assert_eq(number_after(shown, "RX-packets:"), FRAMES, "%s", shown);
    cr_assert_eq(number_after(shown, "TX-packets:"), FRAMES, "%s", shown);
    cr_assert_eq(number_after(shown, "RX-bytes:"), FRAMES * FRAME_BYTES, "%s", shown);

    shown = proc_info("--xstats");
    cr_assert_eq(number_after(shown, "tx_good_bytes:"), FRAMES * FRAME_BYTES, "%s", shown);
    cr_assert_eq(number_after(shown, "rx_q0_packets:") + number_after(shown, "rx_q1_packets:"),
                 FRAMES, "%s", shown);

    shown = proc_info("--show-port");
    assert_contains(shown, "driver net_shfi");
    assert_contains(shown, "Link up");
    assert_contains(shown, "02:53:00:00:00:01");

    proc_info("--stats-reset");
    cr_assert_eq(testpmd_counters(primary, 0).rx_frames, 0);
    assert_primary_is_unharmed();
}

Test(secondary, dumpcap_captures_both_directions)
{
    start_pair();
    /* A pool names its driver by number, so dumpcap must load those that testpmd is linked with. */
    const char *pools =
        "$(ldd $(command -v dpdk-testpmd) | awk '/librte_mempool_/ { printf $1 \" \" }')";
    struct program *dumpcap = program_start(
        tool_command(text("dpdk-dumpcap -i 0 -c %d -w out.pcapng", 2 * FRAMES), pools),
        "Packets captured:");

    echo_frames();
    program_end(dumpcap, 0);
    struct outcome outcome = sh("tshark -r out.pcapng -Y udp -T fields -e eth.src -e eth.dst");

    assert_lines(outcome, "02:53:00:00:00:02\t02:00:00:00:00:00", FRAMES);
    assert_lines(outcome, "02:00:00:00:00:00\t02:53:00:00:00:02", FRAMES);
    assert_primary_is_unharmed();
}
