/*
 * Event channels: queueing events, giving them to the program, and taking their acknowledgements.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "verbs/rdmacm/id.h"

#define CHANNEL(public_channel) ((struct event_channel *)(public_channel))

struct rdma_event_channel *event_channel_new(void)
{
    struct event_channel *channel = malloc(sizeof *channel);

    if (!channel || (channel->public.fd = eventfd(0, EFD_CLOEXEC)) < 0) {
        free(channel);
        return NULL;
    }
    TAILQ_INIT(&channel->events);
    channel->pid = getpid();
    atomic_init(&channel->users, 1);
    return &channel->public;
}

VERBS_API struct rdma_event_channel *rdma_create_event_channel(void)
{
    return rdma_result(manager_start()) ? NULL : event_channel_new();
}

void event_channel_release(void *channel)
{
    if (--CHANNEL(channel)->users)
        return;
    close(CHANNEL(channel)->public.fd);
    free(channel);
}

/*
 * As in Linux, identifiers that are still on the channel are shut down too. After that, they can
 * only be destroyed.
 */
VERBS_API void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    static struct event_channel closed = {{-1}, TAILQ_HEAD_INITIALIZER(closed.events), 0, 1};
    static struct rdma_event_channel *_Atomic last_destroyed;
    struct id *id;

    if (verbs_check_reentry())
        return;
    if (CHANNEL(channel)->pid == getpid()) {
        manager_lock();
        closed.pid = getpid();
        LIST_FOREACH (id, &manager.ids, all_entry) {
            if (id->public.channel != channel || id->listener)
                continue;
            events_forget(id);
            id_shutdown(id);
            id->public.channel = &closed.public;
            id->is_synchronous = false;
        }
        manager_unlock(0);
    }
    /*
     * The last channel to be destroyed is not freed until the next is, because one of rping's
     * threads may be just about to wait on it again.
     */
    if ((channel = atomic_exchange(&last_destroyed, channel)))
        event_channel_release(channel);
}

static void enqueue_event(struct cm_event *event)
{
    struct rdma_event_channel *channel = event->owner->public.channel;

    TAILQ_INSERT_TAIL(&CHANNEL(channel)->events, event, entry);
    readiness_set(channel->fd, true);
}

int events_reserve(struct id *id, unsigned count)
{
    struct cm_event *event;

    TAILQ_FOREACH (event, &id->reserved, entry)
        count -= count > 0;
    for (; count; count--) {
        if (!(event = calloc(1, sizeof *event)))
            return fail_no_memory();
        TAILQ_INSERT_TAIL(&id->reserved, event, entry);
    }
    return 0;
}

struct cm_event *event_post(struct id *id, enum rdma_cm_event_type type, int status)
{
    struct cm_event *event = TAILQ_FIRST(&id->reserved);

    TAILQ_REMOVE(&id->reserved, event, entry);
    event->public = (struct rdma_cm_event){
        &id->public, type == RDMA_CM_EVENT_CONNECT_REQUEST ? &id->listener->public : NULL, type,
        .status = status};
    event->owner = event->public.listen_id ? id->listener : id;
    enqueue_event(event);
    return event;
}

/*
 * Moves an identifier's queued events to the list in `into`. For a listener, that includes the
 * events of the connect requests that the program has not taken.
 */
static void extract_events(struct id *id, struct event_channel *into)
{
    struct event_channel *channel = CHANNEL(id->public.channel);

    TAILQ_INIT(&into->events);
    for (struct cm_event *event = TAILQ_FIRST(&channel->events), *next; event; event = next) {
        next = TAILQ_NEXT(event, entry);
        if (id_unchecked(event->public.id) == id ||
            id_unchecked(event->public.id)->listener == id) {
            TAILQ_REMOVE(&channel->events, event, entry);
            TAILQ_INSERT_TAIL(&into->events, event, entry);
        }
    }
    readiness_set(channel->public.fd, !TAILQ_EMPTY(&channel->events));
}

void events_forget(struct id *id) // NOLINT(misc-no-recursion): a request has no requests
{
    struct event_channel dropped;

    extract_events(id, &dropped);
    for (struct cm_event *event = TAILQ_FIRST(&dropped.events), *next; event; event = next) {
        next = TAILQ_NEXT(event, entry);
        if (event->public.listen_id) {
            events_forget(id_unchecked(event->public.id));
            id_free(id_unchecked(event->public.id));
        }
        free(event);
    }
}

/*
 * Moves an identifier to `channel`, or to a channel of its own if that is NULL. A listener's queued
 * connect requests move with it.
 */
