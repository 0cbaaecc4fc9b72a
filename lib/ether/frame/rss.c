#include "ether/frame/rss.h"

#include <rte_thash.h>

/* The key of Microsoft's RSS specification, which most NICs start with. */
const uint8_t rss_default_key[RSS_KEY_BYTES] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
    0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
    0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa};

/* The RTE_ETH_RSS_* flags for one version of IP. */
struct rss_family {
    uint64_t any;
    uint64_t fragment;
    uint64_t other;
    uint64_t tcp;
    uint64_t udp;
    uint64_t sctp;
};

static const struct rss_family families[] = {
    {RTE_ETH_RSS_IPV4, RTE_ETH_RSS_FRAG_IPV4, RTE_ETH_RSS_NONFRAG_IPV4_OTHER,
     RTE_ETH_RSS_NONFRAG_IPV4_TCP, RTE_ETH_RSS_NONFRAG_IPV4_UDP, RTE_ETH_RSS_NONFRAG_IPV4_SCTP},
    {RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_IPV6_EX, RTE_ETH_RSS_FRAG_IPV6, RTE_ETH_RSS_NONFRAG_IPV6_OTHER,
     RTE_ETH_RSS_NONFRAG_IPV6_TCP | RTE_ETH_RSS_IPV6_TCP_EX,
     RTE_ETH_RSS_NONFRAG_IPV6_UDP | RTE_ETH_RSS_IPV6_UDP_EX, RTE_ETH_RSS_NONFRAG_IPV6_SCTP},
};

static int fields_to_hash(const struct rss_family *family, uint64_t types, unsigned transport)
{
    uint64_t with_ports = transport == rss_transport(RTE_PTYPE_L4_TCP)    ? family->tcp
                          : transport == rss_transport(RTE_PTYPE_L4_UDP)  ? family->udp
                          : transport == rss_transport(RTE_PTYPE_L4_SCTP) ? family->sctp
                                                                          : 0;
    uint64_t without = transport == rss_transport(RTE_PTYPE_L4_FRAG) ? family->fragment
                       : with_ports                                  ? 0
                                                                     : family->other;

    return types & with_ports                ? RSS_PORTS
           : types & (family->any | without) ? RSS_ADDRESSES
                                             : RSS_NOTHING;
}

void rss_init(struct rss *rss, uint64_t types, const uint8_t key[RSS_KEY_BYTES])
{
    uint32_t words[RSS_KEY_BYTES / sizeof(uint32_t)];

    for (size_t family = 0; family < RTE_DIM(families); family++) {
        for (unsigned transport = 0; transport < RTE_DIM(rss->covers[0]); transport++)
            rss->covers[family][transport] = fields_to_hash(&families[family], types, transport);
    }

    /* The hash is linear: a tuple's hash is the XOR of the hashes of its bytes, each alone. */
    memcpy(words, key, sizeof words);
    for (size_t position = 0; position < RTE_DIM(rss->by_byte); position++) {
        for (uint32_t value = 0; value <= UINT8_MAX; value++) {
            uint32_t word = value << (24 - 8 * (position % 4));

            rss->by_byte[position][value] = rte_softrss(&word, 1, (uint8_t *)&words[position / 4]);
        }
    }
}
