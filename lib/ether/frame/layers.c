#include "ether/frame/layers.h"

static void find_transport(struct layers *layers, int protocol)
{
    static const uint32_t types[UINT8_MAX + 1] = {[IPPROTO_TCP] = RTE_PTYPE_L4_TCP,
                                                  [IPPROTO_UDP] = RTE_PTYPE_L4_UDP,
                                                  [IPPROTO_SCTP] = RTE_PTYPE_L4_SCTP,
                                                  [IPPROTO_ICMP] = RTE_PTYPE_L4_ICMP,
                                                  [IPPROTO_ICMPV6] = RTE_PTYPE_L4_ICMP};

    if (layers->l4 + PORTS_BYTES <= layers->length)
        layers->type |= types[protocol] ? types[protocol] : RTE_PTYPE_L4_NONFRAG;
}

static void parse_ipv4(struct layers *layers)
{
    const struct rte_ipv4_hdr *ip = (const void *)(layers->bytes + layers->l3);

    if (layers->l3 + sizeof *ip > layers->length || ip->version_ihl >> 4 != 4 ||
        rte_ipv4_hdr_len(ip) < sizeof *ip || layers->l3 + rte_ipv4_hdr_len(ip) > layers->length)
        return;
    layers->l4 = layers->l3 + rte_ipv4_hdr_len(ip);
    layers->type |= rte_ipv4_hdr_len(ip) > sizeof *ip ? RTE_PTYPE_L3_IPV4_EXT : RTE_PTYPE_L3_IPV4;
    if (ip->fragment_offset & RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK))
        layers->type |= RTE_PTYPE_L4_FRAG;
    else
        find_transport(layers, ip->next_proto_id);
}

static void parse_ipv6(struct layers *layers)
{
    const struct rte_ipv6_hdr *ip = (const void *)(layers->bytes + layers->l3);
    size_t extension = 0;

    if (layers->l3 + sizeof *ip > layers->length || layers->bytes[layers->l3] >> 4 != 6)
        return;
    int protocol = ip->proto;

    layers->l4 = layers->l3 + sizeof *ip;
    for (int next;
         protocol != IPPROTO_FRAGMENT && layers->l4 + PORTS_BYTES <= layers->length &&
         (next = rte_ipv6_get_next_ext(layers->bytes + layers->l4, protocol, &extension)) >= 0;
         protocol = next)
        layers->l4 += extension;
    if (protocol == IPPROTO_FRAGMENT) {
        layers->type |= RTE_PTYPE_L3_IPV6_EXT | RTE_PTYPE_L4_FRAG;
        return;
    }
    layers->type |= extension ? RTE_PTYPE_L3_IPV6_EXT : RTE_PTYPE_L3_IPV6;
    find_transport(layers, protocol);
}

struct layers layers_parse(const uint8_t *bytes, uint32_t length)
{
    static const uint32_t by_tags[] = {RTE_PTYPE_L2_ETHER, RTE_PTYPE_L2_ETHER_VLAN,
                                       RTE_PTYPE_L2_ETHER_QINQ};
    struct layers layers = {.bytes = bytes, .length = length, .l3 = RTE_ETHER_HDR_LEN};
    unsigned tags = 0;

    if (length < RTE_ETHER_HDR_LEN)
        return layers;
    for (; tags < 2 && layers.l3 + RTE_VLAN_HLEN <= length &&
           is_vlan_tag(bytes + layers.l3 - RTE_ETHER_TYPE_LEN);
         tags++)
        layers.l3 += RTE_VLAN_HLEN;
    layers.type = by_tags[tags];

    uint16_t ether_type = load_be16(bytes + layers.l3 - RTE_ETHER_TYPE_LEN);

    if (ether_type == RTE_ETHER_TYPE_IPV4)
        parse_ipv4(&layers);
    else if (ether_type == RTE_ETHER_TYPE_IPV6)
        parse_ipv6(&layers);
    else if (ether_type == RTE_ETHER_TYPE_ARP && !tags)
        layers.type = RTE_PTYPE_L2_ETHER_ARP;
    return layers;
}
