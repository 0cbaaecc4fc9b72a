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

struct pace {
    unsigned window;
    unsigned credit; /* frames that have arrived since it last grew */
    bool doubling;   /* as it does until the first congestion */
    unsigned loss;   /* the recent share of frames lost, of 65536 */
    uint64_t round_trip;
    uint64_t least_round_trip;
    uint64_t shrunk_at;
};

struct pace pace_new(void);
void pace_measured(struct pace *pace, uint64_t round_trip);

/* `in_flight` counts this frame too. */
void pace_arrived(struct pace *pace, unsigned in_flight);
void pace_lost(struct pace *pace, uint64_t sent_at, uint64_t now);
