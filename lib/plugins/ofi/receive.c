/* Receives, messages that come before theirs, and joining the two. */
#include "plugins/ofi/transfer.h"

static inline struct match_queue *queue_of(const struct op *op)
{
    return (op->is_kept ? op->endpoint->messages : op->endpoint->receives) +
           !!(op->result.flags & FI_TAGGED);
}

static inline void enqueue(struct op *op, enum op_state state, struct match_key key)
{
    op->state = state;
    op->is_queued = true;
    op->entry.key.source = key.source;
    op->entry.key.tag = key.tag;
    op->entry.key.ignore = key.ignore;
    match_add(queue_of(op), &op->entry);
}

static inline void dequeue(struct op *op)
{
    if (op->is_queued)
        match_remove(queue_of(op), &op->entry);
    op->is_queued = false;
}

/* Completing. */

/* The last part of a multi-receive to complete says that the buffer is the program's again. */
static __rte_noinline void end_part(struct domain *domain, struct op *part)
{
    struct op *whole = part->whole;

    if (--whole->parts || whole->is_queued)
        return;
    part->result.flags |= FI_MULTI_RECV;
    part->reports = true;
    op_free(domain, whole);
}

void receive_fail(struct domain *domain, struct op *op, int error)
{
    const bool is_multi = op->result.flags & FI_MULTI_RECV;
    const bool is_claimed = op->is_kept && !op->is_queued && op->endpoint;

    dequeue(op);
    if (op->whole)
        end_part(domain, op);
    if (is_claimed)
        op->state = OP_OFFERED; /* so that its receive finds that the link has failed */
    else if (op->is_kept)
        op_free(domain, op);
    else if (is_multi && op->parts)
        op->link = NULL;
    else
        op_complete(domain, op, error);
}

void receive_drop_kept(struct domain *domain, struct op *op)
{
    dequeue(op);
    op->endpoint = NULL;
    if (op->state == OP_OFFERED)
        link_tell(domain, op->link, OFI_REFUSAL, op->heading);
    if (op->state != OP_FILLING)
        op_free(domain, op);
}

/* Field by field here and below: a wide load of what narrow stores have just written would stall.
 */
static inline void describe(struct op *op, uint32_t label, const struct ofi_heading *heading)
{
    op->label = label;
    op->heading.tag = heading->tag;
    op->heading.data = heading->data;
    op->heading.length = heading->length;
    op->heading.send = heading->send;
    op->result.tag = heading->tag;
    op->result.data = heading->data;
    op->result.flags |= label & OFI_HAS_DATA ? FI_REMOTE_CQ_DATA : 0;
}

static inline void finish(struct domain *domain, struct op *op)
{
    const bool is_cut = op->heading.length > op->room && !op->discards;

    op->result.len = is_cut ? op->room : op->heading.length;
    if (unlikely(op->whole))
        end_part(domain, op);
    op_complete(domain, op, unlikely(is_cut) ? -FI_ETRUNC : 0);
}

static inline void fill(struct op *op, size_t offset, const void *bytes, size_t length)
{
    if (likely(offset < op->room))
        copy_bytes(op->buffer + offset, bytes, RTE_MIN(length, op->room - offset));
}

/* Matching. */

static __rte_noinline struct op *take_part(struct domain *domain, struct op *whole, size_t length)
{
    struct op *part = op_new(domain, whole->endpoint, whole->result.flags & ~FI_MULTI_RECV, 0,
                             whole->result.op_context);

    if (!part)
        return NULL;
    part->reports = whole->reports;
    part->whole = whole;
    part->result.buf = part->buffer = whole->buffer;
    part->room = RTE_MIN(length, whole->room);
    whole->parts++;
    whole->buffer += part->room;
    whole->room -= part->room;
    if (!whole->room || whole->room < whole->endpoint->least_multi_receive)
        dequeue(whole);
    return part;
}

/* What is to hold a message of that length, for a receive that has matched it. NULL if there is no
 * memory. */
static inline struct op *take_receive(struct domain *domain, struct op *receive, size_t length)
{
    if (unlikely(receive->result.flags & FI_MULTI_RECV))
        return take_part(domain, receive, length);
    dequeue(receive);
    return receive;
}

static void clear(struct domain *domain, struct op *op, struct ofi_link *link)
{
    op->state = OP_FILLING;
    op->link = link;
    if (link->error) {
        receive_fail(domain, op, link->error);
        return;
    }
    STAILQ_INSERT_TAIL(&link->cleared, op, next);
    link_tell(domain, link, OFI_CLEAR,
              (struct ofi_heading){.length = RTE_MIN(op->room, op->heading.length),
                                   .send = op->heading.send});
}

