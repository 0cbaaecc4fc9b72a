/*
 * A process's verbs device: the engine, its ways to other processes and hosts, and a thread.
 *
 * The device takes a window's number, which is also the top of its queue pairs' numbers. So a
 * packet for this host goes by FIFO to the window that its QPN names. Other packets go by a UDP
 * socket on port 4791.
 */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "core/base/process.h"
#include "core/channel/endpoint.h"
#include "core/command/server.h"
#include "core/fifo/record.h"
#include "core/progress/progress.h"
#include "verbs/mad/agent.h"
#include "verbs/mad/cm.h"
#include "verbs/roce/icrc.h"

#define ABSENCE (10 * MILLISECOND) /* before a process that was not there is called again */

enum {
    DEVICE_BATCH = 32,
    DEVICE_EARLY_PACKETS = 128,
    DEVICE_BUFFER_BYTES = RTE_ALIGN_CEIL(ROCE_MOST_BYTES, CACHE_LINE_BYTES) + CACHE_LINE_BYTES,
};

/* A wait for room, in the kernel's socket or in another process's FIFO. It starts as zeros. */
struct stall {
    struct running_clock clock;
    uint64_t began_at;
    bool has_timed_out; /* packets are then dropped, until there is room again */
};

/* Another process on this host, or this one. */
struct neighbour {
    struct channel channel; /* first, so that a device's channel is its neighbour */
    struct record_writer writer;
    struct record_reader reader;
    bool is_written; /* and not yet published */
    size_t written_bytes;
    struct stall stall;
    SLIST_ENTRY(neighbour) entry;
    unsigned early_count; /* of packets to pass on, that came before it had answered our call */
    struct iovec early[DEVICE_EARLY_PACKETS];
    uint8_t assembly[DEVICE_BUFFER_BYTES];
};

/* Datagrams, for one system call. */
struct batch {
    unsigned count;
    struct mmsghdr messages[DEVICE_BATCH];
    struct iovec parts[DEVICE_BATCH];
    struct envelope {
        struct sockaddr_in address;
        alignas(struct cmsghdr)
            uint8_t control[CMSG_SPACE(sizeof(struct in_pktinfo)) + 2 * CMSG_SPACE(sizeof(int))];
    } envelopes[DEVICE_BATCH];
};

/* With offload, a datagram is a train of packets, which the kernel or the NIC cuts apart. */
struct outbox {
    struct batch batch;
    bool offloads;
    bool is_blocked; /* the socket is full, and has taken only the first `done` datagrams */
    unsigned done;
    struct stall stall;
    unsigned packet_count;
    struct outgoing {
        struct qp_path path;
        uint32_t source_qpn;
    } outgoing[DEVICE_BATCH];
    alignas(CACHE_LINE_BYTES) uint8_t packets[DEVICE_BATCH][DEVICE_BUFFER_BYTES];
};

/* A datagram may be a train too. There is room before it for IP and UDP headers. */
struct inbox {
    struct batch batch; /* its count is of those that are ready to be filled, from the end */
    struct icrc_checker checker;
    alignas(CACHE_LINE_BYTES) uint8_t datagrams[DEVICE_BATCH][UINT16_MAX + 1 + CACHE_LINE_BYTES];
};

struct services {
    int claims; /* two descriptions of one file, or -1 */
    int questions;
    bool shows_name; /* to other hosts */
};

struct tap {
    double loss;
    unsigned short seed[3];
    int file; /* or -1 */
};

struct device {
    pthread_mutex_t lock;
    int cancel_state;       /* that its holder had */
    unsigned *holder_locks; /* its holder's device_locks_held */
    struct folder folder;
    struct shfi_counters refusals;
    struct traffic traffic;
    int sending_to; /* the window for the packet that the engine is building; -1 for another host */

    /* On this host. */
    struct endpoint endpoint;
    struct neighbour *neighbours[WINDOWS_PER_ISR];
    uint64_t absent_until[WINDOWS_PER_ISR];
    SLIST_HEAD(, neighbour) written;
    alignas(CACHE_LINE_BYTES) uint8_t packet[DEVICE_BUFFER_BYTES];
    uint8_t scratch[PACKET_MAX_BYTES];

    /* Between hosts. */
    int socket;               /* -1 until a path needs it */
    uint64_t listen_again_at; /* 0 unless we wait for another user to give up the port */
    struct outbox leaving;
    struct inbox arriving;

    struct tap tap;

    /* QP1. */
    struct services services;
    TAILQ_HEAD(, waiting_mad) mads, spare_mads;
    unsigned mad_count;
    uint8_t *answer; /* a question, to be overwritten with its answer; or NULL */
    struct cm cm;
    struct agent agent;
    struct exit_hook goodbye;
    atomic_bool is_exiting; /* until the thread has said goodbye for the process */

    /* The thread's. */
    int events;
    atomic_uint polls;     /* by the program */
    atomic_bool is_needed; /* for a completion's event */
    uint64_t looks_until;  /* the program is expected to look for its events itself */
    uint64_t
        watchful_until; /* other hosts may read and write memory while the program spins on it */
    struct progress progress;
    struct server server;
    struct engine engine;
};

/* device.c */

int device_open(struct device **result);

/* Every client of this process has been forgotten. */
void device_close(struct device *device);

/*
 * How many locks of a device or its objects this thread holds or waits for. A call that finds any
 * was made by a signal handler, or by an exit handler that one ran, and must not wait for a lock.
 */
extern thread_local unsigned device_locks_held;

