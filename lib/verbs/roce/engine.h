/*
 * The engine's functions: those that its owner calls, and those that its files call in each other.
 * objects.h describes the engine. Retransmission is decided in requester.c.
 */
#pragma once

#include <netinet/in.h>

#include "verbs/roce/objects.h"

/* engine.c */

/* Finishes setting up an engine, whose owner has filled in its own fields. */
void engine_init(struct engine *engine);

/* Frees the engine's memory. Every resource must have been freed first. */
void engine_free(struct engine *engine);

/* Handles a received IP packet. The caller has checked its ICRC, if its path needs that. */
void engine_input(struct engine *engine, const uint8_t *ip, size_t size);

/* Runs the timers that are due, and sends a limited burst of packets. True if it sent any. */
bool engine_step(struct engine *engine);

/*
 * Counts a packet that engine_ops.send() was given as unsent, instead of as sent. Its queue pair
 * may have been destroyed since.
 */
void engine_count_unsent(struct engine *engine, uint32_t source_qpn, const uint8_t *ip);

/* Says that the queue pair has something to send, so that engine_step() gives it a turn. */
void engine_ring_doorbell(struct qp *qp);

/* How many queue pairs are waiting for a turn to send. */
static inline uint32_t engine_doorbells(const struct engine *engine)
{
    return index_distance(engine->doorbells.issued, engine->doorbells.served,
                          DOORBELL_POINTER_BITS);
}

/* Sets when requester_timer_expired() is called for the queue pair. NEVER cancels the timer. */
void qp_set_timer(struct qp *qp, uint64_t due);

/* The queue pair with that number, or NULL if this engine has none. */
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

/* The index of that address in the port's GID table, or -1. */
int engine_gid_index(const struct engine *engine, uint32_t address);

/* Whether the address is one of this host's. */
bool engine_is_local(const struct engine *engine, uint32_t address);

/* The largest path MTU to that address. */
static inline enum ibv_mtu engine_mtu_to(const struct engine *engine, uint32_t address)
{
    return engine_is_local(engine, address) ? IBV_MTU_4096 : engine->port.mtu;
}

/*
 * Turns address handle attributes into a path, and leaves the path's `qpn` alone. Returns -EINVAL
 * unless they give a global route between IPv4 addresses. For another host, it also calls
 * engine_ops.listen(), which may fail.
 */
int engine_find_path(struct engine *engine, const struct ibv_ah_attr *attr, struct qp_path *path);

/* The IPv4 address in a GID, or 0 if the GID is not IPv4-mapped. */
uint32_t gid_address(const union ibv_gid *gid);

/* The IPv4-mapped GID of an address. The address 0 gives a GID of zeros. */
union ibv_gid gid_of(uint32_t address);

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/* The queue pair's transport service, as the top bits of a BTH opcode encode it. */
static inline unsigned qp_service(const struct qp *qp)
{
    return qp->box.type == IBV_QPT_RC ? ROCE_RC : qp->box.type == IBV_QPT_UC ? ROCE_UC : ROCE_UD;
}

/* How many packets, and so PSNs, a message of that length takes. */
static inline uint32_t psns_for(const struct qp *qp, uint64_t length)
{
    return length ? (length - 1) / qp->mtu + 1 : 1;
}

/* The result of trying to send one packet. */
enum sending {
    SENT_ONE,
    NOTHING_TO_SEND,
    NO_ROOM, /* nothing was sent, but the queue pair needs another turn */
};

/* Writes the packet's headers, and returns where its payload goes. NULL if there is no room. */
uint8_t *packet_begin(struct qp *qp, const struct qp_path *path, struct roce_packet *packet);

/* Sends the packet that packet_begin() began, once the caller has written its payload. */
void packet_send(struct qp *qp, const struct qp_path *path, const struct roce_packet *packet,
                 uint8_t *payload);

/* memory.c */

