/* Making, changing and freeing objects. Each call is one of the device's commands. */
#include <netinet/ip.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/ibverbs/verbs.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* Frees the object unless the command fails. */
static int destroy_object(struct ibv_context *context, struct verbs_command args, void *object)
{
    int error = verbs_execute(context, args, NULL);

    if (!error)
        free(object);
    return error;
}

/*
 * Waits until the program has acknowledged every event that it was given for an object. The
 * engine's object has been destroyed by now, so no more events can come.
 */
static void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *cond,
                                   const uint32_t *acknowledged, uint32_t given)
{
    pthread_mutex_lock(mutex);
    while ((int32_t)(given - *acknowledged) > 0)
        pthread_cond_wait(cond, mutex);
    pthread_mutex_unlock(mutex);
}

#define AWAIT(name, object, acknowledged, given)                                                   \
    await_acknowledgements(&(object)->mutex, &(object)->cond, &(object)->acknowledged,             \
                           ((struct verbs_##name *)(object))->given)

/* Protection domains and regions. */

VERBS_API struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = malloc(sizeof *pd);
    struct pd *own;
    int error =
        pd ? verbs_execute(context,
                           (struct verbs_command){ROCE_ALLOC_RES, .op_modifier = RESOURCE_PD}, &own)
           : ENOMEM;

    if (!error)
        *pd = (struct ibv_pd){context, own->resource.id};
    return verbs_object_or_null(pd, error);
}

VERBS_API int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return destroy_object(
        pd->context, (struct verbs_command){ROCE_FREE_RES, pd->handle, .op_modifier = RESOURCE_PD},
        pd);
}

/*
 * Faults the pages in. A NIC's driver would pin them, so registration must fail now if they are not
 * mapped with that access.
 */
static int check_memory(void *base, size_t length, unsigned access)
{
    const size_t lead = (uintptr_t)base % getpagesize();

    if (length &&
        madvise((uint8_t *)base - lead, lead + length,
                access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
        return verbs_fail(
            fail(EFAULT, "%zu bytes at %p are not all mapped with that access", length, base));
    return 0;
}

VERBS_API struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *base, size_t length,
                                          uint64_t address, unsigned access)
{
    const struct mr_box box = {
        pd->handle, access, base, access & IBV_ACCESS_ZERO_BASED ? 0 : address, length, 0};
    struct ibv_mr *mr = malloc(sizeof *mr);
    struct mr *own;
    int error = mr ? check_memory(base, length, access) : ENOMEM;

    if (!error && !(error = verbs_execute(
                        pd->context, (struct verbs_command){ROCE_SW2HW_MPT, IN_BOX(box)}, &own)))
        *mr = (struct ibv_mr){pd->context,      pd,           base,        length,
                              own->resource.id, own->box.key, own->box.key};
    return verbs_object_or_null(mr, error);
}

VERBS_API struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *base, size_t length,
                                         uint64_t address, int access)
{
    return ibv_reg_mr_iova2(pd, base, length, address, access);
}

VERBS_API struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *base, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, base, length, (uintptr_t)base, access);
}

/* After a failure the region is as it was. */
VERBS_API int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *base,
                           size_t length, int access)
{
    const bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
    struct mr_box box;

    if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED || (moves && !length) ||
        (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS)) ||
        verbs_execute(mr->context, (struct verbs_command){ROCE_QUERY_MPT, mr->handle, OUT_BOX(box)},
                      NULL))
        return errno = EINVAL, IBV_REREG_MR_ERR_INPUT;
    pd = flags & IBV_REREG_MR_CHANGE_PD ? pd : mr->pd;
    if (moves)
        box = (struct mr_box){0, box.access, base, (uintptr_t)base, length, 0};
    box.pd = pd->handle;
    box.access = flags & IBV_REREG_MR_CHANGE_ACCESS ? (unsigned)access : box.access;
    box.address = box.access & IBV_ACCESS_ZERO_BASED ? 0 : box.address;
    if (check_memory(box.base, box.length, box.access) ||
        verbs_execute(mr->context,
                      (struct verbs_command){ROCE_SW2HW_MPT, mr->handle, MPT_CHANGE, IN_BOX(box)},
                      NULL))
        return IBV_REREG_MR_ERR_INPUT;
    mr->pd = pd;
    mr->addr = box.base;
    mr->length = box.length;
    return 0;
}

