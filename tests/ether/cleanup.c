/* rte_eal_cleanup() at any point in the life of a program that holds a hub. */
#include "ether/rig.h"

enum {
    SENT = 500 /* as in programs/cleanup.c */
};

/* Freed memory is overwritten at once, so that any use of it is seen. */
#define TAKE_STEPS                                                                                 \
    "env MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0 "                          \
    "LD_PRELOAD=$BUILD/pmd/librte_net_shfi.so $BUILD/tests/ether/cleanup --no-huge -m 256 "        \
    "--no-pci --no-shconf --no-telemetry --log-level=error -- "

static void set_up(void)
{
    rig_set_up();
    need_no_sanitiser("the driver cannot be preloaded");
}

TestSuite(cleanup, .init = set_up, .fini = scratch_leave);

static struct outcome run_steps(const char *steps)
{
    on_host(1);
    return sh("SHFI_CONFIG=fabric.ini SHFI_HOST=h1 " TAKE_STEPS "%s", steps);
}

static void assert_frames_arrive(const char *steps)
{
    uint16_t port = open_port("win=1,peer=1:1,%s", on_host(2));
    unsigned received = 0;

    assert_succeeds(run_steps(steps));
    UNTIL (received == SENT)
        received += receive_numbered(port, received, 32);
    remove_port(port);
}

Test(cleanup, a_port_that_was_plugged_in_after_the_hub_delivers_what_it_sent)
{
    need_namespaces();
    assert_succeeds(sh("hosts 2 bash -ec 'on 1 timeout 20 " TAKE_STEPS "receive & "
                       "on 0 " TAKE_STEPS "spare frames cleanup; wait $!'"));
}

Test(cleanup, a_port_may_be_closed_after_the_cleanup_or_left_to_exit)
{
    assert_frames_arrive("spare frames cleanup close-port");
    assert_frames_arrive("spare frames");
}

Test(cleanup, a_hub_cannot_start_after_the_cleanup_and_says_why)
{
    assert_lines(run_steps("cleanup try-window"), "after rte_eal_cleanup()", 1);
}

static void assert_messages_arrive(const char *steps)
{
    const struct shfi_window_options options = {
        .fixed = 1, .number = 2, .config = "fabric.ini", .host = "h2"};
    shfi_window *window;

    on_host(2);
    assert_ok(shfi_window_open(&options, &window));
    assert_succeeds(run_steps(steps));
    for (unsigned tag = 0; tag < SENT; tag++)
        cr_assert_eq(expect(window, SHFI_EVENT_MESSAGE).tag, tag);
    shfi_window_close(window);
}

Test(cleanup, an_open_window_delivers_what_it_sent_and_can_be_polled_and_closed_afterwards)
{
    assert_messages_arrive("window messages cleanup gone stat close-window");
}

Test(cleanup, a_window_or_a_job_may_be_left_to_exit_or_closed_late)
{
    assert_messages_arrive("window messages cleanup");
    assert_lines(run_steps("join cleanup leave try-window"), "after rte_eal_cleanup()", 1);
}

Test(cleanup, a_port_and_a_window_may_share_the_hub_that_either_started)
{
    assert_frames_arrive("window frames cleanup close-window");
    assert_messages_arrive("spare window messages cleanup close-window");
}
