/* IP frames of many kinds, with their checksums computed by DPDK's own calls. */
#pragma once

#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "ether/rig.h"

struct sample {
    bool is_ipv6;
    uint8_t protocol;
    unsigned tags; /* how many VLAN tags */
    size_t l3;
    size_t l4;
    size_t addresses; /* the offset of the IP addresses */
    size_t checksum;  /* the offset of the TCP or UDP checksum */
    size_t length;
    alignas(4) uint8_t bytes[9600];
};

/* Makes a valid frame, whose other bytes are derived from `seed`. Tag i has VLAN 100 + i. */
void sample_make(struct sample *sample, uint64_t seed, bool is_ipv6, uint8_t protocol,
                 unsigned tags, size_t payload);

/* As sample_make(), but `seed` also chooses the IP version, protocol, tags and length. */
void sample_choose(struct sample *sample, uint64_t seed);

/* Copies the sample into mbufs, `segment` bytes to each. */
static inline struct rte_mbuf *sample_frame(const struct sample *sample, size_t segment)
{
    return frame_of(pool, sample->bytes, sample->length, segment);
}
