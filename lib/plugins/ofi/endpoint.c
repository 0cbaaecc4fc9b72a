/* An endpoint's life, and what is bound to it. */
#include "plugins/ofi/transfer.h"

#define ENDPOINT ((struct ofi_endpoint *)fid)

enum {
    DEFAULT_LEAST_MULTI_RECEIVE = 64,
    CLOSING_PATIENCE_MS = 1000,
};

static const uint64_t counted_flags[COUNTED_KINDS] = {FI_SEND, FI_RECV, FI_READ, FI_WRITE};

static int bind_cq(struct side *side, struct ofi_cq *cq, uint64_t flags)
{
    if (side->cq)
        return -FI_EINVAL;
    side->cq = cq;
    side->always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
    cq->users++;
    return 0;
}

static int bind_counter(struct ofi_endpoint *endpoint, struct counter *counter, uint64_t flags)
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

static const struct domain *domain_of(const struct fid *fid)
{
    return fid->fclass == FI_CLASS_CQ     ? ((const struct ofi_cq *)fid)->domain
           : fid->fclass == FI_CLASS_CNTR ? ((const struct counter *)fid)->domain
           : fid->fclass == FI_CLASS_AV   ? ((const struct av *)fid)->domain
                                          : NULL;
}

static int bind_locked(struct ofi_endpoint *endpoint, struct fid *other, uint64_t flags)
{
    if (other->fclass == FI_CLASS_EQ)
        return 0;
    if (domain_of(other) != endpoint->domain)
        return -FI_EDOMAIN;
    if (other->fclass == FI_CLASS_CNTR)
        return bind_counter(endpoint, (struct counter *)other, flags);
    if (other->fclass == FI_CLASS_CQ) {
        int error =
            flags & FI_TRANSMIT ? bind_cq(&endpoint->sending, (struct ofi_cq *)other, flags) : 0;

        return !error && flags & FI_RECV
                   ? bind_cq(&endpoint->receiving, (struct ofi_cq *)other, flags)
                   : error;
    }
    if (endpoint->av)
        return -FI_EINVAL;
    endpoint->av = (struct av *)other;
    endpoint->av->users++;
    return 0;
}

static int bind_to(struct fid *fid, struct fid *other, uint64_t flags)
{
    domain_lock(ENDPOINT->domain);
    return domain_unlock(ENDPOINT->domain, bind_locked(ENDPOINT, other, flags));
}

static int control(struct fid *fid, int command, void *argument)
{
    uint64_t *flags = argument;

    if (command == FI_ENABLE)
        return (ENDPOINT->is_enabled = ENDPOINT->av) ? 0 : -FI_ENOAV;
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG)
        return -FI_ENOSYS;
    if (!(*flags & FI_TRANSMIT) == !(*flags & FI_RECV))
        return -FI_EINVAL;
    struct side *side = *flags & FI_TRANSMIT ? &ENDPOINT->sending : &ENDPOINT->receiving;

    if (command == FI_GETOPSFLAG)
        *flags = side->flags;
    else
        side->flags = *flags & ~(FI_TRANSMIT | FI_RECV);
    return 0;
}

static int get_option(fid_t fid, int level, int name, void *value, size_t *bytes)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV || *bytes < sizeof(size_t))
        return -FI_ENOPROTOOPT;
    memcpy(value, &ENDPOINT->least_multi_receive, *bytes = sizeof(size_t));
    return 0;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t bytes)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV || bytes != sizeof(size_t))
        return -FI_ENOPROTOOPT;
    memcpy(&ENDPOINT->least_multi_receive, value, bytes);
    return 0;
}

static int get_name(fid_t fid, void *name, size_t *bytes)
{
    const struct ofi_address address = {shfi_window_address(ENDPOINT->domain->window),
                                        ENDPOINT->number};
    const size_t room = *bytes;

    *bytes = sizeof address;
    if (name)
        copy_bytes(name, &address, RTE_MIN(room, sizeof address));
    return name && room >= sizeof address ? 0 : -FI_ETOOSMALL;
}

/* Only a receive that has not matched can be. It is looked for from both ends. */
static ssize_t cancel(fid_t fid, void *context)
{
    struct domain *domain = ENDPOINT->domain;

    domain_lock(domain);
    for (int tagged = 1; tagged >= 0; tagged--) {
        struct match_list *list = &ENDPOINT->receives[tagged].entries;

        for (struct match_entry *old = TAILQ_FIRST(list), *young = TAILQ_LAST(list, match_list);
             old;
             old = TAILQ_NEXT(old, in_order), young = TAILQ_PREV(young, match_list, in_order)) {
            struct op *op = op_of(op_of(old)->result.op_context == context ? old : young);

            if (op->result.op_context == context) {
                receive_fail(domain, op, -FI_ECANCELED);
                return domain_unlock(domain, 0);
            }
        }
    }
    return domain_unlock(domain, -FI_ENOENT);
}

