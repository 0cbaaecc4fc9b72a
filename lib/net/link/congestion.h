/*
 * Congestion control: how many frames a link may have in flight.
 *
 * The window grows by a frame each round trip and shrinks by a share, so links that compete
 * converge on equal rates. A loss shrinks it only when there is another sign of congestion: many of
 * our own frames are queued, or losses are frequent. A cable that loses a frame in a hundred keeps
 * its speed.
 */
#pragma once

#include <stdint.h>

enum {
    LINK_WINDOW_FRAMES = 256
};

struct congestion {
    unsigned cwnd;
    unsigned acked;     /* frames that have arrived since it last grew */
    bool slow_start;    /* as it does until the first congestion */
    unsigned loss_rate; /* the recent share of frames lost, of 65536 */
    uint64_t srtt;
    uint64_t min_rtt;
    uint64_t reduced_at;
};

struct congestion congestion_new(void);
void congestion_on_rtt_sample(struct congestion *congestion, uint64_t rtt);

/* `in_flight` counts this frame too. */
void congestion_on_ack(struct congestion *congestion, unsigned in_flight);
void congestion_on_loss(struct congestion *congestion, uint64_t sent_at, uint64_t now);
