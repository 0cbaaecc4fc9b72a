/* Two RoCEv2 engines, which post what the tape says, on a wire that damages, drops and repeats. */
#include "fuzz/fuzz.h"
#include "verbs/lab.h"

enum {
    MOST_BYTES = 20000
};

static struct tape *choices;

static unsigned faulty_wire(const struct lab_frame *frame)
{
    const size_t choice = tape_below(choices, 8);
    size_t size = frame->size;

    if (choice != 1 && choice != 2)
        return choice == 3 ? 0 : choice == 4 ? 2 : 1;
    uint8_t *copy = tape_damaged_copy(choices, frame->ip, &size, ROCE_MOST_BYTES);

    decode_ip(copy, size);
    engine_input(&frame->to->engine, copy, size);
    free(copy);
    return choice == 1;
}

/* An offset for a buffer: half the time at the end of the memory, and otherwise near its start. */
static uint64_t place_for(struct tape *tape, size_t length)
{
    return tape_below(tape, 2) ? LAB_BYTES - RTE_ALIGN_CEIL(length, 8) : 8 * tape_below(tape, 256);
}

static void post_random_send(struct side *side, struct tape *tape)
{
    const enum ibv_qp_type type = side->qp->box.type;
    const enum ibv_wr_opcode opcode =
        type == IBV_QPT_UD
            ? IBV_WR_SEND + tape_below(tape, 2)
            : tape_below(tape, 1 + (type == IBV_QPT_UC ? IBV_WR_SEND_WITH_IMM
                                                       : IBV_WR_ATOMIC_FETCH_AND_ADD));
    const size_t length =
        opcode >= IBV_WR_ATOMIC_CMP_AND_SWP ? sizeof(uint64_t) : tape_length(tape, MOST_BYTES);
    const uint64_t local = place_for(tape, length);

    lab_post(side, opcode, local, length, place_for(tape, length));
}

void fuzz_roce(struct tape *tape)
{
    lab_reset();
    choices = tape;
    lab_wire = faulty_wire;
    lab_attr.sq_psn = -(uint32_t)tape_take(tape, 1) & ROCE_24_BITS;
    lab_connect(IBV_QPT_RC + tape_below(tape, 4) % 3);
    for (int step = 0; tape->left && step < LAB_DEPTH; step++) {
        struct side *side = tape_below(tape, 2) ? &far : &near;
        const size_t choice = tape_below(tape, 4), length = tape_length(tape, MOST_BYTES);

        if (choice == 0)
            lab_run(length * 10 * MICROSECOND);
        else if (choice == 1)
            lab_receive(side, place_for(tape, length), length);
        else
            post_random_send(side, tape);
    }
    lab_run(10 * MILLISECOND);
    REQUIRE(completions(&near) <= LAB_DEPTH && completions(&far) <= LAB_DEPTH);
    lab_wire = NULL;
}