/* A receive takes the place of a message that was kept, however much of that has come. */
static void take_kept(struct domain *domain, struct op *op, struct op *kept)
{
    const enum op_state state = kept->state;
    struct ofi_link *link = kept->link;

    describe(op, kept->label, &kept->heading);
    if (state != OP_OFFERED)
        fill(op, 0, kept->buffer, kept->filled);
    dequeue(kept);
    op_free(domain, kept);
    if (state == OP_KEPT) {
        finish(domain, op);
    } else if (state == OP_OFFERED) {
        clear(domain, op, link);
    } else {
        op->state = OP_FILLING;
        op->link = link;
        link->filling = op;
    }
}

/* What comes. */

/* A message that no receive has matched. With no endpoint, its bytes are only to be passed over. */
static __rte_noinline struct op *keep(struct domain *domain, struct ofi_endpoint *endpoint,
                                      uint32_t label, struct match_key key, size_t length)
{
    const bool has_bytes = endpoint && (label & OFI_KIND_BITS) != OFI_OFFER;
    struct op *op = op_new(domain, endpoint, label & OFI_IS_TAGGED ? FI_TAGGED : FI_MSG, 0, NULL);

    if (op && !op_allocate(op, has_bytes ? length : 0)) {
        op_free(domain, op);
        return NULL;
    }
    if (op) {
        op->is_kept = true;
        op->filled = 0;
    }
    if (op && endpoint)
        enqueue(op, OP_OFFERED, key);
    return op;
}

static inline void has_all(struct domain *domain, struct ofi_link *link, struct op *op)
{
    const struct ofi_heading receipt = {.send = op->heading.send};
    const enum ofi_kind answer = op->endpoint ? OFI_RECEIPT : OFI_REFUSAL;
    const bool answers = op->label & OFI_WANTS_RECEIPT;

    if (likely(!op->is_kept))
        finish(domain, op);
    else if (op->endpoint)
        op->state = OP_KEPT;
    else
        op_free(domain, op);
    if (unlikely(answers))
        link_tell(domain, link, answer, receipt);
}

static inline bool take_heading(struct domain *domain, struct ofi_link *link,
                                const struct shfi_event *event, const struct ofi_heading *heading)
{
    const uint32_t label = event->tag;
    const enum ofi_kind kind = label & OFI_KIND_BITS;
    struct ofi_endpoint *endpoint = domain->endpoints[(label >> OFI_TO_SHIFT) % OFI_ENDPOINTS];
    const struct match_key key = {link->source + (label >> OFI_FROM_SHIFT), heading->tag, 0};

    if (unlikely(!endpoint && kind == OFI_OFFER)) {
        link_tell(domain, link, OFI_REFUSAL, *heading);
        return true;
    }
    struct op *op = likely(endpoint)
                        ? op_of(match_receive(&endpoint->receives[!!(label & OFI_IS_TAGGED)], &key))
                        : NULL;

    op = likely(op) ? take_receive(domain, op, heading->length)
                    : keep(domain, endpoint, label, key, heading->length);
    if (unlikely(!op))
        return false;
    describe(op, label, heading);
    op->link = link;
    if (likely(kind == OFI_SHORT)) {
        fill(op, 0, (const uint8_t *)event->data + OFI_SHORT_HEADING, heading->length);
        op->filled = heading->length;
        has_all(domain, link, op);
    } else if (kind == OFI_EAGER) {
        op->state = OP_FILLING;
        link->filling = op;
    } else if (!op->is_kept) {
        clear(domain, op, link);
    }
    return true;
}

static inline bool take_piece(struct domain *domain, struct ofi_link *link,
                              const struct shfi_event *event, bool is_eager)
{
    struct op *op = is_eager ? link->filling : STAILQ_FIRST(&link->cleared);

    if (unlikely(!op || event->total != (is_eager ? op->heading.length
                                                  : RTE_MIN(op->heading.length, op->room))))
        return false;
    fill(op, event->offset, event->data, event->length);
    op->filled = event->offset + event->length;
    if (op->filled < event->total)
        return true;
    if (is_eager)
        link->filling = NULL;
    else
        STAILQ_REMOVE_HEAD(&link->cleared, next);
    has_all(domain, link, op);
    return true;
}

static bool take_written(struct domain *domain, uint32_t label, const struct ofi_heading *heading)
{
    struct op *op = op_new(domain, domain->endpoints[(label >> OFI_TO_SHIFT) % OFI_ENDPOINTS],
                           FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, FI_COMPLETION, NULL);

    if (!op)
        return false;
    op->result.data = heading->data;
    op->result.len = heading->length;
    op_complete(domain, op, 0);
    return true;
}

/* The sender can still write there, and what is checked must be what gets used. */
static inline uint64_t read_once(const uint64_t *word)
{
    return *(const volatile uint64_t *)word;
}

