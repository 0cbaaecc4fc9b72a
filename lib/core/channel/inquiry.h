/*
 * An inquiry asks a window for its counters and the state of its FIFOs, for tools such as `shfi
 * stat`. It is a special hello on the window's own socket, and the reply is a struct window_report.
 * Whichever thread is serving the window's endpoint sends that reply.
 */
#pragma once

#include "core/channel/channel.h"
#include "core/channel/folder.h"
#include "shfi/common.h"

#define INQUIRY_BELL UINT32_MAX /* in a hello's `bell`: an inquiry about the peer in conn.to */
#define INQUIRY_ANY_PEER UINT64_MAX

enum traffic_kind {
    TRAFFIC_MESSAGES,
    TRAFFIC_FRAMES,
    TRAFFIC_FULL_RDMA,
    TRAFFIC_HALF_RDMA,
    TRAFFIC_SMALL_RDMA,
    TRAFFIC_GUPS,
    TRAFFIC_CAU,
    TRAFFIC_KINDS,
};

/* Counts of packets. */
struct traffic {
    uint64_t sent[TRAFFIC_KINDS];
    uint64_t received;
};

/* The state of one FIFO. The positions count lines, and run freely. */
struct fifo_report {
    uint32_t lines;
    uint32_t head;
    uint32_t tail;
};

/* The reply to an inquiry. Users see the names of the members: see core/command/report.c. */
struct window_report {
    char kind[8]; /* what the endpoint's owner is */
    char program[16];
    uint64_t isr;
    uint64_t number;
    uint64_t pid;
    uint64_t job;
    uint64_t peers; /* the number of open channels */
    uint64_t packets_sent;
    uint64_t packets_received;
    uint64_t unsendable; /* frames that a NIC refused for their length or offloads */
    uint64_t sent[TRAFFIC_KINDS];
    struct shfi_counters counters;

    uint64_t peer; /* the peer whose FIFOs follow; INQUIRY_ANY_PEER if there is none */
    struct fifo_report out[CHANNEL_FIFOS];
    struct fifo_report in[CHANNEL_FIFOS];
};

struct endpoint;

/*
 * For the owner's `inquired` callback: fills in all of the report except `job` and `unsendable`.
 * The FIFOs are those of the channel to `peer`, or of any open channel for INQUIRY_ANY_PEER. No
 * other thread may be using them.
 */
void inquiry_describe(const struct endpoint *endpoint, uint64_t peer, const char *kind,
                      const struct traffic *traffic, struct window_report *report);

/* For the handshake: gets the report from the endpoint's owner, and sends it on the socket. */
void inquiry_reply(const struct endpoint *endpoint, int socket, uint64_t peer);

/*
 * Sends an inquiry to the holder of a slot. Returns a socket for inquiry_finish(), or a negative
 * errno with no message: -ENOENT if no process holds the slot.
 */
int inquiry_start(const struct folder *folder, unsigned number, uint64_t peer);

/*
 * Waits for the report until `deadline`, a time by now_ns(), and closes the socket. Returns 0, or
 * with no message -ETIMEDOUT, -ENOENT if the window has gone, or -EPROTO.
 */
int inquiry_finish(int socket, uint64_t deadline, struct window_report *report);
