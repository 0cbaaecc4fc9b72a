/* Latency, rate and bandwidth, between pairs of ranks. */
#include <errno.h>

#include "bench/bench.h"
#include "launch/launch.h"
#include "shfi/window.h"

enum {
    IN_FLIGHT = 64,
    REPLY_BYTES = 4,
};

struct pair {
    struct trial *trial;
    int partner; /* -1 for the odd rank out */
    bool leads;
    shfi_window *window; /* NULL if the job's own calls are used */
    shfi_peer *peer;
    uint8_t *out;
    uint8_t *in;
    uint64_t sent;
    uint64_t completed;
    uint64_t received;
    uint64_t awaited;
};

static __rte_noinline void check(struct pair *pair, size_t length, uint64_t number)
{
    pair->trial->errors += !pattern_holds(pair->in, length, number) ||
                           (length != pair->trial->size && length != REPLY_BYTES);
}

static void handle(void *context, int rank, const void *message, size_t length)
{
    struct pair *pair = context;

    copy_bytes(pair->in, message, length);
    if (unlikely(pair->trial->checking))
        check(pair, length, pair->received);
    pair->received++;
}

static inline void poll_window(struct pair *pair)
{
    struct shfi_event events[IN_FLIGHT];
    int count = must(shfi_window_poll(pair->window, events, IN_FLIGHT, -1));
    const bool checking = pair->trial->checking;
    uint64_t received = pair->received;
    uint8_t *in = pair->in;

    for (const struct shfi_event *event = events; event < events + count; event++) {
        if (unlikely(event->kind != SHFI_EVENT_MESSAGE)) {
            must(event->status);
            pair->completed += event->kind == SHFI_EVENT_SENT;
            continue;
        }
        bool whole = event->offset + event->length == event->total;

        copy_bytes(in + event->offset, event->data, event->length);
        if (unlikely(checking) && whole)
            check(pair, event->total, received);
        received += whole;
    }
    pair->received = received;
}

static inline void receive(struct pair *pair, unsigned count)
{
    for (pair->awaited += count; pair->received < pair->awaited;) {
        if (pair->window)
            poll_window(pair);
        else
            must(shfi_poll(pair->trial->job, -1));
    }
}

static void post(struct pair *pair, size_t length, unsigned count)
{
    pair->completed = 0;
    for (unsigned i = 0; i < count; i++)
        must(shfi_peer_post(pair->peer, 0, pair->out, length, i));
    while (pair->completed < count)
        poll_window(pair);
}

static inline void send_one(struct pair *pair, size_t length)
{
    int status;

    if (unlikely(pair->trial->checking))
        pattern_fill(pair->out, length, pair->sent);
    pair->sent++;
    if (!pair->window) {
        must(shfi_send(pair->trial->job, pair->partner, pair->out, length));
    } else if (length > SHFI_SHORT_MAX) {
        post(pair, length, 1);
    } else {
        while ((status = shfi_peer_send(pair->peer, 0, pair->out, length)) == -EAGAIN)
            poll_window(pair);
        must(status);
    }
}

static void send_burst(struct pair *pair, size_t length)
{
    struct shfi_message burst[IN_FLIGHT];

    for (int i = 0; i < IN_FLIGHT; i++)
        burst[i] = (struct shfi_message){pair->out, length, 0};
    for (int i = 0; pair->trial->checking && i < IN_FLIGHT; i++) {
        burst[i].data = pair->out + i * length;
        pattern_fill(pair->out + i * length, length, pair->sent + i);
    }
    for (int sent = 0; sent < IN_FLIGHT;) {
        int status = shfi_peer_send_burst(pair->peer, burst + sent, IN_FLIGHT - sent);

        if (status == -EAGAIN)
            poll_window(pair);
        else
            sent += must(status);
    }
    pair->sent += IN_FLIGHT;
}

static void send_many(struct pair *pair, size_t length)
{
    if (pair->window && length <= SHFI_SHORT_MAX) {
        send_burst(pair, length);
    } else if (pair->window && !pair->trial->checking) {
        post(pair, length, IN_FLIGHT);
        pair->sent += IN_FLIGHT;
    } else {
        for (int i = 0; i < IN_FLIGHT; i++)
            send_one(pair, length);
    }
}

static uint64_t ping_pong(struct trial *trial, uint64_t rounds)
{
    struct pair *pair = trial->state;

    for (uint64_t round = 0; pair->partner >= 0 && round < rounds; round++) {
        if (pair->leads)
            send_one(pair, trial->size);
        receive(pair, 1);
        if (!pair->leads)
            send_one(pair, trial->size);
    }
    return trial->rank == 0 ? 2 * rounds : 0;
}

static uint64_t stream(struct trial *trial, uint64_t rounds)
{
    struct pair *pair = trial->state;

    for (uint64_t round = 0; pair->partner >= 0 && round < rounds; round++) {
        if (pair->leads) {
            send_many(pair, trial->size);
            receive(pair, 1);
        } else {
            receive(pair, IN_FLIGHT);
            send_one(pair, REPLY_BYTES);
        }
    }
    return pair->leads ? IN_FLIGHT * rounds : 0;
}

static void open_pair(struct trial *trial)
{
    const struct settings *settings = trial->settings;
    size_t largest =
        RTE_MAX(settings->sizes[settings->size_count - 1], (size_t)IN_FLIGHT * SHFI_SHORT_MAX);
    struct pair *pair = trial->state = must_allocate(sizeof *pair);
    shfi_address addresses[LAUNCH_MAX_RANKS] = {0};

    *pair = (struct pair){.trial = trial,
                          .partner = bench_partner(trial),
                          .out = must_allocate(largest),
                          .in = must_allocate(largest)};
    pair->leads = pair->partner > trial->rank;
    if (settings->simple_api) {
        must(shfi_on_message(trial->job, handle, pair));
        return;
    }
    must(shfi_window_open(NULL, &pair->window));
    addresses[trial->rank] = shfi_window_address(pair->window);
    must(shfi_allreduce(trial->job, addresses, settings->ranks, SHFI_UINT64, SHFI_BIT_OR));
    if (pair->partner >= 0)
        must(shfi_peer_open(pair->window, addresses[pair->partner], &pair->peer));
}

static void close_pair(struct trial *trial)
{
    struct pair *pair = trial->state;

    must(shfi_window_close(pair->window));
    free(pair->out);
    free(pair->in);
    free(pair);
}

#define PAIRS                                                                                      \
    .least_ranks = 2, .most_ranks = LAUNCH_MAX_RANKS, .most_size = 1 << 30, .open = open_pair,     \
    .close = close_pair

const struct benchmark bench_latency = {"latency", "Ping-pong, one way",       UNIT_MICROSECONDS,
                                        PAIRS,     .default_sizes = {8, 4096}, .run = ping_pong};
const struct benchmark bench_rate = {"rate", "One-way messages, 64 in flight", UNIT_MOPS,
                                     PAIRS,  .default_sizes = {8, 1024},       .run = stream};
const struct benchmark bench_bandwidth = {
    "bandwidth", "One-way messages, 64 in flight", UNIT_GIGABYTES,
    PAIRS,       .default_sizes = {1024, 1 << 20}, .run = stream};
