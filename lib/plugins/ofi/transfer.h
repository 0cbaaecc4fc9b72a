/*
 * The data path: operations, and the connections that carry them. send_start() and receive_start()
 * take the domain's lock. For everything else here, the caller holds it.
 */
#pragma once

#include "plugins/ofi/objects.h"

/* op.c */

/* The slow path of op_new(): allocates and numbers another op. NULL if there is no memory. */
struct ofi_op *op_grow_pool(struct ofi_domain *domain);

/*
 * Takes an op from the free list. `kind` becomes its completion's flags, and `flags` are those that
 * the program passed. Returns NULL if there is no memory.
 */
static inline struct ofi_op *op_new(struct ofi_domain *domain, struct ofi_endpoint *endpoint,
                                    uint64_t kind, uint64_t flags, void *context)
{
    struct ofi_op *op = STAILQ_FIRST(&domain->free_ops);

    if (likely(op))
        STAILQ_REMOVE_HEAD(&domain->free_ops, next);
    else if (!(op = op_grow_pool(domain)))
        return NULL;
    op->result = (struct fi_cq_tagged_entry){.op_context = context, .flags = kind};
    op->error = 0;
    op->window_tag = 0;
    op->wants_completion = flags & FI_COMPLETION;
    op->is_unexpected = op->is_queued = op->discards = false;
    op->endpoint = endpoint;
    op->conn = NULL;
    op->multi_recv = NULL;
    return op;
}

/* Returns an op to the free list. */
static inline void op_free(struct ofi_domain *domain, struct ofi_op *op)
{
    if (unlikely(op->copy)) {
        free(op->copy);
        op->copy = NULL;
    }
    op->state = OP_FREE;
    STAILQ_INSERT_HEAD(&domain->free_ops, op, next);
}

/* Gives the op a bounce buffer. False if there is no memory. */
static inline bool op_alloc_buffer(struct ofi_op *op, size_t bytes)
{
    op->capacity = bytes;
    op->buffer = bytes <= sizeof op->small ? op->small : (op->copy = malloc(bytes));
    return op->buffer;
}

/* Counts a completion on the counter, if any, that is bound for that kind of operation. */
static inline void endpoint_count(const struct ofi_endpoint *endpoint, uint64_t kind, int error)
{
    struct ofi_counter *counter = endpoint->counters[kind & FI_SEND   ? COUNTS_SENDS
                                                     : kind & FI_RECV ? COUNTS_RECEIVES
                                                     : kind & FI_READ ? COUNTS_READS
                                                                      : COUNTS_WRITES];

    if (unlikely(counter) && !(kind & FI_REMOTE_WRITE))
        ++*(error ? &counter->errors : &counter->successes);
}

/*
 * Completes an op: counts it, and queues it in its endpoint's CQ, or frees it if no entry is
 * wanted. `error` is 0 or a negative libfabric error.
 */
static inline void op_complete(struct ofi_domain *domain, struct ofi_op *op, int error)
{
    struct ofi_endpoint *endpoint = op->endpoint;
    struct ofi_cq *cq = NULL;

    if (likely(endpoint)) {
        endpoint_count(endpoint, op->result.flags, error);
        cq = op->result.flags & (FI_RECV | FI_REMOTE_WRITE) ? endpoint->rx.cq : endpoint->tx.cq;
    }
    if (!cq || (!op->wants_completion && !error)) {
        op_free(domain, op);
        return;
    }
    op->error = -error;
    op->state = OP_COMPLETE;
    STAILQ_INSERT_TAIL(&cq->completions, op, next);
}

/* The cookie by which the window's events name an op. */
static inline uint64_t op_cookie(const struct ofi_op *op)
{
    return op->number;
}

/*
 * Open MPI's btl/ofi notices only errors in a completion queue. It retries a refused send for ever,
 * and its receives name no peer. So if the domain serves btl/ofi, this gives each endpoint an error
 * completion that belongs to no operation.
 */
