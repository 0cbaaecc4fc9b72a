/* The learning switch. */
#include "ether/rig.h"

DRIVER_SUITE(switch);

enum {
    PORTS = 3,
    FRAME = 60,
    MARK = 14 /* the offset of a byte by which tests tell frames apart */
};

static const struct rte_ether_addr broadcast = {{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF}};
static const struct rte_ether_addr group = {{0x01, 0x00, 0x5E, 0, 0, 7}};
static const struct rte_ether_addr guest = {{0x02, 9, 9, 9, 9, 9}};
static uint16_t ports[PORTS];

static struct rte_ether_addr address_of_port(int index)
{
    struct rte_ether_addr address;

    cr_assert_eq(rte_eth_macaddr_get(ports[index], &address), 0);
    return address;
}

static struct rte_mbuf *frame_between(struct rte_ether_addr from, struct rte_ether_addr to,
                                      uint8_t mark, size_t length)
{
    uint8_t bytes[1500] = {[MARK] = mark};

    memcpy(bytes, &(struct rte_ether_hdr){.dst_addr = to, .src_addr = from}, RTE_ETHER_HDR_LEN);
    return frame_of(pool, bytes, length, MBUF_BYTES);
}

static uint8_t next_mark(int index)
{
    struct rte_mbuf *frame = receive_frame(ports[index], 0);
    uint8_t mark = rte_pktmbuf_mtod(frame, uint8_t *)[MARK];

    rte_pktmbuf_free(frame);
    return mark;
}

/*
 * Sends the frame, and returns a bit for each port that received it. A broadcast follows it, so a
 * port that sees the broadcast first is known not to have received the frame.
 */
static unsigned receivers_of(int sender, struct rte_mbuf *frame)
{
    unsigned reached = 0;

    send_frame(ports[sender], 0, frame);
    send_frame(ports[sender], 0, frame_between(address_of_port(sender), broadcast, 'b', FRAME));
    for (int index = 0; index < PORTS; index++) {
        while (index != sender && next_mark(index) != 'b') {
            cr_assert(!(reached & 1U << index), "a frame came twice");
            reached |= 1U << index;
        }
    }
    return reached;
}

static unsigned receivers_for(int sender, struct rte_ether_addr to)
{
    return receivers_of(sender, frame_between(address_of_port(sender), to, 0, FRAME));
}

/* Waits until a broadcast from each port reaches all the others, and none is still in flight. */
static void await_all_connected(void)
{
    for (int sender = 0; sender < PORTS; sender++) {
        for (int index = 0; index < PORTS; index++) {
            uint8_t mark = 0;

            UNTIL (index == sender || mark == 1 + sender) {
                send_frame(ports[sender], 0,
                           frame_between(address_of_port(sender), broadcast, 1 + sender, FRAME));
                usleep(2000);
                while (mark != 1 + sender && rte_eth_rx_queue_count(ports[index], 0))
                    mark = next_mark(index);
            }
        }
        send_frame(ports[sender], 0, frame_between(address_of_port(sender), broadcast, 'e', FRAME));
        for (int index = 0; index < PORTS; index++) {
            while (index != sender && next_mark(index) != 'e')
                ;
        }
    }
    for (int index = 0; index < PORTS; index++)
        cr_assert_eq(rte_eth_xstats_reset(ports[index]), 0);
}

static void open_switch(const char *arguments)
{
    for (int index = 0; index < PORTS; index++)
        ports[index] = open_port("win=%d,switch=1%s", 1 + index, arguments);
    await_all_connected();
}

static void set_promiscuous(void)
{
    for (int index = 0; index < PORTS; index++)
        cr_assert_eq(rte_eth_promiscuous_enable(ports[index]), 0);
}

static void assert_it_learns(void)
{
    set_promiscuous();
    cr_assert_eq(receivers_for(0, address_of_port(1)), 2);
    cr_assert_eq(receivers_for(1, broadcast), 1 | 4);
    cr_assert_eq(receivers_for(0, guest), 2 | 4);
    cr_assert_eq(receivers_of(2, frame_between(guest, broadcast, 0, FRAME)), 1 | 2);
    cr_assert_eq(receivers_for(0, guest), 4);
    cr_assert_eq(receivers_of(1, frame_between(guest, address_of_port(0), 0, FRAME)), 1);
    cr_assert_eq(receivers_for(0, guest), 2, "the guest has moved");
}

Test(switch, it_floods_what_it_does_not_know_and_learns_from_what_it_receives)
{
    open_switch("");
    assert_it_learns();
}

Test(switch, it_spans_hosts)
{
    ports[0] = open_port("win=7,switch=1,%s", on_host(1));
    ports[1] = open_port("win=511,switch=1,%s", on_host(1));
    ports[2] = open_port("win=7,switch=1,%s", on_host(3));
    await_all_connected();
    assert_it_learns();

    remove_port(ports[2]); /* and its hub with it */
    ports[2] = open_port("win=0,switch=1,%s", on_host(3));
    await_all_connected();
    cr_assert_eq(receivers_for(2, address_of_port(1)), 2);
}

Test(switch, a_silent_address_ages_out_but_a_ports_own_does_not)
{
    open_switch(",ageing=0.1");
    set_promiscuous();
    UNTIL (receivers_for(0, guest) == 4)
        receivers_of(2, frame_between(guest, broadcast, 0, FRAME));
    AWAIT(receivers_for(0, guest) == (2 | 4));
    cr_assert_eq(receivers_for(0, address_of_port(1)), 2);
}

