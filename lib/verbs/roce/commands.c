/* The device's command table: mlx4's commands, by which every object is made, changed and freed. */
#include <errno.h>

#include "core/base/error.h"
#include "verbs/roce/handlers.h"

enum command_status command_status_for(struct command *command, int error)
{
    command->error = error;
    return !error
               ? COMMAND_GOOD
               : command_refuse(command,
                                error == -ENOMEM                           ? COMMAND_OVER_LIMIT
                                : error == -EINVAL || error == -EOPNOTSUPP ? COMMAND_BAD_PARAMETER
                                                                           : COMMAND_INTERNAL_ERROR,
                                "%s", last_failure());
}

/* Resources. */

static void release_object(void *context, struct resource *resource)
{
    struct engine *engine = context;

    if (resource->kind == RESOURCE_QP) {
        groups_forget((struct qp *)resource);
        qp_close((struct qp *)resource);
    } else if (resource->kind == RESOURCE_MR) {
        mr_close(engine, (struct mr *)resource);
    } else if (resource->kind == RESOURCE_CQ) {
        cq_close((struct cq *)resource);
    } else if (resource->kind == RESOURCE_EQ) {
        eq_close((struct eq *)resource);
    } else if (resource->kind == RESOURCE_SRQ) {
        struct srq *srq = (struct srq *)resource;

        engine_forget_events(engine, srq->cookie);
        srq->pd->users--;
        free(srq->receives.wqes);
    }
    free(resource);
}

/*
 * The last step in creating an object: adds it to the table as a resource. If its constructor gave
 * an `error`, frees it instead.
 */
static enum command_status add_as_resource(struct command_table *table, struct command *command,
                                           void *object, enum roce_resource kind, int error)
{
    struct resource *resource = object;

    if (!object || error) {
        free(object);
        return command_status_for(command, error);
    }
    resource->kind = kind;
    resource->release = release_object;
    return resource_add(table, command, resource);
}

static HANDLER(free_resource)
{
    const unsigned kind = command->resource->kind;
    const unsigned users = kind == RESOURCE_PD    ? RESOURCE_AS(pd)->users
                           : kind == RESOURCE_CQ  ? RESOURCE_AS(cq)->users
                           : kind == RESOURCE_EQ  ? RESOURCE_AS(eq)->users
                           : kind == RESOURCE_SRQ ? RESOURCE_AS(srq)->users
                           : kind == RESOURCE_QP  ? RESOURCE_AS(qp)->groups
                                                  : 0;

    if (users)
        return COMMAND_BUSY;
    resource_free(table, command->resource);
    return COMMAND_GOOD;
}

static enum command_status make_qp(struct command_table *table, struct command *command,
                                   const struct qp_box *box)
{
    struct pd *pd = resource_of(table, command, RESOURCE_PD, box->pd);
    struct cq *send_cq = resource_of(table, command, RESOURCE_CQ, box->send_cq);
    struct cq *recv_cq = resource_of(table, command, RESOURCE_CQ, box->recv_cq);
    struct srq *srq = resource_of(table, command, RESOURCE_SRQ, box->srq);

    if (!pd || !send_cq || !recv_cq || (box->srq && !srq))
        return COMMAND_BAD_RESOURCE;
    struct qp *qp = malloc(sizeof *qp);

    if (qp)
        *qp =
            (struct qp){.box = *box, .pd = pd, .send_cq = send_cq, .recv_cq = recv_cq, .srq = srq};
    return add_as_resource(table, command, qp, RESOURCE_QP,
                           qp ? qp_open(ENGINE, qp) : fail_no_memory());
}

static HANDLER(allocate_res)
{
    if (command->op_modifier == RESOURCE_QP && command->in.bytes >= sizeof(struct qp_box))
        return make_qp(table, command, IN(struct qp_box));
    if (command->op_modifier != RESOURCE_PD)
        return COMMAND_BAD_PARAMETER;
    struct pd *pd = calloc(1, sizeof *pd);

    return add_as_resource(table, command, pd, RESOURCE_PD, pd ? 0 : fail_no_memory());
}

static HANDLER(free_res)
{
    if (command->op_modifier != RESOURCE_PD && command->op_modifier != RESOURCE_QP)
        return COMMAND_BAD_PARAMETER;
    command->resource = resource_of(table, command, command->op_modifier, command->in_modifier);
    return command->resource ? free_resource(table, command) : COMMAND_BAD_RESOURCE;
}

/* Regions. */

static HANDLER(make_mr)
{
    struct pd *pd = resource_of(table, command, RESOURCE_PD, IN(struct mr_box)->pd);
    struct mr *mr = resource_of(table, command, RESOURCE_MR, command->in_modifier);

    if (!pd || (command->op_modifier == MPT_CHANGE && !mr))
        return COMMAND_BAD_RESOURCE;
    if (command->op_modifier == MPT_CHANGE) {
        /* A client's resources are freed newest first, and the region must go before its new PD. */
        LIST_REMOVE(&mr->resource, entry);
        LIST_INSERT_HEAD(&table->resources, &mr->resource, entry);
        return command_status_for(command, mr_change(mr, pd, IN(struct mr_box)));
    }
    mr = calloc(1, sizeof *mr);
    return add_as_resource(table, command, mr, RESOURCE_MR,
                           mr ? mr_open(ENGINE, mr, pd, IN(struct mr_box)) : fail_no_memory());
}

