/*
 * The RoCEv2 engine and its objects. The engine is the transport of a software NIC. It does no I/O
 * and reads no clock, and only one thread at a time uses it.
 *
 * Packet sequence numbers (PSNs) are counted in 64 bits here and cut to 24 on the wire, so they
 * never wrap inside the engine. In each object, `users` counts the other objects that refer to it,
 * and `cookie` is the owner's pointer that its events carry.
 */
#pragma once

#include "core/wire/roce.h"
#include "verbs/roce/opcodes.h"

/* A protection domain. */
struct pd {
    struct resource resource;
    unsigned users;
};

/* A memory region. */
struct mr {
    struct resource resource;
    struct pd *pd;
    struct mr_box box;
};

/* Event moderation, for a completion queue or an event queue. */
struct moderation {
    struct moderation_box limits;
    uint32_t held; /* events that are being held back */
    uint64_t due;  /* when the held events must be delivered */
    void (*deliver)(struct moderation *moderation);
    LIST_ENTRY(moderation) entry; /* in engine.holding, while `held` is not 0 */
};

/* An event queue, for completion events and asynchronous events. */
struct eq {
    struct resource resource;
    struct engine *engine;
    unsigned users;
    unsigned mask;   /* the EQ_ flags that say which asynchronous events it gets */
    uint32_t depth;  /* as requested; the ring grows beyond it rather than overflow */
    bool has_warned; /* it has raised EVENT_ALMOST_OVERFLOW since it was last empty */
    struct moderation moderation;
    int descriptor; /* the owner's, for engine_ops.eq_changed(); or -1 */
    struct roce_event *events;
    uint32_t capacity; /* a power of two */
    uint32_t produced;
    uint32_t consumed;
    LIST_ENTRY(eq) entry;
};

/* A completion queue. */
struct cq {
    struct resource resource;
    struct engine *engine;
    struct eq *eq; /* where its completion events go, or NULL */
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
    uint32_t capacity; /* a power of two */
    uint32_t produced;
    uint32_t consumed;
};

/* A ring of work queue entries (WQEs). `posted` and `done` are free-running counts. */
struct work_queue {
    uint8_t *wqes;
    uint32_t stride;   /* bytes from one WQE to the next */
    uint32_t capacity; /* a power of two */
    uint32_t depth;    /* the most WQEs that may be outstanding */
    uint32_t sges;     /* the most scatter/gather entries in one WQE */
    uint32_t posted;
    uint32_t done;
};

/* A scatter/gather list. */
struct scatter {
    uint32_t count;
    uint64_t length;                     /* the sum of its entries' lengths */
    struct ibv_sge sges[ROCE_MOST_SGES]; /* a WQE has room for only work_queue.sges */
};

struct recv_wqe {
    uint64_t id;
    struct scatter scatter;
};

/* Where packets go. The addresses are IPv4, in network byte order. */
struct qp_path {
    uint32_t from;
    uint32_t to;
    uint32_t qpn; /* the destination queue pair */
    uint8_t traffic_class;
};

struct send_wqe {
    uint64_t id;
    enum ibv_wr_opcode opcode;
    unsigned flags;
    enum ibv_wc_status status; /* an error that was found locally, to be reported in its turn */
    uint32_t immediate;
    uint32_t key;     /* the R_Key, or a datagram's Q_Key */
    uint32_t packets; /* the PSNs that it takes */
    uint64_t first_psn;
    uint64_t address; /* the remote address of a read, write or atomic */
    uint64_t operand; /* what an atomic adds or swaps in */
    uint64_t compare;
    struct qp_path path;    /* of a datagram */
    struct scatter scatter; /* inline data lies in place of its sges */
};

/* A shared receive queue. */
struct srq {
    struct resource resource;
    struct pd *pd;
    void *cookie;
    unsigned users;
    uint32_t limit; /* it raises an event once fewer receives are posted; 0 if it is not armed */
    struct work_queue receives;
};

/* A queue pair's sending side. requester.c has a picture of the four PSNs. */
struct requester {
    struct work_queue sends;
    uint32_t next;           /* the WQE that contains the PSN `sent` */
    uint64_t acked;          /* the first PSN that has not been acknowledged */
    uint64_t sent;           /* the next PSN to transmit or retransmit */
    uint64_t highest;        /* the first PSN that has never been transmitted */
    uint64_t assigned;       /* the first PSN that no WQE has been given */
    uint32_t cwnd;           /* the congestion window: how many PSNs may be unacknowledged */
    uint32_t cwnd_credit;    /* PSNs acknowledged since `cwnd` last grew */
    unsigned reads;          /* reads and atomics that await their responses */
    unsigned retries;        /* ACK timeouts since the last progress */
    unsigned rnr_retries;    /* RNR NAKs since the last progress */
    bool is_retransmitting;  /* it went back to `acked`, and nothing was acknowledged since */
    bool waits_for_rnr;      /* it sends nothing until the delay of an RNR NAK is over */
    bool is_draining;        /* in state SQD, with sends still in flight */
    uint64_t expires_at;     /* the ACK timeout */
    uint64_t probe_interval; /* until the next tail loss probe */
};

/* The response to a read or an atomic. A read's PSN, address and length advance as it is sent. */
struct rd_atomic_reply {
    uint64_t psn;
    uint64_t address; /* or an atomic's original value */
    uint32_t key;
    uint32_t length;
    uint32_t msn;
    bool is_atomic;
    bool has_begun; /* its first packet has been sent */
};

enum {
    REPLY_CAPACITY = 4 * ROCE_MOST_READS /* duplicates can join those that are still queued */
};

