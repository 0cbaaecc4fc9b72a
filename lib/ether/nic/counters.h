/*
 * A NIC's counters. Each only rises, and has one writer. The lists call C(name) for each counter.
 * Except for `frames` and `bytes`, pmd/statistics.c turns these names into the xstats' names, which
 * docs/driver.md explains.
 */
#pragma once

#include <stdint.h>

/* For each receive queue. */
#define NIC_RX_COUNTERS(C) C(frames) C(bytes) NIC_RX_DETAILS(C)
#define NIC_RX_DETAILS(C)                                                                          \
    C(zero_copy_packets)                                                                           \
    C(bad_checksum_packets) /* delivered, and flagged */                                           \
    C(mbuf_waits)                                                                                  \
    C(unicast_filter_drops)                                                                        \
    C(multicast_filter_drops)                                                                      \
    C(vlan_filter_drops)                                                                           \
    C(oversize_errors)  /* longer than the MTU, or than an mbuf without scatter */                 \
    C(malformed_errors) /* a peer broke the format */                                              \
    C(truncated_errors) /* a link failed in the middle of a frame */

/* For each transmit queue. */
#define NIC_TX_COUNTERS(C) C(frames) C(bytes) NIC_TX_DETAILS(C)
#define NIC_TX_DETAILS(C)                                                                          \
    C(zero_copy_packets)                                                                           \
    C(flooded_packets)                                                                             \
    C(push_backs) /* bursts that were not taken whole */                                           \
    C(bad_length_errors)                                                                           \
    C(bad_offload_errors)                                                                          \
    C(recall_errors)                                                                               \
    C(peer_full_drops)                                                                             \
    C(peer_stopped_drops)                                                                          \
    C(no_peer_drops)                                                                               \
    C(no_memory_drops)

/* For the whole NIC. */
#define NIC_PORT_COUNTERS(C)                                                                       \
    C(rx_switch_missed_drops) /* what others dropped because this port was full or stopped */      \
    C(rx_abandoned_drops)     /* left unread by too many departed peers */                         \
    C(link_changes)                                                                                \
    C(peer_arrivals)                                                                               \
    C(peer_departures)

#define NIC_DECLARE_COUNTER(name) uint64_t name;

struct rx_counters {
    NIC_RX_COUNTERS(NIC_DECLARE_COUNTER)
};

struct tx_counters {
    NIC_TX_COUNTERS(NIC_DECLARE_COUNTER)
};

struct port_counters {
    NIC_PORT_COUNTERS(NIC_DECLARE_COUNTER)
};
