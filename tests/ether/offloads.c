/* Checksums, VLAN tags and packet types. */
#include <rte_net.h>
#include <rte_vxlan.h>

#include "ether/sample.h"

DRIVER_SUITE(offloads);

enum {
    SAMPLES = 600
};

static struct sample sample, sent;

static uint16_t open_loopback(uint64_t rx_offloads)
{
    uint16_t port = probe_port("win=1,peer=1");
    struct rte_eth_dev_info info;

    cr_assert_eq(rte_eth_dev_info_get(port, &info), 0);
    start_port(port, 1, 1,
               &(struct rte_eth_conf){.rxmode.offloads = rx_offloads,
                                      .txmode.offloads = info.tx_offload_capa});
    return port;
}

/* A segment size for frame `number`. Some are odd, and some split the headers. */
static size_t segment_for(uint64_t number)
{
    return number % 3 ? MBUF_BYTES : 21 + number % 40;
}

static struct rte_mbuf *loop_back(uint16_t port, struct rte_mbuf *frame)
{
    send_frame(port, 0, frame);
    return receive_frame(port, 0);
}

Test(offloads, checksums_are_filled_in_and_a_shared_mbuf_is_not_touched)
{
    uint16_t port = open_loopback(0);

    for (uint64_t number = 0; number < SAMPLES; number++) {
        sample_choose(&sample, number);
        sent = sample;
        sent.bytes[sent.checksum] ^= number;
        if (!sent.is_ipv6)
            sent.bytes[sent.l3 + offsetof(struct rte_ipv4_hdr, hdr_checksum)] ^= number;
        struct rte_mbuf *frame = sample_frame(&sent, segment_for(number));

        frame->l2_len = sent.l3;
        frame->l3_len = sent.l4 - sent.l3;
        frame->ol_flags =
            (sent.is_ipv6 ? RTE_MBUF_F_TX_IPV6 : RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM) |
            (sent.protocol == IPPROTO_UDP ? RTE_MBUF_F_TX_UDP_CKSUM : RTE_MBUF_F_TX_TCP_CKSUM);
        rte_pktmbuf_refcnt_update(frame, 1);
        assert_frame(loop_back(port, frame), sample.bytes, sample.length);
        assert_frame(frame, sent.bytes, sent.length);
    }
    cr_assert_eq(rte_mempool_avail_count(pool), MBUFS);
}

Test(offloads, a_frame_without_the_headers_that_its_flags_need_is_consumed_and_counted)
{
    static const unsigned cases[][3] = {
        {14, 0, 60}, {14, 20, 30}, {127, 511, 200}, {14, 20, 50}, {0, 20, 10}};
    uint16_t port = open_loopback(0);

    sample_make(&sample, 1, false, IPPROTO_UDP, 0, 200);
    for (size_t i = 0; i < RTE_DIM(cases); i++) {
        struct rte_mbuf *frame = frame_of(pool, sample.bytes, cases[i][2], MBUF_BYTES);

        frame->l2_len = cases[i][0];
        frame->l3_len = cases[i][1];
        frame->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
        send_frame(port, 0, frame);
    }
    cr_assert(xstat(port, "tx_bad_offload_errors") == RTE_DIM(cases) && !stats_of(port).opackets);
    cr_assert_eq(rte_mempool_avail_count(pool), MBUFS);
}

Test(offloads, a_request_that_cannot_be_met_is_counted_and_nothing_wrong_is_sent)
{
    static const uint64_t requests[] = {RTE_MBUF_F_TX_TCP_SEG,        RTE_MBUF_F_TX_UDP_SEG,
                                        RTE_MBUF_F_TX_OUTER_IP_CKSUM, RTE_MBUF_F_TX_OUTER_UDP_CKSUM,
                                        RTE_MBUF_F_TX_MACSEC,         RTE_MBUF_F_TX_SEC_OFFLOAD,
                                        RTE_MBUF_F_TX_SCTP_CKSUM,     RTE_MBUF_F_TX_IP_CKSUM};
    uint16_t port = open_loopback(0);

    sample_make(&sample, 1, true, IPPROTO_TCP, 0, 200);
    for (size_t i = 0; i < RTE_DIM(requests); i++) {
        struct rte_mbuf *frame = sample_frame(&sample, MBUF_BYTES);

        frame->l2_len = sample.l3;
        frame->l3_len = sample.l4 - sample.l3;
        frame->ol_flags = RTE_MBUF_F_TX_IPV6 | requests[i];
        send_frame(port, 0, frame);
    }
    cr_assert_eq(xstat(port, "tx_bad_offload_errors"), RTE_DIM(requests));
    cr_assert_eq(stats_of(port).opackets, 0);
}