/* A queue pair's receiving side. */
struct responder {
    struct work_queue receives;
    uint64_t expected_psn; /* of the next request */
    uint32_t msn;          /* the message sequence number: a count of completed requests */
    uint8_t ack_syndrome;  /* of the ACK or NAK to send, if `ack_pending` */
    bool ack_pending;
    bool has_sent_nak; /* it sent a NAK for `expected_psn`, which has not come since */
    bool has_received; /* it has accepted at least one request */
    uint32_t last_out_of_order_psn;

    /* The message that is being received. */
    unsigned message_kind; /* ROCE_IS_SEND or ROCE_IS_WRITE; 0 between messages */
    bool has_receive;      /* `receive` holds a WQE that has been taken from its queue */
    uint64_t offset;       /* bytes received so far */
    uint64_t address;
    uint32_t key;
    uint32_t dma_length;
    struct recv_wqe receive;

    /* Responses to reads and atomics. The three counts are free-running. */
    uint32_t replies_queued;
    uint32_t replies_sent;
    uint32_t atomics;
    struct rd_atomic_reply replies[REPLY_CAPACITY];
    struct rd_atomic_reply saved_atomics[ROCE_MOST_READS]; /* to replay for a duplicate request */
};

/* Counts of packets. As in mlx5, "sends" are all requests and "acks" are all responses. */
struct qp_counters {
    uint64_t rx_acks;
    uint64_t rx_sends;
    uint64_t tx_acks;
    uint64_t tx_sends;
    uint64_t drops;
    uint64_t retransmits;
    uint64_t unsent; /* packets that never left this host's stack, and are in neither tx count */
};

struct qp {
    struct resource resource;
    struct engine *engine;
    uint32_t number;
    enum ibv_qp_state state;
    struct qp_box box; /* what it was created with */
    struct ibv_qp_attr attr;
    struct pd *pd;
    struct cq *send_cq;
    struct cq *recv_cq;
    struct srq *srq;
    struct qp_path path;
    uint32_t mtu;    /* in bytes */
    bool may_lose;   /* packets can be lost on its path */
    bool is_fpga;    /* it is a struct fpga_qp */
    unsigned groups; /* multicast groups that it is attached to */
    uint64_t due;    /* the requester's timer; NEVER unless it is in engine.timed */
    LIST_ENTRY(qp) entry;
    struct qp_counters counters;
    struct requester requester;
    struct responder responder;
};

/* What the engine needs from its owner. */
struct engine_ops {
    /* Returns ROCE_MOST_BYTES in which to build a packet, or NULL if the path has no room now. */
    uint8_t *(*tx_buffer)(void *owner, const struct qp_path *path);
    /*
     * Sends the packet in the buffer that tx_buffer() last returned. The packet has no ICRC yet. If
     * it cannot be sent, the owner calls engine_count_unsent().
     */
    void (*send)(void *owner, uint32_t source_qpn, const struct qp_path *path, size_t size);
    /*
     * These two prepare to receive from other hosts, or from a multicast group, and return 0 or a
     * negative errno. With `may_wait`, a UDP port that is in use is no error: the owner binds it
     * once it is free.
     */
    int (*listen)(void *owner, bool may_wait);
    int (*set_membership)(void *owner, uint32_t group, bool is_member);
    /* Says that eq_has_events() may have changed for this queue. */
    void (*eq_changed)(void *owner, struct eq *eq);
    /* Takes a packet that is addressed to QP1. */
    void (*qp1_input)(void *owner, const struct roce_packet *packet);
};

/* The doorbell ring holds the indices of the queue pairs that have something to send. */
enum {
    DOORBELL_POINTER_BITS = 28,
    DOORBELL_FULL_MARK = 1024, /* once this many are in the ring, a post waits */
    DOORBELL_EMPTY_MARK = 256, /* until no more than this many are left */
};

struct doorbells {
    uint32_t issued; /* the producer index */
    uint32_t served; /* the consumer index */
    bool push_back;  /* set at the full mark, and cleared at the empty mark */
    uint16_t indices[ROCE_QPS];
    bool is_rung[ROCE_QPS]; /* by queue pair: whether it is in the ring */
};

/* A multicast group. The entry is free if `count` is 0. */
struct mcast_group {
    uint32_t address;
    unsigned count;
    struct qp *qps[ROCE_GROUP_QPS];
};

/* The owner sets `ops`, `owner`, `window` and `port`, zeroes the rest, and calls engine_init(). */
struct engine {
    const struct engine_ops *ops;
    void *owner;
    unsigned window;    /* the top bits of every queue pair number */
    bool loses_locally; /* the owner drops packets on purpose, even within this host */
    uint64_t now;       /* the owner keeps it current */
    uint64_t due;       /* no timer is earlier */
    unsigned one_sided; /* counts the RDMA write packets, reads and atomics served */
    unsigned armed_cqs;
    struct port_box port;
    struct command_table table;

    struct mr **mrs; /* by the upper bits of their keys */
    uint32_t mr_capacity;
    uint32_t mr_count;
    uint32_t registrations;          /* a counter from which memory keys are made */
    uint32_t last_qp;                /* where the search for a free queue pair number goes on */
    LIST_HEAD(, qp) timed;           /* queue pairs whose timer is set */
    LIST_HEAD(, moderation) holding; /* queues that are holding events back */
    LIST_HEAD(, eq) eqs;
    LIST_HEAD(, fpga_qp) fpga_qps;
    struct mcast_group groups[ROCE_GROUPS];
    struct doorbells doorbells;
    struct qp *qps[ROCE_QPS];
};
