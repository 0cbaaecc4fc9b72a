/*
 * The responder: a queue pair's receiving side. It executes requests in PSN order, and on RC it
 * sends their ACKs, NAKs, and read and atomic responses.
 */
#include <errno.h>
#include <stdatomic.h>

#include "core/base/copy.h"
#include "verbs/roce/engine.h"

enum {
    GRH_BYTES = 40, /* for IPv4, its header is the second half */
    ACCEPTED = 0,   /* in place of a syndrome */
};

/* Receives. */

/* Makes sure that the responder holds a receive WQE. False if none is posted. */
static bool take_recv_wqe(struct qp *qp)
{
    struct responder *responder = &qp->responder;
    struct srq *srq = qp->srq;
    struct work_queue *queue = srq ? &srq->receives : &responder->receives;

    if (responder->has_receive || queue->done == queue->posted)
        return responder->has_receive;
    const struct recv_wqe *next = wqe_at(queue, queue->done++);

    memcpy(&responder->receive, next,
           offsetof(struct recv_wqe, scatter.sges) + next->scatter.count * sizeof(struct ibv_sge));
    if (srq && queue->posted - queue->done < srq->limit) {
        srq->limit = 0;
        engine_raise(qp->engine, &srq->resource,
                     (struct roce_event){IBV_EVENT_SRQ_LIMIT_REACHED, .number = srq->resource.id,
                                         .cookie = srq->cookie});
    }
    return responder->has_receive = true;
}

/* Completes the receive WQE. `packet` is the message's last packet, or NULL after an error. */
static void complete_receive(struct qp *qp, enum ibv_wc_status status,
                             const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    const unsigned traits = packet ? packet->traits : 0;
    const struct ibv_wc entry = {
        .wr_id = responder->receive.id,
        .status = status,
        .opcode = traits & ROCE_IS_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
        .byte_len = responder->offset,
        .imm_data = traits & ROCE_HAS_IMMEDIATE ? packet->immediate : 0,
        .qp_num = qp->number,
        .src_qp = traits & ROCE_HAS_DETH ? packet->source_qpn : qp->path.qpn,
        .wc_flags = (traits & ROCE_HAS_IMMEDIATE ? IBV_WC_WITH_IMM : 0) |
                    (traits & ROCE_HAS_DETH ? IBV_WC_GRH : 0)};

    responder->has_receive = false;
    cq_add(qp->recv_cq, &entry, packet && packet->solicited);
}

void responder_flush(struct qp *qp)
{
    while (qp->responder.has_receive || (!qp->srq && take_recv_wqe(qp)))
        complete_receive(qp, IBV_WC_WR_FLUSH_ERR, NULL);
}

int responder_post(struct qp *qp, const struct ibv_recv_wr *wr)
{
    int error = qp->srq || qp->state == IBV_QPS_RESET
                    ? -EINVAL
                    : work_queue_post_receive(&qp->responder.receives, wr);

    if (unlikely(qp->state == IBV_QPS_ERR))
        responder_flush(qp);
    return error;
}

/* Requests. Each of these returns ACCEPTED or a syndrome. */

/* Appends bytes to the receive WQE's buffers. An error fails the queue pair. */
static unsigned fill_receive(struct qp *qp, const uint8_t *bytes, size_t length)
{
    struct responder *responder = &qp->responder;
    const struct scatter *scatter = &responder->receive.scatter;
    const bool fits =
        responder->offset + length <= RTE_MIN(scatter->length, (uint64_t)ROCE_MOST_MESSAGE);

    if (likely(fits && scatter_write(qp->engine, qp->srq ? qp->srq->pd : qp->pd, scatter,
                                     responder->offset, bytes, length))) {
        responder->offset += length;
        return ACCEPTED;
    }
    complete_receive(qp, fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR, NULL);
    qp_fail(qp);
    return fits ? NAK_OPERATION : NAK_INVALID_REQUEST;
}

static unsigned execute_send(struct qp *qp, const struct roce_packet *packet)
{
    if (!take_recv_wqe(qp))
        return SYNDROME_RNR | qp->attr.min_rnr_timer;
    if (packet->traits & ROCE_IS_FIRST)
        qp->responder.offset = 0;
    const unsigned syndrome = fill_receive(qp, packet->payload, packet->length);

    if (!syndrome && packet->traits & ROCE_IS_LAST)
        complete_receive(qp, IBV_WC_SUCCESS, packet);
    return syndrome;
}

