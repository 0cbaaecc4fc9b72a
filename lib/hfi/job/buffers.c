#include "hfi/job/buffers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A buffer that is too long to keep is fresh for every message, and hugepages make that cheaper. */
static struct message_buffer *allocate_buffer(size_t bytes)
{
    struct message_buffer *buffer = bytes < SIZE_MAX / 2 ? malloc(sizeof *buffer + bytes) : NULL;

    if (!buffer)
        return NULL;
    if (bytes > BUFFER_POOL_BYTES)
        madvise((uint8_t *)buffer - (uintptr_t)buffer % getpagesize(), bytes, MADV_HUGEPAGE);
    buffer->room = bytes;
    return buffer;
}

static struct message_buffer *remove_spare(struct buffer_pool *pool, unsigned index)
{
    struct message_buffer *buffer = pool->spare[index];

    pool->bytes -= buffer->room;
    pool->count--;
    memmove(&pool->spare[index], &pool->spare[index + 1], (pool->count - index) * sizeof buffer);
    return buffer;
}

/*
 * A buffer of more than twice the length is passed over, or short messages would keep it from ever
 * being trimmed.
 */
struct message_buffer *buffer_take(struct buffer_pool *pool, size_t bytes)
{
    for (unsigned index = pool->count; index-- > 0;) {
        if (pool->spare[index]->room >= bytes && pool->spare[index]->room / 2 <= bytes)
            return remove_spare(pool, index);
    }
    return allocate_buffer(bytes);
}

void buffer_give_back(struct buffer_pool *pool, struct message_buffer **buffer)
{
    struct message_buffer *spare = *buffer;

    *buffer = NULL;
    if (!spare || spare->room > BUFFER_POOL_BYTES) {
        free(spare);
        return;
    }
    while (pool->count == BUFFER_POOL_COUNT || pool->bytes + spare->room > BUFFER_POOL_BYTES)
        free(remove_spare(pool, 0));
    spare->is_recent = true;
    pool->spare[pool->count++] = spare;
    pool->bytes += spare->room;
}

void buffer_pool_trim(struct buffer_pool *pool)
{
    while (pool->count && !pool->spare[0]->is_recent)
        free(remove_spare(pool, 0));
    for (unsigned index = 0; index < pool->count; index++)
        pool->spare[index]->is_recent = false;
}

void buffer_pool_free(struct buffer_pool *pool)
{
    while (pool->count)
        free(remove_spare(pool, 0));
}
