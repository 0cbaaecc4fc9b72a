#include "net/link/congestion.h"

#include <rte_common.h>

enum {
    MIN_CWND = 4,
    INITIAL_CWND = 32,
    QUEUED_WHEN_CONGESTED = 64, /* a longer queue of our own frames means congestion */
    LOSS_RATE_ONE = 65536,
    LOSS_WHEN_CONGESTED = LOSS_RATE_ONE * 3 / 100,
    LOSS_MEMORY = 256, /* loss_rate is an average over about this many frames */
};

struct congestion congestion_new(void)
{
    return (struct congestion){.cwnd = INITIAL_CWND, .slow_start = true, .min_rtt = UINT64_MAX};
}

void congestion_on_rtt_sample(struct congestion *congestion, uint64_t rtt)
{
    congestion->srtt = congestion->srtt ? congestion->srtt - congestion->srtt / 8 + rtt / 8 : rtt;
    congestion->min_rtt = RTE_MIN(congestion->min_rtt, rtt);
}

void congestion_on_ack(struct congestion *congestion, unsigned in_flight)
{
    congestion->loss_rate -= congestion->loss_rate / LOSS_MEMORY;

    /* A window that is not being used has not been shown to be safe. */
    if (congestion->cwnd == LINK_WINDOW_FRAMES || 4 * in_flight < congestion->cwnd)
        return;
    if (congestion->slow_start || ++congestion->acked >= congestion->cwnd) {
        congestion->cwnd++;
        congestion->acked = 0;
    }
}

/* As in TCP Vegas, cwnd * queueing_delay / srtt estimates how many of our frames are queued. */
static bool is_congested(const struct congestion *congestion)
{
    uint64_t queueing_delay = congestion->srtt - RTE_MIN(congestion->min_rtt, congestion->srtt);

    return congestion->loss_rate > LOSS_WHEN_CONGESTED ||
           congestion->cwnd * queueing_delay > QUEUED_WHEN_CONGESTED * congestion->srtt;
}

void congestion_on_loss(struct congestion *congestion, uint64_t sent_at, uint64_t now)
{
    congestion->loss_rate += (LOSS_RATE_ONE - congestion->loss_rate) / LOSS_MEMORY;

    /* Ignoring frames sent before the last reduction allows only one for each round trip. */
    if (sent_at <= congestion->reduced_at || !is_congested(congestion))
        return;
    congestion->cwnd = RTE_MAX(congestion->cwnd * 5 / 8, (unsigned)MIN_CWND);
    congestion->slow_start = false;
    congestion->acked = 0;
    congestion->reduced_at = now;
}
