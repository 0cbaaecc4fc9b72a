/*
 * librdmacm's calls, for LD_PRELOAD. Identifiers, channels and queued events are guarded by the
 * device's lock; verbs calls are made outside it. Inside, errors are negative; the calls give -1
 * and errno.
 */
#pragma once

#include <unistd.h>

#include "core/base/error.h"
#include "verbs/ibverbs/verbs.h"

struct cm_event {
    struct rdma_cm_event public;
    struct id *owner; /* which waits for its acknowledgement; for a request, the listener */
    bool joins;       /* the multicast group, when it is taken */
    TAILQ_ENTRY(cm_event) entry;
    uint8_t data[MAD_BYTES];
};

struct event_channel {
    struct rdma_event_channel public;
    TAILQ_HEAD(, cm_event) events;
    pid_t pid;
    atomic_uint users; /* its owner, and the threads that wait on it */
};

enum id_stage {
    ID_NEW,
    ID_BOUND,
    ID_LISTENING,
    ID_ADDRESSED,
    ID_ROUTED,
};

struct id {
    struct rdma_cm_id public;
    enum id_stage stage;
    bool is_synchronous; /* it has a channel of its own, and its calls wait for their events */
    bool is_af_only;     /* RDMA_OPTION_ID_AFONLY */
    uint32_t service;    /* that it has claimed */
    uint32_t claims[2];  /* the addresses at which it has: IPv4's first, and then ALL_OF_IPV6 */
    unsigned claim_count;
    TAILQ_HEAD(, cm_event) reserved; /* for what its connection has yet to report */
    uint8_t traffic_class;
    uint8_t ack_timeout;
    unsigned unacknowledged;
    struct connection *connection;
    struct ibv_sa_path_rec path;

    struct id *listener; /* until the program has been told of this request */
    unsigned backlog;    /* how many more requests it may hold */
    bool makes_qps;
    struct ibv_qp_init_attr qp_attr;
    LIST_ENTRY(id) entry; /* among those that listen */
    LIST_ENTRY(id) among_all;
};

/* One for the process, which lasts as long as it does. */
extern struct manager {
    pid_t pid;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct device *device;
    pthread_cond_t acknowledged;
    LIST_HEAD(, id) listeners;
    LIST_HEAD(, id) ids;
} manager;

static inline int rdma_result(int error)
{
    return error ? (verbs_fail(error), -1) : 0;
}

static inline void manager_lock(void)
{
    device_lock(manager.device);
    manager.device->engine.now = now_ns();
}

/* Sends what is waiting, and passes the error through. */
static inline int manager_unlock(int error)
{
    device_push(manager.device);
    device_unlock(manager.device);
    return error;
}

/*
 * Whether the calling thread may use the channel and its identifiers. As in Linux, a forked child
 * may not use its parent's. Nor may a signal handler that has interrupted another call. Sets errno
 * if the result is false.
 */
static inline bool event_channel_is_usable(const struct rdma_event_channel *channel)
{
    if (((const struct event_channel *)channel)->pid != getpid())
        return !verbs_fail(fail(EACCES, "after a fork, the child must make a channel of its own"));
    return !verbs_check_reentry();
}

/* For an identifier that has been checked already, or of which only plain fields are needed. */
static inline struct id *id_unchecked(struct rdma_cm_id *public)
{
    return (struct id *)public;
}

/*
 * Returns our identifier for the program's, or NULL with errno set if the calling thread may not
 * use it. This is for a call that has work to do before it takes the lock.
 */
static inline struct id *id_get(struct rdma_cm_id *public)
{
    return event_channel_is_usable(public->channel) ? id_unchecked(public) : NULL;
}

/* The usual start of a call: id_get(), and then manager_lock() unless the result is NULL. */
static inline struct id *id_lock(struct rdma_cm_id *public)
{
    struct id *id = id_get(public);

    if (id)
        manager_lock();
    return id;
}

/* ids.c */

int manager_start(void);

/* With the lock. With no channel it is synchronous. NULL if there is no memory or descriptor. */
struct id *id_new(struct rdma_event_channel *channel, void *context, enum rdma_port_space space);

/* With the lock. Gives up its connection and its port, so that no more events come. */
void id_shut(struct id *id);

/* With the lock, once the program has no event of it. */
void id_free(struct id *id);

/* addresses.c, with the lock */

/* Gives it the device, and its own end's GID. */
void id_attach(struct id *id, uint32_t address);
void id_set_route(struct id *id, enum ibv_mtu mtu);
int id_bind(struct id *id, const struct sockaddr *address);
void id_release_port(struct id *id);
struct ibv_ah_attr id_way_to(const struct id *id, uint32_t address);

/* events.c */

/* NULL if it cannot. */
struct rdma_event_channel *event_channel_new(void);
void event_channel_release(void *channel);

/* With the lock. Sets aside so many events for event_post(). Returns 0 or -ENOMEM. */
int events_reserve(struct id *id, unsigned count);

/* With the lock. It takes an event that was set aside. The caller may fill in the rest. */
struct cm_event *event_post(struct id *id, enum rdma_cm_event_type type, int status);

/* With the lock. Drops those that are queued, and the requests that a listener has not reported. */
void events_forget(struct id *id);

/* The end of a call that causes an event: unlocks, and for a synchronous identifier waits. */
int finish_call(struct id *id, int error);

/* connect.c */

extern const struct cm_user rdma_cm_user;

/* Takes the queue pair, if there is one, through that state. */
int id_move_qp(struct id *id, struct ibv_qp *qp, enum ibv_qp_state state);

/* The active end's last step. */
int id_establish(struct id *id);
