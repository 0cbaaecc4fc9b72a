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
    shfi_window **idlers;
    size_t bytes; /* of each buffer */
    uint8_t *out;
    uint8_t *in;
    shfi_key in_key; /* with a window */
};

/* The buffers hold the largest size, and at least `least_bytes`. */
void pair_open(struct pair *pair, struct trial *trial, size_t least_bytes);
void pair_close(struct pair *pair);

/* Operation number N has its bytes at N & `mask` strides into each buffer. */
struct walk {
    size_t stride;
    uint64_t mask;
};

struct walk pair_walk(const struct pair *pair);

static inline size_t walk_to(struct walk walk, uint64_t number)
{
    return (number & walk.mask) * walk.stride;
}

/* Collective. Returns the partner's. */
uint64_t pair_exchange(const struct pair *pair, uint64_t own);
