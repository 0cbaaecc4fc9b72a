/*
 * Behind which peer each MAC address was last seen. Any number of threads may learn and look up at
 * once, since an entry is one word: | address: 48 | peer: 12 | tick when last seen: 4 |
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
    MACS_TICKS_OF_LIFE = 8,
};

/* It starts as zeros. */
struct macs {
    atomic_uint tick;
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t buckets[MACS_BUCKETS][MACS_PER_BUCKET];
};

/* An address as a number, whose top byte is its first. */
static inline uint64_t mac_number(const void *address)
{
    rte_be32_t high;
    rte_be16_t low;

    memcpy(&high, address, sizeof high);
    memcpy(&low, (const uint8_t *)address + sizeof high, sizeof low);
    return (uint64_t)rte_be_to_cpu_32(high) << 16 | rte_be_to_cpu_16(low);
}

#define MAC_BROADCAST UINT64_C(0xFFFFFFFFFFFF)

static inline bool mac_is_group(uint64_t mac)
{
    return mac >> 40 & RTE_ETHER_GROUP_ADDR;
}

static inline _Atomic uint64_t *macs_bucket(struct macs *macs, uint64_t mac)
{
    return macs->buckets[rte_hash_crc_8byte(mac, 0) % MACS_BUCKETS];
}

/* The peer, or -1. */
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

/* If its bucket is full, the address stays unknown, and frames for it are flooded. */
void macs_learn(struct macs *macs, uint64_t mac, unsigned peer);

/* Forgets those not seen for MACS_TICKS_OF_LIFE calls. */
void macs_tick(struct macs *macs);

/* While nobody is learning. */
void macs_forget_peer(struct macs *macs, unsigned peer);
