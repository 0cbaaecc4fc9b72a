/* The state and the steps that the cases share. */
#include <poll.h>
#include <stdio.h>

#include "cases.h"

enum {
    MOST_REQUEST_DATA = 56, /* bytes of private data in a REQ */
};

struct rdma_event_channel *servers, *clients;
struct rdma_cm_id *listener;
struct sockaddr_in address = {.sin_family = AF_INET};
struct rdma_cm_event last;
char data[256];

bool is_readable(const struct rdma_event_channel *channel, int timeout_ms)
{
    return poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
                          int status)
{
    struct rdma_cm_event *event;

    do {
        MUST(is_readable(channel, 20000) && !rdma_get_cm_event(channel, &event));
        last = *event;
        snprintf(data, sizeof data, "%.*s", last.param.conn.private_data_len,
                 last.param.conn.private_data_len ? (const char *)last.param.conn.private_data
                                                  : "");
        rdma_ack_cm_event(event);
    } while (last.event == RDMA_CM_EVENT_TIMEWAIT_EXIT);
    if (last.event != type || last.status != status)
        errx(EXIT_FAILURE, "%s with %d came, not %s", rdma_event_str(last.event), last.status,
             rdma_event_str(type));
    return last.id;
}

void make_qp(struct rdma_cm_id *id)
{
    MUST(!rdma_create_qp(
        id, NULL, &(struct ibv_qp_init_attr){.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC}));
}

struct rdma_cm_id *start_connecting(void)
{
    struct rdma_cm_id *id;

    MUST(!rdma_create_id(clients, &id, NULL, RDMA_PS_TCP) &&
         !rdma_resolve_addr(id, NULL, (void *)&address, 1000));
    expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    MUST(!rdma_resolve_route(id, 1000));
    expect(clients, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    make_qp(id);
    MUST(rdma_connect(id,
                      &(struct rdma_conn_param){data, .private_data_len = MOST_REQUEST_DATA + 1}) &&
         errno == EINVAL);
    MUST(!rdma_connect(
        id, &(struct rdma_conn_param){"hello", 6, .responder_resources = 2, .initiator_depth = 3}));
    return id;
}

void accept_and_disconnect(void)
{
    struct rdma_cm_id *client = start_connecting(),
                      *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    struct ibv_qp_attr attr;

    MUST(!strcmp(data, "hello") && last.param.conn.responder_resources == 3 &&
         last.param.conn.initiator_depth == 2);
    MUST(rdma_get_dst_port(server) == rdma_get_src_port(client));
    make_qp(server);
    MUST(!rdma_accept(server, &(struct rdma_conn_param){"welcome", 8, .responder_resources = 1,
                                                        .initiator_depth = 2}));
    MUST(expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0) == client && !strcmp(data, "welcome"));
    MUST(!ibv_query_qp(client->qp, &attr, 0, &(struct ibv_qp_init_attr){0}));
    MUST(attr.qp_state == IBV_QPS_RTS && attr.max_rd_atomic == 1 &&
         attr.dest_qp_num == server->qp->qp_num);
    expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
    MUST(!rdma_disconnect(server));
    expect(clients, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(servers, RDMA_CM_EVENT_DISCONNECTED, 0);
    rdma_destroy_ep(client);
    rdma_destroy_ep(server);
}

int bind_to(const char *host, int af_only, struct rdma_cm_id **id)
{
    struct sockaddr_in four = {AF_INET, address.sin_port, {inet_addr(host)}, {0}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = address.sin_port};

    MUST(!rdma_create_id(servers, id, NULL, RDMA_PS_TCP) &&
         !rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &af_only, sizeof af_only));
    return rdma_bind_addr(*id, strcmp(host, "::") ? (void *)&four : (void *)&six) ? errno : 0;
}
