/* A cable with one queue each way. */
#include "ether/rig.h"

DRIVER_SUITE(cable);

static void assert_counted(uint16_t from, uint16_t to, uint64_t frames)
{
    struct rte_eth_stats out = stats_of(from), in = stats_of(to);

    cr_assert(out.opackets == frames && in.ipackets == frames && in.ibytes == out.obytes &&
              !in.ierrors && !in.imissed && !out.oerrors);
}

Test(cable, frames_of_any_length_and_shape_cross_and_are_counted)
{
    uint16_t from = open_port("win=1,peer=2"), to = open_port("win=2,peer=1");

    transfer_numbered(from, to, 10000);
    assert_counted(from, to, 10000);
    cr_assert(rte_eth_stats_reset(to) == 0 && stats_of(to).ipackets == 0);
}

Test(cable, frames_cross_between_hosts_on_a_lossy_wire)
{
    uint16_t from = open_port("win=1,peer=2:1,%s", on_host(1));
    uint16_t to = open_port("win=1,peer=1:1,%s", on_host(2));

    transfer_numbered(from, to, 3000);
    assert_counted(from, to, 3000);
}

Test(cable, a_loopback_returns_what_it_is_given)
{
    uint16_t port = open_port("win=1,peer=1");

    transfer_numbered(port, port, 2000);
}

Test(cable, it_pushes_back_until_its_peer_comes_and_delivers_after_it_has_left)
{
    uint16_t port = open_port("win=1,peer=2");

    for (int round = 0; round < 3; round++) {
        cr_assert_eq(numbered_send(pool, port, 0, 1), 0);
        uint16_t peer = open_port("win=2,peer=1");

        transfer_numbered(port, peer, 100);
        AWAIT(is_up(peer));
        cr_assert_eq(numbered_send(pool, peer, 0, 10), 10);
        remove_port(peer);
        AWAIT(xstat(port, "peer_departures") == round + 1U);
        cr_assert_eq(receive_numbered(port, 0, 32), 10);
    }
}

Test(cable, the_last_frames_of_many_peers_wait_in_order_and_past_a_limit_are_counted)
{
    enum {
        PEERS = 70,
        KEPT = 64
    };
    uint16_t port = open_port("win=1,peer=2");
    unsigned received = 2 * (PEERS - KEPT);

    for (unsigned round = 0; round < PEERS; round++) {
        uint16_t peer = open_port("win=2,peer=1");

        AWAIT(is_up(peer));
        cr_assert_eq(numbered_send(pool, peer, 2 * round, 2), 2);
        remove_port(peer);
    }
    AWAIT(stats_of(port).imissed == received);
    UNTIL (received == 2 * PEERS)
        received += receive_numbered(port, received, 32);
    cr_assert_eq(xstat(port, "rx_abandoned_drops"), 2 * (PEERS - KEPT));
}

Test(cable, frames_wait_while_the_receiver_is_stopped_or_out_of_mbufs)
{
    static struct rte_mbuf *held[MBUFS];
    uint16_t from = open_port("win=1,peer=2"), to = open_port("win=2,peer=1");
    unsigned received = 0;

    AWAIT(is_up(from) && is_up(to));
    unsigned sent = numbered_send(pool, from, 0, 200);

    cr_assert(sent > 20 && rte_eth_dev_stop(to) == 0 && rte_eth_dev_start(to) == 0 &&
              rte_pktmbuf_alloc_bulk(pool, held, MBUFS) == 0);
    AWAIT(rte_eth_rx_queue_count(to, 0) == (int)sent);
    for (unsigned freed = 0; received < sent; received += receive_numbered(to, received, 32)) {
        cr_assert_lt(freed, MBUFS);
        rte_pktmbuf_free(held[freed++]);
    }
    cr_assert(stats_of(to).rx_nombuf > 0 && !stats_of(to).ierrors);
}

Test(cable, a_shared_mbuf_keeps_its_other_reference_and_an_empty_one_is_counted)
{
    uint16_t port = open_port("win=1,peer=1");
    struct rte_mbuf *frames[] = {rte_pktmbuf_alloc(pool), rte_pktmbuf_alloc(pool)};
    struct rte_mbuf *shared = frames[1];

    rte_pktmbuf_append(shared, 60);
    rte_mbuf_refcnt_update(shared, 1);
    AWAIT(is_up(port));
    cr_assert_eq(rte_eth_tx_burst(port, 0, frames, 2), 2);
    cr_assert(rte_mbuf_refcnt_read(shared) == 1 && rte_mempool_avail_count(pool) == MBUFS - 1);
    cr_assert(stats_of(port).opackets == 1 && stats_of(port).oerrors == 1);
    cr_assert_eq(xstat(port, "tx_bad_length_errors"), 1);
}

