/* Usage: cm-cases CASE. A plain librdmacm program, which is both ends on 127.0.0.1. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "must.h"

enum {
    REJECTED_FOR_NO_SERVICE = 8,
    REJECTED_BY_CONSUMER = 28,
    MOST_REQUEST_DATA = 56,
    FIXED_PORT = 7000,
};

static struct rdma_event_channel *servers, *clients;
static struct rdma_cm_id *listener;
static struct sockaddr_in address = {.sin_family = AF_INET};
static struct rdma_cm_event last;
static char data[256];

static bool is_readable(const struct rdma_event_channel *channel, int timeout_ms)
{
    return poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

static struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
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

static void make_qp(struct rdma_cm_id *id)
{
    MUST(!rdma_create_qp(
        id, NULL, &(struct ibv_qp_init_attr){.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC}));
}

static struct rdma_cm_id *call(void)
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

static void accept_and_disconnect(void)
{
    struct rdma_cm_id *client = call(), *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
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

/* Cases. */

static void basics(void)
{
    struct rdma_cm_id *rival;

    MUST(!rdma_create_id(NULL, &rival, NULL, RDMA_PS_TCP) &&
         rdma_bind_addr(rival, (void *)&address) && errno == EADDRINUSE);
    accept_and_disconnect();

    /* The second is beyond the backlog, and waits its turn. */
    call();
    call();
    for (int i = 0; i < 2; i++) {
        MUST(!rdma_reject(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0), "busy", 5));
        expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
        MUST(!strcmp(data, "busy"));
    }

    /* A request that was never seen goes with its listener. */
    call();
    MUST(is_readable(servers, 20000) && !rdma_destroy_id(listener) && !is_readable(servers, 0));
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    call();
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_FOR_NO_SERVICE);
    MUST(!rdma_bind_addr(rival, (void *)&address));
}

