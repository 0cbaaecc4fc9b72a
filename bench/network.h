/* The fabric that a benchmark's ranks run in. On a wire, host N is called hN and has ISR N + 1. */
#pragma once

#include <limits.h>

#include "bench/bench.h"

enum {
    NETWORK_MAX_HOSTS = 32 /* memif needs a port to each other host */
};

struct network {
    struct settings *settings;
    int hosts;
    int namespaces[NETWORK_MAX_HOSTS];
    char folder[64];
};

/* In the ranks' parent. */
bool network_build(void *argument);
void network_remove(void *network);

/* In a rank. */
void network_enter(const struct network *network, int rank);
