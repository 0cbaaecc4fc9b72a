/*
 * A process's verbs device: the RoCEv2 engine, its transports to other processes and hosts, and a
 * progress thread.
 *
 * The device takes a window number, which also forms the top bits of its queue pair numbers (QPNs).
 * So a packet for this host goes through a shared-memory FIFO to the window that its QPN names. A
 * packet for another host goes through a UDP socket on port 4791.
 *
 * The calls below need the device's lock, except those that open or close something or say
 * otherwise.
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

/* How long to wait before connecting again to a window whose process was not there. */
#define RECONNECT_DELAY (10 * MILLISECOND)

enum {
    DEVICE_BATCH = 32, /* packets in one sendmmsg(), or datagrams in one recvmmsg() */
    DEVICE_PENDING_PACKETS = 128,
    DEVICE_BUFFER_BYTES = RTE_ALIGN_CEIL(ROCE_MOST_BYTES, CACHE_LINE_BYTES) + CACHE_LINE_BYTES,
};

/* A wait for room, in the kernel's socket or in another process's FIFO. It starts as zeros. */
struct stall {
    struct running_clock clock;
    uint64_t began_at;
    bool has_timed_out; /* packets are then dropped, until there is room again */
};

/* A process on this host with which the device exchanges packets. It may be this process. */
struct local_peer {
    struct channel channel; /* first, so that a channel can be cast to its peer */
    struct record_writer writer;
    struct record_reader reader;
    bool has_unpublished;     /* it is on the device's `unpublished` list */
    size_t unpublished_bytes; /* written to the FIFO, but not yet visible to the peer */
    struct stall stall;
    SLIST_ENTRY(local_peer) entry;
    unsigned pending_count; /* packets from other hosts that wait for the channel to open */
    struct iovec pending[DEVICE_PENDING_PACKETS];
    uint8_t reassembly[DEVICE_BUFFER_BYTES]; /* for a packet that arrives in several records */
};

/* The arguments of one sendmmsg() or recvmmsg(). */
struct mmsg_batch {
    unsigned count;
    struct mmsghdr messages[DEVICE_BATCH];
    struct iovec parts[DEVICE_BATCH];
    struct datagram_info {
        struct sockaddr_in address;
        alignas(struct cmsghdr)
            uint8_t control[CMSG_SPACE(sizeof(struct in_pktinfo)) + 2 * CMSG_SPACE(sizeof(int))];
    } infos[DEVICE_BATCH];
};

/*
 * Packets that wait for sendmmsg(). With UDP segmentation offload (GSO), one datagram holds several
 * packets, which the kernel or the NIC cuts apart.
 */
struct udp_tx {
    struct mmsg_batch batch;
    bool uses_gso;
    bool is_blocked;         /* the socket is full, so the rest of the batch must wait */
    unsigned datagrams_done; /* datagrams of the batch that the kernel has taken or refused */
    struct stall stall;
    unsigned packet_count;
    struct tx_route {
        struct qp_path path;
        uint32_t source_qpn;
    } routes[DEVICE_BATCH];
    alignas(CACHE_LINE_BYTES) uint8_t packets[DEVICE_BATCH][DEVICE_BUFFER_BYTES];
};

/*
 * Buffers for recvmmsg(). With receive offload (GRO), one datagram may hold several packets. Each
 * buffer has headroom for the IP and UDP headers, which are rebuilt there.
 */
struct udp_rx {
    struct mmsg_batch batch; /* `count` entries, from the last one back, are ready for use */
    struct icrc_checker checker;
    alignas(CACHE_LINE_BYTES) uint8_t datagrams[DEVICE_BATCH][UINT16_MAX + 1 + CACHE_LINE_BYTES];
};

/* The file in which this host's processes claim RDMA CM ports. See services.c. */
struct services {
    int lock_fd;     /* holds this process's locks; -1 until the file is open */
    int query_fd;    /* a second open of the file, which can see those locks too */
    bool shows_name; /* other hosts may learn this program's name and process id */
};

/* Packet loss on demand, and packet capture. */
struct tap {
    double loss; /* the probability that a packet is dropped */
    unsigned short seed[3];
    int file; /* the pcap file, or -1 */
};

struct device {
    pthread_mutex_t lock;
    int cancel_state;       /* the lock holder's pthread cancel state, restored on unlock */
    unsigned *holder_locks; /* points to the lock holder's device_locks_held */
    struct folder folder;
    struct shfi_counters counters; /* of what the endpoint and the FIFO readers discard */
    struct traffic traffic;
    int sending_to; /* the window that the packet being built is for, or -1 for another host */

