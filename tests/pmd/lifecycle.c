/* Links that come and go, and ports that are stopped, closed and plugged in at testpmd's prompt. */
#include <inttypes.h>

#include "pmd/testpmd.h"

#define LINK_EVENT "Port 0: link state change event"

PROGRAM_SUITE(lifecycle);

static struct program *start_end(int window, int peer)
{
    return testpmd_start((struct testpmd_plan){.devices = cable(window, peer, "")});
}

static int link_events(struct program *testpmd)
{
    int count = 0;

    for (const char *at = program_output(testpmd); (at = strstr(at, LINK_EVENT)); at++)
        count++;
    return count;
}

/* Waits for a link event. It must come unprompted, so the link is queried only afterwards. */
static void await_event(struct program *testpmd, int *seen, bool up)
{
    assert_eventually(link_events(testpmd) > *seen, "no event said that the link is %s",
                      up ? "up" : "down");
    testpmd_await_link(testpmd, 0, up);
    cr_assert_eq(link_events(testpmd), ++*seen);
}

Test(lifecycle, an_event_tells_of_each_peer_that_arrives_quits_or_is_killed)
{
    struct program *watcher = start_end(1, 2);
    int seen = 0;

    testpmd_await_link(watcher, 0, false);
    for (int round = 0; round < 3; round++) {
        struct program *peer = start_end(2, 1);

        await_event(watcher, &seen, true);
        assert_flood_returns(watcher, peer, "io");
        if (round == 1)
            program_kill(peer);
        else
            program_end(peer, 0);
        await_event(watcher, &seen, false);
    }
    program_end(watcher, 0);
}

Test(lifecycle, a_port_forwards_again_after_stop_and_start_with_other_queue_counts)
{
    struct program *source = start_end(1, 2), *echo = start_end(2, 1);
    const int queue_counts[] = {1, 3, 1};

    assert_flood_returns(source, echo, "io");
    for (size_t i = 0; i < sizeof queue_counts / sizeof *queue_counts; i++) {
        testpmd_do(echo, "stop\nport stop 0");
        testpmd_await_link(echo, 0, false);
        testpmd_do(echo, text("port config all rxq %d\nport config all txq %d\nport start 0",
                              queue_counts[i], queue_counts[i]));
        assert_contains(testpmd_do(echo, "show port info 0"),
                        text("Current number of RX queues: %d", queue_counts[i]));
        assert_flood_returns(source, echo, "io");
    }
    assert_counters_add_up(source, echo, 0);
    program_end(source, 0);
    program_end(echo, 0);
}

Test(lifecycle, a_port_can_be_attached_again_after_it_was_detached_or_closed)
{
    struct program *source = start_end(1, 2), *echo = testpmd_start((struct testpmd_plan){0});
    const char *removals[] = {"port detach 0", "port close 0", "device detach net_shfi2"};

    for (size_t i = 0; i < sizeof removals / sizeof *removals; i++) {
        testpmd_do(echo, "port attach net_shfi2,win=2,peer=1\nport start 0");
        assert_flood_returns(source, echo, "macswap");
        assert_counters_add_up(source, echo, 0);
        testpmd_do(echo, text("stop\nport stop 0\n%s", removals[i]));
        cr_assert_eq(number_after(testpmd_do(echo, "show port summary all"), "available ports:"),
                     0);
        testpmd_await_link(source, 0, false);
        testpmd_do(source, "clear port stats 0");
        /* Closing a port leaves its device on the bus. */
        if (strstr(removals[i], "close"))
            testpmd_do(echo, "device detach net_shfi2");
    }
    program_end(source, 0);
    program_end(echo, 0);
}

static struct program *start_on_switch(int window)
{
    struct program *testpmd = testpmd_start(
        (struct testpmd_plan){.devices = text("--vdev net_shfi0,win=%d,switch=1", window)});

    testpmd_await_link(testpmd, 0, true);
    return testpmd;
}

static uint64_t frames_offered(struct program *testpmd)
{
    struct testpmd_stats counters = testpmd_counters(testpmd, 0);

    return counters.rx_frames + counters.rx_missed;
}

/* Nobody owns the address that testpmd sends to, so the switch floods every frame. */
Test(lifecycle, a_stopped_switch_port_holds_nobody_up_and_counts_what_it_missed)
{
    struct program *source = start_on_switch(1);
    struct program *receivers[] = {start_on_switch(2), start_on_switch(3)};
    struct program *stopped = receivers[1];

    /* Discovery takes a moment. Once every receiver has had a frame, clear the statistics. */
    testpmd_do(source, "set fwd txonly\nstart");
    for (int i = 0; i < 2; i++) {
        testpmd_do(receivers[i], "set fwd rxonly\nstart");
        testpmd_await_frames(receivers[i], 0, 1);
    }
    testpmd_do(source, "stop\nclear port stats 0");
    for (int i = 0; i < 2; i++)
        testpmd_do(receivers[i],
                   "stop\nset flush_rx on\nstart\nstop\nset flush_rx off\nclear port stats 0");

    testpmd_do(stopped, "port stop 0");
    testpmd_do(receivers[0], "start");
    testpmd_do(source, "start");
    testpmd_await_frames(receivers[0], 0, 100000);
    testpmd_do(source, "stop");
    testpmd_do(stopped, "port start 0\nstart");

    uint64_t sent = testpmd_counters(source, 0).tx_frames;

    for (int i = 0; i < 2; i++)
        assert_eventually(frames_offered(receivers[i]) == sent,
                          "receiver %d accounts for %" PRIu64 " of %" PRIu64 " frames", i,
                          frames_offered(receivers[i]), sent);
    cr_assert_gt(testpmd_counters(stopped, 0).rx_missed, 0);
    program_end(source, 0);
    for (int i = 0; i < 2; i++)
        program_end(receivers[i], 0);
}
