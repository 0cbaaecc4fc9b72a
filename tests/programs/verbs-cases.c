/*
 * Usage: verbs-cases CASE [SERVER]
 *
 * A plain libibverbs program. The two ends exchange their queue pair numbers over TCP, and the one
 * that is given SERVER is the client. In some cases the client runs the commands in $BEFORE_SENDING
 * and $AFTER_SENDING.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "must.h"
#include "verbs-registers.h"

#define ACCESS                                                                                     \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |                   \
     IBV_ACCESS_REMOTE_ATOMIC)

enum {
    TCP_PORT = 18515,
    FIRST_PSN = 0xFFFFFF,
    QKEY = 7,
    LONG = 3000,
    THREADS = 4,
    ADDS = 500,
    FLOOD = 20000,
};

/* What each end tells the other about its queue pair and its memory. */
struct address_record {
    uint32_t qpn;
    uint32_t key;
    uint64_t address;
};

struct end {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct address_record far;
};

static const char *server; /* the server's address in the client; NULL in the server */
static int tcp_socket;
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_ah_attr route = {.is_global = 1, .port_num = 1};
static uint64_t memory[4][LONG / 8];

/* Connects to the other end by TCP, opens the device, and registers the memory. */
static void connect_and_open(void)
{
    struct sockaddr_in address = {AF_INET, htons(TCP_PORT), {server ? inet_addr(server) : 0}, {0}};

    tcp_socket = socket(AF_INET, SOCK_STREAM, 0);
    MUST(tcp_socket >= 0);
    MUST(server ? !connect(tcp_socket, (void *)&address, sizeof address)
                : !bind(tcp_socket, (void *)&address, sizeof address) && !listen(tcp_socket, 1) &&
                      (tcp_socket = accept(tcp_socket, NULL, NULL)) >= 0);
    MUST(!getpeername(tcp_socket, (void *)&address, &(socklen_t){sizeof address}));
    memcpy(&route.grh.dgid, (uint32_t[]){0, 0, htonl(UINT16_MAX), address.sin_addr.s_addr},
           sizeof route.grh.dgid);
    MUST((context = ibv_open_device(*ibv_get_device_list(NULL))));
    MUST((pd = ibv_alloc_pd(context)));
    MUST((mr = ibv_reg_mr(pd, memory, sizeof memory, ACCESS)));
}

static void sync_with_peer(void)
{
    MUST(write(tcp_socket, "", 1) == 1 && read(tcp_socket, &(char){0}, 1) == 1);
}

static void post_receive(const struct end *end)
{
    struct ibv_sge sge = {(uintptr_t)memory[3], LONG, mr->lkey};

    MUST(!WATCHED(ibv_post_recv(end->qp, &(struct ibv_recv_wr){.sg_list = &sge, .num_sge = 1},
                                &(struct ibv_recv_wr *){NULL})));
}

/* The client is ready to send only once the server is ready to receive. */
static struct end connect_qp(enum ibv_qp_type type, int receives)
{
    const int connected = type == IBV_QPT_UD ? 0 : ~0, reliable = type == IBV_QPT_RC ? ~0 : 0;
    struct ibv_qp_attr attr = {IBV_QPS_INIT,
                               .path_mtu = IBV_MTU_1024,
                               .qkey = QKEY,
                               .rq_psn = FIRST_PSN,
                               .sq_psn = FIRST_PSN,
                               .qp_access_flags = ACCESS,
                               .ah_attr = route,
                               .max_rd_atomic = 4,
                               .max_dest_rd_atomic = 4,
                               .min_rnr_timer = 12,
                               .port_num = 1,
                               .timeout = 14,
                               .retry_cnt = 7};
    struct end end = {.cq = ibv_create_cq(context, 64, NULL, NULL, 0)};

