#include "net/link/faults.h"

#define LONGEST_HOLD (100 * MICROSECOND)

enum {
    MOST_OVERTAKERS = 8
};

void faults_init(struct faults *faults, struct fault_rates rates, uint64_t seed,
                 frame_sink *deliver, void *sink)
{
    seed = scatter(seed + 1);
    *faults = (struct faults){.rates = rates,
                              .deliver = deliver,
                              .sink = sink,
                              .seed = {seed >> 16, seed >> 32, seed >> 48}};
}

static bool draw_fault(struct faults *faults, double rate)
{
    return rate > 0 && erand48(faults->seed) < rate;
}

static size_t draw_below(struct faults *faults, size_t bound)
{
    return nrand48(faults->seed) % bound;
}

static void deliver_held(struct faults *faults)
{
    size_t length = faults->held_length;

    faults->held_length = 0;
    faults->deliver(faults->sink, faults->held, length, faults->held_source);
}

void faults_pass(struct faults *faults, const uint8_t *frame, size_t length, struct next_hop source,
                 uint64_t now)
{
    uint8_t damaged[LINK_MAX_MTU];

    if (!length || draw_fault(faults, faults->rates.drop)) {
        faults->dropped++;
        return;
    }
    length = RTE_MIN(length, sizeof damaged);
    if (draw_fault(faults, faults->rates.corrupt)) {
        frame = memcpy(damaged, frame, length);
        damaged[draw_below(faults, length)] ^= 1 + draw_below(faults, UINT8_MAX);
    }
    if (draw_fault(faults, faults->rates.duplicate))
        faults->deliver(faults->sink, frame, length, source);
    if (draw_fault(faults, faults->rates.reorder)) {
        if (faults->held_length)
            deliver_held(faults);
        memcpy(faults->held, frame, length);
        faults->held_length = length;
        faults->held_source = source;
        faults->held_until = now + LONGEST_HOLD;
        faults->overtakers = 1 + draw_below(faults, MOST_OVERTAKERS);
        return;
    }
    faults->deliver(faults->sink, frame, length, source);
    if (faults->held_length && --faults->overtakers == 0)
        deliver_held(faults);
}

void faults_flush(struct faults *faults, uint64_t now)
{
    if (faults->held_length && now >= faults->held_until)
        deliver_held(faults);
}
