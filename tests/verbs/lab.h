/*
 * The lab: two RoCEv2 engines, `near` and `far`, joined by a simulated wire, with a clock that the
 * test advances.
 */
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
    struct command last;                         /* the last command, with its output */
    alignas(uint64_t) uint8_t memory[LAB_BYTES]; /* work requests name it from address 0 */
};

extern struct side near, far;

/* A packet on the wire. */
struct lab_frame {
    struct side *to;
    struct roce_packet packet;
    size_t size;
    uint8_t ip[ROCE_MOST_BYTES];
};

/* If set, this returns how many times a packet is delivered: 0 loses it. The default is once. */
extern unsigned (*lab_wire)(const struct lab_frame *frame);
extern bool lab_is_blocked; /* the wire has no room */

/*
 * Makes both sides, with everything but queue pairs. Near's memory holds text_fill()'s text 1, and
 * far's holds text 2.
 */
void lab_open(void);
void lab_close(void);

/* Makes both sides anew, but leaves their memory as it is. */
void lab_reset(void);

#define ROCE_SUITE(name) TestSuite(name, .init = lab_open, .fini = lab_close)

/* Runs a command on that side's engine, and leaves its output in `last`. */
enum command_status lab_command(struct side *side, uint16_t opcode, uint32_t id,
                                uint8_t op_modifier, uint64_t value, const void *box, size_t bytes);
#define BOX(box) &(box), sizeof(box)

/* Runs a command that must succeed, and returns the object that it made. */
void *lab_make(struct side *side, uint16_t opcode, uint8_t op_modifier, const void *box,
               size_t bytes);

/* Makes a queue pair in state RESET. `srq` may be NULL. */
struct qp *lab_new_qp(struct side *side, enum ibv_qp_type type, const struct srq *srq);

/* What lab_ready() takes its attributes from. */
extern struct ibv_qp_attr lab_attr;

/* Takes a queue pair from RESET to RTS, connected to the other side's `far_qpn`. */
void lab_ready(struct side *side, struct qp *qp, uint32_t far_qpn);

/* Makes each side's `qp`, and takes it to RTS. */
void lab_connect(enum ibv_qp_type type);

/* Runs both sides for that long. With 0, it runs until nothing is left but timers. */
void lab_run(uint64_t ns);

/* Gives a packet to its destination at once, without going through lab_wire. */
void lab_deliver(const struct lab_frame *frame);

/* These two post a send or a receive on the side's `qp`. The work request's id is `local`. */
void lab_post(struct side *side, enum ibv_wr_opcode opcode, uint64_t local, uint32_t length,
              uint64_t remote);
void lab_receive(struct side *side, uint64_t local, uint32_t length);

/* Runs until that side has a completion, which must have that status. */
struct ibv_wc lab_expect(struct side *side, enum ibv_wc_status status);

/* Takes the queue's next event, which must have that type. */
struct roce_event lab_expect_event(struct eq *eq, uint32_t type);

/* How many completions wait in the side's queue. */
static inline unsigned completions(const struct side *side)
{
    return side->cq->produced - side->cq->consumed;
}
