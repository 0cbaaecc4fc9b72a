/* Cases about listeners: their backlogs, their ports and their event channels. */

#include "cases.h"

/* A port in use, one whole connection, private data, rejections and the backlog. */
void basics(void)
{
    struct rdma_cm_id *competitor;

    MUST(!rdma_create_id(NULL, &competitor, NULL, RDMA_PS_TCP) &&
         rdma_bind_addr(competitor, (void *)&address) && errno == EADDRINUSE);
    accept_and_disconnect();

    /* The second request is beyond the backlog, and waits its turn. */
    start_connecting();
    start_connecting();
    for (int i = 0; i < 2; i++) {
        MUST(!rdma_reject(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0), "busy", 5));
        expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
        MUST(!strcmp(data, "busy"));
    }

    /* A request that the server never took is rejected when its listener is destroyed. */
    start_connecting();
    MUST(is_readable(servers, 20000) && !rdma_destroy_id(listener) && !is_readable(servers, 0));
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    start_connecting();
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_FOR_NO_SERVICE);
    MUST(!rdma_bind_addr(competitor, (void *)&address));
}

/* A channel is destroyed with a listener, a connection and a request on it. */
void abandonment(void)
{
    struct rdma_cm_id *competitor, *server;

    start_connecting();
    make_qp(server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0));
    MUST(!rdma_accept(server, NULL));
    expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
    start_connecting();
    MUST(is_readable(servers, 20000));
    rdma_destroy_event_channel(servers);
    expect(clients, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    MUST(!rdma_create_id(NULL, &competitor, NULL, RDMA_PS_TCP) &&
         !rdma_bind_addr(competitor, (void *)&address));
    rdma_destroy_ep(server);
    MUST(!rdma_destroy_id(listener));
}

/* A queued request moves with its listener, when that becomes synchronous and when it stops. */
void migration(void)
{
    struct rdma_cm_id *server;

    start_connecting();
    MUST(is_readable(servers, 20000) && !rdma_migrate_id(listener, NULL) &&
         !rdma_get_request(listener, &server) && server->channel != listener->channel);
    rdma_destroy_ep(server);
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    start_connecting();
    MUST(is_readable(listener->channel, 20000) && !rdma_migrate_id(listener, servers));
    MUST(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->channel == servers);
}

static void expect_request_at(const char *host, const struct rdma_cm_id *wanted)
{
    address.sin_addr.s_addr = inet_addr(host);
    start_connecting();
    MUST(!rdma_reject(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0), NULL, 0));
    MUST(last.listen_id == wanted);
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
}

/* Which binds can share a port, as in Linux, and who then gets a request. */
void shared_port(void)
{
    struct rdma_cm_id *other, *six, *any, *refused;

    MUST(bind_to("0.0.0.0", 0, &refused) == EADDRINUSE && bind_to("::", 0, &refused) == EADDRINUSE);
    MUST(!bind_to("127.0.1.1", 0, &other) && !rdma_listen(other, 1));
    MUST(!bind_to("::", 1, &six) && !rdma_listen(six, 1));
    MUST(bind_to("::", 1, &refused) == EADDRINUSE);
    expect_request_at("127.0.0.1", listener);
    expect_request_at("127.0.1.1", other);
    MUST(!rdma_destroy_id(listener) && !rdma_destroy_id(other));
    start_connecting();
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_FOR_NO_SERVICE);

    MUST(bind_to("::", 0, &refused) == EADDRINUSE);
    MUST(!bind_to("0.0.0.0", 0, &any) && !rdma_listen(any, 1));
    MUST(bind_to("127.0.0.1", 0, &refused) == EADDRINUSE);
    expect_request_at("127.0.0.1", any);
    MUST(!rdma_destroy_id(any) && !rdma_destroy_id(six));

    MUST(!bind_to("::", 0, &six) && !rdma_listen(six, 1));
    MUST(bind_to("0.0.0.0", 0, &refused) == EADDRINUSE && bind_to("::", 1, &refused) == EADDRINUSE);
    expect_request_at("127.0.0.1", six);
}
