#include "region/region.h"

#include <errno.h>
#include <inttypes.h>

#include "base/error.h"

#define OFFSET_MASK ((UINT64_C(1) << REGION_OFFSET_BITS) - 1)

static unsigned slot_of(uint64_t address)
{
    return (address >> REGION_OFFSET_BITS) % REGION_SLOTS;
}

int region_register(struct regions *regions, void *base, size_t bytes, unsigned rights,
                    uint64_t *key)
{
    if (rights & ~SHFI_ALLOW_UPDATE)
        return fail(EINVAL, "%#x is not a set of SHFI_ALLOW_ rights", rights);
    if (bytes > OFFSET_MASK || (!base && bytes))
        return fail(EINVAL, "a region needs an address, and must be smaller than 1 TiB");
    if (rights & SHFI_ALLOW_UPDATE && (uintptr_t)base % sizeof(uint64_t))
        return fail(EINVAL, "a region that allows updates must be aligned to 8 bytes");
    for (int tried = 0; tried <= REGION_SLOTS; tried++) {
        uint64_t next = (uint64_t)++regions->registrations << REGION_OFFSET_BITS;
        struct region *region = &regions->slots[slot_of(next)];

        if (next && !region->key) {
            *region = (struct region){next, base, bytes, rights};
            *key = next;
            return 0;
        }
    }
    return fail(ENOSPC, "a window can have at most %d regions: deregister one", REGION_SLOTS);
}

int region_deregister(struct regions *regions, uint64_t key)
{
    struct region *region = &regions->slots[slot_of(key)];

    if (!key || region->key != key)
        return fail(ENOENT, "%#" PRIx64 " is not the key of a region of this window", key);
    region->key = 0;
    return 0;
}

const struct region *region_admit(const struct regions *regions, uint64_t address, size_t bytes,
                                  unsigned rights, struct shfi_counters *refused)
{
    const struct region *region = &regions->slots[slot_of(address)];
    uint64_t offset = address & OFFSET_MASK;

    if (!region->key || region->key != address - offset)
        refused->stale_region++;
    else if (offset > region->bytes || bytes > region->bytes - offset)
        refused->out_of_bounds++;
    else if (rights & ~region->rights)
        refused->forbidden++;
    else
        return region;
    return NULL;
}
