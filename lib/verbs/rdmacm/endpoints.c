/* The librdmacm calls that create an identifier's queues for it, such as rdma_create_ep(). */
#include <rdma/rdma_verbs.h>

#include "verbs/rdmacm/id.h"

/* Destroys a completion queue only if provide_cq() made it, in which case it has a channel. */
static void destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
    if (!*channel)
        return;
    if (*cq)
        ibv_destroy_cq(*cq);
    ibv_destroy_comp_channel(*channel);
    *cq = NULL;
    *channel = NULL;
}

static void destroy_cqs(struct rdma_cm_id *id)
{
    const int error = errno;

    destroy_cq(&id->send_cq, &id->send_cq_channel);
    destroy_cq(&id->recv_cq, &id->recv_cq_channel);
    errno = error;
}

/* If the program gave no completion queue in *used, makes one. False if that fails. */
static bool provide_cq(struct rdma_cm_id *id, struct ibv_cq **used, struct ibv_cq **cq,
                       struct ibv_comp_channel **channel, uint32_t depth)
{
    if (!*used && !*cq && (*channel = ibv_create_comp_channel(id->verbs)))
        *cq = ibv_create_cq(id->verbs, RTE_MAX(depth, 1U), id, *channel, 0);
    *used = *used ? *used : *cq;
    return *used;
}

VERBS_API int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
    attr->pd = attr->comp_mask & IBV_QP_INIT_ATTR_PD && attr->pd ? attr->pd : id->pd;
    attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
    attr->srq = attr->srq ? attr->srq : id->srq;
    if (id->qp || !id->verbs || attr->pd->context != id->verbs)
        return rdma_result(fail(EINVAL, "an identifier with an address can have one queue pair, in "
                                        "a domain of its own context"));
    struct ibv_qp *qp =
        provide_cq(id, &attr->send_cq, &id->send_cq, &id->send_cq_channel, attr->cap.max_send_wr) &&
                provide_cq(id, &attr->recv_cq, &id->recv_cq, &id->recv_cq_channel,
                           attr->cap.max_recv_wr)
            ? ibv_create_qp_ex(id->verbs, attr)
            : NULL;
    int error = qp ? 0 : -errno;

    if (qp && qp->qp_type == IBV_QPT_UC && id->qp_type == IBV_QPT_RC)
        id->qp_type = IBV_QPT_UC;
    for (enum ibv_qp_state state = IBV_QPS_INIT;
         !error && state <= (id->qp_type == IBV_QPT_UD ? IBV_QPS_RTS : IBV_QPS_INIT); state++)
        error = id_move_qp(id_unchecked(id), qp, state);
    if (qp && error)
        ibv_destroy_qp(qp);
    if (error) {
        destroy_cqs(id);
        return rdma_result(error);
    }
    id->qp = qp;
    id->pd = attr->pd;
    return 0;
}

VERBS_API int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd,
                             struct ibv_qp_init_attr *attr)
{
    struct ibv_qp_init_attr_ex extended = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};

    memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    const int result = rdma_create_qp_ex(id, &extended);

    memcpy(attr, &extended, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    return result;
}

VERBS_API void rdma_destroy_qp(struct rdma_cm_id *id)
{
    if (id->qp)
        ibv_destroy_qp(id->qp);
    id->qp = NULL;
    destroy_cqs(id);
}

VERBS_API int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
    attr->pd = attr->comp_mask & IBV_SRQ_INIT_ATTR_PD && attr->pd ? attr->pd : id->pd;
    attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
    if (id->srq || !id->verbs)
        return rdma_result(
            fail(EINVAL, "an identifier with an address can have one shared receive queue"));
    return (id->srq = ibv_create_srq_ex(id->verbs, attr)) ? 0 : -1;
}

VERBS_API int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd,
                              struct ibv_srq_init_attr *attr)
{
    return rdma_create_srq_ex(id, &(struct ibv_srq_init_attr_ex){attr->srq_context, attr->attr,
                                                                 IBV_SRQ_INIT_ATTR_PD, .pd = pd});
}

VERBS_API void rdma_destroy_srq(struct rdma_cm_id *id)
{
    if (id->srq)
        ibv_destroy_srq(id->srq);
    id->srq = NULL;
}

VERBS_API void rdma_destroy_ep(struct rdma_cm_id *id)
{
    const int error = errno;

    rdma_destroy_qp(id);
    rdma_destroy_srq(id);
    rdma_destroy_id(id);
    errno = error;
}

VERBS_API int rdma_create_ep(struct rdma_cm_id **result, struct rdma_addrinfo *info,
                             struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct rdma_cm_id *id;

    if (rdma_create_id(NULL, &id, NULL, info->ai_port_space))
        return -1;
    id->qp_type = info->ai_qp_type ? (enum ibv_qp_type)info->ai_qp_type : id->qp_type;
    if (attr) {
        attr->qp_type = id->qp_type;
        id_unchecked(id)->qp_attr = *attr;
        id_unchecked(id)->makes_qps = true;
    }
    if (info->ai_flags & RAI_PASSIVE
            ? rdma_bind_addr(id, info->ai_src_addr)
            : rdma_resolve_addr(id, info->ai_src_addr, info->ai_dst_addr, 0) ||
                  rdma_resolve_route(id, 0) || (attr && rdma_create_qp(id, pd, attr))) {
        rdma_destroy_ep(id);
        return -1;
    }
    id->pd = pd ? pd : id->pd;
    *result = id;
    return 0;
}

/* The request's event is handed to the new identifier, so the listener can be destroyed first. */
VERBS_API int rdma_get_request(struct rdma_cm_id *listener, struct rdma_cm_id **result)
{
    struct ibv_qp_init_attr attr = id_unchecked(listener)->qp_attr;
    struct rdma_cm_event *event;

    if (!id_unchecked(listener)->is_synchronous || id_unchecked(listener)->state != ID_LISTENING)
        return rdma_result(fail(EINVAL, "it needs an identifier that listens, and has no channel"));
    if (rdma_get_cm_event(listener->channel, &event))
        return -1;
    struct rdma_cm_id *id = event->id;

    manager_lock();
    id_unchecked(listener)->unacknowledged--;
    id_unchecked(id)->unacknowledged++;
    ((struct cm_event *)event)->owner = id_unchecked(id);
    manager_unlock(0);
    id->event = event;
    if (id_unchecked(listener)->makes_qps && rdma_create_qp(id, listener->pd, &attr)) {
        rdma_destroy_ep(id);
        return -1;
    }
    *result = id;
    return 0;
}
