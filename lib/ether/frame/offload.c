#include "ether/frame/offload.h"

#include <rte_tcp.h>
#include <rte_udp.h>

/* Checksums. Sums stay in the packet's own byte order, as rte_raw_cksum() returns them. */

static uint16_t cksum_add(uint32_t one, uint32_t other)
{
    return __rte_raw_cksum_reduce(one + other);
}

/* The ones' complement sum of `length` bytes at `offset` in a chain of mbufs. */
static uint16_t cksum_segments(const struct rte_mbuf *segment, uint32_t offset, uint32_t length)
{
    uint16_t sum = 0;

    for (uint32_t done = 0; done < length; segment = segment->next) {
        uint32_t skipped = RTE_MIN(offset, (uint32_t)segment->data_len);
        uint32_t piece = RTE_MIN(segment->data_len - skipped, length - done);
        uint16_t part = rte_raw_cksum(rte_pktmbuf_mtod_offset(segment, void *, skipped), piece);

        sum = cksum_add(sum, done % 2 ? rte_bswap16(part) : part);
        offset -= skipped;
        done += piece;
    }
    return sum;
}

static size_t checksum_offset(int protocol)
{
    return protocol == IPPROTO_UDP ? offsetof(struct rte_udp_hdr, dgram_cksum)
                                   : offsetof(struct rte_tcp_hdr, cksum);
}

/* Sums the pseudo-header and the transport's bytes. False if they are not all in the frame. */
static bool cksum_transport(const struct rte_mbuf *frame, const struct layers *layers, int protocol,
                            uint16_t *sum)
{
    const uint8_t *ip = layers->bytes + layers->l3;
    bool is_ipv6 = *ip >> 4 == 6;

    if (layers->l4 <
        layers->l3 + (is_ipv6 ? sizeof(struct rte_ipv6_hdr) : sizeof(struct rte_ipv4_hdr)))
        return false;
    uint32_t end =
        layers->l3 + (is_ipv6 ? sizeof(struct rte_ipv6_hdr) +
                                    load_be16(ip + offsetof(struct rte_ipv6_hdr, payload_len))
                              : load_be16(ip + offsetof(struct rte_ipv4_hdr, total_length)));

    if (end > frame->pkt_len || end < layers->l4 + checksum_offset(protocol) + sizeof *sum)
        return false;
    uint32_t pseudo =
        (is_ipv6
             ? rte_raw_cksum(ip + offsetof(struct rte_ipv6_hdr, src_addr), IPV6_ADDRESSES_BYTES)
             : rte_raw_cksum(ip + offsetof(struct rte_ipv4_hdr, src_addr), IPV4_ADDRESSES_BYTES)) +
        rte_cpu_to_be_16(protocol) + rte_cpu_to_be_16(end - layers->l4);

    *sum = cksum_add(pseudo, cksum_segments(frame, layers->l4, end - layers->l4));
    return true;
}

/*
 * Writes a checksum field. `sum` includes whatever the program left in the field, which is taken
 * out again here. `never_zero` is for UDP, where 0 means that there is no checksum.
 */
static void set_checksum(uint8_t *field, uint16_t sum, bool never_zero)
{
    uint16_t checksum;

    memcpy(&checksum, field, sizeof checksum);
    checksum = ~cksum_add(sum, (uint16_t)~checksum);
    checksum = checksum || !never_zero ? checksum : UINT16_MAX;
    memcpy(field, &checksum, sizeof checksum);
}

/* Transmitting. */

