#include "hfi/rdma/source.h"

#include <errno.h>

#include "core/base/error.h"
#include "hfi/rdma/atomic.h"

enum {
    /* After this many fallbacks in a row, one wait for the target is cheaper than more packets. */
    MOST_FALLBACKS = 16,
    LEAST_STREAMED_BYTES = 16 << 20, /* a copy this long would only evict the caches' contents */
};

static inline struct producer *request_fifo(const struct rdma_source *source)
{
    return &source->wire->channel->out[FIFO_REQUESTS];
}

int rdma_make_ring(struct rdma_source *source)
{
    source->ops = malloc(RDMA_OPERATIONS * sizeof *source->ops);
    return source->ops ? 0 : fail_no_memory();
}

void rdma_drop(struct rdma_source *source)
{
    source->issued = source->completed = source->reported_sent = source->reported_done =
        source->submitted;
}

void rdma_source_free(struct rdma_source *source)
{
    free(source->ops);
    mappings_sweep(&source->mappings, NULL);
}

/* Completing. */

/*
 * Advances `completed` past the operations that await no reply, and the two counts of reports past
 * the operations that are owed no such event.
 */
static inline void advance_counts(struct rdma_source *source)
{
    for (; source->completed != source->issued &&
           !rdma_op_at(source, source->completed)->awaits_reply;
         source->completed++) {
        struct rdma_op *op = rdma_op_at(source, source->completed);

        if (op->result)
            *op->result = op->status;
        else if (unlikely(op->status) && op->flags & SHFI_QUIET && !source->quiet_failure)
            source->quiet_failure = op->status;
    }
    while (source->reported_sent != source->issued &&
           !(rdma_op_at(source, source->reported_sent)->flags & SHFI_TELL_SENT))
        source->reported_sent++;
    while (source->reported_done != source->completed &&
           source->reported_done != source->reported_sent &&
           rdma_op_at(source, source->reported_done)->flags & SHFI_QUIET)
        source->reported_done++;
}

struct rdma_report rdma_take_report(struct rdma_source *source)
{
    const bool is_done = source->reported_done != source->completed &&
                         source->reported_done != source->reported_sent;
    const struct rdma_op *op =
        rdma_op_at(source, is_done ? source->reported_done++ : source->reported_sent++);
    struct rdma_report report = {is_done, is_done || op->done < op->length ? op->status : 0,
                                 op->cookie};

    advance_counts(source);
    return report;
}

void rdma_fail(struct rdma_source *source, int status)
{
    for (uint32_t count = source->completed; count != source->submitted; count++) {
        rdma_op_at(source, count)->status = status;
        rdma_op_at(source, count)->awaits_reply = false;
    }
    source->issued = source->submitted;
    advance_counts(source);
}

/* Requests. */

/* The headers that all the requests of the operation being issued have in common. */
static inline struct rdma_header request_for(const struct rdma_source *source,
                                             const struct rdma_op *op, enum packet_type type)
{
    struct rdma_header header = rdma_header(source->wire, type);

    set_rdma_epoch(&header, source->issued);
    set_rdma_read_indicator(&header, op->kind == RDMA_GET);
    set_rdma_src_completion(&header, op->awaits_reply);
    set_rdma_src_completion_notify(&header, !!(op->flags & SHFI_TELL_SENT));
    set_rdma_dst_completion_notify(&header, !!(op->flags & SHFI_TELL_TARGET));
    set_rdma_cookie(&header, op->cookie);
    return header;
}

/* Appends one request. False if the FIFO has no room. */
static inline bool send_request(struct rdma_source *source, struct rdma_header header,
                                const void *payload, size_t length)
{
    if (unlikely(!rdma_has_room(source->wire, FIFO_REQUESTS, length)))
        return false;
    rdma_append(source->wire, FIFO_REQUESTS, header, payload, length);
    return true;
}

static inline bool send_atomic(struct rdma_source *source, const struct rdma_op *op)
{
    const uint64_t operands[] = {htobe64(op->value), htobe64(op->compare)};
    struct rdma_header header = request_for(source, op, PACKET_SMALL_WRITE);

    set_rdma_dest_ea(&header, op->remote);
    set_rdma_msg_len(&header, op->length << atomic_compares(op->opcode));
    set_rdma_fetch(&header, op->local != NULL);
    set_rdma_opcode(&header, op->opcode);
    return send_request(source, header, operands, sizeof operands);
}

static inline bool send_half(struct rdma_source *source, const struct rdma_op *op)
{
    const bool reads = op->kind == RDMA_GET;
    struct rdma_header header =
        request_for(source, op, reads ? PACKET_HALF_READ : PACKET_HALF_WRITE);

    (reads ? set_rdma_source_ea : set_rdma_dest_ea)(&header, op->remote);
    set_rdma_msg_len(&header, op->length);
    return send_request(source, header, op->local, reads ? 0 : op->length);
}

