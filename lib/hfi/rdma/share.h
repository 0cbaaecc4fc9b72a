/*
 * Regions that a local peer maps. The owner passes a region's memfd when the peer first uses it,
 * and the two keep a board in their channel, with a word for each of the owner's slots:
 *
 *   offered    by the owner: the key's upper bits, for as long as the region is registered
 *   readable   by the peer: the same, if it has mapped it and will read messages there
 */
#pragma once

#include "core/channel/hello.h"
#include "hfi/region/region.h"

struct mapping {
    uint64_t key;
    size_t bytes;
    unsigned rights;
    struct memory memory;
    LIST_ENTRY(mapping) entry;
};

/* One peer's regions that we have mapped. It starts as zeros. */
struct mappings {
    struct mapping **by_index;
    LIST_HEAD(, mapping) all;
};

/* The owner's side. */

void share_offer_anew(struct channel *channel, const struct region *region);

/* Lets the peer map the region, if it is one that can be and the peer is local. */
static inline void share_offer(struct channel *channel, const struct region *region)
{
    if (region->file >= 0 && !channel->relayed && channel->socket >= 0 &&
        unlikely(atomic_load_explicit(&channel->own_board->offered[region_index(region->key)],
                                      memory_order_relaxed) != region_serial(region->key)))
        share_offer_anew(channel, region);
}

void share_withdraw(struct channel *channel, const struct region *region);

/* True if the peer takes messages that only point into the region. */
static inline bool share_is_readable(const struct channel *channel, const struct region *region)
{
    return atomic_load_explicit(&channel->own_board->readable[region_index(region->key)],
                                memory_order_acquire) == region_serial(region->key);
}

/* The peer's side. A region that cannot be mapped is still reached through its owner's engine. */

void mappings_add(struct mappings *mappings, struct channel *channel,
                  const struct area_offer *offer, int file, bool reads_messages);

/* Unmaps those that have been withdrawn; or with no channel, all. */
void mappings_sweep(struct mappings *mappings, const struct channel *channel);

static inline bool mapping_is_live(const struct mapping *mapping, const struct channel *channel)
{
    return atomic_load_explicit(&channel->far_board->offered[region_index(mapping->key)],
                                memory_order_acquire) == region_serial(mapping->key);
}

/* Where those bytes are mapped with those rights, or NULL. */
static inline uint8_t *mappings_find(const struct mappings *mappings, const struct channel *channel,
                                     uint64_t address, size_t bytes, unsigned rights)
{
    const struct mapping *mapping =
        mappings->by_index ? mappings->by_index[region_index(address)] : NULL;

    if (!mapping)
        return NULL;
    uint64_t offset = address - mapping->key;

    return offset <= mapping->bytes && bytes <= mapping->bytes - offset &&
                   !(rights & ~mapping->rights) && mapping_is_live(mapping, channel)
               ? (uint8_t *)mapping->memory.base + offset
               : NULL;
}
