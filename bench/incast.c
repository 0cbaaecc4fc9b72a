/* Many to one: every other rank streams messages to rank 0, through shfi.h. */
#include "bench/pair.h"
#include "core/base/machine.h"
#include "launch/launch.h"

struct incast {
    struct trial *trial;
    uint8_t *out;
    uint8_t *in;
    uint64_t sent;
    uint64_t received[LAUNCH_MAX_RANKS];
    uint64_t batches; /* that have been answered */
    uint64_t awaited;
};

/* Rank 0 answers each batch with an empty message. */
static void on_incast_message(void *context, int rank, const void *message, size_t length)
{
    struct incast *incast = context;
    struct trial *trial = incast->trial;

    if (trial->rank == 0) {
        copy_bytes(incast->in, message, length);
        trial->errors +=
            trial->checking && (length != trial->size ||
                                !pattern_holds(incast->in, length, incast->received[rank] + rank));
        if (++incast->received[rank] % IN_FLIGHT)
            return;
        must(shfi_send(trial->job, rank, NULL, 0));
    }
    incast->batches++;
}

static void await_batches(struct incast *incast, uint64_t count)
{
    for (incast->awaited += count; incast->batches < incast->awaited;)
        must(shfi_poll(incast->trial->job, -1));
}

static uint64_t run_incast(struct trial *trial, uint64_t rounds)
{
    struct incast *incast = trial->state;

    if (trial->rank == 0) {
        await_batches(incast, rounds * (trial->settings->ranks - 1));
        return 0;
    }
    for (uint64_t round = 0; round < rounds; round++) {
        for (int i = 0; i < IN_FLIGHT; i++, incast->sent++) {
            if (trial->checking)
                pattern_fill(incast->out, trial->size, incast->sent + trial->rank);
            must(shfi_send(trial->job, 0, incast->out, trial->size));
        }
        await_batches(incast, 1);
    }
    return rounds * IN_FLIGHT;
}

static void open_incast(struct trial *trial)
{
    const struct bench_settings *settings = trial->settings;
    const size_t bytes = settings->sizes[settings->size_count - 1];
    struct incast *incast = trial->state = must_allocate(sizeof *incast);

    incast->trial = trial;
    incast->in = must_allocate(bytes);
    if (settings->plain_memory)
        incast->out = must_allocate(bytes);
    else
        must(shfi_alloc(trial->job, bytes + 1, (void **)&incast->out));
    must(shfi_on_message(trial->job, on_incast_message, incast));
}

static void close_incast(struct trial *trial)
{
    struct incast *incast = trial->state;

    if (trial->settings->plain_memory)
        free(incast->out);
    free(incast->in);
    free(incast);
}

const struct bench_spec bench_incast = {
    "incast",
    "Messages from every other rank to rank 0, 64 in flight each",
    UNIT_GIGABYTES,
    .min_ranks = 2,
    .max_ranks = LAUNCH_MAX_RANKS,
    .max_size = 1 << 30,
    .default_sizes = {8, 1 << 20},
    .open = open_incast,
    .run = run_incast,
    .close = close_incast};
