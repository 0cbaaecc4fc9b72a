/*
 * The RoCEv2 engine and its objects. It does no I/O and reads no clock; one thread at a time uses
 * it.
 *
 * PSNs are counted in 64 bits here and cut to 24 on the wire, so nothing inside can wrap.
 */
#pragma once

#include "core/wire/roce.h"
#include "verbs/roce/opcodes.h"

struct pd {
    struct resource resource;
    unsigned users;
};

struct mr {
    struct resource resource;
    struct pd *pd;
    struct mr_box box;
};

struct moderation {
    struct moderation_box limits;
    uint32_t held;
    uint64_t due;
    void (*pass_on)(struct moderation *moderation);
    LIST_ENTRY(moderation) entry; /* while it holds any */
};

struct eq {
    struct resource resource;
    struct engine *engine;
    unsigned users;
    unsigned mask;
    uint32_t depth;
    bool has_warned;
    struct moderation moderation;
    int descriptor; /* the owner's, for engine_ops.announce(); or -1 */
    struct roce_event *events;
    uint32_t room; /* a power of two */
    uint32_t produced;
    uint32_t consumed;
    LIST_ENTRY(eq) entry;
};

struct cq {
    struct resource resource;
    struct engine *engine;
    struct eq *eq;
    void *cookie;
    unsigned users;
    enum {
        CQ_UNARMED,
        CQ_ARMED_FOR_SOLICITED,
        CQ_ARMED
    } armed;
    bool has_overflowed;
    struct moderation moderation;
    struct ibv_wc *entries;
    uint32_t room; /* a power of two */
    uint32_t produced;
    uint32_t consumed;
};

/* A ring of work requests. The counts run freely. */
struct work_queue {
    uint8_t *slots;
    uint32_t stride;
    uint32_t room; /* a power of two */
    uint32_t depth;
    uint32_t sges;
    uint32_t posted;
    uint32_t done;
};

struct scatter {
    uint32_t count;
    uint64_t length;
    struct ibv_sge sges[ROCE_MOST_SGES]; /* a queue's slots have room for only its own number */
};

struct receive {
    uint64_t id;
    struct scatter scatter;
};

struct qp_path {
    uint32_t from;
    uint32_t to;
    uint32_t qpn;
    uint8_t traffic_class;
};

struct send {
    uint64_t id;
    enum ibv_wr_opcode opcode;
    unsigned flags;
    enum ibv_wc_status status;
    uint32_t immediate;
    uint32_t key; /* or a datagram's Q_Key */
    uint32_t packets;
    uint64_t first_psn;
    uint64_t address;
    uint64_t operand;
    uint64_t compare;
    struct qp_path path;    /* of a datagram */
    struct scatter scatter; /* inline data lies in place of its sges */
};

struct srq {
    struct resource resource;
    struct pd *pd;
    void *cookie;
    unsigned users;
    uint32_t limit;
    struct work_queue receives;
};

struct requester {
    struct work_queue sends;
    uint32_t next;     /* the send that has `sent` */
    uint64_t acked;    /* the first PSN that is not */
    uint64_t sent;     /* the next to send, or to send again */
    uint64_t highest;  /* the first that has never been */
    uint64_t assigned; /* the first that no send has */
    uint32_t window;   /* packets that may be unacknowledged */
    uint32_t window_credit;
    unsigned reads; /* and atomics, that await their responses */
    unsigned retries;
    unsigned rnr_retries;
    bool has_gone_back; /* and has heard no news since */
    bool waits_for_rnr;
    bool is_draining;
    uint64_t expires_at;
    uint64_t probe_gap;
};

/* What a read or an atomic is owed. */
struct reply {
    uint64_t psn;
    uint64_t address; /* or an atomic's original value */
    uint32_t key;
    uint32_t length;
    uint32_t msn;
    bool is_atomic;
    bool has_begun;
};

enum {
    REPLY_ROOM = 4 * ROCE_MOST_READS /* duplicates can join those that are still owed */
};

