#include "core/base/populate.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/mman.h>
#include <rte_common.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "core/base/cgroup.h"
#include "core/base/error.h"

/*
 * Other processes may be taking a cgroup's memory at the same moment. So memory is taken in steps,
 * and before each step all that is still needed must fit. A step is so small a share of what is
 * free that every rank on a host can take one at once.
 */
enum {
    STEPS_AT_ONCE = 512,
    LEAST_STEP_BYTES = 64 << 10,
    /* A hugepage is a larger step than that, and is taken only while this much is free. */
    LEAST_FREE_FOR_HUGEPAGES = 64 << 20,
    /* Part of the limit is left for stacks, FIFOs and page tables, which cannot be refused. */
    HEADROOM_DIVISOR = 32,
    MOST_HEADROOM_BYTES = 64 << 20,
    /* How much a process takes before it looks again for a limit, if it found none. */
    UNLIMITED_CREDIT_BYTES = 16 << 20,
    SMALL_PAGE_BYTES = 4 << 10,
};

/* What may be taken without reading the cgroup's files, which costs more than a small region. */
static _Atomic int64_t credit_bytes;

static void touch_pages(uint8_t *start, size_t bytes, size_t stride)
{
    for (size_t offset = 0; offset < bytes; offset += stride)
        ((volatile uint8_t *)start)[offset] = 0;
}

int populate_hugetlb(struct memory *memory, int descriptor)
{
    while (fallocate(descriptor, 0, 0, memory->bytes)) {
        if (errno != EINTR)
            return fail_errno("cannot allocate %zu bytes of hugepages", memory->bytes);
    }
    touch_pages(memory->base, memory->bytes, HUGE_PAGE_BYTES);
    memory->pages = PAGES_HUGE;
    return 0;
}

/* Sets *free_bytes to what the memory cgroups allow, and fails if that is less than `needed`. */
static int check_room(size_t needed, uint64_t *free_bytes)
{
    const int64_t charge = RTE_ALIGN_CEIL(needed, SMALL_PAGE_BYTES);

    *free_bytes = CGROUP_UNLIMITED;
    if (atomic_fetch_sub(&credit_bytes, charge) >= charge)
        return 0;
    const struct cgroup_room room = cgroup_memory_room();

    if (room.limit == CGROUP_UNLIMITED) {
        credit_bytes = UNLIMITED_CREDIT_BYTES;
        return 0;
    }
    const uint64_t headroom = RTE_MIN(room.limit / HEADROOM_DIVISOR, (uint64_t)MOST_HEADROOM_BYTES);

    *free_bytes = room.free > headroom ? room.free - headroom : 0;
    credit_bytes = needed <= *free_bytes ? LEAST_STEP_BYTES : 0;
    if (needed <= *free_bytes)
        return 0;
    return fail(ENOMEM,
                "%zu more bytes are needed, but a memory cgroup's limit of %" PRIu64
                " MiB leaves %" PRIu64 ": raise the job's or the container's memory limit",
                needed, room.limit >> 20, *free_bytes);
}

/*
 * MADV_COLLAPSE needs some part of each hugepage to exist, so one small page of each comes first.
 */
static bool allocate_hugepages(uint8_t *start, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += HUGE_PAGE_BYTES) {
        if (madvise(start + offset, 1, MADV_POPULATE_WRITE))
            return false;
    }
    return madvise(start, bytes, MADV_COLLAPSE) == 0;
}

static int allocate_small_pages(uint8_t *start, size_t bytes)
{
    if (madvise(start, bytes, MADV_POPULATE_WRITE) == 0)
        return 0;
    if (errno != EINVAL)
        return fail(ENOMEM, "the system has no memory for %zu more bytes", bytes);
    touch_pages(start, bytes, SMALL_PAGE_BYTES); /* Linux before 5.14 */
    return 0;
}

int populate_ordinary(struct memory *memory, size_t bytes)
{
    const bool may_be_huge = ((uintptr_t)memory->base | memory->bytes) % HUGE_PAGE_BYTES == 0;
    bool all_huge = true;

    for (size_t done = 0, step; done < bytes; done += step) {
        uint8_t *start = (uint8_t *)memory->base + done;
        uint64_t free_bytes;
        int error = check_room(bytes - done, &free_bytes);

        if (error)
            return error;
        const bool tries_huge =
            may_be_huge && done % HUGE_PAGE_BYTES == 0 && free_bytes >= LEAST_FREE_FOR_HUGEPAGES;
        const size_t unit = tries_huge ? HUGE_PAGE_BYTES : LEAST_STEP_BYTES;
        const size_t share = RTE_MAX(free_bytes / STEPS_AT_ONCE / unit, (uint64_t)1) * unit;

        step = RTE_MIN(share, bytes - done);
        if (tries_huge && allocate_hugepages(start, RTE_ALIGN_CEIL(step, HUGE_PAGE_BYTES)))
            continue;
        all_huge = false;
        if ((error = allocate_small_pages(start, step)))
            return error;
    }
    memory->pages = all_huge ? PAGES_TRANSPARENT : PAGES_SMALL;
    return 0;
}