    MUST((end.qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = end.cq,
                                                                .recv_cq = end.cq,
                                                                .cap = {8, 8, 1, 1, 64},
                                                                .qp_type = type,
                                                                .sq_sig_all = 1})));
    MUST(!ibv_modify_qp(end.qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                            (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY)));
    while (receives--)
        post_receive(&end);
    const struct address_record own = {end.qp->qp_num, mr->rkey, (uintptr_t)memory};

    MUST((!server || write(tcp_socket, &own, sizeof own) == sizeof own) &&
         recv(tcp_socket, &end.far, sizeof own, MSG_WAITALL) == sizeof own);
    attr.qp_state = IBV_QPS_RTR;
    attr.dest_qp_num = end.far.qpn;
    MUST(!ibv_modify_qp(
        end.qp, &attr,
        IBV_QP_STATE |
            (connected & (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)) |
            (reliable & (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))));
    attr.qp_state = IBV_QPS_RTS;
    MUST(!ibv_modify_qp(end.qp, &attr,
                        IBV_QP_STATE | IBV_QP_SQ_PSN |
                            (reliable & (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                         IBV_QP_MAX_QP_RD_ATOMIC))));
    MUST(server || write(tcp_socket, &own, sizeof own) == sizeof own);
    return end;
}

static struct ibv_wc next_completion(const struct end *end)
{
    struct ibv_wc entry;

    while (!WATCHED(ibv_poll_cq(end->cq, 1, &entry)))
        continue;
    return entry;
}

/*
 * Posts one work request, and returns its completion's status. Atomics act on the remote memory's
 * first word, and reads and writes on its second row.
 */
static enum ibv_wc_status post_and_wait(const struct end *end, enum ibv_wr_opcode opcode,
                                        void *local, uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)local, length, mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &sge,
                             .num_sge = 1,
                             .opcode = opcode,
                             .imm_data = htonl(42),
                             .wr.rdma = {end->far.address + sizeof memory[0], end->far.key}};

    if (opcode >= IBV_WR_ATOMIC_CMP_AND_SWP)
        wr.wr.atomic = (typeof(wr.wr.atomic)){end->far.address, 1, 99, end->far.key};
    if (end->qp->qp_type == IBV_QPT_UD)
        wr.wr.ud = (typeof(wr.wr.ud)){ibv_create_ah(pd, &route), end->far.qpn, QKEY};
    MUST(!WATCHED(ibv_post_send(end->qp, &wr, &(struct ibv_send_wr *){NULL})));
    return next_completion(end).status;
}

/* Cases. */

/* Only responds, until the other end closes the TCP connection. */
static void respond(void)
{
    connect_qp(IBV_QPT_RC, 0);
    MUST(!read(tcp_socket, &(char){0}, 1));
}

/* Sends every kind of packet, on RC, UC and UD. */
static void every_packet(void)
{
    const struct end rc = connect_qp(IBV_QPT_RC, 2), uc = connect_qp(IBV_QPT_UC, 1),
                     ud = connect_qp(IBV_QPT_UD, 1);

    memset(memory[2], 0xA5, LONG);
    if (server) {
        MUST(!post_and_wait(&rc, IBV_WR_SEND_WITH_IMM, memory[2], LONG - 1) &&
             !post_and_wait(&rc, IBV_WR_RDMA_WRITE_WITH_IMM, memory[2], 5));
        MUST(!post_and_wait(&rc, IBV_WR_RDMA_WRITE, memory[2], LONG) &&
             !post_and_wait(&rc, IBV_WR_RDMA_READ, memory[1], LONG));
        MUST(!memcmp(memory[1], memory[2], LONG));
        MUST(!post_and_wait(&rc, IBV_WR_ATOMIC_FETCH_AND_ADD, memory, 8) &&
             !post_and_wait(&rc, IBV_WR_ATOMIC_CMP_AND_SWP, memory, 8) && memory[0][0] == 1);
        MUST(!post_and_wait(&uc, IBV_WR_SEND, memory[2], 70) &&
             !post_and_wait(&ud, IBV_WR_SEND, memory[2], 80));
    } else {
        MUST(next_completion(&rc).byte_len == LONG - 1);
        MUST(next_completion(&rc).imm_data == htonl(42));
        MUST(next_completion(&uc).byte_len == 70 &&
             next_completion(&ud).byte_len == sizeof(struct ibv_grh) + 80);
        MUST(memory[0][0] == 99);
    }
    sync_with_peer();
}

