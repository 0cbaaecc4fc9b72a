/* Barrier, and allreduce of doubles. */
#include "bench/bench.h"
#include "launch/launch.h"

enum {
    MOST_BYTES = 1 << 20
};

/* Each rank adds to rank 0's word before it enters, so the word is whole when rank 0 leaves. */
static void check_barriers(struct trial *trial, uint64_t rounds)
{
    shfi_array *entered;

    must(shfi_array_new(trial->job, rounds, sizeof(uint64_t), &entered));
    for (uint64_t round = 0; round < rounds; round++) {
        must(shfi_update(entered, 0, round, SHFI_ADD, 1));
        must(shfi_flush(trial->job));
        must(shfi_barrier(trial->job));
        trial->errors += trial->rank == 0 && ((uint64_t *)shfi_local(entered))[round] !=
                                                 (uint64_t)trial->settings->ranks;
    }
    must(shfi_array_free(entered));
}

static uint64_t barriers(struct trial *trial, uint64_t rounds)
{
    if (trial->checking)
        check_barriers(trial, rounds);
    for (uint64_t round = 0; !trial->checking && round < rounds; round++)
        must(shfi_barrier(trial->job));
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
