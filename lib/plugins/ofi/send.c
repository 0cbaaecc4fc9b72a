/* Sending a message: short, eager or by rendezvous. */
#include <errno.h>

#include "plugins/ofi/transfer.h"

static inline void gather_iov(uint8_t *to, const struct ofi_msg_args *args)
{
    for (size_t i = 0; i < args->iov_count; to += args->iov[i++].iov_len)
        copy_bytes(to, args->iov[i].iov_base, args->iov[i].iov_len);
}

/* Sends the header and the payload as one message. Returns 0, -EAGAIN or the window's error. */
static inline int send_short(shfi_peer *peer, uint32_t window_tag, const struct ofi_msg_args *args,
                             size_t length)
{
    alignas(CACHE_LINE_BYTES) uint8_t message[SHFI_SHORT_MAX];

    ((loose_uint64 *)message)[0] = args->tag;
    ((loose_uint64 *)message)[1] = args->data;
    gather_iov(message + OFI_SHORT_HEADER, args);
    return shfi_peer_send(peer, window_tag | OFI_SHORT, message, OFI_SHORT_HEADER + length);
}

/*
 * Posts an EAGER or an RTS. It needs no completion of its own: the op, which holds the header,
 * lives on until the body has left or the receiver has replied.
 */
static int post_header(struct ofi_op *op, enum ofi_kind kind)
{
    shfi_peer *peer = op->conn->peer;

    return shfi_peer_post(peer, op->window_tag | kind, &op->header, sizeof op->header,
                          NO_OP_COOKIE);
}

/*
 * Sends eagerly or by rendezvous a message that is long, needs an ACK or found the FIFO full. The
 * op's `conn` and `window_tag` must be set. If this fails, either nothing has been sent or the
 * connection has failed.
 */
static __rte_noinline int send_eager_or_rts(struct ofi_domain *domain, struct ofi_op *op,
                                            const struct ofi_msg_args *args, size_t length)
{
    const bool is_rendezvous = length > OFI_EAGER_MAX || args->flags & FI_MATCH_COMPLETE;

    op->header = (struct ofi_header){args->tag, args->data, length, op->number};
    op->buffer = args->iov_count ? args->iov->iov_base : NULL;
    if (args->flags & FI_INJECT || args->iov_count > 1) {
        if (!op_alloc_buffer(op, length))
            return -FI_ENOMEM;
        gather_iov(op->buffer, args);
    }
    int error = post_header(op, is_rendezvous ? OFI_RTS : OFI_EAGER);

    if (error)
        return ofi_failure(error);
    if (!is_rendezvous && !conn_post(domain, op->conn, OFI_EAGER_BODY, op->buffer, length, op))
        return -FI_ENOMEM;
    op->state = is_rendezvous ? OP_AWAITS_CTS : OP_SENDING;
    return 0;
}

static inline ssize_t send_to(struct ofi_endpoint *endpoint, const struct av_entry *to,
                              const struct ofi_msg_args *args, size_t length)
{
    struct ofi_domain *domain = endpoint->domain;
    const uint32_t window_tag = endpoint->number << OFI_FROM_SHIFT | to->endpoint << OFI_TO_SHIFT |
                                (args->kind == FI_TAGGED ? OFI_IS_TAGGED : 0) |
                                (args->flags & FI_REMOTE_CQ_DATA ? OFI_HAS_DATA : 0) |
                                (args->flags & ACKED_COMPLETIONS ? OFI_WANTS_ACK : 0);
    struct ofi_op *op = NULL;

    if (!(args->flags & INJECT_CALL) &&
        unlikely(!(op = op_new(domain, endpoint, FI_SEND | args->kind,
                               args->flags | endpoint->tx.forced_flags, args->context))))
        return -FI_ENOMEM;
    int error = length <= OFI_SHORT_MAX && !(window_tag & OFI_WANTS_ACK)
                    ? send_short(to->conn->peer, window_tag, args, length)
                    : -EAGAIN;

    if (likely(!error) && op) {
        domain->needs_poll |= to->conn->is_remote;
        op_complete(domain, op, 0);
        return 0;
    }
    if (likely(!error)) {
        if (to->conn->is_remote)
            shfi_peer_commit(to->conn->peer);
        endpoint_count(endpoint, FI_SEND, 0);
        return 0;
    }
    if (error == -EAGAIN && op) {
        op->conn = to->conn;
        op->window_tag = window_tag;
        error = send_eager_or_rts(domain, op, args, length);
    } else if (error != -EAGAIN) {
        error = ofi_failure(error);
    }
    if (error && op)
        op_free(domain, op);
    return error;
}

ssize_t send_start(struct ofi_endpoint *endpoint, const struct ofi_msg_args *args)
{
    struct ofi_domain *domain = endpoint->domain;
    size_t length = 0;

    if (unlikely(args->iov_count > OFI_SEND_IOVS))
        return -FI_EINVAL;
    for (size_t i = 0; i < args->iov_count; i++)
        length += args->iov[i].iov_len;
    if (unlikely(args->flags & (FI_INJECT | INJECT_CALL) && length > OFI_SHORT_MAX))
        return -FI_EMSGSIZE;
    domain_lock(domain);
    const struct av_entry *to = av_entry_of(endpoint, args->address);

    if (unlikely(!to))
        return domain_unlock(domain, -FI_EINVAL);
    ssize_t error = conn_ready(domain, to->conn);

    if (likely(!error))
        error = send_to(endpoint, to, args, length);
    if (unlikely(error && error != -FI_EAGAIN))
        domain_report_to_btl(domain, error);
    return domain_unlock(domain, error);
}

void send_handle_sent(struct ofi_domain *domain, struct ofi_op *op)
{
    if (op->window_tag & OFI_WANTS_ACK)
        op->state = OP_AWAITS_ACK;
    else
        op_complete(domain, op, op->error);
}

/* An ACK may be read before the SHFI_EVENT_SENT of the message that it acknowledges. */
bool send_handle_reply(struct ofi_domain *domain, struct ofi_conn *conn, enum ofi_kind kind,
                       const struct ofi_header *header)
{
    struct ofi_op *op = header->send_id < domain->op_count ? domain->ops[header->send_id] : NULL;
    const int error = kind == OFI_NACK ? -FI_ECONNREFUSED : 0;

    if (!op || op->conn != conn)
        return false;
    if (kind == OFI_CTS) {
        if (op->state != OP_AWAITS_CTS || header->length > op->header.length)
            return false;
        op->state = OP_SENDING;
        conn_post(domain, conn, OFI_BODY, op->buffer, header->length, op);
        return true;
    }
    if (op->state == OP_SENDING && op->window_tag & OFI_WANTS_ACK) {
        op->window_tag &= ~OFI_WANTS_ACK;
        op->error = error;
    } else if (op->state == OP_AWAITS_ACK || (op->state == OP_AWAITS_CTS && error)) {
        op_complete(domain, op, error);
    } else {
        return false;
    }
    return true;
}
