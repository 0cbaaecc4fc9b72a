/*
 * Our implementation of librdmacm's calls, which `shfi verbs` loads with LD_PRELOAD.
 *
 * The device's lock guards identifiers, event channels and queued events. Calls to libibverbs are
 * made without that lock. Internal functions return a negative errno; the public calls return -1
 * and set errno.
 */
#pragma once

#include <unistd.h>

#include "core/base/error.h"
#include "verbs/ibverbs/verbs.h"

struct cm_event {
    struct rdma_cm_event public;
    struct id *owner; /* awaits the acknowledgement; for a connect request, the listener */
    bool joins;       /* attach the QP to the group when the program takes this event */
    TAILQ_ENTRY(cm_event) entry;
    uint8_t data[MAD_BYTES]; /* the private data that `public` points to */
};

struct event_channel {
    struct rdma_event_channel public;
    TAILQ_HEAD(, cm_event) events;
    pid_t pid;
    atomic_uint users; /* its owner, and the threads that wait on it */
};

enum id_state {
    ID_NEW, /* it has no port yet */
    ID_BOUND,
    ID_LISTENING,
    ID_ADDR_RESOLVED,
    ID_ROUTE_RESOLVED,
};

struct id {
    struct rdma_cm_id public;
    enum id_state state;
    bool is_synchronous; /* it has a channel of its own, and its calls wait for their events */
    bool is_af_only;     /* RDMA_OPTION_ID_AFONLY */
    uint32_t service;    /* the port space and port that it has claimed */
    uint32_t claims[2];  /* the addresses claimed: IPv4's first, and then ALL_OF_IPV6 */
    unsigned claim_count;
    TAILQ_HEAD(, cm_event) reserved; /* spare events, so that posting one cannot fail */
    uint8_t traffic_class;
    uint8_t ack_timeout;
    unsigned unacknowledged; /* events that the program has taken and not acknowledged */
    struct connection *connection;
    struct ibv_sa_path_rec path;

    struct id *listener; /* of a connect request, until the program takes its event */
    unsigned backlog;    /* how many more connect requests a listener may queue */
    bool makes_qps;      /* rdma_get_request() makes a queue pair from `qp_attr` */
    struct ibv_qp_init_attr qp_attr;
    LIST_ENTRY(id) entry;     /* in manager.listeners */
    LIST_ENTRY(id) all_entry; /* in manager.ids */
};

/* The process's connection manager. It is made on first use, and is never freed. */
extern struct manager {
    pid_t pid;
    struct ibv_context *context;
    struct ibv_pd *pd; /* for identifiers whose program gives no protection domain */
    struct device *device;
    pthread_cond_t acknowledged; /* broadcast whenever an event is acknowledged */
    LIST_HEAD(, id) listeners;
    LIST_HEAD(, id) ids;
} manager;

/* Turns 0 or a negative errno into a public call's result: 0, or -1 with errno set. */
static inline int rdma_result(int error)
{
    return error ? (verbs_fail(error), -1) : 0;
}

/* Takes the device's lock, and brings the engine's clock up to date. */
static inline void manager_lock(void)
{
    device_lock(manager.device);
    manager.device->engine.now = now_ns();
}

/* Sends what is waiting, releases the lock, and returns `error`. */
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

/* Sets up `manager`, unless this process has done so already. Returns 0 or a negative errno. */
int manager_start(void);

/*
 * With the lock. Makes an identifier, which is synchronous if `channel` is NULL. Returns NULL if
 * there is no memory or descriptor.
 */
struct id *id_new(struct rdma_event_channel *channel, void *context, enum rdma_port_space space);

/* With the lock. Gives up the identifier's connection and port, so that no more events come. */
void id_shutdown(struct id *id);

/* With the lock. Frees an identifier, of which no event may be queued or unacknowledged. */
void id_free(struct id *id);

/* addresses.c, with the lock */

/* Binds the identifier to the device at that source address, and fills in its GIDs. */
void id_attach(struct id *id, uint32_t address);

/* Fills in the identifier's path record, and marks its route as resolved. */
void id_set_route(struct id *id, enum ibv_mtu mtu);

/* Claims the address's port, or an ephemeral one if that is 0. Returns 0 or a negative errno. */
int id_bind(struct id *id, const struct sockaddr *address);

/* Gives up the identifier's port, if it has one. */
void id_release_port(struct id *id);

/* The address handle attributes for reaching `address` from the identifier's source address. */
struct ibv_ah_attr id_ah_attr(const struct id *id, uint32_t address);

/* events.c */

/* Makes an event channel. Returns NULL if there is no memory or descriptor. */
struct rdma_event_channel *event_channel_new(void);

/* Drops one reference to the channel, and frees it after the last. */
void event_channel_release(void *channel);

/* With the lock. Makes sure that `count` events are set aside for event_post(). 0 or -ENOMEM. */
int events_reserve(struct id *id, unsigned count);

/*
 * With the lock. Queues one of the events that were set aside, and returns it so that the caller
 * can fill in its parameters.
 */
struct cm_event *event_post(struct id *id, enum rdma_cm_event_type type, int status);

/*
 * With the lock. Drops the identifier's queued events. For a listener, it also frees the connect
 * requests that the program has not taken.
 */
void events_forget(struct id *id);

/*
 * Ends a call that causes an event, and returns that call's result. It releases the lock. If there
 * is no error and the identifier is synchronous, it then waits for the event.
 */
int unlock_and_wait(struct id *id, int error);

/* connect.c */

/* The callbacks that turn the CM's requests and state changes into librdmacm's events. */
extern const struct cm_user rdma_cm_user;

/* Without the lock. Moves the queue pair, unless that is NULL, to the given state. */
int id_move_qp(struct id *id, struct ibv_qp *qp, enum ibv_qp_state state);

/* Without the lock. The active side's last step: moves its queue pair to RTS and sends the RTU. */
int id_establish(struct id *id);
