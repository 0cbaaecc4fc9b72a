/* Memory that can be passed to another process: a sealed memfd, which nothing outlives. */
#pragma once

#include <stddef.h>

enum pages {
    PAGES_SMALL,
    PAGES_TRANSPARENT,
    PAGES_HUGE,
};

struct memory {
    void *base;
    size_t bytes;
    enum pages pages;
};

/* Maps zeroed memory. Returns its descriptor, for the caller to close, or a negative errno. */
int memory_create(struct memory *memory, const char *name, size_t bytes);

/* The same, as the start of a longer file, whose other parts cost nothing until they are used. */
int memory_create_sparse(struct memory *memory, const char *name, size_t bytes, size_t file_bytes);

/* The same, allocated at once, on this thread's NUMA node and the largest pages to be had. Fails
 * with -ENOMEM if a memory cgroup has no room for it. */
int memory_create_large(struct memory *memory, const char *name, size_t bytes,
                        bool others_may_write);

/* Maps a peer's memory, if nothing that the peer does can take it away. */
int memory_map(struct memory *memory, int descriptor, size_t bytes);
int memory_map_part(struct memory *memory, int descriptor, size_t offset, size_t bytes);

/* The same for what memory_create_large() made. */
int memory_map_large(struct memory *memory, int descriptor, size_t bytes, bool writable);

/* Read-only zeros, and a piece of a file laid over them. Its owner is trusted not to shrink it. */
int memory_create_blank(struct memory *memory, size_t bytes);
int memory_overlay(const struct memory *blank, size_t position, int descriptor, size_t offset,
                   size_t bytes);

void memory_unmap(struct memory *memory);
