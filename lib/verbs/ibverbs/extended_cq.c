/* Extended completion queues, which are read one field at a time. */
#include "core/base/error.h"
#include "verbs/ibverbs/verbs.h"

#define CQ ((struct verbs_cq *)cq)

static int next_poll(struct ibv_cq_ex *cq)
{
    const int count = ibv_poll_cq(&CQ->public, 1, &CQ->current);

    cq->status = CQ->current.status;
    cq->wr_id = CQ->current.wr_id;
    return count > 0 ? 0 : count ? -count : ENOENT;
}

static void end_poll(struct ibv_cq_ex *cq)
{
    pthread_mutex_unlock(&CQ->polling);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    pthread_mutex_lock(&CQ->polling);
    int error = attr && attr->comp_mask ? EINVAL : next_poll(cq);

    if (error)
        end_poll(cq);
    return error;
}

#define FIELDS(F)                                                                                  \
    F(opcode)                                                                                      \
    F(vendor_err)                                                                                  \
    F(byte_len) F(imm_data) F(qp_num) F(src_qp) F(wc_flags) F(slid) F(sl) F(dlid_path_bits)

#define READER(field)                                                                              \
    static typeof(((struct ibv_cq_ex *)NULL)->read_##field(NULL)) read_##field(                    \
        struct ibv_cq_ex *cq)                                                                      \
    {                                                                                              \
        return CQ->current.field;                                                                  \
    }
FIELDS(READER)

struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    if (attr->wc_flags & ~IBV_WC_STANDARD_FLAGS || attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS ||
        (attr->comp_mask && attr->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
        return verbs_object_or_null(
            NULL,
            verbs_fail(fail(
                EOPNOTSUPP,
                "a completion queue has only the standard fields, and cannot ignore an overrun")));
    struct ibv_cq_ex *cq = (struct ibv_cq_ex *)ibv_create_cq(context, attr->cqe, attr->cq_context,
                                                             attr->channel, attr->comp_vector);

    if (!cq)
        return NULL;
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
#define SET_READER(field) cq->read_##field = read_##field;
    FIELDS(SET_READER)
    return cq;
}