/* Checks a request's access, and points *bytes at the memory. An empty request needs no key. */
static inline bool check_remote_access(const struct qp *qp, uint32_t key, uint64_t address,
                                       uint64_t length, unsigned access, uint8_t **bytes)
{
    *bytes = length ? mr_translate(qp->engine, qp->pd, key, address, length, access) : NULL;
    return qp->attr.qp_access_flags & access && (*bytes || !length);
}

/* Each packet checks the whole rest of the range, so a write that is too long changes nothing. */
static unsigned execute_write(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    uint8_t *bytes;

    if (packet->traits & ROCE_IS_FIRST) {
        responder->offset = 0;
        responder->address = packet->address;
        responder->key = packet->key;
        responder->dma_length = packet->dma_length;
    }
    const uint64_t left = responder->dma_length - responder->offset;

    if (unlikely(packet->traits & ROCE_IS_LAST ? packet->length != left : packet->length >= left))
        return NAK_INVALID_REQUEST;
    if (unlikely(!check_remote_access(qp, responder->key, responder->address + responder->offset,
                                      left, IBV_ACCESS_REMOTE_WRITE, &bytes)))
        return NAK_ACCESS;
    if (packet->traits & ROCE_HAS_IMMEDIATE && !take_recv_wqe(qp))
        return SYNDROME_RNR | qp->attr.min_rnr_timer;
    copy_in_order(bytes, packet->payload, packet->length);
    responder->offset += packet->length;
    qp->engine->one_sided++;
    if (packet->traits & ROCE_HAS_IMMEDIATE)
        complete_receive(qp, IBV_WC_SUCCESS, packet);
    return ACCEPTED;
}

/*
 * Queues the response to a read or an atomic. A duplicate request means that the requester is
 * retransmitting, and that the later requests will come again too, so their responses are dropped.
 */
static void queue_reply(struct qp *qp, struct rd_atomic_reply reply)
{
    struct responder *responder = &qp->responder;

    for (const struct rd_atomic_reply *last; responder->replies_queued != responder->replies_sent;
         responder->replies_queued--) {
        last = &responder->replies[(responder->replies_queued - 1) % REPLY_CAPACITY];
        if (last->psn + psns_for(qp, last->length) <= reply.psn)
            break;
    }
    responder->replies_sent +=
        responder->replies_queued - responder->replies_sent == REPLY_CAPACITY;
    responder->replies[responder->replies_queued++ % REPLY_CAPACITY] = reply;
    qp->engine->one_sided++;
    engine_ring_doorbell(qp);
}

static unsigned execute_read(struct qp *qp, const struct roce_packet *packet, uint64_t psn)
{
    uint8_t *bytes;

    if (packet->length || packet->dma_length > ROCE_MOST_MESSAGE)
        return NAK_INVALID_REQUEST;
    if (!check_remote_access(qp, packet->key, packet->address, packet->dma_length,
                             IBV_ACCESS_REMOTE_READ, &bytes))
        return NAK_ACCESS;
    queue_reply(qp, (struct rd_atomic_reply){psn, packet->address, packet->key, packet->dma_length,
                                             .msn = qp->responder.msn +
                                                    (psn == qp->responder.expected_psn)});
    return ACCEPTED;
}

static unsigned execute_atomic(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    uint64_t original = packet->compare;
    uint8_t *word;

    if (packet->length || packet->address % sizeof original)
        return NAK_INVALID_REQUEST;
    if (!check_remote_access(qp, packet->key, packet->address, sizeof original,
                             IBV_ACCESS_REMOTE_ATOMIC, &word))
        return NAK_ACCESS;
    if ((uintptr_t)word % sizeof original)
        return NAK_INVALID_REQUEST;
    if (packet->opcode == ROCE_COMPARE_SWAP)
        atomic_compare_exchange_strong((_Atomic uint64_t *)word, &original, packet->operand);
    else
        original = atomic_fetch_add((_Atomic uint64_t *)word, packet->operand);
    queue_reply(qp, responder->saved_atomics[responder->atomics++ % ROCE_MOST_READS] =
                        (struct rd_atomic_reply){responder->expected_psn, original,
                                                 .msn = responder->msn + 1, .is_atomic = true});
    return ACCEPTED;
}

