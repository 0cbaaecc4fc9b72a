/* Failures that other RoCE engines have shipped. */
#include <errno.h>

#include "lab.h"
#include "support/random.h"

ROCE_SUITE(roce_failures);

static unsigned seen;
static struct lab_frame kept;

static unsigned lose_every_seventh(const struct lab_frame *frame)
{
    return ++seen % 7 != 0;
}

static void start_near_the_wrap(struct side *side)
{
    struct work_queue *sends = &side->qp->requester.sends,
                      *receives = &side->qp->responder.receives;

    sends->posted = sends->done = side->qp->requester.next = receives->posted = receives->done =
        UINT32_MAX - 5;
    side->cq->produced = side->cq->consumed = side->eq->produced = side->eq->consumed =
        UINT32_MAX - 5;
    side->qp->responder.replies_queued = side->qp->responder.replies_sent =
        side->qp->responder.atomics = UINT32_MAX - 5;
    side->qp->responder.msn = ROCE_24_BITS - 5;
}

Test(roce_failures, psns_msns_and_indices_all_wrap)
{
    near.engine.doorbells.issued = near.engine.doorbells.served = (1U << DOORBELL_POINTER_BITS) - 5;
    lab_attr.sq_psn = ROCE_24_BITS - 20;
    lab_connect(IBV_QPT_RC);
    start_near_the_wrap(&near);
    start_near_the_wrap(&far);
    lab_wire = lose_every_seventh;
    for (uint64_t at = 0; at < 30 * UINT64_C(5000); at += 5000) {
        lab_receive(&far, at, 5000);
        lab_post(&near, IBV_WR_SEND, at, 5000, 0);
        lab_post(&near, IBV_WR_RDMA_READ, LAB_BYTES / 2 + at, 5000, at);
    }
    for (uint64_t at = 0; at < 30 * UINT64_C(5000); at += 5000) {
        cr_assert_eq(lab_expect(&near, IBV_WC_SUCCESS).wr_id, at);
        cr_assert_eq(lab_expect(&near, IBV_WC_SUCCESS).wr_id, LAB_BYTES / 2 + at);
        cr_assert_eq(lab_expect(&far, IBV_WC_SUCCESS).wr_id, at);
    }
    cr_assert(text_matches(near.memory + LAB_BYTES / 2, 1, 0, 150000));
    cr_assert(index_distance(2, ROCE_24_BITS, 24) == 3 &&
              index_distance(ROCE_24_BITS, 2, 24) == -3);
}

static unsigned check_the_pad(const struct lab_frame *frame)
{
    struct lab_frame damaged = *frame;

    cr_assert_eq(frame->packet.pad, -frame->packet.length % 4);
    damaged.ip[frame->size - ROCE_ICRC_BYTES - 1] ^= 1;
    cr_assert_not(roce_icrc_is_right(damaged.ip, damaged.size));
    seen += frame->packet.pad > 0;
    return 1;
}

Test(roce_failures, the_icrc_covers_the_pad_and_a_write_may_be_one_byte_over_the_mtu)
{
    static const uint32_t sizes[] = {1, 2, 3, 5, LAB_MTU - 1, LAB_MTU, LAB_MTU + 1};

    lab_connect(IBV_QPT_RC);
    lab_wire = check_the_pad;
    for (size_t i = 0; i < RTE_DIM(sizes); i++) {
        lab_post(&near, IBV_WR_RDMA_WRITE, 0, sizes[i], 0);
        lab_expect(&near, IBV_WC_SUCCESS);
        cr_assert(text_matches(far.memory, 1, 0, sizes[i]) &&
                  text_matches(far.memory + sizes[i], 2, sizes[i], 8));
    }
    cr_assert_eq(seen, 6);
}

Test(roce_failures, a_read_or_write_of_nothing_needs_no_key)
{
    lab_connect(IBV_QPT_RC);
    for (int reads = 0; reads <= 1; reads++) {
        const struct ibv_send_wr wr = {.sg_list = &(struct ibv_sge){1, 0, 1},
                                       .num_sge = reads,
                                       .opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                                       .wr.rdma = {UINT64_MAX, 0xBAD}};

        cr_assert_eq(requester_post(near.qp, &wr, NULL), 0);
        lab_expect(&near, IBV_WC_SUCCESS);
    }
}

static unsigned count_requests(const struct lab_frame *frame)
{
    seen += frame->to == &far;
    return 1;
}

Test(roce_failures, the_retransmit_timer_does_not_cut_an_rnr_wait_short)
{
    lab_attr.min_rnr_timer = 0; /* 655.36 ms */
    lab_attr.timeout = lab_attr.retry_cnt = 1;
    lab_connect(IBV_QPT_RC);
    lab_wire = count_requests;
    lab_post(&near, IBV_WR_SEND, 0, 8, 0);
    lab_run(655 * MILLISECOND);
    cr_assert(seen == 1 && !completions(&near));
    lab_run(10 * SECOND);
    cr_assert(seen == 17 && !completions(&near), "%u", seen);
    lab_receive(&far, 0, 8);
    lab_expect(&near, IBV_WC_SUCCESS);
}

static unsigned repeat_the_read_in_a_write(const struct lab_frame *frame)
{
    if (frame->packet.opcode == ROCE_READ_REQUEST)
        kept = *frame;
    if (frame->packet.opcode == ROCE_WRITE_FIRST + 1 && ++seen)
        lab_deliver(&kept);
    return 1;
}

