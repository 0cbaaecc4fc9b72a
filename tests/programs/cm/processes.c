/* Cases about processes that fork, or that exit while they are connected. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

enum {
    FIXED_PORT = 7000,
};

/* Each child gets the window of the one before, whose connection the server still has. */
void successors(void)
{
    uint32_t qpns[3];

    for (int i = 0; i < 3; i++) {
        if (!fork()) {
            MUST((clients = rdma_create_event_channel()));
            start_connecting();
            expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
            exit(EXIT_SUCCESS);
        }
        struct rdma_cm_id *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

        qpns[i] = last.param.conn.qp_num;
        make_qp(server);
        MUST(!rdma_accept(server, NULL));
        expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
        expect(servers, RDMA_CM_EVENT_DISCONNECTED, 0);
        MUST(wait(NULL) > 0);
    }
    MUST(qpns[0] != qpns[1] || qpns[1] != qpns[2]);
}

/* The child closes what it inherited, with and without a device of its own. */
void inheritance(void)
{
    struct ibv_device *device = *ibv_get_device_list(NULL);
    struct ibv_context *one = ibv_open_device(device), *other = ibv_open_device(device);
    struct ibv_pd *pd = ibv_alloc_pd(one);
    int status;

    if (!fork()) {
        MUST(ibv_dealloc_pd(pd) == EPERM && !ibv_close_device(one));
        MUST(rdma_destroy_id(listener) && errno == EACCES);
        MUST(rdma_get_cm_event(servers, &(struct rdma_cm_event *){NULL}) && errno == EACCES);
        rdma_destroy_event_channel(servers);
        MUST((one = ibv_open_device(device)) && !ibv_close_device(other));
        MUST(ibv_alloc_pd(one) && !ibv_close_device(one));
        exit(EXIT_SUCCESS);
    }
    MUST(wait(&status) > 0 && !status && !ibv_dealloc_pd(pd));
    accept_and_disconnect();
}

/* The server is stopped while its client finishes connecting and exits. */
void short_lived_client(void)
{
    const pid_t parent = getpid();

    if (!fork()) {
        MUST((clients = rdma_create_event_channel()));
        start_connecting();
        MUST(is_readable(clients, 20000) && !kill(parent, SIGSTOP) && !usleep(20000));
        expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
        if (!fork())
            MUST(!usleep(100000) && !kill(parent, SIGCONT));
        exit(EXIT_SUCCESS);
    }
    struct rdma_cm_id *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

    make_qp(server);
    MUST(!rdma_accept(server, NULL));
    expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(servers, RDMA_CM_EVENT_DISCONNECTED, 0);
}

/* The next two cases run on two hosts. The client exits without disconnecting. */

void await_disconnect(void)
{
    struct rdma_cm_id *server;

    address.sin_port = htons(FIXED_PORT);
    MUST(!bind_to("0.0.0.0", 0, &listener) && !rdma_listen(listener, 1));
    make_qp(server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0));
    MUST(!rdma_accept(server, NULL));
    expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(servers, RDMA_CM_EVENT_DISCONNECTED, 0);
}

void exit_connected(void)
{
    const char *server = getenv("SERVER");

    MUST(server);
    address = (struct sockaddr_in){AF_INET, htons(FIXED_PORT), {inet_addr(server)}, {0}};
    start_connecting();
    expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
}
