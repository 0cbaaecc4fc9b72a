/* The receive side: posted receives, unexpected messages, and matching one with the other. */
#include "plugins/ofi/transfer.h"

static inline struct match_queue *queue_of(const struct ofi_op *op)
{
    return (op->is_unexpected ? op->endpoint->messages : op->endpoint->receives) +
           !!(op->result.flags & FI_TAGGED);
}

static inline void enqueue_for_match(struct ofi_op *op, enum op_state state, struct match_key key)
{
    op->state = state;
    op->is_queued = true;
    op->entry.key.source = key.source;
    op->entry.key.tag = key.tag;
    op->entry.key.ignore = key.ignore;
    match_add(queue_of(op), &op->entry);
}

static inline void dequeue_from_match(struct ofi_op *op)
{
    if (op->is_queued)
        match_remove(queue_of(op), &op->entry);
    op->is_queued = false;
}

/* Completing. */

/* The last part of a multi-receive to complete has FI_MULTI_RECV, which releases the buffer. */
static __rte_noinline void release_multi_recv_part(struct ofi_domain *domain, struct ofi_op *part)
{
    struct ofi_op *multi_recv = part->multi_recv;

    if (--multi_recv->parts || multi_recv->is_queued)
        return;
    part->result.flags |= FI_MULTI_RECV;
    part->wants_completion = true;
    op_free(domain, multi_recv);
}

void receive_fail(struct ofi_domain *domain, struct ofi_op *op, int error)
{
    const bool is_multi = op->result.flags & FI_MULTI_RECV;
    const bool is_claimed = op->is_unexpected && !op->is_queued && op->endpoint;

    dequeue_from_match(op);
    if (op->multi_recv)
        release_multi_recv_part(domain, op);
    if (is_claimed)
        op->state =
            OP_UNEXPECTED_RTS; /* so that its FI_CLAIM receive finds the connection failed */
    else if (op->is_unexpected)
        op_free(domain, op);
    else if (is_multi && op->parts)
        op->conn = NULL;
    else
        op_complete(domain, op, error);
}

void receive_drop_unexpected(struct ofi_domain *domain, struct ofi_op *op)
{
    dequeue_from_match(op);
    op->endpoint = NULL;
    if (op->state == OP_UNEXPECTED_RTS)
        conn_send_control(domain, op->conn, OFI_NACK, op->header);
    if (op->state != OP_RECEIVING)
        op_free(domain, op);
}

/*
 * Records a message's header in the op. It is copied field by field, here and below, because a wide
 * load of what narrow stores have just written would stall.
 */
static inline void record_header(struct ofi_op *op, uint32_t window_tag,
                                 const struct ofi_header *header)
{
    op->window_tag = window_tag;
    op->header.tag = header->tag;
    op->header.data = header->data;
    op->header.length = header->length;
    op->header.send_id = header->send_id;
    op->result.tag = header->tag;
    op->result.data = header->data;
    op->result.flags |= window_tag & OFI_HAS_DATA ? FI_REMOTE_CQ_DATA : 0;
}

static inline void complete_receive(struct ofi_domain *domain, struct ofi_op *op)
{
    const bool is_truncated = op->header.length > op->capacity && !op->discards;

    op->result.len = is_truncated ? op->capacity : op->header.length;
    if (unlikely(op->multi_recv))
        release_multi_recv_part(domain, op);
    op_complete(domain, op, unlikely(is_truncated) ? -FI_ETRUNC : 0);
}

static inline void copy_payload(struct ofi_op *op, size_t offset, const void *bytes, size_t length)
{
    if (likely(offset < op->capacity))
        copy_bytes(op->buffer + offset, bytes, RTE_MIN(length, op->capacity - offset));
}

/* Matching. */

/* Carves a receive for one message out of a multi-receive's buffer. NULL if there is no memory. */
static __rte_noinline struct ofi_op *carve_multi_recv(struct ofi_domain *domain,
                                                      struct ofi_op *multi_recv, size_t length)
{
    struct ofi_op *part =
        op_new(domain, multi_recv->endpoint, multi_recv->result.flags & ~FI_MULTI_RECV, 0,
               multi_recv->result.op_context);