/* Sends a frame through a loopback, and says whether it came back. A VLAN of 0 means no tag. */
static bool is_accepted(uint16_t port, struct rte_ether_addr to, uint16_t vlan)
{
    struct rte_mbuf *frame =
        frame_of(pool, &(struct rte_ether_hdr){.dst_addr = to}, RTE_ETHER_HDR_LEN, MBUF_BYTES);

    frame->ol_flags = vlan ? RTE_MBUF_F_TX_VLAN : 0;
    frame->vlan_tci = vlan;
    send_frame(port, 0, frame);
    AWAIT(rte_eth_rx_queue_count(port, 0));
    return rte_eth_rx_burst(port, 0, &frame, 1);
}

Test(cable, it_takes_every_frame_until_the_program_asks_for_a_filter)
{
    const struct rte_ether_addr other = {{2, 9, 9, 9, 9, 9}}, group = {{1, 0, 0x5E, 0, 0, 7}};
    uint16_t port = open_port("win=1,peer=1");
    struct rte_ether_addr own;

    cr_assert(rte_eth_macaddr_get(port, &own) == 0 &&
              rte_eth_dev_set_ptypes(port, RTE_PTYPE_UNKNOWN, NULL, 0) == 0);
    cr_assert(rte_eth_promiscuous_get(port) && is_accepted(port, other, 7));
    cr_assert_eq(rte_eth_promiscuous_disable(port), 0);
    cr_assert(!is_accepted(port, other, 0) && is_accepted(port, own, 7) &&
              is_accepted(port, group, 0));
    cr_assert(rte_eth_allmulticast_disable(port) == 0 && !is_accepted(port, group, 0));

    cr_assert(rte_eth_promiscuous_enable(port) == 0 &&
              rte_eth_dev_set_vlan_offload(port, RTE_ETH_VLAN_FILTER_OFFLOAD) == 0 &&
              rte_eth_dev_vlan_filter(port, 7, 1) == 0);
    cr_assert(is_accepted(port, other, 7) && is_accepted(port, other, 0) &&
              !is_accepted(port, other, 8));
    cr_assert(xstat(port, "rx_unicast_filter_drops") == 1 &&
              xstat(port, "rx_multicast_filter_drops") == 1 &&
              xstat(port, "rx_vlan_filter_drops") == 1);
}

Test(cable, frames_that_are_filtered_out_do_not_hide_those_behind_them_from_a_burst)
{
    uint16_t port = open_port("win=1,peer=1");
    struct rte_ether_hdr header = {0};
    struct rte_mbuf *frame;

    cr_assert_eq(rte_eth_promiscuous_disable(port), 0);
    for (int i = 0; i < 100; i++)
        send_frame(port, 0, frame_of(pool, &header, sizeof header, MBUF_BYTES));
    cr_assert_eq(rte_eth_macaddr_get(port, &header.dst_addr), 0);
    send_frame(port, 0, frame_of(pool, &header, sizeof header, MBUF_BYTES));
    AWAIT(rte_eth_rx_queue_count(port, 0) == 101);
    cr_assert_eq(rte_eth_rx_burst(port, 0, &frame, 1), 1);
    assert_frame(frame, &header, sizeof header);
}

Test(cable, a_mode_that_it_does_not_have_is_refused)
{
    uint16_t port = probe_port("win=1,peer=2");

    cr_assert_eq(rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){.lpbk_mode = 1}),
                 -EINVAL);
    assert_contains(shfi_why(), "for a loopback");
    cr_assert_eq(rte_eth_dev_configure(port, 1, 1,
                                       &(struct rte_eth_conf){.txmode.mq_mode = RTE_ETH_MQ_TX_DCB}),
                 -EINVAL);
}

Test(cable, a_wrong_argument_names_itself_and_lists_the_right_ones)
{
    static const char *const cases[][2] = {{"win=1", "as in win=1,peer=2"},
                                           {"win=1,peer=2,switch=1", "either 'peer' or 'switch'"},
                                           {"win=512,peer=1", "'win=512'"},
                                           {"win=1,win=2,peer=1", "'win' is given twice"},
                                           {"win=1,peer=2:", "'peer=2:'"},
                                           {"win=1,peer=2,speed=9", "'speed=9'"},
                                           {"win=1,peer=2,zero-copy=2", "'zero-copy=2'"},
                                           {"win=1,peer=2,ageing=5", "'ageing' is only"},
                                           {"win=1,switch=1,ageing=0", "'ageing=0'"},
                                           {"win=1,switch", "switch"},
                                           {"win=1,peer=2,mac=ff:ff:ff:ff:ff:ff", "'mac=ff"}};

    for (size_t i = 0; i < RTE_DIM(cases); i++) {
        cr_assert_neq(rte_vdev_init("net_shfi0", cases[i][0]), 0);
        assert_contains(shfi_why(), cases[i][1]);
        assert_contains(shfi_why(), "zero-copy=<0|1>");
    }
    cr_assert_neq(rte_vdev_init("net_shfi0", "win=1,peer=3:2"), 0);
    assert_contains(shfi_why(), "config=FILE");
    cr_assert_eq(rte_eth_dev_count_avail(), 0);
}