Test(offloads, checksums_inside_a_tunnel_are_found_behind_its_outer_headers)
{
    enum {
        VXLAN_BYTES = RTE_ETHER_HDR_LEN + sizeof(struct rte_ipv4_hdr) + RTE_ETHER_VXLAN_HLEN
    };
    uint16_t port = open_loopback(0);

    sample_make(&sample, 1, false, IPPROTO_TCP, 0, 200);
    sample_make(&sent, 2, false, IPPROTO_UDP, 0, sizeof(struct rte_vxlan_hdr) + sample.length);
    memcpy(sent.bytes + VXLAN_BYTES, sample.bytes, sample.length);
    struct rte_mbuf *frame = sample_frame(&sent, MBUF_BYTES);

    *rte_pktmbuf_mtod_offset(frame, uint8_t *, VXLAN_BYTES + sample.checksum) ^= 1;
    frame->tx_offload = rte_mbuf_tx_offload(RTE_ETHER_VXLAN_HLEN + sample.l3, sample.l4 - sample.l3,
                                            0, 0, sent.l4 - sent.l3, sent.l3, 0);
    frame->ol_flags = RTE_MBUF_F_TX_TUNNEL_VXLAN | RTE_MBUF_F_TX_OUTER_IPV4 | RTE_MBUF_F_TX_IPV4 |
                      RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_TCP_CKSUM;
    assert_frame(loop_back(port, frame), sent.bytes, sent.length);
}

Test(offloads, received_checksums_are_verified)
{
    const uint64_t checksum_flags = RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_L4_CKSUM_MASK;
    uint16_t port = open_loopback(RTE_ETH_RX_OFFLOAD_CHECKSUM);
    uint64_t damaged = 0;

    for (uint64_t number = 0; number < SAMPLES; number++) {
        sample_choose(&sample, number);
        bool bad_ip = number % 4 == 1 && !sample.is_ipv6, bad_transport = number % 4 == 2;

        sample.bytes[sample.l3 + offsetof(struct rte_ipv4_hdr, time_to_live)] ^= bad_ip;
        sample.bytes[sample.length - 1] ^= bad_transport;
        damaged += bad_ip || bad_transport;
        sample.length += number % 7; /* padding, which no checksum covers */
        struct rte_mbuf *frame = loop_back(port, sample_frame(&sample, MBUF_BYTES));

        cr_assert_eq(
            frame->ol_flags & checksum_flags,
            (sample.is_ipv6 ? 0
             : bad_ip       ? RTE_MBUF_F_RX_IP_CKSUM_BAD
                            : RTE_MBUF_F_RX_IP_CKSUM_GOOD) |
                (bad_transport ? RTE_MBUF_F_RX_L4_CKSUM_BAD : RTE_MBUF_F_RX_L4_CKSUM_GOOD));
        assert_frame(frame, sample.bytes, sample.length);
    }
    cr_assert_eq(xstat(port, "rx_bad_checksum_packets"), damaged);
}

Test(offloads, tags_that_are_stripped_and_inserted_again_give_the_same_frame)
{
    uint16_t port = open_loopback(0);

    for (uint64_t number = 0; number < 60; number++) {
        sample_make(&sample, number, number % 2, IPPROTO_UDP, 1 + number % 2, number * 150);
        cr_assert_eq(rte_eth_dev_set_vlan_offload(port, RTE_ETH_VLAN_STRIP_OFFLOAD |
                                                            RTE_ETH_QINQ_STRIP_OFFLOAD),
                     0);
        struct rte_mbuf *frame = loop_back(port, sample_frame(&sample, segment_for(number)));

        cr_assert_eq(frame->pkt_len, sample.length - sample.tags * RTE_VLAN_HLEN);
        cr_assert(frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED &&
                  frame->vlan_tci == 99 + sample.tags);
        cr_assert(sample.tags == 1 ||
                  (frame->ol_flags & RTE_MBUF_F_RX_QINQ_STRIPPED && frame->vlan_tci_outer == 100));
        cr_assert_eq(rte_eth_dev_set_vlan_offload(port, 0), 0);
        frame->ol_flags =
            sample.tags == 1 ? RTE_MBUF_F_TX_VLAN : RTE_MBUF_F_TX_VLAN | RTE_MBUF_F_TX_QINQ;
        assert_frame(loop_back(port, frame), sample.bytes, sample.length);
    }
    cr_assert_eq(stats_of(port).ibytes, stats_of(port).obytes);
}

