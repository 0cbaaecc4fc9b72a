/*
 * Congestion control: how many frames a link may have in flight.
 *
 * It is TCP's AIMD, counted in frames. The congestion window (cwnd) doubles each round trip during
 * slow start, and afterwards grows by one frame each round trip. On congestion it shrinks to 5/8 of
 * its size, so links that compete converge on equal rates.
 *
 * Unlike in TCP Reno, a loss alone does not count as congestion. There must be a second sign:
 * either the round-trip time shows that many of our own frames are queued, or losses are frequent.
 * So a cable that loses one frame in a hundred keeps its speed.
 *
 * All times are in nanoseconds.
 */
#pragma once

#include <stdint.h>

enum {
    LINK_WINDOW_FRAMES = 256 /* the largest cwnd, and the size of the receive window */
};

struct congestion {
    unsigned cwnd;       /* in frames */
    unsigned acked;      /* frames acknowledged since cwnd last changed */
    bool slow_start;     /* true until the first congestion */
    unsigned loss_rate;  /* a moving average of the share of frames lost, out of 65536 */
    uint64_t srtt;       /* the smoothed round-trip time; 0 until the first sample */
    uint64_t min_rtt;    /* the shortest round-trip time seen since the link last changed path */
    uint64_t reduced_at; /* when cwnd was last reduced */
};

/* Returns the state for a new session, which begins in slow start. */
struct congestion congestion_new(void);

/* Updates srtt and min_rtt with one measured round trip. */
void congestion_on_rtt_sample(struct congestion *congestion, uint64_t rtt);

/* Records that a frame was acknowledged, and may grow cwnd. `in_flight` includes that frame. */
void congestion_on_ack(struct congestion *congestion, unsigned in_flight);

/*
 * Records the loss of a frame that was sent at `sent_at`, and reduces cwnd if the path is
 * congested.
 */
void congestion_on_loss(struct congestion *congestion, uint64_t sent_at, uint64_t now);
