/* Sending a message: short, eager or by rendezvous. */
#include <errno.h>

#include "plugins/ofi/transfer.h"

static inline void gather(uint8_t *to, const struct ofi_call *call)
{
    for (size_t i = 0; i < call->iov_count; to += call->iov[i++].iov_len)
        copy_bytes(to, call->iov[i].iov_base, call->iov[i].iov_len);
}

/* 0, -EAGAIN or the window's error. */
static inline int send_short(shfi_peer *peer, uint32_t label, const struct ofi_call *call,
                             size_t length)
{
    alignas(CACHE_LINE_BYTES) uint8_t message[SHFI_SHORT_MAX];

    ((loose_uint64 *)message)[0] = call->tag;
    ((loose_uint64 *)message)[1] = call->data;
    gather(message + OFI_SHORT_HEADING, call);
    return shfi_peer_send(peer, label | OFI_SHORT, message, OFI_SHORT_HEADING + length);
}

/* A heading that is queued has a body or an answer to follow, and so outlives its post. */
static int send_heading(struct op *op, enum ofi_kind kind)
{
    shfi_peer *peer = op->link->peer;

    return shfi_peer_post(peer, op->label | kind, &op->heading, sizeof op->heading, NO_OP_COOKIE);
}

/*
 * Posts a message that is long, wants a receipt or found no room. The operation has its link and
 * label. If this fails, nothing has been sent or else the link has failed.
 */
static __rte_noinline int send_later(struct domain *domain, struct op *op,
                                     const struct ofi_call *call, size_t length)
{
    const bool offers = length > OFI_EAGER_MAX || call->flags & FI_MATCH_COMPLETE;

    op->heading = (struct ofi_heading){call->tag, call->data, length, op->number};
    op->buffer = call->iov_count ? call->iov->iov_base : NULL;
    if (call->flags & FI_INJECT || call->iov_count > 1) {
        if (!op_allocate(op, length))
            return -FI_ENOMEM;
        gather(op->buffer, call);
    }
    int error = send_heading(op, offers ? OFI_OFFER : OFI_EAGER);

    if (error)
        return ofi_failure(error);
    if (!offers && !link_post(domain, op->link, OFI_EAGER_BODY, op->buffer, length, op))
        return -FI_ENOMEM;
    op->state = offers ? OP_AWAITS_CLEAR : OP_LEAVING;
    return 0;
}

static inline ssize_t send_to(struct ofi_endpoint *endpoint, const struct av_entry *to,
                              const struct ofi_call *call, size_t length)
{
    struct domain *domain = endpoint->domain;
    const uint32_t label = endpoint->number << OFI_FROM_SHIFT | to->endpoint << OFI_TO_SHIFT |
                           (call->kind == FI_TAGGED ? OFI_IS_TAGGED : 0) |
                           (call->flags & FI_REMOTE_CQ_DATA ? OFI_HAS_DATA : 0) |
                           (call->flags & WANTS_RECEIPT ? OFI_WANTS_RECEIPT : 0);
    struct op *op = NULL;

    if (!(call->flags & SENDS_AT_ONCE) &&
        unlikely(!(op = op_new(domain, endpoint, FI_SEND | call->kind,
                               call->flags | endpoint->sending.always, call->context))))
        return -FI_ENOMEM;
    int error = length <= OFI_SHORT_MAX && !(label & OFI_WANTS_RECEIPT)
                    ? send_short(to->link->peer, label, call, length)
                    : -EAGAIN;

    if (likely(!error) && op) {
        domain->owes_poll |= to->link->is_remote;
        op_complete(domain, op, 0);
        return 0;
    }
    if (likely(!error)) {
        if (to->link->is_remote)
            shfi_peer_commit(to->link->peer);
        endpoint_count(endpoint, FI_SEND, 0);
        return 0;
    }
    if (error == -EAGAIN && op) {
        op->link = to->link;
        op->label = label;
        error = send_later(domain, op, call, length);
    } else if (error != -EAGAIN) {
        error = ofi_failure(error);
    }
    if (error && op)
        op_free(domain, op);
    return error;
}

ssize_t send_start(struct ofi_endpoint *endpoint, const struct ofi_call *call)
{
    struct domain *domain = endpoint->domain;
    size_t length = 0;

    if (unlikely(call->iov_count > OFI_SEND_IOVS))
        return -FI_EINVAL;
    for (size_t i = 0; i < call->iov_count; i++)
        length += call->iov[i].iov_len;
    if (unlikely(call->flags & (FI_INJECT | SENDS_AT_ONCE) && length > OFI_SHORT_MAX))
        return -FI_EMSGSIZE;
    domain_lock(domain);
    const struct av_entry *to = av_entry_of(endpoint, call->address);

    if (unlikely(!to))
        return domain_unlock(domain, -FI_EINVAL);
    ssize_t error = link_ready(domain, to->link);

    if (likely(!error))
        error = send_to(endpoint, to, call, length);
    if (unlikely(error && error != -FI_EAGAIN))
        domain_report_to_btl(domain, error);
    return domain_unlock(domain, error);
}

void send_has_left(struct domain *domain, struct op *op)
{
    if (op->label & OFI_WANTS_RECEIPT)
        op->state = OP_AWAITS_RECEIPT;
    else
        op_complete(domain, op, op->error);
}

/* A receipt may be read before the event that says that its message has left. */
bool send_take_answer(struct domain *domain, struct ofi_link *link, enum ofi_kind kind,
                      const struct ofi_heading *heading)
{
    struct op *op = heading->send < domain->op_count ? domain->ops[heading->send] : NULL;
    const int error = kind == OFI_REFUSAL ? -FI_ECONNREFUSED : 0;

    if (!op || op->link != link)
        return false;
    if (kind == OFI_CLEAR) {
        if (op->state != OP_AWAITS_CLEAR || heading->length > op->heading.length)
            return false;
        op->state = OP_LEAVING;
        link_post(domain, link, OFI_BODY, op->buffer, heading->length, op);
        return true;
    }
    if (op->state == OP_LEAVING && op->label & OFI_WANTS_RECEIPT) {
        op->label &= ~OFI_WANTS_RECEIPT;
        op->error = error;
    } else if (op->state == OP_AWAITS_RECEIPT || (op->state == OP_AWAITS_CLEAR && error)) {
        op_complete(domain, op, error);
    } else {
        return false;
    }
    return true;
}
