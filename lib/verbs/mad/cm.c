#include <errno.h>
#include <search.h>

#include "core/base/error.h"
#include "verbs/mad/internal.h"

#define TICK (8 * MILLISECOND) /* timers are rounded up to this, so that one scan serves many */
#define LONGEST_INTERVAL (256 * MILLISECOND) /* between retransmissions or keepalives */
#define TIME_WAIT (2 * SECOND)
#define LONGEST_MRA_WAIT (900 * SECOND) /* for which MRAs can keep a connection waiting */
#define NO_DATA ((struct cm_data){0})

static int by_id(const void *one, const void *other)
{
    const struct connection *a = one, *b = other;

    return (a->id > b->id) - (a->id < b->id);
}

static int by_remote_id(const void *one, const void *other)
{
    const struct connection *a = one, *b = other;

    return a->remote_id != b->remote_id
               ? (a->remote_id > b->remote_id ? 1 : -1)
               : memcmp(&a->route.path.to, &b->route.path.to, sizeof(uint32_t));
}

static struct connection *find_connection(void *const *tree, const struct connection *key,
                                          int (*order)(const void *, const void *))
{
    struct connection *const *found = tfind(key, tree, order);

    return found ? *found : NULL;
}

struct connection *cm_open(struct cm *cm, void *user)
{
    struct connection *connection = calloc(1, sizeof *connection);

    if (!connection)
        return NULL;
    do
        connection->id =
            cm->engine->window << ID_WINDOW_SHIFT | ++cm->last_id % (1U << ID_WINDOW_SHIFT);
    while (!connection->id || find_connection(&cm->by_id, connection, by_id));
    if (!tsearch(connection, &cm->by_id, by_id)) {
        free(connection);
        return NULL;
    }
    connection->cm = cm;
    connection->user = user;
    connection->due = NEVER;
    connection->route = (struct mad_route){{.qpn = MAD_QPN}, MAD_QKEY};
    connection->transaction = (uint64_t)connection->id << 32;
    connection->local.psn = connection->id * UINT32_C(2654435761) >> 8;
    LIST_INSERT_HEAD(&cm->connections, connection, entry);
    return connection;
}

static void destroy_connection(struct connection *connection)
{
    tdelete(connection, &connection->cm->by_id, by_id);
    if (connection->is_passive)
        tdelete(connection, &connection->cm->by_remote_id, by_remote_id);
    LIST_REMOVE(connection, entry);
    free(connection);
}

void cm_free(struct cm *cm)
{
    for (struct connection *one = LIST_FIRST(&cm->connections), *next; one; one = next) {
        next = LIST_NEXT(one, entry);
        destroy_connection(one);
    }
}

/* State changes. */

static bool is_local(const struct connection *connection)
{
    return engine_is_local(connection->cm->engine, connection->route.path.to);
}

static void send_mad(const struct connection *connection, const uint8_t *mad)
{
    connection->cm->send(connection->cm->engine->owner, &connection->route, mad);
}

static void send_plain(const struct connection *connection, enum mad_attribute attribute)
{
    uint8_t mad[MAD_BYTES];

    write_plain(mad, connection, attribute);
    send_mad(connection, mad);
}

static void notify_user(struct connection *connection, enum rdma_cm_event_type event, int status,
                        struct cm_data data)
{
    if (connection->user)
        connection->cm->user->on_event(connection, event, status, data);
}

static void set_timer(struct connection *connection, uint64_t interval)
{
    connection->interval = interval;
    connection->due = (connection->cm->engine->now + interval) / TICK * TICK + TICK;
    connection->cm->due = RTE_MIN(connection->cm->due, connection->due);
}

static void extend_deadline(struct connection *connection)
{
    connection->deadline = connection->cm->engine->now + connection->cm->connect_timeout;
}

/* Sets the state, and starts the timer that the state needs. */
static void enter_state(struct connection *connection, enum cm_state state)
{
    connection->state = state;
    connection->was_established |= state == CM_ESTABLISHED;
    connection->due = NEVER;
    connection->mra_deadline = connection->cm->engine->now + LONGEST_MRA_WAIT;
    extend_deadline(connection);
    if (state == CM_CLOSED)
        set_timer(connection, TIME_WAIT);
    else if (state == CM_REQ_SENT || state == CM_REP_SENT || state == CM_DREQ_SENT)
        set_timer(connection, TICK);
    else if (state == CM_ESTABLISHED && connection->type == IBV_QPT_RC && !is_local(connection))
        set_timer(connection, LONGEST_INTERVAL);
}

