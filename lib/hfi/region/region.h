/*
 * Regions: the memory that a window lets its peers access, like verbs' memory regions. An address
 * on the wire is never a pointer, but
 *
 *   | generation: 12 | index: 12 | offset: 40 |
 *
 * The index is a place in the window's table of regions. A region's key is its address with offset
 * 0. Indices are taken in turn, so a key is reused only after 16 million registrations.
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
    uint64_t key; /* 0 if this entry of the table is free */
    uint8_t *base;
    size_t bytes;
    unsigned rights;      /* enum shfi_rights */
    int file;             /* a memfd that local peers may map; or -1 */
    struct memory memory; /* only if region_allocate() made it */
};

/* A window's regions. It starts as zeros. */
struct regions {
    uint32_t registrations; /* the last serial that was tried */
    void *mappable; /* a tsearch() tree of the regions that have a memfd, by local address */
    struct region table[MOST_REGIONS];
};

enum region_status {
    REGION_ADMITTED,
    REGION_STALE,
    REGION_OUT_OF_BOUNDS,
    REGION_FORBIDDEN,
};

/* An address's generation and index together. A key's serial is never 0. */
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

/* Makes a region of the program's own memory. Returns 0 or a negative errno. */
int region_register(struct regions *regions, void *base, size_t bytes, unsigned rights,
                    uint64_t *key);

/* Allocates a region's memory. This is slow, but needs no window, and so no lock. */
int region_allocate(struct region *region, size_t bytes, unsigned rights);

/* Adds a region from region_allocate() to the table. If that fails, it frees the region. */
int region_adopt(struct regions *regions, struct region *region, uint64_t *key);

/* The region that has that key; or NULL, with a message. */
struct region *region_of(struct regions *regions, uint64_t key);

/* Removes a region from the table, and frees its memory if region_allocate() made it. */
void region_deregister(struct regions *regions, struct region *region);

/* Deregisters every region. */
void regions_free(struct regions *regions);

/* The region that has a memfd and holds all of those local bytes, or NULL. */
const struct region *region_holding(const struct regions *regions, const void *bytes,
                                    size_t length);

/* Checks an access's key, bounds and rights. Even on failure, *found is the table's entry. */
static inline enum region_status region_check(const struct regions *regions, uint64_t address,
                                              size_t bytes, unsigned rights,
                                              const struct region **found)
{
    const struct region *region = *found = &regions->table[region_index(address)];
    uint64_t offset = region_offset(address);

    if (unlikely(!region->key || region->key != address - offset))
        return REGION_STALE;
    if (unlikely(offset > region->bytes || bytes > region->bytes - offset))
        return REGION_OUT_OF_BOUNDS;
    return unlikely(rights & ~region->rights) ? REGION_FORBIDDEN : REGION_ADMITTED;
}

/* region_check(), and counts a refusal by its reason. */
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
