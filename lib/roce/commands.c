/* The device's command table: mlx4's commands, by which every object is made, changed and freed. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "base/error.h"
#include "control/reports.h"
#include "roce/engine.h"

#define ENGINE ((struct engine *)table->context)
#define IN(type) ((const type *)in_box(command))
#define ITS(type) ((struct type *)command->resource)
#define HANDLER(name)                                                                              \
    static enum command_status name(struct command_table *table, struct command *command)

/* It was filled as bytes. */
static const void *in_box(const struct command *command)
{
    return command->in.box;
}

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

static enum command_status reply(struct command *command, const void *box, size_t bytes)
{
    command_append(command, box, bytes);
    return COMMAND_GOOD;
}

/* Resources. */

static void leave_group(struct engine *engine, struct group *group, unsigned index)
{
    group->qps[index]->groups--;
    group->qps[index] = group->qps[--group->count];
    if (!group->count)
        engine->ops->set_membership(engine->owner, group->address, false);
}

static void release(void *context, struct resource *resource)
{
    struct engine *engine = context;

    for (struct group *group = engine->groups;
         resource->kind == RESOURCE_QP && group < engine->groups + ROCE_GROUPS; group++) {
        for (unsigned i = group->count; i--;) {
            if (&group->qps[i]->resource == resource)
                leave_group(engine, group, i);
        }
    }
    if (resource->kind == RESOURCE_QP) {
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
        free(srq->receives.slots);
    }
    free(resource);
}

/* The last step in making one. `error` is that of its own constructor. */
static enum command_status adopt(struct command_table *table, struct command *command, void *object,
                                 enum roce_resource kind, int error)
{
    struct resource *resource = object;

    if (!object || error) {
        free(object);
        return command_status_for(command, error);
    }
    resource->kind = kind;
    resource->release = release;
    return resource_add(table, command, resource);
}

HANDLER(free_resource)
{
    const unsigned kind = command->resource->kind;
    const unsigned users = kind == RESOURCE_PD    ? ITS(pd)->users
                           : kind == RESOURCE_CQ  ? ITS(cq)->users
                           : kind == RESOURCE_EQ  ? ITS(eq)->users
                           : kind == RESOURCE_SRQ ? ITS(srq)->users
                           : kind == RESOURCE_QP  ? ITS(qp)->groups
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
    return adopt(table, command, qp, RESOURCE_QP, qp ? qp_open(ENGINE, qp) : fail_no_memory());
}

HANDLER(allocate_res)
{
    if (command->op_modifier == RESOURCE_QP && command->in.bytes >= sizeof(struct qp_box))
        return make_qp(table, command, IN(struct qp_box));
    if (command->op_modifier != RESOURCE_PD)
        return COMMAND_BAD_PARAMETER;
    struct pd *pd = calloc(1, sizeof *pd);

    return adopt(table, command, pd, RESOURCE_PD, pd ? 0 : fail_no_memory());
}

HANDLER(free_res)
{
    if (command->op_modifier != RESOURCE_PD && command->op_modifier != RESOURCE_QP)
        return COMMAND_BAD_PARAMETER;
    command->resource = resource_of(table, command, command->op_modifier, command->in_modifier);
    return command->resource ? free_resource(table, command) : COMMAND_BAD_RESOURCE;
}

/* Regions. */

HANDLER(make_mr)
{
    struct pd *pd = resource_of(table, command, RESOURCE_PD, IN(struct mr_box)->pd);
    struct mr *mr = resource_of(table, command, RESOURCE_MR, command->in_modifier);

    if (!pd || (command->op_modifier == MPT_CHANGE && !mr))
        return COMMAND_BAD_RESOURCE;
    if (command->op_modifier == MPT_CHANGE) {
        /* A client's resources are freed newest first, and this must go before its new domain. */
        LIST_REMOVE(&mr->resource, entry);
        LIST_INSERT_HEAD(&table->resources, &mr->resource, entry);
        return command_status_for(command, mr_change(mr, pd, IN(struct mr_box)));
    }
    mr = calloc(1, sizeof *mr);
    return adopt(table, command, mr, RESOURCE_MR,
                 mr ? mr_open(ENGINE, mr, pd, IN(struct mr_box)) : fail_no_memory());
}

