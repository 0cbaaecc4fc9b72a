#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Zeros. A huge one is on transparent hugepages where it can be, as shfi_alloc() memory is. */
static inline void *new_buffer(size_t bytes, bool huge)
{
    size_t rounded = (bytes + HUGE_PAGE_BYTES) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, rounded);

    if (!memory)
        abort();
    if (huge)
        madvise(memory, rounded, MADV_HUGEPAGE);
    return memset(memory, 0, rounded);
}
