#include <errno.h>
#include <search.h>

#include "core/base/error.h"
#include "verbs/mad/internal.h"

#define TICK (8 * MILLISECOND) /* timers fall on these, so that many share one search */
#define LONGEST_GAP (256 * MILLISECOND)
#define TIME_WAIT (2 * SECOND)
#define LONGEST_BUSY (900 * SECOND)
#define NO_DATA ((struct cm_data){0})

static int by_id(const void *one, const void *other)
{
    const struct connection *a = one, *b = other;

    return (a->id > b->id) - (a->id < b->id);
}

static int by_far_id(const void *one, const void *other)
{
    const struct connection *a = one, *b = other;

    return a->far_id != b->far_id ? (a->far_id > b->far_id ? 1 : -1)
                                  : memcmp(&a->route.path.to, &b->route.path.to, sizeof(uint32_t));
}

static struct connection *find(void *const *tree, const struct connection *key,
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
    while (!connection->id || find(&cm->by_id, connection, by_id));
    if (!tsearch(connection, &cm->by_id, by_id)) {
        free(connection);
        return NULL;
    }
    connection->cm = cm;
    connection->user = user;
    connection->due = NEVER;
    connection->route = (struct mad_route){{.qpn = MAD_QPN}, MAD_QKEY};
    connection->transaction = (uint64_t)connection->id << 32;
    connection->ours.psn = connection->id * UINT32_C(2654435761) >> 8;
    LIST_INSERT_HEAD(&cm->connections, connection, entry);
    return connection;
}

static void destroy(struct connection *connection)
{
    tdelete(connection, &connection->cm->by_id, by_id);
    if (connection->is_passive)
        tdelete(connection, &connection->cm->by_far_id, by_far_id);
    LIST_REMOVE(connection, entry);
    free(connection);
}

void cm_free(struct cm *cm)
{
    for (struct connection *one = LIST_FIRST(&cm->connections), *next; one; one = next) {
        next = LIST_NEXT(one, entry);
        destroy(one);
    }
}

/* Steps. */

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

static void tell(struct connection *connection, enum rdma_cm_event_type event, int status,
                 struct cm_data data)
{
    if (connection->user)
        connection->cm->user->tell(connection, event, status, data);
}

static void wait_for(struct connection *connection, uint64_t gap)
{
    connection->gap = gap;
    connection->due = (connection->cm->engine->now + gap) / TICK * TICK + TICK;
    connection->cm->due = RTE_MIN(connection->cm->due, connection->due);
}

static void be_patient(struct connection *connection)
{
    connection->gives_up_at = connection->cm->engine->now + connection->cm->connect_timeout;
}

static void enter(struct connection *connection, enum cm_state state)
{
    connection->state = state;
    connection->was_established |= state == CM_ESTABLISHED;
    connection->due = NEVER;
    connection->busy_until = connection->cm->engine->now + LONGEST_BUSY;
    be_patient(connection);
    if (state == CM_CLOSED)
        wait_for(connection, TIME_WAIT);
    else if (state == CM_ASKING || state == CM_ACCEPTING || state == CM_LEAVING)
        wait_for(connection, TICK);
    else if (state == CM_ESTABLISHED && connection->type == IBV_QPT_RC && !is_local(connection))
        wait_for(connection, LONGEST_GAP);
}

/* Sends `last`, unless writing it gave an error. */
static int go_on(struct connection *connection, enum cm_state state, int error)
{
    if (!error) {
        enter(connection, state);
        send_mad(connection, connection->last);
    }
    return error;
}

static void end(struct connection *connection, enum rdma_cm_event_type event, int status,
                struct cm_data data)
{
    enter(connection, CM_CLOSED);
    tell(connection, event, status, data);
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
               : go_on(connection, CM_ASKING, write_request(connection->last, connection, data));
}

int cm_accept(struct connection *connection, struct cm_data data)
{
    return connection->state != CM_ASKED
               ? wrong_state()
               : go_on(connection, connection->type == IBV_QPT_UD ? CM_CLOSED : CM_ACCEPTING,
                       write_reply(connection->last, connection, data));
}

int cm_reject(struct connection *connection, unsigned reason, struct cm_data data)
{
    return connection->state == CM_IDLE || connection->state > CM_ACCEPTING
               ? wrong_state()
               : go_on(connection, CM_CLOSED,
                       write_rejection(connection->last, connection, reason, data));
}

int cm_confirm(struct connection *connection)
{
    if (connection->state != CM_ANSWERED)
        return wrong_state();
    write_plain(connection->last, connection, CM_RTU);
    return go_on(connection, CM_ESTABLISHED, 0);
}

void cm_note_traffic(struct connection *connection)
{
    if (connection->state != CM_ACCEPTING)
        return;
    enter(connection, CM_ESTABLISHED);
    tell(connection, RDMA_CM_EVENT_ESTABLISHED, 0, NO_DATA);
}

