/* The clock, the cache and randomness. */
#pragma once

#include <rte_branch_prediction.h>
#include <rte_common.h>
#include <rte_memcpy.h>
#include <rte_pause.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

enum {
    CACHE_LINE_BYTES = 64
};

static inline uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline uint64_t random_word(void)
{
    uint64_t word;

    arc4random_buf(&word, sizeof word);
    return word;
}

static inline void prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    /* DPDK's baseline CPU makes the builtin a read prefetch; older CPUs take this as a no-op. */
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* DPDK's inline copy wins for a cache line or less, and glibc's wider vectors beyond. */
static __rte_always_inline void copy_bytes(void *to, const void *from, size_t length)
{
    if (length <= CACHE_LINE_BYTES)
        rte_memcpy(to, from, length);
    else
        memcpy(to, from, length);
}
