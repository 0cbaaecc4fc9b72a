/*
 * HPC Challenge RandomAccess, on the public API. The table is spread evenly over any number of
 * ranks, and each rank makes its share of the one stream of updates.
 */
#include "bench/bench.h"
#include "hfi/job/job.h" /* only to report the size of the pages */
#include "launch/launch.h"

enum {
    UPDATES_PER_WORD = 4,
    LOOK_AHEAD = 32, /* the rules allow 1024, but short batches overlap the engine's misses */
    POLYNOMIAL = 7,
};

struct gups_table {
    shfi_array *array;
    unsigned log2_words;
    uint64_t first; /* the words that this rank holds */
    uint64_t count;
};

/* The stream is the powers of x in GF(2^64). */
static inline uint64_t times_x(uint64_t value)
{
    return value << 1 ^ (-(value >> 63) & POLYNOMIAL);
}

static uint64_t product(uint64_t a, uint64_t b)
{
    uint64_t sum = 0;

    for (; b; b >>= 1, a = times_x(a))
        sum ^= b & 1 ? a : 0;
    return sum;
}

static uint64_t stream_after(uint64_t steps)
{
    uint64_t value = 1;

    for (uint64_t power = 2; steps; steps >>= 1, power = product(power, power))
        value = steps & 1 ? product(value, power) : value;
    return value;
}

static void open_table(struct trial *trial)
{
    struct gups_table *table = trial->state = must_allocate(sizeof *table);
    uint64_t ranks = trial->settings->ranks;

    table->log2_words = trial->settings->log2_table;
    uint64_t size = UINT64_C(1) << table->log2_words;
    uint64_t each = (size + ranks - 1) / ranks;

    table->first = RTE_MIN(trial->rank * each, size);
    table->count = RTE_MIN(each, size - table->first);
    must(shfi_array_new(trial->job, each, sizeof(uint64_t), &table->array));
    trial->pages = pages_of(trial->job->window, shfi_local(table->array));

    uint64_t *words = shfi_local(table->array);

    for (uint64_t i = 0; i < table->count; i++)
        words[i] = table->first + i;
}

static uint64_t update_table(struct trial *trial, uint64_t rounds)
{
    const struct gups_table *table = trial->state;
    const uint64_t mask = (UINT64_C(1) << table->log2_words) - 1;
    const uint64_t share = UPDATES_PER_WORD * table->count;
    uint64_t value = stream_after(UPDATES_PER_WORD * table->first);
    struct shfi_update updates[LOOK_AHEAD];

    for (uint64_t done = 0; done < share; done += LOOK_AHEAD) {
#pragma GCC unroll 8
        for (int i = 0; i < LOOK_AHEAD; i++) {
            value = times_x(value);
            updates[i] = (struct shfi_update){value & mask, value};
        }
        must(shfi_update_many(table->array, SHFI_XOR, updates,
                              RTE_MIN(share - done, (uint64_t)LOOK_AHEAD)));
    }
    must(shfi_sync(trial->job));
    return share;
}

/* Each rank goes through the whole stream by itself, with no engine, and undoes its own words. */
static void verify_table(struct trial *trial)
{
    const struct gups_table *table = trial->state;
    const uint64_t size = UINT64_C(1) << table->log2_words;
    const uint64_t first = table->first;
    const uint64_t count = table->count;
    uint64_t *words = shfi_local(table->array);
    struct shfi_counters counters;
    uint64_t expected = 0;
    uint64_t value = 1;
    uint64_t ahead = stream_after(LOOK_AHEAD * 2);

    for (uint64_t i = 0; i < UPDATES_PER_WORD * size; i++) {
        ahead = times_x(ahead);
        __builtin_prefetch(&words[RTE_MIN((ahead & (size - 1)) - first, count)]);
        value = times_x(value);
        uint64_t index = (value & (size - 1)) - first;
        uint64_t ours = -(uint64_t)(index < count); /* a mask, as a branch would often miss */

        words[index & ours] ^= value & ours;
        expected -= ours;
    }
    for (uint64_t i = 0; i < count; i++)
        trial->errors += words[i] != first + i;

    /* An update applied three times would leave the same word. */
    shfi_job_counters(trial->job, &counters);
    trial->errors += counters.updates != expected;
}

static void close_table(struct trial *trial)
{
    must(shfi_array_free(((struct gups_table *)trial->state)->array));
    free(trial->state);
}

const struct bench_spec bench_gups = {"gups",
                                      "HPC Challenge RandomAccess",
                                      UNIT_GUPS,
                                      .min_ranks = 1,
                                      .max_ranks = LAUNCH_MAX_RANKS,
                                      .min_size = 8,
                                      .once = true,
                                      .open = open_table,
                                      .run = update_table,
                                      .verify = verify_table,
                                      .close = close_table};