VERBS_API int ibv_dereg_mr(struct ibv_mr *mr)
{
    return destroy_object(mr->context, (struct verbs_command){ROCE_HW2SW_MPT, .id = mr->handle},
                          mr);
}

/* Completion queues. */

VERBS_API struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *cq_context,
                                       struct ibv_comp_channel *channel, int vector)
{
    struct verbs_cq *cq = calloc(1, sizeof *cq);
    const struct cq_box box = {
        channel ? ((struct verbs_channel *)channel)->source->eq->resource.id : 0, depth, cq};
    int error =
        !cq ? ENOMEM
        : vector
            ? EINVAL
            : verbs_execute(context, (struct verbs_command){ROCE_SW2HW_CQ, IN_BOX(box)}, &cq->own);

    if (!error)
        cq->public = (struct ibv_cq){.context = context,
                                     .channel = channel,
                                     .cq_context = cq_context,
                                     .handle = cq->own->resource.id,
                                     .cqe = cq->own->capacity};
    return verbs_object_or_null(cq, error);
}

VERBS_API int ibv_resize_cq(struct ibv_cq *cq, int depth)
{
    int error = verbs_execute(
        cq->context,
        (struct verbs_command){ROCE_MODIFY_CQ, cq->handle, MODIFY_CQ_RESIZE, .value = depth}, NULL);

    cq->cqe = OWN(cq, cq)->capacity;
    return error;
}

int verbs_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
    const struct moderation_box box = {attr->moderate.cq_count, attr->moderate.cq_period};

    return attr->attr_mask == IBV_CQ_ATTR_MODERATE
               ? verbs_execute(cq->context,
                               (struct verbs_command){ROCE_MODIFY_CQ, cq->handle,
                                                      MODIFY_CQ_MODERATE, IN_BOX(box)},
                               NULL)
               : EINVAL;
}

VERBS_API int ibv_destroy_cq(struct ibv_cq *cq)
{
    int error =
        verbs_execute(cq->context, (struct verbs_command){ROCE_HW2SW_CQ, .id = cq->handle}, NULL);

    if (error)
        return error;
    AWAIT(cq, cq, comp_events_completed, completion_events);
    AWAIT(cq, cq, async_events_completed, events);
    free(cq);
    return 0;
}

/* Shared receive queues. */

VERBS_API struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct verbs_srq *srq = calloc(1, sizeof *srq);
    const struct srq_box box = {pd->handle, attr->attr, srq};
    int error = srq ? verbs_execute(pd->context,
                                    (struct verbs_command){ROCE_SW2HW_SRQ, IN_BOX(box)}, &srq->own)
                    : ENOMEM;

    if (!error)
        srq->public = (struct ibv_srq){.context = pd->context,
                                       .srq_context = attr->srq_context,
                                       .pd = pd,
                                       .handle = srq->own->resource.id};
    return verbs_object_or_null(srq, error);
}

VERBS_API int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
    return mask == IBV_SRQ_LIMIT ? verbs_execute(srq->context,
                                                 (struct verbs_command){ROCE_ARM_SRQ, srq->handle,
                                                                        .value = attr->srq_limit},
                                                 NULL)
                                 : (errno = EINVAL);
}

VERBS_API int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
    return verbs_execute(srq->context,
                         (struct verbs_command){ROCE_QUERY_SRQ, srq->handle, OUT_BOX(*attr)}, NULL);
}

VERBS_API int ibv_destroy_srq(struct ibv_srq *srq)
{
    int error = verbs_execute(srq->context,
                              (struct verbs_command){ROCE_HW2SW_SRQ, .id = srq->handle}, NULL);

    if (error)
        return error;
    AWAIT(srq, srq, events_completed, events);
    free(srq);
    return 0;
}

/* Queue pairs. */

VERBS_API struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct verbs_qp *qp = calloc(1, sizeof *qp);
    const struct qp_box box = {pd->handle,
                               attr->send_cq ? attr->send_cq->handle : 0,
                               attr->recv_cq ? attr->recv_cq->handle : 0,
                               attr->srq ? attr->srq->handle : 0,
                               attr->qp_type,
                               attr->sq_sig_all,
                               attr->cap,
                               qp};
    int error = qp ? verbs_execute(pd->context,
                                   (struct verbs_command){ROCE_ALLOC_RES,
                                                          .op_modifier = RESOURCE_QP, IN_BOX(box)},
                                   &qp->own)
                   : ENOMEM;

    if (error)
        return verbs_object_or_null(qp, error);
    attr->cap = qp->own->box.cap;
    qp->public = (struct ibv_qp){pd->context,
                                 attr->qp_context,
                                 pd,
                                 attr->send_cq,
                                 attr->recv_cq,
                                 attr->srq,
                                 qp->own->resource.id,
                                 qp->own->number,
                                 IBV_QPS_RESET,
                                 .qp_type = attr->qp_type};
    return &qp->public;
}