/*
 * Registers a region and gives it a key. This and the other _open() calls below return 0 or a
 * negative errno, and the caller adds the object to the command table as a resource.
 */
int mr_open(struct engine *engine, struct mr *mr, struct pd *pd, const struct mr_box *box);
int mr_change(struct mr *mr, struct pd *pd, const struct mr_box *box); /* keeps the key */
void mr_close(struct engine *engine, struct mr *mr);

/* Returns a pointer to those bytes, or NULL unless the key gives that access in that domain. */
static inline uint8_t *mr_translate(const struct engine *engine, const struct pd *pd, uint32_t key,
                                    uint64_t address, uint64_t length, unsigned access)
{
    const struct mr *mr = key >> 8 < engine->mr_capacity ? engine->mrs[key >> 8] : NULL;

    if (unlikely(!mr || mr->box.key != key || mr->pd != pd || access & ~mr->box.access))
        return NULL;
    const uint64_t offset = address - mr->box.address;

    return offset <= mr->box.length && length <= mr->box.length - offset
               ? (uint8_t *)mr->box.base + offset
               : NULL;
}

/* Copies a work request's list, and sums its length in 64 bits. False if `count` exceeds `most`. */
bool scatter_set(struct scatter *scatter, const struct ibv_sge *sges, int count, uint32_t most);

/*
 * These check a list's keys, copy from its buffers, and copy to them. Each is false if a key does
 * not allow the access. The caller makes sure that `offset` and `length` lie within the list.
 */
bool scatter_check(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                   unsigned access);
bool scatter_read(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                  uint64_t offset, uint8_t *to, size_t length);
bool scatter_write(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                   uint64_t offset, const uint8_t *from, size_t length);

/* Copies, and stores the last byte after the rest, because programs spin on that byte. */
void copy_in_order(uint8_t *to, const uint8_t *from, size_t length);

/* queues.c */

/* Allocates the ring. A WQE is `head_bytes`, followed by its SGEs or its inline data. */
int work_queue_open(struct work_queue *queue, uint32_t depth, uint32_t sges, size_t head_bytes,
                    size_t inline_bytes);

/* The WQE at that free-running index. */
static inline void *wqe_at(const struct work_queue *queue, uint32_t count)
{
    return queue->wqes + (size_t)(count & (queue->capacity - 1)) * queue->stride;
}

/* Posts one receive. Returns 0, -EINVAL for too many SGEs, or -ENOMEM if the queue is full. */
int work_queue_post_receive(struct work_queue *queue, const struct ibv_recv_wr *wr);

int eq_open(struct engine *engine, struct eq *eq, const struct eq_box *box);
void eq_close(struct eq *eq);

/* Whether the queue has events that moderation is not holding back. */
static inline bool eq_has_events(const struct eq *eq)
{
    return eq->produced - eq->consumed > eq->moderation.held;
}

/* Takes the oldest event. False if none is ready. */
bool eq_take(struct eq *eq, struct roce_event *event);

/*
 * Adds an asynchronous event to each event queue whose mask asks for it. An event with no `source`,
 * such as the port's, counts as every client's own.
 */
void engine_raise(struct engine *engine, const struct resource *source, struct roce_event event);

/* Drops the queued events of an object that is being destroyed. */
void engine_forget_events(struct engine *engine, const void *cookie);

/* Delivers the held events whose period is over. Returns when the next will be due, or NEVER. */
uint64_t engine_end_moderation(struct engine *engine);

int cq_open(struct engine *engine, struct cq *cq, struct eq *eq, const struct cq_box *box);
void cq_close(struct cq *cq);
int cq_resize(struct cq *cq, uint32_t depth);

/* Asks for one completion event. -ENOMEM if the event queue has no room for it and cannot grow. */
int cq_arm(struct cq *cq, bool only_solicited);

/* Adds a completion. If the queue is full, it raises IBV_EVENT_CQ_ERR and takes no more. */
void cq_add(struct cq *cq, const struct ibv_wc *entry, bool is_solicited);

