/* Creating and destroying a queue pair, and its state machine. */
#include <errno.h>

#include "core/base/error.h"
#include "verbs/roce/engine.h"

enum {
    FIRST_QP = 2, /* the specification reserves QP0 and QP1 */
    FINAL_ACKS = 3,
};

int qp_open(struct engine *engine, struct qp *qp)
{
    struct ibv_qp_cap *cap = &qp->box.cap;
    uint32_t index = 0;

    if (qp->box.type != IBV_QPT_RC && qp->box.type != IBV_QPT_UC && qp->box.type != IBV_QPT_UD)
        return fail(EOPNOTSUPP, "a queue pair is RC, UC or UD");
    for (int tried = 0; (index = engine->last_qp++ % ROCE_QPS) < FIRST_QP || engine->qps[index];
         tried++) {
        if (tried == ROCE_QPS)
            return fail(ENOMEM, "a process can have %d queue pairs", ROCE_QPS - FIRST_QP);
    }
    int error = work_queue_open(&qp->requester.sends, cap->max_send_wr, cap->max_send_sge,
                                offsetof(struct send_wqe, scatter.sges), cap->max_inline_data);

    if (!error && !qp->srq)
        error = work_queue_open(&qp->responder.receives, cap->max_recv_wr, cap->max_recv_sge,
                                offsetof(struct recv_wqe, scatter.sges), 0);
    if (error) {
        free(qp->requester.sends.wqes);
        return error;
    }
    /* Like a NIC, report all the inline space that a WQE has. Some programs depend on that. */
    cap->max_inline_data =
        RTE_MAX(cap->max_inline_data, cap->max_send_sge * sizeof(struct ibv_sge));
    qp->engine = engine;
    qp->number = engine->window << ROCE_QPN_SHIFT | index;
    qp->due = NEVER;
    engine->qps[index] = qp;
    qp->pd->users++;
    qp->send_cq->users++;
    qp->recv_cq->users++;
    if (qp->srq)
        qp->srq->users++;
    return 0;
}

/*
 * Repeats the last ACK before the queue pair goes away. If that ACK was lost, the remote side would
 * otherwise retransmit to a queue pair that no longer responds.
 */
static void send_final_acks(struct qp *qp)
{
    for (int i = 0; qp->may_lose && qp->box.type == IBV_QPT_RC && qp->responder.has_received &&
                    qp->state != IBV_QPS_ERR && i < FINAL_ACKS;
         i++) {
        qp->responder.replies_sent = qp->responder.replies_queued;
        qp->responder.ack_syndrome = ACK_WITHOUT_CREDITS;
        qp->responder.ack_pending = true;
        responder_send(qp);
    }
}

static void reset_qp(struct qp *qp)
{
    struct work_queue sends = qp->requester.sends, receives = qp->responder.receives;

    send_final_acks(qp);
    sends.done = sends.posted;
    receives.done = receives.posted;
    qp->requester = (struct requester){.sends = sends, .next = sends.posted};
    qp->responder = (struct responder){.receives = receives};
    qp->attr = (struct ibv_qp_attr){0};
    qp_set_timer(qp, NEVER);
    cq_forget_qp(qp->send_cq, qp->number);
    cq_forget_qp(qp->recv_cq, qp->number);
}

void qp_close(struct qp *qp)
{
    reset_qp(qp);
    engine_forget_events(qp->engine, qp->box.cookie);
    qp->engine->qps[qp->number % ROCE_QPS] = NULL;
    qp->pd->users--;
    qp->send_cq->users--;
    qp->recv_cq->users--;
    if (qp->srq)
        qp->srq->users--;
    free(qp->requester.sends.wqes);
    free(qp->responder.receives.wqes);
}

void qp_raise(struct qp *qp, uint32_t type, uint32_t syndrome)
{
    engine_raise(qp->engine, &qp->resource,
                 (struct roce_event){type, syndrome, qp->number, qp->box.cookie});
}

void qp_fail(struct qp *qp)
{
    const bool is_new_error = qp->state != IBV_QPS_ERR;

    qp->state = IBV_QPS_ERR;
    requester_flush(qp);
    responder_flush(qp);
    if (is_new_error && qp->srq)
        qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED, 0);
}