/* Sends as much of a long put as the FIFO and the turn's budget of bytes allow. */
static void send_full_write(struct rdma_source *source, struct rdma_op *op, size_t *budget)
{
    const struct rdma_stream stream = {request_for(source, op, PACKET_FULL_WRITE),
                                       op->local + op->done, op->remote + op->done, op->done,
                                       op->length};
    size_t sent = rdma_send_stream(source->wire, FIFO_REQUESTS, stream, *budget);

    op->done += sent;
    *budget -= RTE_MIN(sent, *budget);
}

/* Sends a request for each remaining piece of a long get, while there is room. */
static void send_full_read(struct rdma_source *source, struct rdma_op *op)
{
    for (uint64_t piece; (piece = RTE_MIN(op->length - op->done, RDMA_PIECE_BYTES));
         op->done += piece) {
        struct rdma_header header = request_for(source, op, PACKET_FULL_READ);

        set_rdma_source_ea(&header, op->remote + op->done);
        set_rdma_dest_ea(&header, op->length - op->done);
        set_rdma_msg_len(&header, piece);
        set_rdma_breakup(&header, op->done / RDMA_PIECE_BYTES);
        if (!send_request(source, header, NULL, 0))
            break;
    }
}

/* The two paths. Each issue_ function returns true once the operation is wholly issued. */

/* The engine path: small RDMA for an atomic, half for one packet's worth, and full for more. */
static inline bool issue_to_engine(struct rdma_source *source, struct rdma_op *op, size_t *budget)
{
    if (op->kind == RDMA_ATOMIC || op->length <= RDMA_PAYLOAD_BYTES) {
        if (!(op->kind == RDMA_ATOMIC ? send_atomic(source, op) : send_half(source, op)))
            return false;
        op->done = op->length;
    } else if (op->kind == RDMA_PUT) {
        send_full_write(source, op, budget);
    } else {
        send_full_read(source, op);
    }
    op->end = request_fifo(source)->head;
    if (op->awaits_reply)
        source->awaited_until = op->end;
    return op->done == op->length;
}

/*
 * Tells the target of a direct copy that has SHFI_TELL_TARGET. This request has no reply and
 * changes no memory, so it counts as applied at once, and a later direct copy may overtake it.
 */
static bool send_notification(struct rdma_source *source, const struct rdma_op *op)
{
    struct rdma_header header = request_for(source, op, PACKET_FULL_COMPLETION);

    set_rdma_dest_ea(&header, op->remote);
    set_rdma_source_ea(&header, op->length);
    if (!send_request(source, header, NULL, 0))
        return false;
    source->applied_until = request_fifo(source)->head;
    return true;
}

static inline unsigned right_for(const struct rdma_op *op)
{
    return op->kind == RDMA_GET ? SHFI_ALLOW_READ : SHFI_ALLOW_WRITE;
}

/* The direct path: copies as much as the turn's budget of bytes allows. */
static inline bool issue_direct(struct rdma_source *source, struct rdma_op *op, size_t *budget)
{
    const size_t length = RTE_MIN(op->length - op->done, *budget);
    uint8_t *remote = rdma_direct_address(source, op->remote + op->done, length, right_for(op));

    if (unlikely(!remote)) { /* the region was deregistered after the path was chosen */
        op->status = rdma_errno(RDMA_BAD_KEY);
        return true;
    }
    uint8_t *to = op->kind == RDMA_GET ? op->local + op->done : remote;
    const uint8_t *from = op->kind == RDMA_GET ? remote : op->local + op->done;

    if (unlikely(op->length >= LEAST_STREAMED_BYTES))
        copy_past_caches(to, from, length);
    else
        rdma_copy(to, from, length);
    op->done += length;
    *budget -= length;
    return op->done == op->length &&
           (likely(!(op->flags & SHFI_TELL_TARGET)) || send_notification(source, op));
}

/*
 * Sends a zero-length write or read, whose reply shows that the target has applied all before it.
 * If the FIFO is full, the operation stays undecided and tries again.
 */
static void send_probe(struct rdma_source *source, struct rdma_op *op)
{
    struct rdma_header header =
        rdma_header(source->wire, op->kind == RDMA_GET ? PACKET_HALF_READ : PACKET_HALF_WRITE);

    (op->kind == RDMA_GET ? set_rdma_source_ea : set_rdma_dest_ea)(&header, op->remote);
    set_rdma_epoch(&header, source->issued);
    set_rdma_src_completion(&header, 1);
    if (!send_request(source, header, NULL, 0))
        return;
    op->path = RDMA_PATH_PROBING;
    op->end = source->awaited_until = request_fifo(source)->head;
}

/*
 * For mapped memory whose target is behind. True, and counts a fallback, if the operation should go
 * through the engine rather than wait. Only one that fits in a packet does. But each fallback keeps
 * the target behind, so a stream of short operations would never get back to direct copies. Hence
 * the limit on fallbacks that follow each other with no other request between them.
 */
static inline bool try_fallback(struct rdma_source *source, const struct rdma_op *op)
{
    if (source->fallbacks_end != request_fifo(source)->head)
        source->fallbacks = 0;
    if (op->length > RDMA_PAYLOAD_BYTES || source->fallbacks == MOST_FALLBACKS)
        return false;
    source->fallbacks++;
    source->fallbacks_end = request_fifo(source)->head +
                            lines_for(WIRE_END_rdma + (op->kind == RDMA_PUT ? op->length : 0));
    return true;
}

