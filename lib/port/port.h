/*
 * A hub's DPDK ports, as one wire that carries our EtherType. A path is a port and a MAC address;
 * path 0 is a broadcast on every port. One thread at a time may be inside.
 */
#pragma once

#include <rte_ether.h>
#include <stdbool.h>

#include "shfi/common.h"

enum {
    PORTS_MAX = RTE_MAX_ETHPORTS,
    PORT_BURST = 32,
};

struct port {
    uint16_t id;
    bool started;
    bool is_memif;
    bool dials; /* as a memif client does */
    uint64_t down_since;
    unsigned queued;
    struct rte_ether_addr mac;
    struct rte_device *created; /* NULL if the program had already probed it */
    struct rte_mbuf *queue[PORT_BURST];
};

struct ports {
    struct shfi_counters *counters;
    struct rte_mempool *rx_pool;
    struct rte_mempool *tx_pool;
    uint64_t owner;
    unsigned spare_buffers; /* how many of ports_take()'s may be held for long */
    unsigned count;
    bool any_queued;

    struct port port[PORTS_MAX];
};

typedef void ports_sink(void *sink, const uint8_t *payload, size_t length, uint64_t path);

/* Each device is as for --vdev, such as "net_af_packet,iface=eth0", or a PCI address. */
int ports_open(struct ports *ports, char *const *devices, unsigned count, unsigned mtu,
               struct shfi_counters *counters);
void ports_close(struct ports *ports);

/* Starts again the ports that have lost their far end. Returns when to call it next. */
uint64_t ports_tend(struct ports *ports, uint64_t now);

/* A buffer for one frame's payload, or NULL. Sending shares it, so it can be kept to send again. */
uint8_t *ports_take(struct ports *ports);
void ports_send(struct ports *ports, uint64_t path, uint8_t *payload, size_t length);
void ports_drop(uint8_t *payload);
void ports_flush(struct ports *ports);

/* Returns how many frames the sink got. */
unsigned ports_receive(struct ports *ports, ports_sink *deliver, void *sink);
