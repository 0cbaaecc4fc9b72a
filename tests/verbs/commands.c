/* The device's commands, doorbells and event queues. */
#include <arpa/inet.h>
#include <errno.h>

#include "lab.h"
#include "support/random.h"
#include "verbs/roce/fpga.h"

ROCE_SUITE(roce_commands);

static enum command_status run_command(struct side *side, uint16_t opcode, const void *object,
                                       uint8_t op_modifier, uint64_t value)
{
    return lab_command(side, opcode, object ? ((const struct resource *)object)->id : 1,
                       op_modifier, value, BOX(lab_attr));
}

Test(roce_commands, an_opcode_with_no_meaning_in_software_is_bad)
{
    static const uint16_t opcodes[] = {0x01 /* SYS_EN */, 0xFFF /* MAP_FA */, 0xFF6 /* RUN_FW */,
                                       0xFFA /* MAP_ICM */, 0x11 /* WRITE_MTT */};

    for (size_t i = 0; i < RTE_DIM(opcodes); i++)
        cr_assert_eq(run_command(&near, opcodes[i], NULL, 0, 0), COMMAND_BAD_OPCODE);
    cr_assert_eq(run_command(&near, ROCE_NOP, NULL, 0, 0), COMMAND_GOOD);
}

Test(roce_commands, only_the_transitions_of_the_state_machine_are_taken)
{
    static const char *const allowed[] = {"06", "0126", "036", "0346", "0346", "036", "06"};

    for (int from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++) {
        for (int to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++)
            cr_assert_eq(qp_transition(from, to) != 0,
                         strchr(allowed[from], '0' + to) ||
                             (from == IBV_QPS_RESET && to == IBV_QPS_INIT),
                         "%d to %d", from, to);
    }
    struct qp *qp = lab_new_qp(&near, IBV_QPT_RC, NULL);

    cr_assert_eq(run_command(&near, ROCE_RTR2RTS_QP, qp, 0, 0), COMMAND_WRONG_QP_STATE);
    cr_assert_eq(run_command(&near, ROCE_RST2INIT_QP, qp, 0, IBV_QP_PORT), COMMAND_BAD_PARAMETER);
    cr_assert_not_null(strstr((const char *)near.last.out.box, "also needs"));
    cr_assert_eq(run_command(&near, ROCE_RST2INIT_QP, near.cq, 0, 0), COMMAND_BAD_RESOURCE);
    for (int again = 0; again < 2; again++) {
        lab_ready(&near, qp, 5);
        cr_assert(!run_command(&near, ROCE_2ERR_QP, qp, 0, 0) &&
                  !run_command(&near, ROCE_2RST_QP, qp, 0, 0));
    }
}

Test(roce_commands, what_is_in_use_is_busy_and_what_is_anothers_is_refused)
{
    struct qp *qp = lab_new_qp(&near, IBV_QPT_RC, NULL);
    struct command command = {.opcode = ROCE_QUERY_QP, .in_modifier = qp->resource.id};

    for (enum command_rights rights = FOR_ANYONE; rights <= FOR_OWN_PROCESS; rights++) {
        command.client = &(struct command_client){rights};
        cr_assert_eq(command_execute(&near.engine.table, &command), COMMAND_WRONG_OWNER);
    }
    cr_assert_eq(run_command(&near, ROCE_HW2SW_CQ, near.cq, 0, 0), COMMAND_BUSY);
    cr_assert_eq(run_command(&near, ROCE_HW2SW_EQ, near.eq, 0, 0), COMMAND_BUSY);
    cr_assert_eq(run_command(&near, ROCE_FREE_RES, near.pd, RESOURCE_PD, 0), COMMAND_BUSY);
    cr_assert(!run_command(&near, ROCE_FREE_RES, qp, RESOURCE_QP, 0) &&
              !run_command(&near, ROCE_HW2SW_CQ, near.cq, 0, 0));
}

