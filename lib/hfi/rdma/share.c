#include "hfi/rdma/share.h"

#include <sys/socket.h>
#include <unistd.h>

static_assert(+MOST_REGIONS == +CHANNEL_REGIONS, "the board has a word for each region");

/* Sends the peer the region's description and memfd. A `file` of -1 withdraws the region. */
static int send_area_offer(const struct channel *channel, const struct region *region, int file)
{
    const struct area_offer offer = {.serial = region_serial(region->key),
                                     .rights = region->rights,
                                     .area_bytes = region->bytes,
                                     .bytes = file < 0 ? 0 : region->memory.bytes};

    return send_with_fds(channel->socket, &offer, sizeof offer, (struct passed_fds){file, -1});
}

/*
 * True if the peer may be given the region's memfd. Whoever can write to a file of reserved
 * hugepages can punch a hole in it, and we would get SIGBUS if no hugepage is left to fill the
 * hole. So such a file goes only to our own user, who could send us a signal anyway. Other peers
 * access the region through our engine.
 */
static bool may_have_file(const struct channel *channel, const struct region *region)
{
    struct ucred peer;

    return region->memory.pages != PAGES_HUGE || !(region->rights & SHFI_ALLOW_WRITE) ||
           (getsockopt(channel->socket, SOL_SOCKET, SO_PEERCRED, &peer,
                       &(socklen_t){sizeof peer}) == 0 &&
            peer.uid == geteuid());
}

void share_send_offer(struct channel *channel, const struct region *region)
{
    _Atomic uint32_t *offered = &channel->own_board->offered[region_index(region->key)];

    *offered = region_serial(region->key);
    if (may_have_file(channel, region) && send_area_offer(channel, region, region->file))
        *offered = 0; /* to be tried again at the next use */
}

/* Clearing the board stops the peer's access at once. The message only makes it unmap sooner. */
void share_withdraw(struct channel *channel, const struct region *region)
{
    uint32_t serial = region_serial(region->key);

    if (channel->own_board &&
        atomic_compare_exchange_strong(&channel->own_board->offered[region_index(region->key)],
                                       &serial, 0) &&
        channel->socket >= 0)
        send_area_offer(channel, region, -1);
}

static void drop_mapping(struct mappings *mappings, struct mapping *mapping)
{
    if (mappings->by_index[region_index(mapping->key)] == mapping)
        mappings->by_index[region_index(mapping->key)] = NULL;
    LIST_REMOVE(mapping, entry);
    memory_unmap(&mapping->memory);
    free(mapping);
}

void mappings_add(struct mappings *mappings, struct channel *channel,
                  const struct area_offer *offer, int file, bool reads_messages)
{
    const uint64_t key = (uint64_t)offer->serial << REGION_OFFSET_BITS;

    if (!mappings->by_index)
        mappings->by_index = calloc(MOST_REGIONS, sizeof *mappings->by_index);
    if (!mappings->by_index || offer->area_bytes > offer->bytes ||
        offer->bytes >> REGION_OFFSET_BITS)
        return;
    struct mapping **newest = &mappings->by_index[region_index(key)];

    /* An older mapping with this index may be in use, so it stays until the next sweep. */
    struct mapping *mapping = *newest && (*newest)->key == key ? NULL : calloc(1, sizeof *mapping);

    if (!mapping ||
        memory_map_large(&mapping->memory, file, offer->bytes, offer->rights & SHFI_ALLOW_WRITE)) {
        free(mapping);
        return;
    }
    mapping->key = key;
    mapping->bytes = offer->area_bytes;
    mapping->rights = offer->rights;
    LIST_INSERT_HEAD(&mappings->all, mapping, entry);
    *newest = mapping;
    if (reads_messages)
        channel->far_board->readable[region_index(key)] = offer->serial;
}

void mappings_sweep(struct mappings *mappings, const struct channel *channel)
{
    for (struct mapping *mapping = LIST_FIRST(&mappings->all), *next; mapping; mapping = next) {
        next = LIST_NEXT(mapping, entry);
        if (!channel || !mapping_is_live(mapping, channel) ||
            mappings->by_index[region_index(mapping->key)] != mapping)
            drop_mapping(mappings, mapping);
    }
    if (channel)
        return;
    free(mappings->by_index);
    mappings->by_index = NULL;
}
