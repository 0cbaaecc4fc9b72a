/*
 * Extended queue pairs, and the ibv_wr_*() calls. A work request is put together in the queue
 * pair's builder, and is written to the send queue when the next one begins. None of them is sent
 * until ibv_wr_complete() commits them all.
 */
#include "core/base/error.h"
#include "verbs/ibverbs/verbs.h"

#define BUILDER (((struct verbs_qp *)qp)->builder)

/*
 * Writes the request that has been built, if there is one, to the send queue. The engine checks the
 * request, so this takes the device's lock.
 */
static void write_open_wr(struct ibv_qp_ex *qp)
{
    struct wr_builder *builder = BUILDER;

    if (verbs_check_reentry())
        builder->error = -EDEADLK;
    if (builder->has_open_wr && !builder->error) {
        device_lock(device_of(qp->qp_base.context));
        builder->error = requester_prepare(OWN(qp, qp), builder->count++, &builder->wr,
                                           verbs_path_of(&qp->qp_base, &builder->wr));
        device_unlock(device_of(qp->qp_base.context));
    }
    builder->has_open_wr = false;
}

static void start_wrs(struct ibv_qp_ex *qp)
{
    pthread_mutex_lock(&BUILDER->lock);
    BUILDER->has_open_wr = false;
    BUILDER->count = BUILDER->error = 0;
}

static void abort_wrs(struct ibv_qp_ex *qp)
{
    pthread_mutex_unlock(&BUILDER->lock);
}

static int complete_wrs(struct ibv_qp_ex *qp)
{
    struct device *device = device_of(qp->qp_base.context);

    write_open_wr(qp);
    int error = BUILDER->error;

    if (!error) {
        device_lock(device);
        for (unsigned i = 0; !error && i < BUILDER->count; i++)
            error = requester_commit(OWN(qp, qp));
        device_push(device);
        device_unlock(device);
    }
    abort_wrs(qp);
    return -error;
}

/* Operations. */

static struct ibv_send_wr *begin_wr(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t key,
                                    uint64_t address)
{
    write_open_wr(qp);
    BUILDER->has_open_wr = true;
    BUILDER->wr = (struct ibv_send_wr){qp->wr_id,
                                       NULL,
                                       BUILDER->sges,
                                       0,
                                       opcode,
                                       qp->wr_flags & ~IBV_SEND_INLINE,
                                       .wr.rdma = {address, key}};
    return &BUILDER->wr;
}

static void compare_and_swap(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t compare,
                             uint64_t swap)
{
    begin_wr(qp, IBV_WR_ATOMIC_CMP_AND_SWP, 0, 0)->wr.atomic =
        (typeof(BUILDER->wr.wr.atomic)){address, compare, swap, key};
}

static void fetch_and_add(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t add)
{
    compare_and_swap(qp, key, address, add, 0);
    BUILDER->wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static void read_from(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    begin_wr(qp, IBV_WR_RDMA_READ, key, address);
}

static void write_to(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    begin_wr(qp, IBV_WR_RDMA_WRITE, key, address);
}

static void write_with_immediate(struct ibv_qp_ex *qp, uint32_t key, uint64_t address,
                                 __be32 immediate)
{
    begin_wr(qp, IBV_WR_RDMA_WRITE_WITH_IMM, key, address)->imm_data = immediate;
}

static void send_plain(struct ibv_qp_ex *qp)
{
    begin_wr(qp, IBV_WR_SEND, 0, 0);
}

static void send_with_immediate(struct ibv_qp_ex *qp, __be32 immediate)
{
    begin_wr(qp, IBV_WR_SEND_WITH_IMM, 0, 0)->imm_data = immediate;
}

/* Setting an operation's address and data. */

static void set_address(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
    BUILDER->wr.wr.ud = (typeof(BUILDER->wr.wr.ud)){ah, qpn, qkey};
}

static void set_sges(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
    if (count > ROCE_MOST_SGES)
        BUILDER->error = -EINVAL;
    else
        copy_bytes(BUILDER->sges, sges, (BUILDER->wr.num_sge = count) * sizeof *sges);
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t length)
{
    set_sges(qp, 1, &(struct ibv_sge){address, length, key});
}

static void set_inline_parts(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *parts)
{
    size_t length = 0;

    for (size_t i = 0; i < count; length += parts[i++].length) {
        if (parts[i].length > sizeof BUILDER->data - length) {
            BUILDER->error = -EINVAL;
            return;
        }
        copy_bytes(BUILDER->data + length, parts[i].addr, parts[i].length);
    }
    set_sge(qp, 0, (uintptr_t)BUILDER->data, length);
    BUILDER->wr.send_flags |= IBV_SEND_INLINE;
}

static void set_inline(struct ibv_qp_ex *qp, void *bytes, size_t length)
{
    set_inline_parts(qp, 1, &(struct ibv_data_buf){bytes, length});
}

/* Creating an extended queue pair. */

static uint64_t operations_of(enum ibv_qp_type type)
{
    const uint64_t sends = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
                   writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;

    return sends | (type != IBV_QPT_UD ? writes : 0) |
           (type == IBV_QPT_RC ? IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                                     IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD
                               : 0);
}

struct ibv_qp *verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    const bool is_extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

    if ((attr->comp_mask & ~(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS | IBV_QP_INIT_ATTR_CREATE_FLAGS)) !=
            IBV_QP_INIT_ATTR_PD ||
        (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags) ||
        (is_extended && attr->send_ops_flags & ~operations_of(attr->qp_type)))
        return verbs_object_or_null(
            NULL, verbs_fail(fail(
                      EOPNOTSUPP,
                      "a queue pair takes a domain, and only the plain operations of its type")));
    struct wr_builder *builder = is_extended ? calloc(1, sizeof *builder) : NULL;
    struct verbs_qp *qp =
        is_extended && !builder
            ? NULL
            : (struct verbs_qp *)ibv_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr);

    if (!qp)
        return verbs_object_or_null(builder, errno);
    qp->builder = builder;
    qp->extended = (struct ibv_qp_ex){qp->public,
                                      .wr_atomic_cmp_swp = compare_and_swap,
                                      .wr_atomic_fetch_add = fetch_and_add,
                                      .wr_rdma_read = read_from,
                                      .wr_rdma_write = write_to,
                                      .wr_rdma_write_imm = write_with_immediate,
                                      .wr_send = send_plain,
                                      .wr_send_imm = send_with_immediate,
                                      .wr_set_ud_addr = set_address,
                                      .wr_set_inline_data = set_inline,
                                      .wr_set_inline_data_list = set_inline_parts,
                                      .wr_set_sge = set_sge,
                                      .wr_set_sge_list = set_sges,
                                      .wr_start = start_wrs,
                                      .wr_complete = complete_wrs,
                                      .wr_abort = abort_wrs};
    return &qp->public;
}

VERBS_API struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return BUILDER ? (struct ibv_qp_ex *)qp : NULL;
}
