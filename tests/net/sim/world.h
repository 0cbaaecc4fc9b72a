/*
 * The simulator: any number of hubs in one process, on a virtual clock and a seeded network. The
 * hubs are the product's own relays and links. Each connection is a channel between simulated
 * windows on two hosts, which both send a known stream of messages and check what they receive.
 */
#pragma once

#include "core/fifo/record.h"
#include "net/hub/relay.h"
#include "net/link/faults.h"

struct world_rules {
    unsigned hosts;
    unsigned mtu;
    struct fault_rates faults;
    uint64_t seed;
    unsigned more_ports;      /* beyond the first; each port is on a network of its own */
    enum route route;         /* ROUTE_INDIRECT goes through the last host */
    unsigned frames_per_tick; /* that a switch gives each host; 0 for any number */
    unsigned switch_buffer;   /* in frames, for each host */
};

#define WORLD_TICK (10 * MICROSECOND)
#define WORLD_DEAD_AFTER (200 * MILLISECOND)

/* A simulated window, which has one channel. */
struct sim_window {
    struct channel channel;
    struct record_writer writer;
    struct record_reader reader;
    struct proxy_channel *proxy; /* the hub's end of the channel, or NULL */
    struct sim_window *partner;
    struct sim_host *host;
    uint64_t name;     /* the seed of its messages' contents */
    unsigned messages; /* to send, and to receive */
    unsigned sent;
    unsigned received;
    size_t sent_bytes; /* of the current message */
    bool stalled;      /* reads nothing */
    bool is_passive;   /* has no messages, and leaves its channel to the test */
    bool disconnected;
    enum conn_status status; /* once the hub has ended its channel */
    uint64_t ended_at;
    LIST_ENTRY(sim_window) entry;
};

struct sim_host {
    struct world *world;
    struct relay *relay;
    struct faults faults;
    struct shfi_counters counters;
    struct config config;
    unsigned longest_frame; /* that its cable lets in */
    unsigned cut_ports;     /* a bit for each */
    unsigned side;          /* of a partition: only hosts on the same side can reach each other */
    const struct sim_host *cut_from; /* a host to which it has no direct path, or NULL */
    uint64_t sent_on[2];             /* frames sent on each port */
    uint64_t overflows;              /* of its switch buffer */
    unsigned queued;                 /* frames in its switch buffer */
    struct frame_in_flight *queue;
    struct frame_in_flight **queue_end;
    LIST_HEAD(, sim_window) windows;
};

struct world {
    struct world_rules rules;
    struct sim_host *hosts;
    uint64_t now;
    uint64_t seed;
    uint64_t trace;        /* a hash of every frame and its time */
    long buffers;          /* allocated and not yet freed */
    unsigned open_windows; /* windows whose channel has not ended */
    struct hub_config *hubs;

    /* Optional: is shown each frame that is sent. */
    void (*tap)(struct world *world, unsigned to, const uint8_t *frame, size_t length);

    /* Optional: is called for each host in each tick, once its frames have come. */
    void (*on_tick)(struct sim_host *host);
    struct frame_in_flight *flights[64]; /* listed by the tick in which they arrive */
};

/* Makes a world, with a running hub on each host. */
struct world *world_new(struct world_rules rules);

/* Frees the world, and checks that the hubs have freed every buffer. */
void world_free(struct world *world);

/*
 * Connects a new window on host `from` to a new one on host `to`. Each is to send that many
 * messages. Returns the initiator.
 */
struct sim_window *world_connect(struct world *world, unsigned from, unsigned to,
                                 unsigned messages);

/* Runs until every channel has ended, or for that long. */
void world_run(struct world *world, uint64_t duration);

/* Runs for that long, even if every channel has ended. */
void world_run_for(struct world *world, uint64_t duration);

/* Restarts a host's hub, which sends no goodbye and reads its key again. Its windows die. */
void world_restart(struct world *world, unsigned host);

/* Asserts that both windows received every message, and then saw the other close. */
void assert_finished(const struct sim_window *initiator);

static const struct fault_rates bad_network = {0.05, 0.05, 0.05, 0.05};
