/*
 * mlx5's FPGA commands. They query any RC queue pair, and make ones that belong to the device
 * itself. In place of an FPGA's logic, such a queue pair sends every message back.
 */
#include "verbs/roce/fpga.h"

#include <errno.h>
#include <rte_ether.h>

#include "core/base/error.h"
#include "verbs/roce/handlers.h"

enum {
    BUFFERS = 16,
    ACK_TIMEOUT = 14,
    RNR_TIMER = 12,
};

struct fpga_qp {
    struct qp qp; /* first, because it begins with the struct resource */
    struct pd pd;
    struct cq cq;
    struct mr mr;
    uint8_t context[FPGA_BOX_BYTES]; /* the box that created it */
    LIST_ENTRY(fpga_qp) entry;
    uint8_t buffers[BUFFERS][FPGA_MOST_MESSAGE];
};

static struct ibv_sge buffer_at(const struct fpga_qp *fpga, uint64_t index, uint32_t length)
{
    return (struct ibv_sge){index * FPGA_MOST_MESSAGE, length, fpga->mr.box.key};
}

static void post_receive(struct fpga_qp *fpga, uint64_t index)
{
    struct ibv_sge sge = buffer_at(fpga, index, FPGA_MOST_MESSAGE);

    responder_post(&fpga->qp, &(struct ibv_recv_wr){index, NULL, &sge, 1});
}

void fpga_echo(struct engine *engine)
{
    struct fpga_qp *fpga;
    struct ibv_wc done;

    LIST_FOREACH (fpga, &engine->fpga_qps, entry) {
        while (cq_take(&fpga->cq, &done, 1) == 1 && !done.status) {
            struct ibv_sge sge = buffer_at(fpga, done.wr_id, done.byte_len);

            if (done.opcode == IBV_WC_RECV)
                requester_post(
                    &fpga->qp,
                    &(struct ibv_send_wr){done.wr_id, NULL, &sge, 1, .opcode = IBV_WR_SEND}, NULL);
            else
                post_receive(fpga, done.wr_id);
        }
    }
}

/*
 * The index of the GID for the context's own address. If the context gives no address, that of the
 * first GID on its VLAN. -1 if there is none.
 */
static int find_gid(const struct port_box *port, const uint8_t *context)
{
    const uint32_t wanted = gid_address((const union ibv_gid *)(context + FPGA_OWN_IP_OFFSET)),
                   vlan = fpga_vid(context);
    bool admits_vlan = !vlan;

    for (int i = 0; i < ROCE_VLANS; i++)
        admits_vlan |= port->vlans[i] == vlan;
    for (int i = 0; admits_vlan && i < ROCE_GIDS; i++) {
        if (port->gids[i].address && port->gids[i].vlan == vlan &&
            (!wanted || port->gids[i].address == wanted))
            return i;
    }
    return -1;
}

