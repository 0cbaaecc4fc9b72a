/* A queue pair's receiving side: applying requests in their order, and on RC answering them. */
#include <errno.h>
#include <stdatomic.h>

#include "core/base/copy.h"
#include "verbs/roce/engine.h"

enum {
    GRH_BYTES = 40, /* for IPv4, its header is the second half */
    ACCEPTED = 0,   /* in place of a syndrome */
};

/* Receives. */

static bool take_receive(struct qp *qp)
{
    struct responder *responder = &qp->responder;
    struct srq *srq = qp->srq;
    struct work_queue *queue = srq ? &srq->receives : &responder->receives;

    if (responder->has_receive || queue->done == queue->posted)
        return responder->has_receive;
    const struct receive *next = work_at(queue, queue->done++);

    memcpy(&responder->receive, next,
           offsetof(struct receive, scatter.sges) + next->scatter.count * sizeof(struct ibv_sge));
    if (srq && queue->posted - queue->done < srq->limit) {
        srq->limit = 0;
        engine_raise(qp->engine, &srq->resource,
                     (struct roce_event){IBV_EVENT_SRQ_LIMIT_REACHED, .number = srq->resource.id,
                                         .cookie = srq->cookie});
    }
    return responder->has_receive = true;
}

/* `packet` is the message's last, or NULL after an error. */
static void complete(struct qp *qp, enum ibv_wc_status status, const struct roce_packet *packet)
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
    while (qp->responder.has_receive || (!qp->srq && take_receive(qp)))
        complete(qp, IBV_WC_WR_FLUSH_ERR, NULL);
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
    complete(qp, fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR, NULL);
    qp_fail(qp);
    return fits ? NAK_OPERATION : NAK_INVALID_REQUEST;
}

static unsigned take_send(struct qp *qp, const struct roce_packet *packet)
{
    if (!take_receive(qp))
        return SYNDROME_RNR | qp->attr.min_rnr_timer;
    if (packet->traits & ROCE_IS_FIRST)
        qp->responder.offset = 0;
    const unsigned syndrome = fill_receive(qp, packet->payload, packet->length);

    if (!syndrome && packet->traits & ROCE_IS_LAST)
        complete(qp, IBV_WC_SUCCESS, packet);
    return syndrome;
}

/* A request for no bytes needs no key. */
static inline bool may_reach(const struct qp *qp, uint32_t key, uint64_t address, uint64_t length,
                             unsigned access, uint8_t **bytes)
{
    *bytes = length ? mr_reach(qp->engine, qp->pd, key, address, length, access) : NULL;
    return qp->attr.qp_access_flags & access && (*bytes || !length);
}

/* All that remains is checked, so a write that would fail at its end changes nothing. */
static unsigned take_write(struct qp *qp, const struct roce_packet *packet)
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
    if (unlikely(!may_reach(qp, responder->key, responder->address + responder->offset, left,
                            IBV_ACCESS_REMOTE_WRITE, &bytes)))
        return NAK_ACCESS;
    if (packet->traits & ROCE_HAS_IMMEDIATE && !take_receive(qp))
        return SYNDROME_RNR | qp->attr.min_rnr_timer;
    copy_in_order(bytes, packet->payload, packet->length);
    responder->offset += packet->length;
    qp->engine->one_sided++;
    if (packet->traits & ROCE_HAS_IMMEDIATE)
        complete(qp, IBV_WC_SUCCESS, packet);
    return ACCEPTED;
}

/* A request that comes again means that the requester has gone back: what follows it will come
 * again too. */
static void owe_reply(struct qp *qp, struct reply reply)
{
    struct responder *responder = &qp->responder;

    for (const struct reply *last; responder->replies_owed != responder->replies_sent;
         responder->replies_owed--) {
        last = &responder->replies[(responder->replies_owed - 1) % REPLY_ROOM];
        if (last->psn + psns_for(qp, last->length) <= reply.psn)
            break;
    }
    responder->replies_sent += responder->replies_owed - responder->replies_sent == REPLY_ROOM;
    responder->replies[responder->replies_owed++ % REPLY_ROOM] = reply;
    qp->engine->one_sided++;
    engine_ring(qp);
}