/*
 * The state machine. Each transition needs some attributes and allows others. Of those, a queue
 * pair takes only the ones that apply to its type.
 */

#define FOR_ALL                                                                                    \
    (IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN |           \
     IBV_QP_EN_SQD_ASYNC_NOTIFY)
#define FOR_UD (FOR_ALL | IBV_QP_QKEY)
#define FOR_UC                                                                                     \
    (FOR_ALL | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RETRYING (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define RESPONDING (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define FOR_RC (FOR_UC | RETRYING | RESPONDING)
#define IDENTITY (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS)
#define WHILE_READY (IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)
#define ANY_STATE IBV_QPS_UNKNOWN

static const struct transition {
    enum ibv_qp_state from;
    enum ibv_qp_state to;
    enum roce_opcode opcode;
    unsigned needs;
    unsigned allows;
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, ROCE_RST2INIT_QP, IDENTITY, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, ROCE_INIT2INIT_QP, 0, IDENTITY},
    {IBV_QPS_INIT, IBV_QPS_RTR, ROCE_INIT2RTR_QP,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | RESPONDING,
     IDENTITY & ~IBV_QP_PORT},
    {IBV_QPS_RTR, IBV_QPS_RTS, ROCE_RTR2RTS_QP, IBV_QP_SQ_PSN | RETRYING, WHILE_READY},
    {IBV_QPS_RTS, IBV_QPS_RTS, ROCE_RTS2RTS_QP, 0, WHILE_READY},
    {IBV_QPS_RTS, IBV_QPS_SQD, ROCE_RTS2SQD_QP, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_SQD, ROCE_SQD2SQD_QP, 0, IDENTITY | IBV_QP_AV | RETRYING | RESPONDING},
    {IBV_QPS_SQD, IBV_QPS_RTS, ROCE_SQD2RTS_QP, 0, WHILE_READY},
    {IBV_QPS_SQE, IBV_QPS_RTS, ROCE_SQERR2RTS_QP, 0, WHILE_READY},
    {ANY_STATE, IBV_QPS_RESET, ROCE_2RST_QP, 0, 0},
    {ANY_STATE, IBV_QPS_ERR, ROCE_2ERR_QP, 0, 0},
};

static const struct transition *find_transition(enum ibv_qp_state from, enum ibv_qp_state to)
{
    for (const struct transition *one = transitions; one < transitions + RTE_DIM(transitions);
         one++) {
        if (one->to == to && (one->from == from || one->from == ANY_STATE))
            return one;
    }
    return NULL;
}

enum roce_opcode qp_transition(enum ibv_qp_state from, enum ibv_qp_state to)
{
    return find_transition(from, to) ? find_transition(from, to)->opcode : 0;
}

/* F(the attribute's bit in a mask, its field, its largest value) */
#define ATTRIBUTES(F)                                                                              \
    F(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify, UINT8_MAX)                                  \
    F(IBV_QP_ACCESS_FLAGS, qp_access_flags, UINT32_MAX)                                            \
    F(IBV_QP_PKEY_INDEX, pkey_index, 0)                                                            \
    F(IBV_QP_PORT, port_num, 1)                                                                    \
    F(IBV_QP_QKEY, qkey, UINT32_MAX)                                                               \
    F(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_4096)                                                     \
    F(IBV_QP_TIMEOUT, timeout, 31)                                                                 \
    F(IBV_QP_RETRY_CNT, retry_cnt, 7)                                                              \
    F(IBV_QP_RNR_RETRY, rnr_retry, 7)                                                              \
    F(IBV_QP_RQ_PSN, rq_psn, UINT32_MAX)                                                           \
    F(IBV_QP_SQ_PSN, sq_psn, UINT32_MAX)                                                           \
    F(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, ROCE_MOST_READS)                                     \
    F(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, ROCE_MOST_READS)                              \
    F(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 31)                                                     \
    F(IBV_QP_DEST_QPN, dest_qp_num, ROCE_24_BITS)

static int check_attribute(const char *name, uint64_t value, uint64_t most, int error)
{
    return error || value <= most
               ? error
               : fail(EINVAL, "%s is %lu, but can be at most %lu", name, value, most);
}

static int copy_attributes(struct ibv_qp_attr *updated, const struct ibv_qp_attr *attr,
                           unsigned mask)
{
    int error = 0;

#define COPY(bit, field, most)                                                                     \
    error =                                                                                        \
        mask & (bit) ? check_attribute(#field, updated->field = attr->field, most, error) : error;
    ATTRIBUTES(COPY)
    if (mask & IBV_QP_AV)
        updated->ah_attr = attr->ah_attr;
    if (!error &&
        ((mask & IBV_QP_PORT && !attr->port_num) || (mask & IBV_QP_PATH_MTU && !attr->path_mtu)))
        error = fail(EINVAL, "port_num and path_mtu count from 1");
    return error;
}

static void enter_qp_state(struct qp *qp, enum ibv_qp_state to)
{
    const enum ibv_qp_state from = qp->state;

    if (to == IBV_QPS_RESET)
        reset_qp(qp);
    if (to == IBV_QPS_ERR) {
        send_final_acks(qp);
        qp_fail(qp);
    }
    qp->state = to;
    if (to == IBV_QPS_RTR) {
        qp->mtu = mtu_bytes(qp->box.type == IBV_QPT_UD ? qp->engine->port.mtu : qp->attr.path_mtu);
        qp->responder.expected_psn = qp->attr.rq_psn & ROCE_24_BITS;
    }
    if (from == IBV_QPS_RTR && to == IBV_QPS_RTS)
        requester_start(qp, qp->attr.sq_psn);
    if (from != to)
        qp->requester.is_draining = to == IBV_QPS_SQD;
    if (to == IBV_QPS_RTS || to == IBV_QPS_SQD)
        engine_ring_doorbell(qp);
}

int qp_modify(struct qp *qp, enum ibv_qp_state to, const struct ibv_qp_attr *attr, unsigned mask)
{
    const struct transition *transition = find_transition(qp->state, to);
    const unsigned own = qp->box.type == IBV_QPT_RC   ? FOR_RC
                         : qp->box.type == IBV_QPT_UC ? FOR_UC
                                                      : FOR_UD;
    struct ibv_qp_attr updated = qp->attr;
    struct qp_path path = qp->path;

    if (!transition)
        return fail(EINVAL, "a queue pair cannot go from state %d to %d", qp->state, to);
    if (transition->needs & own & ~mask)
        return fail(EINVAL, "that transition also needs the attributes %#x",
                    transition->needs & own & ~mask);
    if (mask & ~((transition->needs | transition->allows | IBV_QP_STATE) & own))
        return fail(EINVAL, "that transition does not take the attributes %#x",
                    mask & ~((transition->needs | transition->allows | IBV_QP_STATE) & own));
    int error = copy_attributes(&updated, attr, mask);

    if (error ||
        (mask & IBV_QP_AV && (error = engine_find_path(qp->engine, &attr->ah_attr, &path))))
        return error;
    const bool is_remote = mask & IBV_QP_AV && !engine_is_local(qp->engine, path.to);

    if (is_remote && updated.path_mtu > qp->engine->port.mtu)
        return fail(EINVAL, "the path's MTU is more than the port's %u bytes",
                    mtu_bytes(qp->engine->port.mtu));
    /* Any host may send to a UD queue pair, even if this side never names another host. */
    if (qp->box.type == IBV_QPT_UD && to == IBV_QPS_RTR &&
        !address_is_loopback(qp->engine->port.gids[0].address) &&
        (error = qp->engine->ops->listen(qp->engine->owner, true)))
        return error;
    path.qpn = updated.dest_qp_num;
    qp->attr = updated;
    qp->path = path;
    if (mask & IBV_QP_AV)
        qp->may_lose = is_remote || qp->engine->loses_locally;
    enter_qp_state(qp, to);
    return 0;
}

void qp_query(const struct qp *qp, struct ibv_qp_attr *attr)
{
    *attr = qp->attr;
    attr->qp_state = attr->cur_qp_state = qp->state;
    attr->cap = qp->box.cap;
    attr->sq_draining = qp->requester.is_draining;
    attr->sq_psn = qp->requester.highest & ROCE_24_BITS;
    attr->rq_psn = qp->responder.expected_psn & ROCE_24_BITS;
}