/* Checks that no call leaves the upper halves of the vector registers in use. */
static void registers(void)
{
    if (!can_see_vector_state()) {
        puts("cannot tell");
        return;
    }
    watches_registers = true;
    every_packet();
    const struct end end = connect_qp(IBV_QPT_RC, 0);

    MUST(!post_and_wait(&end, IBV_WR_RDMA_WRITE, memory[2], LONG));
    sync_with_peer();
    MUST(!WATCHED(ibv_req_notify_cq(end.cq, 0)));
    MUST(!WATCHED(ibv_query_port(context, 1, &(struct ibv_port_attr){0})));
    MUST(!WATCHED(ibv_destroy_qp(end.qp))); /* which repeats its last ACK */
    MUST(!WATCHED(ibv_dereg_mr(mr)) && !WATCHED(ibv_close_device(context)));
    puts("always clean");
}

static void run_command_in(const char *variable)
{
    // NOLINTNEXTLINE(cert-env33-c, clang-analyzer-optin.taint.GenericTaint): the test gives it
    MUST(!getenv(variable) || !system(getenv(variable)));
}

static void send_datagrams(void)
{
    const struct end end = connect_qp(IBV_QPT_UD, 0);

    for (int i = 0; server && i < 100; i++)
        MUST(!post_and_wait(&end, IBV_WR_SEND, memory, 8));
    if (server)
        run_command_in("AFTER_SENDING");
    sync_with_peer();
}

/* The server makes no address handle, and so never names another host. */
static void one_datagram(void)
{
    const struct end end = connect_qp(IBV_QPT_UD, 1);

    alarm(30);
    if (server) {
        run_command_in("BEFORE_SENDING");
        MUST(!post_and_wait(&end, IBV_WR_SEND, memory[2], 80));
    } else {
        MUST(next_completion(&end).byte_len == sizeof(struct ibv_grh) + 80);
    }
}

static bool refuses_gso;
static _Atomic unsigned gso_refusals;

/* Refuses GSO datagrams, as the kernel does on a route that cannot segment, such as IPsec. */
int sendmmsg(int fd, struct mmsghdr *vmessages, unsigned vlen, int flags)
{
    if (refuses_gso && vmessages->msg_hdr.msg_iovlen > 1) {
        gso_refusals++;
        return errno = EIO, -1;
    }
    return syscall(SYS_sendmmsg, fd, vmessages, refuses_gso ? 1 : vlen, flags);
}

/* UC never retransmits, so the message arrives only if the refused packets are not dropped. */
static void refused_gso(void)
{
    refuses_gso = true;
    const struct end end = connect_qp(IBV_QPT_UC, 1);

    alarm(30);
    MUST(server ? !post_and_wait(&end, IBV_WR_SEND, memory[2], LONG) && gso_refusals == 1
                : next_completion(&end).byte_len == LONG);
}

static void send_flood(const struct end *end)
{
    for (int i = 0; i < FLOOD; i++)
        MUST(!post_and_wait(end, IBV_WR_SEND, memory[2], 1024));
}

static void flood(void)
{
    const struct end end = connect_qp(IBV_QPT_UD, 0);

    if (server)
        send_flood(&end);
    else
        MUST(!read(tcp_socket, &(char){0}, 1));
}

static void stop_process(pid_t pid)
{
    char path[64], state = 0;

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (MUST(!kill(pid, SIGSTOP)); state != 'T'; usleep(1000)) {
        FILE *file = fopen(path, "re");

        MUST(file && fscanf(file, "%*s %*s %c", &state) == 1 && !fclose(file));
    }
}