/* Executes the request packet that has the expected PSN. */
static unsigned execute_in_order(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    const unsigned traits = packet->traits, kind = traits & (ROCE_IS_SEND | ROCE_IS_WRITE);

    if (unlikely(!traits || traits & ROCE_HAS_IETH ||
                 responder->message_kind != (traits & ROCE_IS_FIRST ? 0 : kind) ||
                 (traits & ROCE_IS_LAST ? packet->length > qp->mtu : packet->length != qp->mtu)))
        return NAK_INVALID_REQUEST;
    const unsigned syndrome = traits & ROCE_IS_WRITE  ? execute_write(qp, packet)
                              : traits & ROCE_IS_SEND ? execute_send(qp, packet)
                              : traits & ROCE_IS_READ
                                  ? execute_read(qp, packet, responder->expected_psn)
                                  : execute_atomic(qp, packet);

    if (unlikely(syndrome))
        return syndrome;
    responder->message_kind = traits & ROCE_IS_LAST ? 0 : kind;
    responder->expected_psn += traits & ROCE_IS_READ ? psns_for(qp, packet->dma_length) : 1;
    responder->msn += !responder->message_kind;
    if (unlikely(!responder->has_received) && qp->state == IBV_QPS_RTR)
        qp_raise(qp, IBV_EVENT_COMM_EST, 0);
    responder->has_received = true;
    return ACCEPTED;
}

/* RC. */

/* Queues an ACK or a NAK, in place of any that is waiting. */
static void queue_ack(struct qp *qp, unsigned syndrome)
{
    qp->responder.ack_syndrome = syndrome;
    qp->responder.ack_pending = true;
    engine_ring_doorbell(qp);
}

/* Queues a NAK. Any but an RNR or sequence NAK also fails the queue pair. */
static void queue_nak(struct qp *qp, unsigned syndrome)
{
    queue_ack(qp, syndrome);
    qp->responder.has_sent_nak = true;
    qp->responder.last_out_of_order_psn = qp->responder.expected_psn;
    if (syndrome <= NAK_SEQUENCE || qp->state == IBV_QPS_ERR)
        return;
    qp_raise(qp, syndrome == NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR, 0);
    qp_fail(qp);
}

/*
 * Handles a retransmitted request. A read is executed again, an atomic gets its saved response, and
 * a send or write is only acknowledged. The message that is being received is not touched.
 */
static void handle_duplicate(struct qp *qp, const struct roce_packet *packet, uint64_t psn)
{
    struct responder *responder = &qp->responder;

    if (packet->traits & ROCE_IS_READ) {
        qp->counters.drops += psn + psns_for(qp, packet->dma_length) > responder->expected_psn ||
                              execute_read(qp, packet, psn);
    } else if (packet->traits & ROCE_HAS_ATOMIC) {
        for (const struct rd_atomic_reply *saved = responder->saved_atomics;
             saved < responder->saved_atomics + ROCE_MOST_READS; saved++) {
            if (saved->is_atomic && saved->psn == psn)
                queue_reply(qp, *saved);
        }
    } else if (!responder->ack_pending) {
        queue_ack(qp, ACK_WITHOUT_CREDITS);
    }
}

/*
 * Handles an RC request. A gap in the PSNs gets one NAK, and another only if the requester
 * retransmits without filling it.
 */
static void handle_rc_request(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    const int32_t ahead = index_distance(packet->psn, responder->expected_psn, 24);

    if (unlikely(ahead < 0)) {
        handle_duplicate(qp, packet, responder->expected_psn + ahead);
    } else if (unlikely(ahead > 0)) {
        if (!responder->has_sent_nak ||
            index_distance(packet->psn, responder->last_out_of_order_psn, 24) <= 0)
            queue_nak(qp, NAK_SEQUENCE);
        responder->last_out_of_order_psn = packet->psn;
        qp->counters.drops++;
    } else {
        const unsigned syndrome = execute_in_order(qp, packet);

        responder->ack_pending &=
            !responder->has_sent_nak && !(packet->traits & (ROCE_IS_READ | ROCE_HAS_ATOMIC));
        responder->has_sent_nak = false;
        if (unlikely(syndrome))
            queue_nak(qp, syndrome);
        else if (packet->wants_ack && packet->traits & (ROCE_IS_SEND | ROCE_IS_WRITE))
            queue_ack(qp, ACK_WITHOUT_CREDITS);
    }
}

