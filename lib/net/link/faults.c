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

static bool strikes(struct faults *faults, double rate)
{
    return rate > 0 && erand48(faults->seed) < rate;
}

static size_t below(struct faults *faults, size_t bound)
{
    return nrand48(faults->seed) % bound;
}

static void let_go(struct faults *faults)
{
    size_t length = faults->held_length;

    faults->held_length = 0;
    faults->deliver(faults->sink, faults->held, length, faults->held_path);
}

void faults_pass(struct faults *faults, const uint8_t *frame, size_t length, struct path path,
                 uint64_t now)
{
    uint8_t damaged[LINK_MAX_MTU];

    if (!length || strikes(faults, faults->rates.drop)) {
        faults->dropped++;
        return;
    }
    length = RTE_MIN(length, sizeof damaged);
    if (strikes(faults, faults->rates.corrupt)) {
        frame = memcpy(damaged, frame, length);
        damaged[below(faults, length)] ^= 1 + below(faults, UINT8_MAX);
    }
    if (strikes(faults, faults->rates.duplicate))
        faults->deliver(faults->sink, frame, length, path);
    if (strikes(faults, faults->rates.reorder)) {
        if (faults->held_length)
            let_go(faults);
        memcpy(faults->held, frame, length);
        faults->held_length = length;
        faults->held_path = path;
        faults->held_until = now + LONGEST_HOLD;
        faults->overtakers = 1 + below(faults, MOST_OVERTAKERS);
        return;
    }
    faults->deliver(faults->sink, frame, length, path);
    if (faults->held_length && --faults->overtakers == 0)
        let_go(faults);
}

void faults_flush(struct faults *faults, uint64_t now)
{
    if (faults->held_length && now >= faults->held_until)
        let_go(faults);
}