/* Closing. */

static bool has_any_leaving(const struct ofi_endpoint *endpoint)
{
    const struct domain *domain = endpoint->domain;

    for (uint32_t number = 0; number < domain->op_count; number++) {
        const struct op *op = domain->ops[number];

        if (op->state == OP_LEAVING && (op->endpoint == endpoint || !op->endpoint))
            return true;
    }
    return false;
}

/* Bytes that are coming can be passed over, but the window cannot take back what it is sending. */
static void abandon(struct domain *domain, struct op *op)
{
    if (op->state >= OP_LEAVING || (op->state == OP_FILLING && !op->is_kept))
        link_fail(domain, op->link, -FI_ECONNABORTED);
    else if (op->state == OP_POSTED)
        receive_fail(domain, op, -FI_ECANCELED);
    else if (op->state > OP_POSTED)
        receive_drop_kept(domain, op);
}

/*
 * The program cannot wait for what it injected, so one-sided operations are flushed. Messages get
 * only a moment, since they leave only if their receiver reads.
 */
static void finish_leaving(struct ofi_endpoint *endpoint)
{
    struct domain *domain = endpoint->domain;
    const int error = has_any_leaving(endpoint) ? shfi_window_flush(domain->window) : 0;
    const uint64_t end = now_ns() + CLOSING_PATIENCE_MS * MILLISECOND;

    if (error)
        ofi_failure(error);
    while (has_any_leaving(endpoint) && now_ns() < end)
        domain_progress(domain, 1);
}

static void unbind_cq(struct side *side)
{
    if (side->cq)
        side->cq->users--;
    side->cq = NULL;
}

static int endpoint_close(struct fid *fid)
{
    struct ofi_endpoint *endpoint = ENDPOINT;
    struct domain *domain = endpoint->domain;

    domain_lock(domain);
    finish_leaving(endpoint);
    domain->endpoints[endpoint->number] = NULL;
    unbind_cq(&endpoint->sending);
    unbind_cq(&endpoint->receiving);
    for (int kind = 0; kind < COUNTED_KINDS; kind++) {
        if (endpoint->counters[kind])
            endpoint->counters[kind]->users--;
        endpoint->counters[kind] = NULL;
    }
    for (int pass = 0; pass < 2;
         pass++) { /* links first, since they may have parts of a multi-receive */
        for (uint32_t number = 0; number < domain->op_count; number++) {
            struct op *op = domain->ops[number];

            if (op->endpoint == endpoint && (pass || op->state >= OP_FILLING))
                abandon(domain, op);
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

/* Numbers are taken in turn, so that a new endpoint does not get a closed one's messages. */
static bool take_number(struct domain *domain, struct ofi_endpoint *endpoint)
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
    static struct fi_ops fid_ops = {sizeof fid_ops, endpoint_close, bind_to,    control,
                                    UNSUPPORTED,    NULL,           UNSUPPORTED};
    static struct fi_ops_ep ops = {sizeof ops,  cancel,      get_option,  set_option,
                                   UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED};
    static struct fi_ops_cm cm_ops = {sizeof cm_ops, UNSUPPORTED, get_name,    UNSUPPORTED,
                                      UNSUPPORTED,   UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
                                      UNSUPPORTED,   UNSUPPORTED};
    struct domain *domain = (struct domain *)fid;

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
    endpoint->sending.flags = info->tx_attr ? info->tx_attr->op_flags : 0;
    /* btl/ofi asks for receipts for the sake of its one-sided operations, which always have them.
     * With them, MPI_Send would wait until its receiver called MPI. */
    if (domain->serves_btl)
        endpoint->sending.flags &= ~WANTS_RECEIPT;
    endpoint->receiving.flags = info->rx_attr ? info->rx_attr->op_flags : 0;
    endpoint->least_multi_receive = DEFAULT_LEAST_MULTI_RECEIVE;
    for (int tagged = 0; tagged < 2; tagged++) {
        match_init(&endpoint->receives[tagged]);
        match_init(&endpoint->messages[tagged]);
    }
    domain_lock(domain);
    if (!domain_unlock(domain, take_number(domain, endpoint))) {
        domain_free_child(domain, endpoint, 0);
        return -FI_ENOSPC;
    }
    *result = &endpoint->fid;
    return 0;
}
