/* The target side of RDMA: the part of the engine that serves one peer's requests, in order. */
#pragma once

#include "hfi/rdma/packet.h"

enum {
    RDMA_NOTIFICATIONS = 1024
};

/* Tells the target's program that an operation with SHFI_TELL_TARGET has been applied. */
struct rdma_notification {
    uint64_t address;
    uint64_t length;
    uint64_t cookie;
    bool was_read;
};

/* The owner sets the four pointers at the top; the rest starts as zeros. */
struct rdma_target {
    const struct rdma_wire *wire;
    const struct regions *regions;
    struct shfi_counters *refusals; /* where refused requests are counted */
    const unsigned *blocked_calls;  /* the program's calls that are waiting, and taking no events */
    bool sends_no_replies;          /* the channel has ended, so nobody would read them */
    bool drops_notifications;       /* nobody would read those either */
    unsigned refused; /* the first refusal since the last fence that no reply has carried */

    /* The RDMA context (RCxt): the state of the full read or write that is under way. */
    struct rcxt {
        uint64_t address;
        uint64_t total;
        uint64_t done;
        uint32_t epoch; /* the source's count of the operation */
        unsigned status;
    } rcxt;
    uint64_t piece_done; /* bytes that have been sent for the current full read request */
    unsigned work;       /* changes when an unfinished request has made progress */

    /* A ring of the notifications that the program has not read. The counts run freely. */
    struct rdma_notification *notifications;
    uint32_t notification_room; /* a power of two */
    uint32_t notifications_made;
    uint32_t notifications_taken;
};

/*
 * Serves any RDMA request but a fence. False if the request is not finished, and must be passed in
 * again later. The caller publishes the replies.
 */
bool rdma_serve(struct rdma_target *target, const struct header *header, const uint8_t *packet);

/* Like rdma_serve(), for a fence. Every earlier request and update must have been applied. */
bool rdma_serve_fence(struct rdma_target *target, const uint8_t *packet);

/* True if the program has a notification to read. */
static inline bool rdma_has_notification(const struct rdma_target *target)
{
    return target->notifications_taken != target->notifications_made;
}

/* Takes the oldest notification. rdma_has_notification() must be true. */
static inline struct rdma_notification rdma_take_notification(struct rdma_target *target)
{
    return target->notifications[target->notifications_taken++ % target->notification_room];
}

/* Frees the ring of notifications. */
void rdma_target_free(struct rdma_target *target);
