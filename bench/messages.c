/* Latency, rate and bandwidth, between pairs of ranks. */
#include <errno.h>

#include "bench/pair.h"
#include "core/base/copy.h"
#include "launch/launch.h"

enum {
    REPLY_BYTES = 4
};

struct message_bench {
    struct pair pair;
    struct walk walk;
    uint64_t sent;
    uint64_t completed;
    uint64_t received;
    uint64_t awaited;
};

static __rte_noinline void check_message(struct message_bench *bench, const uint8_t *in,
                                         size_t length, uint64_t number)
{
    bench->pair.trial->errors += !pattern_holds(in, length, number) ||
                                 (length != bench->pair.trial->size && length != REPLY_BYTES);
}

static void on_job_message(void *context, int rank, const void *message, size_t length)
{
    struct message_bench *bench = context;
    uint8_t *in = bench->pair.in + walk_to(bench->walk, bench->received);

    copy_bytes(in, message, length);
    if (unlikely(bench->pair.trial->checking))
        check_message(bench, in, length, bench->received);
    bench->received++;
}

static inline void poll_window(struct message_bench *bench)
{
    struct shfi_event events[IN_FLIGHT];
    int count = must(shfi_window_poll(bench->pair.window, events, IN_FLIGHT, -1));
    const bool checking = bench->pair.trial->checking;
    uint64_t received = bench->received;
    const struct walk walk = bench->walk;
    uint8_t *buffer = bench->pair.in;

    for (const struct shfi_event *event = events; event < events + count; event++) {
        if (unlikely(event->kind != SHFI_EVENT_MESSAGE)) {
            must(event->status);
            bench->completed += event->kind == SHFI_EVENT_SENT;
            continue;
        }
        bool whole = event->offset + event->length == event->total;
        uint8_t *in = buffer + walk_to(walk, received);

        copy_bytes(in + event->offset, event->data, event->length);
        if (unlikely(event->length > SHFI_SHORT_MAX))
            shfi_peer_give_back(event->peer);
        if (unlikely(checking) && whole)
            check_message(bench, in, event->total, received);
        received += whole;
    }
    bench->received = received;
}

static inline void await_messages(struct message_bench *bench, unsigned count)
{
    for (bench->awaited += count; bench->received < bench->awaited;) {
        if (bench->pair.window)
            poll_window(bench);
        else
            must(shfi_poll(bench->pair.trial->job, -1));
    }
}

static inline uint8_t *out_of(const struct message_bench *bench, uint64_t number)
{
    return bench->pair.out + walk_to(bench->walk, number);
}

static void post_and_wait(struct message_bench *bench, size_t length, unsigned count)
{
    bench->completed = 0;
    for (unsigned i = 0; i < count; i++)
        must(shfi_peer_post(bench->pair.peer, 0, out_of(bench, bench->sent++), length, i));
    while (bench->completed < count)
        poll_window(bench);
}

static inline void send_one(struct message_bench *bench, size_t length)
{
    uint8_t *out = out_of(bench, bench->sent);
    int status;

    if (unlikely(bench->pair.trial->checking))
        pattern_fill(out, length, bench->sent);
    if (!bench->pair.window) {
        status = shfi_send(bench->pair.trial->job, bench->pair.partner, out, length);
    } else if (length > SHFI_SHORT_MAX) {
        post_and_wait(bench, length, 1);
        return;
    } else {
        while ((status = shfi_peer_send(bench->pair.peer, 0, out, length)) == -EAGAIN)
            poll_window(bench);
    }
    must(status);
    bench->sent++;
}

static void send_burst(struct message_bench *bench, size_t length)
{
    struct shfi_message burst[IN_FLIGHT];

    for (int i = 0; i < IN_FLIGHT; i++)
        burst[i] = (struct shfi_message){out_of(bench, bench->sent + i), length, 0};
    for (int i = 0; bench->pair.trial->checking && i < IN_FLIGHT; i++) {
        burst[i].data = bench->pair.out + i * length;
        pattern_fill(bench->pair.out + i * length, length, bench->sent + i);
    }
    for (int sent = 0; sent < IN_FLIGHT;) {
        int status = shfi_peer_send_burst(bench->pair.peer, burst + sent, IN_FLIGHT - sent);

        if (status == -EAGAIN)
            poll_window(bench);
        else
            sent += must(status);
    }
    bench->sent += IN_FLIGHT;
}

