/* Helpers for tests that drive net_shfi ports in their own process, through the ethdev calls. */
#pragma once

#include <rte_bus_vdev.h>

#include "ether/numbered.h"
#include "support/windows.h"

/* The pool of every receive queue, and of the frames that tests send. */
extern struct rte_mempool *pool;

/* Enters a scratch folder, starts the EAL and creates `pool`. */
void rig_set_up(void);

#define DRIVER_SUITE(name) TestSuite(name, .init = rig_set_up, .fini = scratch_leave)

/* Runs the statement that follows until the condition holds, and fails if it never does. */
#define UNTIL(condition)                                                                           \
    for (uint64_t until_end = 0; !(condition) && has_time(&until_end, #condition);)

/* Sleeps until the condition holds, and fails if it never does. */
#define AWAIT(condition)                                                                           \
    UNTIL (condition)                                                                              \
    usleep(200)

/* For UNTIL. The first call sets the deadline *end, and a call after it fails the test. */
bool has_time(uint64_t *end, const char *condition);

/*
 * Writes a fabric file for hosts h1, h2 and h3, with ISRs 1, 2 and 3, on the loopback interface.
 * The fabric drops 2% of its frames. Returns the device arguments that put a port on host `isr`.
 */
const char *on_host(unsigned isr);

/* Creates a port with the formatted device arguments, and returns its id. */
uint16_t probe_port(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Removes the port from the vdev bus, which closes it. */
void remove_port(uint16_t port);

/* Configures the port with `conf` as it is, sets up its queues, and starts it. */
void start_port_exactly(uint16_t port, unsigned rx_queues, unsigned tx_queues,
                        const struct rte_eth_conf *conf);

/* As start_port_exactly(), but adds scatter, for frames of any length. `conf` may be NULL. */
void start_port(uint16_t port, unsigned rx_queues, unsigned tx_queues,
                const struct rte_eth_conf *conf);

/* Probes a port, starts it with one queue each way, and returns its id. */
#define open_port(...) start_one_queue(probe_port(__VA_ARGS__))
uint16_t start_one_queue(uint16_t port);

/* True if the port's link is up. */
bool is_up(uint16_t port);

/* The port's basic statistics. */
struct rte_eth_stats stats_of(uint16_t port);

/* One of the port's extended statistics, by name. */
uint64_t xstat(uint16_t port, const char *name);

/* Sends one frame, waiting until the queue takes it. */
void send_frame(uint16_t port, unsigned queue, struct rte_mbuf *frame);

/* Waits for one frame, and returns it. */
struct rte_mbuf *receive_frame(uint16_t port, unsigned queue);

/* Checks a received frame's fields and bytes, and frees it. */
void assert_frame(struct rte_mbuf *frame, const void *bytes, size_t length);

/*
 * Receives one burst on queue 0, checks that it has the numbered frames from `first` on, frees
 * them, and returns how many there were.
 */
unsigned receive_numbered(uint16_t port, uint64_t first, unsigned most);

/* Sends and receives `count` numbered frames, in bursts of many sizes, and checks for leaks. */
void transfer_numbered(uint16_t from, uint16_t to, uint64_t count);

/*
 * Starts a process that sends numbered frames until it gets a signal. `arguments` are its port's
 * device arguments, and `prefix` is a command to run it under, or "".
 */
pid_t spawn_sender(const char *prefix, const char *arguments);