int cm_disconnect(struct connection *connection)
{
    cm_note_traffic(connection);
    if (connection->state != CM_ESTABLISHED)
        return connection->state > CM_ESTABLISHED ? 0 : wrong_state();
    connection->transaction = (uint64_t)connection->id << 32 | CM_DREQ;
    write_plain(connection->last, connection, CM_DREQ);
    return go_on(connection, CM_LEAVING, 0);
}

static void say_goodbye(struct connection *connection)
{
    if (connection->state >= CM_ACCEPTING)
        cm_disconnect(connection);
    else if (connection->state == CM_ASKING && connection->type == IBV_QPT_UD)
        enter(connection, CM_CLOSED);
    else if (connection->state != CM_IDLE)
        cm_reject(connection, connection->state == CM_ASKING ? REJECT_TIMEOUT : REJECT_BY_CONSUMER,
                  NO_DATA);
}

void cm_release(struct connection *connection)
{
    connection->user = NULL;
    say_goodbye(connection);
    if (connection->due == NEVER)
        destroy(connection);
}

void cm_leave(struct cm *cm)
{
    struct connection *connection;

    LIST_FOREACH (connection, &cm->connections, entry)
        say_goodbye(connection);
}

/* Messages. */

static void take_request(struct cm *cm, struct connection *stranger, const uint8_t *mad)
{
    struct connection *connection = find(&cm->by_far_id, stranger, by_far_id);

    if (connection && connection->state == CM_ASKED && connection->type != IBV_QPT_UD)
        send_plain(connection, CM_MRA);
    else if (connection && connection->state != CM_ASKED && !connection->was_established &&
             mad_attribute(connection->last))
        send_mad(connection, connection->last);
    if (connection)
        return;
    int reason = read_request(stranger, mad);

    if (!reason && cm->user && (connection = cm_open(cm, NULL))) {
        stranger->id = connection->id;
        stranger->ours = connection->ours;
        stranger->entry = connection->entry;
        *connection = *stranger;
        reason = tsearch(connection, &cm->by_far_id, by_far_id)
                     ? cm->user->asked(connection, private_data(mad))
                     : REJECT_NO_RESOURCES;
        if (!reason)
            return;
        destroy(connection);
    }
    if (reason < 0 && stranger->type != IBV_QPT_UD)
        send_plain(stranger, CM_MRA);
    else if (reason >= 0 && !write_rejection(stranger->last, stranger,
                                             reason     ? reason
                                             : cm->user ? REJECT_NO_RESOURCES
                                                        : REJECT_BAD_SERVICE,
                                             NO_DATA))
        send_mad(stranger, stranger->last);
}

static void take_reply(struct connection *connection, const uint8_t *mad)
{
    if (connection->state == CM_ANSWERED)
        send_plain(connection, CM_MRA);
    else if (connection->state != CM_ASKING && connection->type != IBV_QPT_UD &&
             mad_attribute(connection->last) != CM_REQ)
        send_mad(connection, connection->last);
    if (connection->state != CM_ASKING)
        return;
    read_reply(connection, mad);
    if (connection->type == IBV_QPT_UD) {
        end(connection,
            sidr_rep_status(mad) ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_ESTABLISHED,
            sidr_rep_status(mad), private_data(mad));
        return;
    }
    enter(connection, CM_ANSWERED);
    tell(connection, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, private_data(mad));
}

/* Some servers give out their port before they listen, which a card is too slow to notice. So we
 * ask thrice. */
static void take_rejection(struct connection *connection, const uint8_t *mad)
{
    if (connection->state == CM_ASKING && rej_reason(mad) == REJECT_BAD_SERVICE &&
        connection->gap < 4 * TICK)
        return;
    if (connection->state == CM_ASKING && rej_reason(mad) == REJECT_BAD_MTU &&
        connection->mtu > IBV_MTU_256) {
        set_req_mtu(connection->last, --connection->mtu);
        send_mad(connection, connection->last);
    } else if (connection->state <= CM_ACCEPTING) {
        end(connection, RDMA_CM_EVENT_REJECTED, rej_reason(mad), private_data(mad));
    } else if (connection->state != CM_CLOSED) {
        end(connection, RDMA_CM_EVENT_DISCONNECTED, 0, NO_DATA);
    }
}

/* The connection that the message is about, if it came from its far end. */
static struct connection *addressee(struct cm *cm, struct connection *stranger, const uint8_t *mad)
{
    const bool is_lookup = mad_attribute(mad) == CM_SIDR_REP;

    stranger->id = is_lookup ? sidr_rep_id(mad) : cm_remote_id(mad);
    struct connection *connection = stranger->id ? find(&cm->by_id, stranger, by_id)
                                                 : find(&cm->by_far_id, stranger, by_far_id);

