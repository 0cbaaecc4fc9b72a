/* Faults that other virtual drivers have shipped, and that this one must not have. */
#include "ether/nic/nic.h"
#include "ether/sample.h"

DRIVER_SUITE(failures);

static uint8_t bytes[9600];

/*
 * Receives from a sender, and ends it with `signal` while it is at full speed. Every frame up to
 * the last that it sent must arrive intact and in order.
 */
static void receive_from(uint16_t port, pid_t sender, int signal)
{
    const uint64_t departures = xstat(port, "peer_departures");
    uint64_t received = 0;

    UNTIL (received >= 1500)
        received += receive_numbered(port, received, 32);
    kill(sender, signal);
    UNTIL (xstat(port, "peer_departures") > departures)
        received += signal == SIGKILL ? receive_numbered(port, received, 32) : 0;
    UNTIL (rte_eth_rx_queue_count(port, 0) == 0)
        received += receive_numbered(port, received, 32);
    cr_assert_eq(waitpid(sender, NULL, 0), sender);
    cr_assert_not(is_up(port));
    cr_assert_eq(stats_of(port).ierrors, 0);
    cr_assert_eq(stats_of(port).imissed, 0);
}

Test(failures, a_peer_may_leave_under_load_and_the_sides_may_quit_and_return_in_turn)
{
    uint16_t port = open_port("win=2,peer=1,zero-copy=1");

    for (int round = 0; round < 4; round++)
        receive_from(port,
                     spawn_sender("", round / 2 ? "win=1,peer=2,zero-copy=1" : "win=1,peer=2"),
                     round % 2 ? SIGTERM : SIGKILL);

    pid_t sender = spawn_sender("", "win=1,peer=2,zero-copy=1");
    int status;

    for (int round = 0; round < 5; round++) {
        for (int frame = 0; frame < 1000; frame++)
            rte_pktmbuf_free(receive_frame(port, 0));
        remove_port(port);
        port = open_port("win=2,peer=1,zero-copy=1");
    }
    cr_assert(kill(sender, SIGTERM) == 0 && waitpid(sender, &status, 0) == sender && status == 0);
}

Test(failures, a_killed_process_blocks_nobody_and_a_live_one_keeps_its_number)
{
    pid_t holder = spawn_sender("", "win=1,switch=1");

    AWAIT(access("default.0.1.switch", F_OK) == 0);
    cr_assert_neq(rte_vdev_init("net_shfi0", "win=1,peer=1"), 0);
    assert_contains(shfi_why(), "window 0:1 of fabric 'default' is in use");
    cr_assert(kill(holder, SIGKILL) == 0 && waitpid(holder, NULL, 0) == holder);
    uint16_t port = open_port("win=1,peer=1");

    transfer_numbered(port, port, 100);
    cr_assert_neq(access("default.0.1.switch", F_OK), 0);
}

Test(failures, a_third_party_upsets_nothing)
{
    uint16_t from = open_port("win=1,peer=2"), to = open_port("win=2,peer=1");
    pid_t third = spawn_sender("", "win=3,peer=2");
    uint16_t fourth = open_port("win=4,peer=1"), fifth = open_port("win=5,switch=1");

    AWAIT(access("default.0.3", F_OK) == 0);
    transfer_numbered(from, to, 5000);
    kill(third, SIGKILL);
    cr_assert(!is_up(fourth) && !xstat(fifth, "peer_arrivals"));
    cr_assert(xstat(to, "link_changes") == 1 && stats_of(to).ipackets == 5000);
}

static void assert_crosses(uint16_t from, uint16_t to, size_t length, size_t segment)
{
    text_fill(bytes, length + segment, 0, length);
    send_frame(from, 0, frame_of(pool, bytes, length, segment));
    assert_frame(receive_frame(to, 0), bytes, length);
}

Test(failures, chains_of_many_segments_arrive_whole)
{
    uint16_t from = open_port("win=1,peer=2,zero-copy=1"),
             to = open_port("win=2,peer=1,zero-copy=1");

    for (size_t segments = 3; segments <= 300; segments++) {
        assert_crosses(from, to, segments, 1);
        assert_crosses(from, to, segments * 32, 32);
    }
    cr_assert_eq(stats_of(to).ipackets, 2 * 298);
}

Test(failures, large_and_small_frames_mix_over_many_laps)
{
    uint16_t port = open_port("win=1,peer=1");
    uint64_t seed = 1;

    while (stats_of(port).ibytes < 15U << LANE_LOG2_LINES << 7)
        assert_crosses(port, port,
                       random_below(&seed, 2) ? 14 + random_below(&seed, 100)
                                              : 2000 + random_below(&seed, 7601),
                       MBUF_BYTES);
    cr_assert_eq(stats_of(port).ierrors, 0);
}

