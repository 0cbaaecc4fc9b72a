/*
 * How much more memory this process's cgroup and its ancestors allow, under cgroup v1 or v2. The
 * kernel enforces these limits when a page is first touched, with a signal and not with an error.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CGROUP_UNLIMITED UINT64_MAX

/* In bytes. Both are CGROUP_UNLIMITED if there is no limit, or none that can be read. */
struct cgroup_room {
    uint64_t limit; /* of all the limits that apply, the one that leaves the least free */
    uint64_t free;
};

/* Returns the room for ordinary memory. Reclaimable caches count as free, but swap does not. */
struct cgroup_room cgroup_memory_room(void);

/* Returns the room for reserved (hugetlb) hugepages of that size. */
struct cgroup_room cgroup_hugepage_room(size_t page_bytes);
