/* Endpoints: opening, binding, options, fi_cancel() and closing. */
#include "plugins/ofi/transfer.h"

#define ENDPOINT ((struct ofi_endpoint *)fid)

enum {
    DEFAULT_MIN_MULTI_RECV = 64,
    CLOSE_TIMEOUT_MS = 1000,
};

static const uint64_t counted_flags[COUNTED_KINDS] = {FI_SEND, FI_RECV, FI_READ, FI_WRITE};

static int bind_cq(struct ofi_context *ctx, struct ofi_cq *cq, uint64_t flags)
{
    if (ctx->cq)
        return -FI_EINVAL;
    ctx->cq = cq;
    ctx->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
    cq->users++;
    return 0;
}

static int bind_counter(struct ofi_endpoint *endpoint, struct ofi_counter *counter, uint64_t flags)
{
    if (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_SELECTIVE_COMPLETION))
        return -FI_EBADFLAGS;
    for (int kind = 0; kind < COUNTED_KINDS; kind++) {
        if (!(flags & counted_flags[kind]))
            continue;
        if (endpoint->counters[kind])
            return -FI_EINVAL;
        endpoint->counters[kind] = counter;
        counter->users++;
    }
    return 0;
}

static const struct ofi_domain *domain_of(const struct fid *fid)
{
    return fid->fclass == FI_CLASS_CQ     ? ((const struct ofi_cq *)fid)->domain
           : fid->fclass == FI_CLASS_CNTR ? ((const struct ofi_counter *)fid)->domain
           : fid->fclass == FI_CLASS_AV   ? ((const struct ofi_av *)fid)->domain
                                          : NULL;
}

static int bind_locked(struct ofi_endpoint *endpoint, struct fid *other, uint64_t flags)
{
    if (other->fclass == FI_CLASS_EQ)
        return 0;
    if (domain_of(other) != endpoint->domain)
        return -FI_EDOMAIN;
    if (other->fclass == FI_CLASS_CNTR)
        return bind_counter(endpoint, (struct ofi_counter *)other, flags);
    if (other->fclass == FI_CLASS_CQ) {
        int error = flags & FI_TRANSMIT ? bind_cq(&endpoint->tx, (struct ofi_cq *)other, flags) : 0;

        return !error && flags & FI_RECV ? bind_cq(&endpoint->rx, (struct ofi_cq *)other, flags)
                                         : error;
    }
    if (endpoint->av)
        return -FI_EINVAL;
    endpoint->av = (struct ofi_av *)other;
    endpoint->av->users++;
    return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    domain_lock(ENDPOINT->domain);
    return domain_unlock(ENDPOINT->domain, bind_locked(ENDPOINT, other, flags));
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    uint64_t *flags = argument;

    if (command == FI_ENABLE)
        return (ENDPOINT->is_enabled = ENDPOINT->av) ? 0 : -FI_ENOAV;
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG)
        return -FI_ENOSYS;
    if (!(*flags & FI_TRANSMIT) == !(*flags & FI_RECV))
        return -FI_EINVAL;
    struct ofi_context *ctx = *flags & FI_TRANSMIT ? &ENDPOINT->tx : &ENDPOINT->rx;

    if (command == FI_GETOPSFLAG)
        *flags = ctx->flags;
    else
        ctx->flags = *flags & ~(FI_TRANSMIT | FI_RECV);
    return 0;
}

static int get_option(fid_t fid, int level, int name, void *value, size_t *bytes)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV || *bytes < sizeof(size_t))
        return -FI_ENOPROTOOPT;
    memcpy(value, &ENDPOINT->min_multi_recv, *bytes = sizeof(size_t));
    return 0;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t bytes)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV || bytes != sizeof(size_t))
        return -FI_ENOPROTOOPT;
    memcpy(&ENDPOINT->min_multi_recv, value, bytes);
    return 0;
}

static int get_name(fid_t fid, void *name, size_t *bytes)
{
    const struct ofi_address address = {shfi_window_address(ENDPOINT->domain->window),
                                        ENDPOINT->number};
    const size_t capacity = *bytes;

    *bytes = sizeof address;
    if (name)
        copy_bytes(name, &address, RTE_MIN(capacity, sizeof address));
    return name && capacity >= sizeof address ? 0 : -FI_ETOOSMALL;
}

/* Only a receive that has not matched can be cancelled. The queue is searched from both ends. */
static ssize_t endpoint_cancel(fid_t fid, void *context)
{
    struct ofi_domain *domain = ENDPOINT->domain;

    domain_lock(domain);
    for (int tagged = 1; tagged >= 0; tagged--) {
        struct match_list *list = &ENDPOINT->receives[tagged].entries;

        for (struct match_entry *older = TAILQ_FIRST(list), *newer = TAILQ_LAST(list, match_list);
             older;
             older = TAILQ_NEXT(older, in_order), newer = TAILQ_PREV(newer, match_list, in_order)) {
            struct ofi_op *op = op_of(op_of(older)->result.op_context == context ? older : newer);

            if (op->result.op_context == context) {
                receive_fail(domain, op, -FI_ECANCELED);
                return domain_unlock(domain, 0);
            }
        }
    }
    return domain_unlock(domain, -FI_ENOENT);
}

/* Closing. */

static bool has_sends_in_progress(const struct ofi_endpoint *endpoint)
{
    const struct ofi_domain *domain = endpoint->domain;

    for (uint32_t number = 0; number < domain->op_count; number++) {
        const struct ofi_op *op = domain->ops[number];

        if (op->state == OP_SENDING && (op->endpoint == endpoint || !op->endpoint))
            return true;
    }
    return false;
}