Test(roce_commands, queue_pairs_share_a_receive_queue_which_warns_at_its_limit)
{
    struct srq *srq = lab_make(&far, ROCE_SW2HW_SRQ, 0,
                               BOX(((struct srq_box){far.pd->resource.id, {3, 1, 0}, NULL})));

    for (uint64_t id = 0; id < 4; id++)
        cr_assert_eq(
            work_queue_post_receive(
                &srq->receives,
                &(struct ibv_recv_wr){id, NULL, &(struct ibv_sge){0, 8, far.mr->box.key}, 1}),
            id < 3 ? 0 : -ENOMEM);
    cr_assert_eq(run_command(&far, ROCE_ARM_SRQ, srq, 0, 2), COMMAND_GOOD);
    for (uint64_t id = 0; id < 2; id++) {
        cr_assert_eq(far.eq->produced, 0);
        near.qp = lab_new_qp(&near, IBV_QPT_RC, NULL);
        far.qp = lab_new_qp(&far, IBV_QPT_RC, srq);
        lab_ready(&near, near.qp, far.qp->number);
        lab_ready(&far, far.qp, near.qp->number);
        lab_post(&near, IBV_WR_SEND, 0, 8, 0);
        const struct ibv_wc entry = lab_expect(&far, IBV_WC_SUCCESS);

        cr_assert(entry.wr_id == id && entry.qp_num == far.qp->number);
    }
    lab_expect_event(far.eq, IBV_EVENT_SRQ_LIMIT_REACHED);
    run_command(&far, ROCE_2ERR_QP, far.qp, 0, 0);
    lab_expect_event(far.eq, IBV_EVENT_QP_LAST_WQE_REACHED);
}

Test(roce_commands, a_multicast_reaches_each_queue_pair_that_is_attached)
{
    const struct qp_path path = {near.address, inet_addr("239.1.2.3"), 0, 0};
    const struct ibv_send_wr wr = {.opcode = IBV_WR_SEND,
                                   .wr.ud = {NULL, ROCE_MULTICAST_QPN, LAB_QKEY}};
    const union ibv_gid group = gid_of(path.to);

    for (int i = 0; i < 3; i++) {
        lab_connect(IBV_QPT_UD);
        lab_receive(&far, 0, 100);
        cr_assert_eq(
            lab_command(&far, ROCE_QP_ATTACH, far.qp->resource.id, QP_ATTACH, 0, BOX(group)),
            COMMAND_GOOD);
    }
    cr_assert_eq(run_command(&far, ROCE_FREE_RES, far.qp, RESOURCE_QP, 0), COMMAND_BUSY);
    cr_assert_eq(lab_command(&far, ROCE_QP_ATTACH, far.qp->resource.id, QP_DETACH, 0, BOX(group)),
                 COMMAND_GOOD);
    requester_post(near.qp, &wr, &path);
    lab_run(0);
    cr_assert_eq(completions(&far), 2);
    cr_assert(!lab_command(&far, ROCE_READ_MCG, ROCE_GROUPS - 1, 0, 0, NULL, 0) &&
              far.last.out.value == path.to && far.last.out.bytes == 8);
}

Test(roce_commands, a_closed_port_passes_nothing_until_it_is_opened)
{
    lab_connect(IBV_QPT_RC);
    cr_assert_eq(run_command(&far, ROCE_CLOSE_PORT, NULL, 0, 0), COMMAND_GOOD);
    lab_post(&near, IBV_WR_RDMA_WRITE, 0, 8, 0);
    lab_run(100 * MILLISECOND);
    cr_assert(!completions(&near) && !run_command(&far, ROCE_INIT_PORT, NULL, 0, 0));
    lab_expect(&near, IBV_WC_SUCCESS);
    lab_expect_event(far.eq, IBV_EVENT_PORT_ERR);
    lab_expect_event(far.eq, IBV_EVENT_PORT_ACTIVE);
    cr_assert_eq(lab_command(&far, ROCE_QUERY_PORT, 2, 0, 0, NULL, 0), COMMAND_BAD_INDEX);
}

/* mlx5's commands. */

static uint8_t context[FPGA_BOX_BYTES];

/*
 * Makes an FPGA queue pair on `far`, connected to a new one on `near`. Returns the status of the
 * create command.
 */
