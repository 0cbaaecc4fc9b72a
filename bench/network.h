/* The fabric that a benchmark's ranks run in. On a wire, host N is called hN and has ISR N + 1. */
#pragma once

#include <limits.h>

#include "bench/bench.h"

enum {
    NETWORK_MAX_HOSTS = 32 /* memif needs a port to each other host */
};

struct bench_network {
    struct bench_settings *settings;
    int hosts;
    int namespaces[NETWORK_MAX_HOSTS];
    char folder[64];
};

/* These create and remove the fabric's folder, file and namespaces, in the ranks' parent. */
bool network_build(void *argument);
void network_remove(void *network);

/* Makes the calling rank run on its own host. */
void network_enter(const struct bench_network *network, int rank);