static unsigned take_read(struct qp *qp, const struct roce_packet *packet, uint64_t psn)
{
    uint8_t *bytes;

    if (packet->length || packet->dma_length > ROCE_MOST_MESSAGE)
        return NAK_INVALID_REQUEST;
    if (!may_reach(qp, packet->key, packet->address, packet->dma_length, IBV_ACCESS_REMOTE_READ,
                   &bytes))
        return NAK_ACCESS;
    owe_reply(qp, (struct reply){psn, packet->address, packet->key, packet->dma_length,
                                 .msn = qp->responder.msn + (psn == qp->responder.expected)});
    return ACCEPTED;
}

static unsigned take_atomic(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    uint64_t original = packet->compare;
    uint8_t *word;

    if (packet->length || packet->address % sizeof original)
        return NAK_INVALID_REQUEST;
    if (!may_reach(qp, packet->key, packet->address, sizeof original, IBV_ACCESS_REMOTE_ATOMIC,
                   &word))
        return NAK_ACCESS;
    if ((uintptr_t)word % sizeof original)
        return NAK_INVALID_REQUEST;
    if (packet->opcode == ROCE_COMPARE_SWAP)
        atomic_compare_exchange_strong((_Atomic uint64_t *)word, &original, packet->operand);
    else
        original = atomic_fetch_add((_Atomic uint64_t *)word, packet->operand);
    owe_reply(qp, responder->saved[responder->atomics++ % ROCE_MOST_READS] = (struct reply){
                      responder->expected, original, .msn = responder->msn + 1, .is_atomic = true});
    return ACCEPTED;
}

static unsigned take_in_order(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    const unsigned traits = packet->traits, kind = traits & (ROCE_IS_SEND | ROCE_IS_WRITE);

    if (unlikely(!traits || traits & ROCE_HAS_IETH ||
                 responder->coming != (traits & ROCE_IS_FIRST ? 0 : kind) ||
                 (traits & ROCE_IS_LAST ? packet->length > qp->mtu : packet->length != qp->mtu)))
        return NAK_INVALID_REQUEST;
    const unsigned syndrome = traits & ROCE_IS_WRITE  ? take_write(qp, packet)
                              : traits & ROCE_IS_SEND ? take_send(qp, packet)
                              : traits & ROCE_IS_READ ? take_read(qp, packet, responder->expected)
                                                      : take_atomic(qp, packet);

    if (unlikely(syndrome))
        return syndrome;
    responder->coming = traits & ROCE_IS_LAST ? 0 : kind;
    responder->expected += traits & ROCE_IS_READ ? psns_for(qp, packet->dma_length) : 1;
    responder->msn += !responder->coming;
    if (unlikely(!responder->has_heard) && qp->state == IBV_QPS_RTR)
        qp_raise(qp, IBV_EVENT_COMM_EST, 0);
    responder->has_heard = true;
    return ACCEPTED;
}

/* RC. */

static void owe_answer(struct qp *qp, unsigned syndrome)
{
    qp->responder.answer = syndrome;
    qp->responder.owes_answer = true;
    engine_ring(qp);
}

static void refuse(struct qp *qp, unsigned syndrome)
{
    owe_answer(qp, syndrome);
    qp->responder.has_refused = true;
    qp->responder.last_stray = qp->responder.expected;
    if (syndrome <= NAK_SEQUENCE || qp->state == IBV_QPS_ERR)
        return;
    qp_raise(qp, syndrome == NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR, 0);
    qp_fail(qp);
}

/* It touches nothing of the message that is coming, and nothing is applied twice. */
static void take_duplicate(struct qp *qp, const struct roce_packet *packet, uint64_t psn)
{
    struct responder *responder = &qp->responder;

    if (packet->traits & ROCE_IS_READ) {
        qp->counters.drops += psn + psns_for(qp, packet->dma_length) > responder->expected ||
                              take_read(qp, packet, psn);
    } else if (packet->traits & ROCE_HAS_ATOMIC) {
        for (const struct reply *saved = responder->saved;
             saved < responder->saved + ROCE_MOST_READS; saved++) {
            if (saved->is_atomic && saved->psn == psn)
                owe_reply(qp, *saved);
        }
    } else if (!responder->owes_answer) {
        owe_answer(qp, ACK_WITHOUT_CREDITS);
    }
}

