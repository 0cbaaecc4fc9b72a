/*
 * Usage: bare_copy BYTES SECONDS
 *
 * Prints the GB/s of memcpy() between two buffers on transparent hugepages.
 */
#define _GNU_SOURCE 1
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "timing.h"

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "Usage: bare_copy BYTES SECONDS\n");
        return EXIT_FAILURE;
    }
    const size_t bytes = strtoul(argv[1], NULL, 10);
    void *from = new_buffer(bytes, true), *to = new_buffer(bytes, true);
    const double start = now_seconds(), end = start + strtod(argv[2], NULL);
    double copied = 0;

    while (now_seconds() < end) {
        memcpy(to, from, bytes);
        __asm__ volatile("" : : "r"(to) : "memory"); /* so that the copy is made */
        copied += (double)bytes;
    }
    printf("%g\n", copied / (now_seconds() - start) / 1e9);
    free(from);
    free(to);
    return EXIT_SUCCESS;
}