/* Each child gets the window of the one before, whose connection the server still has. */
static void successors(void)
{
    uint32_t qpns[3];

    for (int i = 0; i < 3; i++) {
        if (!fork()) {
            MUST((clients = rdma_create_event_channel()));
            call();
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

static void *resolve_and_wait(void *id)
{
    pthread_cancel(pthread_self());
    rdma_resolve_addr(id, NULL, (void *)&address, 1000);
    rdma_get_cm_event(clients, &(struct rdma_cm_event *){NULL});
    return NULL;
}

static void cancellation(void)
{
    struct rdma_cm_id *id;
    pthread_t thread;
    void *result;

    MUST(!rdma_create_id(clients, &id, NULL, RDMA_PS_TCP) &&
         !pthread_create(&thread, NULL, resolve_and_wait, id));
    MUST(!pthread_join(thread, &result) && result == PTHREAD_CANCELED && !rdma_destroy_id(id));
    accept_and_disconnect();
}

/* The child closes what it inherited, with and without a device of its own. */
static void inheritance(void)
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

/* A channel is destroyed with a listener, a connection and a request on it. */
static void abandonment(void)
{
    struct rdma_cm_id *rival, *server;

    call();
    make_qp(server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0));
    MUST(!rdma_accept(server, NULL));
    expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
    call();
    MUST(is_readable(servers, 20000));
    rdma_destroy_event_channel(servers);
    expect(clients, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    MUST(!rdma_create_id(NULL, &rival, NULL, RDMA_PS_TCP) &&
         !rdma_bind_addr(rival, (void *)&address));
    rdma_destroy_ep(server);
    MUST(!rdma_destroy_id(listener));
}

/* A request that waits goes with its listener, to and from being synchronous. */
static void migration(void)
{
    struct rdma_cm_id *server;

    call();
    MUST(is_readable(servers, 20000) && !rdma_migrate_id(listener, NULL) &&
         !rdma_get_request(listener, &server) && server->channel != listener->channel);
    rdma_destroy_ep(server);
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    call();
    MUST(is_readable(listener->channel, 20000) && !rdma_migrate_id(listener, servers));
    MUST(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->channel == servers);
}

static _Atomic int begun;

static void *take_cm_event(void *channel)
{
    struct rdma_cm_event *event;

    begun++;
    MUST(!rdma_get_cm_event(channel, &event) && !rdma_ack_cm_event(event));
    return NULL;
}

static void *take_cq_event(void *channel)
{
    struct ibv_cq *cq;

    begun++;
    MUST(!ibv_get_cq_event(channel, &cq, &(void *){NULL}));
    ibv_ack_cq_events(cq, 1);
    return NULL;
}

/* As rping ends: a thread is woken for an event that has gone, with its channel, when it looks. */
static void waiters(void)
{
    for (int i = 0; i < 200; i++) {
        struct rdma_event_channel *channel = rdma_create_event_channel();
        struct rdma_cm_id *id;
        pthread_t threads[2];

        MUST(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) &&
             !rdma_resolve_addr(id, NULL, (void *)&address, 1000));
        expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
        make_qp(id);
        MUST(!ibv_modify_qp(id->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE) &&
             !ibv_req_notify_cq(id->recv_cq, 0));
        MUST(!pthread_create(&threads[0], NULL, take_cm_event, channel) &&
             !pthread_create(&threads[1], NULL, take_cq_event, id->recv_cq_channel));
        while (begun < 2 * (i + 1))
            usleep(100);
        usleep(5000);
        MUST(i % 2
                 ? !rdma_resolve_route(id, 1000)
                 : !ibv_post_recv(id->qp, &(struct ibv_recv_wr){0}, &(struct ibv_recv_wr *){NULL}));
        for (volatile int spin = 0; spin < 200 * i; spin++)
            continue;
        rdma_destroy_ep(id);
        rdma_destroy_event_channel(channel);
        usleep(100);
        for (int j = 0; j < 2; j++) {
            pthread_cancel(threads[j]);
            pthread_join(threads[j], NULL);
        }
    }
}

/* The server is stopped while its client finishes connecting and exits. */
static void brevity(void)
{
    const pid_t parent = getpid();

    if (!fork()) {
        MUST((clients = rdma_create_event_channel()));
        call();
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

/* Binds a new identifier to the listener's port, and returns 0 or the errno. */
static int bind_to(const char *host, int af_only, struct rdma_cm_id **id)
{
    struct sockaddr_in four = {AF_INET, address.sin_port, {inet_addr(host)}, {0}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = address.sin_port};

    MUST(!rdma_create_id(servers, id, NULL, RDMA_PS_TCP) &&
         !rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &af_only, sizeof af_only));
    return rdma_bind_addr(*id, strcmp(host, "::") ? (void *)&four : (void *)&six) ? errno : 0;
}

static void expect_call_at(const char *host, const struct rdma_cm_id *wanted)
{
    address.sin_addr.s_addr = inet_addr(host);
    call();
    MUST(!rdma_reject(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0), NULL, 0));
    MUST(last.listen_id == wanted);
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
}

/* Which binds can share a port, as in Linux, and who then gets a request. */
static void shared_port(void)
{
    struct rdma_cm_id *other, *six, *any, *refused;

    MUST(bind_to("0.0.0.0", 0, &refused) == EADDRINUSE && bind_to("::", 0, &refused) == EADDRINUSE);
    MUST(!bind_to("127.0.1.1", 0, &other) && !rdma_listen(other, 1));
    MUST(!bind_to("::", 1, &six) && !rdma_listen(six, 1));
    MUST(bind_to("::", 1, &refused) == EADDRINUSE);
    expect_call_at("127.0.0.1", listener);
    expect_call_at("127.0.1.1", other);
    MUST(!rdma_destroy_id(listener) && !rdma_destroy_id(other));
    call();
    expect(clients, RDMA_CM_EVENT_REJECTED, REJECTED_FOR_NO_SERVICE);

    MUST(bind_to("::", 0, &refused) == EADDRINUSE);
    MUST(!bind_to("0.0.0.0", 0, &any) && !rdma_listen(any, 1));
    MUST(bind_to("127.0.0.1", 0, &refused) == EADDRINUSE);
    expect_call_at("127.0.0.1", any);
    MUST(!rdma_destroy_id(any) && !rdma_destroy_id(six));

    MUST(!bind_to("::", 0, &six) && !rdma_listen(six, 1));
    MUST(bind_to("0.0.0.0", 0, &refused) == EADDRINUSE && bind_to("::", 1, &refused) == EADDRINUSE);
    expect_call_at("127.0.0.1", six);
}

static _Atomic bool calloc_fails;
static thread_local bool calloc_raises;

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void *__libc_calloc(size_t count, size_t bytes);

void *calloc(size_t nmemb, size_t size)
{
    if (calloc_raises)
        raise(SIGUSR1);
    return calloc_fails ? (errno = ENOMEM, NULL) : __libc_calloc(nmemb, size);
}
#endif

/* Every time that the queue can be armed, it must give an event. */
static void count_completion_events(struct rdma_cm_id *id)
{
    struct ibv_cq *cq;
    int events = 0;

    for (; !ibv_req_notify_cq(id->recv_cq, 0); MUST(++events < 1 << 16))
        MUST(!ibv_post_recv(id->qp, &(struct ibv_recv_wr){0}, &(struct ibv_recv_wr *){NULL}) &&
             ibv_poll_cq(id->recv_cq, 1, &(struct ibv_wc){0}) == 1);
    MUST(errno == ENOMEM && !fcntl(id->recv_cq_channel->fd, F_SETFL, O_NONBLOCK));
    while (!ibv_get_cq_event(id->recv_cq_channel, &cq, &(void *){NULL}))
        events--;
    MUST(!events);
}

/* Without memory a call may fail, but then it can be made again, and no event is lost. */
static void no_memory(void)
{
    struct rdma_cm_id *client = call(), *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    struct rdma_cm_id *late;

    make_qp(server);
    MUST(!rdma_create_id(clients, &late, NULL, RDMA_PS_TCP));
    calloc_fails = true;
    MUST(rdma_resolve_addr(late, NULL, (void *)&address, 1000) && errno == ENOMEM);
    MUST(!rdma_accept(server, NULL));
    expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
    MUST(!rdma_disconnect(client));
    expect(servers, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(clients, RDMA_CM_EVENT_DISCONNECTED, 0);
    count_completion_events(client);
    calloc_fails = false;
    MUST(!rdma_resolve_addr(late, NULL, (void *)&address, 1000));
    expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static struct rdma_cm_id *busy_id;

static void tidy_up(void)
{
    rdma_disconnect(busy_id);
    ibv_poll_cq(busy_id->send_cq, 1, &(struct ibv_wc){0});
    ibv_destroy_qp(busy_id->qp);
}

static void exit_now(int signal)
{
    calloc_raises = false;
    exit(EXIT_SUCCESS); // NOLINT(bugprone-signal-handler,cert-sig30-c): as many programs do
}

static void raise_inside_the_device(void)
{
    struct rdma_cm_id *id;

    MUST(!atexit(tidy_up));
    calloc_raises = true;
    rdma_create_id(clients, &id, NULL, RDMA_PS_TCP);
}

static ssize_t raise_on_write(void *cookie, const char *bytes, size_t length)
{
    return raise(SIGUSR1);
}

/* malloc_stats() prints with malloc()'s lock held. The thread's cache is emptied first. */
static void raise_inside_malloc(void)
{
    static void *volatile kept;

    MUST((stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = raise_on_write})));
    setvbuf(stderr, NULL, _IONBF, 0);
    for (size_t bytes = 2; bytes <= 1024; bytes += 2)
        MUST((kept = malloc(bytes)));
    malloc_stats();
}

static void exit_in_handler(void)
{
    for (int round = 0, status; round < 2; round++) {
        if (!fork()) {
            MUST((clients = rdma_create_event_channel()) && signal(SIGUSR1, exit_now) != SIG_ERR);
            busy_id = call();
            expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
            alarm(10);
            (round ? raise_inside_malloc : raise_inside_the_device)();
            errx(EXIT_FAILURE, "no signal came");
        }
        struct rdma_cm_id *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

        make_qp(server);
        MUST(!rdma_accept(server, NULL));
        expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
        expect(servers, RDMA_CM_EVENT_DISCONNECTED, 0);
        MUST(wait(&status) > 0 && !status);
    }
}

/* These two are for two hosts. */

static void await_goodbye(void)
{
    struct rdma_cm_id *server;

    address.sin_port = htons(FIXED_PORT);
    MUST(!bind_to("0.0.0.0", 0, &listener) && !rdma_listen(listener, 1));
    make_qp(server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0));
    MUST(!rdma_accept(server, NULL));
    expect(servers, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(servers, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void exit_connected(void)
{
    const char *server = getenv("SERVER");

    MUST(server);
    address = (struct sockaddr_in){AF_INET, htons(FIXED_PORT), {inet_addr(server)}, {0}};
    call();
    expect(clients, RDMA_CM_EVENT_ESTABLISHED, 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"basics", basics},
        {"brevity", brevity},
        {"await-goodbye", await_goodbye},
        {"exit-connected", exit_connected},
        {"shared-port", shared_port},
        {"no-memory", no_memory},
        {"exit-in-handler", exit_in_handler},
        {"waiters", waiters},
        {"migration", migration},
        {"abandonment", abandonment},
        {"inheritance", inheritance},
        {"cancellation", cancellation},
        {"successors", successors},
    };

    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    MUST((servers = rdma_create_event_channel()) && (clients = rdma_create_event_channel()));
    MUST(!fcntl(servers->fd, F_SETFL, O_NONBLOCK) &&
         rdma_get_cm_event(servers, &(struct rdma_cm_event *){NULL}) && errno == EAGAIN);
    MUST(!rdma_create_id(servers, &listener, NULL, RDMA_PS_TCP) &&
         !rdma_bind_addr(listener, (void *)&address) && !rdma_listen(listener, 1));
    address.sin_port = rdma_get_src_port(listener);
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof cases[0]; i++) {
        if (!strcmp(argv[1], cases[i].name)) {
            cases[i].run();
            puts("passed");
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "there is no such case");
}
