/* Barrier, and allreduce of doubles. */
#include "bench/bench.h"
#include "launch/launch.h"

enum {
    MOST_BYTES = 1 << 20
};

/* Nobody may leave a barrier before the last has entered it. All the ranks share one clock. */
static void check_barrier(struct trial *trial)
{
    int64_t latest[2] = {now_ns()};

    must(shfi_barrier(trial->job));
    latest[1] = -now_ns();
    must(shfi_allreduce(trial->job, latest, 2, SHFI_INT64, SHFI_MAX));
    trial->errors += trial->rank == 0 && latest[0] > -latest[1];
}

static uint64_t barriers(struct trial *trial, uint64_t rounds)
{
    for (uint64_t round = 0; round < rounds; round++) {
        if (trial->checking)
            check_barrier(trial);
        else
            must(shfi_barrier(trial->job));
    }
    return trial->rank == 0 ? rounds : 0;
}

static uint64_t allreduces(struct trial *trial, uint64_t rounds)
{
    size_t count = (trial->size + sizeof(double) - 1) / sizeof(double);
    double ranks = trial->settings->ranks;
    double *values = trial->state;

    for (uint64_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++)
            values[i] = (int64_t)(round + i + trial->rank);
        must(shfi_allreduce(trial->job, values, count, SHFI_DOUBLE, SHFI_SUM));
        for (size_t i = 0; trial->checking && i < count; i++)
            trial->errors += values[i] != ranks * (round + i) + ranks * (ranks - 1) / 2;
    }
    return trial->rank == 0 ? rounds : 0;
}

static void open_values(struct trial *trial)
{
    trial->state = must_allocate(MOST_BYTES);
}

static void close_values(struct trial *trial)
{
    free(trial->state);
}

const struct benchmark bench_barrier = {"barrier",
                                        "One barrier",
                                        UNIT_MICROSECONDS,
                                        .least_ranks = 1,
                                        .most_ranks = LAUNCH_MAX_RANKS,
                                        .run = barriers};
const struct benchmark bench_allreduce = {"allreduce",
                                          "One sum of doubles",
                                          UNIT_MICROSECONDS,
                                          .least_ranks = 1,
                                          .most_ranks = LAUNCH_MAX_RANKS,
                                          .least_size = 1,
                                          .most_size = MOST_BYTES,
                                          .default_sizes = {8, 64},
                                          .open = open_values,
                                          .run = allreduces,
                                          .close = close_values};