Test(failures, with_scatter_jumbo_frames_are_chained_and_never_cut_whatever_the_senders_mtu)
{
    struct rte_mempool *jumbo = rte_pktmbuf_pool_create(
        "jumbo", 7, 0, 0, RTE_PKTMBUF_HEADROOM + sizeof bytes, SOCKET_ID_ANY);
    uint16_t from = probe_port("win=1,peer=2"), to = open_port("win=2,peer=1");

    start_port(from, 1, 1, &(struct rte_eth_conf){.rxmode.mtu = 576});
    for (size_t length = 2000; length <= sizeof bytes; length += length < 2100 ? 1 : 25) {
        text_fill(bytes, length, 0, length);
        send_frame(from, 0, frame_of(jumbo, bytes, length, length));
        struct rte_mbuf *frame = receive_frame(to, 0);

        cr_assert_eq(frame->nb_segs, (length + MBUF_BYTES - 1) / MBUF_BYTES);
        assert_frame(frame, bytes, length);
    }
}

Test(failures, bursts_of_any_size_go_and_come_whole)
{
    static const unsigned bursts[] = {1, 32, 33, 64, 65, 255, 256, 257, 512, 2000};
    static struct rte_mbuf *frames[2000];
    uint16_t port = probe_port("win=1,peer=1");

    for (int rss = 0; rss < 2; rss++) {
        start_port(port, 1, 1,
                   &(struct rte_eth_conf){.rxmode.mq_mode = rss,
                                          .rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IP});
        assert_crosses(port, port, 60, 60);
        for (const unsigned *burst = bursts; burst < bursts + RTE_DIM(bursts); burst++) {
            for (unsigned i = 0; i < *burst; i++)
                frames[i] = frame_of(pool, &i, sizeof i, MBUF_BYTES);
            cr_assert_eq(rte_eth_tx_burst(port, 0, frames, *burst), *burst);
            cr_assert_eq(rte_eth_rx_burst(port, 0, frames, *burst), *burst);
            for (unsigned i = 0; i < *burst; i++)
                assert_frame(frames[i], &i, sizeof i);
        }
        cr_assert(rte_eth_dev_stop(port) == 0 && rte_mempool_avail_count(pool) == MBUFS);
    }
}

static void open_between_hosts(uint16_t *from, uint16_t *to)
{
    *from = open_port("win=1,peer=2:1,%s", on_host(1));
    *to = open_port("win=1,peer=1:1,%s", on_host(2));
}

Test(failures, short_frames_are_neither_dropped_nor_padded)
{
    uint16_t local = open_port("win=1,peer=1"), from, to;

    open_between_hosts(&from, &to);
    for (size_t length = 14; length <= 60; length++) {
        assert_crosses(local, local, length, length);
        assert_crosses(from, to, length, length);
    }
    cr_assert_eq(stats_of(to).ibytes, (14 + 60) * 47 / 2);
}

Test(failures, vlan_tags_stay_in_their_frames)
{
    static struct sample sample;
    uint16_t from, to;

    open_between_hosts(&from, &to);
    for (unsigned tags = 1; tags <= 2; tags++) {
        sample_make(&sample, tags, false, IPPROTO_UDP, tags, 100);
        send_frame(from, 0, sample_frame(&sample, MBUF_BYTES));
        struct rte_mbuf *frame = receive_frame(to, 0);

        cr_assert_eq(frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED, 0);
        assert_frame(frame, sample.bytes, sample.length);
    }
}

Test(failures, statistics_cover_every_queue_and_survive_resets)
{
    uint16_t from = probe_port("win=1,peer=2"), to = probe_port("win=2,peer=1");

    cr_assert_eq(stats_of(from).opackets + xstat(from, "tx_good_packets"), 0);
    start_port(from, 3, 40, NULL);
    start_port(to, 20, 0, NULL);
    for (int round = 0; round < 2; round++) {
        for (unsigned queue = 0; queue < 40; queue++) {
            send_frame(from, queue, frame_of(pool, bytes, 100, 100));
            rte_pktmbuf_free(receive_frame(to, queue % 20));
        }
        cr_assert(stats_of(from).opackets == 40 && stats_of(from).q_obytes[15] == 100 &&
                  xstat(from, "tx_q39_packets") == 1);
        cr_assert(stats_of(to).ibytes == 4000 && xstat(to, "rx_q19_bytes") == 200);
        cr_assert(rte_eth_stats_reset(from) == 0 && rte_eth_xstats_reset(to) == 0);
    }
    cr_assert_eq(rte_eth_dev_stop(to), 0);
    start_port(to, 1, 1, NULL);
    cr_assert(stats_of(to).ipackets == 0 && stats_of(from).obytes == 0 &&
              xstat(to, "rx_q0_bytes") == 0);
}

