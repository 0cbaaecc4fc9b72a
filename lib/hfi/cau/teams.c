#include "hfi/cau/teams.h"

#include <rte_common.h>

/* The things that are to be joined into teams: either one host's members, or the hosts. */
struct team_row {
    const uint32_t *starts; /* the position of each; or NULL if they are consecutive from `first` */
    uint32_t first;
    uint32_t count;
    uint32_t me;
};

static unsigned levels_for(uint32_t count, uint32_t radix)
{
    unsigned levels = 0;

    for (uint32_t covered = 1; covered < count; covered *= radix)
        levels++;
    return levels;
}

/*
 * Adds the levels that join a row into one team, with teams as even as they can be. Every member
 * must add the same number of levels, so that number depends on the longest row of any member.
 */
static void add_levels(struct teams *teams, struct team_row row, uint32_t longest)
{
    uint32_t radix = 2;

    while (levels_for(longest, radix) > levels_for(longest, TEAM_RADIX))
        radix++;
    for (uint32_t part = 1; part < longest; part *= radix) {
        struct team *team = &teams->at[++teams->top];
        const uint32_t start = row.me - row.me % (part * radix);
        const uint32_t end = RTE_MIN(start + part * radix, row.count);

        team->parts = (end - start + part - 1) / part;
        for (uint32_t i = 0; i <= team->parts; i++) {
            const uint32_t index = RTE_MIN(start + i * part, end);

            team->part_starts[i] = row.starts ? row.starts[index] : row.first + index;
        }
        team->first = team->part_starts[0];
        team->count = team->part_starts[team->parts] - team->first;
    }
}

void teams_make(struct teams *teams, const struct placement *placement, uint32_t position)
{
    const uint32_t host = placement->hosts[position];
    const uint32_t first = placement->host_starts[host];

    *teams = (struct teams){.at[0] = {.first = position, .count = 1}};
    add_levels(
        teams,
        (struct team_row){NULL, first, placement->host_starts[host + 1] - first, position - first},
        placement->most_on_a_host);
    add_levels(teams, (struct team_row){placement->host_starts, 0, placement->host_count, host},
               placement->host_count);
}
