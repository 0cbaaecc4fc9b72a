/* A seeded bad network, to stand between a wire and whatever reads it. */
#pragma once

#include "net/link/link.h"

/* The share of frames that each fault strikes. */
struct fault_rates {
    double drop;
    double duplicate;
    double reorder;
    double corrupt;
};

typedef void frame_sink(void *sink, const uint8_t *frame, size_t length, struct next_hop source);

struct faults {
    struct fault_rates rates;
    frame_sink *deliver;
    void *sink;
    unsigned short seed[3];
    uint64_t dropped;

    /* The frame that is being overtaken. */
    size_t held_length;
    struct next_hop held_source;
    uint64_t held_until;
    unsigned overtakers;
    uint8_t held[LINK_MAX_MTU];
};

static inline bool faults_any(const struct fault_rates *rates)
{
    return rates->drop + rates->duplicate + rates->reorder + rates->corrupt > 0;
}

void faults_init(struct faults *faults, struct fault_rates rates, uint64_t seed,
                 frame_sink *deliver, void *sink);
void faults_pass(struct faults *faults, const uint8_t *frame, size_t length, struct next_hop source,
                 uint64_t now);

/* Lets go of a held frame that has waited long enough for others to pass it. */
void faults_flush(struct faults *faults, uint64_t now);
