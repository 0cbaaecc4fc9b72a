/* Creating and destroying identifiers, setting their options, and starting the manager. */
#include <unistd.h>

#include "verbs/rdmacm/id.h"

enum {
    DEFAULT_ACK_TIMEOUT = 17, /* half a second */
    MOST_ACK_TIMEOUT = 31,
};

struct manager manager;

/* A forked child has another process id, and so starts a manager of its own. */
int manager_start(void)
{
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    int error = 0;

    pthread_mutex_lock(&starting);
    if (manager.pid != getpid()) {
        struct ibv_context *context = ibv_open_device(&verbs_device);
        struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

        error = pd ? 0 : -errno;
        if (pd) {
            manager = (struct manager){getpid(), context, .pd = pd, .device = device_of(context)};
            pthread_cond_init(&manager.acknowledged, NULL);
            manager_lock();
            manager.device->cm.user = &rdma_cm_user;
            manager_unlock(0);
        } else if (context) {
            ibv_close_device(context);
        }
    }
    pthread_mutex_unlock(&starting);
    return error;
}

VERBS_API struct ibv_context **rdma_get_devices(int *count)
{
    struct ibv_context **list = rdma_result(manager_start()) ? NULL : calloc(2, sizeof *list);

    if (list)
        list[0] = manager.context;
    if (count)
        *count = list != NULL;
    return list;
}

VERBS_API void rdma_free_devices(struct ibv_context **list)
{
    free(list);
}

struct id *id_new(struct rdma_event_channel *channel, void *context, enum rdma_port_space space)
{
    struct id *id = calloc(1, sizeof *id);

    if (!id || !(id->public.channel = channel ? channel : event_channel_new())) {
        free(id);
        return NULL;
    }
    id->is_synchronous = !channel;
    id->ack_timeout = DEFAULT_ACK_TIMEOUT;
    id->public.context = context;
    id->public.ps = space;
    id->public.qp_type = space == RDMA_PS_UDP || space == RDMA_PS_IPOIB ? IBV_QPT_UD : IBV_QPT_RC;
    TAILQ_INIT(&id->reserved);
    LIST_INSERT_HEAD(&manager.ids, id, all_entry);
    return id;
}

VERBS_API int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **result,
                             void *context, enum rdma_port_space space)
{
    if (verbs_check_reentry() || (channel && !event_channel_is_usable(channel)) ||
        rdma_result(port_space_name((uint64_t)space << 16)
                        ? manager_start()
                        : fail(EINVAL, "there is no port space %#x", space)))
        return -1;
    device_lock(manager.device);
    struct id *id = id_new(channel, context, space);

    device_unlock(manager.device);
    if (id)
        *result = &id->public;
    return id ? 0 : -1;
}

void id_shutdown(struct id *id)
{
    if (id->connection)
        cm_release(id->connection);
    id_release_port(id);
    if (id->state == ID_LISTENING)
        LIST_REMOVE(id, entry);
    id->connection = NULL;
    id->state = ID_NEW;
}

void id_free(struct id *id)
{
    id_shutdown(id);
    LIST_REMOVE(id, all_entry);
    for (struct cm_event *event = TAILQ_FIRST(&id->reserved), *next; event; event = next) {
        next = TAILQ_NEXT(event, entry);
        free(event);
    }
    if (id->is_synchronous)
        event_channel_release(id->public.channel);
    free(id);
}

VERBS_API int rdma_destroy_id(struct rdma_cm_id *public)
{
    struct id *id = id_get(public);

    if (!id)
        return -1;
    if (public->event)
        rdma_ack_cm_event(public->event);
    manager_lock();
    while (id->unacknowledged)
        device_wait(manager.device, &manager.acknowledged);
    events_forget(id);
    id_free(id);
    return manager_unlock(0);
}

/* A port is free again as soon as its identifier has gone, so REUSEADDR does nothing. */
VERBS_API int rdma_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t bytes)
{
    const bool is_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;

    if (level != RDMA_OPTION_ID || (unsigned)name > RDMA_OPTION_ID_ACK_TIMEOUT)
        return rdma_result(fail(ENOSYS, "option %d of level %d is not supported", name, level));
    if (bytes != (is_byte ? sizeof(uint8_t) : sizeof(int)) ||
        (name == RDMA_OPTION_ID_ACK_TIMEOUT && *(uint8_t *)value > MOST_ACK_TIMEOUT))
        return rdma_result(fail(EINVAL, "option %d cannot have that size or value", name));
    if (name == RDMA_OPTION_ID_AFONLY)
        id_unchecked(id)->is_af_only = *(int *)value;
    else if (name == RDMA_OPTION_ID_TOS)
        id_unchecked(id)->traffic_class = *(uint8_t *)value;
    else if (name == RDMA_OPTION_ID_ACK_TIMEOUT)
        id_unchecked(id)->ack_timeout = *(uint8_t *)value;
    return 0;
}
