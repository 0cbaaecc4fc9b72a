#include "net/link/congestion.h"

#include <rte_common.h>

enum {
    LEAST_WINDOW = 4,
    FIRST_WINDOW = 32,
    QUEUED_WHEN_CONGESTED = 64, /* frames */
    WHOLE = 65536,
    LOSS_WHEN_CONGESTED = WHOLE * 3 / 100,
    LOSS_MEMORY = 256, /* frames */
};

struct pace pace_new(void)
{
    return (struct pace){.window = FIRST_WINDOW, .doubling = true, .least_round_trip = UINT64_MAX};
}

void pace_measured(struct pace *pace, uint64_t round_trip)
{
    pace->round_trip =
        pace->round_trip ? pace->round_trip - pace->round_trip / 8 + round_trip / 8 : round_trip;
    pace->least_round_trip = RTE_MIN(pace->least_round_trip, round_trip);
}

void pace_arrived(struct pace *pace, unsigned in_flight)
{
    pace->loss -= pace->loss / LOSS_MEMORY;

    /* A window that is not being used has not been shown to be safe. */
    if (pace->window == LINK_WINDOW_FRAMES || 4 * in_flight < pace->window)
        return;
    if (pace->doubling || ++pace->credit >= pace->window) {
        pace->window++;
        pace->credit = 0;
    }
}

static bool is_congested(const struct pace *pace)
{
    uint64_t queueing = pace->round_trip - RTE_MIN(pace->least_round_trip, pace->round_trip);

    return pace->loss > LOSS_WHEN_CONGESTED ||
           pace->window * queueing > QUEUED_WHEN_CONGESTED * pace->round_trip;
}

void pace_lost(struct pace *pace, uint64_t sent_at, uint64_t now)
{
    pace->loss += (WHOLE - pace->loss) / LOSS_MEMORY;
    if (sent_at <= pace->shrunk_at || !is_congested(pace)) /* once for each round trip */
        return;
    pace->window = RTE_MAX(pace->window * 5 / 8, (unsigned)LEAST_WINDOW);
    pace->doubling = false;
    pace->credit = 0;
    pace->shrunk_at = now;
}