/*
 * Ends an op whose endpoint is closing. The rest of an unexpected message can be skipped as it
 * arrives. But the window cannot take back what it is sending, so a send in progress fails the
 * whole connection, and so does a receive whose body is arriving.
 */
static void abort_op(struct ofi_domain *domain, struct ofi_op *op)
{
    if (op->state >= OP_SENDING || (op->state == OP_RECEIVING && !op->is_unexpected))
        conn_fail(domain, op->conn, -FI_ECONNABORTED);
    else if (op->state == OP_POSTED)
        receive_fail(domain, op, -FI_ECANCELED);
    else if (op->state > OP_POSTED)
        receive_drop_unexpected(domain, op);
}

/*
 * Lets operations in progress leave before the endpoint closes. The program has no completion to
 * wait for after an inject, so RMA and atomics are flushed. Messages get only CLOSE_TIMEOUT_MS,
 * since they leave only if their receiver polls.
 */
static void drain_sends(struct ofi_endpoint *endpoint)
{
    struct ofi_domain *domain = endpoint->domain;
    const int error = has_sends_in_progress(endpoint) ? shfi_window_flush(domain->window) : 0;
    const uint64_t end = now_ns() + CLOSE_TIMEOUT_MS * MILLISECOND;

    if (error)
        ofi_failure(error);
    while (has_sends_in_progress(endpoint) && now_ns() < end)
        domain_progress(domain, 1);
}

static void unbind_cq(struct ofi_context *ctx)
{
    if (ctx->cq)
        ctx->cq->users--;
    ctx->cq = NULL;
}

static int endpoint_close(struct fid *fid)
{
    struct ofi_endpoint *endpoint = ENDPOINT;
    struct ofi_domain *domain = endpoint->domain;

    domain_lock(domain);
    drain_sends(endpoint);
    domain->endpoints[endpoint->number] = NULL;
    unbind_cq(&endpoint->tx);
    unbind_cq(&endpoint->rx);
    for (int kind = 0; kind < COUNTED_KINDS; kind++) {
        if (endpoint->counters[kind])
            endpoint->counters[kind]->users--;
        endpoint->counters[kind] = NULL;
    }
    /* Transfers in progress end in the first pass: they may be parts of a multi-receive. */
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t number = 0; number < domain->op_count; number++) {
            struct ofi_op *op = domain->ops[number];

            if (op->endpoint == endpoint && (pass || op->state >= OP_RECEIVING))
                abort_op(domain, op);
        }
    }
    for (int tagged = 0; tagged < 2; tagged++) {
        match_drop_tables(&endpoint->receives[tagged]);
        match_drop_tables(&endpoint->messages[tagged]);
    }
    if (endpoint->av)
        endpoint->av->users--;
    domain_unlock(domain, 0);
    return domain_free_child(domain, endpoint, 0);
}

/* Numbers are assigned round-robin, so that a new endpoint does not get a closed one's messages. */
static bool assign_endpoint_number(struct ofi_domain *domain, struct ofi_endpoint *endpoint)
{
    for (int tried = 0; tried < OFI_ENDPOINTS; tried++) {
        endpoint->number = domain->last_endpoint++ % OFI_ENDPOINTS;
        if (!domain->endpoints[endpoint->number]) {
            domain->endpoints[endpoint->number] = endpoint;
            return true;
        }
    }
    return false;
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                  void *context)
{
    static struct fi_ops fid_ops = {sizeof fid_ops, endpoint_close, endpoint_bind, endpoint_control,
                                    UNSUPPORTED,    NULL,           UNSUPPORTED};
    static struct fi_ops_ep ops = {sizeof ops,  endpoint_cancel, get_option,  set_option,
                                   UNSUPPORTED, UNSUPPORTED,     UNSUPPORTED, UNSUPPORTED};
    static struct fi_ops_cm cm_ops = {sizeof cm_ops, UNSUPPORTED, get_name,    UNSUPPORTED,
                                      UNSUPPORTED,   UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
                                      UNSUPPORTED,   UNSUPPORTED};
    struct ofi_domain *domain = (struct ofi_domain *)fid;

    if (!info || (info->ep_attr && info->ep_attr->type != FI_EP_RDM))
        return -FI_EINVAL;
    struct ofi_endpoint *endpoint =
        domain_new_child(domain, sizeof *endpoint, (struct fid){FI_CLASS_EP, context, &fid_ops});

    if (!endpoint)
        return -FI_ENOMEM;
    endpoint->fid = (struct fid_ep){endpoint->fid.fid, &ops,        &cm_ops,     &message_ops,
                                    &rma_ops,          &tagged_ops, &atomic_ops, NULL};
    endpoint->domain = domain;
    endpoint->is_directed = info->caps & FI_DIRECTED_RECV;
    endpoint->tx.flags = info->tx_attr ? info->tx_attr->op_flags : 0;
    /*
     * btl/ofi asks for delivery completion for the sake of its one-sided operations, which always
     * have it. If sends waited for ACKs too, MPI_Send would block until its receiver called MPI.
     */
    if (domain->serves_btl)
        endpoint->tx.flags &= ~ACKED_COMPLETIONS;
    endpoint->rx.flags = info->rx_attr ? info->rx_attr->op_flags : 0;
    endpoint->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
    for (int tagged = 0; tagged < 2; tagged++) {
        match_init(&endpoint->receives[tagged]);
        match_init(&endpoint->messages[tagged]);
    }
    domain_lock(domain);
    if (!domain_unlock(domain, assign_endpoint_number(domain, endpoint))) {
        domain_free_child(domain, endpoint, 0);
        return -FI_ENOSPC;
    }
    *result = &endpoint->fid;
    return 0;
}
