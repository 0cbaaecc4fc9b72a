/* Debian's own dpdk-testpmd, driven through its prompt. */
#pragma once

#include "pmd/program.h"

enum {
    BURST_FRAMES = 32,
    FRAME_BYTES = 64
}; /* testpmd's defaults */

/* Any of these may be left out. */
struct testpmd_plan {
    const char *place;   /* words that go before the command */
    const char *memory;  /* the EAL's options for it, if not ordinary pages */
    const char *devices; /* --vdev options */
    const char *options; /* testpmd's own */
};

struct counters {
    uint64_t rx_frames, rx_bytes, rx_missed;
    uint64_t tx_frames, tx_bytes;
};

/* The EAL's options for that many lcores, which share all of this test's CPUs, and no devices. */
const char *eal_options(int lcores);

/* The --vdev option for one end of a cable. The port is named after its window. */
const char *cable(int window, int peer, const char *more_arguments);

/* Returns at the prompt, with the ports started and nothing being forwarded. */
struct program *testpmd_start(struct testpmd_plan plan);

/* Carries out commands, one to a line, and returns what they printed. */
const char *testpmd_do(struct program *testpmd, const char *commands);

/* Forwards in that mode. Where a port pushes back, it waits instead of dropping. */
void testpmd_forward(struct program *testpmd, const char *mode);

/* Sends that many bursts on each queue, without waiting for room, and then only receives. */
void testpmd_send(struct program *testpmd, int bursts);

/* Also asserts that the port has counted no errors. */
struct counters testpmd_counters(struct program *testpmd, int port);

void testpmd_await_link(struct program *testpmd, int port, bool up);

/* Waits until the port has received at least that many frames since it was made. */
struct counters testpmd_await_frames(struct program *testpmd, int port, uint64_t frames);

/* Waits until each end has received every frame and byte that the other has sent, and no more. */
void assert_counters_add_up(struct program *one, struct program *other, int port);

/*
 * Floods the cable between port 0 of each with flowgen, while `echo` sends it all back in that
 * mode. Asserts that every frame returns, and leaves `source` stopped.
 */
void assert_flood_returns(struct program *source, struct program *echo, const char *mode);
