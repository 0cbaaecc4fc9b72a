/* Completion channels and asynchronous events. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/ibverbs/verbs.h"

enum {
    EQ_DEPTH = 1024
};

static void release_event_source(void *argument)
{
    struct event_source *source = argument;

    if (--source->users)
        return;
    close(source->descriptor);
    free(source);
}

int verbs_open_eq(struct ibv_context *context, unsigned mask, struct event_source **result)
{
    const struct eq_box box = {.depth = EQ_DEPTH};
    struct event_source *source = malloc(sizeof *source);

    if (!source)
        return ENOMEM;
    *source = (struct event_source){device_of(context), NULL, PTHREAD_MUTEX_INITIALIZER,
                                    eventfd(0, EFD_CLOEXEC), 1};
    int error = source->descriptor < 0
                    ? verbs_fail(fail_errno("cannot create an eventfd"))
                    : verbs_execute(context, (struct verbs_command){ROCE_SW2HW_EQ, IN_BOX(box)},
                                    &source->eq);

    if (error) {
        close(source->descriptor);
        free(source);
        return error;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): verbs_fail() is never 0
    source->eq->descriptor = source->descriptor; /* nothing is sent to it yet */
    *result = source;
    return verbs_execute(
        context, (struct verbs_command){ROCE_MAP_EQ, source->eq->resource.id, .value = mask}, NULL);
}

int verbs_close_eq(struct ibv_context *context, struct event_source *source)
{
    if (verbs_check_reentry())
        return EDEADLK;
    pthread_mutex_lock(&source->lock);
    int error = verbs_execute(
        context, (struct verbs_command){ROCE_HW2SW_EQ, .id = source->eq->resource.id}, NULL);

    source->eq = error ? source->eq : NULL;
    pthread_mutex_unlock(&source->lock);
    if (!error)
        release_event_source(source);
    return error;
}

VERBS_API struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct verbs_channel *channel = calloc(1, sizeof *channel);
    int error = channel ? verbs_open_eq(context, 0, &channel->source) : ENOMEM;

    if (!error)
        channel->public = (struct ibv_comp_channel){context, channel->source->descriptor, 0};
    return verbs_object_or_null(channel, error);
}

VERBS_API int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    int error = verbs_close_eq(channel->context, ((struct verbs_channel *)channel)->source);

    if (!error)
        free(channel);
    return error;
}

/* Where a CQ, QP or SRQ counts its events, and what is signalled when one is acknowledged. */
struct event_counters {
    uint32_t *given;
    uint32_t *acknowledged;
    pthread_mutex_t *mutex;
    pthread_cond_t *cond;
};

#define EVENT_COUNTERS(name, given, acknowledged)                                                  \
    (struct event_counters)                                                                        \
    {                                                                                              \
        &((struct verbs_##name *)object)->given, &((struct ibv_##name *)object)->acknowledged,     \
            &((struct ibv_##name *)object)->mutex, &((struct ibv_##name *)object)->cond            \
    }

static bool is_about_the_port(unsigned type)
{
    return type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR ||
           type == IBV_EVENT_GID_CHANGE;
}

static struct event_counters event_counters_for(unsigned type, void *object)
{
    if (type == EVENT_COMPLETION)
        return EVENT_COUNTERS(cq, completion_events, comp_events_completed);
    if (type == IBV_EVENT_CQ_ERR)
        return EVENT_COUNTERS(cq, events, async_events_completed);
    return type == IBV_EVENT_SRQ_LIMIT_REACHED ? EVENT_COUNTERS(srq, events, events_completed)
                                               : EVENT_COUNTERS(qp, events, events_completed);
}

static void spin_for_event(struct event_source *source)
{
    verbs_lock(&source->lock);
    if (source->eq)
        device_spin_for_event(source->device, source->eq);
    verbs_unlock(&source->lock);
}

/* Takes the next event if there is one, and counts it as given to the program. */
static bool take_event(struct event_source *source, struct roce_event *event)
{
    bool has_one = false;

    verbs_lock(&source->lock);
    if (source->eq) {
        device_lock(source->device);
        has_one = eq_take(source->eq, event);
        if (eq_has_events(source->eq))
            readiness_set(source->descriptor, true);
        if (has_one && event->cookie)
            ++*event_counters_for(event->type, event->cookie).given;
        device_unlock(source->device);
    }
    verbs_unlock(&source->lock);
    return has_one;
}

/* Blocks until there is an event, unless the descriptor is non-blocking. 0, or -1 and errno. */
static int next_event(struct event_source *source, bool may_come_soon, struct roce_event *event)
{
    int result;

    if (verbs_check_reentry())
        return -1;
    source->users++;
    pthread_cleanup_push(release_event_source, source);
    if (may_come_soon)
        spin_for_event(source);
    while (!(result = eventfd_read(source->descriptor, &(eventfd_t){0})) &&
           !take_event(source, event))
        continue;
    pthread_cleanup_pop(true);
    return result;
}

static void acknowledge_events(struct event_counters counters, unsigned count)
{
    pthread_mutex_lock(counters.mutex);
    *counters.acknowledged += count;
    pthread_cond_broadcast(counters.cond);
    pthread_mutex_unlock(counters.mutex);
}

VERBS_API int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
    struct roce_event event;

    if (next_event(((struct verbs_channel *)channel)->source, true, &event))
        return -1;
    *cq = event.cookie;
    *context = (*cq)->cq_context;
    return 0;
}

VERBS_API void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    acknowledge_events(event_counters_for(EVENT_COMPLETION, cq), count);
}

VERBS_API int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *result)
{
    struct roce_event event;

    if (next_event(context_of(context)->async, false, &event))
        return -1;
    *result = (struct ibv_async_event){.element.qp = event.cookie, .event_type = event.type};
    if (is_about_the_port(event.type))
        result->element.port_num = event.number;
    return 0;
}

VERBS_API void ibv_ack_async_event(struct ibv_async_event *event)
{
    if (!is_about_the_port(event->event_type))
        acknowledge_events(event_counters_for(event->event_type, event->element.qp), 1);
}