/* Enters the state and sends `last_sent`, unless writing that message gave an error. */
static int enter_and_send(struct connection *connection, enum cm_state state, int error)
{
    if (!error) {
        enter_state(connection, state);
        send_mad(connection, connection->last_sent);
    }
    return error;
}

static void close_and_notify(struct connection *connection, enum rdma_cm_event_type event,
                             int status, struct cm_data data)
{
    enter_state(connection, CM_CLOSED);
    notify_user(connection, event, status, data);
}

/* The user's calls. */

static int wrong_state(void)
{
    return fail(EINVAL, "the connection is not in a state for that");
}

int cm_connect(struct connection *connection, struct cm_data data)
{
    return connection->state != CM_IDLE
               ? wrong_state()
               : enter_and_send(connection, CM_REQ_SENT,
                                write_request(connection->last_sent, connection, data));
}

int cm_accept(struct connection *connection, struct cm_data data)
{
    return connection->state != CM_REQ_RCVD
               ? wrong_state()
               : enter_and_send(connection,
                                connection->type == IBV_QPT_UD ? CM_CLOSED : CM_REP_SENT,
                                write_reply(connection->last_sent, connection, data));
}

int cm_reject(struct connection *connection, unsigned reason, struct cm_data data)
{
    return connection->state == CM_IDLE || connection->state > CM_REP_SENT
               ? wrong_state()
               : enter_and_send(connection, CM_CLOSED,
                                write_rejection(connection->last_sent, connection, reason, data));
}

int cm_establish(struct connection *connection)
{
    if (connection->state != CM_REP_RCVD)
        return wrong_state();
    write_plain(connection->last_sent, connection, CM_RTU);
    return enter_and_send(connection, CM_ESTABLISHED, 0);
}

void cm_note_traffic(struct connection *connection)
{
    if (connection->state != CM_REP_SENT)
        return;
    enter_state(connection, CM_ESTABLISHED);
    notify_user(connection, RDMA_CM_EVENT_ESTABLISHED, 0, NO_DATA);
}

int cm_disconnect(struct connection *connection)
{
    cm_note_traffic(connection);
    if (connection->state != CM_ESTABLISHED)
        return connection->state > CM_ESTABLISHED ? 0 : wrong_state();
    connection->transaction = (uint64_t)connection->id << 32 | CM_DREQ;
    write_plain(connection->last_sent, connection, CM_DREQ);
    return enter_and_send(connection, CM_DREQ_SENT, 0);
}

/* Tells the remote side that the connection is over, by a DREQ or a REJ as its state needs. */
static void send_dreq_or_rej(struct connection *connection)
{
    if (connection->state >= CM_REP_SENT)
        cm_disconnect(connection);
    else if (connection->state == CM_REQ_SENT && connection->type == IBV_QPT_UD)
        enter_state(connection, CM_CLOSED);
    else if (connection->state != CM_IDLE)
        cm_reject(connection,
                  connection->state == CM_REQ_SENT ? REJECT_TIMEOUT : REJECT_BY_CONSUMER, NO_DATA);
}

void cm_release(struct connection *connection)
{
    connection->user = NULL;
    send_dreq_or_rej(connection);
    if (connection->due == NEVER)
        destroy_connection(connection);
}

void cm_disconnect_all(struct cm *cm)
{
    struct connection *connection;

    LIST_FOREACH (connection, &cm->connections, entry)
        send_dreq_or_rej(connection);
}

/* Received messages. */

/*
 * Handles a REQ or SIDR_REQ. A retransmitted one gets an MRA, or the last reply again. `incoming`
 * is cm_input()'s temporary connection.
 */