/* The server is stopped before the first packet, and again once a FIFO leads to it. */
static void stopped(void)
{
    const struct end first = connect_qp(IBV_QPT_RC, 0), second = connect_qp(IBV_QPT_RC, 0),
                     ud = connect_qp(IBV_QPT_UD, 0);
    pid_t pid = getpid();

    alarm(30);
    if (!server) {
        MUST(write(tcp_socket, &pid, sizeof pid) == sizeof pid && !read(tcp_socket, &(char){0}, 1));
        return;
    }
    MUST(recv(tcp_socket, &pid, sizeof pid, MSG_WAITALL) == sizeof pid);
    stop_process(pid);
    MUST(post_and_wait(&first, IBV_WR_RDMA_WRITE, memory[2], 8) == IBV_WC_RETRY_EXC_ERR);
    MUST(!kill(pid, SIGCONT) && !post_and_wait(&second, IBV_WR_RDMA_WRITE, memory[2], 8));
    stop_process(pid);
    send_flood(&ud);
    MUST(!kill(pid, SIGCONT) && !post_and_wait(&second, IBV_WR_RDMA_WRITE, memory[2], 8));
}

static void *add_on_thread(void *argument)
{
    const struct end *end = argument;

    for (int i = 0; i < ADDS; i++)
        MUST(!post_and_wait(end, IBV_WR_ATOMIC_FETCH_AND_ADD, &memory[2][end->qp->qp_num % THREADS],
                            8));
    return NULL;
}

static void threads(void)
{
    struct end ends[THREADS];
    pthread_t ids[THREADS];

    for (int i = 0; i < THREADS; i++) {
        ends[i] = connect_qp(IBV_QPT_RC, 0);
        MUST(!pthread_create(&ids[i], NULL, add_on_thread, &ends[i]));
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
    sync_with_peer();
    MUST(__atomic_load_n(&memory[0][0], __ATOMIC_ACQUIRE) == (uint64_t)THREADS * ADDS);
}

/*
 * The client writes until a write fails, and prints the completions and events that it sees. Its
 * queue pair's number is odd and the server's is even, so that a test can tell them apart.
 */
static void write_until_error(void)
{
    struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);

    for (bool is_next = false; !is_next;) {
        struct ibv_qp *qp = ibv_create_qp(
            pd, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC});

        is_next = qp->qp_num % 2 == !server;
        MUST(!ibv_destroy_qp(qp));
    }
    const struct end end = connect_qp(IBV_QPT_RC, 1);
    struct ibv_async_event event;
    enum ibv_wc_status status;

    if (!server) {
        MUST(!read(tcp_socket, &(char){0}, 1));
        return;
    }
    while (!(status = post_and_wait(&end, IBV_WR_RDMA_WRITE, memory[2], LONG)))
        usleep(1000);
    printf("first: %s\n", ibv_wc_status_str(status));
    printf("next: %s\n", ibv_wc_status_str(next_completion(&end).status));
    while (poll(&(struct pollfd){context->async_fd, POLLIN, 0}, 1, 0)) {
        MUST(!ibv_get_async_event(context, &event));
        printf("event: %s\n", ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
    }
    MUST(!ibv_destroy_qp(end.qp));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"respond", respond},     {"scatter", send_datagrams},
                 {"registers", registers}, {"one-datagram", one_datagram},
                 {"flood", flood},         {"refused-train", refused_gso},
                 {"stopped", stopped},     {"every-packet", every_packet},
                 {"threads", threads},     {"suffer", write_until_error}};

    server = argc > 2 ? argv[2] : NULL;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof cases[0]; i++) {
        if (!strcmp(argv[1], cases[i].name)) {
            connect_and_open();
            cases[i].run();
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "there is no such case");
}
