/*
 * Shared memory that can be passed to another process. It is a sealed memfd, so it has no name in
 * any file system, and is freed when the last process that holds it ends.
 */
#pragma once

#include <stddef.h>

enum pages {
    PAGES_SMALL,
    PAGES_TRANSPARENT, /* transparent hugepages */
    PAGES_HUGE,        /* reserved (hugetlb) hugepages */
};

/* One mapping. `base` is NULL if nothing is mapped. */
struct memory {
    void *base;
    size_t bytes;
    enum pages pages;
};

/*
 * Creates and maps zeroed memory. Returns its descriptor, for the caller to close, or a negative
 * errno.
 */
int memory_create(struct memory *memory, const char *name, size_t bytes);

/*
 * Like memory_create(), but maps only the first `bytes` of a file of `file_bytes`. The rest of the
 * file costs nothing until it is used.
 */
int memory_create_sparse(struct memory *memory, const char *name, size_t bytes, size_t file_bytes);

/*
 * Like memory_create(), but allocates all the pages at once, on this thread's NUMA node and in the
 * largest size that is available. Unless `others_may_write`, other processes can map it only for
 * reading. Fails with -ENOMEM if a memory cgroup has no room for it.
 */
int memory_create_large(struct memory *memory, const char *name, size_t bytes,
                        bool others_may_write);

/*
 * These map a peer's memory, from its start or from `offset`. They fail with -EPROTO unless the
 * file is large enough and sealed against shrinking, so that the peer cannot cause a SIGBUS here.
 */
int memory_map(struct memory *memory, int descriptor, size_t bytes);
int memory_map_part(struct memory *memory, int descriptor, size_t offset, size_t bytes);

/* Like memory_map(), for a peer's memory from memory_create_large(), which may be on hugepages. */
int memory_map_large(struct memory *memory, int descriptor, size_t bytes, bool writable);

/* Maps a range of read-only zeros, for memory_overlay(). */
int memory_create_blank(struct memory *memory, size_t bytes);

/*
 * Maps a piece of a peer's file, read-only, at `position` in a range from memory_create_blank().
 * The file need not be sealed: its owner is trusted not to shrink it.
 */
int memory_overlay(const struct memory *blank, size_t position, int descriptor, size_t offset,
                   size_t bytes);

/* Unmaps the memory, if any is mapped, and zeroes the struct. */
void memory_unmap(struct memory *memory);
