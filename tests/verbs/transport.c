/* RC, UC and UD behave as the InfiniBand specification says. */
#include <arpa/inet.h>

#include "lab.h"
#include "support/random.h"

ROCE_SUITE(roce_transport);

enum {
    PART_BYTES = LAB_BYTES / 8,
    GRH_BYTES = 40,
};

static uint64_t seed;

/* Loses a tenth of the packets, duplicates a tenth, and delays a tenth. */
static unsigned bad_network(const struct lab_frame *frame)
{
    static struct lab_frame late;
    const unsigned choice = random_below(&seed, 10);

    if (choice == 0 && late.to)
        lab_deliver(&late);
    if (choice == 0)
        late = *frame;
    return choice < 2 ? 0 : choice == 2 ? 2 : 1;
}

/*
 * Posts one random operation at that offset of both memories, and applies it to the models. True if
 * it uses a receive.
 */
static bool post_one(uint8_t *near_model, uint8_t *far_model, uint64_t at)
{
    const enum ibv_wr_opcode opcode = random_below(&seed, IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
    const uint32_t length =
        opcode > IBV_WR_RDMA_READ ? 8 : random_below(&seed, 1 << random_below(&seed, 18));
    const bool receives = opcode > IBV_WR_RDMA_WRITE && opcode < IBV_WR_RDMA_READ;
    uint64_t *word = (uint64_t *)(far_model + at);

    text_fill(near.memory + at, seed, 0, length);
    text_fill(near_model + at, seed, 0, length);
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP && seed % 2)
        *word = *(uint64_t *)(far.memory + at) = 1;
    memcpy((opcode < IBV_WR_RDMA_READ ? far_model : near_model) + at,
           (opcode < IBV_WR_RDMA_READ ? near_model : far_model) + at, length);
    *word = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD               ? *word + 1
            : opcode == IBV_WR_ATOMIC_CMP_AND_SWP && *word == 1 ? 0
                                                                : *word;
    if (receives)
        lab_receive(&far, at, length);
    lab_post(&near, opcode, at, length, at);
    return receives;
}

Test(roce_transport, rc_matches_a_plain_model_on_a_bad_network)
{
    static alignas(uint64_t) uint8_t near_model[LAB_BYTES], far_model[LAB_BYTES];

    lab_connect(IBV_QPT_RC);
    lab_wire = bad_network;
    memcpy(near_model, near.memory, LAB_BYTES);
    memcpy(far_model, far.memory, LAB_BYTES);
    for (int round = 0; round < 300; round++) {
        unsigned receives = 0;

        for (uint64_t at = 0; at < LAB_BYTES; at += PART_BYTES)
            receives += post_one(near_model, far_model, at);
        for (uint64_t at = 0; at < LAB_BYTES; at += PART_BYTES)
            cr_assert_eq(lab_expect(&near, IBV_WC_SUCCESS).wr_id, at);
        cr_assert_eq(completions(&far), receives);
        while (receives--) {
            const struct ibv_wc entry = lab_expect(&far, IBV_WC_SUCCESS);

            cr_assert(!(entry.wc_flags & IBV_WC_WITH_IMM) ||
                      ntohl(entry.imm_data) == entry.byte_len);
        }
        cr_assert(!memcmp(near_model, near.memory, LAB_BYTES) &&
                      !memcmp(far_model, far.memory, LAB_BYTES),
                  "round %d", round);
    }
}

static unsigned lose_all(const struct lab_frame *frame)
{
    return 0;
}

Test(roce_transport, a_silent_peer_is_an_error_after_the_retries_and_the_rest_is_flushed)
{
    lab_connect(IBV_QPT_RC);
    lab_wire = lose_all;
    lab_post(&near, IBV_WR_SEND, 0, 8, 0);
    lab_post(&near, IBV_WR_SEND, 8, 8, 0);
    lab_receive(&near, 16, 8);
    lab_expect(&near, IBV_WC_RETRY_EXC_ERR);
    cr_assert_eq(near.engine.now, 8 * (UINT64_C(4096) << 14));
    cr_assert_eq(lab_expect(&near, IBV_WC_WR_FLUSH_ERR).wr_id, 8);
    cr_assert_eq(lab_expect(&near, IBV_WC_WR_FLUSH_ERR).wr_id, 16);
    lab_post(&near, IBV_WR_SEND, 0, 8, 0);
    lab_expect(&near, IBV_WC_WR_FLUSH_ERR);
}

