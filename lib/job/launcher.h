/*
 * How ranks find each other. `shfi run` gives each a socket, and sets the variables below. In an
 * exchange, every rank writes one 64-bit word and then reads everyone's, in rank order. If a rank
 * ends, the launcher closes all the sockets.
 */
#pragma once

#include <stdint.h>

#define LAUNCHER_RANK "SHFI_RANK"
#define LAUNCHER_RANKS "SHFI_RANKS"
#define LAUNCHER_JOB "SHFI_JOB"
#define LAUNCHER_SOCKET "SHFI_LAUNCHER"

struct launcher {
    int rank;
    int ranks;
    uint32_t job;
    int socket; /* -1 if this process is alone */
};

/* A random job id, which is none of those that have a meaning. */
uint32_t launcher_new_job(void);

int launcher_find(struct launcher *launcher);
int launcher_exchange(const struct launcher *launcher, uint64_t mine, uint64_t *everyones);

/* Makes every rank's exchanges fail, so that none waits for this one. */
void launcher_abandon(const struct launcher *launcher);
