/* One-sided operations: the leader of each pair reads, writes or adds to its partner's `in`. */
#include <errno.h>

#include "bench/pair.h"
#include "hfi/job/job.h"
#include "launch/launch.h"

struct rdma_bench {
    struct pair pair;
    struct walk walk;
    uint64_t transfers;
    shfi_array *array; /* with --api job, the target in place of `in` */
    shfi_key key;      /* the partner's `in`; or with `array`, an offset into it */
    uint64_t checks;
    uint64_t added;
    unsigned outstanding;
    unsigned messages; /* that have arrived, and have not been waited for */
    uint64_t old[IN_FLIGHT];
};

static void poll_window(struct rdma_bench *access)
{
    struct shfi_event events[IN_FLIGHT];
    int count = must(shfi_window_poll(access->pair.window, events, IN_FLIGHT, -1));

    for (const struct shfi_event *event = events; event < events + count; event++) {
        must(event->status);
        access->outstanding -= event->kind == SHFI_EVENT_DONE;
        access->messages += event->kind == SHFI_EVENT_MESSAGE;
    }
}

static void send_token(struct rdma_bench *access)
{
    int status;

    while ((status = shfi_peer_send(access->pair.peer, 0, &access->checks,
                                    sizeof access->checks)) == -EAGAIN)
        poll_window(access);
    must(status);
}

static void await_token(struct rdma_bench *access)
{
    while (!access->messages)
        poll_window(access);
    access->messages--;
}

/* A barrier between the pair. The target polls while it waits here, and so serves the leader. */
static void sync_pair(struct rdma_bench *access)
{
    if (access->array) {
        must(shfi_sync(access->pair.trial->job));
    } else if (access->pair.partner >= 0) {
        send_token(access);
        await_token(access);
    }
}

static void await_completions(struct rdma_bench *access)
{
    if (access->array)
        must(shfi_flush(access->pair.trial->job));
    while (access->outstanding)
        poll_window(access);
}

static uint8_t *target_bytes(const struct rdma_bench *access)
{
    return access->array ? (uint8_t *)shfi_local(access->array) + access->key : access->pair.in;
}

static inline void start_put(struct rdma_bench *access, unsigned number)
{
    const struct pair *pair = &access->pair;
    const size_t at = walk_to(access->walk, access->transfers++), size = pair->trial->size;

    must(access->array
             ? shfi_put(access->array, pair->partner, access->key + at, pair->out + at, size)
             : shfi_peer_put(pair->peer, access->key + at, pair->out + at, size, 0, number));
}

static inline void start_get(struct rdma_bench *access, unsigned number)
{
    const struct pair *pair = &access->pair;
    const size_t at = walk_to(access->walk, access->transfers++), size = pair->trial->size;

    must(access->array
             ? shfi_get(access->array, pair->partner, access->key + at, pair->out + at, size)
             : shfi_peer_get(pair->peer, access->key + at, pair->out + at, size, 0, number));
}

static inline void start_add(struct rdma_bench *access, unsigned number)
{
    const struct shfi_atomic add = {access->key, sizeof(uint64_t),    SHFI_ADD, 1,
                                    0,           &access->old[number]};

    must(access->array ? shfi_fetch(access->array, access->pair.partner, 0, SHFI_ADD, 1, add.old)
                       : shfi_peer_atomic(access->pair.peer, &add, 0, number));
}

/* Runs `rounds` batches of `each` operations. Only the leader starts any. */
static __rte_always_inline uint64_t run_batches(struct rdma_bench *access, uint64_t rounds,
                                                unsigned each,
                                                void (*start)(struct rdma_bench *, unsigned))
{
    for (uint64_t round = 0; access->pair.leads && round < rounds; round++) {
        for (unsigned i = 0; i < each; i++)
            start(access, i);
        access->outstanding = access->array ? 0 : each;
        await_completions(access);
    }
    sync_pair(access);
    return access->pair.leads ? rounds * each : 0;
}

