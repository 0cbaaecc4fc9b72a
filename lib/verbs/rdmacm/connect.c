/* Listening, connecting and disconnecting, and what they do to a queue pair. */
#include "verbs/rdmacm/id.h"

enum {
    MOST_BACKLOG = 1024,
    MOST_RETRIES = 7,     /* as an RNR retry count, this means for ever */
    SHORT_RNR_WAIT = 12,  /* 0.64 ms, in min_rnr_timer's encoding */
    LONGEST_RNR_WAIT = 0, /* 655.36 ms */
};

#define REMOTE_READ_AND_ATOMIC (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

/* The CM's callbacks, for messages from the remote side. They run with the lock. */

/* Sets our limits on outstanding reads and atomics to match the remote side's. */
static void match_remote_depths(struct connection *connection)
{
    connection->local.responder_resources =
        RTE_MIN(connection->remote.initiator_depth, ROCE_MOST_READS);
    connection->local.initiator_depth =
        RTE_MIN(connection->remote.responder_resources, ROCE_MOST_READS);
}

/* Posts an event that carries the remote side's parameters and private data. */
static void post_connection_event(struct connection *connection, enum rdma_cm_event_type type,
                                  int status, struct cm_data data)
{
    const struct cm_params *remote = &connection->remote;
    struct cm_event *event = event_post(connection->user, type, status);
    const void *bytes = data.length ? memcpy(event->data, data.bytes, data.length) : NULL;

    if (connection->type == IBV_QPT_UD)
        event->public.param.ud = (struct rdma_ud_param){
            bytes, data.length, id_ah_attr(connection->user, connection->route.path.to),
            remote->qpn, remote->qkey};
    else
        event->public.param.conn = (struct rdma_conn_param){bytes,
                                                            data.length,
                                                            remote->initiator_depth,
                                                            remote->responder_resources,
                                                            remote->flow_control,
                                                            connection->retry_count,
                                                            remote->rnr_retry_count,
                                                            remote->srq,
                                                            remote->qpn};
}

static void on_cm_event(struct connection *connection, enum rdma_cm_event_type type, int status,
                        struct cm_data data)
{
    if (type == RDMA_CM_EVENT_CONNECT_RESPONSE)
        match_remote_depths(connection);
    post_connection_event(connection, type, status, data);
}

static struct id *listener_for(const struct connection *connection)
{
    struct id *id;

    LIST_FOREACH (id, &manager.listeners, entry) {
        const uint32_t address = id->claims[0];

        if (id->service == connection->service &&
            (!address || address == connection->route.path.from) &&
            (id->public.qp_type == IBV_QPT_UD) == (connection->type == IBV_QPT_UD))
            break;
    }
    return id;
}

static int on_connect_request(struct connection *connection, struct cm_data data)
{
    const struct qp_path *path = &connection->route.path;
    struct id *listener = listener_for(connection);

    if (!listener || !listener->backlog)
        return listener ? -1 : REJECT_BAD_SERVICE;
    if (engine_gid_index(&manager.device->engine, path->from) < 0)
        return REJECT_BAD_GID; /* a queue pair could not answer from that address */
    struct id *id = id_new(listener->is_synchronous ? NULL : listener->public.channel,
                           listener->public.context, listener->public.ps);

    if (!id)
        return REJECT_NO_RESOURCES;
    if (events_reserve(id, 1 + CM_MOST_EVENTS)) {
        id_free(id);
        return REJECT_NO_RESOURCES;
    }
    id->listener = listener;
    id->traffic_class = path->traffic_class;
    id->ack_timeout = connection->ack_timeout;
    id->public.qp_type = connection->type;
    id->public.route.addr.src_sin.sin_port = htons(connection->service);
    id->public.route.addr.dst_sin =
        (struct sockaddr_in){AF_INET, htons(connection->client_port), {path->to}, {0}};
    id_attach(id, path->from);
    id_set_route(id, connection->mtu);
    match_remote_depths(connection);
    connection->user = id;
    post_connection_event(connection, RDMA_CM_EVENT_CONNECT_REQUEST, 0, data);
    id->connection = connection;
    listener->backlog--;
    return 0;
}

const struct cm_user rdma_cm_user = {on_connect_request, on_cm_event};

/* Queue pairs. */

