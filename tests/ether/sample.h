/* IP frames of many kinds, with their checksums computed by DPDK's own calls. */
#pragma once

#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "ether/rig.h"

struct sample {
    bool is_ipv6;
    uint8_t protocol;
    unsigned tags;
    size_t l3;
    size_t l4;
    size_t addresses; /* where they start */
    size_t checksum;  /* where TCP's or UDP's is */
    size_t length;
    alignas(4) uint8_t bytes[9600];
};

/* All else comes from the name. Tag i has VLAN 100 + i. */
void sample_make(struct sample *sample, uint64_t name, bool is_ipv6, uint8_t protocol,
                 unsigned tags, size_t payload);

/* Any of those. */
void sample_choose(struct sample *sample, uint64_t name);

static inline struct rte_mbuf *sample_frame(const struct sample *sample, size_t segment)
{
    return frame_of(pool, sample->bytes, sample->length, segment);
}
