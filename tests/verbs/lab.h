/* Two engines, `near` and `far`, on a wire and a clock that the test runs. */
#pragma once

#include <criterion/criterion.h>

#include "verbs/roce/engine.h"

enum {
    LAB_BYTES = 1 << 20,
    LAB_DEPTH = 64,
    LAB_MTU = 1024,
    LAB_QKEY = 0x11111111,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
};

struct side {
    struct engine engine;
    uint32_t address;
    struct pd *pd;
    struct eq *eq;
    struct cq *cq;
    struct mr *mr;
    struct qp *qp;
    struct command last;
    alignas(uint64_t) uint8_t memory[LAB_BYTES]; /* work requests name it from address 0 */
};

extern struct side near, far;

struct flight {
    struct side *to;
    struct roce_packet packet;
    size_t size;
    uint8_t ip[ROCE_MOST_BYTES];
};

/* How many times the wire delivers a packet. NULL is once each. */
extern unsigned (*lab_wire)(const struct flight *flight);
extern bool lab_is_blocked; /* the wire has no room */

/* Everything but queue pairs. Near's memory holds text 1, and far's text 2. */
void lab_open(void);
void lab_close(void);

/* Opens it anew, but leaves the memory as it is. */
void lab_reset(void);

#define ROCE_SUITE(name) TestSuite(name, .init = lab_open, .fini = lab_close)

enum command_status lab_command(struct side *side, uint16_t opcode, uint32_t id,
                                uint8_t op_modifier, uint64_t value, const void *box, size_t bytes);
#define BOX(box) &(box), sizeof(box)

/* Asserts that the command is good, and returns what it made. */
void *lab_make(struct side *side, uint16_t opcode, uint8_t op_modifier, const void *box,
               size_t bytes);
struct qp *lab_new_qp(struct side *side, enum ibv_qp_type type, const struct srq *srq);

/* What lab_ready() takes its attributes from. */
extern struct ibv_qp_attr lab_attr;
void lab_ready(struct side *side, struct qp *qp, uint32_t far_qpn);

/* Makes each side's `qp`, and takes it to RTS. */
void lab_connect(enum ibv_qp_type type);

/* Runs both sides for that long, which with 0 is until nothing is left but timers. */
void lab_run(uint64_t ns);
void lab_deliver(const struct flight *flight);

/* The work request's id is its local offset. */
void lab_post(struct side *side, enum ibv_wr_opcode opcode, uint64_t local, uint32_t length,
              uint64_t remote);
void lab_receive(struct side *side, uint64_t local, uint32_t length);

/* Runs until that side has a completion, which must have that status. */
struct ibv_wc lab_expect(struct side *side, enum ibv_wc_status status);
struct roce_event lab_expect_event(struct eq *eq, uint32_t type);

static inline unsigned completions(const struct side *side)
{
    return side->cq->produced - side->cq->consumed;
}
