/*
 * Copying to and from memory that another core uses.
 *
 * On AMD's processors, two cores that do not share a level-3 cache ("far" cores) pass data twice as
 * fast through memory, with non-temporal stores, as from cache to cache. For cores that do share
 * one, it is half as fast. A virtual machine's cores move between the two cases, so the distance
 * between sender and receiver is measured while the data flows. "Streaming" here means writing with
 * non-temporal stores.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "core/base/machine.h"

/*
 * One end's estimate of whether the other end is far. It times an atomic exchange on a shared cache
 * line, and counts the sample only if the other end was the last to write there.
 */
struct distance {
    _Atomic uint64_t *line; /* the shared cache line */
    uint64_t own_mark;      /* what this end writes to it */
    int64_t bytes_to_go;    /* until the next measurement */
    uint16_t were_slow;     /* a bit for each of the last 16 samples */
    atomic_bool is_far;     /* atomic, since a job may read it while the progress thread measures */
};

/* The slow path of distance_note(): takes one sample, and updates `is_far`. */
void distance_measure(struct distance *distance);

/* Both ends call this for the bytes that pass between them. It takes a sample now and then. */
static inline void distance_note(struct distance *distance, size_t bytes)
{
    if (unlikely((distance->bytes_to_go -= (int64_t)bytes) < 0))
        distance_measure(distance);
}

/*
 * Copies `length` bytes, which must be at least a cache line. As it goes, it prefetches `to_lead`
 * bytes ahead in the destination and `from_lead` bytes ahead in the source.
 */
void copy_ahead(uint8_t *to, const uint8_t *from, size_t length, size_t to_lead, size_t from_lead);

/*
 * Returns how many bytes ahead a receiver should prefetch. What a far sender streams has to come
 * from memory, and so must be requested well in advance.
 */
static inline size_t distance_lead(const struct distance *distance)
{
    return distance->is_far ? 2048 : 0;
}

/* Copies out of a FIFO, and prefetches `lead` bytes ahead in it. `lead` is from distance_lead(). */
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
 * memmove(), but without a slow case of long copies. From about 2 KiB glibc uses a string
 * instruction, which AMD's processors run 20 times slower if `to` lies a few bytes further into its
 * page than `from` does. Large blocks from malloc() often lie so.
 */
static inline void copy_long(uint8_t *to, const uint8_t *from, size_t length)
{
    const uintptr_t ahead = (uintptr_t)to - (uintptr_t)from;

    if (unlikely(length > 2048 && (ahead - 1) % 4096 < 31) && ahead >= length && -ahead >= length)
        copy_ahead(to, from, length, 0, 0);
    else
        memmove(to, from, length);
}

/* memcpy() with non-temporal stores, for part of a copy that is larger than the caches. */
void copy_past_caches(uint8_t *to, const uint8_t *from, size_t length);

/* Streams whole cache lines to aligned memory. Call stream_fence() before publishing them. */
void stream_lines(uint8_t *to, const uint8_t *from, size_t length);

/* Orders what was streamed before the stores that follow. */
static inline void stream_fence(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}
