/*
 * Sharing a region with a peer on the same host, so that the peer can copy to and from it directly.
 *
 * The owner passes the region's memfd over the channel's socket when the peer first uses the
 * region. Their channel also holds a board (struct region_board), with two words for each index of
 * the owner's region table:
 *
 *   offered    written by the owner: the region's serial, for as long as it is registered
 *   readable   written by the peer: that serial, if it has mapped the region and will read
 *              messages in place there
 */
#pragma once

#include "core/channel/hello.h"
#include "hfi/region/region.h"

/* One of a peer's regions, mapped into this process. */
struct mapping {
    uint64_t key;
    size_t bytes;
    unsigned rights;
    struct memory memory;
    LIST_ENTRY(mapping) entry;
};

/* One peer's regions that we have mapped. It starts as zeros. */
struct mappings {
    struct mapping **by_index; /* the newest mapping for each region_index(); NULL until needed */
    LIST_HEAD(, mapping) all;  /* includes those that have been replaced, until the next sweep */
};

/* The owner's side. */

/* The slow path of share_offer(): marks the region on the board, and passes its memfd. */
void share_send_offer(struct channel *channel, const struct region *region);

/* Lets the peer map the region, if it has a memfd, the peer is local and this is the first time. */
static inline void share_offer(struct channel *channel, const struct region *region)
{
    if (region->file >= 0 && !channel->relayed && channel->socket >= 0 &&
        unlikely(atomic_load_explicit(&channel->own_board->offered[region_index(region->key)],
                                      memory_order_relaxed) != region_serial(region->key)))
        share_send_offer(channel, region);
}

/* Stops the peer's direct access to a region that is being deregistered. */
void share_withdraw(struct channel *channel, const struct region *region);

/* True if the peer will read messages in place in the region, given only a reference. */
static inline bool share_is_readable(const struct channel *channel, const struct region *region)
{
    return atomic_load_explicit(&channel->own_board->readable[region_index(region->key)],
                                memory_order_acquire) == region_serial(region->key);
}

/* The peer's side. A region that cannot be mapped is still reached through its owner's engine. */

/* Maps a region that the peer has offered. With reads_messages, says so on the board. */
void mappings_add(struct mappings *mappings, struct channel *channel,
                  const struct area_offer *offer, int file, bool reads_messages);

/* Unmaps the regions that have been withdrawn or replaced; or all of them, if `channel` is NULL. */
void mappings_sweep(struct mappings *mappings, const struct channel *channel);

/* False once the owner has withdrawn the region. */
static inline bool mapping_is_live(const struct mapping *mapping, const struct channel *channel)
{
    return atomic_load_explicit(&channel->far_board->offered[region_index(mapping->key)],
                                memory_order_acquire) == region_serial(mapping->key);
}

/* The local address of those bytes of the peer's, or NULL unless they are mapped with `rights`. */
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
