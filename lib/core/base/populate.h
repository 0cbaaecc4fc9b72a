/* Giving new shared memory its pages at once, so that a shortage is an error and not a signal. */
#pragma once

#include "core/base/memory.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Allocates a mapped file's reserved hugepages. Fails if a hugetlb cgroup does not allow them. */
int populate_hugetlb(struct memory *memory, int descriptor);

/*
 * Allocates the first `bytes` of any other mapping. One that is made of whole, aligned hugepages
 * gets transparent hugepages where that is possible. Fails with -ENOMEM before a memory cgroup
 * would kill a process, and the caller must then free the memory.
 */
int populate_ordinary(struct memory *memory, size_t bytes);
