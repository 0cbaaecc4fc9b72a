/*
 * The source (initiator) side of RDMA: the puts, gets and atomics that a window sends to one peer,
 * the target. They take effect in the order of their submission.
 *
 * An operation takes one of two paths:
 *
 *   engine   We write request packets into the channel, and the target's engine does the work.
 *   direct   We copy to or from the target's memory ourselves, through a mapping (see share.h).
 *
 * A direct copy must not overtake a request that the engine has yet to apply. So choose_path() in
 * source.c decides as follows, when an operation's turn comes:
 *
 *   an atomic, or the memory is not mapped             engine
 *   mapped, and the target has caught up               direct
 *   mapped, the target is behind, fits in one packet   engine (a fallback), up to 16 in a row
 *   otherwise                                          wait for the target, and choose again
 *
 * Only a reply shows that the target has caught up. If the last request will have none, the waiting
 * operation sends a probe: a zero-length write or read that asks for a reply.
 *
 * Memory is mapped if it came from shfi_region_alloc() with SHFI_ALLOW_READ, on this host, and an
 * earlier put or get through the engine has made the target share it. A window that is its own peer
 * can copy directly in any of its regions. An array's shfi_put() and shfi_get() make the same test
 * for a direct copy before they submit anything: see direct_address() in window/array_access.c.
 *
 * Each operation stays in a ring from its submission until the program has had its events, so there
 * is always room for its completion.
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
    RDMA_PREFENCE, /* sends nothing; is reported as sent once all before it have been issued */
};

/* One operation. The caller fills in the fields up to `result`. */
struct rdma_op {
    uint8_t kind;    /* enum rdma_kind */
    uint8_t flags;   /* enum shfi_flags */
    uint8_t opcode;  /* an atomic's shfi_op */
    uint8_t *local;  /* our buffer; for an atomic, a uint64_t for the old value, or NULL */
    uint64_t remote; /* a region's key plus an offset */
    uint64_t length;
    uint64_t value; /* this and `compare` are an atomic's operands */
    uint64_t compare;
    uint64_t cookie;
    int *result; /* optional: gets the status, once `local` is the caller's again */

    /* The rest is private to source.c, and starts as zeros. */
    enum {
        RDMA_PATH_UNDECIDED,
        RDMA_PATH_PROBING, /* it has sent a probe, and will choose again at the reply */
        RDMA_PATH_ENGINE,
        RDMA_PATH_DIRECT
    } path;
    bool awaits_reply; /* it is not complete until the target has replied */
    int status;        /* 0, or a negative errno */
    uint32_t end;      /* the position in the FIFO of requests after its last request */
    uint64_t done;     /* bytes that have been sent, asked for or copied */
    uint64_t received; /* bytes of a get that have come in replies */
};

/*
 * The owner sets `wire` and `own_regions`; the rest starts as zeros. The counts of operations run
 * freely, and index the ring. They keep this order:
 *
 *   reported_done <= completed     <= issued <= submitted
 *   reported_done <= reported_sent <= issued
 */
struct rdma_source {
    const struct rdma_wire *wire;
    const struct regions *own_regions; /* our own, if the peer is this window; or NULL */
    struct mappings mappings;
    struct rdma_op *ops; /* the ring, which is allocated at the first submission */
    uint32_t submitted;
    uint32_t issued;        /* wholly written to the FIFO, or copied */
    uint32_t completed;     /* issued, and awaiting no reply */
    uint32_t reported_sent; /* have had SHFI_EVENT_SENT, or need none */
    uint32_t reported_done; /* have had SHFI_EVENT_DONE, or need none */

    /* What choose_path() goes by. The positions are in the FIFO of requests. */
    uint32_t applied_until; /* the target has applied every request before this position */
    uint32_t awaited_until; /* the end of the last request that asked for a reply */
    uint32_t fallbacks;     /* operations in a row that took the engine, though mapped */
    uint32_t fallbacks_end; /* the end of the last of them */

