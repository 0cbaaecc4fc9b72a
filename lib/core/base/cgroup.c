#include "core/base/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <rte_common.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOUNT_POINT "/sys/fs/cgroup"

/* Version 1 shows "no limit" as a number near 2^63. */
#define LEAST_UNLIMITED (UINT64_C(1) << 62)

enum {
    TEXT_BYTES = 4096,
    NAME_BYTES = 64,
};

struct cgroup {
    bool is_v1;
    size_t mount_length; /* how much of `folder` is the mount point */
    char folder[PATH_MAX];
};

static bool read_text(const char *folder, const char *name, char text[TEXT_BYTES])
{
    char path[PATH_MAX + NAME_BYTES];

    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, TEXT_BYTES - 1);

    if (file >= 0)
        close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* Returns `otherwise` if the file is missing, or says that there is no limit. */
static uint64_t read_bytes(const struct cgroup *cgroup, const char *name, uint64_t otherwise)
{
    char text[TEXT_BYTES], *end;

    read_text(cgroup->folder, name, text);
    uint64_t bytes = strtoull(text, &end, 10);

    return end == text || bytes >= LEAST_UNLIMITED ? otherwise : bytes;
}

/* The number on the line of memory.stat that starts with `key`, or 0. */
static uint64_t statistic(const char *text, const char *key)
{
    const size_t length = strlen(key);

    for (const char *at = text; (at = strstr(at, key)); at += length) {
        if ((at == text || at[-1] == '\n') && at[length] == ' ')
            return strtoull(at + length, NULL, 10);
    }
    return 0;
}

static bool is_in_list(char *list, const char *word)
{
    for (const char *item; (item = strsep(&list, ","));) {
        if (strcmp(item, word) == 0)
            return true;
    }
    return false;
}

/*
 * Returns the path of this process's cgroup for a controller. The lines of /proc/self/cgroup are
 * ID:CONTROLLERS:PATH. The line for version 2 lists no controllers, and stands for all those that
 * no other line lists.
 */
static const char *find_path(char *lines, const char *controller, bool *is_v1)
{
    const char *v2_path = NULL;

    for (char *line; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");

        if (!line)
            continue;
        if (!*controllers)
            v2_path = line;
        else if ((*is_v1 = is_in_list(controllers, controller)))
            return line;
    }
    return v2_path;
}

static bool find_cgroup(struct cgroup *cgroup, const char *controller)
{
    char lines[TEXT_BYTES];

    cgroup->is_v1 = false;
    read_text("/proc/self", "cgroup", lines);
    const char *path = find_path(lines, controller, &cgroup->is_v1);

    /* The second case is a cgroup outside this process's cgroup namespace. */
    if (!path || strncmp(path, "/..", 3) == 0)
        return false;
    /* Beside version 1's hierarchies, that of version 2 is mounted one folder down. */
    const char *below = cgroup->is_v1                               ? controller
                        : access(MOUNT_POINT "/unified", F_OK) == 0 ? "unified"
                                                                    : ".";

    cgroup->mount_length = snprintf(cgroup->folder, PATH_MAX, MOUNT_POINT "/%s", below);
    /* A container may have only its own part of the tree mounted, so try each tail of the path. */
    for (; path && strlen(path) > 1; path = strchr(path + 1, '/')) {
        snprintf(cgroup->folder + cgroup->mount_length, PATH_MAX - cgroup->mount_length, "%s",
                 path);
        if (access(cgroup->folder, F_OK) == 0)
            return true;
    }
    cgroup->folder[cgroup->mount_length] = '\0';
    return true;
}

static bool move_to_parent(struct cgroup *cgroup)
{
    char *slash = strrchr(cgroup->folder + cgroup->mount_length, '/');

    if (slash)
        *slash = '\0';
    return slash;
}

static uint64_t excess(uint64_t amount, uint64_t over)
{
    return amount > over ? amount - over : 0;
}

static void apply_limit(struct cgroup_room *room, uint64_t limit, uint64_t used)
{
    if (limit < LEAST_UNLIMITED && excess(limit, used) < room->free)
        *room = (struct cgroup_room){.limit = limit, .free = excess(limit, used)};
}

