/*
 * The requester: a queue pair's sending side. It cuts work requests into packets, and on RC it
 * retransmits what is lost. Four PSNs divide the send queue:
 *
 *   | acknowledged | in flight | to retransmit | never sent |
 *                  ^ acked     ^ sent          ^ highest    ^ assigned
 *
 * Retransmission is go-back-N: retransmit_unacked() moves `sent` back to `acked`, and
 * requester_send() goes on from there. Three functions decide to retransmit:
 *
 *   requester_timer_expired()  at an ACK timeout, a tail loss probe, or the end of an RNR delay
 *   handle_nak()               at a NAK for a PSN sequence error
 *   acknowledge_up_to()        at a response which shows that a read's or atomic's was lost
 */
#include <errno.h>

#include "verbs/roce/engine.h"

enum {
    FIFO_CWND = 1024, /* on a lossless path; more than a FIFO holds, so the FIFO is the limit */
    LOSSY_CWND = 128, /* the first and largest window on a path that may lose packets */
    LEAST_CWND = 16,
    ACK_EVERY = LEAST_CWND / 2,
    READ_PACKETS = 64, /* the most that one read request asks for, since responses have no window */
    RNR_FOR_EVER = 7,
};

/*
 * The shortest ACK timeout. A process can be kept off its CPU for longer than the timeouts of
 * programs that were tuned for a NIC.
 */
#define LEAST_TIMEOUT (64 * MILLISECOND)

/*
 * The delay before the first tail loss probe. The responder sees no gap when a burst's last packet
 * is lost, and so sends no NAK. A probe retransmits early, and does not count as a retry.
 */
#define FIRST_TAIL_PROBE MILLISECOND

static inline struct send_wqe *send_at(const struct qp *qp, uint32_t count)
{
    return wqe_at(&qp->requester.sends, count);
}

static inline bool is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool is_read_or_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

/* Completing. */

