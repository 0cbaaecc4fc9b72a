/* Writing and reading connection management's messages. */
#include <errno.h>

#include "core/base/error.h"
#include "verbs/mad/internal.h"

enum {
    /*
     * What we advertise to a remote CM that follows the specification's timers. A timeout is 4.096
     * us times two to the given power.
     */
    RESPONSE_TIMEOUT = 18,
    SERVICE_TIMEOUT = 22,
    CM_RETRIES = 15,

    TRANSPORT_UC = 1,
};

struct cm_data private_data(const uint8_t *mad)
{
#define PRIVATE_DATA(part, skipped)                                                                \
    (struct cm_data)                                                                               \
    {                                                                                              \
        mad + part##_private_data_at + (skipped), part##_private_data_bytes - (skipped)            \
    }
    switch (mad_attribute(mad)) {
    case CM_REQ:
        return PRIVATE_DATA(req, IP_CM_BYTES);
    case CM_SIDR_REQ:
        return PRIVATE_DATA(sidr_req, IP_CM_BYTES);
    case CM_REP:
        return PRIVATE_DATA(rep, 0);
    case CM_SIDR_REP:
        return PRIVATE_DATA(sidr_rep, 0);
    case CM_REJ:
        return PRIVATE_DATA(rej, 0);
    default:
        return (struct cm_data){0};
    }
}

static int add_data(uint8_t *mad, struct cm_data data)
{
    const struct cm_data field = private_data(mad);

    if (data.length > field.length)
        return fail(EINVAL, "that message holds %zu bytes of private data, not %zu", field.length,
                    data.length);
    copy_bytes(mad + (field.bytes - mad), data.bytes, data.length);
    return 0;
}

void write_plain(uint8_t *mad, const struct connection *connection, enum mad_attribute attribute)
{
    mad_begin(mad, CLASS_CM, METHOD_SEND, attribute, connection->transaction);
    set_cm_local_id(mad, attribute == CM_SIDR_REP ? connection->remote_id : connection->id);
    set_cm_remote_id(mad, attribute == CM_SIDR_REP ? 0 : connection->remote_id);
    if (attribute == CM_DREQ)
        set_dreq_remote_qpn(mad, connection->remote.qpn);
    if (attribute == CM_SIDR_REP)
        set_sidr_rep_service(mad, connection->service);
    if (attribute == CM_MRA) {
        set_mra_about(mad, connection->is_passive ? ABOUT_REQ : ABOUT_REP);
        set_mra_service_timeout(mad, SERVICE_TIMEOUT);
    }
}

#define SET_PARAMS(part, params)                                                                   \
    set_##part##_qpn(mad, (params).qpn);                                                           \
    set_##part##_psn(mad, (params).psn);                                                           \
    set_##part##_responder_resources(mad, (params).responder_resources);                           \
    set_##part##_initiator_depth(mad, (params).initiator_depth);                                   \
    set_##part##_rnr_retry_count(mad, (params).rnr_retry_count);                                   \
    set_##part##_flow_control(mad, (params).flow_control);                                         \
    set_##part##_srq(mad, (params).srq);                                                           \
    set_##part##_guid(mad, guid_of(connection->route.path.from))

#define READ_PARAMS(part)                                                                          \
    (struct cm_params)                                                                             \
    {                                                                                              \
        part##_qpn(mad), part##_psn(mad), 0, part##_responder_resources(mad),                      \
            part##_initiator_depth(mad), part##_rnr_retry_count(mad), part##_flow_control(mad),    \
            part##_srq(mad)                                                                        \
    }

static void write_path(uint8_t *mad, const struct connection *connection)
{
    const struct qp_path *path = &connection->route.path;
    const union ibv_gid own = gid_of(path->from), remote = gid_of(path->to);

    set_req_remote_cm_timeout(mad, RESPONSE_TIMEOUT);
    set_req_local_cm_timeout(mad, RESPONSE_TIMEOUT);
    set_req_cm_retries(mad, CM_RETRIES);
    set_req_transport(mad, connection->type == IBV_QPT_UC);
    set_req_retry_count(mad, connection->retry_count);
    set_req_pkey(mad, ROCE_DEFAULT_PKEY);
    set_req_mtu(mad, connection->mtu);
    set_req_lids(mad, UINT32_MAX);
    memcpy(mad + req_local_gid_at, &own, sizeof own);
    memcpy(mad + req_remote_gid_at, &remote, sizeof remote);
    set_req_traffic_class(mad, path->traffic_class);
    set_req_hop_limit(mad, ROCE_HOP_LIMIT);
    set_req_ack_timeout(mad, connection->ack_timeout);
}