static void apply_v2_memory(struct cgroup_room *room, const struct cgroup *cgroup)
{
    const uint64_t limit = read_bytes(cgroup, "memory.max", CGROUP_UNLIMITED);
    char stat[TEXT_BYTES];

    if (limit == CGROUP_UNLIMITED)
        return;
    read_text(cgroup->folder, "memory.stat", stat);
    const uint64_t cached = statistic(stat, "active_file") + statistic(stat, "inactive_file") +
                            statistic(stat, "slab_reclaimable");

    apply_limit(room, limit, excess(read_bytes(cgroup, "memory.current", 0), cached));
}

/*
 * `inherits` is for the process's own cgroup. It reads the inherited limit even if the cgroup has
 * none of its own, and so covers ancestors that are not mounted.
 */
static void apply_v1_memory(struct cgroup_room *room, const struct cgroup *cgroup, bool inherits)
{
    uint64_t limit = read_bytes(cgroup, "memory.limit_in_bytes", CGROUP_UNLIMITED);
    char stat[TEXT_BYTES];

    if (limit == CGROUP_UNLIMITED && !inherits)
        return;
    read_text(cgroup->folder, "memory.stat", stat);
    limit = statistic(stat, "hierarchical_memory_limit") ?: limit;
    if (limit >= LEAST_UNLIMITED)
        return;
    /*
     * Version 1 does not say how much of the kernel's memory is cached file names. Page tables,
     * stacks and sockets seldom take an eighth of the limit, so whatever is over that counts as
     * cache.
     */
    const uint64_t cached = statistic(stat, "total_active_file") +
                            statistic(stat, "total_inactive_file") +
                            excess(read_bytes(cgroup, "memory.kmem.usage_in_bytes", 0), limit / 8);

    apply_limit(room, limit, excess(read_bytes(cgroup, "memory.usage_in_bytes", 0), cached));
    apply_limit(room, read_bytes(cgroup, "memory.memsw.limit_in_bytes", CGROUP_UNLIMITED),
                excess(read_bytes(cgroup, "memory.memsw.usage_in_bytes", 0), cached));
}

struct cgroup_room cgroup_memory_room(void)
{
    struct cgroup_room room = {CGROUP_UNLIMITED, CGROUP_UNLIMITED};
    struct cgroup cgroup;
    bool is_own = true;

    for (bool found = find_cgroup(&cgroup, "memory"); found; found = move_to_parent(&cgroup)) {
        if (cgroup.is_v1)
            apply_v1_memory(&room, &cgroup, is_own);
        else
            apply_v2_memory(&room, &cgroup);
        is_own = false;
    }
    return room;
}

/* The files are named after the page's size, as in hugetlb.2MB.max. */
static uint64_t read_hugetlb(const struct cgroup *cgroup, size_t page_bytes, const char *counter,
                             const char *file, uint64_t otherwise)
{
    const int shift = page_bytes >> 30 ? 30 : page_bytes >> 20 ? 20 : 10;
    char name[NAME_BYTES];

    snprintf(name, sizeof name, "hugetlb.%zu%cB.%s%s", page_bytes >> shift, " KMG"[shift / 10],
             counter, file);
    return read_bytes(cgroup, name, otherwise);
}

struct cgroup_room cgroup_hugepage_room(size_t page_bytes)
{
    static const char *const counters[] = {"", "rsvd."}; /* pages in use, and pages reserved */
    struct cgroup_room room = {CGROUP_UNLIMITED, CGROUP_UNLIMITED};
    struct cgroup cgroup;

    for (bool found = find_cgroup(&cgroup, "hugetlb"); found; found = move_to_parent(&cgroup)) {
        const char *limit = cgroup.is_v1 ? "limit_in_bytes" : "max";
        const char *used = cgroup.is_v1 ? "usage_in_bytes" : "current";

        for (size_t i = 0; i < RTE_DIM(counters); i++)
            apply_limit(&room,
                        read_hugetlb(&cgroup, page_bytes, counters[i], limit, CGROUP_UNLIMITED),
                        read_hugetlb(&cgroup, page_bytes, counters[i], used, 0));
    }
    return room;
}
