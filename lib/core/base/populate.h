/* Giving new shared memory its pages at once, so that a shortage is an error and not a signal. */
#pragma once

#include "core/base/memory.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* For a mapped file on reserved hugepages. Fails if a hugetlb cgroup does not allow them. */
int populate_hugetlb(struct memory *memory, int descriptor);

/*
 * For the first `bytes` of any other mapping. Gives transparent hugepages to one that is made of
 * whole, aligned hugepages, where it can. Fails with -ENOMEM before a memory cgroup would kill a
 * process; the caller must then free the memory.
 */
int populate_ordinary(struct memory *memory, size_t bytes);