    if (!part)
        return NULL;
    part->wants_completion = multi_recv->wants_completion;
    part->multi_recv = multi_recv;
    part->result.buf = part->buffer = multi_recv->buffer;
    part->capacity = RTE_MIN(length, multi_recv->capacity);
    multi_recv->parts++;
    multi_recv->buffer += part->capacity;
    multi_recv->capacity -= part->capacity;
    if (!multi_recv->capacity || multi_recv->capacity < multi_recv->endpoint->min_multi_recv)
        dequeue_from_match(multi_recv);
    return part;
}

/*
 * Returns the op that is to hold a message which `receive` has matched: the receive itself, or a
 * part of it if it is a multi-receive. NULL if there is no memory.
 */
static inline struct ofi_op *consume_receive(struct ofi_domain *domain, struct ofi_op *receive,
                                             size_t length)
{
    if (unlikely(receive->result.flags & FI_MULTI_RECV))
        return carve_multi_recv(domain, receive, length);
    dequeue_from_match(receive);
    return receive;
}

/* Answers an RTS that this receive has matched, and queues the receive for the body. */
static void send_cts(struct ofi_domain *domain, struct ofi_op *op, struct ofi_conn *conn)
{
    op->state = OP_RECEIVING;
    op->conn = conn;
    if (conn->error) {
        receive_fail(domain, op, conn->error);
        return;
    }
    STAILQ_INSERT_TAIL(&conn->awaiting_body, op, next);
    conn_send_control(domain, conn, OFI_CTS,
                      (struct ofi_header){.length = RTE_MIN(op->capacity, op->header.length),
                                          .send_id = op->header.send_id});
}

/* Gives an unexpected message to a receive, however much of the message has arrived. */
static void deliver_unexpected(struct ofi_domain *domain, struct ofi_op *op,
                               struct ofi_op *unexpected)
{
    const enum op_state state = unexpected->state;
    struct ofi_conn *conn = unexpected->conn;

    record_header(op, unexpected->window_tag, &unexpected->header);
    if (state != OP_UNEXPECTED_RTS)
        copy_payload(op, 0, unexpected->buffer, unexpected->filled);
    dequeue_from_match(unexpected);
    op_free(domain, unexpected);
    if (state == OP_UNEXPECTED) {
        complete_receive(domain, op);
    } else if (state == OP_UNEXPECTED_RTS) {
        send_cts(domain, op, conn);
    } else {
        op->state = OP_RECEIVING;
        op->conn = conn;
        conn->eager_op = op;
    }
}

/* Arriving messages. */

/*
 * Queues a message that no receive has matched. If its endpoint has closed, the op only skips the
 * message's bytes. NULL if there is no memory.
 */
static __rte_noinline struct ofi_op *queue_unexpected(struct ofi_domain *domain,
                                                      struct ofi_endpoint *endpoint,
                                                      uint32_t window_tag, struct match_key key,
                                                      size_t length)
{
    const bool has_bytes = endpoint && (window_tag & OFI_KIND_BITS) != OFI_RTS;
    struct ofi_op *op =
        op_new(domain, endpoint, window_tag & OFI_IS_TAGGED ? FI_TAGGED : FI_MSG, 0, NULL);

    if (op && !op_alloc_buffer(op, has_bytes ? length : 0)) {
        op_free(domain, op);
        return NULL;
    }
    if (op) {
        op->is_unexpected = true;
        op->filled = 0;
    }
    if (op && endpoint)
        enqueue_for_match(op, OP_UNEXPECTED_RTS, key);
    return op;
}

/* Called when a message's last byte has arrived. It sends the ACK, if one was asked for. */
static inline void message_arrived(struct ofi_domain *domain, struct ofi_conn *conn,
                                   struct ofi_op *op)
{
    const struct ofi_header ack = {.send_id = op->header.send_id};
    const enum ofi_kind reply = op->endpoint ? OFI_ACK : OFI_NACK;
    const bool wants_ack = op->window_tag & OFI_WANTS_ACK;

    if (likely(!op->is_unexpected))
        complete_receive(domain, op);
    else if (op->endpoint)
        op->state = OP_UNEXPECTED;
    else
        op_free(domain, op);
    if (unlikely(wants_ack))
        conn_send_control(domain, conn, reply, ack);
}