/* A gap is reported once, and again if the PSNs go back without filling it. */
static void take_reliable(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    const int32_t ahead = index_distance(packet->psn, responder->expected, 24);

    if (unlikely(ahead < 0)) {
        take_duplicate(qp, packet, responder->expected + ahead);
    } else if (unlikely(ahead > 0)) {
        if (!responder->has_refused || index_distance(packet->psn, responder->last_stray, 24) <= 0)
            refuse(qp, NAK_SEQUENCE);
        responder->last_stray = packet->psn;
        qp->counters.drops++;
    } else {
        const unsigned syndrome = take_in_order(qp, packet);

        responder->owes_answer &=
            !responder->has_refused && !(packet->traits & (ROCE_IS_READ | ROCE_HAS_ATOMIC));
        responder->has_refused = false;
        if (unlikely(syndrome))
            refuse(qp, syndrome);
        else if (packet->wants_ack && packet->traits & (ROCE_IS_SEND | ROCE_IS_WRITE))
            owe_answer(qp, ACK_WITHOUT_CREDITS);
    }
}

/* UC loses the message that has a gap, and keeps its receive for the next. */
static void take_unreliable(struct qp *qp, const struct roce_packet *packet)
{
    struct responder *responder = &qp->responder;
    const int32_t ahead = index_distance(packet->psn, responder->expected, 24);

    responder->expected += ahead;
    if (ahead || packet->traits & ROCE_IS_FIRST)
        responder->coming = 0;
    if (take_in_order(qp, packet)) {
        responder->coming = 0;
        qp->counters.drops++;
    }
}

static void take_datagram(struct qp *qp, const struct roce_packet *packet)
{
    uint8_t grh[GRH_BYTES] = {0};

    qp->engine->port.bad_qkeys += packet->traits && packet->qkey != qp->attr.qkey;
    if (!packet->traits || packet->qkey != qp->attr.qkey || !take_receive(qp)) {
        qp->counters.drops++;
        return;
    }
    qp->responder.offset = 0;
    if (GRH_BYTES + packet->length >
        qp->responder.receive.scatter.length) { /* anyone may have sent it */
        complete(qp, IBV_WC_LOC_LEN_ERR, NULL);
        return;
    }
    memcpy(grh + GRH_BYTES - ROCE_IP_BYTES, packet->ip, ROCE_IP_BYTES);
    if (!fill_receive(qp, grh, sizeof grh) && !fill_receive(qp, packet->payload, packet->length))
        complete(qp, IBV_WC_SUCCESS, packet);
}

void responder_take(struct qp *qp, const struct roce_packet *packet)
{
    (qp->box.type == IBV_QPT_RC   ? take_reliable
     : qp->box.type == IBV_QPT_UC ? take_unreliable
                                  : take_datagram)(qp, packet);
}

/* Answering. Replies leave in their order, and an acknowledgement or a refusal after them. */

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

static enum sending send_reply(struct qp *qp, struct reply *reply)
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

    if (packet.length && unlikely(!may_reach(qp, reply->key, reply->address, packet.length,
                                             IBV_ACCESS_REMOTE_READ, &bytes))) {
        qp->responder.expected = reply->psn; /* it has been deregistered meanwhile */
        qp->responder.replies_sent = qp->responder.replies_owed;
        refuse(qp, NAK_ACCESS);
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

    if (responder->replies_sent != responder->replies_owed)
        return send_reply(qp, &responder->replies[responder->replies_sent % REPLY_ROOM]);
    if (!responder->owes_answer)
        return NOTHING_TO_SEND;
    struct roce_packet packet = {.opcode = ROCE_ACKNOWLEDGE,
                                 .syndrome = responder->answer,
                                 .psn = responder->expected -
                                        (responder->answer == ACK_WITHOUT_CREDITS),
                                 .msn = responder->msn};

    responder->owes_answer = send_response(qp, &packet, NULL) == NO_ROOM;
    return responder->owes_answer ? NO_ROOM : SENT_ONE;
}
