/*
 * Buffers in which long messages are put together. Fresh memory costs a page fault every 4 KiB, so
 * a few are kept for the next messages, whoever sends them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    BUFFER_POOL_BYTES = 64 << 20, /* the most that is kept */
    BUFFER_POOL_COUNT = 16,
};

struct buffer {
    size_t room;
    bool is_recent; /* it has been used since the last trim */
    alignas(max_align_t) uint8_t data[];
};

/* Starts as zeros. */
struct buffer_pool {
    unsigned count;
    size_t bytes;
    struct buffer *spare[BUFFER_POOL_COUNT]; /* the least recently used first */
};

/* NULL if there is no memory. */
struct buffer *buffer_take(struct buffer_pool *pool, size_t bytes);

/* Sets *buffer to NULL, which it may be already. */
void buffer_give_back(struct buffer_pool *pool, struct buffer **buffer);

/* Frees the spare buffers that have not been used since the last call. */
void buffer_pool_trim(struct buffer_pool *pool);

void buffer_pool_free(struct buffer_pool *pool);