VERBS_API int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
                           struct ibv_qp_init_attr *made_with)
{
    int error = verbs_execute(
        qp->context, (struct verbs_command){ROCE_QUERY_QP, qp->handle, OUT_BOX(*attr)}, NULL);

    if (error)
        return error;
    qp->state = attr->qp_state;
    *made_with = (struct ibv_qp_init_attr){qp->qp_context,
                                           qp->send_cq,
                                           qp->recv_cq,
                                           qp->srq,
                                           attr->cap,
                                           qp->qp_type,
                                           OWN(qp, qp)->box.signals_all};
    return 0;
}

VERBS_API int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    struct ibv_qp_attr now;
    int error = ibv_query_qp(qp, &now, IBV_QP_STATE, &(struct ibv_qp_init_attr){0});

    if (error)
        return error;
    const enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : now.qp_state;
    const enum roce_opcode opcode =
        qp_transition(mask & IBV_QP_CUR_STATE ? attr->cur_qp_state : now.qp_state, to);

    error =
        opcode ? verbs_execute(
                     qp->context,
                     (struct verbs_command){opcode, qp->handle, .value = mask, IN_BOX(*attr)}, NULL)
               : verbs_fail(
                     fail(EINVAL, "a queue pair cannot go from state %d to %d", now.qp_state, to));
    if (!error)
        qp->state = to;
    return error;
}

VERBS_API int ibv_destroy_qp(struct ibv_qp *qp)
{
    int error = verbs_execute(
        qp->context, (struct verbs_command){ROCE_FREE_RES, qp->handle, .op_modifier = RESOURCE_QP},
        NULL);

    if (error)
        return error;
    AWAIT(qp, qp, events_completed, events);
    free(((struct verbs_qp *)qp)->builder);
    free(qp);
    return 0;
}

VERBS_API int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    return verbs_execute(
        qp->context, (struct verbs_command){ROCE_QP_ATTACH, qp->handle, QP_ATTACH, IN_BOX(*gid)},
        NULL);
}

VERBS_API int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    return verbs_execute(
        qp->context, (struct verbs_command){ROCE_QP_ATTACH, qp->handle, QP_DETACH, IN_BOX(*gid)},
        NULL);
}

/* Address handles. They need no command, since mlx4 too keeps them in software. */

VERBS_API struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    if (verbs_check_reentry())
        return NULL;
    struct verbs_ah *ah = calloc(1, sizeof *ah);
    struct device *device = device_of(pd->context);

    if (!ah)
        return NULL;
    ah->public = (struct ibv_ah){pd->context, pd, 0};
    device_lock(device);
    int error = engine_find_path(&device->engine, attr, &ah->path);

    device_unlock(device);
    return verbs_object_or_null(ah, error ? verbs_fail(error) : 0);
}

VERBS_API int ibv_destroy_ah(struct ibv_ah *ah)
{
    free(ah);
    return 0;
}

/* The datagram's IPv4 header is the second half of its GRH. */
VERBS_API int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
                                  struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
    struct iphdr ip;
    union ibv_gid own;

    if (!(wc->wc_flags & IBV_WC_GRH))
        return errno = EINVAL, -1;
    memcpy(&ip, (const uint8_t *)(grh + 1) - sizeof ip, sizeof ip);
    *attr = (struct ibv_ah_attr){
        .grh = {.dgid = gid_of(ip.saddr), .hop_limit = ip.ttl, .traffic_class = ip.tos},
        .is_global = 1,
        .port_num = port};
    for (int index = 0; ibv_query_gid(context, port, index, &own) == 0; index++) {
        if (gid_address(&own) == ip.daddr)
            attr->grh.sgid_index = index;
    }
    return 0;
}

VERBS_API struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
                                               struct ibv_grh *grh, uint8_t port)
{
    struct ibv_ah_attr attr;

    return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) ? NULL : ibv_create_ah(pd, &attr);
}