HANDLER(query_mr)
{
    return reply(command, &ITS(mr)->box, sizeof(struct mr_box));
}

/* Event and completion queues. */

HANDLER(make_eq)
{
    struct eq *eq = calloc(1, sizeof *eq);

    return adopt(table, command, eq, RESOURCE_EQ,
                 eq ? eq_open(ENGINE, eq, IN(struct eq_box)) : fail_no_memory());
}

HANDLER(map_eq)
{
    if (command->in.value > (EQ_OWN_EVENTS | EQ_ALL_EVENTS | EQ_ONLY_VERBS_EVENTS))
        return COMMAND_BAD_PARAMETER;
    ITS(eq)->mask = command->in.value;
    return COMMAND_GOOD;
}

HANDLER(query_eq)
{
    struct roce_event event;

    while (command->out.bytes + sizeof event <= COMMAND_BOX_BYTES && eq_take(ITS(eq), &event))
        command_append(command, &event, sizeof event);
    return !command->out.bytes && command->in.value && command_may_wait(command, command->in.value)
               ? COMMAND_LATER
               : COMMAND_GOOD;
}

HANDLER(make_cq)
{
    const struct cq_box *box = IN(struct cq_box);
    struct eq *eq = resource_of(table, command, RESOURCE_EQ, box->eq);

    if (box->eq && !eq)
        return COMMAND_BAD_RESOURCE;
    struct cq *cq = calloc(1, sizeof *cq);

    return adopt(table, command, cq, RESOURCE_CQ,
                 cq ? cq_open(ENGINE, cq, eq, box) : fail_no_memory());
}

HANDLER(query_cq)
{
    const struct cq *cq = ITS(cq);

    command->out.value = cq->produced - cq->consumed;
    return reply(command, &(struct cq_box){cq->eq ? cq->eq->resource.id : 0, cq->room, cq->cookie},
                 sizeof(struct cq_box));
}

HANDLER(modify_cq)
{
    if (command->op_modifier == MODIFY_CQ_RESIZE)
        return command_status_for(
            command, cq_resize(ITS(cq), RTE_MIN(command->in.value, (uint64_t)UINT32_MAX)));
    if (command->op_modifier != MODIFY_CQ_MODERATE ||
        command->in.bytes < sizeof(struct moderation_box))
        return COMMAND_BAD_PARAMETER;
    ITS(cq)->moderation.limits = *IN(struct moderation_box);
    return COMMAND_GOOD;
}

/* Shared receive queues. */

HANDLER(make_srq)
{
    const struct srq_box *box = IN(struct srq_box);
    struct pd *pd = resource_of(table, command, RESOURCE_PD, box->pd);

    if (!pd)
        return COMMAND_BAD_RESOURCE;
    struct srq *srq = calloc(1, sizeof *srq);
    int error = srq ? work_queue_open(&srq->receives, box->attr.max_wr, box->attr.max_sge,
                                      offsetof(struct receive, scatter.sges), 0)
                    : fail_no_memory();

    if (srq && !error) {
        srq->pd = pd;
        srq->cookie = box->cookie;
        pd->users++;
    }
    return adopt(table, command, srq, RESOURCE_SRQ, error);
}

HANDLER(query_srq)
{
    const struct srq *srq = ITS(srq);

    return reply(command,
                 &(struct ibv_srq_attr){srq->receives.depth, srq->receives.sges, srq->limit},
                 sizeof(struct ibv_srq_attr));
}

HANDLER(arm_srq)
{
    if (command->in.value > ITS(srq)->receives.depth)
        return COMMAND_BAD_PARAMETER;
    ITS(srq)->limit = command->in.value;
    return COMMAND_GOOD;
}

/* Queue pairs. A transition has the mask as its value, and the attributes as its box. */

HANDLER(modify_qp)
{
    for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
        if (qp_transition(ITS(qp)->state, to) == command->opcode)
            return command_status_for(
                command, qp_modify(ITS(qp), to, IN(struct ibv_qp_attr), command->in.value));
    }
    return COMMAND_WRONG_QP_STATE;
}

HANDLER(query_qp)
{
    struct ibv_qp_attr attr;

    qp_query(ITS(qp), &attr);
    return reply(command, &attr, sizeof attr);
}