Test(roce_transport, rnr_retries_run_out)
{
    lab_attr.rnr_retry = 2;
    lab_connect(IBV_QPT_RC);
    lab_post(&near, IBV_WR_RDMA_WRITE_WITH_IMM, 0, 8, 0);
    lab_expect(&near, IBV_WC_RNR_RETRY_EXC_ERR);
    cr_assert(near.engine.now == 2 * 640 * MICROSECOND && far.qp->state == IBV_QPS_RTS);
}

Test(roce_transport, a_write_out_of_bounds_or_without_access_fails_both_ends_and_changes_nothing)
{
    for (int forbids = 0; forbids <= 1; forbids++) {
        lab_attr.qp_access_flags = forbids ? IBV_ACCESS_REMOTE_READ : ALL_ACCESS;
        lab_connect(IBV_QPT_RC);
        lab_post(&near, IBV_WR_RDMA_WRITE, 0, 5000, forbids ? 0 : LAB_BYTES - 4999);
        lab_expect(&near, IBV_WC_REM_ACCESS_ERR);
        cr_assert_eq(lab_expect_event(far.eq, IBV_EVENT_QP_ACCESS_ERR).number, far.qp->number);
        cr_assert(near.qp->state == IBV_QPS_ERR && far.qp->state == IBV_QPS_ERR &&
                  text_matches(far.memory, 2, 0, LAB_BYTES));
    }
}

Test(roce_transport, a_short_receive_and_a_bad_local_key_have_their_own_errors)
{
    lab_connect(IBV_QPT_RC);
    lab_receive(&far, 0, 2000);
    lab_post(&near, IBV_WR_SEND, 0, 2001, 0);
    lab_expect(&far, IBV_WC_LOC_LEN_ERR);
    lab_expect(&near, IBV_WC_REM_INV_REQ_ERR);
    cr_assert(text_matches(far.memory + 2000, 2, 2000, 8));

    lab_connect(IBV_QPT_RC);
    lab_post(&near, IBV_WR_RDMA_WRITE, 0, 8, 0);
    lab_post(&near, IBV_WR_RDMA_WRITE, LAB_BYTES - 1, 2, 0);
    lab_expect(&near, IBV_WC_SUCCESS);
    lab_expect(&near, IBV_WC_LOC_PROT_ERR);
}

static unsigned lose_psn_1(const struct lab_frame *frame)
{
    cr_assert_eq(frame->to, &far, "nothing is acknowledged");
    return frame->packet.psn != 1;
}

Test(roce_transport, uc_loses_only_the_message_that_has_a_gap)
{
    lab_connect(IBV_QPT_UC);
    lab_wire = lose_psn_1;
    lab_receive(&far, 0, 5000);
    lab_post(&near, IBV_WR_SEND, 0, 3000, 0);
    lab_post(&near, IBV_WR_SEND_WITH_IMM, 7000, 4000, 0);
    cr_assert(lab_expect(&far, IBV_WC_SUCCESS).byte_len == 4000 &&
              text_matches(far.memory, 1, 7000, 4000));
    cr_assert(completions(&near) == 2 && !completions(&far));
}

