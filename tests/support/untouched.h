/* Zeroed memory that costs only the small pages that are written. munmap() frees it. */
#pragma once

#include <criterion/criterion.h>
#include <sys/mman.h>

static inline void *untouched(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        cr_assert_fail("cannot map %zu bytes", bytes);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}