static enum command_status make_fpga_qp(void)
{
    const union ibv_gid remote = gid_of(near.address);

    near.qp = lab_new_qp(&near, IBV_QPT_RC, NULL);
    set_fpga_state(context, FPGA_ACTIVE);
    set_fpga_remote_qpn(context, near.qp->number);
    set_fpga_retry_count(context, 1);
    memcpy(context + FPGA_REMOTE_IP_OFFSET, &remote, sizeof remote);
    const enum command_status status =
        lab_command(&far, ROCE_FPGA_CREATE_QP, 0, 0, 0, BOX(context));

    set_fpga_qpn(context, fpga_qpn(far.last.out.box));
    lab_ready(&near, near.qp, fpga_qpn(context));
    return status;
}

static const uint64_t *ask_fpga(uint16_t opcode)
{
    cr_assert_eq(lab_command(&far, opcode, 0, 0, 0, BOX(context)), COMMAND_GOOD);
    return far.last.out.box;
}

Test(roce_commands, an_fpga_queue_pair_echoes_and_its_counters_clear_as_they_are_read)
{
    cr_assert_eq(make_fpga_qp(), COMMAND_GOOD);
    lab_receive(&near, 9000, 3000);
    lab_post(&near, IBV_WR_SEND, 0, 3000, 0);
    lab_run(0);
    cr_assert(completions(&near) == 2 && text_matches(near.memory + 9000, 1, 0, 3000));
    const void *box = ask_fpga(ROCE_FPGA_QUERY_QP);

    cr_assert(fpga_state(box) == FPGA_ACTIVE && fpga_next_rcv_psn(box) == 3 &&
              fpga_next_send_psn(box) == 3 && fpga_remote_qpn(box) == near.qp->number);
    set_fpga_clear(context, 1);
    cr_assert_eq(be64toh(ask_fpga(ROCE_FPGA_QUERY_QP_COUNTERS)[FPGA_HEAD_BYTES / 8 + 1]), 3);
    cr_assert_eq(be64toh(ask_fpga(ROCE_FPGA_QUERY_QP_COUNTERS)[FPGA_HEAD_BYTES / 8 + 1]), 0);
    set_fpga_selects_state(context, 1);
    set_fpga_state(context, FPGA_ERROR);
    ask_fpga(ROCE_FPGA_MODIFY_QP);
    cr_assert_eq(fpga_state(ask_fpga(ROCE_FPGA_QUERY_QP)), FPGA_ERROR);
    ask_fpga(ROCE_FPGA_DESTROY_QP);
    cr_assert_eq(lab_command(&far, ROCE_FPGA_QUERY_QP, 0, 0, 0, BOX(context)),
                 COMMAND_BAD_RESOURCE);
}

Test(roce_commands, an_fpga_queue_pair_reports_its_errors_as_events)
{
    make_fpga_qp();
    lab_post(&near, IBV_WR_SEND, 0, 8, 0);
    lab_run(SECOND);
    cr_assert_eq(lab_expect_event(far.eq, EVENT_FPGA_QP_ERROR).syndrome, FPGA_RNR_EXPIRED);
    run_command(&far, ROCE_CLOSE_PORT, NULL, 0, 0);
    lab_expect_event(far.eq, IBV_EVENT_PORT_ERR);
    cr_assert_eq(lab_expect_event(far.eq, EVENT_FPGA_ERROR).syndrome, FPGA_INTERNAL_LINK_ERROR);
}

Test(roce_commands, a_vlan_must_be_in_both_of_the_ports_tables)
{
    const struct gid_entry gids[ROCE_GIDS] = {{far.address, 0, 7}};
    const uint16_t vlans[ROCE_VLANS] = {7};

    set_fpga_vid(context, 7);
    cr_assert_eq(lab_command(&far, ROCE_SET_PORT, 1, SET_PORT_GID_TABLE, 0, BOX(gids)),
                 COMMAND_GOOD);
    lab_expect_event(far.eq, IBV_EVENT_GID_CHANGE);
    cr_assert_eq(make_fpga_qp(), COMMAND_BAD_PARAMETER);
    cr_assert_eq(lab_command(&far, ROCE_SET_PORT, 1, SET_PORT_VLAN_TABLE, 0, BOX(vlans)),
                 COMMAND_GOOD);
    cr_assert_eq(make_fpga_qp(), COMMAND_GOOD);
}

