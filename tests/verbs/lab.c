#include "lab.h"

#include <arpa/inet.h>

#include "support/random.h"

enum {
    MOST_FRAMES = 4096
};

struct side near, far;
unsigned (*lab_wire)(const struct lab_frame *frame);
bool lab_is_blocked;
struct ibv_qp_attr lab_attr = {.path_mtu = IBV_MTU_1024,
                               .qkey = LAB_QKEY,
                               .qp_access_flags = ALL_ACCESS,
                               .max_rd_atomic = 4,
                               .max_dest_rd_atomic = 4,
                               .min_rnr_timer = 12,
                               .port_num = 1,
                               .timeout = 14,
                               .retry_cnt = 7,
                               .rnr_retry = 7};

static struct lab_frame frames[MOST_FRAMES];
static unsigned frames_sent, frames_delivered;

static struct side *other(const struct side *side)
{
    return side == &near ? &far : &near;
}

static uint8_t *get_tx_buffer(void *owner, const struct qp_path *path)
{
    return lab_is_blocked || frames_sent - frames_delivered == MOST_FRAMES
               ? NULL
               : frames[frames_sent % MOST_FRAMES].ip;
}

static void send_packet(void *owner, uint32_t source_qpn, const struct qp_path *path, size_t size)
{
    struct lab_frame *frame = &frames[frames_sent++ % MOST_FRAMES];

    frame->to = other(owner);
    frame->size = size;
    roce_seal(frame->ip, size);
    if (roce_parse(&frame->packet, frame->ip, size) || !roce_icrc_is_right(frame->ip, size) ||
        size % 4)
        cr_assert_fail("a packet of %zu bytes is malformed", size);
}

static int stub_listen(void *owner, bool may_wait)
{
    return 0;
}

static int stub_set_membership(void *owner, uint32_t group, bool is_member)
{
    return 0;
}

static void stub_eq_changed(void *owner, struct eq *eq)
{
}

static void stub_qp1_input(void *owner, const struct roce_packet *packet)
{
}

enum command_status lab_command(struct side *side, uint16_t opcode, uint32_t id,
                                uint8_t op_modifier, uint64_t value, const void *box, size_t bytes)
{
    struct command *command = &side->last;

    command_prepare(command, opcode, NULL);
    command->in_modifier = id;
    command->op_modifier = op_modifier;
    command->in.value = value;
    copy_bytes(command->in.box, box, command->in.bytes = bytes);
    return command_execute(&side->engine.table, command);
}

void *lab_make(struct side *side, uint16_t opcode, uint8_t op_modifier, const void *box,
               size_t bytes)
{
    if (lab_command(side, opcode, 0, op_modifier, 0, box, bytes))
        cr_assert_fail("%#x: %s", opcode, (const char *)side->last.out.box);
    return side->last.resource;
}

static void open_side(struct side *side, unsigned number)
{
    static const struct engine_ops ops = {get_tx_buffer,       send_packet,     stub_listen,
                                          stub_set_membership, stub_eq_changed, stub_qp1_input};

    memset(side, 0, offsetof(struct side, memory));
    side->address = htonl(0x0A000000 + number);
    side->engine.ops = &ops;
    side->engine.owner = side;
    side->engine.window = number;
    side->engine.port =
        (struct port_box){.is_up = true, .mtu = IBV_MTU_1024, .gids = {{.address = side->address}}};
    engine_init(&side->engine);
    side->pd = lab_make(side, ROCE_ALLOC_RES, RESOURCE_PD, NULL, 0);
    side->eq = lab_make(side, ROCE_SW2HW_EQ, 0, BOX((struct eq_box){.depth = LAB_DEPTH}));
    lab_command(side, ROCE_MAP_EQ, side->eq->resource.id, 0, EQ_OWN_EVENTS, NULL, 0);
    side->cq = lab_make(side, ROCE_SW2HW_CQ, 0,
                        BOX(((struct cq_box){side->eq->resource.id, 4 * LAB_DEPTH, side})));
    side->mr = lab_make(side, ROCE_SW2HW_MPT, 0,
                        BOX(((struct mr_box){side->pd->resource.id, ALL_ACCESS, side->memory,
                                             .length = LAB_BYTES})));
}

void lab_reset(void)
{
    lab_close();
    frames_delivered = frames_sent;
    open_side(&near, 1);
    open_side(&far, 2);
}

void lab_open(void)
{
    lab_reset();
    text_fill(near.memory, 1, 0, LAB_BYTES);
    text_fill(far.memory, 2, 0, LAB_BYTES);
}

void lab_close(void)
{
    for (struct side *side = &near; side; side = side == &near ? &far : NULL) {
        command_forget_client(&side->engine.table, NULL);
        engine_free(&side->engine);
        side->engine.mrs = NULL;
    }
}

