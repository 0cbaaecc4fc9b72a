/* Drives Debian's own dpdk-testpmd through its prompt. */
#pragma once

#include "pmd/program.h"

/* testpmd's defaults. */
enum {
    BURST_FRAMES = 32,
    FRAME_BYTES = 64
};

/* How to start a testpmd. Any field may be NULL. */
struct testpmd_plan {
    const char *prefix;  /* a command to run testpmd under */
    const char *memory;  /* the EAL's memory options; the default is ordinary pages */
    const char *devices; /* --vdev options */
    const char *options; /* testpmd's own */
};

/* What `show port stats` prints. */
struct testpmd_stats {
    uint64_t rx_frames, rx_bytes, rx_missed;
    uint64_t tx_frames, tx_bytes;
};

/* The EAL's options for that many lcores, which share all of this test's CPUs, and no devices. */
const char *eal_options(int lcores);

/* The --vdev option for one end of a cable. The port is named after its window. */
const char *cable(int window, int peer, const char *more_arguments);

/* Starts a testpmd, and returns at its prompt, with the ports started but not forwarding. */
struct program *testpmd_start(struct testpmd_plan plan);

/* Carries out commands, one to a line, and returns what they printed. */
const char *testpmd_do(struct program *testpmd, const char *commands);

/* Starts forwarding in that mode. When a port pushes back, testpmd retries instead of dropping. */
void testpmd_forward(struct program *testpmd, const char *mode);

/* Sends that many bursts on each queue, without waiting for room, and then only receives. */
void testpmd_send(struct program *testpmd, int bursts);

/* Reads the port's statistics, and asserts that they show no errors. */
struct testpmd_stats testpmd_counters(struct program *testpmd, int port);

/* Waits until the port's link is up, or down. */
void testpmd_await_link(struct program *testpmd, int port, bool up);

/* Waits until the port has received at least that many frames since it was made. */
struct testpmd_stats testpmd_await_frames(struct program *testpmd, int port, uint64_t frames);

/* Waits until each end has received every frame and byte that the other has sent, and no more. */
void assert_counters_add_up(struct program *one, struct program *other, int port);

/*
 * Floods the cable between port 0 of each with flowgen, while `echo` sends it all back in that
 * mode. Asserts that every frame returns, and leaves `source` stopped.
 */
void assert_flood_returns(struct program *source, struct program *echo, const char *mode);
