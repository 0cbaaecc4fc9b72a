/* A group's members in the order of their hosts. A member's place in that order is its position. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct placement {
    uint32_t count;
    uint32_t host_count;
    uint32_t most_on_a_host;
    uint32_t *members;     /* by position */
    uint32_t *positions;   /* by member */
    uint32_t *hosts;       /* by position: its host, counting from 0 */
    uint32_t *host_starts; /* each host's first position, and then `count` */
};

/* hosts[member] is any number that identifies that member's host. Returns 0 or -ENOMEM. */
int placement_make(struct placement *placement, const uint32_t *hosts, uint32_t count);

/* Frees what placement_make() allocated. */
void placement_free(struct placement *placement);
