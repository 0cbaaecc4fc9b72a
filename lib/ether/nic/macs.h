/*
 * The switch's MAC address table, which says behind which peer each address was last seen. A peer
 * is identified by its channel's doorbell bit.
 *
 * Any number of threads may learn and look up at once, since an entry is one word:
 *
 *   | address: 48 bits | peer: 12 bits | tick when last seen: 4 bits |
 */
#pragma once

#include <rte_ether.h>
#include <rte_hash_crc.h>
#include <stdatomic.h>

enum {
    MACS_BUCKETS = 4096,
    MACS_PER_BUCKET = 8,
    MACS_PEERS = 1 << 12,
    MACS_TICKS = 1 << 4,
    MACS_MAX_AGE = 8, /* in ticks */
};

/* A table of all zeros is empty. */
struct macs {
    atomic_uint tick;
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t buckets[MACS_BUCKETS][MACS_PER_BUCKET];
};

/* A MAC address as a 48-bit number, with its first byte on top. */
static inline uint64_t mac_number(const void *address)
{
    rte_be32_t high;
    rte_be16_t low;

    memcpy(&high, address, sizeof high);
    memcpy(&low, (const uint8_t *)address + sizeof high, sizeof low);
    return (uint64_t)rte_be_to_cpu_32(high) << 16 | rte_be_to_cpu_16(low);
}

#define MAC_BROADCAST UINT64_C(0xFFFFFFFFFFFF)

/* True for a multicast or broadcast address. */
static inline bool mac_is_group(uint64_t mac)
{
    return mac >> 40 & RTE_ETHER_GROUP_ADDR;
}

/* The MACS_PER_BUCKET entries in which the address may be. */
static inline _Atomic uint64_t *macs_bucket(struct macs *macs, uint64_t mac)
{
    return macs->buckets[rte_hash_crc_8byte(mac, 0) % MACS_BUCKETS];
}

/* The peer behind which the address was last seen, or -1 if it is unknown. */
static inline int macs_find(struct macs *macs, uint64_t mac)
{
    const _Atomic uint64_t *bucket = macs_bucket(macs, mac);

    for (int i = 0; i < MACS_PER_BUCKET; i++) {
        uint64_t entry = atomic_load_explicit(&bucket[i], memory_order_relaxed);

        if (entry && entry >> 16 == mac)
            return entry / MACS_TICKS % MACS_PEERS;
    }
    return -1;
}

/*
 * Records that a unicast address is behind `peer`. If its bucket is full, the address stays
 * unknown, and frames for it are flooded.
 */
void macs_learn(struct macs *macs, uint64_t mac, unsigned peer);

/* Advances the clock, and forgets the addresses not seen for over MACS_MAX_AGE ticks. */
void macs_tick(struct macs *macs);

/* Forgets every address behind `peer`. No other thread may be learning meanwhile. */
void macs_forget_peer(struct macs *macs, unsigned peer);
