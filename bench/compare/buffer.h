#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Zeros, on transparent hugepages where it can be, as SoftHFI's own memory is. */
static inline void *new_buffer(size_t bytes)
{
    size_t rounded = (bytes + HUGE_PAGE_BYTES) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, rounded);

    if (!memory)
        abort();
    madvise(memory, rounded, MADV_HUGEPAGE);
    return memset(memory, 0, rounded);
}
