/* Operations and the links that carry them. The caller holds the domain's lock. */
#pragma once

#include "plugins/ofi/objects.h"

/* op.c */

struct op *op_make(struct domain *domain);

/* NULL if there is no memory. `flags` are the call's, and `kind` is for its completion. */
static inline struct op *op_new(struct domain *domain, struct ofi_endpoint *endpoint, uint64_t kind,
                                uint64_t flags, void *context)
{
    struct op *op = STAILQ_FIRST(&domain->spare);

    if (likely(op))
        STAILQ_REMOVE_HEAD(&domain->spare, next);
    else if (!(op = op_make(domain)))
        return NULL;
    op->result = (struct fi_cq_tagged_entry){.op_context = context, .flags = kind};
    op->error = 0;
    op->label = 0;
    op->reports = flags & FI_COMPLETION;
    op->is_kept = op->is_queued = op->discards = false;
    op->endpoint = endpoint;
    op->link = NULL;
    op->whole = NULL;
    return op;
}

static inline void op_free(struct domain *domain, struct op *op)
{
    if (unlikely(op->copy)) {
        free(op->copy);
        op->copy = NULL;
    }
    op->state = OP_FREE;
    STAILQ_INSERT_HEAD(&domain->spare, op, next);
}

/* Gives it a `buffer` of its own, or is false. */
static inline bool op_allocate(struct op *op, size_t bytes)
{
    op->room = bytes;
    op->buffer = bytes <= sizeof op->small ? op->small : (op->copy = malloc(bytes));
    return op->buffer;
}

static inline void endpoint_count(const struct ofi_endpoint *endpoint, uint64_t kind, int error)
{
    struct counter *counter = endpoint->counters[kind & FI_SEND   ? COUNTS_SENDS
                                                 : kind & FI_RECV ? COUNTS_RECEIVES
                                                 : kind & FI_READ ? COUNTS_READS
                                                                  : COUNTS_WRITES];

    if (unlikely(counter) && !(kind & FI_REMOTE_WRITE))
        ++*(error ? &counter->errors : &counter->successes);
}

/* Queues its completion, or frees it. `error` is 0 or one of libfabric's, negative. */
static inline void op_complete(struct domain *domain, struct op *op, int error)
{
    struct ofi_endpoint *endpoint = op->endpoint;
    struct ofi_cq *cq = NULL;

    if (likely(endpoint)) {
        endpoint_count(endpoint, op->result.flags, error);
        cq = op->result.flags & (FI_RECV | FI_REMOTE_WRITE) ? endpoint->receiving.cq
                                                            : endpoint->sending.cq;
    }
    if (!cq || (!op->reports && !error)) {
        op_free(domain, op);
        return;
    }
    op->error = -error;
    op->state = OP_COMPLETE;
    STAILQ_INSERT_TAIL(&cq->completions, op, next);
}

static inline uint64_t op_cookie(const struct op *op)
{
    return op->number;
}

/*
 * btl/ofi notices only errors in a completion queue. It retries a refused send for ever, and its
 * receives name no peer. So under it, this queues an error that belongs to no operation.
 */
void domain_report_to_btl(struct domain *domain, int error) __attribute__((cold));

/* link.c */

#define NO_OP_COOKIE UINT64_MAX

/* NULL if there is no memory. */
struct ofi_link *link_to(struct domain *domain, shfi_address address);
int link_connect(struct domain *domain, struct ofi_link *link);

/* Fails all that is under way on it, and all that follows. */
void link_fail(struct domain *domain, struct ofi_link *link, int error);

/* The link has a peer if this gives 0. */
static inline int link_ready(struct domain *domain, struct ofi_link *link)
{
    return likely(link->peer) ? 0 : link_connect(domain, link);
}

/*
 * Posts bytes that the peer will wait for. False if there is no memory, and then the link has
 * failed. If the peer has gone, its last event will fail the link, after all that it had sent.
 */
bool link_post(struct domain *domain, struct ofi_link *link, uint32_t label, const void *data,
               size_t length, const struct op *op);

/* Sends a heading by itself, now or later. If it cannot, the link fails. */
void link_tell(struct domain *domain, struct ofi_link *link, uint32_t label,
               struct ofi_heading heading);

/* Polls the window, for up to timeout_ms. True if anything happened. */
bool domain_progress(struct domain *domain, int timeout_ms);

/* send.c */

/* A send, a receive or a one-sided operation, as the program gave it. */
struct ofi_call {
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

#define WANTS_RECEIPT (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* A flag of ours, for fi_inject() and its like: there will be no completion and no more progress.
 */
#define SENDS_AT_ONCE (UINT64_C(1) << 60)

ssize_t send_start(struct ofi_endpoint *endpoint, const struct ofi_call *call);

/* These take a window's events. False if the peer has broken the protocol. */
bool send_take_answer(struct domain *domain, struct ofi_link *link, enum ofi_kind kind,
                      const struct ofi_heading *heading);
void send_has_left(struct domain *domain, struct op *op);

/* receive.c */

ssize_t receive_start(struct ofi_endpoint *endpoint, const struct ofi_call *call);
bool receive_take(struct domain *domain, struct ofi_link *link, const struct shfi_event *event);

/* For a receive or a kept message in any state. */
void receive_fail(struct domain *domain, struct op *op, int error);

/* For a kept message whose endpoint is closing. */
void receive_drop_kept(struct domain *domain, struct op *op);

/* rma.c */

void rma_is_done(struct domain *domain, struct op *op, int status);