Test(failures, a_port_works_after_stop_and_start_and_can_be_closed_at_any_step)
{
    for (int steps = 0; steps < 4; steps++) {
        uint16_t port = probe_port("win=1,peer=1,zero-copy=1");
        char name[RTE_ETH_NAME_MAX_LEN];

        cr_assert(steps < 1 || rte_eth_dev_configure(port, 2, 2, &(struct rte_eth_conf){0}) == 0);
        cr_assert(steps < 2 || rte_eth_tx_queue_setup(port, 1, 0, SOCKET_ID_ANY, NULL) == 0);
        cr_assert(steps < 3 || (rte_eth_dev_start(port) == 0 && rte_eth_dev_stop(port) == 0));
        cr_assert(rte_eth_dev_get_name_by_port(port, name) == 0 && rte_eth_dev_close(port) == 0 &&
                  rte_vdev_uninit(name) == 0);
    }
    uint16_t ends[] = {open_port("win=1,peer=2"), open_port("win=2,peer=1")};

    for (int round = 0; round < 6; round++) {
        cr_assert_eq(rte_eth_dev_stop(ends[round % 2]), 0);
        start_port(ends[round % 2], 1 + round, 7 - round, NULL);
        transfer_numbered(ends[0], ends[1], 100);
        transfer_numbered(ends[1], ends[0], 100);
    }
}

Test(failures, a_full_dev_shm_does_not_matter)
{
    need_namespaces();
    receive_from(open_port("win=2,peer=1"),
                 spawn_sender("unshare -Urm sh -c 'mount -t tmpfs -o size=4k none /dev/shm && "
                              "head -c 4096 /dev/zero >/dev/shm/all && exec \"$@\"' -",
                              "win=1,peer=2"),
                 SIGKILL);
}

Test(failures, peers_connect_across_pid_and_user_namespaces)
{
    need_namespaces();
    uint16_t ports[] = {open_port("win=2,peer=1"), open_port("win=4,peer=3")};
    /* Each sender is process 1 in its own PID namespace. */
    const char *const prefix = "unshare -Urnpf --mount-proc --kill-child";
    pid_t senders[] = {spawn_sender(prefix, "win=1,peer=2"), spawn_sender(prefix, "win=3,peer=4")};

    AWAIT(is_up(ports[0]) && is_up(ports[1]));
    receive_from(ports[0], senders[0], SIGKILL);
    receive_from(ports[1], senders[1], SIGKILL);
}

/*
 * A rank that spun until it was preempted would use milliseconds of CPU for each barrier, and would
 * be killed at the CPU time limit.
 */
Test(failures, ranks_that_share_a_core_give_way_to_each_other)
{
    struct outcome outcome =
        sh("cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status); "
           "ulimit -t 10; taskset -c $cpu shfi run -n 8 rank syncs");

    assert_succeeds(outcome);
}

/* Writes over part of a burst that has been published, as a faulty peer could at any time. */
static void corrupt_burst(uint16_t from, uint64_t *seed)
{
    struct tx_queue *queue = rte_eth_fp_ops[from].txq.data[0];

    numbered_send(pool, from, random_below(seed, 900), 30);
    biased_lock_enter(&queue->lock);
    for (int i = 0; queue->direct && i < 3; i++) {
        const struct producer *fifo = &queue->direct->fifo;
        uint8_t *line =
            fifo->ring + fifo_offset(fifo->lines, fifo->head - 1 - random_below(seed, 20));

        line[WIRE_END_base + random_below(seed, 24)] = random_next(seed);
    }
    biased_lock_leave(&queue->lock);
}

Test(failures, a_peers_bad_lengths_and_descriptors_reach_nothing_and_end_its_link)
{
    uint16_t from = open_port("win=1,peer=2,zero-copy=1"),
             to = open_port("win=2,peer=1,zero-copy=1");
    struct rte_mbuf *frames[64];
    const char *fault = "";
    uint64_t seed = 1;

    UNTIL (xstat(to, "rx_malformed_errors") >= 100 && xstat(to, "rx_zero_copy_packets") >= 1000) {
        corrupt_burst(from, &seed);
        for (unsigned count; (count = rte_eth_rx_burst(to, 0, frames, RTE_DIM(frames)));
             rte_pktmbuf_free_bulk(frames, count)) {
            for (unsigned i = 0; i < count; i++) {
                if (rte_mbuf_check(frames[i], 1, &fault) || frames[i]->pkt_len > FRAME_MAX_BYTES)
                    cr_assert_fail("%s", fault);
            }
        }
    }
    AWAIT(xstat(to, "peer_departures") >= 1);
    remove_port(from);
    AWAIT(!rte_eth_rx_burst(to, 0, frames, 1) && !is_up(to));
    transfer_numbered(open_port("win=1,peer=2"), to, 100);
}
