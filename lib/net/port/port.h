/*
 * A hub's DPDK ports, which together are the wire for its links' frames: raw Ethernet or UDP/IPv4,
 * with or without a VLAN.
 *
 * Several threads can share the ports, each as a `struct port_user`. Every user can send on every
 * port, but each port is read by only one user, which passes the frames that are for other users to
 * their inboxes.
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

/* The configuration of one port. Addresses are in network order. */
struct port_plan {
    char *device;     /* as for --vdev, or a PCI address */
    uint32_t address; /* this and the fields below are only for UDP */
    uint32_t mask;
    uint32_t gateway;
};

/* The configuration of all a hub's ports. */
struct ports_plan {
    unsigned count;
    unsigned users;    /* threads that will share them */
    unsigned mtu;      /* of the interfaces */
    bool telemetry;    /* enable DPDK's telemetry, if we have to start the EAL */
    uint16_t vlan;     /* 0 for none */
    uint16_t udp_port; /* 0 for raw Ethernet */
    struct port_plan port[PORTS_MAX];
};

/* True if a device string begins with that driver's name. */
static inline bool device_is(const char *device, const char *driver)
{
    return strncmp(device, driver, strlen(driver)) == 0;
}

/* The room that one jumbo frame needs in af_packet's or memif's ring. */
static inline unsigned jumbo_ring_bytes(unsigned mtu)
{
    return RTE_ALIGN_CEIL(mtu + 128, 4096);
}

enum {
    JUMBO_RING_FRAMES = 256 /* the size of af_packet's ring, with jumbo frames */
};

/* Is shown each frame that is sent or received. Different ports may call it at the same time. */
typedef void port_tap(void *context, unsigned port, bool outgoing, const void *frame,
                      size_t length);

struct port {
    rte_spinlock_t lock; /* for sending, ARP and the tap, if there are several users */
    uint16_t id;         /* DPDK's */
    bool started;
    bool closed; /* by an admin command, so it drops every frame */
    bool is_socket;
    bool is_memif;
    bool is_memif_client;   /* it must reconnect whenever its server has gone */
    unsigned interface;     /* the kernel's index, under af_packet; otherwise 0 */
    unsigned longest_frame; /* that the interface carried when it was last checked */
    uint64_t down_since;    /* when a memif client went down or was restarted; 0 while up */
    uint64_t sent;
    uint64_t received;
    uint64_t dropped;
    struct rte_ether_addr mac;
    struct port_plan plan;
    struct arp arp;
    struct rte_device *created; /* NULL if the program had already probed it */
};

/* One thread's view of the ports. */
struct port_user {
    struct ports *ports;
    struct shfi_counters *counters;
    struct rte_ring *inbox; /* frames that other users received for it; NULL if it is alone */
    unsigned number;
    uint64_t now;                     /* the user keeps it current */
    uint64_t passed_on;               /* frames passed to other users */
    uint32_t queued_ports;            /* a bit for each port whose queue has frames to flush */
    unsigned bounces_seen[PORTS_MAX]; /* its cursor in each socket's bounces */
    struct port_queue {
        unsigned count;
        struct rte_mbuf *frames[PORT_BURST];
    } queues[PORTS_MAX];
};

/* A callback for rte_eal_cleanup(): see cleanup_hook_add() in eal.h. */
struct cleanup_hook {
    void (*run)(void *object);
    void *object;
    LIST_ENTRY(cleanup_hook) entry;
};

struct ports {
    struct rte_mempool *rx_pool;
    struct rte_mempool *tx_pool;
    uint64_t owner; /* our id for rte_eth_dev_owner_set() */
    unsigned count;
    unsigned user_count;
    unsigned spare_buffers; /* how many buffers each user may hold for retransmission */
    uint16_t vlan;
    uint16_t udp_port;
    port_tap *tap; /* this and a port's `closed` change only while no user is running */
    void *tap_context;
    unsigned longest_frame; /* with its Ethernet header */
    bool is_released;       /* the devices and pools have been given back to DPDK */
    struct cleanup_hook cleanup;
    void (*stop_users)(void *context);
    void *stop_context;
    struct port port[PORTS_MAX];
    struct port_user users[PORT_USERS_MAX];
};

/* Receives a link's frame, without the Ethernet, IP and UDP headers. It must not keep the bytes. */
typedef void ports_sink(void *sink, const uint8_t *payload, size_t length, struct next_hop source);

/*
 * Starts the EAL if need be, and creates and starts the ports. The plan's strings must outlive the
 * ports.
 */
int ports_open(struct ports *ports, const struct ports_plan *plan);

/* Closes the devices and frees the buffers. */
void ports_close(struct ports *ports);

/*
 * Has rte_eal_cleanup() call stop_users(), which must end all sending and receiving and free every
 * buffer. The ports and pools are then given back to DPDK. ports_close() may follow at any time.
 */
void ports_stop_at_cleanup(struct ports *ports, void (*stop_users)(void *), void *context);

/* True if the port is started and has carrier. Any thread may ask, until ports_close(). */
bool port_is_up(struct port *port);

/*
 * Periodic work on the ports that this user reads: reconnects memif clients that have lost their
 * server, and checks af_packet's interfaces. Returns when to call it next.
 */
uint64_t ports_maintain(struct port_user *user);

/*
 * Gives the next frame, sent by any user, that found its UDP port closed. False if there is none.
 * Ask after each ports_maintain().
 */
bool ports_next_bounce(struct port_user *user, struct bounce *bounce);

/*
 * Makes a next hop's address for UDP. On raw Ethernet, that address is instead a MAC address, or 0
 * for a broadcast.
 */
static inline uint64_t udp_hop_address(uint32_t address, uint16_t udp_port)
{
    return (uint64_t)udp_port << 32 | address;
}

/* Allocates a buffer for one frame's payload, or returns NULL. */
uint8_t *ports_alloc_buffer(struct ports *ports);

/*
 * Adds the headers to a buffer and queues it on a port. The port takes its own reference, so the
 * caller may keep the buffer for retransmission, and must still free it.
 */
void ports_send(struct port_user *user, struct next_hop next_hop, uint8_t *payload, size_t length);

/* Drops the caller's reference to a buffer. */
void ports_free_buffer(uint8_t *payload);

/* Transmits the frames that this user has queued. */
void ports_flush(struct port_user *user);

/*
 * Receives a burst from each of the user's ports and from its inbox, and passes the links' frames
 * to deliver(). Returns how many frames of any kind came.
 */
unsigned ports_receive(struct port_user *user, ports_sink *deliver, void *sink);
