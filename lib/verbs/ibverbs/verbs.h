/*
 * Our implementation of libibverbs's calls, which `shfi verbs` loads with LD_PRELOAD.
 *
 * Each object starts with the struct that programs know, followed by a pointer to the engine's
 * object (`own`). Its `handle` is the id of that object in the device's command table. Errors are
 * positive errno values, as in libibverbs.
 */
#pragma once

#include <errno.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

#define VERBS_API __attribute__((visibility("default")))

/*
 * An event queue, with a descriptor that is readable while the queue has events. Like an open file
 * in the kernel, it is not freed while a thread waits on it.
 */
struct event_source {
    struct device *device;
    struct eq *eq;        /* NULL once it is closed */
    pthread_mutex_t lock; /* guards `eq`; taken before the device's lock */
    int descriptor;
    atomic_uint users; /* its owner, and the threads that wait on it */
};

/* What ibv_open_device() makes. All the contexts of a process share one device. */
struct context {
    struct device *device;
    pid_t pid; /* of the opener; a forked child's copy of the device shares the parent's FIFOs */
    struct command_client client;
    struct event_source *async; /* for ibv_get_async_event() */
    struct verbs_context verbs; /* last, since it grows downwards from its `context` */
};

struct verbs_channel {
    struct ibv_comp_channel public;
    struct event_source *source;
};

/*
 * A CQ, QP or SRQ counts the events that the program has been given for it. Destroying the object
 * waits until the program has acknowledged as many.
 */

struct verbs_cq {
    union {
        struct ibv_cq public;
        struct ibv_cq_ex extended;
    };
    struct cq *own;
    uint32_t events; /* asynchronous ones */
    uint32_t completion_events;
    pthread_mutex_t polling; /* from ibv_start_poll() to ibv_end_poll() */
    struct ibv_wc current;   /* the completion whose fields ibv_wc_read_*() return */
};

/* The work requests that the ibv_wr_*() calls are building. */
struct wr_builder {
    pthread_mutex_t lock; /* guards the send queue's tail, from ibv_wr_start() on */
    bool has_open_wr;     /* `wr` holds a request that is not in the send queue yet */
    unsigned count;       /* requests that are in the send queue, but not committed */
    int error;            /* a negative errno, for ibv_wr_complete() to report */
    struct ibv_send_wr wr;
    struct ibv_sge sges[ROCE_MOST_SGES];
    uint8_t data[ROCE_MOST_INLINE]; /* the inline data of `wr` */
};

struct verbs_qp {
    union {
        struct ibv_qp public;
        struct ibv_qp_ex extended;
    };
    struct qp *own;
    uint32_t events;
    struct wr_builder *builder; /* NULL unless the queue pair is extended */
};

struct verbs_srq {
    struct ibv_srq public;
    struct srq *own;
    uint32_t events;
};

struct verbs_ah {
    struct ibv_ah public;
    struct qp_path path;
};

/* The engine's object behind a public cq, qp or srq. */
#define OWN(name, object) (((struct verbs_##name *)(object))->own)

static inline struct context *context_of(struct ibv_context *context)
{
    return container_of(context, struct context, verbs.context);
}

static inline struct device *device_of(struct ibv_context *context)
{
    return context_of(context)->device;
}

/* The path of a UD work request's address handle. NULL if it has none, or is not UD. */
static inline const struct qp_path *verbs_path_of(const struct ibv_qp *qp,
                                                  const struct ibv_send_wr *wr)
{
    return qp->qp_type == IBV_QPT_UD && wr->wr.ud.ah ? &((struct verbs_ah *)wr->wr.ud.ah)->path
                                                     : NULL;
}

/* context.c */

extern struct ibv_device verbs_device;

/* The arguments of one command to the device. roce/opcodes.h lists the commands. */
struct verbs_command {
    enum roce_opcode opcode;
    uint32_t id; /* the input modifier: a resource's id, or a port's number */
    uint8_t op_modifier;
    uint64_t value; /* the immediate input */
    const void *in; /* the input mailbox */
    size_t in_bytes;
    void *out; /* where the output mailbox is copied */
    size_t out_bytes;
};

#define IN_BOX(box) .in = &(box), .in_bytes = sizeof(box)
#define OUT_BOX(box) .out = &(box), .out_bytes = sizeof(box)

/*
 * Runs the command, and returns 0 or an errno. Unless `made` is NULL, it points to a pointer that
 * is set to the resource that the command made.
 */
int verbs_execute(struct ibv_context *context, struct verbs_command args, void *made);

/*
 * Sets errno from an error of either sign, and returns errno. If SHFI_VERBOSE is set, it also
 * prints the message of the last failure.
 */
int verbs_fail(int error);

/* 0, or EDEADLK if a signal has interrupted another of this thread's calls. Sets errno. */
static inline int verbs_check_reentry(void)
{
    return unlikely(device_locks_held)
               ? verbs_fail(fail(EDEADLK, "a signal handler has interrupted another verbs call"))
               : 0;
}

/*
 * Takes one of the library's other locks. It counts in device_locks_held, so that a call from a
 * signal or exit handler fails rather than deadlocks.
 */
static inline void verbs_lock(pthread_mutex_t *mutex)
{
    device_locks_held++;
    pthread_mutex_lock(mutex);
}

static inline void verbs_unlock(pthread_mutex_t *mutex)
{
    pthread_mutex_unlock(mutex);
    device_locks_held--;
}

/* Ends a constructor. Returns the object, or after an error frees it, sets errno and gives NULL. */
void *verbs_object_or_null(void *object, int error);

/* events.c */

/* Makes an event queue for the EQ_ events in `mask`, and its descriptor. 0 or an errno. */
int verbs_open_eq(struct ibv_context *context, unsigned mask, struct event_source **result);

/* Destroys the event queue, and drops the owner's reference to `source`. 0 or an errno. */
int verbs_close_eq(struct ibv_context *context, struct event_source *source);

/* What programs reach through the context's function pointers, from verbs.h's inline calls. */

struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
struct ibv_qp *verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int verbs_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr);

/* Fills in the data path's operations: posting, polling and arming. */
void verbs_set_work_ops(struct ibv_context_ops *ops);