bool receive_take(struct domain *domain, struct ofi_link *link, const struct shfi_event *event)
{
    const enum ofi_kind kind = event->tag & OFI_KIND_BITS;
    const bool is_short = kind == OFI_SHORT;
    const struct ofi_heading *sent = event->data;

    if (kind == OFI_EAGER_BODY || kind == OFI_BODY)
        return take_piece(domain, link, event, kind == OFI_EAGER_BODY);
    if (unlikely(event->length != event->total ||
                 (is_short ? event->length < OFI_SHORT_HEADING : event->length != sizeof *sent)))
        return false;
    const struct ofi_heading heading = {sent->tag, sent->data,
                                        is_short ? event->length - OFI_SHORT_HEADING
                                                 : read_once(&sent->length),
                                        is_short ? 0 : sent->send};

    if (unlikely(kind > OFI_OFFER))
        return kind == OFI_WRITTEN && take_written(domain, event->tag, &heading);
    return likely(!link->filling && (kind != OFI_EAGER || heading.length <= OFI_EAGER_MAX)) &&
           take_heading(domain, link, event, &heading);
}

/* What the program asks for. */

/* A claimed message is left out of the queue, and found again through the call's context. */
static __rte_noinline void peek(struct domain *domain, struct op *op, struct match_key key,
                                uint64_t flags)
{
    struct match_queue *messages = &op->endpoint->messages[!!(op->result.flags & FI_TAGGED)];

    if (!match_message(messages, &key)) {
        domain->was_idle = false;
        domain_progress(domain, 0);
    }
    struct op *kept = op_of(match_message(messages, &key));

    if (kept && flags & FI_DISCARD) {
        take_kept(domain, op, kept);
        return;
    }
    if (kept && flags & FI_CLAIM) {
        dequeue(kept);
        ((struct fi_context *)op->result.op_context)->internal[0] = kept;
    }
    if (kept) {
        describe(op, kept->label, &kept->heading);
        op->result.len = kept->heading.length;
    }
    op->result.buf = NULL;
    op_complete(domain, op, kept ? 0 : -FI_ENOMSG);
}

static inline bool source_has_failed(const struct op *op)
{
    return op->link && op->link->error && op->link->error != -FI_ESHUTDOWN;
}

static __rte_noinline void post_multi_receive(struct domain *domain, struct op *whole,
                                              struct match_key key)
{
    struct match_queue *messages = &whole->endpoint->messages[!!(whole->result.flags & FI_TAGGED)];
    bool is_queued = true;

    whole->result.flags |= FI_MULTI_RECV;
    whole->parts = 0;
    enqueue(whole, OP_POSTED, key);
    for (struct op *kept, *part; is_queued && (kept = op_of(match_message(messages, &key))) &&
                                 (part = take_part(domain, whole, kept->heading.length));) {
        is_queued = whole->is_queued;
        take_kept(domain, part, kept);
    }
    if (is_queued && source_has_failed(whole))
        receive_fail(domain, whole, whole->link->error);
}

static inline void post(struct domain *domain, struct op *op, struct match_key key)
{
    struct op *kept =
        op_of(match_message(&op->endpoint->messages[!!(op->result.flags & FI_TAGGED)], &key));

    if (kept)
        take_kept(domain, op, kept);
    else if (unlikely(source_has_failed(op)))
        op_complete(domain, op, op->link->error);
    else
        enqueue(op, OP_POSTED, key);
}

ssize_t receive_start(struct ofi_endpoint *endpoint, const struct ofi_call *call)
{
    struct domain *domain = endpoint->domain;
    const bool is_directed = endpoint->is_directed && call->address != FI_ADDR_UNSPEC &&
                             (call->flags & (FI_CLAIM | FI_PEEK)) != FI_CLAIM;

    if (unlikely(call->iov_count > 1 || (call->flags & FI_CLAIM && !call->context)))
        return -FI_EINVAL;
    domain_lock(domain);
    const struct av_entry *from = is_directed ? av_entry_of(endpoint, call->address) : NULL;

    if (unlikely(is_directed && !from))
        return domain_unlock(domain, -FI_EINVAL);
    struct op *op = op_new(domain, endpoint, FI_RECV | call->kind,
                           call->flags | endpoint->receiving.always, call->context);
    const struct match_key key = {from ? from->link->source + from->endpoint : ANY_SOURCE,
                                  call->tag, call->ignore};

    if (unlikely(!op))
        return domain_unlock(domain, -FI_ENOMEM);
    op->discards = call->flags & FI_DISCARD;
    op->result.buf = op->buffer = call->iov_count ? call->iov->iov_base : NULL;
    op->room = call->iov_count && !op->discards ? call->iov->iov_len : 0;
    op->link = from ? from->link : NULL;
    if (likely(!(call->flags & (FI_PEEK | FI_CLAIM | FI_MULTI_RECV))))
        post(domain, op, key);
    else if (call->flags & FI_PEEK)
        peek(domain, op, key, call->flags);
    else if (call->flags & FI_CLAIM)
        take_kept(domain, op, ((struct fi_context *)call->context)->internal[0]);
    else
        post_multi_receive(domain, op, key);
    return domain_unlock(domain, 0);
}