Test(roce_failures, a_duplicate_read_does_not_disturb_a_write_in_progress)
{
    lab_connect(IBV_QPT_RC);
    lab_wire = repeat_the_read_in_a_write;
    lab_post(&near, IBV_WR_RDMA_READ, 90000, 100, 50000);
    lab_post(&near, IBV_WR_RDMA_WRITE, 0, 4 * LAB_MTU, 0);
    lab_expect(&near, IBV_WC_SUCCESS);
    lab_expect(&near, IBV_WC_SUCCESS);
    cr_assert(seen == 2 && !near.qp->counters.retransmits);
    cr_assert(text_matches(far.memory, 1, 0, 4 * LAB_MTU) &&
              text_matches(far.memory + 50000, 2, 50000, 5000));
}

static unsigned lose_the_end_of_a_read(const struct lab_frame *frame)
{
    if (frame->packet.opcode == ROCE_READ_REQUEST) {
        kept = *frame;
        seen++;
    }
    return seen > 1 || frame->packet.opcode != ROCE_READ_RESPONSE_FIRST + 2;
}

Test(roce_failures, a_later_ack_does_not_skip_a_read_and_only_its_lost_part_is_retransmitted)
{
    lab_connect(IBV_QPT_RC);
    lab_wire = lose_the_end_of_a_read;
    lab_post(&near, IBV_WR_RDMA_READ, 0, 3 * LAB_MTU + 7, 10000);
    lab_post(&near, IBV_WR_RDMA_WRITE, 90000, 8, 0);
    cr_assert_eq(lab_expect(&near, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
    cr_assert(text_matches(near.memory, 2, 10000, 3 * LAB_MTU + 7));
    cr_assert(seen == 2 && kept.packet.dma_length == 7 &&
              kept.packet.address == 10000 + 3 * LAB_MTU && kept.packet.psn == 3);
    cr_assert_eq(near.engine.now, 0, "it waited for a timer");
    lab_expect(&near, IBV_WC_SUCCESS);
}

static unsigned lose_two_atomic_acks(const struct lab_frame *frame)
{
    return frame->packet.opcode == ROCE_ATOMIC_ACKNOWLEDGE ? ++seen > 2 : 2;
}

Test(roce_failures, a_duplicate_atomic_returns_the_saved_value_and_an_unaligned_one_fails)
{
    uint64_t *word = (uint64_t *)far.memory;

    lab_connect(IBV_QPT_RC);
    lab_wire = lose_two_atomic_acks;
    *word = 41;
    lab_post(&near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8, 0);
    lab_expect(&near, IBV_WC_SUCCESS);
    cr_assert(seen > 2 && *word == 42 && *(uint64_t *)near.memory == 41);
    lab_post(&near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8, 12);
    lab_expect(&near, IBV_WC_REM_INV_REQ_ERR);
    lab_expect_event(far.eq, IBV_EVENT_QP_REQ_ERR);
    cr_assert(text_matches(far.memory + 8, 2, 8, 16));
}

Test(roce_failures, keys_still_work_after_65536_registrations)
{
    const struct mr_box box = far.mr->box;
    const uint32_t first = far.mr->resource.id;

    lab_connect(IBV_QPT_RC);
    for (int i = 0; i < 140000; i++) {
        if (i % 2)
            lab_command(&far, ROCE_HW2SW_MPT, far.mr->resource.id, 0, 0, NULL, 0);
        far.mr = lab_make(&far, ROCE_SW2HW_MPT, 0, BOX(box));
    }
    lab_post(&near, IBV_WR_RDMA_WRITE, 0, 8, 0);
    lab_expect(&near, IBV_WC_SUCCESS);
    cr_assert_not_null(mr_translate(&far.engine, far.pd, box.key, 0, 8, 0));
    cr_assert_eq(lab_command(&far, ROCE_HW2SW_MPT, first, 0, 0, NULL, 0), COMMAND_GOOD);
    cr_assert_null(mr_translate(&far.engine, far.pd, box.key, 0, 8, 0));
}

Test(roce_failures, unequal_and_oversized_scatter_lists_are_summed_rightly)
{
    const uint32_t key = near.mr->box.key, far_key = far.mr->box.key;
    struct ibv_sge gather[5] = {{0, 1, key}, {1, 0, 0}, {1, 2999, key}, {3000, 500, key}};
    struct ibv_sge scatter[] = {{8000, 1500, far_key}, {0, 3, far_key}, {4000, 4000, far_key}};
    struct ibv_send_wr wr = {.sg_list = gather, .num_sge = 5, .opcode = IBV_WR_SEND};

    lab_connect(IBV_QPT_RC);
    cr_assert_eq(requester_post(near.qp, &wr, NULL), -EINVAL);
    wr.num_sge = 4;
    cr_assert(!responder_post(far.qp, &(struct ibv_recv_wr){0, NULL, scatter, 3}) &&
              !requester_post(near.qp, &wr, NULL));
    cr_assert_eq(lab_expect(&far, IBV_WC_SUCCESS).byte_len, 3500);
    cr_assert(text_matches(far.memory + 8000, 1, 0, 1500) && text_matches(far.memory, 1, 1500, 3) &&
              text_matches(far.memory + 4000, 1, 1503, 1997) &&
              text_matches(far.memory + 5997, 2, 5997, 8));
    lab_expect(&near, IBV_WC_SUCCESS);

    gather[0].length = gather[1].length = UINT32_C(1) << 31; /* in 32 bits, their sum is 0 */
    cr_assert_eq(requester_post(near.qp, &wr, NULL), 0);
    lab_expect(&near, IBV_WC_LOC_LEN_ERR);
}
