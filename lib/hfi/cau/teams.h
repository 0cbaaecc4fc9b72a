/*
 * The teams that share the work on a long vector.
 *
 * At level 0 each member is a team of its own. At each level above, up to 16 teams join into one:
 * first within a host, and then between hosts. The top team is the whole group. A vector is cut
 * into cells, one for each member of the group. Within a team, each member owns an equal run of the
 * cells. Each row below is the whole vector, marked with the owners of its cells:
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

/* A team is a run of positions. Its parts are the teams of the level below that it is made of. */
struct team {
    uint32_t first;
    uint32_t count;
    uint32_t parts;
    uint32_t part_starts[TEAM_RADIX + 1]; /* each part's first position, and then the team's end */
};

/* The teams that one member belongs to, by level. */
struct teams {
    unsigned top; /* the highest level */
    struct team at[MOST_LEVELS];
};

/* Finds the teams of the member at that position. */
void teams_make(struct teams *teams, const struct placement *placement, uint32_t position);

/* True if `position` is among the `count` positions that start at `first`. */
static inline bool run_has(uint32_t first, uint32_t count, uint32_t position)
{
    return position - first < count;
}

/* The first cell that a position owns in a team. Its run ends where the next position's begins. */
static inline uint32_t team_first_cell(const struct team *team, uint32_t cells, uint32_t position)
{
    return (uint64_t)(position - team->first) * cells / team->count;
}

/* The position that owns a cell, in the team of `count` positions that starts at `first`. */
static inline uint32_t team_cell_owner(uint32_t first, uint32_t count, uint32_t cells,
                                       uint32_t cell)
{
    return count == 1       ? first
           : count == cells ? cell
                            : first + ((cell + UINT64_C(1)) * count - 1) / cells;
}
