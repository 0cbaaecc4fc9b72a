#include "hfi/region/region.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <unistd.h>

#include "core/base/error.h"

static int check_region(size_t bytes, unsigned rights)
{
    if (rights & ~SHFI_ALLOW_ALL)
        return fail(EINVAL, "%#x is not a set of SHFI_ALLOW_ rights", rights);
    return bytes >> REGION_OFFSET_BITS ? fail(ENOMEM, "a region must be smaller than 1 TiB") : 0;
}

/* Regions that overlap compare as equal. Those in the tree never do. */
static int by_memory(const void *one, const void *other)
{
    const struct region *a = one, *b = other;

    return ((uintptr_t)a->base >= (uintptr_t)b->base + b->bytes) -
           ((uintptr_t)b->base >= (uintptr_t)a->base + a->bytes);
}

static bool is_in_tree(const struct region *region)
{
    return region->file >= 0 && region->bytes;
}

static void release_region(struct region *region)
{
    if (region->file >= 0)
        close(region->file);
    memory_unmap(&region->memory);
    region->key = 0;
}

static int add_region(struct regions *regions, const struct region *wanted, uint64_t *key)
{
    for (int tried = 0; tried <= MOST_REGIONS; tried++) {
        uint64_t next = (uint64_t)++regions->registrations << REGION_OFFSET_BITS;
        struct region *region = &regions->table[region_index(next)];

        if (!next || region->key)
            continue;
        *region = *wanted;
        if (is_in_tree(region) && !tsearch(region, &regions->mappable, by_memory))
            return fail_no_memory();
        *key = region->key = next;
        return 0;
    }
    return fail(ENOSPC, "a window can have at most %d regions: deregister one", MOST_REGIONS);
}

int region_register(struct regions *regions, void *base, size_t bytes, unsigned rights,
                    uint64_t *key)
{
    if (check_region(bytes, rights))
        return -EINVAL;
    if (!base && bytes)
        return fail(EINVAL, "a region needs an address");
    if (rights & SHFI_ALLOW_ATOMIC && (uintptr_t)base % sizeof(uint64_t))
        return fail(EINVAL, "a region that allows atomics must be aligned to 8 bytes");
    return add_region(
        regions, &(struct region){.base = base, .bytes = bytes, .rights = rights, .file = -1}, key);
}

int region_allocate(struct region *region, size_t bytes, unsigned rights)
{
    *region = (struct region){.bytes = bytes, .rights = rights, .file = -1};
    int file = check_region(bytes, rights);

    if (!file)
        file = memory_create_large(&region->memory, "shfi-region", RTE_MAX(bytes, (size_t)1),
                                   rights & SHFI_ALLOW_WRITE);
    if (file < 0)
        return file;
    region->base = region->memory.base;

    /* Whoever maps a file can read it, so only a readable region is shared. */
    if (rights & SHFI_ALLOW_READ)
        region->file = file;
    else
        close(file);
    return 0;
}

int region_adopt(struct regions *regions, struct region *region, uint64_t *key)
{
    int error = add_region(regions, region, key);

    if (error)
        release_region(region);
    return error;
}

struct region *region_of(struct regions *regions, uint64_t key)
{
    struct region *region = &regions->table[region_index(key)];

    if (key && region->key == key)
        return region;
    fail(ENOENT, "%#" PRIx64 " is not the key of a region of this window", key);
    return NULL;
}

void region_deregister(struct regions *regions, struct region *region)
{
    if (is_in_tree(region))
        tdelete(region, &regions->mappable, by_memory);
    release_region(region);
}

void regions_free(struct regions *regions)
{
    for (uint32_t index = 0; index < MOST_REGIONS && index <= regions->registrations; index++) {
        if (regions->table[index].key)
            region_deregister(regions, &regions->table[index]);
    }
}

const struct region *region_holding(const struct regions *regions, const void *bytes, size_t length)
{
    const struct region *const *found = tfind(
        &(struct region){.base = (uint8_t *)bytes, .bytes = 1}, &regions->mappable, by_memory);

    return found && length <= (size_t)((*found)->base + (*found)->bytes - (const uint8_t *)bytes)
               ? *found
               : NULL;
}
