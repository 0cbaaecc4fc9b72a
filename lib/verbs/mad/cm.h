/*
 * InfiniBand's connection manager (CM), for services that are named by an IP address and a port.
 * The arrows show the message that each side sends:
 *
 *   active    IDLE -REQ-> REQ_SENT -> REP_RCVD -RTU-> ESTABLISHED -DREQ-> DREQ_SENT -> CLOSED
 *   passive   REQ_RCVD -REP-> REP_SENT -> ESTABLISHED
 *
 * Either side may send the DREQ. A lookup of a datagram service (SIDR) goes from REQ_SENT or
 * REQ_RCVD straight to CLOSED. A closed connection is kept for a time-wait period, to reply to
 * retransmitted messages.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "verbs/mad/mad.h"

/* The order matters, since states are compared with < and >. */
enum cm_state {
    CM_IDLE,
    CM_REQ_SENT,
    CM_REP_RCVD,
    CM_REQ_RCVD,
    CM_REP_SENT,
    CM_ESTABLISHED,
    CM_DREQ_SENT,
    CM_CLOSED,
};

/* The parameters that one side gives the other in its REQ or REP. */
struct cm_params {
    uint32_t qpn;
    uint32_t psn;
    uint32_t qkey;
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t rnr_retry_count; /* for the other end to use */
    bool flow_control;
    bool srq;
};

/* A message's private data. */
struct cm_data {
    const uint8_t *bytes;
    size_t length;
};

struct connection {
    void *user; /* the user's own pointer; NULL after cm_release() */

    /* On the active side the user sets these. On the passive side they come from the REQ. */
    enum ibv_qp_type type;
    struct mad_route route;
    uint64_t service;
    uint16_t client_port;
    enum ibv_mtu mtu;
    uint8_t retry_count;
    uint8_t ack_timeout;

    struct cm_params local;
    struct cm_params remote;

    struct cm *cm;
    enum cm_state state;
    bool is_passive;
    bool was_established;
    uint32_t id;        /* the local communication ID */
    uint32_t remote_id; /* the remote communication ID, or 0 until it is known */
    uint64_t transaction;
    uint64_t due;          /* when its timer expires, or NEVER */
    uint64_t interval;     /* the timer's period, which doubles with each expiry up to a limit */
    uint64_t deadline;     /* a remote side that stays silent until then is taken for dead */
    uint64_t mra_deadline; /* after this, an MRA no longer extends `deadline` */
    uint64_t rx_packets;   /* the packets that its queue pair had received at the last check */
    LIST_ENTRY(connection) entry;
    uint8_t last_sent[MAD_BYTES]; /* kept for retransmission */
};

/*
 * The most events that on_event() gives for one connection: one each for its beginning, its end,
 * and the end of its time-wait.
 */
enum {
    CM_MOST_EVENTS = 3
};

/* The callbacks of the CM's user. */
struct cm_user {
    /*
     * A connect request has come. To keep it, set the connection's `user` and return 0. Otherwise
     * return a REJECT_ reason, or -1 to have the remote side retransmit the request later.
     */
    int (*on_request)(struct connection *connection, struct cm_data data);
    /* The connection has changed its state. */
    void (*on_event)(struct connection *connection, enum rdma_cm_event_type event, int status,
                     struct cm_data data);
};

/* The owner sets the first five fields, with `due` as NEVER, and zeroes the rest. */
struct cm {
    struct engine *engine;
    mad_sender *send;
    const struct cm_user *user; /* if NULL, every connect request is rejected */
    uint64_t connect_timeout;   /* a remote side that is silent for this long is taken for dead */
    uint64_t due;               /* no connection's timer is earlier */
    uint32_t last_id;           /* a counter for communication IDs, which may start anywhere */
    void *by_id;                /* a tsearch() tree of all connections */
    void *by_remote_id;         /* a tree of the passive ones, to recognise a retransmitted REQ */
    LIST_HEAD(, connection) connections;
};

/* Makes an idle connection, for cm_connect(). NULL if there is no memory. */
struct connection *cm_open(struct cm *cm, void *user);

/*
 * Gives the connection back. The CM rejects or disconnects it, as its state needs, and frees it
 * once it has no timer.
 */
void cm_release(struct connection *connection);

/*
 * In order, these send a REQ, REP, REJ, RTU and DREQ. For a datagram service, the first three send
 * a SIDR_REQ or SIDR_REP. Each returns 0, or -EINVAL for the wrong state or too much data.
 */
int cm_connect(struct connection *connection, struct cm_data data);
int cm_accept(struct connection *connection, struct cm_data data);
int cm_reject(struct connection *connection, unsigned reason, struct cm_data data);
int cm_establish(struct connection *connection);
int cm_disconnect(struct connection *connection);

/* Says that the connection's queue pair has received a packet, which is as good as an RTU. */
void cm_note_traffic(struct connection *connection);

/* Handles a MAD of the CM class. `back` is the route to its sender. */
void cm_input(struct cm *cm, const struct mad_route *back, const uint8_t *mad);

/* Retransmits messages, sends keepalives and times out. Call when the clock reaches `due`. */
void cm_run_timers(struct cm *cm);

/* Ends the connections to the process that had that window on this host, which has ended. */
void cm_forget_window(struct cm *cm, unsigned window);

/* Sends a DREQ or REJ for every connection that needs one, for a process that is exiting. */
void cm_disconnect_all(struct cm *cm);

/* Frees every connection, and sends nothing. */
void cm_free(struct cm *cm);
