/*
 * Any number of hubs in one process, on a virtual clock and a seeded network. The hubs are the
 * product's own relays and links. Each conversation is a channel between windows on two hosts, on
 * which both send a known stream of messages and check what they get.
 */
#pragma once

#include "fifo/record.h"
#include "hub/relay.h"
#include "link/faults.h"

struct world_rules {
    unsigned hosts;
    unsigned mtu;
    struct fault_rates faults;
    uint64_t seed;
};

#define WORLD_DEAD_AFTER (200 * MILLISECOND)

struct talker {
    struct channel channel;
    struct record_writer writer;
    struct record_reader reader;
    struct mirror *mirror;
    struct talker *partner;
    struct host *host;
    uint64_t name;
    unsigned messages; /* to send, and to receive */
    unsigned sent;
    unsigned received;
    size_t sent_bytes; /* of the current message */
    bool stalled;      /* reads nothing */
    bool hung_up;
    enum verdict verdict; /* once the hub has ended its channel */
    uint64_t ended_at;
    LIST_ENTRY(talker) entry;
};

struct host {
    struct world *world;
    struct relay *relay;
    struct faults faults;
    struct shfi_counters counters;
    unsigned longest_frame; /* that its cable lets in */
    LIST_HEAD(, talker) talkers;
};

struct world {
    struct world_rules rules;
    struct host *hosts;
    uint64_t now;
    uint64_t seed;
    uint64_t trace;             /* a hash of every frame and its time */
    long buffers;               /* taken and not yet dropped */
    unsigned talking;           /* talkers whose channel has not ended */
    struct flight *flights[64]; /* by the tick in which they land */
};

struct world *world_new(struct world_rules rules);

/* Also checks that the hubs give back every buffer. */
void world_free(struct world *world);

/* Returns the caller's end. */
struct talker *world_converse(struct world *world, unsigned from, unsigned to, unsigned messages);

/* Runs until every channel has ended, or for that long. */
void world_run(struct world *world, uint64_t duration);

/* The hub forgets everything without a goodbye, and its windows die with it. */
void world_restart(struct world *world, unsigned host);