static bool fill_checksums(const struct rte_mbuf *frame, struct tx_headers *headers)
{
    uint64_t transport = frame->ol_flags & RTE_MBUF_F_TX_L4_MASK;
    int protocol = transport == RTE_MBUF_F_TX_UDP_CKSUM ? IPPROTO_UDP : IPPROTO_TCP;
    const bool is_tunnel = frame->ol_flags & (RTE_MBUF_F_TX_OUTER_IPV4 | RTE_MBUF_F_TX_OUTER_IPV6);
    const uint32_t l3 = (is_tunnel ? frame->outer_l2_len + frame->outer_l3_len : 0) + frame->l2_len;
    struct layers layers = {.bytes = headers->bytes, .l3 = l3, .l4 = l3 + frame->l3_len};
    uint16_t sum;

    if (frame->l3_len < sizeof(struct rte_ipv4_hdr) || transport == RTE_MBUF_F_TX_SCTP_CKSUM ||
        layers.l4 + (transport ? checksum_offset(protocol) + sizeof sum : 0) > headers->length)
        return false;
    if (frame->ol_flags & RTE_MBUF_F_TX_IP_CKSUM) {
        uint8_t *ip = headers->bytes + layers.l3;

        if (*ip >> 4 != 4)
            return false;
        set_checksum(ip + offsetof(struct rte_ipv4_hdr, hdr_checksum),
                     rte_raw_cksum(ip, frame->l3_len), false);
    }
    if (!transport)
        return true;
    if (!cksum_transport(frame, &layers, protocol, &sum))
        return false;
    set_checksum(headers->bytes + layers.l4 + checksum_offset(protocol), sum,
                 protocol == IPPROTO_UDP);
    return true;
}

static void insert_tag(struct tx_headers *headers, uint16_t type, uint16_t control)
{
    const rte_be16_t tag[] = {rte_cpu_to_be_16(type), rte_cpu_to_be_16(control)};
    uint8_t *at = headers->bytes + ETHER_ADDRESSES_BYTES;

    memmove(at + sizeof tag, at, headers->length - ETHER_ADDRESSES_BYTES);
    memcpy(at, tag, sizeof tag);
    headers->length += sizeof tag;
}

bool offload_transmit(const struct rte_mbuf *frame, struct tx_headers *headers)
{
    headers->length = headers->replaces = RTE_MIN(frame->pkt_len, (uint32_t)HEADERS_MAX_BYTES);
    const void *first_bytes = rte_pktmbuf_read(frame, 0, headers->length, headers->bytes);

    if (first_bytes != headers->bytes)
        memcpy(headers->bytes, first_bytes, headers->length);
    if (headers->length < RTE_ETHER_HDR_LEN || frame->ol_flags & OFFLOAD_TX_REFUSED_FLAGS ||
        (frame->ol_flags & (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK) &&
         !fill_checksums(frame, headers)))
        return false;
    if (frame->ol_flags & (RTE_MBUF_F_TX_VLAN | RTE_MBUF_F_TX_QINQ))
        insert_tag(headers, RTE_ETHER_TYPE_VLAN, frame->vlan_tci);
    if (frame->ol_flags & RTE_MBUF_F_TX_QINQ)
        insert_tag(headers, RTE_ETHER_TYPE_QINQ, frame->vlan_tci_outer);
    return true;
}

/* Receiving. */

/* Removes `length` bytes that begin `offset` bytes into the frame. */
static void remove_bytes(struct rte_mbuf *frame, size_t offset, uint16_t length)
{
    const uint8_t *start = rte_pktmbuf_mtod(frame, const uint8_t *);

    memmove(rte_pktmbuf_adj(frame, length), start, offset);
}

/*
 * Moves VLAN tags from the frame into its mbuf's fields. VLAN stripping removes only an 802.1Q tag,
 * since the mbuf has no way to record that the tag was of another type.
 */
