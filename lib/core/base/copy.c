#include "core/base/copy.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

/*
 * No clones under ThreadSanitizer: it would instrument their resolver, which runs before it starts.
 */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FOR_EACH_VECTOR_SIZE __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_VECTOR_SIZE
#endif

enum {
    MEASURE_EVERY_BYTES = 256 << 10,
    FAR_NS = 75, /* a line takes up to 50 ns within a level-3 cache, and 100 or more between two */

    /*
     * How many of the last 16 samples must be slow to change to far, and how few to change back.
     * The hardware prefetcher makes many samples look quick, and interrupts make a few look slow.
     */
    SLOW_WHEN_FAR = 4,
    SLOW_WHEN_NEAR = 1,
};

static bool streaming_can_pay(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

void distance_measure(struct distance *distance)
{
    distance->bytes_to_go = MEASURE_EVERY_BYTES;
    if (!streaming_can_pay())
        return;
    now_ns(); /* brings in the clock's own lines */
    uint64_t start = now_ns(), before = now_ns();
    uint64_t mark = atomic_exchange(distance->line, distance->own_mark);
    int64_t taken = (now_ns() - before) - (before - start);

    if (mark == distance->own_mark)
        return;
    distance->were_slow = distance->were_slow << 1 | (taken > FAR_NS);
    distance->is_far = __builtin_popcount(distance->were_slow) >=
                       (distance->is_far ? SLOW_WHEN_NEAR + 1 : SLOW_WHEN_FAR);
}

typedef uint8_t half_line __attribute__((vector_size(CACHE_LINE_BYTES / 2), aligned(1), may_alias));

static __rte_always_inline void copy_line(uint8_t *to, const uint8_t *from)
{
    ((half_line *)to)[0] = ((const half_line *)from)[0];
    ((half_line *)to)[1] = ((const half_line *)from)[1];
}

FOR_EACH_VECTOR_SIZE
static void copy_lines(uint8_t *to, const uint8_t *from, size_t length, size_t to_lead,
                       size_t from_lead)
{
    const size_t last = length - CACHE_LINE_BYTES;

    copy_line(to, from);
    for (size_t at = -(uintptr_t)to % CACHE_LINE_BYTES; at < last; at += CACHE_LINE_BYTES) {
        prefetch_for_write(to + at + to_lead);
        __builtin_prefetch(from + at + from_lead);
        copy_line(to + at, from + at);
    }
    prefetch_for_write(to + last + to_lead);
    __builtin_prefetch(from + last + from_lead);
    copy_line(to + last, from + last);
}

/*
 * This wrapper exists because a function with target clones can be hidden from other libraries only
 * by being static.
 */
void copy_ahead(uint8_t *to, const uint8_t *from, size_t length, size_t to_lead, size_t from_lead)
{
    copy_lines(to, from, length, to_lead, from_lead);
    clear_upper_vector_halves();
}

void stream_lines(uint8_t *to, const uint8_t *from, size_t length)
{
#ifdef __x86_64__
    for (size_t at = 0; at < length; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
#else
    memcpy(to, from, length);
#endif
}

void copy_past_caches(uint8_t *to, const uint8_t *from, size_t length)
{
    size_t head = RTE_MIN(-(uintptr_t)to % CACHE_LINE_BYTES, length);
    size_t tail = head + RTE_ALIGN_FLOOR(length - head, CACHE_LINE_BYTES);

    stream_fence();
    memcpy(to, from, head);
    stream_lines(to + head, from + head, tail - head);
    memcpy(to + tail, from + tail, length - tail);
    stream_fence();
}
