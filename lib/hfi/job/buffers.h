/*
 * Buffers in which long messages are reassembled. Fresh memory costs a page fault every 4 KiB, so a
 * pool keeps a few buffers for later messages from any sender.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    BUFFER_POOL_BYTES = 64 << 20, /* the most that is kept */
    BUFFER_POOL_COUNT = 16,
};

struct message_buffer {
    size_t room;    /* the length of `data` */
    bool is_recent; /* it has been used since the last trim */
    alignas(max_align_t) uint8_t data[];
};

/* Starts as zeros. */
struct buffer_pool {
    unsigned count;
    size_t bytes;
    struct message_buffer *spare[BUFFER_POOL_COUNT]; /* the least recently used first */
};

/* A buffer of at least that length, from the pool if possible. NULL if there is no memory. */
struct message_buffer *buffer_take(struct buffer_pool *pool, size_t bytes);

/* Returns *buffer to the pool or frees it, and sets it to NULL. It may be NULL already. */
void buffer_give_back(struct buffer_pool *pool, struct message_buffer **buffer);

/* Frees the spare buffers that have not been used since the last call. */
void buffer_pool_trim(struct buffer_pool *pool);

/* Frees all the spare buffers. */
void buffer_pool_free(struct buffer_pool *pool);