static inline bool handle_header(struct ofi_domain *domain, struct ofi_conn *conn,
                                 const struct shfi_event *event, const struct ofi_header *header)
{
    const uint32_t window_tag = event->tag;
    const enum ofi_kind kind = window_tag & OFI_KIND_BITS;
    struct ofi_endpoint *endpoint = domain->endpoints[(window_tag >> OFI_TO_SHIFT) % OFI_ENDPOINTS];
    const struct match_key key = {conn->source + (window_tag >> OFI_FROM_SHIFT), header->tag, 0};

    if (unlikely(!endpoint && kind == OFI_RTS)) {
        conn_send_control(domain, conn, OFI_NACK, *header);
        return true;
    }
    struct ofi_op *op =
        likely(endpoint)
            ? op_of(match_receive(&endpoint->receives[!!(window_tag & OFI_IS_TAGGED)], &key))
            : NULL;

    op = likely(op) ? consume_receive(domain, op, header->length)
                    : queue_unexpected(domain, endpoint, window_tag, key, header->length);
    if (unlikely(!op))
        return false;
    record_header(op, window_tag, header);
    op->conn = conn;
    if (likely(kind == OFI_SHORT)) {
        copy_payload(op, 0, (const uint8_t *)event->data + OFI_SHORT_HEADER, header->length);
        op->filled = header->length;
        message_arrived(domain, conn, op);
    } else if (kind == OFI_EAGER) {
        op->state = OP_RECEIVING;
        conn->eager_op = op;
    } else if (!op->is_unexpected) {
        send_cts(domain, op, conn);
    }
    return true;
}

static inline bool handle_body_piece(struct ofi_domain *domain, struct ofi_conn *conn,
                                     const struct shfi_event *event, bool is_eager)
{
    struct ofi_op *op = is_eager ? conn->eager_op : STAILQ_FIRST(&conn->awaiting_body);

    if (unlikely(!op || event->total != (is_eager ? op->header.length
                                                  : RTE_MIN(op->header.length, op->capacity))))
        return false;
    copy_payload(op, event->offset, event->data, event->length);
    op->filled = event->offset + event->length;
    if (op->filled < event->total)
        return true;
    if (is_eager)
        conn->eager_op = NULL;
    else
        STAILQ_REMOVE_HEAD(&conn->awaiting_body, next);
    message_arrived(domain, conn, op);
    return true;
}

/* Generates the target's completion for an RMA write with FI_REMOTE_CQ_DATA. */
static bool handle_write_data(struct ofi_domain *domain, uint32_t window_tag,
                              const struct ofi_header *header)
{
    struct ofi_op *op =
        op_new(domain, domain->endpoints[(window_tag >> OFI_TO_SHIFT) % OFI_ENDPOINTS],
               FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, FI_COMPLETION, NULL);

    if (!op)
        return false;
    op->result.data = header->data;
    op->result.len = header->length;
    op_complete(domain, op, 0);
    return true;
}

/*
 * The header is in shared memory that the sender can still write, so a value that is checked must
 * be read only once.
 */
static inline uint64_t read_once(const uint64_t *word)
{
    return *(const volatile uint64_t *)word;
}

bool receive_handle_message(struct ofi_domain *domain, struct ofi_conn *conn,
                            const struct shfi_event *event)
{
    const enum ofi_kind kind = event->tag & OFI_KIND_BITS;
    const bool is_short = kind == OFI_SHORT;
    const struct ofi_header *sent = event->data;

    if (kind == OFI_EAGER_BODY || kind == OFI_BODY)
        return handle_body_piece(domain, conn, event, kind == OFI_EAGER_BODY);
    if (unlikely(event->length != event->total ||
                 (is_short ? event->length < OFI_SHORT_HEADER : event->length != sizeof *sent)))
        return false;
    const struct ofi_header header = {sent->tag, sent->data,
                                      is_short ? event->length - OFI_SHORT_HEADER
                                               : read_once(&sent->length),
                                      is_short ? 0 : sent->send_id};

    if (unlikely(kind > OFI_RTS))
        return kind == OFI_WRITE_DATA && handle_write_data(domain, event->tag, &header);
    return likely(!conn->eager_op && (kind != OFI_EAGER || header.length <= OFI_EAGER_MAX)) &&
           handle_header(domain, conn, event, &header);
}

/* Posting receives. */

/*
 * FI_PEEK. With FI_CLAIM, the message is taken out of the queue and remembered in the program's
 * fi_context, where the later FI_CLAIM receive finds it.
 */
