/* net_shfi ports in the test's own process, through the ethdev calls. */
#pragma once

#include <rte_bus_vdev.h>

#include "ether/numbered.h"
#include "support/windows.h"

extern struct rte_mempool *pool;

void rig_set_up(void);

#define DRIVER_SUITE(name) TestSuite(name, .init = rig_set_up, .fini = scratch_leave)

/* Runs the statement that follows until the condition holds, and fails if it never does. */
#define UNTIL(condition)                                                                           \
    for (uint64_t until_end = 0; !(condition) && has_time(&until_end, #condition);)
#define AWAIT(condition)                                                                           \
    UNTIL (condition)                                                                              \
    usleep(200)
bool has_time(uint64_t *end, const char *condition);

/*
 * Writes a fabric file of hosts h1, h2 and h3, whose ISRs are those numbers, on the loopback
 * interface. It drops some frames. Returns the arguments that put a port on that host.
 */
const char *on_host(unsigned isr);

uint16_t probe_port(const char *format, ...) __attribute__((format(printf, 1, 2)));
void remove_port(uint16_t port);

void start_port_exactly(uint16_t port, unsigned rx_queues, unsigned tx_queues,
                        const struct rte_eth_conf *conf);

/* The same with scatter added, for frames of any length. `conf` may be NULL. */
void start_port(uint16_t port, unsigned rx_queues, unsigned tx_queues,
                const struct rte_eth_conf *conf);

/* Probes and starts one with a queue each way. */
#define open_port(...) start_plainly(probe_port(__VA_ARGS__))
uint16_t start_plainly(uint16_t port);

bool is_up(uint16_t port);
struct rte_eth_stats stats_of(uint16_t port);
uint64_t xstat(uint16_t port, const char *name);

/* These wait until they can. */
void send_frame(uint16_t port, unsigned queue, struct rte_mbuf *frame);
struct rte_mbuf *receive_frame(uint16_t port, unsigned queue);

/* Checks a received frame's fields and bytes, and frees it. */
void assert_frame(struct rte_mbuf *frame, const void *bytes, size_t length);

/* One burst of numbered frames, each checked. */
unsigned receive_numbered(uint16_t port, uint64_t first, unsigned most);

/* That many numbered frames, in bursts of many sizes. */
void carry(uint16_t from, uint16_t to, uint64_t count);

/* Another process, which sends numbered frames until it gets a signal. `prefix` may wrap it. */
pid_t spawn_sender(const char *prefix, const char *arguments);
