/* Cases that replace calloc(), to make it fail or to raise a signal inside the library. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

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
void no_memory(void)
{
    struct rdma_cm_id *client = start_connecting(),
                      *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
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

/* exit() in a signal handler ends the process, whether the device's lock or malloc()'s is held. */
void exit_in_handler(void)
{
    for (int round = 0, status; round < 2; round++) {
        if (!fork()) {
            MUST((clients = rdma_create_event_channel()) && signal(SIGUSR1, exit_now) != SIG_ERR);
            busy_id = start_connecting();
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
