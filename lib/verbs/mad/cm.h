/*
 * Connection management, for services that are named by an IP address and a port.
 *
 *   active    IDLE -REQ-> ASKING -> ANSWERED -RTU-> ESTABLISHED -DREQ-> LEAVING -> CLOSED
 *   passive   ASKED -REP-> ACCEPTING -> ESTABLISHED
 *
 * A lookup of a datagram service (SIDR) goes from ASKING or ASKED straight to CLOSED. A closed
 * connection stays for a while, to answer what is sent again.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "verbs/mad/mad.h"

enum cm_state {
    CM_IDLE,
    CM_ASKING,
    CM_ANSWERED,
    CM_ASKED,
    CM_ACCEPTING,
    CM_ESTABLISHED,
    CM_LEAVING,
    CM_CLOSED,
};

/* What one end tells the other. */
struct cm_terms {
    uint32_t qpn;
    uint32_t psn;
    uint32_t qkey;
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t rnr_retry_count; /* for the other end to use */
    bool flow_control;
    bool srq;
};

struct cm_data {
    const uint8_t *bytes;
    size_t length;
};

struct connection {
    void *user; /* NULL once it has let go */

    /* The active end's user sets these, and the passive end's is told them. */
    enum ibv_qp_type type;
    struct mad_route route;
    uint64_t service;
    uint16_t client_port;
    enum ibv_mtu mtu;
    uint8_t retry_count;
    uint8_t ack_timeout;

    struct cm_terms ours;
    struct cm_terms theirs;

    struct cm *cm;
    enum cm_state state;
    bool is_passive;
    bool was_established;
    uint32_t id;
    uint32_t far_id;
    uint64_t transaction;
    uint64_t due;
    uint64_t gap;
    uint64_t gives_up_at;
    uint64_t busy_until; /* a far end that only ever answers "wait" is given up on then */
    uint64_t heard;      /* its queue pair's packets, when they were last counted */
    LIST_ENTRY(connection) entry;
    uint8_t last[MAD_BYTES]; /* that it may have to send again */
};

/* That tell() gives for one connection: its beginning, its end, and the end of its time-wait. */
enum {
    CM_MOST_EVENTS = 3
};

struct cm_user {
    /* Sets the connection's `user` and returns 0, or returns a reason to reject it, or -1 for "ask
     * again". */
    int (*asked)(struct connection *connection, struct cm_data data);
    void (*tell)(struct connection *connection, enum rdma_cm_event_type event, int status,
                 struct cm_data data);
};

/* It starts as zeros, but for the first six. */
struct cm {
    struct engine *engine;
    mad_sender *send;
    const struct cm_user *user; /* may be NULL */
    uint64_t connect_timeout;   /* after so much silence the far end is dead */
    uint64_t due;
    uint32_t last_id;
    void *by_id; /* tsearch() trees */
    void *by_far_id;
    LIST_HEAD(, connection) connections;
};

/* NULL if there is no memory. */
struct connection *cm_open(struct cm *cm, void *user);

/* Rejects or disconnects, as its state needs. */
void cm_release(struct connection *connection);

/* Each of these is 0, or -EINVAL for the wrong state or too much data. */
int cm_connect(struct connection *connection, struct cm_data data);
int cm_accept(struct connection *connection, struct cm_data data);
int cm_reject(struct connection *connection, unsigned reason, struct cm_data data);
int cm_confirm(struct connection *connection);
int cm_disconnect(struct connection *connection);

/* Its queue pair has had a packet, which is as good as an RTU. */
void cm_note_traffic(struct connection *connection);

void cm_input(struct cm *cm, const struct mad_route *back, const uint8_t *mad);

/* Once the engine's clock has reached `due`. */
void cm_run_timers(struct cm *cm);

/* The process with that window on this host has ended. */
void cm_forget_window(struct cm *cm, unsigned window);

/* Says goodbye once on every connection, for a process that is ending. */
void cm_leave(struct cm *cm);
void cm_free(struct cm *cm);
