/*
 * A hub's DPDK ports, as one wire for links' frames: raw Ethernet or UDP/IPv4, with or without a
 * VLAN. Several threads can share them. Each has a `struct port_user`, reads some of the ports, and
 * passes to the others what is theirs.
 */
#pragma once

#include <rte_ether.h>
#include <rte_spinlock.h>
#include <sys/queue.h>

#include "net/link/link.h"
#include "net/port/arp.h"
#include "net/socket/bounces.h"

enum {
    PORTS_MAX = RTE_MAX_ETHPORTS,
    PORT_USERS_MAX = 16,
    PORT_BURST = 44,         /* as many ordinary frames as a socket takes in one call */
    UDP_OVERHEAD_BYTES = 28, /* with the IP header */
};

#define SOCKET_DEVICE "net_udp_socket"

/* Addresses are in network order. */
struct port_plan {
    char *device;     /* as for --vdev, or a PCI address */
    uint32_t address; /* the rest is for UDP */
    uint32_t mask;
    uint32_t gateway;
};

struct ports_plan {
    unsigned count;
    unsigned users;
    unsigned mtu;      /* of the interfaces */
    bool telemetry;    /* if the EAL has to be started */
    uint16_t vlan;     /* 0 for none */
    uint16_t udp_port; /* 0 for raw Ethernet */
    struct port_plan port[PORTS_MAX];
};

static inline bool device_is(const char *device, const char *driver)
{
    return strncmp(device, driver, strlen(driver)) == 0;
}

/* For jumbo frames: the room for one in af_packet's or memif's ring, and how many af_packet gets.
 */
static inline unsigned jumbo_ring_bytes(unsigned mtu)
{
    return RTE_ALIGN_CEIL(mtu + 128, 4096);
}

enum {
    JUMBO_RING_FRAMES = 256
};

/* Sees each frame. Different ports may call it at the same time. */
typedef void port_tap(void *context, unsigned port, bool outgoing, const void *frame,
                      size_t length);

struct port {
    rte_spinlock_t lock; /* for sending, ARP and the tap, if there are several users */
    uint16_t id;
    bool started;
    bool closed; /* by command: it drops everything */
    bool is_socket;
    bool is_memif;
    bool is_memif_client;   /* as a memif client does */
    unsigned interface;     /* the kernel's index, under af_packet; otherwise 0 */
    unsigned longest_frame; /* that the interface took when it was last looked at */
    uint64_t down_since;
    uint64_t sent;
    uint64_t received;
    uint64_t dropped;
    struct rte_ether_addr mac;
    struct port_plan plan;
    struct arp arp;
    struct rte_device *created; /* NULL if the program had already probed it */
};

struct port_user {
    struct ports *ports;
    struct shfi_counters *counters;
    struct rte_ring *inbox;
    unsigned number;
    uint64_t now;       /* the user keeps it current */
    uint64_t passed_on; /* to other users */
    uint32_t queued_ports;
    unsigned bounces_seen[PORTS_MAX];
    struct port_queue {
        unsigned count;
        struct rte_mbuf *frames[PORT_BURST];
    } queues[PORTS_MAX];
};

/* See eal.h. */
struct cleanup_hook {
    void (*run)(void *object);
    void *object;
    LIST_ENTRY(cleanup_hook) entry;
};

struct ports {
    struct rte_mempool *rx_pool;
    struct rte_mempool *tx_pool;
    uint64_t owner;
    unsigned count;
    unsigned user_count;
    unsigned spare_buffers; /* how many of ports_take()'s each user may hold for long */
    uint16_t vlan;
    uint16_t udp_port;
    port_tap *tap; /* it and `closed` change only while no user is inside */
    void *tap_context;
    unsigned longest_frame; /* with its Ethernet header */
    bool is_released;
    struct cleanup_hook cleanup;
    void (*stop_users)(void *context);
    void *stop_context;
    struct port port[PORTS_MAX];
    struct port_user users[PORT_USERS_MAX];
};

typedef void ports_sink(void *sink, const uint8_t *payload, size_t length, struct next_hop source);

/* The plan's strings must outlive the ports. */
int ports_open(struct ports *ports, const struct ports_plan *plan);
void ports_close(struct ports *ports);

/*
 * Has rte_eal_cleanup() call stop_users(), which must end all sending and receiving and drop every
 * buffer, and then give the ports and buffers back to DPDK. ports_close() may follow at any time.
 */
void ports_stop_at_cleanup(struct ports *ports, void (*stop_users)(void *), void *context);

/* For any thread, until ports_close(). */
bool port_is_up(struct port *port);

/*
 * Restarts the user's ports that have lost their far end, and looks at their interfaces. Returns
 * when to call it next.
 */
uint64_t ports_tend(struct port_user *user);

/* A frame of any user's that found its UDP port closed. Ask at each ports_tend(). False if none. */
bool ports_next_bounce(struct port_user *user, struct bounce *bounce);

/* A place on a raw wire is the MAC address that was heard, or 0 for a broadcast. This is for UDP.
 */
static inline uint64_t udp_place(uint32_t address, uint16_t udp_port)
{
    return (uint64_t)udp_port << 32 | address;
}

/* A buffer for one frame's payload, or NULL. Sending shares it, so it can be kept to send again. */
uint8_t *ports_take(struct ports *ports);
void ports_send(struct port_user *user, struct next_hop next_hop, uint8_t *payload, size_t length);
void ports_drop(uint8_t *payload);
void ports_flush(struct port_user *user);

/* Returns how many frames came. */
unsigned ports_receive(struct port_user *user, ports_sink *deliver, void *sink);