    /*
     * The first error of a quiet operation since the last fence, of those that the fence's reply
     * will not carry: a direct copy failed, or the operation had a reply of its own.
     */
    int quiet_failure;
    unsigned work; /* changes when any operation has made progress */
};

/* An event that the program is owed about one operation. */
struct rdma_report {
    bool is_done; /* SHFI_EVENT_DONE, rather than SHFI_EVENT_SENT */
    int status;
    uint64_t cookie;
};

/* True if the ring has no room for another operation. */
static inline bool rdma_is_full(const struct rdma_source *source)
{
    return source->submitted - source->reported_done == RDMA_OPERATIONS;
}

/* True if some operation has not been wholly issued. */
static inline bool rdma_is_issuing(const struct rdma_source *source)
{
    return source->issued != source->submitted;
}

/* True if the program is owed an event. */
static inline bool rdma_has_report(const struct rdma_source *source)
{
    return source->reported_sent != source->issued || source->reported_done != source->completed;
}

/* True if the target has applied every request and update, so a direct copy overtakes nothing. */
static inline bool rdma_target_has_caught_up(const struct rdma_source *source)
{
    return source->wire->channel->out[FIFO_REQUESTS].head == source->applied_until &&
           source->completed == source->issued && !gups_run_is_open(source->wire->updates);
}

/* The local address for a direct copy of those remote bytes, or NULL if there can be none. */
static inline uint8_t *rdma_direct_address(const struct rdma_source *source, uint64_t address,
                                           size_t length, unsigned right)
{
    const struct region *own;

    if (likely(!source->own_regions))
        return mappings_find(&source->mappings, source->wire->channel, address, length, right);
    return region_check(source->own_regions, address, length, right, &own)
               ? NULL
               : own->base + (address - own->key);
}

/* Makes a direct copy, ordered after earlier loads and stores and before later ones. */
static __rte_always_inline void rdma_copy(void *to, const void *from, size_t length)
{
    atomic_thread_fence(memory_order_release);
    if (length == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else
        copy_long(to, from, length);
    atomic_thread_fence(memory_order_acquire);
}

/* The operation that has that count. */
static inline struct rdma_op *rdma_op_at(const struct rdma_source *source, uint32_t count)
{
    return &source->ops[count % RDMA_OPERATIONS];
}

/* The slow path of rdma_submit(): allocates the ring. */
int rdma_make_ring(struct rdma_source *source);

/* Queues an operation for rdma_issue(). The ring must not be full. Returns 0 or -ENOMEM. */
static __rte_always_inline int rdma_submit(struct rdma_source *source, struct rdma_op op)
{
    int error = likely(source->ops) ? 0 : rdma_make_ring(source);

    if (likely(!error))
        *rdma_op_at(source, source->submitted++) = op;
    return error;
}

/*
 * Issues queued operations in order, until one has to wait or about RDMA_TURN_BYTES have been
 * copied. The channel must be open. The caller publishes the requests.
 */
void rdma_issue(struct rdma_source *source);

/* Handles a packet from the FIFO of replies. False unless the oldest operation awaits it. */
bool rdma_take_reply(struct rdma_source *source, const struct header *header,
                     const uint8_t *packet);

/* Sends a fence, once every operation has been issued. False if the FIFO has no room. */
bool rdma_send_fence(struct rdma_source *source, uint64_t cookie);

/* Handles a fence's reply. Returns the first error of a quiet operation or an update, or 0. */
int rdma_end_fence(struct rdma_source *source, const uint8_t *packet);

/* Completes every unfinished operation with that status. */
void rdma_fail(struct rdma_source *source, int status);

/* Takes the next event that is owed. rdma_has_report() must be true. */
struct rdma_report rdma_take_report(struct rdma_source *source);

/* Forgets every operation, with no report. */
void rdma_drop(struct rdma_source *source);

/* Frees the ring, and unmaps the peer's regions. */
void rdma_source_free(struct rdma_source *source);