/* The HiSilicon engine's doorbells and event queues. */

Test(roce_commands, doorbells_push_back_from_the_full_mark_down_to_the_empty_one)
{
    lab_is_blocked = true;
    for (int i = 0; i < DOORBELL_FULL_MARK; i++) {
        cr_assert_not(near.engine.doorbells.push_back);
        lab_connect(IBV_QPT_UC);
        near.qp->box.signals_all = false;
        lab_post(&near, IBV_WR_SEND, 0, 8, 0);
        lab_run(0);
    }
    lab_is_blocked = false;
    while (engine_doorbells(&near.engine) > DOORBELL_EMPTY_MARK) {
        cr_assert(near.engine.doorbells.push_back);
        engine_step(&near.engine);
    }
    cr_assert_not(near.engine.doorbells.push_back);
}

static void write_and_run(int times)
{
    while (times--)
        lab_post(&near, IBV_WR_RDMA_WRITE, 0, 8, 0);
    lab_run(0);
}

Test(roce_commands, a_moderated_event_waits_for_its_count_or_its_period)
{
    const struct moderation_box limits = {3, 100};

    lab_connect(IBV_QPT_RC);
    cr_assert_eq(lab_command(&near, ROCE_MODIFY_CQ, near.cq->resource.id, MODIFY_CQ_MODERATE, 0,
                             BOX(limits)),
                 COMMAND_GOOD);
    cq_arm(near.cq, false);
    write_and_run(2);
    cr_assert_eq(near.eq->produced, 0);
    write_and_run(1);
    lab_expect_event(near.eq, EVENT_COMPLETION);

    near.eq->moderation.limits = limits;
    cq_arm(near.cq, false);
    write_and_run(1);
    lab_run(199 * MICROSECOND);
    cr_assert_not(eq_take(near.eq, &(struct roce_event){0}));
    lab_run(MICROSECOND);
    lab_expect_event(near.eq, EVENT_COMPLETION);
}

Test(roce_commands, an_event_queue_warns_when_almost_full_and_loses_nothing)
{
    for (int i = 0; i < 4 * LAB_DEPTH; i++)
        run_command(&near, i % 2 ? ROCE_INIT_PORT : ROCE_CLOSE_PORT, NULL, 0, 0);
    for (int i = 0; i < 4 * LAB_DEPTH; i++) {
        if (i == LAB_DEPTH * 3 / 4)
            cr_assert_eq(lab_expect_event(near.eq, EVENT_ALMOST_OVERFLOW).number,
                         near.eq->resource.id);
        lab_expect_event(near.eq, i % 2 ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    }
}

Test(roce_commands, a_completion_queue_that_overflows_says_so)
{
    struct ibv_wc entries[4];

    lab_connect(IBV_QPT_RC);
    cr_assert_eq(run_command(&near, ROCE_MODIFY_CQ, near.cq, MODIFY_CQ_RESIZE, 2), COMMAND_GOOD);
    write_and_run(3);
    lab_expect_event(near.eq, IBV_EVENT_CQ_ERR);
    cr_assert_eq(cq_take(near.cq, entries, 4), 2);
    cr_assert_eq(cq_take(near.cq, entries, 4), -EOVERFLOW);
}

Test(roce_commands, a_region_that_moves_to_a_newer_domain_is_freed_before_it)
{
    struct mr_box box = near.mr->box;

    box.pd = ((struct pd *)lab_make(&near, ROCE_ALLOC_RES, RESOURCE_PD, NULL, 0))->resource.id;
    cr_assert_eq(lab_command(&near, ROCE_SW2HW_MPT, near.mr->resource.id, MPT_CHANGE, 0, BOX(box)),
                 COMMAND_GOOD);
    cr_assert_eq(LIST_FIRST(&near.engine.table.resources), &near.mr->resource);
}
