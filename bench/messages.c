/* Latency, rate and bandwidth, between pairs of ranks. */
#include <errno.h>

#include "bench/pair.h"
#include "core/base/copy.h"
#include "launch/launch.h"

enum {
    REPLY_BYTES = 4
};

struct talk {
    struct pair pair;
    struct walk walk;
    uint64_t sent;
    uint64_t completed;
    uint64_t received;
    uint64_t awaited;
};

static __rte_noinline void check(struct talk *talk, const uint8_t *in, size_t length,
                                 uint64_t number)
{
    talk->pair.trial->errors += !pattern_holds(in, length, number) ||
                                (length != talk->pair.trial->size && length != REPLY_BYTES);
}

static void handle(void *context, int rank, const void *message, size_t length)
{
    struct talk *talk = context;
    uint8_t *in = talk->pair.in + walk_to(talk->walk, talk->received);

    copy_bytes(in, message, length);
    if (unlikely(talk->pair.trial->checking))
        check(talk, in, length, talk->received);
    talk->received++;
}

static inline void poll_window(struct talk *talk)
{
    struct shfi_event events[IN_FLIGHT];
    int count = must(shfi_window_poll(talk->pair.window, events, IN_FLIGHT, -1));
    const bool checking = talk->pair.trial->checking;
    uint64_t received = talk->received;
    const struct walk walk = talk->walk;
    uint8_t *buffer = talk->pair.in;

    for (const struct shfi_event *event = events; event < events + count; event++) {
        if (unlikely(event->kind != SHFI_EVENT_MESSAGE)) {
            must(event->status);
            talk->completed += event->kind == SHFI_EVENT_SENT;
            continue;
        }
        bool whole = event->offset + event->length == event->total;
        uint8_t *in = buffer + walk_to(walk, received);

        copy_bytes(in + event->offset, event->data, event->length);
        if (unlikely(event->length > SHFI_SHORT_MAX))
            shfi_peer_give_back(event->peer);
        if (unlikely(checking) && whole)
            check(talk, in, event->total, received);
        received += whole;
    }
    talk->received = received;
}

static inline void receive(struct talk *talk, unsigned count)
{
    for (talk->awaited += count; talk->received < talk->awaited;) {
        if (talk->pair.window)
            poll_window(talk);
        else
            must(shfi_poll(talk->pair.trial->job, -1));
    }
}

static inline uint8_t *out_of(const struct talk *talk, uint64_t number)
{
    return talk->pair.out + walk_to(talk->walk, number);
}

static void post(struct talk *talk, size_t length, unsigned count)
{
    talk->completed = 0;
    for (unsigned i = 0; i < count; i++)
        must(shfi_peer_post(talk->pair.peer, 0, out_of(talk, talk->sent++), length, i));
    while (talk->completed < count)
        poll_window(talk);
}

static inline void send_one(struct talk *talk, size_t length)
{
    uint8_t *out = out_of(talk, talk->sent);
    int status;

    if (unlikely(talk->pair.trial->checking))
        pattern_fill(out, length, talk->sent);
    if (!talk->pair.window) {
        status = shfi_send(talk->pair.trial->job, talk->pair.partner, out, length);
    } else if (length > SHFI_SHORT_MAX) {
        post(talk, length, 1);
        return;
    } else {
        while ((status = shfi_peer_send(talk->pair.peer, 0, out, length)) == -EAGAIN)
            poll_window(talk);
    }
    must(status);
    talk->sent++;
}

