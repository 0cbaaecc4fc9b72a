/* The commands about the device as a whole, and its port. */
#include <arpa/inet.h>
#include <stdio.h>

#include "verbs/roce/handlers.h"
#include "verbs/roce/report.h"

HANDLER(adapter_list_qps)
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
                                   .resent = qp->counters.retransmits,
                                   .dropped = qp->counters.drops + qp->counters.unsent};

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

HANDLER(adapter_query)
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

    return reply_with(command, &attr, sizeof attr);
}

HANDLER(adapter_query_port)
{
    return command->in_modifier == 1 ? reply_with(command, &ENGINE->port, sizeof ENGINE->port)
                                     : COMMAND_BAD_INDEX;
}

HANDLER(adapter_switch_port)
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

HANDLER(adapter_set_port)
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