    /* On this host. */
    struct endpoint endpoint;
    struct local_peer *local_peers[WINDOWS_PER_ISR]; /* by window number */
    uint64_t reconnect_at[WINDOWS_PER_ISR]; /* no connect request goes to a window before then */
    SLIST_HEAD(, local_peer) unpublished;   /* the peers for local_flush() to publish to */
    /* Where a local packet is built. */
    alignas(CACHE_LINE_BYTES) uint8_t packet[DEVICE_BUFFER_BYTES];
    uint8_t scratch[PACKET_MAX_BYTES]; /* for non-temporal stores to a FIFO */

    /* Between hosts. */
    int socket;               /* -1 until a path needs it */
    uint64_t listen_again_at; /* 0 unless we wait for another user to give up the port */
    struct udp_tx udp_tx;
    struct udp_rx udp_rx;

    struct tap tap;

    /* QP1. */
    struct services services;
    TAILQ_HEAD(, waiting_mad) mads, spare_mads;
    unsigned mad_count;     /* in `mads` */
    uint8_t *pending_query; /* qp1_query()'s request, for its response to overwrite; or NULL */
    struct cm cm;
    struct agent agent;
    struct exit_hook exit_hook;
    atomic_bool is_exiting; /* set until the progress thread has sent the last disconnects */

    /* For the progress thread. */
    int events;                   /* an epoll descriptor, for the endpoint and the UDP socket */
    atomic_uint polls;            /* counts the program's polls */
    atomic_bool is_needed;        /* an armed completion queue depends on the thread */
    uint64_t program_spins_until; /* until then, the program polls for its own events */
    uint64_t one_sided_until;     /* the program may be spinning on memory that peers write */
    struct progress progress;
    struct server server; /* takes commands from other processes, such as `shfi stat` */
    struct engine engine;
};

/* device.c */

/* Opens a device and starts its threads. Returns 0 or a negative errno. */
int device_open(struct device **result);

/* Closes the device. Call command_forget_client() for each of this process's clients first. */
void device_close(struct device *device);

/*
 * How many locks of a device or its objects this thread holds or waits for. A call that finds any
 * was made by a signal handler, or by an exit handler that one ran, and must not wait for a lock.
 */
extern thread_local unsigned device_locks_held;

/*
 * Takes the lock, and disables thread cancellation until device_unlock(). Programs do cancel their
 * threads, and many of the system calls that are made under the lock are cancellation points.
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

/* Waits on a condition variable, and releases the lock meanwhile. */
static inline void device_wait(struct device *device, pthread_cond_t *cond)
{
    const int state = device->cancel_state;

    pthread_cond_wait(cond, &device->lock);
    device->cancel_state = state;
    device->holder_locks = &device_locks_held;
}

/*
 * For the program's calls: sends what has been posted, and wakes the progress thread if work is
 * left. It may wait briefly while the doorbells push back.
 */
void device_push(struct device *device);

/* For the program's calls: receives and sends, and wakes the progress thread if work is left. */
void device_poll(struct device *device);

/*
 * Call without the lock, before sleeping on the event queue's descriptor. Polls for a few
 * microseconds in case an event is about to come. Does nothing if the descriptor is non-blocking.
 */
void device_spin_for_event(struct device *device, const struct eq *eq);

/* Notes that there is still no room. True once that has lasted for the endpoint's timeout. */
bool device_stall_times_out(const struct device *device, struct stall *stall);

/* Makes an eventfd readable, or not readable. It needs no lock. */
void readiness_set(int descriptor, bool is_ready);

/* gids.c */

/*
 * Fills in the port's GID table, VLANs and MTU from this host's interfaces. The loopback's address
 * comes last. Neither of these two calls needs the lock.
 */
int gids_read(struct port_box *port);

/* The source address that the kernel would use to reach `address`, or 0 if it has no route. */
uint32_t gids_source_for(uint32_t address);

/* local.c */

extern const struct endpoint_ops local_endpoint_ops;

/* Whether the channel to that window is open. */
static inline bool local_is_open(const struct device *device, unsigned window)
{
    return device->local_peers[window] &&
           device->local_peers[window]->channel.state == CHANNEL_OPEN;
}

/*
 * True if the window's process exists, but for too long has not replied to our connect request or
 * has not read its FIFO.
 */
static inline bool local_is_stalled(const struct device *device, unsigned window)
{
    return device->local_peers[window] && device->local_peers[window]->stall.has_timed_out;
}

/* False if a packet for that window has to wait. Starts connecting to the window if need be. */
bool local_has_room(struct device *device, unsigned window);

/*
 * Writes a packet to the window's FIFO, after local_has_room() has returned true. False if the
 * packet was dropped, because no process has the window or that process is stalled.
 */
bool local_send(struct device *device, unsigned window, const uint8_t *packet, size_t size);

/* Makes the packets that local_send() wrote visible to their receivers. */
void local_flush(struct device *device);