// NOLINTNEXTLINE(misc-no-recursion): only from a listener to its requests
static int migrate_id(struct id *id, struct rdma_event_channel *channel)
{
    struct rdma_event_channel *to = channel ? channel : event_channel_new();
    struct event_channel moving;

    if (!to)
        return fail_errno("cannot create an event channel");
    extract_events(id, &moving);
    if (id->is_synchronous)
        event_channel_release(id->public.channel);
    id->is_synchronous = !channel;
    id->public.channel = to;
    for (struct cm_event *event = TAILQ_FIRST(&moving.events), *next; event; event = next) {
        next = TAILQ_NEXT(event, entry);
        enqueue_event(event);
        if (event->public.listen_id && event->owner == id &&
            migrate_id(id_unchecked(event->public.id), channel))
            migrate_id(id_unchecked(event->public.id), to);
    }
    return 0;
}

VERBS_API int rdma_migrate_id(struct rdma_cm_id *public, struct rdma_event_channel *channel)
{
    struct id *id = id_get(public);

    if (!id || (channel && !event_channel_is_usable(channel)))
        return -1;
    if (!channel && id->is_synchronous)
        return rdma_result(fail(EINVAL, "it is synchronous already"));
    if (public->event)
        rdma_ack_cm_event(public->event);
    public->event = NULL;
    manager_lock();
    while (id->unacknowledged)
        device_wait(manager.device, &manager.acknowledged);
    return rdma_result(manager_unlock(migrate_id(id, channel)));
}

static struct cm_event *dequeue_event(struct event_channel *channel)
{
    device_lock(manager.device);
    struct cm_event *event = TAILQ_FIRST(&channel->events);

    if (event) {
        TAILQ_REMOVE(&channel->events, event, entry);
        event->owner->unacknowledged++;
        if (event->public.listen_id) {
            id_unchecked(event->public.listen_id)->backlog++;
            id_unchecked(event->public.id)->listener = NULL;
        }
    }
    readiness_set(channel->public.fd, !TAILQ_EMPTY(&channel->events));
    device_unlock(manager.device);
    return event;
}

/* Applies an event to its queue pair. This runs in the program's thread, as it takes the event. */
static void apply_event_to_qp(struct cm_event *queued)
{
    struct rdma_cm_event *event = &queued->public;

    /* Other events leave `qp` unread, since another thread may be destroying it. */
    if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE && event->id->qp) {
        event->status = id_establish(id_unchecked(event->id));
        event->event = event->status ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
    } else if (event->event == RDMA_CM_EVENT_REJECTED) {
        id_move_qp(id_unchecked(event->id), event->id->qp, IBV_QPS_ERR);
    } else if (queued->joins && event->id->qp &&
               (event->status =
                    -ibv_attach_mcast(event->id->qp, &event->param.ud.ah_attr.grh.dgid, 0))) {
        event->event = RDMA_CM_EVENT_MULTICAST_ERROR;
    }
}

VERBS_API int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **result)
{
    struct cm_event *event;

    if (!event_channel_is_usable(channel))
        return -1;
    CHANNEL(channel)->users++;
    pthread_cleanup_push(event_channel_release, channel);
    for (event = NULL; !event && !eventfd_read(channel->fd, &(eventfd_t){0});)
        event = dequeue_event(CHANNEL(channel));
    pthread_cleanup_pop(true);
    if (!event)
        return -1;
    apply_event_to_qp(event);
    *result = &event->public;
    return 0;
}

VERBS_API int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    if (!event)
        return rdma_result(fail(EINVAL, "there is no event to acknowledge"));
    struct id *owner = ((struct cm_event *)event)->owner; /* a request's own id may be gone */

    if (!id_get(&owner->public))
        return -1;
    device_lock(manager.device);
    owner->unacknowledged--;
    pthread_cond_broadcast(&manager.acknowledged);
    device_unlock(manager.device);
    free(event);
    return 0;
}

int unlock_and_wait(struct id *id, int error)
{
    struct rdma_cm_id *public = &id->public;

    if (manager_unlock(error) || !id->is_synchronous)
        return rdma_result(error);
    if (public->event)
        rdma_ack_cm_event(public->event);
    public->event = NULL;
    if (rdma_get_cm_event(public->channel, &public->event))
        return -1;
    const int status = public->event->status;

    return rdma_result(status ? fail(status < 0 ? -status : ECONNREFUSED, "%s, with status %d",
                                     rdma_event_str(public->event->event), status)
                              : 0);
}
