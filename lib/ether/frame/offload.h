/* What a NIC's hardware would do to a frame: checksums, VLAN tags and packet types. */
#pragma once

#include <rte_ethdev.h>

#include "ether/frame/layers.h"

/* Requests that are not implemented. The frame would be wrong if it were sent as it is. */
#define OFFLOAD_TX_REFUSED_FLAGS                                                                   \
    (RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_UDP_SEG | RTE_MBUF_F_TX_OUTER_IP_CKSUM |                \
     RTE_MBUF_F_TX_OUTER_UDP_CKSUM | RTE_MBUF_F_TX_MACSEC | RTE_MBUF_F_TX_SEC_OFFLOAD)

#define OFFLOAD_TX_FLAGS                                                                           \
    (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK | RTE_MBUF_F_TX_VLAN | RTE_MBUF_F_TX_QINQ |    \
     OFFLOAD_TX_REFUSED_FLAGS)

#define OFFLOAD_TX                                                                                 \
    (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM | \
     RTE_ETH_TX_OFFLOAD_VLAN_INSERT | RTE_ETH_TX_OFFLOAD_QINQ_INSERT)

#define OFFLOAD_RX                                                                                 \
    (RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_VLAN_STRIP | RTE_ETH_RX_OFFLOAD_QINQ_STRIP)

/* Headers that go in place of a frame's first bytes, since its mbufs may be shared. */
struct patch {
    uint32_t length;
    uint32_t replaces;
    uint8_t bytes[HEADERS_MAX_BYTES + 2 * RTE_VLAN_HLEN];
};

/* Does what OFFLOAD_TX_FLAGS ask. False if one is refused, or the frame lacks its headers. */
bool offload_transmit(const struct rte_mbuf *frame, struct patch *patch);

/* Does those of OFFLOAD_RX that are in `offloads`. Returns how many frames had a bad checksum. */
unsigned offload_receive(struct rte_mbuf **frames, unsigned count, uint64_t offloads,
                         bool give_types);
