/* Small helpers that all the code uses: the clock, random numbers, prefetching and short copies. */
#pragma once

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <rte_pause.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Times are in nanoseconds, unless their names say otherwise. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

enum {
    CACHE_LINE_BYTES = 64
};

/*
 * Integers that may lie at any address. DPDK's unaligned_uint32_t and the like are aligned on x86.
 */
typedef uint32_t loose_uint32 __attribute__((aligned(1), may_alias));
typedef uint64_t loose_uint64 __attribute__((aligned(1), may_alias));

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

/* A multiplicative hash, whose high bits are the best. The factor is 2^64 over the golden ratio. */
static inline uint64_t scatter(uint64_t number)
{
    return number * UINT64_C(0x9E3779B97F4A7C15);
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

/*
 * Call this right after a function that may have used AVX. While the upper halves of the vector
 * registers are in use, the program's own SSE code runs several times slower. ISA-L does not clear
 * them, and nor does gcc below -O2.
 */
static inline void clear_upper_vector_halves(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper" ::: "memory");
#endif
}

/* Copies the first and the last `half` bytes, which may overlap. */
static __rte_always_inline void copy_ends(uint8_t *to, const uint8_t *from, size_t length,
                                          size_t half)
{
    memcpy(to, from, half);
    memcpy(to + length - half, from + length - half, half);
}

/* memcpy(), without the call for the short lengths where that would be most of the cost. */
static __rte_always_inline void copy_bytes(void *to, const void *from, size_t length)
{
    if (length - 8 <= 8)
        copy_ends(to, from, length, 8);
    else if (length - 32 <= 32)
        copy_ends(to, from, length, 32);
    else if (length - 16 <= 16)
        copy_ends(to, from, length, 16);
    else if (length - 4 <= 4)
        copy_ends(to, from, length, 4);
    else if (length)
        memcpy(to, from, length);
}
