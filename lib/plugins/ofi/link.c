/* Links to other windows, and the events that come from them. */
#include <errno.h>
#include <search.h>

#include "plugins/ofi/transfer.h"

enum {
    EVENTS_PER_POLL = 64,
    ISR_BITS = 0x3FFF,
};

static int by_address(const void *one, const void *other)
{
    const struct ofi_link *a = one, *b = other;

    return (a->address > b->address) - (a->address < b->address);
}

struct ofi_link *link_to(struct domain *domain, shfi_address address)
{
    struct ofi_link **found =
        tfind(&(struct ofi_link){.address = address}, &domain->links, by_address);
    struct ofi_link *link = found ? *found : malloc(sizeof *link);

    if (found || !link)
        return link;
    *link = (struct ofi_link){.address = address,
                              .is_remote = (address ^ shfi_window_address(domain->window)) &
                                           SHFI_ADDRESS(ISR_BITS, 0),
                              .source = ++domain->link_count * OFI_ENDPOINTS,
                              .cleared = STAILQ_HEAD_INITIALIZER(link->cleared)};
    if (tsearch(link, &domain->links, by_address))
        return link;
    free(link);
    return NULL;
}

int link_connect(struct domain *domain, struct ofi_link *link)
{
    if (link->error)
        return link->error;
    int error = shfi_peer_open(domain->window, link->address, &link->peer);

    if (error)
        return ofi_failure(error);
    *shfi_peer_context(link->peer) = link;
    return 0;
}

/* A receive from a window that has only closed is left for the program to cancel. */
void link_fail(struct domain *domain, struct ofi_link *link, int error)
{
    shfi_peer_close(link->peer);
    link->peer = NULL;
    link->error = error;
    link->filling = NULL;
    STAILQ_INIT(&link->cleared);
    for (uint32_t number = 0; number < domain->op_count; number++) {
        struct op *op = domain->ops[number];

        if (op->link != link)
            continue;
        if (op->state == OP_FILLING || (op->state == OP_POSTED && error != -FI_ESHUTDOWN))
            receive_fail(domain, op, error);
        else if (op->state > OP_FILLING)
            op_complete(domain, op, error);
    }
    if (error != -FI_ESHUTDOWN)
        domain_report_to_btl(domain, error);
}

bool link_post(struct domain *domain, struct ofi_link *link, uint32_t label, const void *data,
               size_t length, const struct op *op)
{
    if (shfi_peer_post(link->peer, label, data, length, op_cookie(op)) != -ENOMEM)
        return true;
    link_fail(domain, link, ofi_failure(-ENOMEM));
    return false;
}

void link_tell(struct domain *domain, struct ofi_link *link, uint32_t label,
               struct ofi_heading heading)
{
    if (!link->peer)
        return;
    if (shfi_peer_send(link->peer, label, &heading, sizeof heading) != -EAGAIN) {
        shfi_peer_commit(link->peer); /* if it has gone, an event will say so */
        return;
    }
    struct op *op = op_new(domain, NULL, 0, 0, NULL);

    if (!op) {
        link_fail(domain, link, -FI_ENOMEM);
        return;
    }
    op->heading = heading;
    op->link = link;
    op->state = OP_LEAVING;
    link_post(domain, link, label, &op->heading, sizeof heading, op);
}

/* Events. */

/*
 * A window that has called us. One that we cannot remember is hung up on, and so gets an error. One
 * that sent no message is first heard of when it has gone, and is not to be called back.
 */
static __rte_noinline struct ofi_link *meet(struct domain *domain, const struct shfi_event *event)
{
    shfi_peer *peer = event->peer;
    struct ofi_link *link = link_to(domain, shfi_peer_address(peer));

    if (link && !link->peer && event->kind == SHFI_EVENT_GONE)
        return link;
    if (link && !link_ready(domain, link) && link->peer == peer)
        return link;
    shfi_peer_close(peer);
    return NULL;
}

static __rte_noinline void take_notice(struct domain *domain, struct ofi_link *link,
                                       const struct shfi_event *event)
{
    if (event->kind == SHFI_EVENT_GONE)
        link_fail(domain, link, ofi_failure(event->status));
    else if (event->kind == SHFI_EVENT_DONE)
        rma_is_done(domain, domain->ops[event->cookie], event->status);
    else if (event->kind == SHFI_EVENT_SENT && event->cookie != NO_OP_COOKIE && !event->status)
        send_has_left(domain, domain->ops[event->cookie]);
}

static inline bool take_message(struct domain *domain, struct ofi_link *link,
                                const struct shfi_event *event)
{
    const enum ofi_kind kind = event->tag & OFI_KIND_BITS;
    struct ofi_heading heading;

    if (likely(kind != OFI_CLEAR && kind != OFI_RECEIPT && kind != OFI_REFUSAL))
        return receive_take(domain, link, event);
    return event->total == sizeof heading &&
           send_take_answer(domain, link, kind, memcpy(&heading, event->data, sizeof heading));
}

/* After a pause it takes one event, since a look for the next would be one more cache miss. */
bool domain_progress(struct domain *domain, int timeout_ms)
{
    struct shfi_event events[EVENTS_PER_POLL];

    domain->owes_poll = false;
    const int count = shfi_window_poll(domain->window, events,
                                       domain->was_idle ? 1 : EVENTS_PER_POLL, timeout_ms);
    const shfi_peer *peer = NULL;
    struct ofi_link *link = NULL;

    for (const struct shfi_event *event = events; event < events + count; event++) {
        if (event->peer != peer) {
            peer = event->peer;
            link = *shfi_peer_context(event->peer);
            link = likely(link) ? link : meet(domain, event);
        }
        if (unlikely(!link || link->error))
            continue;
        if (event->kind != SHFI_EVENT_MESSAGE)
            take_notice(domain, link, event);
        else if (unlikely(!take_message(domain, link, event)))
            link_fail(domain, link, -FI_EIO);
    }
    domain->was_idle = count <= 0;
    return count > 0;
}
