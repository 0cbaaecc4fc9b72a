/*
 * Usage: bare_updates LOG2_WORDS
 *
 * Prints the GUPS of one core that does nothing but update its own table, with the best prefetching
 * that we know of. It is what the memory allows: no update is checked, sorted or sent.
 */
#define _GNU_SOURCE 1
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "timing.h"

#define HUGE_PAGE_BYTES (2 << 20)
#define AHEAD 32

static uint64_t after(uint64_t value, int steps)
{
    while (steps--)
        value = value << 1 ^ (-(value >> 63) & 7);
    return value;
}

int main(int argc, char **argv)
{
    uint64_t words = argc == 2 ? UINT64_C(1) << strtoul(argv[1], NULL, 10) : 0;
    uint64_t *table = words ? aligned_alloc(HUGE_PAGE_BYTES, words * sizeof *table) : NULL;
    uint64_t value = 1, near = after(1, AHEAD), far = after(1, 2 * AHEAD);

    if (!table) {
        fprintf(stderr, "Usage: bare_updates LOG2_WORDS\n");
        return EXIT_FAILURE;
    }
    madvise(table, words * sizeof *table, MADV_HUGEPAGE);
    memset(table, 1, words * sizeof *table);
    double start = now_seconds();

    for (uint64_t i = 0; i < 8 * words; i++) {
        value = after(value, 1);
        near = after(near, 1);
        far = after(far, 1);
        __builtin_prefetch(&table[far & (words - 1)], 1);
        __builtin_prefetch(&table[near & (words - 1)], 1);
        ((volatile uint64_t *)table)[value & (words - 1)] ^= value;
    }
    printf("%.5f\n", 8 * (double)words / (now_seconds() - start) / 1e9);
    free(table);
    return EXIT_SUCCESS;
}