static int activate_fpga_qp(struct fpga_qp *fpga)
{
    const uint8_t *context = fpga->context;
    const int gid = find_gid(&fpga->qp.engine->port, context);
    struct ibv_qp_attr attr = {
        .path_mtu = IBV_MTU_1024,
        .rq_psn = fpga_next_rcv_psn(context),
        .sq_psn = fpga_next_send_psn(context),
        .dest_qp_num = fpga_remote_qpn(context),
        .ah_attr = {.grh = {.sgid_index = gid, .traffic_class = fpga_traffic_class(context)},
                    .is_global = 1,
                    .port_num = 1},
        .min_rnr_timer = RNR_TIMER,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = fpga_retry_count(context),
        .rnr_retry = fpga_rnr_retry(context)};

    if (gid < 0)
        return fail(EINVAL, "the port has no such address on VLAN %lu", fpga_vid(context));
    memcpy(&attr.ah_attr.grh.dgid, context + FPGA_REMOTE_IP_OFFSET, sizeof(union ibv_gid));
    int error = qp_modify(&fpga->qp, IBV_QPS_RTR, &attr,
                          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

    return error ? error
                 : qp_modify(&fpga->qp, IBV_QPS_RTS, &attr,
                             IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                 IBV_QP_MAX_QP_RD_ATOMIC);
}

static void release_fpga_qp(void *context, struct resource *resource)
{
    struct fpga_qp *fpga = (struct fpga_qp *)resource;

    if (fpga->qp.engine) {
        LIST_REMOVE(fpga, entry);
        qp_close(&fpga->qp);
    }
    if (fpga->mr.pd)
        mr_close(context, &fpga->mr);
    cq_close(&fpga->cq);
    free(fpga);
}

static int open_parts(struct engine *engine, struct fpga_qp *fpga)
{
    int error = cq_open(engine, &fpga->cq, NULL, &(struct cq_box){.depth = BUFFERS});

    fpga->qp = (struct qp){
        .resource = {.kind = RESOURCE_FPGA_QP, .release = release_fpga_qp},
        .box = {.type = IBV_QPT_RC, .signals_all = true, .cap = {BUFFERS, BUFFERS, 1, 1, 0}},
        .pd = &fpga->pd,
        .send_cq = &fpga->cq,
        .recv_cq = &fpga->cq,
        .is_fpga = true};
    if (error ||
        (error = mr_open(engine, &fpga->mr, &fpga->pd,
                         &(struct mr_box){.access = IBV_ACCESS_LOCAL_WRITE,
                                          .base = fpga->buffers,
                                          .length = sizeof fpga->buffers})) ||
        (error = qp_open(engine, &fpga->qp)))
        return error;
    LIST_INSERT_HEAD(&engine->fpga_qps, fpga, entry);
    qp_modify(&fpga->qp, IBV_QPS_INIT, &(struct ibv_qp_attr){.port_num = 1},
              IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    for (int i = 0; i < BUFFERS; i++)
        post_receive(fpga, i);
    return fpga_state(fpga->context) == FPGA_ACTIVE ? activate_fpga_qp(fpga) : 0;
}

/* Commands. */

static uint8_t *empty_reply(struct command *command, size_t bytes)
{
    command->out.bytes = bytes;
    return memset(command->out.box, 0, bytes);
}

static void write_context(const struct qp *qp, uint8_t *box)
{
    const union ibv_gid remote = gid_of(qp->path.to), own = gid_of(qp->path.from);

    if (qp->is_fpga)
        memcpy(box + FPGA_HEAD_BYTES, ((const struct fpga_qp *)qp)->context + FPGA_HEAD_BYTES,
               FPGA_BOX_BYTES - FPGA_HEAD_BYTES);
    set_fpga_state(box, qp->state == IBV_QPS_ERR   ? FPGA_ERROR
                        : qp->state >= IBV_QPS_RTR ? FPGA_ACTIVE
                                                   : FPGA_INIT);
    set_fpga_ether_type(box, RTE_ETHER_TYPE_IPV4);
    set_fpga_pkey(box, ROCE_DEFAULT_PKEY);
    if (qp->state < IBV_QPS_RTR)
        return;
    set_fpga_traffic_class(box, qp->path.traffic_class);
    set_fpga_next_rcv_psn(box, qp->responder.expected_psn);
    set_fpga_next_send_psn(box, qp->requester.highest);
    set_fpga_remote_qpn(box, qp->path.qpn);
    set_fpga_rnr_retry(box, qp->attr.rnr_retry);
    set_fpga_retry_count(box, qp->attr.retry_cnt);
    memcpy(box + FPGA_REMOTE_IP_OFFSET, &remote, sizeof remote);
    memcpy(box + FPGA_OWN_IP_OFFSET, &own, sizeof own);
}

enum command_status fpga_create(struct command_table *table, struct command *command)
{
    if (command->in.bytes < FPGA_BOX_BYTES || fpga_service(command->in.box) ||
        fpga_state(command->in.box) > FPGA_ACTIVE)
        return COMMAND_BAD_PARAMETER;
    struct fpga_qp *fpga = calloc(1, sizeof *fpga);

    if (!fpga)
        return command_status_for(command, fail_no_memory());
    memcpy(fpga->context, command->in.box, sizeof fpga->context);
    int error = open_parts(ENGINE, fpga);

    if (error) {
        release_fpga_qp(ENGINE, &fpga->qp.resource);
        return command_status_for(command, error);
    }
    write_context(&fpga->qp, empty_reply(command, FPGA_BOX_BYTES));
    set_fpga_qpn(command->out.box, fpga->qp.number);
    return resource_add(table, command, &fpga->qp.resource);
}

/* The RC queue pair that the box names, or NULL. */
static struct qp *named_qp(struct command_table *table, const struct command *command,
                           size_t least_bytes)
{
    struct qp *qp =
        command->in.bytes >= least_bytes ? engine_qp(ENGINE, fpga_qpn(command->in.box)) : NULL;

    return qp && qp->box.type == IBV_QPT_RC ? qp : NULL;
}

/*
 * Only the state can be changed. Any RC queue pair can be put in the error state, and its program
 * then gets IBV_EVENT_QP_FATAL.
 */
enum command_status fpga_modify(struct command_table *table, struct command *command)
{
    struct qp *qp = named_qp(table, command, FPGA_BOX_BYTES);
    const enum fpga_state state = fpga_state(command->in.box);

    if (!qp)
        return COMMAND_BAD_RESOURCE;
    empty_reply(command, FPGA_HEAD_BYTES);
    if (!fpga_selects_state(command->in.box) || (state == FPGA_ERROR && qp->state == IBV_QPS_ERR))
        return COMMAND_GOOD;
    if (state == FPGA_ERROR) {
        qp_raise(qp, IBV_EVENT_QP_FATAL, 0);
        qp_fail(qp);
        return COMMAND_GOOD;
    }
    if (!qp->is_fpga || qp->resource.owner != command->client)
        return COMMAND_WRONG_OWNER;
    return state == FPGA_ACTIVE && qp->state == IBV_QPS_INIT
               ? command_status_for(command, activate_fpga_qp((struct fpga_qp *)qp))
               : COMMAND_WRONG_QP_STATE;
}

enum command_status fpga_query(struct command_table *table, struct command *command)
{
    const struct qp *qp = named_qp(table, command, FPGA_HEAD_BYTES);

    if (qp)
        write_context(qp, empty_reply(command, FPGA_BOX_BYTES));
    return qp ? COMMAND_GOOD : COMMAND_BAD_RESOURCE;
}

enum command_status fpga_destroy(struct command_table *table, struct command *command)
{
    struct qp *qp = named_qp(table, command, FPGA_HEAD_BYTES);

    if (!qp || !qp->is_fpga || qp->resource.owner != command->client)
        return qp ? COMMAND_WRONG_OWNER : COMMAND_BAD_RESOURCE;
    resource_free(table, &qp->resource);
    empty_reply(command, FPGA_HEAD_BYTES);
    return COMMAND_GOOD;
}

enum command_status fpga_query_counters(struct command_table *table, struct command *command)
{
    struct qp *qp = named_qp(table, command, FPGA_HEAD_BYTES);

    if (!qp)
        return COMMAND_BAD_RESOURCE;
    const struct qp_counters *counters = &qp->counters;
    const uint64_t words[FPGA_COUNTERS] = {htobe64(counters->rx_acks), htobe64(counters->rx_sends),
                                           htobe64(counters->tx_acks), htobe64(counters->tx_sends),
                                           htobe64(counters->drops)};

    memcpy(empty_reply(command, FPGA_BOX_BYTES) + FPGA_HEAD_BYTES, words, sizeof words);
    if (fpga_clear(command->in.box))
        qp->counters = (struct qp_counters){0};
    return COMMAND_GOOD;
}
