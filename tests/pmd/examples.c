/* DPDK's example programs, built from Debian's package with their own makefiles. */
#include <signal.h>
#include <unistd.h>

#include "pmd/testpmd.h"

#define EXAMPLES "/usr/share/dpdk/examples"
#define PRELOAD "env LD_LIBRARY_PATH=\"$BUILD/pmd\" LD_PRELOAD=librte_net_shfi.so"

/* The examples drop what a port refuses, so each round is small enough for any cable. */
enum {
    ROUNDS = 20,
    ROUND_BURSTS = 4,
    PORT_FRAMES = ROUNDS * ROUND_BURSTS * BURST_FRAMES
};

PROGRAM_SUITE(dpdk_examples);

/* Installs SoftHFI where pkg-config finds it, and runs the command. */
static struct outcome with_installation(const char *command)
{
    return sh(
        "meson install -C \"$BUILD\" --no-rebuild --quiet --destdir \"$SCRATCH/stage\" && "
        "export PKG_CONFIG_PATH=$(dirname $(find \"$SCRATCH/stage\" -name net_shfi.pc)) && %s",
        command);
}

static void build_example(const char *example, const char *arguments)
{
    if (access(EXAMPLES, R_OK))
        cr_skip_test("DPDK's examples are not in " EXAMPLES ": install dpdk-doc");
    struct outcome outcome = with_installation(
        text("cp -r " EXAMPLES "/{common,%s} . && make -C %s %s", example, example, arguments));

    assert_succeeds(outcome);
}

/* Starts a testpmd whose ports 0 and 1 are cabled to the example's. */
static struct program *start_source(const char *options)
{
    return testpmd_start((struct testpmd_plan){
        .devices = text("%s%s", cable(1, 3, ""), cable(2, 4, "")), .options = options});
}

static struct program *start_example(const char *command, const char *options)
{
    return program_start(text("stdbuf -oL %s %s --no-huge -m 512 --no-shconf %s%s -- -p 3 %s",
                              command, eal_options(1), cable(3, 1, ""), cable(4, 2, ""), options),
                         "entering main loop");
}

/* Sends on both ports. `shares` says how many ports' worth of frames each must get back. */
static void assert_frames_return(struct program *source, const int shares[2])
{
    for (int port = 0; port < 2; port++)
        testpmd_await_link(source, port, true);
    for (int round = 1; round <= ROUNDS; round++) {
        testpmd_send(source, ROUND_BURSTS);
        for (int port = 0; port < 2; port++)
            testpmd_await_frames(source, port, shares[port] * round * ROUND_BURSTS * BURST_FRAMES);
    }
    for (int port = 0; port < 2; port++) {
        struct testpmd_stats counters = testpmd_counters(source, port);

        cr_assert_eq(counters.tx_frames, PORT_FRAMES);
        cr_assert_eq(counters.rx_frames, shares[port] * counters.tx_frames);
        cr_assert_eq(counters.rx_bytes, shares[port] * counters.tx_bytes);
    }
}

static void check_l2fwd(const char *command)
{
    struct program *source = start_source(""), *l2fwd = start_example(command, "-q 2 -T 1");

    assert_frames_return(source, (int[]){1, 1});
    program_await(l2fwd, text("Total packets sent: %18d\nTotal packets received: %14d\n"
                              "Total packets dropped: %15d\n",
                              2 * PORT_FRAMES, 2 * PORT_FRAMES, 0));
    program_end(l2fwd, SIGINT);
    program_end(source, 0);
}

Test(dpdk_examples, l2fwd_forwards_every_frame)
{
    build_example("l2fwd", "shared");
    check_l2fwd(PRELOAD " l2fwd/build/l2fwd");
}

Test(dpdk_examples, l2fwd_forwards_every_frame_when_linked_statically)
{
    need_no_sanitiser("an outside program is not linked with its library");
    build_example("l2fwd", "static LDFLAGS=\"$(pkg-config --libs net_shfi)\"");
    struct outcome outcome = sh("readelf --dynamic l2fwd/build/l2fwd");

    assert_lines(outcome, "librte_", 0);
    check_l2fwd("l2fwd/build/l2fwd");
}

/* l3fwd's built-in routes send 198.18.1.0/24 to port 1. Each port has two queues, with RSS. */
Test(dpdk_examples, l3fwd_routes_every_frame_by_the_ports_own_packet_types)
{
    build_example("l3fwd", "shared");
    struct program *source = start_source("--tx-ip 198.18.0.1,198.18.1.1 --txonly-multi-flow");
    struct program *l3fwd =
        start_example(PRELOAD " l3fwd/build/l3fwd", "--config '(0,0,0),(0,1,0),(1,0,0),(1,1,0)'");

    assert_frames_return(source, (int[]){0, 2});
    program_end(l3fwd, SIGINT);
    program_end(source, 0);
}

Test(dpdk_examples, the_static_driver_has_no_name_that_could_clash_with_a_programs)
{
    struct outcome outcome =
        with_installation("nm --extern-only --defined-only --format just-symbols $(find stage "
                          "-name librte_net_shfi.a)");

    assert_succeeds(outcome);
    cr_assert_str_empty(outcome.out, "%s", outcome.out);
}

Test(dpdk_examples, neither_form_of_the_driver_holds_jobs_or_needs_pmix)
{
    struct outcome outcome =
        with_installation("readelf --wide --dynamic --symbols $(find stage -name "
                          "'librte_net_shfi.*') && pkg-config --static --libs net_shfi");

    assert_lines(outcome, "File: ", 2);
    cr_assert_null(strcasestr(outcome.out, "pmix"));
    cr_assert_null(strstr(outcome.out, "shfi_join"));
    cr_assert_null(strstr(outcome.out, "shfi_window_"));
}
