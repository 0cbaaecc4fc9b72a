/* Cases about threads that are cancelled, or that wait on a channel which is destroyed. */
#include <pthread.h>
#include <unistd.h>

#include "cases.h"

static void *resolve_and_wait(void *id)
{
    pthread_cancel(pthread_self());
    rdma_resolve_addr(id, NULL, (void *)&address, 1000);
    rdma_get_cm_event(clients, &(struct rdma_cm_event *){NULL});
    return NULL;
}

/* A thread that is cancelled inside the library leaves the device usable. */
void cancellation(void)
{
    struct rdma_cm_id *id;
    pthread_t thread;
    void *result;

    MUST(!rdma_create_id(clients, &id, NULL, RDMA_PS_TCP) &&
         !pthread_create(&thread, NULL, resolve_and_wait, id));
    MUST(!pthread_join(thread, &result) && result == PTHREAD_CANCELED && !rdma_destroy_id(id));
    accept_and_disconnect();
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

/*
 * As when rping ends: a thread is woken for an event, but the event and its channel are destroyed
 * before the thread runs.
 */
void waiters(void)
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
