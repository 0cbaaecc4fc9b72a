/*
 * Fault injection: drops, duplicates, reorders and corrupts received frames before the relay sees
 * them. The faults are drawn from a seed, so a run can be repeated. The [faults] section of the
 * fabric file and the simulator both use it.
 */
#pragma once

#include "net/link/link.h"

/* For each kind of fault, the probability that a frame suffers it, from 0 to 1. */
struct fault_rates {
    double drop;
    double duplicate;
    double reorder;
    double corrupt;
};

/* Receives each frame that is not dropped. `source` is where the frame came from. */
typedef void frame_sink(void *sink, const uint8_t *frame, size_t length, struct next_hop source);

struct faults {
    struct fault_rates rates;
    frame_sink *deliver;
    void *sink;
    unsigned short seed[3]; /* the state for erand48() */
    uint64_t dropped;       /* frames dropped so far */

    /* Reordering holds one frame back while later ones overtake it. */
    size_t held_length; /* 0 if no frame is held */
    struct next_hop held_source;
    uint64_t held_until;
    unsigned overtakers; /* how many more frames are to overtake it */
    uint8_t held[LINK_MAX_MTU];
};

/* True if any fault is enabled. */
static inline bool faults_any(const struct fault_rates *rates)
{
    return rates->drop + rates->duplicate + rates->reorder + rates->corrupt > 0;
}

/* Prepares to pass frames on to deliver(sink, ...). */
void faults_init(struct faults *faults, struct fault_rates rates, uint64_t seed,
                 frame_sink *deliver, void *sink);

/* Takes a received frame, applies the faults that are drawn for it, and delivers what is left. */
void faults_pass(struct faults *faults, const uint8_t *frame, size_t length, struct next_hop source,
                 uint64_t now);

/* Delivers the held frame if it has waited long enough for others to overtake it. */
void faults_flush(struct faults *faults, uint64_t now);
