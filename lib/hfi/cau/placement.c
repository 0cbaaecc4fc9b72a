#include "hfi/cau/placement.h"

#include <stdlib.h>

#include "core/base/error.h"

static int by_host(const void *one, const void *other, void *hosts)
{
    const uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;
    const uint32_t *host = hosts;

    if (host[a] != host[b])
        return host[a] < host[b] ? -1 : 1;
    return a < b ? -1 : 1;
}

int placement_make(struct placement *placement, const uint32_t *hosts, uint32_t count)
{
    uint32_t *members = calloc(4 * (size_t)count + 1, sizeof *members);

    if (!members)
        return fail_no_memory();
    *placement = (struct placement){.count = count,
                                    .members = members,
                                    .positions = members + count,
                                    .hosts = members + 2 * count,
                                    .host_starts = members + 3 * count};
    for (uint32_t member = 0; member < count; member++)
        members[member] = member;
    qsort_r(members, count, sizeof *members, by_host, (void *)hosts);
    for (uint32_t position = 0, start = 0; position < count; position++) {
        if (!position || hosts[members[position]] != hosts[members[start]])
            placement->host_starts[placement->host_count++] = start = position;
        placement->positions[members[position]] = position;
        placement->hosts[position] = placement->host_count - 1;
        if (position - start == placement->most_on_a_host)
            placement->most_on_a_host++;
    }
    placement->host_starts[placement->host_count] = count;
    return 0;
}

void placement_free(struct placement *placement)
{
    free(placement->members);
}