int write_request(uint8_t *mad, const struct connection *connection, struct cm_data data)
{
    const bool is_lookup = connection->type == IBV_QPT_UD;
    uint8_t *ip_cm = mad + (is_lookup ? sidr_req_private_data_at : req_private_data_at);

    write_plain(mad, connection, is_lookup ? CM_SIDR_REQ : CM_REQ);
    set_req_service(mad, connection->service); /* at the same offset in a SIDR_REQ */
    if (is_lookup) {
        set_sidr_req_pkey(mad, ROCE_DEFAULT_PKEY);
    } else {
        SET_PARAMS(req, connection->local);
        write_path(mad, connection);
    }
    set_ip_cm_ip_version(ip_cm, 4);
    set_ip_cm_source_port(ip_cm, connection->client_port);
    set_ip_cm_source(ip_cm, be32toh(connection->route.path.from));
    set_ip_cm_destination(ip_cm, be32toh(connection->route.path.to));
    return add_data(mad, data);
}

int read_request(struct connection *connection, const uint8_t *mad)
{
    const struct engine *engine = connection->cm->engine;
    const uint8_t *ip_cm = private_data(mad).bytes - IP_CM_BYTES;
    const bool is_lookup = mad_attribute(mad) == CM_SIDR_REQ;

    connection->service = req_service(mad);
    connection->client_port = ip_cm_source_port(ip_cm);
    connection->type = is_lookup                            ? IBV_QPT_UD
                       : req_transport(mad) == TRANSPORT_UC ? IBV_QPT_UC
                                                            : IBV_QPT_RC;
    if (ip_cm_ip_version(ip_cm) != 4)
        return REJECT_BAD_GID;
    if (is_lookup)
        return 0;
    connection->remote = READ_PARAMS(req);
    connection->mtu = req_mtu(mad);
    connection->retry_count = req_retry_count(mad);
    connection->ack_timeout = req_ack_timeout(mad);
    connection->route.path.traffic_class = req_traffic_class(mad);
    if (req_transport(mad) > TRANSPORT_UC)
        return REJECT_BAD_TRANSPORT;
    return connection->mtu < IBV_MTU_256 ||
                   connection->mtu > engine_mtu_to(engine, connection->route.path.to)
               ? REJECT_BAD_MTU
               : 0;
}

int write_reply(uint8_t *mad, const struct connection *connection, struct cm_data data)
{
    write_plain(mad, connection, connection->type == IBV_QPT_UD ? CM_SIDR_REP : CM_REP);
    if (connection->type == IBV_QPT_UD) {
        set_sidr_rep_qpn(mad, connection->local.qpn);
        set_sidr_rep_qkey(mad, connection->local.qkey);
    } else {
        SET_PARAMS(rep, connection->local);
    }
    return add_data(mad, data);
}

void read_reply(struct connection *connection, const uint8_t *mad)
{
    connection->remote_id = cm_local_id(mad);
    connection->remote =
        connection->type == IBV_QPT_UD
            ? (struct cm_params){.qpn = sidr_rep_qpn(mad), .qkey = sidr_rep_qkey(mad)}
            : READ_PARAMS(rep);
}

int write_rejection(uint8_t *mad, const struct connection *connection, unsigned reason,
                    struct cm_data data)
{
    write_plain(mad, connection, connection->type == IBV_QPT_UD ? CM_SIDR_REP : CM_REJ);
    if (connection->type == IBV_QPT_UD) {
        set_sidr_rep_status(mad, reason == REJECT_BAD_SERVICE ? SIDR_NO_SERVICE : SIDR_REJECTED);
    } else {
        set_rej_about(mad, reason == REJECT_TIMEOUT ? ABOUT_OTHER
                           : connection->is_passive ? ABOUT_REQ
                                                    : ABOUT_REP);
        set_rej_reason(mad, reason);
    }
    return add_data(mad, data);
}
