/* Collectives. A size is that of the vector, or of one block; reductions sum doubles. */
#include "bench/bench.h"
#include "launch/launch.h"

enum {
    MAX_BYTES = 1 << 30
};

/* Each rank adds 1 to rank 0's word before it enters, so rank 0 must see them all as it leaves. */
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

struct vectors {
    size_t bytes;
    uint8_t *input;
    uint8_t *output;
    int root; /* it moves on at each call, so that calls cannot overlap */
};

static void open_vectors(struct trial *trial)
{
    trial->state = must_allocate(sizeof(struct vectors));
}

static void close_vectors(struct trial *trial)
{
    struct vectors *vectors = trial->state;

    free(vectors->input);
    free(vectors->output);
    free(vectors);
}

static struct vectors *vectors_of(struct trial *trial, size_t bytes)
{
    struct vectors *vectors = trial->state;

    if (vectors->bytes != bytes) {
        free(vectors->input);
        free(vectors->output);
        *vectors = (struct vectors){bytes, must_allocate(bytes), must_allocate(bytes), 0};
    }
    return vectors;
}

static uint64_t allreduces(struct trial *trial, uint64_t rounds)
{
    const size_t count = (trial->size + sizeof(double) - 1) / sizeof(double);
    const struct vectors *vectors = vectors_of(trial, count * sizeof(double));
    const double ranks = trial->settings->ranks;
    double *values = (double *)vectors->input, *sums = (double *)vectors->output;
    shfi_group *group = shfi_everyone(trial->job);

    for (uint64_t round = 0; round < rounds; round++) {
        for (size_t i = 0; trial->checking && i < count; i++)
            values[i] = (int64_t)(round + i + trial->rank);
        must(shfi_group_allreduce(group, values, sums, count, SHFI_DOUBLE, SHFI_SUM));
        for (size_t i = 0; trial->checking && i < count; i++)
            trial->errors += sums[i] != ranks * (round + i) + ranks * (ranks - 1) / 2;
    }
    return trial->rank == 0 ? rounds : 0;
}

static uint64_t bcasts(struct trial *trial, uint64_t rounds)
{
    struct vectors *vectors = vectors_of(trial, trial->size);

    for (uint64_t round = 0; round < rounds; round++) {
        uint8_t *data = trial->rank == vectors->root ? vectors->input : vectors->output;

        if (trial->checking)
            pattern_fill(vectors->input, trial->size, round);
        must(shfi_bcast(trial->job, data, trial->size, vectors->root));
        trial->errors += trial->checking && !pattern_holds(data, trial->size, round);
        vectors->root = vectors->root + 1 < trial->settings->ranks ? vectors->root + 1 : 0;
    }
    return trial->rank == 0 ? rounds : 0;
}

static uint64_t alltoalls(struct trial *trial, uint64_t rounds)
{
    const size_t size = trial->size;
    const int ranks = trial->settings->ranks;
    const struct vectors *vectors = vectors_of(trial, ranks * size);
    shfi_group *group = shfi_everyone(trial->job);

    for (uint64_t round = 0; round < rounds; round++) {
        for (int to = 0; trial->checking && to < ranks; to++)
            pattern_fill(vectors->input + to * size, size,
                         (round * ranks + trial->rank) * ranks + to);
        must(shfi_group_alltoall(group, vectors->input, vectors->output, size));
        for (int from = 0; trial->checking && from < ranks; from++)
            trial->errors += !pattern_holds(vectors->output + from * size, size,
                                            (round * ranks + from) * ranks + trial->rank);
    }
    return trial->rank == 0 ? rounds : 0;
}

#define ON_ANY_RANKS .unit = UNIT_MICROSECONDS, .min_ranks = 1, .max_ranks = LAUNCH_MAX_RANKS
#define ON_VECTORS                                                                                 \
    ON_ANY_RANKS, .min_size = 1, .max_size = MAX_BYTES, .default_sizes = {8, 1 << 20},             \
        .open = open_vectors, .close = close_vectors

const struct bench_spec bench_barrier = {"barrier", "One barrier", ON_ANY_RANKS, .run = barriers};
const struct bench_spec bench_allreduce = {"allreduce", "One sum of doubles", ON_VECTORS,
                                           .run = allreduces};
const struct bench_spec bench_bcast = {"bcast", "One broadcast, from each rank in turn", ON_VECTORS,
                                       .run = bcasts};
const struct bench_spec bench_alltoall = {"alltoall", "One block from each rank to each",
                                          ON_VECTORS, .run = alltoalls};
