/*
 * One-sided operations on one peer, which take effect in the order of their submission.
 *
 * An operation waits in a ring, which is also the room for its completion. It goes to the peer's
 * engine as small, half or full RDMA; or, if we have mapped the memory and the engine has applied
 * all that came before, we do the copy ourselves.
 */
#pragma once

#include "hfi/rdma/packet.h"
#include "hfi/rdma/share.h"

enum {
    RDMA_OPERATIONS = 256
};

enum rdma_kind {
    RDMA_PUT,
    RDMA_GET,
    RDMA_ATOMIC,
    RDMA_PREFENCE, /* does nothing, in its turn */
};

struct rdma_op {
    uint8_t kind;
    uint8_t flags; /* enum shfi_flags */
    uint8_t opcode;
    uint8_t *local; /* of an atomic: a uint64_t for the old value, or NULL */
    uint64_t remote;
    uint64_t length;
    uint64_t value;
    uint64_t compare;
    uint64_t cookie;
    int *result; /* optional: gets the status, once `local` is the caller's again */

    /* The source's own, which start as zeros. */
    enum {
        RDMA_UNDECIDED,
        RDMA_SETTLING,
        RDMA_BY_ENGINE,
        RDMA_BY_COPY
    } way;
    bool awaits_reply;
    int status;
    uint32_t end;  /* the position after its last request */
    uint64_t done; /* bytes that have been sent, asked for or copied */
    uint64_t received;
};

/* It starts as zeros, but for the first two. Each count runs freely. */
struct rdma_source {
    const struct rdma_wire *wire;
    const struct regions *own_regions; /* if the peer is this window; or NULL */
    struct mappings mappings;
    struct rdma_op *ops;
    uint32_t submitted;
    uint32_t issued;
    uint32_t completed;
    uint32_t told_sent;
    uint32_t told_done;
    uint32_t settled_at;    /* the engine has applied every request before this position */
    uint32_t awaited_until; /* and this is where the last that it will answer ends */
    uint32_t detours;       /* puts in a row that went by the engine, though they are mapped */
    uint32_t detours_end;
    int quiet_failure; /* the first since the last fence that only we know of */
    unsigned work;     /* changes when any operation has moved on */
};

struct rdma_report {
    bool is_done; /* or else it has only been sent */
    int status;
    uint64_t cookie;
};

static inline bool rdma_is_full(const struct rdma_source *source)
{
    return source->submitted - source->told_done == RDMA_OPERATIONS;
}

static inline bool rdma_is_issuing(const struct rdma_source *source)
{
    return source->issued != source->submitted;
}

static inline bool rdma_has_report(const struct rdma_source *source)
{
    return source->told_sent != source->issued || source->told_done != source->completed;
}

/* True if the peer's engine has applied all that we have written, so a direct copy passes nothing.
 */
static inline bool rdma_is_settled(const struct rdma_source *source)
{
    return source->wire->channel->out[FIFO_REQUESTS].head == source->settled_at &&
           source->completed == source->issued && !gups_run_is_open(source->wire->updates);
}

/* Where we can copy to or from those bytes ourselves, or NULL. */
static inline uint8_t *rdma_reach(const struct rdma_source *source, uint64_t address, size_t length,
                                  unsigned right)
{
    const struct region *own;

    if (likely(!source->own_regions))
        return mappings_find(&source->mappings, source->wire->channel, address, length, right);
    return region_check(source->own_regions, address, length, right, &own)
               ? NULL
               : own->base + (address - own->key);
}

/* Such a copy, in order with the loads and stores around it. */
static __rte_always_inline void rdma_copy(void *to, const void *from, size_t length)
{
    atomic_thread_fence(memory_order_release);
    if (length == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else
        copy_long(to, from, length);
    atomic_thread_fence(memory_order_acquire);
}

static inline struct rdma_op *rdma_op_at(const struct rdma_source *source, uint32_t count)
{
    return &source->ops[count % RDMA_OPERATIONS];
}

int rdma_make_ring(struct rdma_source *source);

/* The ring is not full. Returns 0 or -ENOMEM. */
static __rte_always_inline int rdma_submit(struct rdma_source *source, struct rdma_op op)
{
    int error = likely(source->ops) ? 0 : rdma_make_ring(source);

    if (likely(!error))
        *rdma_op_at(source, source->submitted++) = op;
    return error;
}

/* Issues what it can, for one turn, and leaves it to the caller to publish. The channel must be
 * open. */
void rdma_issue(struct rdma_source *source);

/* False unless it is the reply that the oldest operation awaits. */
bool rdma_take_reply(struct rdma_source *source, const struct header *header,
                     const uint8_t *packet);

/* False if there is no room. Every operation has been issued. */
bool rdma_send_fence(struct rdma_source *source, uint64_t cookie);

/* For the reply to that: returns the first failure of a quiet operation or an update, or 0. */
int rdma_end_fence(struct rdma_source *source, const uint8_t *packet);

/* Completes every operation with that status. */
void rdma_fail(struct rdma_source *source, int status);

/* There is one. */
struct rdma_report rdma_take_report(struct rdma_source *source);

/* Forgets every operation, with no report. */
void rdma_drop(struct rdma_source *source);

void rdma_source_free(struct rdma_source *source);