/* Fills in what an RC or UC queue pair needs for attr->qp_state. Returns the mask, or -EINVAL. */
static int connected_attributes(const struct id *id, struct ibv_qp_attr *attr)
{
    const struct connection *connection = id->connection;
    const bool is_reliable = id->public.qp_type == IBV_QPT_RC;

    if (attr->qp_state == IBV_QPS_INIT) {
        attr->qp_access_flags =
            !connection ? 0
                        : IBV_ACCESS_REMOTE_WRITE | (connection->local.responder_resources ||
                                                             connection->remote.initiator_depth
                                                         ? REMOTE_READ_AND_ATOMIC
                                                         : 0);
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    }
    if (!connection || connection->state <= CM_REQ_SENT)
        return fail(EINVAL, "the far end has not been heard from yet");
    attr->ah_attr = id_ah_attr(id, connection->route.path.to);
    attr->path_mtu = connection->mtu;
    attr->dest_qp_num = connection->remote.qpn;
    attr->rq_psn = connection->local.psn;
    attr->sq_psn = connection->remote.psn;
    attr->max_dest_rd_atomic = connection->local.responder_resources;
    attr->max_rd_atomic = connection->local.initiator_depth;
    attr->min_rnr_timer =
        connection->local.rnr_retry_count == MOST_RETRIES ? SHORT_RNR_WAIT : LONGEST_RNR_WAIT;
    attr->timeout = id->ack_timeout;
    attr->retry_cnt = connection->retry_count;
    attr->rnr_retry = connection->remote.rnr_retry_count;
    if (attr->qp_state == IBV_QPS_RTR)
        return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               (is_reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    return IBV_QP_SQ_PSN | (is_reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                              IBV_QP_MAX_QP_RD_ATOMIC
                                        : 0);
}

VERBS_API int rdma_init_qp_attr(struct rdma_cm_id *public, struct ibv_qp_attr *attr, int *mask)
{
    static const int for_datagrams[] = {[IBV_QPS_INIT] =
                                            IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                        [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
    struct id *id = id_get(public);

    if (!id)
        return -1;
    if (!public->verbs || attr->qp_state < IBV_QPS_INIT || attr->qp_state > IBV_QPS_RTS)
        return rdma_result(fail(EINVAL, "it needs an address, and the state INIT, RTR or RTS"));
    *attr = (struct ibv_qp_attr){.qp_state = attr->qp_state, .qkey = RDMA_UDP_QKEY, .port_num = 1};
    device_lock(manager.device);
    const int result = public->qp_type == IBV_QPT_UD ? for_datagrams[attr->qp_state]
                                                     : connected_attributes(id, attr);

    device_unlock(manager.device);
    *mask = result | IBV_QP_STATE;
    return rdma_result(RTE_MIN(result, 0));
}

int id_move_qp(struct id *id, struct ibv_qp *qp, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask = IBV_QP_STATE;

    if (qp && state != IBV_QPS_ERR && rdma_init_qp_attr(&id->public, &attr, &mask))
        return -errno;
    return qp ? -ibv_modify_qp(qp, &attr, mask) : 0;
}

/* Takes the identifier's queue pair, if it has one, through INIT and RTR to RTS. */
static int move_qp_to_rts(struct id *id)
{
    int error = 0;

    for (enum ibv_qp_state state = IBV_QPS_INIT; !error && state <= IBV_QPS_RTS; state++)
        error = id_move_qp(id, id->public.qp, state);
    return error;
}

/* The program's calls. */

static int unconnected(void)
{
    return fail(EINVAL, "the identifier has no connection");
}

/*
 * Another user's process may hold the RoCE UDP port. A listener on the wildcard address then serves
 * only this host, until the UDP port is free.
 */
VERBS_API int rdma_listen(struct rdma_cm_id *public, int backlog)
{
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    int error = id->state == ID_NEW     ? id_bind(id, &(struct sockaddr){.sa_family = AF_INET})
                : id->state == ID_BOUND ? 0
                                        : fail(EINVAL, "it listens or connects already");
    const uint32_t address = id->claims[0];
    const bool is_ipv4 = address != ALL_OF_IPV6; /* no request comes by IPv6 */

    if (!error && is_ipv4 && !address_is_loopback(address))
        error = udp_listen(manager.device, !address);
    if (!error && is_ipv4)
        error = services_listen(manager.device, id->service, address);
    if (!error) {
        id->state = ID_LISTENING;
        id->backlog = backlog > 0 ? RTE_MIN(backlog, MOST_BACKLOG) : MOST_BACKLOG;
        LIST_INSERT_HEAD(&manager.listeners, id, entry);
    }
    return rdma_result(manager_unlock(error));
}

/*
 * Checks the program's connection parameters and copies them to `params`. If the program gave none,
 * the read depths in `params` stay as they are.
 */
static int copy_conn_param(const struct rdma_cm_id *id, const struct rdma_conn_param *given,
                           struct cm_params *params)
{
    const struct rdma_conn_param param =
        given ? *given
              : (struct rdma_conn_param){.responder_resources = RDMA_MAX_RESP_RES,
                                         RDMA_MAX_INIT_DEPTH,
                                         .rnr_retry_count = MOST_RETRIES};

    params->responder_resources = param.responder_resources == RDMA_MAX_RESP_RES
                                      ? params->responder_resources
                                      : param.responder_resources;
    params->initiator_depth = param.initiator_depth == RDMA_MAX_INIT_DEPTH ? params->initiator_depth
                                                                           : param.initiator_depth;
    params->qpn = id->qp ? id->qp->qp_num : param.qp_num;
    params->srq = id->qp ? id->qp->srq != NULL : param.srq;
    params->qkey = RDMA_UDP_QKEY;
    params->flow_control = param.flow_control;
    params->rnr_retry_count = RTE_MIN(param.rnr_retry_count, MOST_RETRIES);
    if (id->qp_type != IBV_QPT_UD &&
        ((!id->qp && !given) ||
         RTE_MAX(params->responder_resources, params->initiator_depth) > ROCE_MOST_READS))
        return fail(EINVAL, "it needs a queue pair, with at most %d reads under way",
                    ROCE_MOST_READS);
    return 0;
}

static struct cm_data data_of(const struct rdma_conn_param *param)
{
    return param && param->private_data
               ? (struct cm_data){param->private_data, param->private_data_len}
               : (struct cm_data){0};
}

VERBS_API int rdma_connect(struct rdma_cm_id *public, struct rdma_conn_param *param)
{
    const struct rdma_addr *addresses = &public->route.addr;
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    if (id->state != ID_ROUTE_RESOLVED || id->connection)
        return unlock_and_wait(id, fail(EINVAL, "it connects once, after its route is resolved"));
    struct connection *connection =
        events_reserve(id, CM_MOST_EVENTS) ? NULL : cm_open(&manager.device->cm, id);

    if (!connection)
        return unlock_and_wait(id, fail_no_memory());
    const struct ibv_ah_attr ah_attr = id_ah_attr(id, addresses->dst_sin.sin_addr.s_addr);

    connection->type = public->qp_type;
    connection->service = public->ps << 16 | ntohs(addresses->dst_sin.sin_port);
    connection->client_port = ntohs(addresses->src_sin.sin_port);
    connection->mtu = id->path.mtu;
    connection->retry_count = param ? RTE_MIN(param->retry_count, MOST_RETRIES) : MOST_RETRIES;
    connection->ack_timeout = id->ack_timeout;
    connection->local.responder_resources = connection->local.initiator_depth = ROCE_MOST_READS;
    int error = copy_conn_param(public, param, &connection->local);

    if (!error)
        error = engine_find_path(&manager.device->engine, &ah_attr, &connection->route.path);
    /* Use the socket addresses, because all loopback addresses share one GID. */
    connection->route.path.from = addresses->src_sin.sin_addr.s_addr;
    connection->route.path.to = addresses->dst_sin.sin_addr.s_addr;
    if (error || (error = cm_connect(connection, data_of(param))))
        cm_release(connection);
    else
        id->connection = connection;
    return unlock_and_wait(id, error);
}

/* If the remote side has given up meanwhile, an event that says so is already on its way. */
int id_establish(struct id *id)
{
    int error = move_qp_to_rts(id);

    manager_lock();
    if (!error)
        error = id->connection ? cm_establish(id->connection) : unconnected();
    else
        cm_reject(id->connection, REJECT_NO_RESOURCES, (struct cm_data){0});
    if (manager_unlock(error))
        id_move_qp(id, id->public.qp, IBV_QPS_ERR);
    return error;
}

VERBS_API int rdma_establish(struct rdma_cm_id *public)
{
    struct id *id = id_get(public);

    if (!id)
        return -1;
    return rdma_result(
        public->qp ? fail(EINVAL, "an identifier with a queue pair is established by itself")
                   : id_establish(id));
}

VERBS_API int rdma_accept(struct rdma_cm_id *public, struct rdma_conn_param *param)
{
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    int error = manager_unlock(id->connection && id->connection->state == CM_REQ_RCVD
                                   ? copy_conn_param(public, param, &id->connection->local)
                                   : fail(EINVAL, "there is no request to accept"));

    if (error || (public->qp_type != IBV_QPT_UD && (error = move_qp_to_rts(id))))
        return rdma_result(error);
    manager_lock();
    error = cm_accept(id->connection, data_of(param));
    return public->qp_type == IBV_QPT_UD ? rdma_result(manager_unlock(error))
                                         : unlock_and_wait(id, error);
}

VERBS_API int rdma_reject(struct rdma_cm_id *public, const void *data, uint8_t length)
{
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    return rdma_result(manager_unlock(id->connection
                                          ? cm_reject(id->connection, REJECT_BY_CONSUMER,
                                                      (struct cm_data){data, data ? length : 0})
                                          : unconnected()));
}

VERBS_API int rdma_notify(struct rdma_cm_id *public, enum ibv_event_type event)
{
    struct id *id = id_get(public);

    if (!id)
        return -1;
    if (!id->connection || event != IBV_EVENT_COMM_EST)
        return rdma_result(fail(EINVAL, "it takes only IBV_EVENT_COMM_EST, for a connection"));
    manager_lock();
    cm_note_traffic(id->connection);
    return manager_unlock(0);
}

VERBS_API int rdma_disconnect(struct rdma_cm_id *public)
{
    struct id *id = id_get(public);

    if (!id)
        return -1;
    int error = id->connection && public->qp_type != IBV_QPT_UD
                    ? id_move_qp(id, public->qp, IBV_QPS_ERR)
                    : unconnected();

    manager_lock();
    /*
     * A closed connection gives no further DISCONNECTED event, so the call must not wait for one.
     */
    if (!error && id->connection && id->connection->state == CM_CLOSED)
        return manager_unlock(0);
    return unlock_and_wait(id, error ? error : cm_disconnect(id->connection));
}