Test(offloads, of_two_tags_only_those_that_were_asked_for_are_stripped)
{
    enum {
        OUTER = 2 * RTE_ETHER_ADDR_LEN,
        INNER = OUTER + RTE_VLAN_HLEN,
    };
    static const struct {
        int asked;
        size_t cut_at;
        size_t cut_bytes;
        uint64_t flags;
    } cases[] = {
        {RTE_ETH_VLAN_STRIP_OFFLOAD, 0, 0, 0}, /* the outer tag is not 802.1Q's */
        {RTE_ETH_VLAN_STRIP_OFFLOAD | RTE_ETH_VLAN_EXTEND_OFFLOAD, INNER, RTE_VLAN_HLEN,
         RTE_MBUF_F_RX_QINQ | RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED},
        {RTE_ETH_QINQ_STRIP_OFFLOAD, OUTER, RTE_VLAN_HLEN,
         RTE_MBUF_F_RX_QINQ | RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_QINQ_STRIPPED},
    };
    uint16_t port = open_loopback(0);

    sample_make(&sample, 1, false, IPPROTO_UDP, 2, 100);
    for (size_t i = 0; i < RTE_DIM(cases); i++) {
        const size_t at = cases[i].cut_at, length = sample.length - cases[i].cut_bytes;

        cr_assert_eq(rte_eth_dev_set_vlan_offload(port, cases[i].asked), 0);
        struct rte_mbuf *frame = loop_back(port, sample_frame(&sample, MBUF_BYTES));

        cr_assert_eq(frame->ol_flags, cases[i].flags);
        cr_assert(!cases[i].flags || (frame->vlan_tci_outer == 100 && frame->vlan_tci == 101));
        sent = sample;
        memcpy(sent.bytes + at, sample.bytes + at + cases[i].cut_bytes, length - at);
        assert_frame(frame, sent.bytes, length);
    }
}

Test(offloads, in_extended_mode_the_vlan_filter_checks_the_inner_tag)
{
    uint16_t port = open_loopback(RTE_ETH_RX_OFFLOAD_VLAN_FILTER | RTE_ETH_RX_OFFLOAD_VLAN_EXTEND);

    cr_assert_eq(rte_eth_dev_vlan_filter(port, 101, 1), 0);
    for (unsigned tags = 1; tags <= 2; tags++) {
        sample_make(&sample, 1, false, IPPROTO_UDP, tags, 100);
        send_frame(port, 0, sample_frame(&sample, MBUF_BYTES));
    }
    assert_frame(receive_frame(port, 0), sample.bytes, sample.length);
    cr_assert_eq(xstat(port, "rx_vlan_filter_drops"), 1);
}

Test(offloads, packet_types_agree_with_dpdks_parser_and_can_be_turned_off)
{
    uint16_t port = open_loopback(0);

    for (uint64_t number = 0; number < SAMPLES; number++) {
        sample_choose(&sample, number);
        if (number % 7 == 0 && !sample.is_ipv6)
            sample.bytes[sample.l3 + offsetof(struct rte_ipv4_hdr, fragment_offset) + 1] = 1;
        struct rte_mbuf *frame = loop_back(port, sample_frame(&sample, MBUF_BYTES));

        cr_assert_eq(frame->packet_type,
                     rte_net_get_ptype(frame, NULL,
                                       RTE_PTYPE_L2_MASK | RTE_PTYPE_L3_MASK | RTE_PTYPE_L4_MASK));
        rte_pktmbuf_free(frame);
    }
    cr_assert_eq(rte_eth_dev_set_ptypes(port, RTE_PTYPE_UNKNOWN, NULL, 0), 0);
    cr_assert_eq(loop_back(port, sample_frame(&sample, MBUF_BYTES))->packet_type,
                 RTE_PTYPE_UNKNOWN);
}

Test(offloads, frames_with_damaged_headers_arrive_as_they_were_sent)
{
    uint16_t port = probe_port("win=1,peer=1");
    uint64_t seed = 1;

    start_port(
        port, 1, 1,
        &(struct rte_eth_conf){
            .rxmode = {.mq_mode = RTE_ETH_MQ_RX_RSS, .offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM},
            .rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP});
    for (uint64_t number = 0; number < 20000; number++) {
        sample_make(&sample, number, number % 2, number % 3 ? IPPROTO_TCP : 0, number / 2 % 3, 300);
        sample.bytes[sample.l3 + random_below(&seed, 48)] = random_next(&seed) % 64;
        sample.length = 1 + random_below(&seed, sample.length);
        assert_frame(loop_back(port, sample_frame(&sample, segment_for(number))), sample.bytes,
                     sample.length);
    }
    cr_assert_eq(stats_of(port).ipackets, 20000);
}