/* Runs puts or gets. While checking, it makes one transfer at a time, each of new bytes. */
static __rte_always_inline uint64_t run_transfers(struct trial *trial, uint64_t rounds,
                                                  void (*start)(struct rdma_bench *, unsigned))
{
    struct rdma_bench *access = trial->state;
    const bool sends = access->pair.leads == (start == start_put);
    uint8_t *bytes = access->pair.leads ? access->pair.out : target_bytes(access);

    access->walk = trial->checking ? (struct walk){0} : pair_walk(&access->pair);
    if (!trial->checking)
        return run_batches(access, rounds, IN_FLIGHT, start);
    for (uint64_t round = 0; round < rounds; round++, access->checks++) {
        if (sends)
            pattern_fill(bytes, trial->size, access->checks);
        sync_pair(access);
        run_batches(access, 1, 1, start);
        trial->errors += !sends && access->pair.partner >= 0 &&
                         !pattern_holds(bytes, trial->size, access->checks);
    }
    return 0;
}

static uint64_t run_puts(struct trial *trial, uint64_t rounds)
{
    return run_transfers(trial, rounds, start_put);
}

static uint64_t run_gets(struct trial *trial, uint64_t rounds)
{
    return run_transfers(trial, rounds, start_get);
}

/* The values that the last round fetched show whether every earlier add was applied once. */
static uint64_t run_adds(struct trial *trial, uint64_t rounds)
{
    struct rdma_bench *access = trial->state;
    uint64_t operations = run_batches(access, rounds, IN_FLIGHT, start_add);

    access->added += operations;
    for (unsigned i = 0; operations && i < IN_FLIGHT; i++)
        trial->errors += access->old[i] != access->added - IN_FLIGHT + i;
    return operations;
}

/* A round trip of short messages, counted as two operations, with a put always under way. */
static uint64_t run_overtake(struct trial *trial, uint64_t rounds)
{
    struct rdma_bench *access = trial->state;

    if (access->array)
        errx(EXIT_FAILURE, "overtake needs --api window, since the job's puts block");
    for (uint64_t round = 0; access->pair.partner >= 0 && round < rounds; round++) {
        if (access->pair.leads && !access->outstanding++)
            start_put(access, 0);
        access->outstanding = access->pair.leads;
        (access->pair.leads ? send_token : await_token)(access);
        (access->pair.leads ? await_token : send_token)(access);
    }
    if (trial->checking) {
        await_completions(access);
        run_puts(trial, 1);
    }
    return trial->rank == 0 ? 2 * rounds : 0;
}

static void open_access(struct trial *trial)
{
    struct rdma_bench *access = trial->state = must_allocate(sizeof *access);
    const size_t element = trial->settings->benchmark == &bench_atomic ? sizeof(uint64_t) : 1;

    pair_open(&access->pair, trial, sizeof(uint64_t));
    if (access->pair.window) {
        access->key = pair_exchange(&access->pair, access->pair.in_key);
        return;
    }
    access->key = 2 * trial->settings->offset;
    must(shfi_array_new(trial->job, (access->key + access->pair.bytes) / element, element,
                        &access->array));
}

static void close_access(struct trial *trial)
{
    pair_close(trial->state);
    free(trial->state);
}

#define PAIRS                                                                                      \
    .min_ranks = 2, .max_ranks = LAUNCH_MAX_RANKS, .open = open_access, .close = close_access
#define ANY_SIZE .max_size = (size_t)1 << 36, .in_pairs = true

const struct bench_spec bench_put = {"put",    "RDMA writes, 64 in flight",   UNIT_GIGABYTES, PAIRS,
                                     ANY_SIZE, .default_sizes = {8, 1 << 20}, .run = run_puts};
const struct bench_spec bench_get = {"get",    "RDMA reads, 64 in flight",    UNIT_GIGABYTES, PAIRS,
                                     ANY_SIZE, .default_sizes = {8, 1 << 20}, .run = run_gets};
const struct bench_spec bench_atomic = {"atomic",
                                        "Fetching adds on one word, 64 in flight",
                                        UNIT_MOPS,
                                        PAIRS,
                                        .min_size = sizeof(uint64_t),
                                        .run = run_adds};
const struct bench_spec bench_overtake = {
    "overtake",         "Ping-pong of 8 bytes, one way, past a put of that size",
    UNIT_MICROSECONDS,  PAIRS,
    ANY_SIZE,           .default_sizes = {1 << 30, 1 << 30},
    .run = run_overtake};
