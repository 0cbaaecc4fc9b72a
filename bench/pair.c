#include "bench/pair.h"

#include "job/job.h"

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

static uint8_t *new_buffer(struct pair *pair, shfi_key *key)
{
    struct trial *trial = pair->trial;
    void *buffer;

    if (trial->settings->plain_memory) {
        buffer = must_allocate(pair->bytes);
        if (pair->window)
            must(shfi_region_register(pair->window, buffer, pair->bytes, SHFI_ALLOW_ALL, key));
        return buffer;
    }
    must(pair->window ? shfi_region_alloc(pair->window, pair->bytes, SHFI_ALLOW_ALL, &buffer, key)
                      : shfi_alloc(trial->job, pair->bytes, &buffer));
    trial->pages = pages_of(pair->window ? pair->window : trial->job->window, buffer);
    return buffer;
}

void pair_open(struct pair *pair, struct trial *trial, size_t least_bytes)
{
    const struct settings *settings = trial->settings;
    shfi_key unused;

    *pair = (struct pair){.trial = trial,
                          .partner = bench_partner(trial),
                          .leads = bench_partner(trial) > trial->rank,
                          .bytes = RTE_MAX(settings->sizes[settings->size_count - 1], least_bytes)};
    if (!settings->simple_api) {
        must(shfi_window_open(&(struct shfi_window_options){.borrows = true}, &pair->window));
        shfi_address address = pair_exchange(pair, shfi_window_address(pair->window));

        if (pair->partner >= 0)
            must(shfi_peer_open(pair->window, address, &pair->peer));
    }
    pair->out = new_buffer(pair, &unused);
    pair->in = new_buffer(pair, &pair->in_key);
}

void pair_close(struct pair *pair)
{
    must(shfi_window_close(pair->window));
    if (pair->trial->settings->plain_memory) {
        free(pair->out);
        free(pair->in);
    }
}
