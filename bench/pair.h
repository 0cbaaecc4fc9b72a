/* Two ranks that work with each other, through windows of their own or through the job's calls. */
#pragma once

#include "bench/bench.h"
#include "shfi/window.h"

enum {
    IN_FLIGHT = 64
};

struct pair {
    struct trial *trial;
    int partner; /* -1 for the odd rank out */
    bool leads;
    shfi_window *window; /* NULL if the job's own calls are used */
    shfi_peer *peer;
    shfi_window **idlers; /* for --idle: windows that connect and then stay idle */
    size_t bytes;         /* of each buffer */
    uint8_t *out;
    uint8_t *in;
    shfi_key in_key; /* the key of `in`, if there is a window */
};

/* Collective. Connects the pair, with buffers for the largest size and at least `min_bytes`. */
void pair_open(struct pair *pair, struct trial *trial, size_t min_bytes);
void pair_close(struct pair *pair);

/* How --cold moves through the buffers: operation N is (N & `mask`) strides into each. */
struct walk {
    size_t stride;
    uint64_t mask;
};

struct walk pair_walk(const struct pair *pair);

static inline size_t walk_to(struct walk walk, uint64_t number)
{
    return (number & walk.mask) * walk.stride;
}

/* Collective. Gives `own` to the partner, and returns the partner's word. */
uint64_t pair_exchange(const struct pair *pair, uint64_t own);