static HANDLER(query_mr)
{
    return reply_with(command, &RESOURCE_AS(mr)->box, sizeof(struct mr_box));
}

/* Event and completion queues. */

static HANDLER(make_eq)
{
    struct eq *eq = calloc(1, sizeof *eq);

    return add_as_resource(table, command, eq, RESOURCE_EQ,
                           eq ? eq_open(ENGINE, eq, IN(struct eq_box)) : fail_no_memory());
}

static HANDLER(map_eq)
{
    if (command->in.value > (EQ_OWN_EVENTS | EQ_ALL_EVENTS | EQ_ONLY_VERBS_EVENTS))
        return COMMAND_BAD_PARAMETER;
    RESOURCE_AS(eq)->mask = command->in.value;
    return COMMAND_GOOD;
}

static HANDLER(query_eq)
{
    struct roce_event event;

    while (command->out.bytes + sizeof event <= COMMAND_BOX_BYTES &&
           eq_take(RESOURCE_AS(eq), &event))
        command_append(command, &event, sizeof event);
    return !command->out.bytes && command->in.value && command_may_wait(command, command->in.value)
               ? COMMAND_LATER
               : COMMAND_GOOD;
}

static HANDLER(make_cq)
{
    const struct cq_box *box = IN(struct cq_box);
    struct eq *eq = resource_of(table, command, RESOURCE_EQ, box->eq);

    if (box->eq && !eq)
        return COMMAND_BAD_RESOURCE;
    struct cq *cq = calloc(1, sizeof *cq);

    return add_as_resource(table, command, cq, RESOURCE_CQ,
                           cq ? cq_open(ENGINE, cq, eq, box) : fail_no_memory());
}

static HANDLER(query_cq)
{
    const struct cq *cq = RESOURCE_AS(cq);

    command->out.value = cq->produced - cq->consumed;
    return reply_with(command,
                      &(struct cq_box){cq->eq ? cq->eq->resource.id : 0, cq->capacity, cq->cookie},
                      sizeof(struct cq_box));
}

static HANDLER(modify_cq)
{
    if (command->op_modifier == MODIFY_CQ_RESIZE)
        return command_status_for(
            command, cq_resize(RESOURCE_AS(cq), RTE_MIN(command->in.value, (uint64_t)UINT32_MAX)));
    if (command->op_modifier != MODIFY_CQ_MODERATE ||
        command->in.bytes < sizeof(struct moderation_box))
        return COMMAND_BAD_PARAMETER;
    RESOURCE_AS(cq)->moderation.limits = *IN(struct moderation_box);
    return COMMAND_GOOD;
}

/* Shared receive queues. */

static HANDLER(make_srq)
{
    const struct srq_box *box = IN(struct srq_box);
    struct pd *pd = resource_of(table, command, RESOURCE_PD, box->pd);

    if (!pd)
        return COMMAND_BAD_RESOURCE;
    struct srq *srq = calloc(1, sizeof *srq);
    int error = srq ? work_queue_open(&srq->receives, box->attr.max_wr, box->attr.max_sge,
                                      offsetof(struct recv_wqe, scatter.sges), 0)
                    : fail_no_memory();

    if (srq && !error) {
        srq->pd = pd;
        srq->cookie = box->cookie;
        pd->users++;
    }
    return add_as_resource(table, command, srq, RESOURCE_SRQ, error);
}

static HANDLER(query_srq)
{
    const struct srq *srq = RESOURCE_AS(srq);

    return reply_with(command,
                      &(struct ibv_srq_attr){srq->receives.depth, srq->receives.sges, srq->limit},
                      sizeof(struct ibv_srq_attr));
}

static HANDLER(arm_srq)
{
    if (command->in.value > RESOURCE_AS(srq)->receives.depth)
        return COMMAND_BAD_PARAMETER;
    RESOURCE_AS(srq)->limit = command->in.value;
    return COMMAND_GOOD;
}

/* Queue pairs. A transition has the mask as its value, and the attributes as its box. */

static HANDLER(modify_qp)
{
    for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
        if (qp_transition(RESOURCE_AS(qp)->state, to) == command->opcode)
            return command_status_for(
                command, qp_modify(RESOURCE_AS(qp), to, IN(struct ibv_qp_attr), command->in.value));
    }
    return COMMAND_WRONG_QP_STATE;
}

static HANDLER(query_qp)
{
    struct ibv_qp_attr attr;

    qp_query(RESOURCE_AS(qp), &attr);
    return reply_with(command, &attr, sizeof attr);
}

/* The table. */

