/* Connections to other windows, and the progress loop that dispatches the window's events. */
#include <errno.h>
#include <search.h>

#include "plugins/ofi/transfer.h"

enum {
    EVENTS_PER_POLL = 64,
    ISR_BITS = 0x3FFF,
};

static int by_address(const void *one, const void *other)
{
    const struct ofi_conn *a = one, *b = other;

    return (a->address > b->address) - (a->address < b->address);
}

struct ofi_conn *conn_get(struct ofi_domain *domain, shfi_address address)
{
    struct ofi_conn **found =
        tfind(&(struct ofi_conn){.address = address}, &domain->conns, by_address);
    struct ofi_conn *conn = found ? *found : malloc(sizeof *conn);

    if (found || !conn)
        return conn;
    *conn = (struct ofi_conn){.address = address,
                              .is_remote = (address ^ shfi_window_address(domain->window)) &
                                           SHFI_ADDRESS(ISR_BITS, 0),
                              .source = ++domain->conn_count * OFI_ENDPOINTS,
                              .awaiting_body = STAILQ_HEAD_INITIALIZER(conn->awaiting_body)};
    if (tsearch(conn, &domain->conns, by_address))
        return conn;
    free(conn);
    return NULL;
}

int conn_connect(struct ofi_domain *domain, struct ofi_conn *conn)
{
    if (conn->error)
        return conn->error;
    int error = shfi_peer_open(domain->window, conn->address, &conn->peer);

    if (error)
        return ofi_failure(error);
    *shfi_peer_context(conn->peer) = conn;
    return 0;
}

/* If the peer closed in good order, a receive posted for it stays for the program to cancel. */
void conn_fail(struct ofi_domain *domain, struct ofi_conn *conn, int error)
{
    shfi_peer_close(conn->peer);
    conn->peer = NULL;
    conn->error = error;
    conn->eager_op = NULL;
    STAILQ_INIT(&conn->awaiting_body);
    for (uint32_t number = 0; number < domain->op_count; number++) {
        struct ofi_op *op = domain->ops[number];

        if (op->conn != conn)
            continue;
        if (op->state == OP_RECEIVING || (op->state == OP_POSTED && error != -FI_ESHUTDOWN))
            receive_fail(domain, op, error);
        else if (op->state > OP_RECEIVING)
            op_complete(domain, op, error);
    }
    if (error != -FI_ESHUTDOWN)
        domain_report_to_btl(domain, error);
}

bool conn_post(struct ofi_domain *domain, struct ofi_conn *conn, uint32_t window_tag,
               const void *data, size_t length, const struct ofi_op *op)
{
    if (shfi_peer_post(conn->peer, window_tag, data, length, op_cookie(op)) != -ENOMEM)
        return true;
    conn_fail(domain, conn, ofi_failure(-ENOMEM));
    return false;
}

void conn_send_control(struct ofi_domain *domain, struct ofi_conn *conn, uint32_t window_tag,
                       struct ofi_header header)
{
    if (!conn->peer)
        return;
    if (shfi_peer_send(conn->peer, window_tag, &header, sizeof header) != -EAGAIN) {
        shfi_peer_commit(conn->peer); /* if the peer has gone, an event will say so */
        return;
    }
    struct ofi_op *op = op_new(domain, NULL, 0, 0, NULL);

    if (!op) {
        conn_fail(domain, conn, -FI_ENOMEM);
        return;
    }
    op->header = header;
    op->conn = conn;
    op->state = OP_SENDING;
    conn_post(domain, conn, window_tag, &op->header, sizeof header, op);
}

/* Events. */

/*
 * Finds the connection for a peer that connected to this window. If there is no memory for one, the
 * peer is disconnected, and so gets an error. A peer that sent no message is first seen in its
 * SHFI_EVENT_GONE, and must not be connected to again.
 */
static __rte_noinline struct ofi_conn *accept_peer(struct ofi_domain *domain,
                                                   const struct shfi_event *event)
{
    shfi_peer *peer = event->peer;
    struct ofi_conn *conn = conn_get(domain, shfi_peer_address(peer));

    if (conn && !conn->peer && event->kind == SHFI_EVENT_GONE)
        return conn;
    if (conn && !conn_ready(domain, conn) && conn->peer == peer)
        return conn;
    shfi_peer_close(peer);
    return NULL;
}

static __rte_noinline void handle_status_event(struct ofi_domain *domain, struct ofi_conn *conn,
                                               const struct shfi_event *event)
{
    if (event->kind == SHFI_EVENT_GONE)
        conn_fail(domain, conn, ofi_failure(event->status));
    else if (event->kind == SHFI_EVENT_DONE)
        rma_handle_done(domain, domain->ops[event->cookie], event->status);
    else if (event->kind == SHFI_EVENT_SENT && event->cookie != NO_OP_COOKIE && !event->status)
        send_handle_sent(domain, domain->ops[event->cookie]);
}

static inline bool handle_message_event(struct ofi_domain *domain, struct ofi_conn *conn,
                                        const struct shfi_event *event)
{
    const enum ofi_kind kind = event->tag & OFI_KIND_BITS;
    struct ofi_header header;

    if (likely(kind != OFI_CTS && kind != OFI_ACK && kind != OFI_NACK))
        return receive_handle_message(domain, conn, event);
    return event->total == sizeof header &&
           send_handle_reply(domain, conn, kind, memcpy(&header, event->data, sizeof header));
}

/* After an idle poll this asks for one event, since looking for a second would miss the cache. */
bool domain_progress(struct ofi_domain *domain, int timeout_ms)
{
    struct shfi_event events[EVENTS_PER_POLL];

    domain->needs_poll = false;
    const int count = shfi_window_poll(domain->window, events,
                                       domain->was_idle ? 1 : EVENTS_PER_POLL, timeout_ms);
    const shfi_peer *peer = NULL;
    struct ofi_conn *conn = NULL;

    for (const struct shfi_event *event = events; event < events + count; event++) {
        if (event->peer != peer) {
            peer = event->peer;
            conn = *shfi_peer_context(event->peer);
            conn = likely(conn) ? conn : accept_peer(domain, event);
        }
        if (unlikely(!conn || conn->error))
            continue;
        if (event->kind != SHFI_EVENT_MESSAGE)
            handle_status_event(domain, conn, event);
        else if (unlikely(!handle_message_event(domain, conn, event)))
            conn_fail(domain, conn, -FI_EIO);
    }
    domain->was_idle = count <= 0;
    return count > 0;
}