/*
 * Forwards a packet from another host to the process that it is for. Its sender cannot be made to
 * wait, so the packet is held while the channel opens, and is dropped if the FIFO is full.
 */
void local_forward(struct device *device, unsigned window, const uint8_t *packet, size_t size);

/* Gives the engine the packets that wait in the FIFOs, and returns how many there were. */
unsigned local_receive(struct device *device);

/*
 * Whether packets between this process's own queue pairs wait in its FIFO. Such packets wake
 * nobody, so a thread must check for them before it sleeps.
 */
bool local_has_own_packets(const struct device *device);

/* Closes the channels to all local peers. */
void local_close(struct device *device);

/* udp.c */

/* These two implement `listen` and `set_membership` of struct engine_ops. */
int udp_listen(void *owner, bool may_wait);
int udp_set_membership(void *owner, uint32_t group, bool is_member);

/* Returns the buffer in which to build the next packet, or NULL while the socket is full. */
uint8_t *udp_tx_buffer(struct device *device);

/* Adds the packet in that buffer to the batch, and flushes the batch if it is full. */
void udp_send(struct device *device, uint32_t source_qpn, const struct qp_path *path, size_t size);

/* Gives the kernel as much of the batch as the socket takes without blocking. */
void udp_flush(struct device *device);

/* If the socket was full, waits until it has taken the rest of the batch, or until the deadline. */
void udp_drain(struct device *device, uint64_t deadline);

/* Reads one batch from the socket, delivers or forwards its packets, and returns their number. */
unsigned udp_receive(struct device *device);

/* qp1.c */

/* Sets aside the memory for a few management datagrams (MADs). Returns 0 or -ENOMEM. */
int qp1_reserve(struct device *device);

/* Queues a MAD, for qp1_run() to send. */
mad_sender qp1_send;

/* Checks a packet that has arrived for QP1, and queues its MAD for qp1_run() to handle. */
void qp1_input(void *owner, const struct roce_packet *packet);

/*
 * Says that the process with that window has ended. Its connections are closed after the MADs that
 * it had already sent have been handled.
 */
void qp1_forget_window(struct device *device, unsigned window);

/* Runs the timers of the CM and the DM agent, and sends, forwards or handles the queued MADs. */
void qp1_run(struct device *device);

/* Frees the queued MADs and the connections, and gives up this process's ports. */
void qp1_close(struct device *device);

/* When qp1_run() must next be called. */
static inline uint64_t qp1_due(const struct device *device)
{
    return device->mad_count ? device->engine.now + MILLISECOND
                             : RTE_MIN(device->cm.due, device->agent.due);
}

/*
 * Call without the lock. Sends a request to the DM agent at that address, waits for the response,
 * and overwrites `mad` with it. Returns 0 or a negative errno.
 */
int qp1_query(struct device *device, uint32_t address, uint8_t *mad);

/* services.c. A service is an RDMA CM port space in the upper 16 bits, and a port in the lower. */

extern const struct agent_ops services_agent_ops;

/* Used in place of an IPv4 address or INADDR_ANY, to claim a port for IPv6's wildcard address. */
#define ALL_OF_IPV6 INADDR_BROADCAST

/* Reads the settings. The file is opened when it is first needed. */
int services_init(struct services *services);

/* Claims the service at that address. -EADDRINUSE if any process of this host has it there. */
int services_claim(struct device *device, uint32_t service, uint32_t address);

/* Marks a service that has been claimed as listening, so that connect requests come here. */
int services_listen(struct device *device, uint32_t service, uint32_t address);

/* Gives up a claim. */
void services_release(struct device *device, uint32_t service, uint32_t address);

/* The window that listens for the service at that address or at the wildcard, or -1. */
int services_listener(struct device *device, uint64_t service, uint32_t address);

/* Closes the file, which gives up every claim. */
void services_close(struct device *device);

/* tap.c */

/* Reads the settings, and opens the capture file if there is one. Returns 0 or a negative errno. */
int tap_open(struct tap *tap);

/* Appends an IP packet to the capture file, which must be open. */
void tap_record(struct tap *tap, const uint8_t *ip, size_t size);

/* Decides at random whether the next packet is to be lost. */
static inline bool tap_should_drop(struct tap *tap)
{
    return unlikely(tap->loss > 0) && erand48(tap->seed) < tap->loss;
}

/* Records the packet, if there is a capture file. */
static inline void tap_capture(struct tap *tap, const uint8_t *ip, size_t size)
{
    if (unlikely(tap->file >= 0))
        tap_record(tap, ip, size);
}

/* Gives the engine a packet that has arrived for this process. */
static inline void device_input(struct device *device, const uint8_t *ip, size_t size)
{
    tap_capture(&device->tap, ip, size);
    engine_input(&device->engine, ip, size);
}
