/* Asking a window about itself, on its own socket. Whichever thread holds the window answers. */
#pragma once

#include "core/channel/channel.h"
#include "core/channel/folder.h"
#include "shfi/common.h"

#define INQUIRY_BELL UINT32_MAX /* marks a greeting as an inquiry; its call's `to` is the peer */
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

/* In packets. */
struct traffic {
    uint64_t sent[TRAFFIC_KINDS];
    uint64_t received;
};

/* Positions count lines, and run freely. */
struct fifo_report {
    uint32_t lines;
    uint32_t head;
    uint32_t tail;
};

struct window_report {
    char kind[8];
    char program[16];
    uint64_t isr;
    uint64_t number;
    uint64_t pid;
    uint64_t job;
    uint64_t peers;
    uint64_t packets_sent;
    uint64_t packets_received;
    uint64_t unsendable;
    uint64_t sent[TRAFFIC_KINDS];
    struct shfi_counters counters;

    uint64_t peer; /* whose FIFOs these are; INQUIRY_ANY_PEER if there is none */
    struct fifo_report out[CHANNEL_FIFOS];
    struct fifo_report in[CHANNEL_FIFOS];
};

struct endpoint;

/* For the endpoint's owner, with its FIFOs at rest: fills in all but the job and the refusals. */
void inquiry_describe(const struct endpoint *endpoint, uint64_t peer, const char *kind,
                      const struct traffic *traffic, struct window_report *report);

/* For the endpoint. */
void inquiry_answer(const struct endpoint *endpoint, int socket, uint64_t peer);

/* Returns a socket for inquiry_finish(), or a negative errno: -ENOENT if nobody has the number. */
int inquiry_start(const struct folder *folder, unsigned number, uint64_t peer);

/* Closes the socket. 0, -ETIMEDOUT, -ENOENT or -EPROTO. Neither call leaves a message. */
int inquiry_finish(int socket, uint64_t deadline, struct window_report *report);
