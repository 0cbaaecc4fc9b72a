/* Serving one peer's RDMA requests, in their order. */
#pragma once

#include "hfi/rdma/packet.h"

enum {
    RDMA_NOTIFICATIONS = 1024
};

/* For the target's program: an operation that asked to be noticed has been applied. */
struct rdma_notification {
    uint64_t address;
    uint64_t length;
    uint64_t cookie;
    bool was_read;
};

/* It starts as zeros, but for the first four. */
struct rdma_target {
    const struct rdma_wire *wire;
    const struct regions *regions;
    struct shfi_counters *refusals;
    const unsigned *blocked_calls; /* of its program, which takes no notice meanwhile */
    bool sends_no_replies;         /* nobody will read replies */
    bool drops_notifications;      /* nor notices */
    unsigned refused; /* the status of the first request since the last fence that has no other way
                         to fail */

    /* The full operation that is under way. */
    struct rcxt {
        uint64_t address;
        uint64_t total;
        uint64_t done;
        uint32_t epoch;
        unsigned status;
    } rcxt;
    uint64_t piece_done;
    unsigned work; /* changes when a request that is not finished has moved on */

    struct rdma_notification *notifications;
    uint32_t notice_room; /* a power of two */
    uint32_t notifications_made;
    uint32_t notifications_taken;
};

/* Any RDMA packet but a fence. False if it must be given again later. The caller publishes the
 * replies. */
bool rdma_serve(struct rdma_target *target, const struct header *header, const uint8_t *packet);

/* The same for a fence, once every earlier request has been applied. */
bool rdma_serve_fence(struct rdma_target *target, const uint8_t *packet);

static inline bool rdma_has_notification(const struct rdma_target *target)
{
    return target->notifications_taken != target->notifications_made;
}

static inline struct rdma_notification rdma_take_notification(struct rdma_target *target)
{
    return target->notifications[target->notifications_taken++ % target->notice_room];
}

void rdma_target_free(struct rdma_target *target);
