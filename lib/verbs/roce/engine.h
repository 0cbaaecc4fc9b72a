/* What the engine's owner calls, and what its parts call of each other. */
#pragma once

#include <netinet/in.h>

#include "verbs/roce/objects.h"

/* engine.c */

void engine_init(struct engine *engine);

/* Every resource has been freed. */
void engine_free(struct engine *engine);

/* Takes an IP packet whose ICRC is right. */
void engine_input(struct engine *engine, const uint8_t *ip, size_t size);

/* Runs the timers, and sends for a while. True if it sent anything. */
bool engine_step(struct engine *engine);

/* Takes back the count of a packet that engine_ops.send() was given. Its sender may be gone. */
void engine_count_unsent(struct engine *engine, uint32_t source_qpn, const uint8_t *ip);

void engine_ring(struct qp *qp);

static inline uint32_t engine_doorbells(const struct engine *engine)
{
    return index_distance(engine->doorbells.issued, engine->doorbells.served,
                          DOORBELL_POINTER_BITS);
}

void qp_set_timer(struct qp *qp, uint64_t due);

/* NULL if there is none. */
static inline struct qp *engine_qp(const struct engine *engine, uint32_t number)
{
    const uint32_t index = number - (engine->window << ROCE_QPN_SHIFT);

    return index < ROCE_QPS ? engine->qps[index] : NULL;
}