    return connection && connection->state != CM_IDLE &&
                   connection->route.path.to == stranger->route.path.to &&
                   is_lookup == (connection->type == IBV_QPT_UD) &&
                   (connection->far_id == stranger->far_id || !connection->far_id)
               ? connection
               : NULL;
}

void cm_input(struct cm *cm, const struct mad_route *back, const uint8_t *mad)
{
    const enum mad_attribute attribute = mad_attribute(mad);
    struct connection stranger = {.cm = cm,
                                  .route = *back,
                                  .state = CM_ASKED,
                                  .is_passive = true,
                                  .far_id = cm_local_id(mad),
                                  .transaction = mad_transaction(mad),
                                  .due = NEVER};

    if (mad_class_version(mad) != CM_VERSION || mad_method(mad) != METHOD_SEND)
        return;
    if (attribute == CM_REQ || attribute == CM_SIDR_REQ) {
        take_request(cm, &stranger, mad);
        return;
    }
    struct connection *connection = addressee(cm, &stranger, mad);

    stranger.is_passive = false;
    if (attribute == CM_DREQ)
        send_plain(&stranger, CM_DREP);
    if (!connection && attribute == CM_REP &&
        !write_rejection(stranger.last, &stranger, REJECT_BAD_ID, NO_DATA))
        send_mad(&stranger, stranger.last);
    if (!connection)
        return;
    if (attribute == CM_RTU || attribute == CM_DREQ)
        cm_note_traffic(connection);
    if ((attribute == CM_REP || attribute == CM_SIDR_REP) && !connection->is_passive)
        take_reply(connection, mad);
    else if (attribute == CM_MRA && cm->engine->now < connection->busy_until)
        be_patient(connection);
    else if (attribute == CM_REJ)
        take_rejection(connection, mad);
    else if (attribute == CM_DREQ && connection->state == CM_ANSWERED)
        end(connection, RDMA_CM_EVENT_REJECTED, REJECT_BY_CONSUMER, NO_DATA);
    else if ((attribute == CM_DREQ && connection->state == CM_ESTABLISHED) ||
             ((attribute == CM_DREQ || attribute == CM_DREP) && connection->state == CM_LEAVING))
        end(connection, RDMA_CM_EVENT_DISCONNECTED, 0, NO_DATA);
}

/* Silence and death. */

static void give_up(struct connection *connection, int status)
{
    const enum cm_state state = connection->state;

    say_goodbye(connection);
    end(connection,
        state >= CM_ESTABLISHED ? RDMA_CM_EVENT_DISCONNECTED : RDMA_CM_EVENT_UNREACHABLE, status,
        NO_DATA);
}

/* A process that was killed on another host says nothing, so an idle queue pair asks for a sign of
 * life. */
static void watch(struct connection *connection)
{
    struct qp *qp = engine_qp(connection->cm->engine, connection->ours.qpn);
    const uint64_t heard =
        qp ? qp->counters.rx_acks + qp->counters.rx_sends + qp->counters.drops : 0;

    if (!qp || qp->state < IBV_QPS_RTS || heard != connection->heard)
        be_patient(connection);
    else
        requester_probe(qp);
    connection->heard = heard;
}

static void expire(struct connection *connection)
{
    if (connection->state == CM_CLOSED) {
        connection->due = NEVER;
        if (connection->was_established)
            tell(connection, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, NO_DATA);
        return;
    }
    /* A timer is late if this process was stopped, and that is no silence of the far end's. */
    connection->gives_up_at += connection->cm->engine->now - connection->due;
    if (connection->state == CM_ESTABLISHED)
        watch(connection);
    else
        send_mad(connection, connection->last);
    wait_for(connection, RTE_MIN(2 * connection->gap, LONGEST_GAP));
    if (connection->cm->engine->now >= connection->gives_up_at)
        give_up(connection, -ETIMEDOUT);
}

void cm_run_timers(struct cm *cm)
{
    cm->due = NEVER;
    for (struct connection *one = LIST_FIRST(&cm->connections), *next; one; one = next) {
        next = LIST_NEXT(one, entry);
        if (one->due <= cm->engine->now)
            expire(one);
        cm->due = RTE_MIN(cm->due, one->due);
        if (!one->user && one->due == NEVER)
            destroy(one);
    }
}

void cm_forget_window(struct cm *cm, unsigned window)
{
    struct connection *one;

    LIST_FOREACH (one, &cm->connections, entry) {
        if (one->state <= CM_ASKING || one->state == CM_CLOSED ||
            one->far_id >> ID_WINDOW_SHIFT != window || !is_local(one))
            continue;
        if (one->state >= CM_ESTABLISHED)
            end(one, RDMA_CM_EVENT_DISCONNECTED, 0, NO_DATA);
        else
            end(one, RDMA_CM_EVENT_REJECTED, REJECT_BY_CONSUMER, NO_DATA);
    }
}
