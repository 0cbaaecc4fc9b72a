/*
 * libibverbs's calls, for LD_PRELOAD. Each object is the struct that programs know, followed by the
 * engine's own; its `handle` is that resource's id. Errors are positive, as verbs has them.
 */
#pragma once

#include <errno.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

#define VERBS_API __attribute__((visibility("default")))

/* An event queue with a descriptor that is readable while it has events. Like a kernel's file, it
 * lasts while a thread waits on it. */
struct event_source {
    struct device *device;
    struct eq *eq;        /* NULL once it is closed */
    pthread_mutex_t lock; /* of `eq`; taken before the device's */
    int descriptor;
    atomic_uint users;
};

struct context {
    struct device *device;
    pid_t pid; /* in a forked child the device is a copy, which shares the parent's FIFOs */
    struct command_client client;
    struct event_source *async;
    struct verbs_context verbs; /* last, since it grows downwards from its `context` */
};

struct verbs_channel {
    struct ibv_comp_channel public;
    struct event_source *source;
};

/* Each counts the events that the program has got, and a destroy waits until it has acknowledged as
 * many. */

struct verbs_cq {
    union {
        struct ibv_cq public;
        struct ibv_cq_ex extended;
    };
    struct cq *own;
    uint32_t events;
    uint32_t completion_events;
    pthread_mutex_t polling; /* from ibv_start_poll() to ibv_end_poll() */
    struct ibv_wc current;
};

/* What ibv_wr_*() is building. */
struct draft {
    pthread_mutex_t lock; /* of the send queue's end */
    bool is_begun;
    unsigned count;
    int error;
    struct ibv_send_wr wr;
    struct ibv_sge sges[ROCE_MOST_SGES];
    uint8_t data[ROCE_MOST_INLINE];
};

struct verbs_qp {
    union {
        struct ibv_qp public;
        struct ibv_qp_ex extended;
    };
    struct qp *own;
    uint32_t events;
    struct draft *draft; /* NULL unless it is extended */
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

#define OWN(name, object) (((struct verbs_##name *)(object))->own)

static inline struct context *context_of(struct ibv_context *context)
{
    return container_of(context, struct context, verbs.context);
}

static inline struct device *device_of(struct ibv_context *context)
{
    return context_of(context)->device;
}

static inline const struct qp_path *verbs_path_of(const struct ibv_qp *qp,
                                                  const struct ibv_send_wr *wr)
{
    return qp->qp_type == IBV_QPT_UD && wr->wr.ud.ah ? &((struct verbs_ah *)wr->wr.ud.ah)->path
                                                     : NULL;
}

/* context.c */

extern struct ibv_device verbs_device;

/* One command of the device's. */
struct order {
    enum roce_opcode opcode;
    uint32_t id;
    uint8_t op_modifier;
    uint64_t value;
    const void *in;
    size_t in_bytes;
    void *out;
    size_t out_bytes;
};

#define IN_BOX(box) .in = &(box), .in_bytes = sizeof(box)
#define OUT_BOX(box) .out = &(box), .out_bytes = sizeof(box)

/* 0 or an errno. *made, unless that is NULL, gets the resource. */
int verbs_order(struct ibv_context *context, struct order order, void *made);

/* Says why if SHFI_VERBOSE is set, and sets errno. Returns that. */
int verbs_fail(int error);

/* 0, or EDEADLK if a signal has interrupted another of this thread's calls. Sets errno. */
static inline int verbs_check_reentry(void)
{
    return unlikely(device_locks_held)
               ? verbs_fail(fail(EDEADLK, "a signal handler has interrupted another verbs call"))
               : 0;
}

/* For the other locks that an exit handler's calls could need. */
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

/* Frees the object, and is NULL, if there was an error. */
void *verbs_made(void *object, int error);

/* events.c */

/* Both are 0 or an errno. */
int verbs_open_eq(struct ibv_context *context, unsigned mask, struct event_source **result);
int verbs_close_eq(struct ibv_context *context, struct event_source *source);

/* The context's operations. */

struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
struct ibv_qp *verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int verbs_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr);
void verbs_set_work_ops(struct ibv_context_ops *ops);