static void strip_tags(struct rte_mbuf *frame, uint64_t offloads)
{
    const uint8_t *tag = rte_pktmbuf_mtod_offset(frame, const uint8_t *, ETHER_ADDRESSES_BYTES);
    const unsigned tags = count_vlan_tags(frame);
    size_t offset = ETHER_ADDRESSES_BYTES;

    if (tags == 2 && offloads & (RTE_ETH_RX_OFFLOAD_QINQ_STRIP | RTE_ETH_RX_OFFLOAD_VLAN_EXTEND)) {
        frame->vlan_tci_outer = load_be16(tag + RTE_ETHER_TYPE_LEN);
        tag += RTE_VLAN_HLEN;
        frame->vlan_tci = load_be16(tag + RTE_ETHER_TYPE_LEN);
        frame->ol_flags |= RTE_MBUF_F_RX_QINQ | RTE_MBUF_F_RX_VLAN;
        if (offloads & RTE_ETH_RX_OFFLOAD_QINQ_STRIP) {
            frame->ol_flags |= RTE_MBUF_F_RX_QINQ_STRIPPED;
            remove_bytes(frame, offset, RTE_VLAN_HLEN);
        } else {
            offset += RTE_VLAN_HLEN;
        }
    }
    if (tags && offloads & RTE_ETH_RX_OFFLOAD_VLAN_STRIP && load_be16(tag) == RTE_ETHER_TYPE_VLAN) {
        frame->vlan_tci = load_be16(tag + RTE_ETHER_TYPE_LEN);
        frame->ol_flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
        remove_bytes(frame, offset, RTE_VLAN_HLEN);
    }
}

static uint64_t verify_transport(const struct rte_mbuf *frame, const struct layers *layers,
                                 int protocol)
{
    const size_t field = layers->l4 + checksum_offset(protocol);
    uint16_t sum;

    /* An extension header may change the pseudo-header. */
    if ((layers->type & RTE_PTYPE_L3_MASK) == RTE_PTYPE_L3_IPV6_EXT)
        return RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN;
    if (protocol == IPPROTO_UDP && RTE_ETH_IS_IPV4_HDR(layers->type) &&
        field + sizeof sum <= layers->length && !load_be16(layers->bytes + field))
        return RTE_MBUF_F_RX_L4_CKSUM_GOOD; /* UDP in IPv4 may omit its checksum */
    return cksum_transport(frame, layers, protocol, &sum) && sum == UINT16_MAX
               ? RTE_MBUF_F_RX_L4_CKSUM_GOOD
               : RTE_MBUF_F_RX_L4_CKSUM_BAD;
}

static uint64_t verify_checksums(const struct rte_mbuf *frame, const struct layers *layers,
                                 uint64_t offloads)
{
    uint32_t transport = layers->type & RTE_PTYPE_L4_MASK;
    uint64_t flags = 0;

    if (offloads & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM && RTE_ETH_IS_IPV4_HDR(layers->type))
        flags = rte_raw_cksum(layers->bytes + layers->l3, layers->l4 - layers->l3) == UINT16_MAX
                    ? RTE_MBUF_F_RX_IP_CKSUM_GOOD
                    : RTE_MBUF_F_RX_IP_CKSUM_BAD;
    if (offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM && transport == RTE_PTYPE_L4_UDP)
        flags |= verify_transport(frame, layers, IPPROTO_UDP);
    if (offloads & RTE_ETH_RX_OFFLOAD_TCP_CKSUM && transport == RTE_PTYPE_L4_TCP)
        flags |= verify_transport(frame, layers, IPPROTO_TCP);
    return flags;
}

unsigned offload_receive(struct rte_mbuf **frames, unsigned count, uint64_t offloads,
                         bool set_ptypes)
{
    uint8_t spare[HEADERS_MAX_BYTES];
    unsigned bad = 0;

    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *frame = frames[i];

        if (offloads & (RTE_ETH_RX_OFFLOAD_VLAN_STRIP | RTE_ETH_RX_OFFLOAD_QINQ_STRIP))
            strip_tags(frame, offloads);
        struct layers layers = layers_of(frame, spare);

        frame->packet_type = set_ptypes ? layers.type : RTE_PTYPE_UNKNOWN;
        if (offloads & RTE_ETH_RX_OFFLOAD_CHECKSUM) {
            frame->ol_flags |= verify_checksums(frame, &layers, offloads);
            bad += !!(frame->ol_flags & (RTE_MBUF_F_RX_IP_CKSUM_BAD | RTE_MBUF_F_RX_L4_CKSUM_BAD));
        }
    }
    return bad;
}