HANDLER(list_qps)
{
    static const char *const states[] = {"reset", "init", "rtr", "rts", "sqd", "sqe", "error"};

    for (command->out.value = command->in.value; command->out.value < ROCE_QPS;
         command->out.value++) {
        const struct qp *qp = ENGINE->qps[command->out.value];

        if (!qp)
            continue;
        struct qp_report report = {.window = ENGINE->window,
                                   .qpn = qp->number,
                                   .far_qpn = qp->path.qpn,
                                   .mtu = qp->mtu,
                                   .sends_queued =
                                       qp->requester.sends.posted - qp->requester.sends.done,
                                   .sent = qp->counters.tx_sends + qp->counters.tx_acks,
                                   .received = qp->counters.rx_sends + qp->counters.rx_acks,
                                   .resent = qp->counters.resends,
                                   .dropped = qp->counters.drops};

        snprintf(report.type, sizeof report.type, "%s",
                 qp->box.type == IBV_QPT_RC   ? "RC"
                 : qp->box.type == IBV_QPT_UC ? "UC"
                                              : "UD");
        snprintf(report.state, sizeof report.state, "%s", states[qp->state]);
        if (qp->path.to)
            inet_ntop(AF_INET, &qp->path.to, report.far_address, sizeof report.far_address);
        if (!command_append(command, &report, sizeof report))
            break;
    }
    return COMMAND_GOOD;
}

/* Multicast. */

/* The group with that address, or else one that is free, or NULL. */
static struct group *find_group(struct engine *engine, uint32_t address)
{
    struct group *free = NULL;

    for (struct group *group = engine->groups; group < engine->groups + ROCE_GROUPS; group++) {
        if (group->count && group->address == address)
            return group;
        free = group->count ? free : group;
    }
    return free;
}

HANDLER(attach_qp)
{
    const uint32_t address = gid_address(IN(union ibv_gid));
    struct group *group = find_group(ENGINE, address);
    unsigned index = 0;

    if (ITS(qp)->box.type != IBV_QPT_UD || !IN_MULTICAST(ntohl(address)))
        return command_status_for(
            command,
            fail(EINVAL,
                 "only a UD queue pair can join a group, whose GID is an IPv4 multicast address"));
    while (group && index < group->count && group->qps[index] != ITS(qp))
        index++;
    const bool is_member = group && index < group->count;

    if (command->op_modifier == QP_DETACH && is_member)
        leave_group(ENGINE, group, index);
    if (command->op_modifier == QP_DETACH || is_member)
        return is_member ? COMMAND_GOOD : COMMAND_BAD_PARAMETER;
    if (!group || group->count == ROCE_GROUP_QPS)
        return command_status_for(command, fail(ENOMEM, "there can be %d groups of %d queue pairs",
                                                ROCE_GROUPS, ROCE_GROUP_QPS));
    int error = group->count ? 0 : ENGINE->ops->set_membership(ENGINE->owner, address, true);

    if (!error) {
        group->address = address;
        group->qps[group->count++] = ITS(qp);
        ITS(qp)->groups++;
    }
    return command_status_for(command, error);
}

HANDLER(read_group)
{
    if (command->in_modifier >= ROCE_GROUPS)
        return COMMAND_BAD_INDEX;
    const struct group *group = &ENGINE->groups[command->in_modifier];

    command->out.value = group->count ? group->address : 0;
    for (unsigned i = 0; i < group->count; i++)
        command_append(command, &group->qps[i]->number, sizeof(uint32_t));
    return COMMAND_GOOD;
}

/* The device and its port. */

HANDLER(do_nothing)
{
    return COMMAND_GOOD;
}