static HANDLER(do_nothing)
{
    return COMMAND_GOOD;
}

#define TRANSITION(opcode)                                                                         \
    {opcode, FOR_OWN_PROCESS, RESOURCE_QP, sizeof(struct ibv_qp_attr), modify_qp}

void commands_init(struct engine *engine)
{
    static const struct command_row rows[] = {
        {ROCE_NOP, FOR_ANYONE, 0, 0, do_nothing},
        {ROCE_QUERY_DEV_CAP, FOR_ANYONE, 0, 0, adapter_query},
        {ROCE_QUERY_PORT, FOR_ANYONE, 0, 0, adapter_query_port},
        {ROCE_QUERY_IF_STAT, FOR_ANYONE, 0, 0, adapter_list_qps},
        {ROCE_READ_MCG, FOR_ANYONE, 0, 0, groups_read},
        {ROCE_INIT_PORT, FOR_PRIVILEGED, 0, 0, adapter_switch_port},
        {ROCE_CLOSE_PORT, FOR_PRIVILEGED, 0, 0, adapter_switch_port},
        {ROCE_SET_PORT, FOR_PRIVILEGED, 0, 0, adapter_set_port},
        {ROCE_SW2HW_EQ, FOR_PRIVILEGED, 0, sizeof(struct eq_box), make_eq},
        {ROCE_MAP_EQ, FOR_PRIVILEGED, RESOURCE_EQ, 0, map_eq},
        {ROCE_QUERY_EQ, FOR_PRIVILEGED, RESOURCE_EQ, 0, query_eq},
        {ROCE_HW2SW_EQ, FOR_PRIVILEGED, RESOURCE_EQ, 0, free_resource},
        {ROCE_FPGA_CREATE_QP, FOR_PRIVILEGED, 0, 0, fpga_create},
        {ROCE_FPGA_MODIFY_QP, FOR_PRIVILEGED, 0, 0, fpga_modify},
        {ROCE_FPGA_QUERY_QP, FOR_PRIVILEGED, 0, 0, fpga_query},
        {ROCE_FPGA_DESTROY_QP, FOR_PRIVILEGED, 0, 0, fpga_destroy},
        {ROCE_FPGA_QUERY_QP_COUNTERS, FOR_PRIVILEGED, 0, 0, fpga_query_counters},
        {ROCE_ALLOC_RES, FOR_OWN_PROCESS, 0, 0, allocate_res},
        {ROCE_FREE_RES, FOR_OWN_PROCESS, 0, 0, free_res},
        {ROCE_SW2HW_MPT, FOR_OWN_PROCESS, 0, sizeof(struct mr_box), make_mr},
        {ROCE_QUERY_MPT, FOR_OWN_PROCESS, RESOURCE_MR, 0, query_mr},
        {ROCE_HW2SW_MPT, FOR_OWN_PROCESS, RESOURCE_MR, 0, free_resource},
        {ROCE_SW2HW_CQ, FOR_OWN_PROCESS, 0, sizeof(struct cq_box), make_cq},
        {ROCE_QUERY_CQ, FOR_OWN_PROCESS, RESOURCE_CQ, 0, query_cq},
        {ROCE_MODIFY_CQ, FOR_OWN_PROCESS, RESOURCE_CQ, 0, modify_cq},
        {ROCE_HW2SW_CQ, FOR_OWN_PROCESS, RESOURCE_CQ, 0, free_resource},
        {ROCE_SW2HW_SRQ, FOR_OWN_PROCESS, 0, sizeof(struct srq_box), make_srq},
        {ROCE_QUERY_SRQ, FOR_OWN_PROCESS, RESOURCE_SRQ, 0, query_srq},
        {ROCE_ARM_SRQ, FOR_OWN_PROCESS, RESOURCE_SRQ, 0, arm_srq},
        {ROCE_HW2SW_SRQ, FOR_OWN_PROCESS, RESOURCE_SRQ, 0, free_resource},
        {ROCE_QUERY_QP, FOR_OWN_PROCESS, RESOURCE_QP, 0, query_qp},
        {ROCE_QP_ATTACH, FOR_OWN_PROCESS, RESOURCE_QP, sizeof(union ibv_gid), groups_attach},
        TRANSITION(ROCE_RST2INIT_QP),
        TRANSITION(ROCE_INIT2INIT_QP),
        TRANSITION(ROCE_INIT2RTR_QP),
        TRANSITION(ROCE_RTR2RTS_QP),
        TRANSITION(ROCE_RTS2RTS_QP),
        TRANSITION(ROCE_RTS2SQD_QP),
        TRANSITION(ROCE_SQD2SQD_QP),
        TRANSITION(ROCE_SQD2RTS_QP),
        TRANSITION(ROCE_SQERR2RTS_QP),
        TRANSITION(ROCE_2ERR_QP),
        TRANSITION(ROCE_2RST_QP),
    };

    engine->table.rows = rows;
    engine->table.row_count = RTE_DIM(rows);
    engine->table.context = engine;
}