static void handle_req(struct cm *cm, struct connection *incoming, const uint8_t *mad)
{
    struct connection *connection = find_connection(&cm->by_remote_id, incoming, by_remote_id);

    if (connection && connection->state == CM_REQ_RCVD && connection->type != IBV_QPT_UD)
        send_plain(connection, CM_MRA);
    else if (connection && connection->state != CM_REQ_RCVD && !connection->was_established &&
             mad_attribute(connection->last_sent))
        send_mad(connection, connection->last_sent);
    if (connection)
        return;
    int reason = read_request(incoming, mad);

    if (!reason && cm->user && (connection = cm_open(cm, NULL))) {
        incoming->id = connection->id;
        incoming->local = connection->local;
        incoming->entry = connection->entry;
        *connection = *incoming;
        reason = tsearch(connection, &cm->by_remote_id, by_remote_id)
                     ? cm->user->on_request(connection, private_data(mad))
                     : REJECT_NO_RESOURCES;
        if (!reason)
            return;
        destroy_connection(connection);
    }
    if (reason < 0 && incoming->type != IBV_QPT_UD)
        send_plain(incoming, CM_MRA);
    else if (reason >= 0 && !write_rejection(incoming->last_sent, incoming,
                                             reason     ? reason
                                             : cm->user ? REJECT_NO_RESOURCES
                                                        : REJECT_BAD_SERVICE,
                                             NO_DATA))
        send_mad(incoming, incoming->last_sent);
}

static void handle_rep(struct connection *connection, const uint8_t *mad)
{
    if (connection->state == CM_REP_RCVD)
        send_plain(connection, CM_MRA);
    else if (connection->state != CM_REQ_SENT && connection->type != IBV_QPT_UD &&
             mad_attribute(connection->last_sent) != CM_REQ)
        send_mad(connection, connection->last_sent);
    if (connection->state != CM_REQ_SENT)
        return;
    read_reply(connection, mad);
    if (connection->type == IBV_QPT_UD) {
        close_and_notify(connection,
                         sidr_rep_status(mad) ? RDMA_CM_EVENT_UNREACHABLE
                                              : RDMA_CM_EVENT_ESTABLISHED,
                         sidr_rep_status(mad), private_data(mad));
        return;
    }
    enter_state(connection, CM_REP_RCVD);
    notify_user(connection, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, private_data(mad));
}

/*
 * Some servers publish their port before they listen on it, a race that a real NIC is too slow to
 * expose. So the first two rejections for an unknown service are ignored, and the REQ is
 * retransmitted. A rejection of the MTU is retried with the next smaller one.
 */
static void handle_rej(struct connection *connection, const uint8_t *mad)
{
    if (connection->state == CM_REQ_SENT && rej_reason(mad) == REJECT_BAD_SERVICE &&
        connection->interval < 4 * TICK)
        return;
    if (connection->state == CM_REQ_SENT && rej_reason(mad) == REJECT_BAD_MTU &&
        connection->mtu > IBV_MTU_256) {
        set_req_mtu(connection->last_sent, --connection->mtu);
        send_mad(connection, connection->last_sent);
    } else if (connection->state <= CM_REP_SENT) {
        close_and_notify(connection, RDMA_CM_EVENT_REJECTED, rej_reason(mad), private_data(mad));
    } else if (connection->state != CM_CLOSED) {
        close_and_notify(connection, RDMA_CM_EVENT_DISCONNECTED, 0, NO_DATA);
    }
}

/* The connection that the message is about, or NULL unless its own remote side sent the message. */
static struct connection *connection_for_mad(struct cm *cm, struct connection *incoming,
                                             const uint8_t *mad)
{
    const bool is_lookup = mad_attribute(mad) == CM_SIDR_REP;

    incoming->id = is_lookup ? sidr_rep_id(mad) : cm_remote_id(mad);
    struct connection *connection =
        incoming->id ? find_connection(&cm->by_id, incoming, by_id)
                     : find_connection(&cm->by_remote_id, incoming, by_remote_id);

    return connection && connection->state != CM_IDLE &&
                   connection->route.path.to == incoming->route.path.to &&
                   is_lookup == (connection->type == IBV_QPT_UD) &&
                   (connection->remote_id == incoming->remote_id || !connection->remote_id)
               ? connection
               : NULL;
}