/* UC drops a message that has a gap, and keeps its receive WQE for the next message. */
static void handle_uc_request(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    const int32_t ahead = index_distance(packet->psn, responder->expected_psn, 24);

    responder->expected_psn += ahead;
    if (ahead || packet->traits & ROCE_IS_FIRST)
        responder->message_kind = 0;
    if (execute_in_order(qp, packet)) {
        responder->message_kind = 0;
        qp->counters.drops++;
    }
}

static void handle_ud_request(struct qp *qp, const struct roce_packet *packet)
{
    uint8_t grh[GRH_BYTES] = {0};

    qp->engine->port.bad_qkeys += packet->traits && packet->qkey != qp->attr.qkey;
    if (!packet->traits || packet->qkey != qp->attr.qkey || !take_recv_wqe(qp)) {
        qp->counters.drops++;
        return;
    }
    qp->responder.offset = 0;
    /* Anyone can send a datagram, so one that is too long must not fail the queue pair. */
    if (GRH_BYTES + packet->length > qp->responder.receive.scatter.length) {
        complete_receive(qp, IBV_WC_LOC_LEN_ERR, NULL);
        return;
    }
    memcpy(grh + GRH_BYTES - ROCE_IP_BYTES, packet->ip, ROCE_IP_BYTES);
    if (!fill_receive(qp, grh, sizeof grh) && !fill_receive(qp, packet->payload, packet->length))
        complete_receive(qp, IBV_WC_SUCCESS, packet);
}

void responder_input(struct qp *qp, const struct roce_packet *packet)
{
    (qp->box.type == IBV_QPT_RC   ? handle_rc_request
     : qp->box.type == IBV_QPT_UC ? handle_uc_request
                                  : handle_ud_request)(qp, packet);
}

/* Sending responses. Those to reads and atomics go in order, and an ACK or NAK goes after them. */

static enum sending send_response(struct qp *qp, struct roce_packet *packet, const uint8_t *bytes)
{
    uint8_t *payload = packet_begin(qp, &qp->path, packet);

    if (!payload)
        return NO_ROOM;
    if (bytes)
        copy_long(payload, bytes, packet->length);
    qp->counters.tx_acks++;
    packet_send(qp, &qp->path, packet, payload);
    return SENT_ONE;
}

static enum sending send_reply(struct qp *qp, struct rd_atomic_reply *reply)
{
    const bool is_last = reply->length <= qp->mtu;
    struct roce_packet packet = {
        .opcode = reply->is_atomic ? ROCE_ATOMIC_ACKNOWLEDGE
                                   : ROCE_READ_RESPONSE_FIRST +
                                         (is_last ? 3 - reply->has_begun : reply->has_begun),
        .syndrome = ACK_WITHOUT_CREDITS,
        .psn = reply->psn,
        .msn = reply->msn,
        .operand = reply->address,
        .length = RTE_MIN(reply->length, qp->mtu)};
    uint8_t *bytes = NULL;

    if (packet.length &&
        unlikely(!check_remote_access(qp, reply->key, reply->address, packet.length,
                                      IBV_ACCESS_REMOTE_READ, &bytes))) {
        qp->responder.expected_psn = reply->psn; /* the region was deregistered during the read */
        qp->responder.replies_sent = qp->responder.replies_queued;
        queue_nak(qp, NAK_ACCESS);
        return NO_ROOM;
    }
    if (send_response(qp, &packet, bytes) == NO_ROOM)
        return NO_ROOM;
    reply->psn++;
    reply->address += packet.length;
    reply->length -= packet.length;
    reply->has_begun = true;
    qp->responder.replies_sent += is_last;
    return SENT_ONE;
}

enum sending responder_send(struct qp *qp)
{
    struct responder *responder = &qp->responder;

    if (responder->replies_sent != responder->replies_queued)
        return send_reply(qp, &responder->replies[responder->replies_sent % REPLY_CAPACITY]);
    if (!responder->ack_pending)
        return NOTHING_TO_SEND;
    struct roce_packet packet = {.opcode = ROCE_ACKNOWLEDGE,
                                 .syndrome = responder->ack_syndrome,
                                 .psn = responder->expected_psn -
                                        (responder->ack_syndrome == ACK_WITHOUT_CREDITS),
                                 .msn = responder->msn};

    responder->ack_pending = send_response(qp, &packet, NULL) == NO_ROOM;
    return responder->ack_pending ? NO_ROOM : SENT_ONE;
}
