/* Frames that are too long for a receiver's mbufs or its MTU. */
#include "ether/rig.h"

DRIVER_SUITE(lengths);

enum {
    L2_OVERHEAD = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN,
    SHORT_FRAME = 60,
};

static uint8_t bytes[LONGEST_FRAME];

static struct rte_mbuf *frame_for(uint16_t to, size_t length)
{
    text_fill(bytes, length, 0, length);
    cr_assert_eq(rte_eth_macaddr_get(to, (struct rte_ether_addr *)bytes), 0);
    return frame_of(pool, bytes, length, MBUF_BYTES);
}

static void assert_crosses(uint16_t from, uint16_t to, size_t length)
{
    send_frame(from, 0, frame_for(to, length));
    struct rte_mbuf *frame = receive_frame(to, 0);

    cr_assert_eq(frame->nb_segs, (length + MBUF_BYTES - 1) / MBUF_BYTES);
    assert_frame(frame, bytes, length);
}

/* Frames of `longest` bytes arrive. Longer ones are counted, and hold up nothing behind them. */
static void assert_limit(uint16_t from, uint16_t to, size_t longest)
{
    const size_t too_long[] = {longest + 1, longest + 1, longest + 2000, LONGEST_FRAME};

    cr_assert_eq(rte_eth_stats_reset(to), 0);
    for (size_t i = 0; i < RTE_DIM(too_long); i++) {
        for (size_t repeat = 0; repeat <= i; repeat++)
            send_frame(from, 0, frame_for(to, too_long[i]));
        assert_crosses(from, to, longest);
    }
    struct rte_eth_stats stats = stats_of(to);

    cr_assert_eq(xstat(to, "rx_oversize_errors"), 1 + 2 + 3 + 4);
    cr_assert(stats.ierrors == 1 + 2 + 3 + 4 && stats.q_errors[0] == stats.ierrors);
    cr_assert(stats.ipackets == RTE_DIM(too_long) && stats.ibytes == RTE_DIM(too_long) * longest);
    UNTIL (rte_mempool_avail_count(pool) == MBUFS)
        rte_eth_tx_done_cleanup(from, 0, 0);
}

static uint16_t without_scatter(uint16_t port)
{
    start_port_exactly(port, 1, 1, &(struct rte_eth_conf){0});
    return port;
}

static void assert_every_limit(uint16_t from, uint16_t to)
{
    assert_limit(from, to, MBUF_BYTES);
    cr_assert_eq(rte_eth_dev_set_mtu(to, 9000), 0);
    assert_limit(from, to, MBUF_BYTES);
    cr_assert_eq(rte_eth_dev_set_mtu(to, RTE_ETHER_MTU), 0);
    assert_limit(from, to, RTE_ETHER_MTU + L2_OVERHEAD);
}

Test(lengths, without_scatter_a_cable_drops_and_counts_what_does_not_fit)
{
    assert_every_limit(open_port("win=1,peer=2"), without_scatter(probe_port("win=2,peer=1")));
}

Test(lengths, a_cable_from_another_host_drops_and_counts_what_does_not_fit)
{
    uint16_t from = open_port("win=1,peer=2:1,%s", on_host(1));

    assert_every_limit(from, without_scatter(probe_port("win=1,peer=1:1,%s", on_host(2))));
}

Test(lengths, a_switch_port_drops_and_counts_what_does_not_fit)
{
    uint16_t from = open_port("win=1,switch=1"), to = without_scatter(probe_port("win=2,switch=1"));

    UNTIL (rte_eth_rx_queue_count(to, 0)) {
        send_frame(from, 0, frame_for(to, LONGEST_FRAME));
        usleep(1000);
    }
    send_frame(from, 0, frame_for(to, SHORT_FRAME));
    assert_frame(receive_frame(to, 0), bytes, SHORT_FRAME);
    assert_every_limit(from, to);
}

