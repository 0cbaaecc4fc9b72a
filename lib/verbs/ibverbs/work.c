/* Posting work and polling for its completion. Programs call these inline, through the context. */
#include "core/base/backoff.h"
#include "verbs/ibverbs/verbs.h"

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    struct device *device = device_of(qp->context);
    struct wr_builder *builder = ((struct verbs_qp *)qp)->builder;
    int error = 0;

    if (verbs_check_reentry())
        return *bad = wr, EDEADLK;
    if (builder)
        verbs_lock(&builder->lock);
    device_lock(device);
    while (wr && !(error = requester_post(OWN(qp, qp), wr, verbs_path_of(qp, wr))))
        wr = wr->next;
    device_push(device);
    device_unlock(device);
    if (builder)
        verbs_unlock(&builder->lock);
    if (error)
        *bad = wr;
    return -error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    int error = 0;

    if (verbs_check_reentry())
        return *bad = wr, EDEADLK;
    device_lock(device_of(qp->context));
    while (wr && !(error = responder_post(OWN(qp, qp), wr)))
        wr = wr->next;
    device_unlock(device_of(qp->context));
    if (error)
        *bad = wr;
    return -error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    int error = 0;

    if (verbs_check_reentry())
        return *bad = wr, EDEADLK;
    device_lock(device_of(srq->context));
    while (wr && !(error = work_queue_post_receive(&OWN(srq, srq)->receives, wr)))
        wr = wr->next;
    device_unlock(device_of(srq->context));
    if (error)
        *bad = wr;
    return -error;
}

/* Programs spin on this call as if each had a core to itself, so it yields the CPU now and then. */
static int poll_cq(struct ibv_cq *public, int most, struct ibv_wc *entries)
{
    static thread_local unsigned empty_polls;
    static thread_local _Atomic uint8_t crowded;
    struct device *device = device_of(public->context);
    struct cq *cq = OWN(cq, public);

    if (verbs_check_reentry())
        return -EDEADLK;
    device_lock(device);
    if (cq->consumed == cq->produced)
        device_poll(device);
    const int count = cq_take(cq, entries, most);

    device_unlock(device);
    empty_polls = count ? 0 : empty_polls + 1;
    if (!count && yield_is_due(empty_polls, &crowded))
        yield_between_polls(&crowded);
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int only_solicited)
{
    struct device *device = device_of(cq->context);

    if (verbs_check_reentry())
        return EDEADLK;
    device_lock(device);
    const int error = cq_arm(OWN(cq, cq), only_solicited);

    device_push(device);
    device_unlock(device);
    return error ? verbs_fail(error) : 0;
}

void verbs_set_work_ops(struct ibv_context_ops *ops)
{
    *ops = (struct ibv_context_ops){.poll_cq = poll_cq,
                                    .req_notify_cq = req_notify_cq,
                                    .post_srq_recv = post_srq_recv,
                                    .post_send = post_send,
                                    .post_recv = post_recv};
}