Test(roce_transport, a_datagram_comes_after_its_ip_header_and_needs_the_qkey)
{
    lab_connect(IBV_QPT_UD);
    lab_receive(&far, 0, 2000);
    far.qp->attr.qkey++;
    lab_post(&near, IBV_WR_SEND, 0, 5, 0);
    lab_expect(&near, IBV_WC_SUCCESS);
    cr_assert(!completions(&far) && far.engine.port.bad_qkeys == 1);
    far.qp->attr.qkey--;
    lab_post(&near, IBV_WR_SEND, 0, LAB_MTU, 0);
    const struct ibv_wc entry = lab_expect(&far, IBV_WC_SUCCESS);

    cr_assert(entry.byte_len == GRH_BYTES + LAB_MTU && entry.src_qp == near.qp->number &&
              entry.wc_flags == IBV_WC_GRH);
    cr_assert(!memcmp(far.memory + GRH_BYTES - 8, &near.address, 4) &&
              text_matches(far.memory + GRH_BYTES, 1, 0, LAB_MTU));

    lab_expect(&near, IBV_WC_SUCCESS);
    lab_post(&near, IBV_WR_SEND, 0, LAB_MTU + 1, 0);
    lab_expect(&near, IBV_WC_LOC_LEN_ERR);
    cr_assert_eq(near.qp->state, IBV_QPS_SQE);
    cr_assert_eq(lab_command(&near, ROCE_SQERR2RTS_QP, near.qp->resource.id, 0, 0, BOX(lab_attr)),
                 COMMAND_GOOD);
}

Test(roce_transport, a_fenced_write_waits_for_the_read_before_it)
{
    struct ibv_sge sge = {0, 3000, near.mr->box.key};

    lab_connect(IBV_QPT_RC);
    lab_post(&near, IBV_WR_RDMA_READ, 0, 3000, 0);
    requester_post(near.qp,
                   &(struct ibv_send_wr){0, NULL, &sge, 1, IBV_WR_RDMA_WRITE, IBV_SEND_FENCE,
                                         .wr.rdma = {9000, far.mr->box.key}},
                   NULL);
    lab_run(0);
    cr_assert(completions(&near) == 2 && text_matches(far.memory + 9000, 2, 0, 3000));
}

Test(roce_transport, a_draining_queue_pair_finishes_what_it_began_and_holds_the_rest)
{
    lab_connect(IBV_QPT_RC);
    lab_post(&near, IBV_WR_SEND, 0, 3000, 0);
    lab_run(0);
    lab_attr.en_sqd_async_notify = true;
    cr_assert_eq(lab_command(&near, ROCE_RTS2SQD_QP, near.qp->resource.id, 0,
                             IBV_QP_EN_SQD_ASYNC_NOTIFY, BOX(lab_attr)),
                 COMMAND_GOOD);
    lab_post(&near, IBV_WR_RDMA_WRITE, 0, 8, 0);
    lab_receive(&far, 0, 3000);
    lab_run(SECOND);
    lab_expect_event(near.eq, IBV_EVENT_SQ_DRAINED);
    cr_assert_eq(completions(&near), 1);
    cr_assert_eq(lab_command(&near, ROCE_SQD2RTS_QP, near.qp->resource.id, 0, 0, BOX(lab_attr)),
                 COMMAND_GOOD);
    lab_run(0);
    cr_assert_eq(completions(&near), 2);
}

/* Delivers a damaged copy before each packet. Nothing outside the registered region may change. */
static unsigned mangle(const struct lab_frame *frame)
{
    struct lab_frame mangled = *frame;

    for (int i = random_below(&seed, 3); i >= 0; i--)
        mangled.ip[random_below(&seed, RTE_MIN(frame->size, 72U))] ^= 1 << random_below(&seed, 8);
    mangled.size -= seed % 8 ? 0 : random_below(&seed, frame->size);
    lab_deliver(&mangled);
    return 1;
}

Test(roce_transport, mangled_packets_reach_no_memory_that_is_not_registered)
{
    far.mr->box.length = near.mr->box.length = 4096;
    lab_wire = mangle;
    for (int round = 0; round < 2000; round++) {
        lab_connect(IBV_QPT_RC);
        lab_receive(&far, 0, 4096);
        lab_post(&near, round % 7, 0, round % 7 > IBV_WR_RDMA_READ ? 8 : 4096, 0);
        lab_run(MILLISECOND);
        for (struct side *side = &near; side; side = side == &near ? &far : NULL)
            lab_command(side, ROCE_FREE_RES, side->qp->resource.id, RESOURCE_QP, 0, NULL, 0);
    }
    cr_assert(text_matches(near.memory + 4096, 1, 4096, LAB_BYTES - 4096) &&
              text_matches(far.memory + 4096, 2, 4096, LAB_BYTES - 4096));
}
