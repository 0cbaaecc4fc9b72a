#include "bench/pair.h"

#include <sys/resource.h>

#include "hfi/job/job.h"

#define COLD_BYTES ((size_t)256 << 20)

enum {
    COOL_DOWN_MS = 100 /* a peer counts as active for a while after its last message */
};

struct walk pair_walk(const struct pair *pair)
{
    const size_t stride = RTE_ALIGN_CEIL(pair->trial->size + 1, CACHE_LINE_BYTES);

    return (struct walk){stride, pair->trial->settings->cold && stride < COLD_BYTES
                                     ? rte_align64prevpow2(COLD_BYTES / stride) - 1
                                     : 0};
}

uint64_t pair_exchange(const struct pair *pair, uint64_t own)
{
    const struct trial *trial = pair->trial;
    uint64_t *all = must_allocate(trial->settings->ranks * sizeof *all);

    all[trial->rank] = own;
    must(shfi_allreduce(trial->job, all, trial->settings->ranks, SHFI_UINT64, SHFI_BIT_OR));
    own = pair->partner < 0 ? 0 : all[pair->partner];
    free(all);
    return own;
}

static uint8_t *new_buffer(struct pair *pair, size_t offset, shfi_key *key)
{
    struct trial *trial = pair->trial;
    const size_t bytes = offset + pair->bytes;
    void *buffer;

    if (trial->settings->plain_memory) {
        buffer = must_allocate(bytes);
        if (pair->window)
            must(shfi_region_register(pair->window, buffer, bytes, SHFI_ALLOW_ALL, key));
    } else {
        must(pair->window ? shfi_region_alloc(pair->window, bytes, SHFI_ALLOW_ALL, &buffer, key)
                          : shfi_alloc(trial->job, bytes, &buffer));
        trial->pages = pages_of(pair->window ? pair->window : trial->job->window, buffer);
    }
    *key += offset;
    return (uint8_t *)buffer + offset;
}

static void await_events(shfi_window *window, enum shfi_event_kind kind, int count)
{
    for (struct shfi_event event; count; count -= event.kind == kind) {
        must(shfi_window_poll(window, &event, 1, -1));
        must(event.status);
    }
}

/* Rank 0 opens windows that each send one message to it and one to its partner, and no more. */
static void open_idle_peers(struct pair *pair)
{
    const int count = pair->trial->settings->idle_peers;
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    pair->idlers = must_allocate(count * sizeof(shfi_window *));
    for (int i = 0; pair->trial->rank == 0 && i < count; i++) {
        const shfi_address ends[] = {shfi_window_address(pair->window),
                                     shfi_peer_address(pair->peer)};
        shfi_peer *peer;

        must(shfi_window_open(NULL, &pair->idlers[i]));
        for (size_t end = 0; end < RTE_DIM(ends); end++) {
            must(shfi_peer_open(pair->idlers[i], ends[end], &peer));
            must(shfi_peer_post(peer, 0, "", 1, 0));
        }
        await_events(pair->idlers[i], SHFI_EVENT_SENT, RTE_DIM(ends));
    }
    if (pair->trial->rank != 0 && pair->partner != 0)
        return;
    await_events(pair->window, SHFI_EVENT_MESSAGE, count);
    for (uint64_t end = now_ns() + COOL_DOWN_MS * MILLISECOND; now_ns() < end;)
        must(shfi_window_poll(pair->window, &(struct shfi_event){0}, 1, 0));
}

void pair_open(struct pair *pair, struct trial *trial, size_t min_bytes)
{
    const struct bench_settings *settings = trial->settings;
    shfi_key unused = 0;

    *pair = (struct pair){.trial = trial,
                          .partner = bench_partner(trial),
                          .leads = bench_partner(trial) > trial->rank,
                          .bytes = RTE_MAX(settings->sizes[settings->size_count - 1], min_bytes)};
    if (settings->cold)
        pair->bytes = RTE_MAX(pair->bytes, COLD_BYTES);
    if (!settings->simple_api) {
        must(shfi_window_open(&(struct shfi_window_options){.borrows = true}, &pair->window));
        shfi_address address = pair_exchange(pair, shfi_window_address(pair->window));

        if (pair->partner >= 0)
            must(shfi_peer_open(pair->window, address, &pair->peer));
    }
    if (settings->idle_peers)
        open_idle_peers(pair);
    pair->out = new_buffer(pair, settings->offset, &unused);
    pair->in = new_buffer(pair, 2 * settings->offset, &pair->in_key);
}

void pair_close(struct pair *pair)
{
    const struct bench_settings *settings = pair->trial->settings;

    must(shfi_window_close(pair->window));
    for (int i = 0; i < settings->idle_peers; i++)
        must(shfi_window_close(pair->idlers[i]));
    free(pair->idlers);
    if (settings->plain_memory) {
        free(pair->out - settings->offset);
        free(pair->in - 2 * settings->offset);
    }
}