/* Retires the oldest WQE, with a completion if it is signalled or has failed. */
static void complete_send(struct qp *qp, enum ibv_wc_status status)
{
    static const enum ibv_wc_opcode opcodes[] = {[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
                                                 [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
                                                 [IBV_WR_SEND] = IBV_WC_SEND,
                                                 [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
                                                 [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
                                                 [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
                                                 [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD};
    const struct send_wqe *send = send_at(qp, qp->requester.sends.done++);

    if (status || send->flags & IBV_SEND_SIGNALED || qp->box.signals_all)
        cq_add(qp->send_cq,
               &(struct ibv_wc){.wr_id = send->id,
                                .status = status,
                                .opcode = opcodes[send->opcode],
                                .byte_len = send->scatter.length,
                                .qp_num = qp->number},
               false);
}

void requester_flush(struct qp *qp)
{
    struct requester *requester = &qp->requester;

    while (requester->sends.done != requester->sends.posted)
        complete_send(qp, IBV_WC_WR_FLUSH_ERR);
    requester->next = requester->sends.posted;
    requester->acked = requester->sent = requester->assigned = requester->highest;
    requester->is_draining = false;
    qp_set_timer(qp, NEVER);
}

/* Fails the oldest WQE. On RC that fails the queue pair; on UC and UD, only its send queue. */
static void fail_oldest(struct qp *qp, enum ibv_wc_status status)
{
    complete_send(qp, status);
    if (qp->is_fpga && (status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR))
        qp_raise(qp, EVENT_FPGA_QP_ERROR,
                 status == IBV_WC_RETRY_EXC_ERR ? FPGA_RETRIES_EXPIRED : FPGA_RNR_EXPIRED);
    if (qp->box.type == IBV_QPT_RC) {
        qp_fail(qp);
        return;
    }
    qp->state = IBV_QPS_SQE;
    requester_flush(qp);
}

/* Posting. */

/* Copies the request's gather list or inline data to the WQE. False if it does not fit. */
static bool copy_wr_data(const struct qp *qp, struct send_wqe *send, const struct ibv_send_wr *wr)
{
    if (!(wr->send_flags & IBV_SEND_INLINE) || is_read_or_atomic(wr->opcode)) {
        send->flags &= ~IBV_SEND_INLINE;
        return scatter_set(&send->scatter, wr->sg_list, wr->num_sge, qp->requester.sends.sges);
    }
    send->scatter.length = 0;
    for (int i = 0; i < wr->num_sge; send->scatter.length += wr->sg_list[i++].length) {
        if (wr->sg_list[i].length > qp->box.cap.max_inline_data - send->scatter.length)
            return false;
        const void *bytes = (const void *)wr->sg_list[i].addr; // NOLINT(performance-no-int-to-ptr)

        copy_bytes((uint8_t *)send->scatter.sges + send->scatter.length, bytes,
                   wr->sg_list[i].length);
    }
    return true;
}

/* Checks the WQE's length and local keys, and returns the status that it is to complete with. */
static enum ibv_wc_status check_wqe(const struct qp *qp, const struct send_wqe *send)
{
    if (send->scatter.length > (qp->box.type == IBV_QPT_UD ? qp->mtu : ROCE_MOST_MESSAGE) ||
        (is_atomic(send->opcode) && send->scatter.length != sizeof(uint64_t)))
        return IBV_WC_LOC_LEN_ERR;
    return send->flags & IBV_SEND_INLINE ||
                   scatter_check(qp->engine, qp->pd, &send->scatter,
                                 is_read_or_atomic(send->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0)
               ? IBV_WC_SUCCESS
               : IBV_WC_LOC_PROT_ERR;
}

static bool has_opcode(const struct qp *qp, enum ibv_wr_opcode opcode)
{
    if (qp->box.type == IBV_QPT_UD)
        return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
    return (unsigned)opcode <=
           (qp->box.type == IBV_QPT_UC ? IBV_WR_SEND_WITH_IMM : IBV_WR_ATOMIC_FETCH_AND_ADD);
}

int requester_prepare(struct qp *qp, uint32_t ahead, const struct ibv_send_wr *wr,
                      const struct qp_path *path)
{
    struct requester *requester = &qp->requester;
    struct send_wqe *send = send_at(qp, requester->sends.posted + ahead);

    if (unlikely(qp->state < IBV_QPS_RTS || !has_opcode(qp, wr->opcode) ||
                 (qp->box.type == IBV_QPT_UD && (!path || wr->wr.ud.remote_qpn > ROCE_24_BITS))))
        return -EINVAL;
    if (unlikely(requester->sends.posted + ahead - requester->sends.done == requester->sends.depth))
        return -ENOMEM;
    send->flags = wr->send_flags;
    if (unlikely(!copy_wr_data(qp, send, wr)))
        return -EINVAL;
    send->id = wr->wr_id;
    send->opcode = wr->opcode;
    send->immediate = wr->imm_data;
    send->address = wr->wr.rdma.remote_addr;
    send->key = wr->wr.rdma.rkey;
    if (is_atomic(wr->opcode)) {
        send->key = wr->wr.atomic.rkey;
        send->operand = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wr->wr.atomic.swap
                                                                : wr->wr.atomic.compare_add;
        send->compare = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wr->wr.atomic.compare_add : 0;
    } else if (qp->box.type == IBV_QPT_UD) {
        send->key = wr->wr.ud.remote_qkey >> 31 ? qp->attr.qkey : wr->wr.ud.remote_qkey;
        send->path = *path;
        send->path.qpn = wr->wr.ud.remote_qpn;
    }
    return 0;
}

int requester_commit(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct send_wqe *send = send_at(qp, requester->sends.posted);

    if (unlikely(qp->state < IBV_QPS_RTS))
        return -EINVAL;
    requester->sends.posted++;
    if (unlikely(qp->state >= IBV_QPS_SQE)) {
        requester_flush(qp);
        return 0;
    }
    send->status = check_wqe(qp, send);
    send->packets = send->status ? 1 : psns_for(qp, send->scatter.length);
    send->first_psn = requester->assigned;
    requester->assigned += send->packets;
    engine_ring_doorbell(qp);
    return 0;
}

/* The retransmission timer. */

/* Starts the ACK timeout afresh. Stops the timer if nothing is in flight or the timeout is 0. */
static void restart_timer(struct qp *qp)
{
    struct requester *requester = &qp->requester;

    if (requester->acked == requester->highest || !qp->attr.timeout) {
        qp_set_timer(qp, NEVER);
        return;
    }
    requester->expires_at =
        qp->engine->now + RTE_MAX(UINT64_C(4096) << qp->attr.timeout, LEAST_TIMEOUT);
    requester->probe_interval = FIRST_TAIL_PROBE;
    qp_set_timer(qp, qp->may_lose ? qp->engine->now + FIRST_TAIL_PROBE : requester->expires_at);
}

/* Retransmits from the first unacknowledged PSN, and halves the window if the path is lossy. */
static void retransmit_unacked(struct qp *qp)
{
    struct requester *requester = &qp->requester;

    requester->sent = requester->acked;
    requester->next = requester->sends.done;
    requester->reads = 0;
    requester->is_retransmitting = true;
    if (qp->may_lose)
        requester->cwnd = RTE_MAX(requester->cwnd / 2, (uint32_t)LEAST_CWND);
    engine_ring_doorbell(qp);
}

void requester_timer_expired(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    const uint64_t now = qp->engine->now;

    if (requester->waits_for_rnr) {
        requester->waits_for_rnr = false;
        restart_timer(qp);
    } else if (now < requester->expires_at) {
        requester->probe_interval *= 2;
        qp_set_timer(qp, RTE_MIN(now + requester->probe_interval, requester->expires_at));
    } else if (requester->retries++ < qp->attr.retry_cnt) {
        restart_timer(qp);
    } else {
        fail_oldest(qp, IBV_WC_RETRY_EXC_ERR);
        return;
    }
    retransmit_unacked(qp);
    if (qp->may_lose)
        requester->cwnd = 1; /* the same burst could lose the same packet again */
}

/* Sending. */

void requester_start(struct qp *qp, uint32_t psn)
{
    struct requester *requester = &qp->requester;

    requester->acked = requester->sent = requester->highest = requester->assigned =
        psn & ROCE_24_BITS;
    requester->cwnd = qp->may_lose ? LOSSY_CWND : FIFO_CWND;
}

/* Fills in the headers of the WQE's packet at that index, and returns the PSNs that it takes. */
static inline uint32_t fill_headers(const struct qp *qp, const struct send_wqe *send,
                                    uint32_t index, struct roce_packet *packet)
{
    const uint64_t offset = (uint64_t)index * qp->mtu, left = send->scatter.length - offset;
    const bool is_last = index + 1 == send->packets;
    const bool is_write = send->opcode <= IBV_WR_RDMA_WRITE_WITH_IMM;
    const bool has_immediate =
        send->opcode == IBV_WR_RDMA_WRITE_WITH_IMM || send->opcode == IBV_WR_SEND_WITH_IMM;

    packet->psn = send->first_psn + index;
    packet->address = send->address + offset;
    packet->key = packet->qkey = send->key;
    packet->source_qpn = qp->number;
    packet->immediate = send->immediate;
    packet->operand = send->operand;
    packet->compare = send->compare;
    packet->solicited = is_last && send->flags & IBV_SEND_SOLICITED &&
                        !is_read_or_atomic(send->opcode) && send->opcode != IBV_WR_RDMA_WRITE;
    packet->wants_ack =
        qp->box.type == IBV_QPT_RC && (is_last || is_read_or_atomic(send->opcode) ||
                                       packet->psn % ACK_EVERY == 0 || qp->requester.cwnd == 1);
    packet->length = 0;
    if (is_atomic(send->opcode)) {
        packet->opcode =
            send->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? ROCE_COMPARE_SWAP : ROCE_FETCH_ADD;
        return 1;
    }
    if (send->opcode == IBV_WR_RDMA_READ) {
        const uint32_t count = RTE_MIN(READ_PACKETS - index % READ_PACKETS, send->packets - index);

        packet->opcode = ROCE_READ_REQUEST;
        packet->dma_length = RTE_MIN(left, (uint64_t)count * qp->mtu);
        return count;
    }
    packet->opcode = qp_service(qp) + (is_write ? ROCE_WRITE_FIRST : ROCE_SEND_FIRST) +
                     (is_last ? (index ? 2 : 4) + has_immediate : index > 0);
    packet->dma_length = left;
    packet->length = RTE_MIN(left, (uint64_t)qp->mtu);
    return 1;
}

/*
 * True if the WQE's next packet is held up by an RNR delay, the congestion window, state SQD, the
 * limit on outstanding reads, or a fence. A WQE with a local error waits to become the oldest.
 */
static inline bool must_wait(const struct qp *qp, const struct send_wqe *send)
{
    const struct requester *requester = &qp->requester;
    const bool is_new = requester->sent == requester->highest && requester->sent == send->first_psn;

    return requester->waits_for_rnr || requester->sent - requester->acked >= requester->cwnd ||
           (is_new && qp->state == IBV_QPS_SQD) ||
           (is_read_or_atomic(send->opcode) &&
            requester->reads >= RTE_MAX(qp->attr.max_rd_atomic, 1U)) ||
           (send->flags & IBV_SEND_FENCE && requester->sent == send->first_psn &&
            requester->reads) ||
           (send->status && requester->next != requester->sends.done);
}

/* For a requester that cannot send now. Reports the end of a drain, if nothing is in flight. */
static enum sending finish_drain(struct qp *qp)
{
    struct requester *requester = &qp->requester;

    if (unlikely(requester->is_draining) && requester->acked == requester->highest) {
        requester->is_draining = false;
        if (qp->attr.en_sqd_async_notify)
            qp_raise(qp, IBV_EVENT_SQ_DRAINED, 0);
    }
    return NOTHING_TO_SEND;
}

static inline void note_sent(struct qp *qp, const struct send_wqe *send, uint32_t psns)
{
    struct requester *requester = &qp->requester;
    const bool was_idle = requester->acked == requester->highest;

    qp->counters.retransmits += requester->sent < requester->highest;
    requester->sent += psns;
    requester->highest = RTE_MAX(requester->highest, requester->sent);
    requester->reads += is_read_or_atomic(send->opcode);
    requester->next += requester->sent == send->first_psn + send->packets;
    if (qp->box.type != IBV_QPT_RC) {
        requester->acked = requester->sent;
        if (requester->sends.done != requester->next)
            complete_send(qp, IBV_WC_SUCCESS);
    } else if (was_idle) {
        restart_timer(qp);
    }
}

enum sending requester_send(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct send_wqe *send = send_at(qp, requester->next);
    struct roce_packet packet;

    if (requester->next == requester->sends.posted || must_wait(qp, send))
        return finish_drain(qp);
    if (unlikely(send->status)) {
        fail_oldest(qp, send->status);
        return NOTHING_TO_SEND;
    }
    const struct qp_path *path = qp->box.type == IBV_QPT_UD ? &send->path : &qp->path;
    const uint32_t index = requester->sent - send->first_psn,
                   psns = fill_headers(qp, send, index, &packet);
    const uint64_t offset = (uint64_t)index * qp->mtu;
    uint8_t *payload = packet_begin(qp, path, &packet);

    if (!payload)
        return NO_ROOM;
    if (send->flags & IBV_SEND_INLINE) {
        copy_bytes(payload, (const uint8_t *)send->scatter.sges + offset, packet.length);
    } else if (unlikely(!scatter_read(qp->engine, qp->pd, &send->scatter, offset, payload,
                                      packet.length))) {
        send->status = IBV_WC_LOC_PROT_ERR; /* its region was deregistered after the post */
        return NO_ROOM;
    }
    qp->counters.tx_sends++;
    packet_send(qp, path, &packet, payload);
    note_sent(qp, send, psns);
    return SENT_ONE;
}

void requester_send_keepalive(struct qp *qp)
{
    struct roce_packet packet = {
        .opcode = ROCE_WRITE_ONLY, .wants_ack = true, .psn = qp->requester.acked - 1};
    uint8_t *payload = packet_begin(qp, &qp->path, &packet);

    if (!payload)
        return;
    qp->counters.tx_sends++;
    packet_send(qp, &qp->path, &packet, payload);
}

/* Responses. */

/*
 * Moves `acked` forward, no further than the end of the oldest WQE. Grows the window, completes the
 * WQE if it is done, and restarts the timer.
 */
static void advance_acked(struct qp *qp, uint64_t acked)
{
    struct requester *requester = &qp->requester;
    const struct send_wqe *oldest = send_at(qp, requester->sends.done);

    requester->cwnd_credit += acked - requester->acked;
    if (qp->may_lose && requester->cwnd_credit >= requester->cwnd) {
        requester->cwnd_credit = 0;
        requester->cwnd = RTE_MIN(RTE_MAX(requester->cwnd + ACK_EVERY, (uint32_t)LEAST_CWND),
                                  (uint32_t)LOSSY_CWND);
    }
    requester->acked = acked;
    requester->retries = requester->rnr_retries = 0;
    requester->is_retransmitting = requester->waits_for_rnr = false;
    if (acked == oldest->first_psn + oldest->packets)
        complete_send(qp, IBV_WC_SUCCESS);
    if (requester->sent <= acked) {
        requester->sent = acked;
        requester->next = requester->sends.done;
        requester->reads = 0;
    }
    restart_timer(qp);
    if (requester->next != requester->sends.posted || requester->is_draining)
        engine_ring_doorbell(qp);
}

/*
 * Treats every PSN before `end` as acknowledged. If a read or atomic is among them, its response
 * was lost. The function then stops there, retransmits unless it is doing so already, and returns
 * false.
 */
static bool acknowledge_up_to(struct qp *qp, uint64_t end)
{
    while (qp->requester.acked < end) {
        const struct send_wqe *oldest = send_at(qp, qp->requester.sends.done);

        if (is_read_or_atomic(oldest->opcode)) {
            if (!qp->requester.is_retransmitting)
                retransmit_unacked(qp);
            return false;
        }
        advance_acked(qp, RTE_MIN(end, oldest->first_psn + oldest->packets));
    }
    return true;
}

/*
 * Stores the data of a read response, or an atomic's original value, in the oldest WQE's buffers.
 */
static void handle_rd_atomic_response(struct qp *qp, const struct roce_packet *packet)
{
    struct requester *requester = &qp->requester;
    const struct send_wqe *send = send_at(qp, requester->sends.done);
    const uint32_t index = requester->acked - send->first_psn;
    const uint64_t offset = (uint64_t)index * qp->mtu;
    const bool has_original = packet->traits & ROCE_HAS_ORIGINAL;
    const size_t length = has_original ? sizeof packet->operand : packet->length;

    if ((has_original ? !is_atomic(send->opcode) : send->opcode != IBV_WR_RDMA_READ) ||
        length != RTE_MIN(send->scatter.length - offset, (uint64_t)qp->mtu)) {
        fail_oldest(qp, IBV_WC_BAD_RESP_ERR);
    } else if (!scatter_write(qp->engine, qp->pd, &send->scatter, offset,
                              has_original ? (const uint8_t *)&packet->operand : packet->payload,
                              length)) {
        fail_oldest(qp, IBV_WC_LOC_PROT_ERR);
    } else {
        requester->reads -=
            requester->reads && (index + 1 == send->packets || (index + 1) % READ_PACKETS == 0);
        advance_acked(qp, requester->acked + 1);
    }
}

/*
 * Decodes an RNR NAK's timer, by the specification's table: 655.36 ms for 0, and otherwise 0.01,
 * 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ms and so on.
 */
static uint64_t rnr_delay(unsigned code)
{
    return (code == 1 ? 1 : code ? (2 + code % 2) << (code / 2 - 1) : 1U << 16) * 10 * MICROSECOND;
}

/* An RNR NAK starts a delay, and a sequence NAK retransmits at once. Any other NAK is fatal. */
static void handle_nak(struct qp *qp, unsigned syndrome)
{
    struct requester *requester = &qp->requester;

    if ((syndrome & SYNDROME_KIND_BITS) == SYNDROME_RNR) {
        if (requester->waits_for_rnr)
            return;
        if (qp->attr.rnr_retry != RNR_FOR_EVER && requester->rnr_retries++ == qp->attr.rnr_retry) {
            fail_oldest(qp, IBV_WC_RNR_RETRY_EXC_ERR);
            return;
        }
        requester->retries = 0;
        requester->waits_for_rnr = true;
        qp_set_timer(qp, qp->engine->now + rnr_delay(syndrome & ~SYNDROME_NAK));
    } else if (syndrome != NAK_SEQUENCE) {
        fail_oldest(qp, syndrome == NAK_INVALID_REQUEST ? IBV_WC_REM_INV_REQ_ERR
                        : syndrome == NAK_ACCESS        ? IBV_WC_REM_ACCESS_ERR
                                                        : IBV_WC_REM_OP_ERR);
    } else if (!requester->waits_for_rnr) {
        retransmit_unacked(qp);
    }
}

void requester_input(struct qp *qp, const struct roce_packet *packet)
{
    struct requester *requester = &qp->requester;
    const int32_t ahead = index_distance(packet->psn, requester->acked, 24);
    const uint64_t psn = requester->acked + ahead;
    const unsigned syndrome = packet->syndrome & INT8_MAX;

    if (ahead < 0 || psn >= requester->highest)
        return;
    if (packet->opcode != ROCE_ACKNOWLEDGE) {
        if (acknowledge_up_to(qp, psn))
            handle_rd_atomic_response(qp, packet);
    } else if ((syndrome & SYNDROME_KIND_BITS) == SYNDROME_ACK) {
        acknowledge_up_to(qp, psn + 1);
    } else if (acknowledge_up_to(qp, psn)) {
        handle_nak(qp, syndrome);
    }
}