Test(switch, filters_choose_what_a_port_takes_and_count_the_rest)
{
    struct rte_ether_addr address = guest, groups[] = {group};

    open_switch("");
    cr_assert(receivers_for(0, guest) == 0 && receivers_for(0, group) == 0);
    cr_assert(xstat(ports[1], "rx_unicast_filter_drops") == 1 &&
              xstat(ports[1], "rx_multicast_filter_drops") == 1);
    cr_assert(stats_of(ports[1]).ipackets == 2 && stats_of(ports[1]).ibytes == 2 * FRAME);

    cr_assert(rte_eth_dev_mac_addr_add(ports[1], &address, 0) == 0 &&
              rte_eth_dev_set_mc_addr_list(ports[2], groups, 1) == 0);
    cr_assert(receivers_for(0, guest) == 2 && receivers_for(0, group) == 4);
    cr_assert(rte_eth_dev_mac_addr_remove(ports[1], &address) == 0 &&
              rte_eth_dev_set_mc_addr_list(ports[2], NULL, 0) == 0 &&
              rte_eth_allmulticast_enable(ports[1]) == 0);
    cr_assert(receivers_for(0, guest) == 0 && receivers_for(0, group) == 2);
    cr_assert_eq(rte_eth_dev_set_mc_addr_list(ports[2], &address, 1), -EINVAL);

    cr_assert_eq(rte_eth_dev_default_mac_addr_set(ports[2], &address), 0);
    AWAIT(receivers_for(0, guest) == 4);
}

Test(switch, a_vlan_filter_lets_only_its_vlans_in)
{
    open_switch("");
    for (int index = 1; index < PORTS; index++)
        cr_assert(rte_eth_dev_set_vlan_offload(ports[index], RTE_ETH_VLAN_FILTER_OFFLOAD |
                                                                 RTE_ETH_VLAN_STRIP_OFFLOAD) == 0 &&
                  rte_eth_dev_vlan_filter(ports[index], 4093 + index, 1) == 0);
    struct rte_mbuf *frame = frame_between(guest, broadcast, 0, FRAME);

    frame->ol_flags = RTE_MBUF_F_TX_VLAN;
    frame->vlan_tci = 4095;
    cr_assert(receivers_of(0, frame) == 4 && xstat(ports[1], "rx_vlan_filter_drops") == 1);
}

static uint64_t drain(uint16_t port)
{
    struct rte_mbuf *frames[64];

    rte_pktmbuf_free_bulk(frames, rte_eth_rx_burst(port, 0, frames, RTE_DIM(frames)));
    return stats_of(port).ipackets;
}

/* Sends `count` frames from port 0 to each of ports 1 and 2. Only port 1 receives meanwhile. */
static void send_to_both(unsigned count)
{
    const uint64_t before = drain(ports[1]);

    for (unsigned sent = 0; sent < count; sent++) {
        struct rte_mbuf *frames[] = {frame_between(guest, address_of_port(2), 0, 1500),
                                     frame_between(guest, address_of_port(1), 0, 1500)};

        cr_assert_eq(rte_eth_tx_burst(ports[0], 0, frames, 2), 2);
        AWAIT(drain(ports[1]) == before + sent + 1);
    }
}

static void assert_nobody_is_held_up(void)
{
    send_to_both(2000);
    uint64_t full = xstat(ports[0], "tx_peer_full_drops");

    /* A lane holds up to 700 as descriptors, and as many again as copies. */
    cr_assert(full >= 600 && full < 2000, "%lu were dropped", full);
    AWAIT(stats_of(ports[2]).imissed == full);
    AWAIT(drain(ports[2]) == 2000 - full);

    cr_assert_eq(rte_eth_dev_stop(ports[2]), 0);
    UNTIL (xstat(ports[0], "tx_peer_stopped_drops") >= 100)
        send_to_both(10);
    uint64_t stopped = xstat(ports[0], "tx_peer_stopped_drops");

    remove_port(ports[0]);
    AWAIT(xstat(ports[2], "rx_switch_missed_drops") == full + stopped);
    cr_assert_eq(stats_of(ports[1]).imissed, 0);
}

Test(switch, a_slow_or_stopped_port_holds_up_nobody_and_is_told_what_it_missed)
{
    open_switch("");
    assert_nobody_is_held_up();
}

Test(switch, a_slow_or_stopped_port_holds_up_nobody_by_keeping_zero_copy_mbufs)
{
    open_switch(",zero-copy=1");
    UNTIL (xstat(ports[2], "rx_zero_copy_packets"))
        receivers_of(0, frame_between(guest, address_of_port(2), 0, 1500));
    cr_assert_eq(rte_eth_stats_reset(ports[2]), 0);
    assert_nobody_is_held_up();
}

Test(switch, a_port_alone_is_up_and_counts_what_goes_nowhere)
{
    uint16_t cable = open_port("win=2,peer=1");

    ports[0] = open_port("win=1,switch=1");
    cr_assert(is_up(ports[0]) && !is_up(cable));
    send_frame(ports[0], 0, frame_between(guest, broadcast, 0, FRAME));
    send_frame(ports[0], 0, frame_between(guest, broadcast, 0, RTE_ETHER_HDR_LEN - 1));
    cr_assert(xstat(ports[0], "tx_no_peer_drops") == 1 &&
              xstat(ports[0], "tx_bad_length_errors") == 1);
    cr_assert_eq(xstat(ports[0], "peer_arrivals"), 0);
    remove_port(ports[0]);
    remove_port(cable);
    cr_assert_str_empty(sh("find . -name 'default.*'").out);
}