static void send_burst(struct talk *talk, size_t length)
{
    struct shfi_message burst[IN_FLIGHT];

    for (int i = 0; i < IN_FLIGHT; i++)
        burst[i] = (struct shfi_message){out_of(talk, talk->sent + i), length, 0};
    for (int i = 0; talk->pair.trial->checking && i < IN_FLIGHT; i++) {
        burst[i].data = talk->pair.out + i * length;
        pattern_fill(talk->pair.out + i * length, length, talk->sent + i);
    }
    for (int sent = 0; sent < IN_FLIGHT;) {
        int status = shfi_peer_send_burst(talk->pair.peer, burst + sent, IN_FLIGHT - sent);

        if (status == -EAGAIN)
            poll_window(talk);
        else
            sent += must(status);
    }
    talk->sent += IN_FLIGHT;
}

static void send_many(struct talk *talk, size_t length)
{
    if (talk->pair.window && length <= SHFI_SHORT_MAX) {
        send_burst(talk, length);
    } else if (talk->pair.window && !talk->pair.trial->checking) {
        post(talk, length, IN_FLIGHT);
    } else {
        for (int i = 0; i < IN_FLIGHT; i++)
            send_one(talk, length);
    }
}

static struct talk *begin(struct trial *trial)
{
    struct talk *talk = trial->state;

    talk->walk = pair_walk(&talk->pair);
    return talk;
}

static uint64_t ping_pong(struct trial *trial, uint64_t rounds)
{
    struct talk *talk = begin(trial);

    for (uint64_t round = 0; talk->pair.partner >= 0 && round < rounds; round++) {
        if (talk->pair.leads)
            send_one(talk, trial->size);
        receive(talk, 1);
        if (!talk->pair.leads)
            send_one(talk, trial->size);
    }
    return trial->rank == 0 ? 2 * rounds : 0;
}

static uint64_t stream(struct trial *trial, uint64_t rounds)
{
    struct talk *talk = begin(trial);

    for (uint64_t round = 0; talk->pair.partner >= 0 && round < rounds; round++) {
        if (talk->pair.leads) {
            send_many(talk, trial->size);
            receive(talk, 1);
        } else {
            receive(talk, IN_FLIGHT);
            send_one(talk, REPLY_BYTES);
        }
    }
    return talk->pair.leads ? IN_FLIGHT * rounds : 0;
}

static uint64_t stream_both_ways(struct trial *trial, uint64_t rounds)
{
    struct talk *talk = begin(trial);

    for (uint64_t round = 0; talk->pair.partner >= 0 && round < rounds; round++) {
        send_many(talk, trial->size);
        receive(talk, IN_FLIGHT);
    }
    return talk->pair.partner >= 0 ? IN_FLIGHT * rounds : 0;
}

static void open_talk(struct trial *trial)
{
    struct talk *talk = trial->state = must_allocate(sizeof *talk);

    pair_open(&talk->pair, trial, IN_FLIGHT * SHFI_SHORT_MAX);
    if (!talk->pair.window)
        must(shfi_on_message(trial->job, handle, talk));
}

static void close_talk(struct trial *trial)
{
    pair_close(trial->state);
    free(trial->state);
}

#define PAIRS                                                                                      \
    .least_ranks = 2, .most_ranks = LAUNCH_MAX_RANKS, .most_size = 1 << 30, .open = open_talk,     \
    .close = close_talk, .in_pairs = true

const struct benchmark bench_latency = {"latency", "Ping-pong, one way",       UNIT_MICROSECONDS,
                                        PAIRS,     .default_sizes = {8, 4096}, .run = ping_pong};
const struct benchmark bench_rate = {"rate", "One-way messages, 64 in flight", UNIT_MOPS,
                                     PAIRS,  .default_sizes = {8, 1024},       .run = stream};
const struct benchmark bench_bandwidth = {
    "bandwidth", "One-way messages, 64 in flight", UNIT_GIGABYTES,
    PAIRS,       .default_sizes = {1024, 1 << 20}, .run = stream};
const struct benchmark bench_duplex = {"duplex",
                                       "Messages both ways at once, 64 in flight each",
                                       UNIT_GIGABYTES,
                                       PAIRS,
                                       .default_sizes = {8, 1 << 20},
                                       .run = stream_both_ways};