void domain_report_to_btl(struct ofi_domain *domain, int error) __attribute__((cold));

/* conn.c */

#define NO_OP_COOKIE UINT64_MAX

/* Finds or creates the connection to a window, without opening it. NULL if there is no memory. */
struct ofi_conn *conn_get(struct ofi_domain *domain, shfi_address address);

/* The slow path of conn_ready(): opens the peer, or returns the connection's error. */
int conn_connect(struct ofi_domain *domain, struct ofi_conn *conn);

/* Closes the connection. Operations in progress on it fail with `error`, and so do later ones. */
void conn_fail(struct ofi_domain *domain, struct ofi_conn *conn, int error);

/* Opens the connection if need be. If this returns 0, conn->peer is valid. */
static inline int conn_ready(struct ofi_domain *domain, struct ofi_conn *conn)
{
    return likely(conn->peer) ? 0 : conn_connect(domain, conn);
}

/*
 * Posts a message that the peer will wait for, so it must not be lost silently. If there is no
 * memory, this fails the connection and returns false. If the peer has gone, SHFI_EVENT_GONE will
 * fail the connection later, once everything that the peer sent has been received.
 */
bool conn_post(struct ofi_domain *domain, struct ofi_conn *conn, uint32_t window_tag,
               const void *data, size_t length, const struct ofi_op *op);

/* Sends a message that is only a header, or queues it. If it cannot, the connection fails. */
void conn_send_control(struct ofi_domain *domain, struct ofi_conn *conn, uint32_t window_tag,
                       struct ofi_header header);

/* Polls the window for up to timeout_ms, and handles its events. True if there were any. */
bool domain_progress(struct ofi_domain *domain, int timeout_ms);

/* send.c */

/* The arguments of any form of fi_send() or fi_recv(), tagged or not. */
struct ofi_msg_args {
    const struct iovec *iov;
    size_t iov_count;
    fi_addr_t address;
    uint64_t kind; /* FI_MSG or FI_TAGGED */
    uint64_t flags;
    void *context;
    uint64_t tag;
    uint64_t ignore;
    uint64_t data;
};

/* The completion levels for which a send needs an ACK from its receiver. */
#define ACKED_COMPLETIONS (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/*
 * The provider's own flag for fi_inject() and its variants. They generate no completion, and the
 * program may never call for progress afterwards.
 */
#define INJECT_CALL (UINT64_C(1) << 60)

/* Starts any send. Returns 0 or a negative libfabric error. */
ssize_t send_start(struct ofi_endpoint *endpoint, const struct ofi_msg_args *args);

/* Handles a CTS, an ACK or a NACK. False if the peer has broken the protocol. */
bool send_handle_reply(struct ofi_domain *domain, struct ofi_conn *conn, enum ofi_kind kind,
                       const struct ofi_header *header);

/* Handles SHFI_EVENT_SENT: completes the op, unless it must still wait for its ACK. */
void send_handle_sent(struct ofi_domain *domain, struct ofi_op *op);

/* receive.c */

/* Posts any receive. Returns 0 or a negative libfabric error. */
ssize_t receive_start(struct ofi_endpoint *endpoint, const struct ofi_msg_args *args);

/*
 * Handles an arriving message, or a piece of one, other than a CTS, an ACK or a NACK. False if the
 * peer has broken the protocol, or there is no memory.
 */
bool receive_handle_message(struct ofi_domain *domain, struct ofi_conn *conn,
                            const struct shfi_event *event);

/* Fails a receive, or drops an unexpected message, whatever its state. */
void receive_fail(struct ofi_domain *domain, struct ofi_op *op, int error);

/* Drops an unexpected message whose endpoint is closing. An RTS is answered with a NACK. */
void receive_drop_unexpected(struct ofi_domain *domain, struct ofi_op *op);

/* rma.c */

/* Handles SHFI_EVENT_DONE: completes an RMA or atomic operation. */
void rma_handle_done(struct ofi_domain *domain, struct ofi_op *op, int status);