Test(lengths, zero_copy_drops_what_does_not_fit_and_the_sender_gets_its_mbufs_back)
{
    uint16_t from = open_port("win=1,peer=2,zero-copy=1");
    uint16_t to = without_scatter(probe_port("win=2,peer=1,zero-copy=1"));
    struct rte_mbuf *frame;

    UNTIL (xstat(to, "rx_zero_copy_packets"))
        assert_crosses(from, to, 1000);
    assert_every_limit(from, to);
    cr_assert_eq(xstat(to, "rx_zero_copy_packets"), stats_of(to).ipackets);

    send_frame(from, 0, frame_for(to, 9000));
    cr_assert_eq(rte_eth_rx_burst(to, 0, &frame, 1), 0);
    cr_assert_eq(rte_eth_tx_done_cleanup(from, 0, 0), 1);
}

Test(lengths, a_tag_that_the_sender_inserts_counts_towards_the_length)
{
    uint16_t port = without_scatter(probe_port("win=1,peer=1"));

    for (size_t over = 2; over--;) {
        struct rte_mbuf *frame = frame_for(port, MBUF_BYTES - RTE_VLAN_HLEN + over);

        frame->ol_flags = RTE_MBUF_F_TX_VLAN;
        send_frame(port, 0, frame);
    }
    cr_assert_eq(receive_frame(port, 0)->data_len, MBUF_BYTES);
    cr_assert_eq(stats_of(port).ierrors, 1);
}

Test(lengths, one_burst_passes_over_oversize_frames_even_of_a_peer_that_has_left)
{
    uint16_t from = open_port("win=1,peer=2"), to = without_scatter(probe_port("win=2,peer=1"));
    struct rte_mbuf *frames[2];

    for (int i = 0; i < 100; i++)
        send_frame(from, 0, frame_for(to, i == 70 ? SHORT_FRAME : 3000));
    remove_port(from);
    AWAIT(xstat(to, "peer_departures"));
    cr_assert_eq(rte_eth_rx_burst(to, 0, frames, 2), 1);
    cr_assert(frames[0]->pkt_len == SHORT_FRAME && stats_of(to).ierrors == 99);
}

Test(lengths, scatter_can_be_asked_for_one_queue_and_the_queue_says_so)
{
    uint16_t port = probe_port("win=1,peer=1");
    const struct rte_eth_rxconf scattering = {.offloads = RTE_ETH_RX_OFFLOAD_SCATTER};
    struct rte_eth_rxq_info info;
    struct rte_mbuf *frame;

    start_port_exactly(port, 2, 2, &(struct rte_eth_conf){0});
    cr_assert(rte_eth_dev_rx_queue_stop(port, 0) == 0 &&
              rte_eth_rx_queue_setup(port, 0, 0, SOCKET_ID_ANY, &scattering, pool) == 0 &&
              rte_eth_dev_rx_queue_start(port, 0) == 0);
    assert_crosses(port, port, LONGEST_FRAME);
    send_frame(port, 1, frame_for(port, MBUF_BYTES + 1));
    AWAIT(rte_eth_rx_queue_count(port, 1));
    cr_assert(rte_eth_rx_burst(port, 1, &frame, 1) == 0 && xstat(port, "rx_q1_drops") == 1);
    for (int queue = 0; queue < 2; queue++)
        cr_assert(rte_eth_rx_queue_info_get(port, queue, &info) == 0 &&
                  info.scattered_rx == (queue == 0));
}

Test(lengths, with_scatter_the_configured_mtu_is_the_limit)
{
    static const uint16_t mtus[] = {9000, 576, RTE_ETHER_MTU};
    uint16_t port = probe_port("win=1,peer=1");

    for (size_t i = 0; i < RTE_DIM(mtus); i++) {
        start_port(port, 1, 1, &(struct rte_eth_conf){.rxmode.mtu = mtus[i]});
        assert_limit(port, port, mtus[i] + L2_OVERHEAD);
        cr_assert_eq(rte_eth_dev_stop(port), 0);
    }
}

Test(lengths, an_mtu_that_the_mbufs_cannot_hold_is_logged_with_the_remedy)
{
    uint16_t port = probe_port("win=1,peer=1");
    char *log = NULL;
    size_t length;

    rte_openlog_stream(open_memstream(&log, &length));
    rte_log_set_global_level(RTE_LOG_NOTICE);
    start_port_exactly(port, 1, 1, &(struct rte_eth_conf){.rxmode.mtu = 9000});
    cr_assert_not_null(log);
    assert_contains(log, "drops frames of over 2048 bytes");
    assert_contains(log, "RTE_ETH_RX_OFFLOAD_SCATTER");
}
