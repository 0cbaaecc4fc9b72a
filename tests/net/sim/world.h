/*
 * Any number of hubs in one process, on a virtual clock and a seeded network. The hubs are the
 * product's own relays and links. Each conversation is a channel between windows on two hosts, on
 * which both send a known stream of messages and check what they get.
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
    unsigned more_ports;      /* each is a network of its own */
    enum route route;         /* ROUTE_INDIRECT goes through the last host */
    unsigned frames_per_tick; /* that a switch gives each host; 0 for any number */
    unsigned switch_buffer;   /* in frames, for each host */
};

#define WORLD_TICK (10 * MICROSECOND)
#define WORLD_DEAD_AFTER (200 * MILLISECOND)

struct sim_window {
    struct channel channel;
    struct record_writer writer;
    struct record_reader reader;
    struct proxy_channel *proxy;
    struct sim_window *partner;
    struct sim_host *host;
    uint64_t name;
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
    unsigned side;          /* of a partition */
    const struct sim_host *cut_from;
    uint64_t sent_on[2];
    uint64_t overflows; /* of its switch buffer */
    unsigned queued;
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
    long buffers;          /* taken and not yet dropped */
    unsigned open_windows; /* talkers whose channel has not ended */
    struct hub_config *hubs;
    void (*tap)(struct world *world, unsigned to, const uint8_t *frame, size_t length);
    void (*on_tick)(struct sim_host *host); /* in each tick, once its frames have come */
    struct frame_in_flight *flights[64];    /* by the tick in which they land */
};

struct world *world_new(struct world_rules rules);

/* Also checks that the hubs give back every buffer. */
void world_free(struct world *world);

/* Returns the caller's end. */
struct sim_window *world_connect(struct world *world, unsigned from, unsigned to,
                                 unsigned messages);

/* Runs until every channel has ended, or for that long. */
void world_run(struct world *world, uint64_t duration);

/* Runs for that long in any case. */
void world_run_for(struct world *world, uint64_t duration);

/* The hub forgets everything without a goodbye, and its windows die with it. It rereads its key. */
void world_restart(struct world *world, unsigned host);

/* Both ends had every message, and then saw the other leave. */
void assert_finished(const struct sim_window *initiator);

static const struct fault_rates bad_network = {0.05, 0.05, 0.05, 0.05};