/*
 * Takes up to `most` completions, and returns how many. -EOVERFLOW if it overflowed and is empty.
 */
int cq_take(struct cq *cq, struct ibv_wc *entries, int most);

/* Drops the completions of the queue pair with that number. */
void cq_forget_qp(struct cq *cq, uint32_t number);

/* qp.c */

/* Gives a queue pair its number and work queues. The caller has set its pd, cqs, srq and box. */
int qp_open(struct engine *engine, struct qp *qp);
void qp_close(struct qp *qp);

/* The command for that transition, or 0 if there is none. */
enum roce_opcode qp_transition(enum ibv_qp_state from, enum ibv_qp_state to);

/* Does what ibv_modify_qp() does. Returns 0, or a negative errno with the queue pair unchanged. */
int qp_modify(struct qp *qp, enum ibv_qp_state to, const struct ibv_qp_attr *attr, unsigned mask);
void qp_query(const struct qp *qp, struct ibv_qp_attr *attr);

/* Moves the queue pair to the error state, and flushes both of its work queues. */
void qp_fail(struct qp *qp);

/* Raises an asynchronous event about the queue pair. */
void qp_raise(struct qp *qp, uint32_t type, uint32_t syndrome);

/* requester.c */

/*
 * Writes a work request to the send queue, `ahead` entries past its tail, without posting it. A
 * datagram needs `path`. Returns 0, -EINVAL, or -ENOMEM if the queue is full.
 */
int requester_prepare(struct qp *qp, uint32_t ahead, const struct ibv_send_wr *wr,
                      const struct qp_path *path);

/* Posts the next request that requester_prepare() wrote. Returns 0, or -EINVAL before RTS. */
int requester_commit(struct qp *qp);

/* Prepares and commits one work request. */
static inline int requester_post(struct qp *qp, const struct ibv_send_wr *wr,
                                 const struct qp_path *path)
{
    int error = requester_prepare(qp, 0, wr, path);

    return error ? error : requester_commit(qp);
}

/*
 * Sends an empty RDMA write with an old PSN. The responder takes it for a duplicate, and so only
 * acknowledges it.
 */
void requester_send_keepalive(struct qp *qp);

/* Sets the first PSN and the congestion window, as the queue pair enters RTS. */
void requester_start(struct qp *qp, uint32_t psn);

/* Transmits or retransmits the send queue's next packet, if one may be sent. */
enum sending requester_send(struct qp *qp);

/* Handles an ACK, a NAK, or the response to a read or an atomic. */
void requester_input(struct qp *qp, const struct roce_packet *packet);

/* Retransmits when the timer expires, or fails the queue pair if its retries are used up. */
void requester_timer_expired(struct qp *qp);

/* Completes every outstanding send with IBV_WC_WR_FLUSH_ERR. */
void requester_flush(struct qp *qp);

/* responder.c */

/* Posts one receive. Returns 0, -EINVAL, or -ENOMEM if the queue is full. */
int responder_post(struct qp *qp, const struct ibv_recv_wr *wr);

/* Sends the next response packet, if one is waiting. */
enum sending responder_send(struct qp *qp);

/* Handles a request packet. */
void responder_input(struct qp *qp, const struct roce_packet *packet);

/* Completes the queue pair's receives with IBV_WC_WR_FLUSH_ERR. Those in an SRQ stay there. */
void responder_flush(struct qp *qp);

/* commands.c */

/* Sets up the engine's command table. */
void commands_init(struct engine *engine);

/* Turns 0 or a negative errno into a command's status, with the last failure's message. */
enum command_status command_status_for(struct command *command, int error);

/* fpga.c */

command_handler fpga_create, fpga_modify, fpga_query, fpga_destroy, fpga_query_counters;

/* Posts a send for each message that an FPGA queue pair has received, to send the message back. */
void fpga_echo(struct engine *engine);