static void send_many(struct message_bench *bench, size_t length)
{
    if (bench->pair.window && length <= SHFI_SHORT_MAX) {
        send_burst(bench, length);
    } else if (bench->pair.window && !bench->pair.trial->checking) {
        post_and_wait(bench, length, IN_FLIGHT);
    } else {
        for (int i = 0; i < IN_FLIGHT; i++)
            send_one(bench, length);
    }
}

static struct message_bench *begin_messages(struct trial *trial)
{
    struct message_bench *bench = trial->state;

    bench->walk = pair_walk(&bench->pair);
    return bench;
}

static uint64_t ping_pong(struct trial *trial, uint64_t rounds)
{
    struct message_bench *bench = begin_messages(trial);

    for (uint64_t round = 0; bench->pair.partner >= 0 && round < rounds; round++) {
        if (bench->pair.leads)
            send_one(bench, trial->size);
        await_messages(bench, 1);
        if (!bench->pair.leads)
            send_one(bench, trial->size);
    }
    return trial->rank == 0 ? 2 * rounds : 0;
}

static uint64_t stream_one_way(struct trial *trial, uint64_t rounds)
{
    struct message_bench *bench = begin_messages(trial);

    for (uint64_t round = 0; bench->pair.partner >= 0 && round < rounds; round++) {
        if (bench->pair.leads) {
            send_many(bench, trial->size);
            await_messages(bench, 1);
        } else {
            await_messages(bench, IN_FLIGHT);
            send_one(bench, REPLY_BYTES);
        }
    }
    return bench->pair.leads ? IN_FLIGHT * rounds : 0;
}

static uint64_t stream_both_ways(struct trial *trial, uint64_t rounds)
{
    struct message_bench *bench = begin_messages(trial);

    for (uint64_t round = 0; bench->pair.partner >= 0 && round < rounds; round++) {
        send_many(bench, trial->size);
        await_messages(bench, IN_FLIGHT);
    }
    return bench->pair.partner >= 0 ? IN_FLIGHT * rounds : 0;
}

static void open_message_bench(struct trial *trial)
{
    struct message_bench *bench = trial->state = must_allocate(sizeof *bench);

    pair_open(&bench->pair, trial, IN_FLIGHT * SHFI_SHORT_MAX);
    if (!bench->pair.window)
        must(shfi_on_message(trial->job, on_job_message, bench));
}

static void close_message_bench(struct trial *trial)
{
    pair_close(trial->state);
    free(trial->state);
}

#define PAIRS                                                                                      \
    .min_ranks = 2, .max_ranks = LAUNCH_MAX_RANKS, .max_size = 1 << 30,                            \
    .open = open_message_bench, .close = close_message_bench, .in_pairs = true

const struct bench_spec bench_latency = {"latency", "Ping-pong, one way",       UNIT_MICROSECONDS,
                                         PAIRS,     .default_sizes = {8, 4096}, .run = ping_pong};
const struct bench_spec bench_rate = {
    "rate", "One-way messages, 64 in flight", UNIT_MOPS,
    PAIRS,  .default_sizes = {8, 1024},       .run = stream_one_way};
const struct bench_spec bench_bandwidth = {
    "bandwidth", "One-way messages, 64 in flight", UNIT_GIGABYTES,
    PAIRS,       .default_sizes = {1024, 1 << 20}, .run = stream_one_way};
const struct bench_spec bench_duplex = {"duplex",
                                        "Messages both ways at once, 64 in flight each",
                                        UNIT_GIGABYTES,
                                        PAIRS,
                                        .default_sizes = {8, 1 << 20},
                                        .run = stream_both_ways};