static __rte_noinline void peek_message(struct ofi_domain *domain, struct ofi_op *op,
                                        struct match_key key, uint64_t flags)
{
    struct match_queue *messages = &op->endpoint->messages[!!(op->result.flags & FI_TAGGED)];

    if (!match_message(messages, &key)) {
        domain->was_idle = false;
        domain_progress(domain, 0);
    }
    struct ofi_op *unexpected = op_of(match_message(messages, &key));

    if (unexpected && flags & FI_DISCARD) {
        deliver_unexpected(domain, op, unexpected);
        return;
    }
    if (unexpected && flags & FI_CLAIM) {
        dequeue_from_match(unexpected);
        ((struct fi_context *)op->result.op_context)->internal[0] = unexpected;
    }
    if (unexpected) {
        record_header(op, unexpected->window_tag, &unexpected->header);
        op->result.len = unexpected->header.length;
    }
    op->result.buf = NULL;
    op_complete(domain, op, unexpected ? 0 : -FI_ENOMSG);
}

static inline bool source_has_failed(const struct ofi_op *op)
{
    return op->conn && op->conn->error && op->conn->error != -FI_ESHUTDOWN;
}

static __rte_noinline void post_multi_receive(struct ofi_domain *domain, struct ofi_op *multi_recv,
                                              struct match_key key)
{
    struct match_queue *messages =
        &multi_recv->endpoint->messages[!!(multi_recv->result.flags & FI_TAGGED)];
    bool is_queued = true;

    multi_recv->result.flags |= FI_MULTI_RECV;
    multi_recv->parts = 0;
    enqueue_for_match(multi_recv, OP_POSTED, key);
    for (struct ofi_op *unexpected, *part;
         is_queued && (unexpected = op_of(match_message(messages, &key))) &&
         (part = carve_multi_recv(domain, multi_recv, unexpected->header.length));) {
        is_queued = multi_recv->is_queued;
        deliver_unexpected(domain, part, unexpected);
    }
    if (is_queued && source_has_failed(multi_recv))
        receive_fail(domain, multi_recv, multi_recv->conn->error);
}

static inline void post_receive(struct ofi_domain *domain, struct ofi_op *op, struct match_key key)
{
    struct ofi_op *unexpected =
        op_of(match_message(&op->endpoint->messages[!!(op->result.flags & FI_TAGGED)], &key));

    if (unexpected)
        deliver_unexpected(domain, op, unexpected);
    else if (unlikely(source_has_failed(op)))
        op_complete(domain, op, op->conn->error);
    else
        enqueue_for_match(op, OP_POSTED, key);
}

ssize_t receive_start(struct ofi_endpoint *endpoint, const struct ofi_msg_args *args)
{
    struct ofi_domain *domain = endpoint->domain;
    const bool is_directed = endpoint->is_directed && args->address != FI_ADDR_UNSPEC &&
                             (args->flags & (FI_CLAIM | FI_PEEK)) != FI_CLAIM;

    if (unlikely(args->iov_count > 1 || (args->flags & FI_CLAIM && !args->context)))
        return -FI_EINVAL;
    domain_lock(domain);
    const struct av_entry *from = is_directed ? av_entry_of(endpoint, args->address) : NULL;

    if (unlikely(is_directed && !from))
        return domain_unlock(domain, -FI_EINVAL);
    struct ofi_op *op = op_new(domain, endpoint, FI_RECV | args->kind,
                               args->flags | endpoint->rx.forced_flags, args->context);
    const struct match_key key = {from ? from->conn->source + from->endpoint : ANY_SOURCE,
                                  args->tag, args->ignore};

    if (unlikely(!op))
        return domain_unlock(domain, -FI_ENOMEM);
    op->discards = args->flags & FI_DISCARD;
    op->result.buf = op->buffer = args->iov_count ? args->iov->iov_base : NULL;
    op->capacity = args->iov_count && !op->discards ? args->iov->iov_len : 0;
    op->conn = from ? from->conn : NULL;
    if (likely(!(args->flags & (FI_PEEK | FI_CLAIM | FI_MULTI_RECV))))
        post_receive(domain, op, key);
    else if (args->flags & FI_PEEK)
        peek_message(domain, op, key, args->flags);
    else if (args->flags & FI_CLAIM)
        deliver_unexpected(domain, op, ((struct fi_context *)args->context)->internal[0]);
    else
        post_multi_receive(domain, op, key);
    return domain_unlock(domain, 0);
}