struct qp *lab_new_qp(struct side *side, enum ibv_qp_type type, const struct srq *srq)
{
    const struct qp_box box = {side->pd->resource.id,
                               side->cq->resource.id,
                               side->cq->resource.id,
                               srq ? srq->resource.id : 0,
                               type,
                               true,
                               {LAB_DEPTH, LAB_DEPTH, 4, 4, 64},
                               NULL};

    return lab_make(side, ROCE_ALLOC_RES, RESOURCE_QP, BOX(box));
}

static struct ibv_ah_attr ah_attr_from(const struct side *side)
{
    return (struct ibv_ah_attr){
        .grh.dgid = gid_of(other(side)->address), .is_global = 1, .port_num = 1};
}

void lab_ready(struct side *side, struct qp *qp, uint32_t far_qpn)
{
    const unsigned rc = qp->box.type == IBV_QPT_RC ? ~0U : 0,
                   connected = qp->box.type != IBV_QPT_UD ? ~0U : 0;
    const unsigned steps[][2] = {
        {ROCE_RST2INIT_QP,
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY)},
        {ROCE_INIT2RTR_QP,
         (connected & (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)) |
             (rc & (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))},
        {ROCE_RTR2RTS_QP, IBV_QP_SQ_PSN | (rc & (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                                 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC))}};

    lab_attr.ah_attr = ah_attr_from(side);
    lab_attr.dest_qp_num = far_qpn;
    lab_attr.rq_psn = lab_attr.sq_psn;
    for (size_t i = 0; i < RTE_DIM(steps); i++)
        cr_assert_eq(lab_command(side, steps[i][0], qp->resource.id, 0, steps[i][1], BOX(lab_attr)),
                     COMMAND_GOOD);
}

void lab_connect(enum ibv_qp_type type)
{
    near.qp = lab_new_qp(&near, type, NULL);
    far.qp = lab_new_qp(&far, type, NULL);
    lab_ready(&near, near.qp, far.qp->number);
    lab_ready(&far, far.qp, near.qp->number);
}

void lab_deliver(const struct lab_frame *frame)
{
    engine_input(&frame->to->engine, frame->ip, frame->size);
}

static void run_until_idle(void)
{
    for (bool moved = true; moved;) {
        moved = engine_step(&near.engine);
        moved |= engine_step(&far.engine) || frames_delivered != frames_sent;
        for (; frames_delivered != frames_sent; frames_delivered++) {
            for (unsigned times = lab_wire ? lab_wire(&frames[frames_delivered % MOST_FRAMES]) : 1;
                 times; times--)
                lab_deliver(&frames[frames_delivered % MOST_FRAMES]);
        }
    }
}

static void run_until(uint64_t end, const struct side *completer)
{
    for (run_until_idle(); near.engine.now < end && !(completer && completions(completer));
         run_until_idle())
        near.engine.now = far.engine.now = RTE_MIN(RTE_MIN(near.engine.due, far.engine.due), end);
}

void lab_run(uint64_t ns)
{
    run_until(near.engine.now + ns, NULL);
}

void lab_post(struct side *side, enum ibv_wr_opcode opcode, uint64_t local, uint32_t length,
              uint64_t remote)
{
    const struct ibv_ah_attr ah_attr = ah_attr_from(side);
    const uint32_t key = other(side)->mr->box.key;
    struct ibv_sge sge = {local, length, side->mr->box.key};
    struct ibv_send_wr wr = {
        local, NULL, &sge, 1, opcode, .imm_data = htonl(length), .wr.rdma = {remote, key}};
    struct qp_path path;

    if (opcode >= IBV_WR_ATOMIC_CMP_AND_SWP)
        wr.wr.atomic = (typeof(wr.wr.atomic)){remote, 1, 0, key};
    if (side->qp->box.type == IBV_QPT_UD)
        wr.wr.ud = (typeof(wr.wr.ud)){NULL, other(side)->qp->number, LAB_QKEY};
    if (engine_find_path(&side->engine, &ah_attr, &path) || requester_post(side->qp, &wr, &path))
        cr_assert_fail("the send was refused");
}

void lab_receive(struct side *side, uint64_t local, uint32_t length)
{
    if (responder_post(side->qp,
                       &(struct ibv_recv_wr){
                           local, NULL, &(struct ibv_sge){local, length, side->mr->box.key}, 1}))
        cr_assert_fail("the receive was refused");
}

struct ibv_wc lab_expect(struct side *side, enum ibv_wc_status status)
{
    struct ibv_wc entry;

    run_until(near.engine.now + 10 * SECOND, side);
    if (cq_take(side->cq, &entry, 1) != 1)
        cr_assert_fail("nothing completed");
    if (entry.status != status)
        cr_assert_fail("the status is %d, not %d", entry.status, status);
    return entry;
}

struct roce_event lab_expect_event(struct eq *eq, uint32_t type)
{
    struct roce_event event;

    cr_assert(eq_take(eq, &event), "there is no event %#x", type);
    cr_assert_eq(event.type, type, "the event is %#x, not %#x", event.type, type);
    return event;
}