struct responder {
    struct work_queue receives;
    uint64_t expected;
    uint32_t msn;
    uint8_t answer; /* the syndrome that is owed, if `owes_answer` */
    bool owes_answer;
    bool has_refused; /* it has asked for `expected`, which has not come */
    bool has_heard;
    uint32_t last_stray;

    /* The message that is coming. */
    unsigned coming; /* ROCE_IS_SEND, ROCE_IS_WRITE or 0 */
    bool has_receive;
    uint64_t offset;
    uint64_t address;
    uint32_t key;
    uint32_t dma_length;
    struct receive receive;

    uint32_t replies_owed;
    uint32_t replies_sent;
    uint32_t atomics;
    struct reply replies[REPLY_ROOM];
    struct reply saved[ROCE_MOST_READS];
};

struct qp_counters {
    uint64_t rx_acks;
    uint64_t rx_sends;
    uint64_t tx_acks;
    uint64_t tx_sends;
    uint64_t drops;
    uint64_t resends;
    uint64_t unsent; /* packets that never left this host's stack, and are in neither tx count */
};

struct qp {
    struct resource resource;
    struct engine *engine;
    uint32_t number;
    enum ibv_qp_state state;
    struct qp_box box;
    struct ibv_qp_attr attr;
    struct pd *pd;
    struct cq *send_cq;
    struct cq *recv_cq;
    struct srq *srq;
    struct qp_path path;
    uint32_t mtu;
    bool may_lose; /* packets on its path */
    bool is_fpga;
    unsigned groups;
    uint64_t due; /* NEVER unless it is among the engine's timed ones */
    LIST_ENTRY(qp) entry;
    struct qp_counters counters;
    struct requester requester;
    struct responder responder;
};

/* What the engine needs of the world. */
struct engine_ops {
    /* ROCE_MOST_BYTES in which to build a packet for there, or NULL if it would have to wait. */
    uint8_t *(*room)(void *owner, const struct qp_path *path);
    /*
     * The packet in the room that was last given, which has no ICRC yet. If it cannot leave, the
     * owner calls engine_count_unsent().
     */
    void (*send)(void *owner, uint32_t source_qpn, const struct qp_path *path, size_t size);
    /*
     * These prepare to hear from other hosts, or from a multicast group, and return 0 or a negative
     * errno. With `may_wait`, a UDP port that is in use is no error: it is taken once it is free.
     */
    int (*listen)(void *owner, bool may_wait);
    int (*set_membership)(void *owner, uint32_t group, bool is_member);
    /* Whether the queue has events to take may have changed. */
    void (*announce)(void *owner, struct eq *eq);
    void (*take_for_qp1)(void *owner, const struct roce_packet *packet);
};

/* Queue pairs with something to send, in a ring of their indices. */
enum {
    DOORBELL_POINTER_BITS = 28,
    DOORBELL_FULL_MARK = 1024, /* at so many, a post waits */
    DOORBELL_EMPTY_MARK = 256, /* until there are only so many */
};

struct doorbells {
    uint32_t issued;
    uint32_t served;
    bool push_back;
    uint16_t indices[ROCE_QPS];
    bool is_rung[ROCE_QPS];
};

struct group {
    uint32_t address;
    unsigned count;
    struct qp *qps[ROCE_GROUP_QPS];
};

/* It starts as zeros, but for `ops`, `owner`, `window` and `port`. */
struct engine {
    const struct engine_ops *ops;
    void *owner;
    unsigned window;
    bool loses_locally;
    uint64_t now;       /* the owner keeps it current */
    uint64_t due;       /* no timer is earlier */
    unsigned one_sided; /* requests that it has served with no completion */
    unsigned armed_cqs;
    struct port_box port;
    struct command_table table;

    struct mr **mrs; /* by the upper bits of their keys */
    uint32_t mr_room;
    uint32_t mr_count;
    uint32_t registrations;
    uint32_t last_qp;
    LIST_HEAD(, qp) timed;
    LIST_HEAD(, moderation) holding;
    LIST_HEAD(, eq) eqs;
    LIST_HEAD(, fpga_qp) fpga_qps;
    struct group groups[ROCE_GROUPS];
    struct doorbells doorbells;
    struct qp *qps[ROCE_QPS];
};
