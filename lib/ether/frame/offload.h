/* Software versions of a NIC's offloads: checksums, VLAN tags and packet types. */
#pragma once

#include <rte_ethdev.h>

#include "ether/frame/layers.h"

/*
 * Transmit offloads that are not implemented. A frame that asks for one is dropped, since it would
 * be wrong if it were sent as it is.
 */
#define OFFLOAD_TX_REFUSED_FLAGS                                                                   \
    (RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_UDP_SEG | RTE_MBUF_F_TX_OUTER_IP_CKSUM |                \
     RTE_MBUF_F_TX_OUTER_UDP_CKSUM | RTE_MBUF_F_TX_MACSEC | RTE_MBUF_F_TX_SEC_OFFLOAD)

/* The ol_flags for which a frame must go through offload_transmit(). */
#define OFFLOAD_TX_FLAGS                                                                           \
    (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK | RTE_MBUF_F_TX_VLAN | RTE_MBUF_F_TX_QINQ |    \
     OFFLOAD_TX_REFUSED_FLAGS)

/* The transmit offloads that this file implements. */
#define OFFLOAD_TX                                                                                 \
    (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM | \
     RTE_ETH_TX_OFFLOAD_VLAN_INSERT | RTE_ETH_TX_OFFLOAD_QINQ_INSERT)

/* The receive offloads that this file implements. */
#define OFFLOAD_RX                                                                                 \
    (RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_VLAN_STRIP | RTE_ETH_RX_OFFLOAD_QINQ_STRIP)

/*
 * A rewritten copy of a frame's first bytes, which is sent in their place. The mbufs themselves are
 * never changed, since they may be shared.
 */
struct tx_headers {
    uint32_t length;   /* of `bytes` */
    uint32_t replaces; /* how many of the frame's own bytes these stand for */
    uint8_t bytes[HEADERS_MAX_BYTES + 2 * RTE_VLAN_HLEN];
};

/*
 * Fills in `headers` with the checksums and VLAN tags that the frame's ol_flags ask for. False if
 * the frame asks for an offload that is not implemented, or lacks the headers that one needs.
 */
bool offload_transmit(const struct rte_mbuf *frame, struct tx_headers *headers);

/*
 * Applies those of OFFLOAD_RX that are in `offloads`, and with `set_ptypes` sets each frame's
 * packet type. Returns how many frames had a bad checksum.
 */
unsigned offload_receive(struct rte_mbuf **frames, unsigned count, uint64_t offloads,
                         bool set_ptypes);
