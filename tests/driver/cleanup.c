/* rte_eal_cleanup() at any point in the life of a program that holds a hub. */
#include "driver/rig.h"

enum {
    SENT = 500 /* as in programs/cleanup.c */
};

/* Freed memory is overwritten at once, so that any use of it is seen. */
#define TAKE_STEPS                                                                                 \
    "env MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0 "                          \
    "LD_PRELOAD=$BUILD/pmd/librte_net_shfi.so $BUILD/tests/driver/cleanup --no-huge -m 256 "       \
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

Test(cleanup, a_hub_cannot_start_after_it_and_says_why)
{
    assert_lines(run_steps("cleanup try-window"), "after rte_eal_cleanup()", 1);
}
