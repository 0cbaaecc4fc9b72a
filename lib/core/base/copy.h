/*
 * Copying to and from memory that another core uses.
 *
 * On AMD's processors, cores that do not share a level-3 cache pass data twice as fast through
 * memory as from cache to cache, and cores that do share one, half as fast. A virtual machine's
 * cores move between the two cases, so the distance is measured as the data goes.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "core/base/machine.h"

struct distance {
    _Atomic uint64_t *line; /* a cache line that the two ends take from each other */
    uint64_t own_mark;
    int64_t bytes_to_go; /* until the next measurement */
    uint16_t were_slow;  /* a bit for each of the last */
    atomic_bool is_far;  /* a job reads it while its stand-in may be measuring */
};

void distance_measure(struct distance *distance);

/* Both ends call this for the bytes that pass between them. */
static inline void distance_note(struct distance *distance, size_t bytes)
{
    if (unlikely((distance->bytes_to_go -= (int64_t)bytes) < 0))
        distance_measure(distance);
}

/* At least a cache line, while fetching what lies `lead` bytes ahead of one side or of both. */
void copy_ahead(uint8_t *to, const uint8_t *from, size_t length, size_t to_lead, size_t from_lead);

/* What a distant sender streams comes from memory, and must be asked for well ahead. */
static inline size_t distance_lead(const struct distance *distance)
{
    return distance->is_far ? 2048 : 0;
}

static __rte_always_inline void copy_from_ring(uint8_t *to, const uint8_t *from, size_t length,
                                               size_t lead)
{
    if (length > CACHE_LINE_BYTES && lead) {
        copy_ahead(to, from, length, 0, lead);
        return;
    }
    __builtin_prefetch(from + lead);
    copy_bytes(to, from, length);
}

/*
 * memmove(), for any length. From about 2 KiB glibc uses a string instruction, which AMD's
 * processors run 20 times slower if `to` lies a few bytes further into its page than `from`, as
 * malloc()'s does.
 */
static inline void copy_long(uint8_t *to, const uint8_t *from, size_t length)
{
    const uintptr_t ahead = (uintptr_t)to - (uintptr_t)from;

    if (unlikely(length > 2048 && (ahead - 1) % 4096 < 31) && ahead >= length && -ahead >= length)
        copy_ahead(to, from, length, 0, 0);
    else
        memmove(to, from, length);
}

/* Like memcpy(), for part of a copy that is larger than the caches. */
void copy_past_caches(uint8_t *to, const uint8_t *from, size_t length);

/* Whole cache lines, to aligned memory and past the caches. It needs stream_fence() after it. */
void stream_lines(uint8_t *to, const uint8_t *from, size_t length);

/* Orders what was streamed before the stores that follow. */
static inline void stream_fence(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}
