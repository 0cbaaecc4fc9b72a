/* Link events, receive interrupts, and what a port leaves behind. */
#include <poll.h>
#include <rte_interrupts.h>

#include "ether/rig.h"

DRIVER_SUITE(life);

static atomic_int last_event = -1; /* the link's status, as the last callback found it */

static int note_event(uint16_t port, enum rte_eth_event_type type, void *unused, void *result)
{
    last_event = rte_thread_is_intr() ? is_up(port) : -2;
    return 0;
}

Test(life, the_link_follows_the_peer_and_each_change_is_an_event)
{
    uint16_t port = probe_port("win=1,peer=2");

    cr_assert_eq(rte_eth_dev_callback_register(port, RTE_ETH_EVENT_INTR_LSC, note_event, NULL), 0);
    start_port(port, 1, 1, &(struct rte_eth_conf){.intr_conf.lsc = 1});
    uint16_t peer = probe_port("win=2,peer=1");

    AWAIT(xstat(port, "peer_arrivals") == 1);
    cr_assert(!is_up(port) && last_event == -1);
    start_one_queue(peer);
    AWAIT(last_event == 1);
    cr_assert_eq(rte_eth_dev_stop(peer), 0);
    AWAIT(last_event == 0);
    cr_assert(numbered_send(pool, port, 0, 1) == 0 && rte_eth_dev_start(peer) == 0);
    AWAIT(last_event == 1);
    cr_assert(rte_eth_dev_set_link_down(peer) == 0 && !is_up(peer));
    AWAIT(last_event == 0);
    cr_assert_eq(rte_eth_dev_set_link_up(peer), 0);
    AWAIT(last_event == 1);
    remove_port(peer);
    AWAIT(last_event == 0);
    cr_assert_eq(xstat(port, "link_changes"), 6);
}

static int stop_when_down(uint16_t port, enum rte_eth_event_type type, void *unused, void *result)
{
    if (!is_up(port))
        last_event = rte_eth_dev_stop(port);
    return 0;
}

Test(life, a_callback_may_stop_its_port)
{
    uint16_t port = probe_port("win=1,peer=2"), peer = open_port("win=2,peer=1");

    cr_assert_eq(rte_eth_dev_callback_register(port, RTE_ETH_EVENT_INTR_LSC, stop_when_down, NULL),
                 0);
    start_port(port, 1, 1, &(struct rte_eth_conf){.intr_conf.lsc = 1});
    AWAIT(is_up(port));
    remove_port(peer);
    AWAIT(last_event == 0);
    cr_assert_eq(rte_eth_dev_close(port), 0);
}

static char cookies[2];

static void start_with_interrupts(uint16_t port, unsigned queues)
{
    start_port(port, queues, 1, &(struct rte_eth_conf){.intr_conf.rxq = 1});
    for (unsigned queue = 0; queue < queues; queue++)
        cr_assert_eq(rte_eth_dev_rx_intr_ctl_q(port, queue, RTE_EPOLL_PER_THREAD,
                                               RTE_INTR_EVENT_ADD, &cookies[queue]),
                     0);
}

/* Waits for a receive interrupt, and returns the number of its queue. */
static long sleep_on_queues(void)
{
    struct rte_epoll_event event;

    cr_assert_eq(rte_epoll_wait(RTE_EPOLL_PER_THREAD, &event, 1, WAIT_MS), 1);
    return (char *)event.epdata.data - cookies;
}

static void assert_each_frame_wakes(uint16_t from, uint16_t to)
{
    struct rte_mbuf *frame;

    start_port(from, 1, 2, NULL);
    start_with_interrupts(to, 2);
    cr_assert(rte_eth_dev_rx_intr_enable(to, 1) == 0);
    for (int round = 0; round < 50; round++) {
        transfer_numbered(from, to, 3); /* on the queue that is not armed */
        send_frame(from, 1, frame_of(pool, "x", 1, 1));
        do
            cr_assert_eq(sleep_on_queues(), 1);
        while (!rte_eth_rx_burst(to, 1, &frame, 1));
        assert_frame(frame, "x", 1);
    }
}

Test(life, a_queue_that_stays_armed_is_woken_by_each_frame)
{
    assert_each_frame_wakes(probe_port("win=1,peer=2"), probe_port("win=2,peer=1"));
}

Test(life, an_armed_queue_is_woken_from_another_host)
{
    uint16_t from = probe_port("win=1,peer=2:1,%s", on_host(1));

    assert_each_frame_wakes(from, probe_port("win=1,peer=1:1,%s", on_host(2)));
}

Test(life, a_receiver_that_sleeps_whenever_it_can_misses_no_wake_up)
{
    uint16_t port = probe_port("win=2,peer=1");

    start_with_interrupts(port, 1);
    pid_t sender = spawn_sender("", "win=1,peer=2");

    for (uint64_t received = 0; received < 20000;
         received += receive_numbered(port, received, 512)) {
        cr_assert_eq(rte_eth_dev_rx_intr_enable(port, 0), 0);
        sleep_on_queues();
        cr_assert_eq(rte_eth_dev_rx_intr_disable(port, 0), 0);
    }
    kill(sender, SIGKILL);
}

Test(life, a_queue_that_is_not_armed_is_not_woken)
{
    uint16_t port = probe_port("win=1,peer=1");

    cr_assert_eq(rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){0}), 0);
    cr_assert_lt(rte_eth_dev_rx_intr_enable(port, 0), 0);
    start_with_interrupts(port, 1);
    struct pollfd wait = {rte_eth_dev_rx_intr_ctl_q_get_fd(port, 0), POLLIN, 0};

    cr_assert(rte_eth_dev_rx_intr_enable(port, 0) == 0 &&
              rte_eth_dev_rx_intr_disable(port, 0) == 0);
    send_frame(port, 0, frame_of(pool, "x", 1, 1));
    AWAIT(rte_eth_rx_queue_count(port, 0) == 1);
    cr_assert_eq(poll(&wait, 1, 20), 0);
    cr_assert(rte_eth_dev_rx_intr_enable(port, 0) == 0 && poll(&wait, 1, 0) == 1,
              "a frame was waiting");
}

/* The numbers of this process's descriptors, threads and shared mappings, as text. */
static char *count_resources(void)
{
    return strdup(sh("cd /proc/%d; ls -l fd | grep -vc 'memfd:\\(out\\|err\\)'; ls task | wc -l; "
                     "grep -c 'memfd:\\(shfi\\|nohuge\\)' maps",
                     getpid())
                      .out);
}

Test(life, ports_that_come_and_go_leave_no_descriptor_thread_or_mapping)
{
    char *before = count_resources();

    for (int round = 0; round < 4; round++) {
        uint16_t one = probe_port("win=1,zero-copy=1,%s", round % 2 ? "switch=1" : "peer=2");
        uint16_t other = open_port("win=2,zero-copy=1,%s", round % 2 ? "switch=1" : "peer=1");

        start_port(one, 4, 4, &(struct rte_eth_conf){.intr_conf = {.lsc = 1, .rxq = 1}});
        if (round % 2 == 0)
            transfer_numbered(one, other, 2000);
        remove_port(round / 2 ? one : other);
        remove_port(round / 2 ? other : one);
    }
    char *after = count_resources();

    cr_assert_str_eq(after, before, "%s became %s", before, after);
    free(before);
    free(after);
}