/* Programs cancel their threads, and many system calls that are made with the lock would let them.
 */
static inline void device_lock(struct device *device)
{
    unsigned *locks = &device_locks_held;
    int state;

    ++*locks;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&device->lock);
    device->cancel_state = state;
    device->holder_locks = locks;
}

static inline void device_unlock(struct device *device)
{
    const int state = device->cancel_state;
    unsigned *locks = device->holder_locks;

    pthread_mutex_unlock(&device->lock);
    --*locks;
    pthread_setcancelstate(state, NULL);
}

static inline void device_wait(struct device *device, pthread_cond_t *cond)
{
    const int state = device->cancel_state;

    pthread_cond_wait(cond, &device->lock);
    device->cancel_state = state;
    device->holder_locks = &device_locks_held;
}

/* With the lock, for the program. The first sends what was posted; the second also receives. */
void device_push(struct device *device);
void device_poll(struct device *device);

/* Without the lock, for a program that is about to sleep on the queue's descriptor. */
void device_look_for_event(struct device *device, const struct eq *eq);

/* Notes that there is still no room. True once that has lasted for the endpoint's time-out. */
bool device_stall_times_out(const struct device *device, struct stall *stall);

/* Makes an eventfd readable, or not. */
void readiness_set(int descriptor, bool is_ready);

/* gids.c */

/* From this host's interfaces, with the loopback's address last. */
int gids_read(struct port_box *port);

/* The address that the kernel would send from, or 0 if it has no route. */
uint32_t gids_source_for(uint32_t address);

/* local.c */

extern const struct endpoint_ops local_endpoint_ops;

static inline bool local_is_open(const struct device *device, unsigned window)
{
    return device->neighbours[window] && device->neighbours[window]->channel.state == CHANNEL_OPEN;
}

/* Its process is there, but has neither answered our call nor read its FIFO for too long. */
static inline bool local_is_stalled(const struct device *device, unsigned window)
{
    return device->neighbours[window] && device->neighbours[window]->stall.has_timed_out;
}

/*
 * The first is false if a packet for that window has to wait. Otherwise the second takes it, and is
 * false if it was dropped, since no process has the window or that process is stalled.
 */
bool local_has_room(struct device *device, unsigned window);
bool local_send(struct device *device, unsigned window, const uint8_t *packet, size_t size);
void local_flush(struct device *device);

/* For a packet from another host, whose sender cannot be made to wait. */
void local_pass_on(struct device *device, unsigned window, const uint8_t *packet, size_t size);

/* Returns how many packets came. */
unsigned local_receive(struct device *device);

/* Packets between this process's own queue pairs wake nobody, so its callers must look. */
bool local_has_own_packets(const struct device *device);
void local_close(struct device *device);

/* udp.c */

int udp_listen(void *owner, bool may_wait);
int udp_set_membership(void *owner, uint32_t group, bool is_member);

/* Where to build the next packet, or NULL while the socket is full. The second sends it. */
uint8_t *udp_room(struct device *device);
void udp_send(struct device *device, uint32_t source_qpn, const struct qp_path *path, size_t size);

/* Gives the kernel as much as it takes. The second waits for it to take the rest. */
void udp_flush(struct device *device);
void udp_drain(struct device *device, uint64_t deadline);
unsigned udp_receive(struct device *device);

/* qp1.c */

/* Sets aside the memory for a few datagrams. */
int qp1_reserve(struct device *device);

mad_sender qp1_send;
void qp1_take(void *owner, const struct roce_packet *packet);

/* The process with that window has ended. What it sent is still heard first. */
void qp1_forget_window(struct device *device, unsigned window);

/* Runs its timers, and passes on the datagrams that wait. */
void qp1_run(struct device *device);
void qp1_close(struct device *device);

static inline uint64_t qp1_due(const struct device *device)
{
    return device->mad_count ? device->engine.now + MILLISECOND
                             : RTE_MIN(device->cm.due, device->agent.due);
}

/* Without the lock. Asks the agent at that address, and overwrites the datagram with its answer. */
int qp1_ask(struct device *device, uint32_t address, uint8_t *mad);

/* services.c. A service is a port space in its upper half, and a port in its lower. */

extern const struct agent_ops services_agent_ops;

/* In place of an IPv4 address or INADDR_ANY: the port as IPv6's wildcard has it. */
#define ALL_OF_IPV6 INADDR_BROADCAST

int services_init(struct services *services);

/* -EADDRINUSE if any process of this host has it at that address. */
int services_claim(struct device *device, uint32_t service, uint32_t address);
int services_listen(struct device *device, uint32_t service, uint32_t address);
void services_release(struct device *device, uint32_t service, uint32_t address);

/* The window that listens for it at that address, or -1. */
int services_listener(struct device *device, uint64_t service, uint32_t address);
void services_close(struct device *device);

/* tap.c */

int tap_open(struct tap *tap);
void tap_record(struct tap *tap, const uint8_t *ip, size_t size);

static inline bool tap_loses(struct tap *tap)
{
    return unlikely(tap->loss > 0) && erand48(tap->seed) < tap->loss;
}

static inline void tap_see(struct tap *tap, const uint8_t *ip, size_t size)
{
    if (unlikely(tap->file >= 0))
        tap_record(tap, ip, size);
}

/* For each packet that has come for this process. */
static inline void device_input(struct device *device, const uint8_t *ip, size_t size)
{
    tap_see(&device->tap, ip, size);
    engine_input(&device->engine, ip, size);
}
