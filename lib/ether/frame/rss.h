/*
 * Receive-side scaling: the Toeplitz hash of a frame's addresses and ports, as NICs compute it.
 * Here the sender computes it, with the receiver's key, by one table look-up for each byte.
 */
#pragma once

#include <rte_ethdev.h>

#include "ether/frame/frame.h"
#include "ether/frame/layers.h"

#define RSS_TYPES (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP)

enum {
    RSS_KEY_BYTES = 40,
    RSS_TABLE_ENTRIES = 512,
};

struct rss {
    /* Which fields are hashed, indexed by is_ipv6 and then by rss_transport(). */
    enum {
        RSS_NOTHING,
        RSS_ADDRESSES,
        RSS_PORTS
    } covers[2][16];

    /* The hash of each value of a byte, at each position in the tuple. */
    uint32_t by_byte[IPV6_ADDRESSES_BYTES + PORTS_BYTES][UINT8_MAX + 1];
};

extern const uint8_t rss_default_key[RSS_KEY_BYTES];

/* Builds the tables for a key, and for the RTE_ETH_RSS_* flags in `types`. */
void rss_init(struct rss *rss, uint64_t types, const uint8_t key[RSS_KEY_BYTES]);

/* The RTE_PTYPE_L4_* part of a packet type, as an index from 0 to 15. */
static inline unsigned rss_transport(uint32_t packet_type)
{
    return (packet_type & RTE_PTYPE_L4_MASK) >> __builtin_ctz(RTE_PTYPE_L4_MASK);
}

/* What `length` bytes at `position` in the tuple contribute to the hash. */
static __rte_always_inline uint32_t rss_hash_bytes(const struct rss *rss, unsigned position,
                                                   const uint8_t *bytes, unsigned length)
{
    uint32_t hash = 0;

    for (unsigned i = 0; i < length; i++)
        hash ^= rss->by_byte[position + i][bytes[i]];
    return hash;
}

/* The hash of an IP packet whose headers have been parsed. */
static __rte_always_inline uint32_t rss_hash_tuple(const struct rss *rss,
                                                   const struct layers *layers, bool is_ipv6)
{
    const unsigned length = is_ipv6 ? IPV6_ADDRESSES_BYTES : IPV4_ADDRESSES_BYTES;
    const unsigned addresses =
        is_ipv6 ? offsetof(struct rte_ipv6_hdr, src_addr) : offsetof(struct rte_ipv4_hdr, src_addr);
    unsigned covers = rss->covers[is_ipv6][rss_transport(layers->type)];

    if (covers == RSS_NOTHING)
        return FRAME_NO_HASH;
    return rss_hash_bytes(rss, 0, layers->bytes + layers->l3 + addresses, length) ^
           (covers == RSS_PORTS
                ? rss_hash_bytes(rss, length, layers->bytes + layers->l4, PORTS_BYTES)
                : 0);
}

/* The frame's hash, or FRAME_NO_HASH if it is not of a type that is hashed. */
static inline uint32_t rss_hash(const struct rss *rss, const struct rte_mbuf *frame)
{
    uint8_t spare[HEADERS_MAX_BYTES];
    struct layers layers = layers_of(frame, spare);

    if (likely(RTE_ETH_IS_IPV4_HDR(layers.type)))
        return rss_hash_tuple(rss, &layers, false);
    return RTE_ETH_IS_IPV6_HDR(layers.type) ? rss_hash_tuple(rss, &layers, true) : FRAME_NO_HASH;
}
