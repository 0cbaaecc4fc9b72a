/* Parses a frame's headers, to find its packet type and where its IP and transport headers are. */
#pragma once

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_mbuf.h>

enum {
    HEADERS_MAX_BYTES = 256, /* the parser looks no deeper into a frame than this */
    ETHER_ADDRESSES_BYTES = 2 * RTE_ETHER_ADDR_LEN,
    IPV4_ADDRESSES_BYTES = 2 * 4,
    IPV6_ADDRESSES_BYTES = 2 * 16,
    PORTS_BYTES = 4, /* the source and destination ports */
};

struct layers {
    const uint8_t *bytes; /* the start of the frame, contiguous */
    uint32_t length;      /* of `bytes` */
    uint32_t type;        /* RTE_PTYPE_*; if it names a transport, the ports are in `bytes` */
    uint32_t l3;          /* the offset of the IP header */
    uint32_t l4;          /* the offset of the transport header */
};

/* Every type that layers_of() gives. */
#define LAYERS_TYPES                                                                               \
    RTE_PTYPE_L2_ETHER, RTE_PTYPE_L2_ETHER_ARP, RTE_PTYPE_L2_ETHER_VLAN, RTE_PTYPE_L2_ETHER_QINQ,  \
        RTE_PTYPE_L3_IPV4, RTE_PTYPE_L3_IPV4_EXT, RTE_PTYPE_L3_IPV6, RTE_PTYPE_L3_IPV6_EXT,        \
        RTE_PTYPE_L4_TCP, RTE_PTYPE_L4_UDP, RTE_PTYPE_L4_SCTP, RTE_PTYPE_L4_ICMP,                  \
        RTE_PTYPE_L4_FRAG, RTE_PTYPE_L4_NONFRAG

/* Reads a big-endian number that may be unaligned. */
static inline uint16_t load_be16(const uint8_t *at)
{
    rte_be16_t value;

    memcpy(&value, at, sizeof value);
    return rte_be_to_cpu_16(value);
}

/* True if the EtherType at `at` is that of an 802.1Q or 802.1ad tag. */
static inline bool is_vlan_tag(const uint8_t *at)
{
    return load_be16(at) == RTE_ETHER_TYPE_VLAN || load_be16(at) == RTE_ETHER_TYPE_QINQ;
}

/* How many VLAN tags follow the Ethernet addresses, up to two. */
static inline unsigned count_vlan_tags(const struct rte_mbuf *frame)
{
    const uint8_t *tag = rte_pktmbuf_mtod_offset(frame, const uint8_t *, ETHER_ADDRESSES_BYTES);

    if (frame->data_len < RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN || !is_vlan_tag(tag))
        return 0;
    return 1 + (frame->data_len >= RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN &&
                is_vlan_tag(tag + RTE_VLAN_HLEN));
}

/* The general parser, which layers_of() uses for all but the commonest frames. */
struct layers layers_parse(const uint8_t *bytes, uint32_t length);

/* Parses a frame. If its headers span several segments, they are first copied into `spare`. */
static inline struct layers layers_of(const struct rte_mbuf *frame,
                                      uint8_t spare[HEADERS_MAX_BYTES])
{
    enum {
        PLAIN_L4 = RTE_ETHER_HDR_LEN + sizeof(struct rte_ipv4_hdr)
    };
    uint32_t length = RTE_MIN(frame->pkt_len, (uint32_t)HEADERS_MAX_BYTES);
    const uint8_t *bytes = rte_pktmbuf_read(frame, 0, length, spare);
    const struct rte_ipv4_hdr *ip = (const void *)(bytes + RTE_ETHER_HDR_LEN);

    /* Most frames are TCP or UDP in IPv4, with nothing unusual. */
    if (likely(length >= PLAIN_L4 + PORTS_BYTES &&
               load_be16(bytes + ETHER_ADDRESSES_BYTES) == RTE_ETHER_TYPE_IPV4 &&
               ip->version_ihl == RTE_IPV4_VHL_DEF &&
               !(ip->fragment_offset & ~RTE_BE16(RTE_IPV4_HDR_DF_FLAG)) &&
               (ip->next_proto_id == IPPROTO_UDP || ip->next_proto_id == IPPROTO_TCP)))
        return (struct layers){
            bytes, length,
            RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV4 |
                (ip->next_proto_id == IPPROTO_UDP ? RTE_PTYPE_L4_UDP : RTE_PTYPE_L4_TCP),
            RTE_ETHER_HDR_LEN, PLAIN_L4};
    return layers_parse(bytes, length);
}