void cm_input(struct cm *cm, const struct mad_route *back, const uint8_t *mad)
{
    const enum mad_attribute attribute = mad_attribute(mad);
    /* A temporary connection to the sender, for lookups and for replying when we have no other. */
    struct connection incoming = {.cm = cm,
                                  .route = *back,
                                  .state = CM_REQ_RCVD,
                                  .is_passive = true,
                                  .remote_id = cm_local_id(mad),
                                  .transaction = mad_transaction(mad),
                                  .due = NEVER};

    if (mad_class_version(mad) != CM_VERSION || mad_method(mad) != METHOD_SEND)
        return;
    if (attribute == CM_REQ || attribute == CM_SIDR_REQ) {
        handle_req(cm, &incoming, mad);
        return;
    }
    struct connection *connection = connection_for_mad(cm, &incoming, mad);

    incoming.is_passive = false;
    if (attribute == CM_DREQ)
        send_plain(&incoming, CM_DREP);
    if (!connection && attribute == CM_REP &&
        !write_rejection(incoming.last_sent, &incoming, REJECT_BAD_ID, NO_DATA))
        send_mad(&incoming, incoming.last_sent);
    if (!connection)
        return;
    if (attribute == CM_RTU || attribute == CM_DREQ)
        cm_note_traffic(connection);
    if ((attribute == CM_REP || attribute == CM_SIDR_REP) && !connection->is_passive)
        handle_rep(connection, mad);
    else if (attribute == CM_MRA && cm->engine->now < connection->mra_deadline)
        extend_deadline(connection);
    else if (attribute == CM_REJ)
        handle_rej(connection, mad);
    else if (attribute == CM_DREQ && connection->state == CM_REP_RCVD)
        close_and_notify(connection, RDMA_CM_EVENT_REJECTED, REJECT_BY_CONSUMER, NO_DATA);
    else if ((attribute == CM_DREQ && connection->state == CM_ESTABLISHED) ||
             ((attribute == CM_DREQ || attribute == CM_DREP) && connection->state == CM_DREQ_SENT))
        close_and_notify(connection, RDMA_CM_EVENT_DISCONNECTED, 0, NO_DATA);
}

/* Timeouts, and peers that have ended. */

static void time_out_connection(struct connection *connection, int status)
{
    const enum cm_state state = connection->state;

    send_dreq_or_rej(connection);
    close_and_notify(connection,
                     state >= CM_ESTABLISHED ? RDMA_CM_EVENT_DISCONNECTED
                                             : RDMA_CM_EVENT_UNREACHABLE,
                     status, NO_DATA);
}

/*
 * A process that is killed on another host sends no DREQ, so an idle queue pair sends keepalives.
 * Any packet that the queue pair receives extends the deadline.
 */
static void check_liveness(struct connection *connection)
{
    struct qp *qp = engine_qp(connection->cm->engine, connection->local.qpn);
    const uint64_t rx_packets =
        qp ? qp->counters.rx_acks + qp->counters.rx_sends + qp->counters.drops : 0;

    if (!qp || qp->state < IBV_QPS_RTS || rx_packets != connection->rx_packets)
        extend_deadline(connection);
    else
        requester_send_keepalive(qp);
    connection->rx_packets = rx_packets;
}

static void timer_expired(struct connection *connection)
{
    if (connection->state == CM_CLOSED) {
        connection->due = NEVER;
        if (connection->was_established)
            notify_user(connection, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, NO_DATA);
        return;
    }
    /*
     * A timer is late if this process was stopped. That time does not count against the remote
     * side.
     */
    connection->deadline += connection->cm->engine->now - connection->due;
    if (connection->state == CM_ESTABLISHED)
        check_liveness(connection);
    else
        send_mad(connection, connection->last_sent);
    set_timer(connection, RTE_MIN(2 * connection->interval, LONGEST_INTERVAL));
    if (connection->cm->engine->now >= connection->deadline)
        time_out_connection(connection, -ETIMEDOUT);
}

void cm_run_timers(struct cm *cm)
{
    cm->due = NEVER;
    for (struct connection *one = LIST_FIRST(&cm->connections), *next; one; one = next) {
        next = LIST_NEXT(one, entry);
        if (one->due <= cm->engine->now)
            timer_expired(one);
        cm->due = RTE_MIN(cm->due, one->due);
        if (!one->user && one->due == NEVER)
            destroy_connection(one);
    }
}

void cm_forget_window(struct cm *cm, unsigned window)
{
    struct connection *one;

    LIST_FOREACH (one, &cm->connections, entry) {
        if (one->state <= CM_REQ_SENT || one->state == CM_CLOSED ||
            one->remote_id >> ID_WINDOW_SHIFT != window || !is_local(one))
            continue;
        if (one->state >= CM_ESTABLISHED)
            close_and_notify(one, RDMA_CM_EVENT_DISCONNECTED, 0, NO_DATA);
        else
            close_and_notify(one, RDMA_CM_EVENT_REJECTED, REJECT_BY_CONSUMER, NO_DATA);
    }
}