HANDLER(query_device)
{
    const struct ibv_device_attr attr = {
        .fw_ver = SHFI_VERSION,
        .max_mr_size = UINT64_MAX,
        .vendor_id = ROCE_VENDOR_ID,
        .vendor_part_id = ROCE_PART_ID,
        .page_size_cap = ~UINT64_C(0xFFF),
        .max_qp = ROCE_QPS - 2,
        .max_qp_wr = ROCE_MOST_WRS,
        .device_cap_flags = IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD |
                            IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                            IBV_DEVICE_RC_RNR_NAK_GEN,
        .max_sge = ROCE_MOST_SGES,
        .max_sge_rd = ROCE_MOST_SGES,
        .max_cq = 2 * ROCE_QPS,
        .max_cqe = ROCE_MOST_CQES,
        .max_mr = ROCE_MOST_MRS,
        .max_pd = ROCE_QPS,
        .max_qp_rd_atom = ROCE_MOST_READS,
        .max_res_rd_atom = ROCE_MOST_READS * ROCE_QPS,
        .max_qp_init_rd_atom = ROCE_MOST_READS,
        .atomic_cap = IBV_ATOMIC_GLOB,
        .max_mcast_grp = ROCE_GROUPS,
        .max_mcast_qp_attach = ROCE_GROUP_QPS,
        .max_total_mcast_qp_attach = ROCE_GROUPS * ROCE_GROUP_QPS,
        .max_ah = INT32_MAX,
        .max_srq = ROCE_QPS,
        .max_srq_wr = ROCE_MOST_WRS,
        .max_srq_sge = ROCE_MOST_SGES,
        .max_pkeys = 1,
        .local_ca_ack_delay = 14,
        .phys_port_cnt = 1};

    return reply(command, &attr, sizeof attr);
}

HANDLER(query_port)
{
    return command->in_modifier == 1 ? reply(command, &ENGINE->port, sizeof ENGINE->port)
                                     : COMMAND_BAD_INDEX;
}

HANDLER(switch_port)
{
    const bool is_up = command->opcode == ROCE_INIT_PORT;

    if (command->in_modifier != 1)
        return COMMAND_BAD_INDEX;
    if (ENGINE->port.is_up == is_up)
        return COMMAND_GOOD;
    ENGINE->port.is_up = is_up;
    engine_raise(
        ENGINE, NULL,
        (struct roce_event){is_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, .number = 1});
    if (!is_up && !LIST_EMPTY(&ENGINE->fpga_qps))
        engine_raise(ENGINE, NULL,
                     (struct roce_event){EVENT_FPGA_ERROR, FPGA_INTERNAL_LINK_ERROR, .number = 1});
    return COMMAND_GOOD;
}

HANDLER(set_port)
{
    struct port_box *port = &ENGINE->port;

    if (command->in_modifier != 1)
        return COMMAND_BAD_INDEX;
    if (command->op_modifier == SET_PORT_VLAN_TABLE && command->in.bytes == sizeof port->vlans) {
        memcpy(port->vlans, command->in.box, sizeof port->vlans);
    } else if (command->op_modifier == SET_PORT_GID_TABLE &&
               command->in.bytes == sizeof port->gids) {
        memcpy(port->gids, command->in.box, sizeof port->gids);
        engine_raise(ENGINE, NULL, (struct roce_event){IBV_EVENT_GID_CHANGE, .number = 1});
    } else {
        return COMMAND_BAD_PARAMETER;
    }
    return COMMAND_GOOD;
}

#define TRANSITION(opcode)                                                                         \
    {                                                                                              \
        opcode, FOR_OWN_PROCESS, RESOURCE_QP, sizeof(struct ibv_qp_attr), modify_qp                \
    }

void commands_init(struct engine *engine)
{
    static const struct command_row rows[] = {
        {ROCE_NOP, FOR_ANYONE, 0, 0, do_nothing},
        {ROCE_QUERY_DEV_CAP, FOR_ANYONE, 0, 0, query_device},
        {ROCE_QUERY_PORT, FOR_ANYONE, 0, 0, query_port},
        {ROCE_QUERY_IF_STAT, FOR_ANYONE, 0, 0, list_qps},
        {ROCE_READ_MCG, FOR_ANYONE, 0, 0, read_group},
        {ROCE_INIT_PORT, FOR_PRIVILEGED, 0, 0, switch_port},
        {ROCE_CLOSE_PORT, FOR_PRIVILEGED, 0, 0, switch_port},
        {ROCE_SET_PORT, FOR_PRIVILEGED, 0, 0, set_port},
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
        {ROCE_QP_ATTACH, FOR_OWN_PROCESS, RESOURCE_QP, sizeof(union ibv_gid), attach_qp},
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