static inline bool address_is_loopback(uint32_t address)
{
    return ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* All of 127.0.0.0/8 shares the GID of 127.0.0.1. Debian gives a host's own name 127.0.1.1. */
static inline uint32_t address_in_gid(uint32_t address)
{
    return address_is_loopback(address) ? htonl(INADDR_LOOPBACK) : address;
}

/* Of the port's GID for that address, or -1. */
int engine_gid_index(const struct engine *engine, uint32_t address);
bool engine_is_local(const struct engine *engine, uint32_t address);

static inline enum ibv_mtu engine_mtu_to(const struct engine *engine, uint32_t address)
{
    return engine_is_local(engine, address) ? IBV_MTU_4096 : engine->port.mtu;
}

/* -EINVAL unless it is a global route between IPv4 addresses. Leaves the `qpn` alone. */
int engine_find_path(struct engine *engine, const struct ibv_ah_attr *attr, struct qp_path *path);

/* 0 unless the GID is an IPv4 address. */
uint32_t gid_address(const union ibv_gid *gid);
union ibv_gid gid_of(uint32_t address);

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/* As it is in an opcode. */
static inline unsigned qp_service(const struct qp *qp)
{
    return qp->box.type == IBV_QPT_RC ? ROCE_RC : qp->box.type == IBV_QPT_UC ? ROCE_UC : ROCE_UD;
}

static inline uint32_t psns_for(const struct qp *qp, uint64_t length)
{
    return length ? (length - 1) / qp->mtu + 1 : 1;
}

enum sending {
    SENT_ONE,
    NOTHING_TO_SEND,
    NO_ROOM,
};

/* Room for the packet's payload, with its headers written; or NULL. The second sends it. */
uint8_t *packet_begin(struct qp *qp, const struct qp_path *path, struct roce_packet *packet);
void packet_send(struct qp *qp, const struct qp_path *path, const struct roce_packet *packet,
                 uint8_t *payload);

/* memory.c */

/* Each of these constructors returns 0 or a negative errno. The caller makes it a resource. */
int mr_open(struct engine *engine, struct mr *mr, struct pd *pd, const struct mr_box *box);
int mr_change(struct mr *mr, struct pd *pd, const struct mr_box *box); /* it keeps its key */
void mr_close(struct engine *engine, struct mr *mr);

/* Where those bytes are, if the key gives that access in that domain; or NULL. */
static inline uint8_t *mr_reach(const struct engine *engine, const struct pd *pd, uint32_t key,
                                uint64_t address, uint64_t length, unsigned access)
{
    const struct mr *mr = key >> 8 < engine->mr_room ? engine->mrs[key >> 8] : NULL;

    if (unlikely(!mr || mr->box.key != key || mr->pd != pd || access & ~mr->box.access))
        return NULL;
    const uint64_t offset = address - mr->box.address;

    return offset <= mr->box.length && length <= mr->box.length - offset
               ? (uint8_t *)mr->box.base + offset
               : NULL;
}

/* False if the list is too long for the queue. Its length is summed in 64 bits. */
bool scatter_set(struct scatter *scatter, const struct ibv_sge *sges, int count, uint32_t most);

/* These are false if a key does not allow it. The bytes lie within the list. */
bool scatter_check(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                   unsigned access);
bool scatter_read(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                  uint64_t offset, uint8_t *to, size_t length);
bool scatter_write(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                   uint64_t offset, const uint8_t *from, size_t length);

/* Programs spin on a buffer's last byte, so that is stored after the rest. */
void copy_in_order(uint8_t *to, const uint8_t *from, size_t length);

/* queues.c */

int work_queue_open(struct work_queue *queue, uint32_t depth, uint32_t sges, size_t head_bytes,
                    size_t inline_bytes);

static inline void *work_at(const struct work_queue *queue, uint32_t count)
{
    return queue->slots + (size_t)(count & (queue->room - 1)) * queue->stride;
}

/* 0, -EINVAL or -ENOMEM. */
int work_queue_post_receive(struct work_queue *queue, const struct ibv_recv_wr *wr);

int eq_open(struct engine *engine, struct eq *eq, const struct eq_box *box);
void eq_close(struct eq *eq);

/* That its moderation has let through. */
static inline bool eq_has_events(const struct eq *eq)
{
    return eq->produced - eq->consumed > eq->moderation.held;
}

bool eq_take(struct eq *eq, struct roce_event *event);

/* To each queue that is mapped for it. With no `source`, it is everyone's own. */
void engine_raise(struct engine *engine, const struct resource *source, struct roce_event event);

/* Drops the events of an object that is going. */
void engine_forget_events(struct engine *engine, const void *cookie);

/* Passes on what has waited long enough, and returns when more will have. */
uint64_t engine_end_moderation(struct engine *engine);

int cq_open(struct engine *engine, struct cq *cq, struct eq *eq, const struct cq_box *box);
void cq_close(struct cq *cq);
int cq_resize(struct cq *cq, uint32_t depth);

/* -ENOMEM if its event queue has no room for the event, and cannot grow. */
int cq_arm(struct cq *cq, bool only_solicited);
void cq_add(struct cq *cq, const struct ibv_wc *entry, bool is_solicited);

/* How many, or -EOVERFLOW once it has overflowed and is empty. */
int cq_take(struct cq *cq, struct ibv_wc *entries, int most);
void cq_forget_qp(struct cq *cq, uint32_t number);

/* qp.c */

/* The qp has its pd, queues and box. */
int qp_open(struct engine *engine, struct qp *qp);
void qp_close(struct qp *qp);

/* The command for that transition, or 0 if there is none. */
enum roce_opcode qp_transition(enum ibv_qp_state from, enum ibv_qp_state to);

/* 0 or a negative errno, and then nothing has changed. */
int qp_modify(struct qp *qp, enum ibv_qp_state to, const struct ibv_qp_attr *attr, unsigned mask);
void qp_query(const struct qp *qp, struct ibv_qp_attr *attr);

/* Goes to the error state, and flushes both queues. */
void qp_fail(struct qp *qp);
void qp_raise(struct qp *qp, uint32_t type, uint32_t syndrome);

/* requester.c */

/*
 * Each is 0, -EINVAL or -ENOMEM. The first lays a request so far `ahead` of the queue's end, and
 * needs `path` for a datagram. The second moves the end past one.
 */
int requester_prepare(struct qp *qp, uint32_t ahead, const struct ibv_send_wr *wr,
                      const struct qp_path *path);
int requester_commit(struct qp *qp);

static inline int requester_post(struct qp *qp, const struct ibv_send_wr *wr,
                                 const struct qp_path *path)
{
    int error = requester_prepare(qp, 0, wr, path);

    return error ? error : requester_commit(qp);
}

/* Asks for a sign of life: an empty write that looks like a duplicate, and so is only acknowledged.
 */
void requester_probe(struct qp *qp);
void requester_start(struct qp *qp, uint32_t psn);
enum sending requester_send(struct qp *qp);
void requester_take(struct qp *qp, const struct roce_packet *packet);
void requester_expire(struct qp *qp);
void requester_flush(struct qp *qp);

/* responder.c */

int responder_post(struct qp *qp, const struct ibv_recv_wr *wr);
enum sending responder_send(struct qp *qp);
void responder_take(struct qp *qp, const struct roce_packet *packet);
void responder_flush(struct qp *qp);

/* commands.c */

void commands_init(struct engine *engine);

/* For a handler whose step gave 0 or a negative errno. */
enum command_status command_status_for(struct command *command, int error);

/* fpga.c */

command_handler fpga_create, fpga_modify, fpga_query, fpga_destroy, fpga_query_counters;
void fpga_echo(struct engine *engine);