/*
 * Follows the table in source.h. The path stays undecided if the operation has to wait for a reply
 * that is already on its way.
 */
static inline void choose_path(struct rdma_source *source, struct rdma_op *op)
{
    bool is_mapped = op->kind != RDMA_ATOMIC &&
                     rdma_direct_address(source, op->remote, op->length, right_for(op));

    if (is_mapped && rdma_target_has_caught_up(source)) {
        op->path = RDMA_PATH_DIRECT;
    } else if (!is_mapped || try_fallback(source, op)) {
        op->path = RDMA_PATH_ENGINE;
        op->awaits_reply = !(op->flags & SHFI_QUIET) || (op->kind != RDMA_PUT && op->local) ||
                           op->kind == RDMA_GET;
    } else if (source->awaited_until != request_fifo(source)->head ||
               gups_run_is_open(source->wire->updates)) {
        send_probe(source, op);
    }
}

static inline bool issue_op(struct rdma_source *source, struct rdma_op *op, size_t *budget)
{
    if (unlikely(op->kind == RDMA_PREFENCE))
        return true;
    if (op->path == RDMA_PATH_UNDECIDED)
        choose_path(source, op);
    return op->path == RDMA_PATH_DIRECT
               ? issue_direct(source, op, budget)
               : op->path == RDMA_PATH_ENGINE && issue_to_engine(source, op, budget);
}

void rdma_issue(struct rdma_source *source)
{
    size_t budget = RDMA_TURN_BYTES;

    while (budget && rdma_is_issuing(source)) {
        struct rdma_op *op = rdma_op_at(source, source->issued);

        if (!issue_op(source, op, &budget))
            break;
        if (op->result && !op->awaits_reply) { /* even if earlier ones are not complete */
            *op->result = op->status;
            op->result = NULL;
            op->status = 0;
        }
        source->issued++;
        source->work++;
        advance_counts(source);
    }
    source->work += budget != RDMA_TURN_BYTES;
}

bool rdma_send_fence(struct rdma_source *source, uint64_t cookie)
{
    struct rdma_header header = rdma_header(source->wire, PACKET_FENCE);

    set_rdma_src_completion(&header, 1);
    set_rdma_cookie(&header, cookie);
    if (!send_request(source, header, NULL, 0))
        return false;
    channel_publish(source->wire->channel, FIFO_REQUESTS);
    return true;
}

int rdma_end_fence(struct rdma_source *source, const uint8_t *packet)
{
    int status = source->quiet_failure ? source->quiet_failure : rdma_errno(rdma_status(packet));

    source->quiet_failure = 0;
    source->applied_until = request_fifo(source)->head;
    return status;
}

/* Replies. A reply is not trusted: our own record says where a get's bytes go, and how many. */

/* Copies the next packet's worth of a get into its buffer. False if the reply has no such data. */
static inline bool take_data(struct rdma_source *source, struct rdma_op *op,
                             const struct rdma_header *reply, const uint8_t *packet)
{
    const size_t length = RTE_MIN(op->length - op->received, (uint64_t)RDMA_PAYLOAD_BYTES);

    if (unlikely(op->kind != RDMA_GET || !rdma_holds(reply, length)))
        return false;
    rdma_copy_in(source->wire->channel, op->local + op->received, packet, length);
    op->received += length;
    return true;
}

/* Completes the oldest operation, with the data of a short get or the old value of an atomic. */
static inline bool take_completion(struct rdma_source *source, struct rdma_op *op,
                                   const struct rdma_header *reply, const uint8_t *packet)
{
    op->status = rdma_errno(rdma_status(reply));
    if (op->kind == RDMA_GET && !op->status &&
        ((op->length <= RDMA_PAYLOAD_BYTES && !take_data(source, op, reply, packet)) ||
         op->received != op->length))
        op->status = -EPROTO;
    if (op->kind == RDMA_ATOMIC && op->local && !op->status) {
        uint64_t old = be64toh(fifo_load(packet + WIRE_END_rdma));

        memcpy(op->local, &old, sizeof old);
    }
    op->awaits_reply = false;
    source->applied_until = op->end;
    advance_counts(source);
    return true;
}

bool rdma_take_reply(struct rdma_source *source, const struct header *header, const uint8_t *packet)
{
    if (source->completed == source->submitted)
        return false;
    const struct rdma_header reply = rdma_read_header(header, packet);
    struct rdma_op *op = rdma_op_at(source, source->completed);

    if (unlikely(rdma_epoch(&reply) != source->completed))
        return false;
    source->work++;
    if (unlikely(op->path == RDMA_PATH_PROBING)) {
        source->applied_until = op->end;
        op->path = RDMA_PATH_UNDECIDED;
        return true;
    }
    if (base_header_type(header) == PACKET_FULL_WRITE)
        return op->awaits_reply && take_data(source, op, &reply, packet);
    return source->completed != source->issued && take_completion(source, op, &reply, packet);
}
