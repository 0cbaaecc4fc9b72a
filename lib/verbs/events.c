/* Completion channels and asynchronous events. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "verbs/verbs.h"

enum {
    EQ_DEPTH = 1024
};

int verbs_open_eq(struct ibv_context *context, unsigned mask, struct eq **eq)
{
    const struct eq_box box = {.depth = EQ_DEPTH};
    const int descriptor = eventfd(0, EFD_CLOEXEC);
    int error = descriptor < 0
                    ? verbs_fail(fail_errno("cannot create an eventfd"))
                    : verbs_order(context, (struct order){ROCE_SW2HW_EQ, IN_BOX(box)}, eq);

    if (descriptor < 0 || error) {
        close(descriptor);
        return error;
    }
    (*eq)->descriptor = descriptor; /* nothing is sent to it yet */
    return verbs_order(context, (struct order){ROCE_MAP_EQ, (*eq)->resource.id, .value = mask},
                       NULL);
}

int verbs_close_eq(struct ibv_context *context, struct eq *eq)
{
    const int descriptor = eq->descriptor;
    int error = verbs_order(context, (struct order){ROCE_HW2SW_EQ, .id = eq->resource.id}, NULL);

    if (!error)
        close(descriptor);
    return error;
}

VERBS_API struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct verbs_channel *channel = calloc(1, sizeof *channel);
    int error = channel ? verbs_open_eq(context, 0, &channel->eq) : ENOMEM;

    if (!error && channel->eq)
        channel->public = (struct ibv_comp_channel){context, channel->eq->descriptor, 0};
    return verbs_made(channel, error);
}

VERBS_API int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    int error = verbs_close_eq(channel->context, ((struct verbs_channel *)channel)->eq);

    if (!error)
        free(channel);
    return error;
}

/* What the object of an event counts them in, and what is signalled when one is acknowledged. */
struct tally {
    uint32_t *given;
    uint32_t *acknowledged;
    pthread_mutex_t *mutex;
    pthread_cond_t *cond;
};

#define TALLY(name, given, acknowledged)                                                           \
    (struct tally)                                                                                 \
    {                                                                                              \
        &((struct verbs_##name *)object)->given, &((struct ibv_##name *)object)->acknowledged,     \
            &((struct ibv_##name *)object)->mutex, &((struct ibv_##name *)object)->cond            \
    }

static bool is_about_the_port(unsigned type)
{
    return type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR ||
           type == IBV_EVENT_GID_CHANGE;
}

static struct tally tally_for(unsigned type, void *object)
{
    if (type == EVENT_COMPLETION)
        return TALLY(cq, completion_events, comp_events_completed);
    if (type == IBV_EVENT_CQ_ERR)
        return TALLY(cq, events, async_events_completed);
    return type == IBV_EVENT_SRQ_LIMIT_REACHED ? TALLY(srq, events, events_completed)
                                               : TALLY(qp, events, events_completed);
}

static int next_event(struct ibv_context *context, struct eq *eq, struct roce_event *event)
{
    for (bool has_one = false; !has_one;) {
        if (eventfd_read(eq->descriptor, &(eventfd_t){0}))
            return -1;
        device_lock(device_of(context));
        has_one = eq_take(eq, event);
        if (eq_has_events(eq))
            readiness_set(eq->descriptor, true);
        if (has_one && event->cookie)
            ++*tally_for(event->type, event->cookie).given;
        device_unlock(device_of(context));
    }
    return 0;
}

static void acknowledge(struct tally tally, unsigned count)
{
    pthread_mutex_lock(tally.mutex);
    *tally.acknowledged += count;
    pthread_cond_broadcast(tally.cond);
    pthread_mutex_unlock(tally.mutex);
}

VERBS_API int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
    struct eq *eq = ((struct verbs_channel *)channel)->eq;
    struct roce_event event;

    device_look_for_event(device_of(channel->context), eq);
    if (next_event(channel->context, eq, &event))
        return -1;
    *cq = event.cookie;
    *context = (*cq)->cq_context;
    return 0;
}

VERBS_API void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    acknowledge(tally_for(EVENT_COMPLETION, cq), count);
}

VERBS_API int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *result)
{
    struct roce_event event;

    if (next_event(context, context_of(context)->async, &event))
        return -1;
    *result = (struct ibv_async_event){.element.qp = event.cookie, .event_type = event.type};
    if (is_about_the_port(event.type))
        result->element.port_num = event.number;
    return 0;
}

VERBS_API void ibv_ack_async_event(struct ibv_async_event *event)
{
    if (!is_about_the_port(event->event_type))
        acknowledge(tally_for(event->event_type, event->element.qp), 1);
}
