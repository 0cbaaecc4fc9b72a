/*
 * The teams that share the work on a long vector.
 *
 * At level 0 each member is a team of its own. At each level above, up to 16 teams join into one:
 * first within a host, and then between hosts. The top team is the whole group. A vector is cut
 * into one cell for each member of the group, and a team's members each keep an equal run of those.
 *
 *   level 2   | a | b | c | d | e | f |          six members; so at the top, one cell each
 *   level 1   |   a   |   b   |   c   |          a host with three
 *             |           d           |          a host with one
 *             |     e     |     f     |          a host with two
 */
#pragma once

#include "hfi/cau/placement.h"

enum {
    TEAM_RADIX = 16,
    MOST_LEVELS = 1 + 3 + 4, /* for 512 members on each of 16,384 hosts */
};

/* A run of positions, and the teams of the level below that it is made of. */
struct team {
    uint32_t first;
    uint32_t count;
    uint32_t parts;
    uint32_t part_starts[TEAM_RADIX + 1];
};

/* Those of one member. */
struct teams {
    unsigned top;
    struct team at[MOST_LEVELS];
};

void teams_make(struct teams *teams, const struct placement *placement, uint32_t position);

static inline bool run_has(uint32_t first, uint32_t count, uint32_t position)
{
    return position - first < count;
}

/* The first cell of the member at that position. It keeps those up to the next position's. */
static inline uint32_t team_first_cell(const struct team *team, uint32_t cells, uint32_t position)
{
    return (uint64_t)(position - team->first) * cells / team->count;
}

/* The position that keeps a cell, in the team of `count` that starts at `first`. */
static inline uint32_t team_keeper(uint32_t first, uint32_t count, uint32_t cells, uint32_t cell)
{
    return count == 1       ? first
           : count == cells ? cell
                            : first + ((cell + UINT64_C(1)) * count - 1) / cells;
}
