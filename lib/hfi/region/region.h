/*
 * The memory that a window has offered. An address on the wire is never a pointer, but
 *
 *   | generation: 12 | slot: 12 | offset: 40 |
 *
 * Slots are taken in turn, so a key comes round again only after 16 million registrations.
 */
#pragma once

#include "core/base/machine.h"
#include "core/base/memory.h"
#include "shfi/window.h"

enum {
    REGION_OFFSET_BITS = 40,
    MOST_REGIONS = 4096,
};

struct region {
    uint64_t key; /* 0 if the slot is free */
    uint8_t *base;
    size_t bytes;
    unsigned rights;
    int file;             /* that local peers may map; or -1 */
    struct memory memory; /* if it was allocated here */
};

/* Starts as zeros. */
struct regions {
    uint32_t registrations;
    void *mappable; /* a tsearch() tree of those with a file, by their memory */
    struct region slots[MOST_REGIONS];
};

enum region_status {
    REGION_ADMITTED,
    REGION_STALE,
    REGION_OUT_OF_BOUNDS,
    REGION_FORBIDDEN,
};

/* The generation and slot, which is never 0 for a key. */
static inline uint32_t region_serial(uint64_t address)
{
    return address >> REGION_OFFSET_BITS;
}

static inline unsigned region_index(uint64_t address)
{
    return region_serial(address) % MOST_REGIONS;
}

static inline uint64_t region_offset(uint64_t address)
{
    return address & ((UINT64_C(1) << REGION_OFFSET_BITS) - 1);
}

int region_register(struct regions *regions, void *base, size_t bytes, unsigned rights,
                    uint64_t *key);

/* The slow part of making a region with memory of its own, which needs no window. */
int region_allocate(struct region *region, size_t bytes, unsigned rights);

/* Gives that a key, or else frees it. */
int region_adopt(struct regions *regions, struct region *region, uint64_t *key);

/* NULL, with a message, if there is no such key. */
struct region *region_of(struct regions *regions, uint64_t key);

/* Frees its memory too, if it has its own. */
void region_deregister(struct regions *regions, struct region *region);
void regions_free(struct regions *regions);

/* The region that peers may map and that holds all of those bytes, or NULL. */
const struct region *region_holding(const struct regions *regions, const void *bytes,
                                    size_t length);

/* Sets *found to the region in the address's slot, whatever the verdict. */
static inline enum region_status region_check(const struct regions *regions, uint64_t address,
                                              size_t bytes, unsigned rights,
                                              const struct region **found)
{
    const struct region *region = *found = &regions->slots[region_index(address)];
    uint64_t offset = region_offset(address);

    if (unlikely(!region->key || region->key != address - offset))
        return REGION_STALE;
    if (unlikely(offset > region->bytes || bytes > region->bytes - offset))
        return REGION_OUT_OF_BOUNDS;
    return unlikely(rights & ~region->rights) ? REGION_FORBIDDEN : REGION_ADMITTED;
}

/* The same, and counts a refusal. */
static inline enum region_status region_admit(const struct regions *regions, uint64_t address,
                                              size_t bytes, unsigned rights,
                                              struct shfi_counters *refused,
                                              const struct region **found)
{
    enum region_status status = region_check(regions, address, bytes, rights, found);

    if (unlikely(status))
        ++*(status == REGION_STALE           ? &refused->stale_region
            : status == REGION_OUT_OF_BOUNDS ? &refused->out_of_bounds
                                             : &refused->forbidden);
    return status;
}
