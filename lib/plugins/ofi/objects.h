/*
 * The libfabric provider's objects. A domain is a window, which its endpoints share. The provider
 * reaches it only through <shfi/window.h>, so that it and the program share one libshfi.
 */
#pragma once

#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>

#include "core/base/backoff.h"
#include "plugins/ofi/match.h"
#include "plugins/ofi/protocol.h"

enum {
    OFI_SEND_IOVS = 4,
    OFI_SMALL_BYTES = 64,
};

enum op_state {
    OP_FREE,
    OP_COMPLETE,
    OP_POSTED,         /* a receive that has not matched a message */
    OP_UNEXPECTED,     /* an unexpected message, all of which has arrived */
    OP_UNEXPECTED_RTS, /* an unexpected rendezvous message, still with its sender */

    /* An operation in one of these states fails if its connection does. */
    OP_RECEIVING,  /* a receive or an unexpected message, whose body is arriving */
    OP_SENDING,    /* a send, RMA or atomic that the window has not completed */
    OP_AWAITS_CTS, /* a rendezvous send whose RTS has been posted */
    OP_AWAITS_ACK, /* a send that has left, and completes when it is acknowledged */
};

/*
 * A send, a receive, an RMA or atomic operation, or an unexpected message. When an operation
 * completes, the same struct is queued as its completion.
 */
struct ofi_op {
    struct fi_cq_tagged_entry result;
    int error; /* in a completion queue: 0, or a positive libfabric error */
    enum op_state state;
    uint32_t number;               /* its index in domain->ops */
    uint32_t window_tag;           /* the tag of the window's message: see protocol.h */
    bool wants_completion;         /* success generates a completion entry (FI_COMPLETION) */
    bool is_unexpected;            /* this is an unexpected message, not a receive */
    bool is_queued;                /* it is in a match queue */
    bool discards;                 /* FI_DISCARD */
    struct ofi_endpoint *endpoint; /* NULL if its completion goes nowhere */
    struct ofi_conn *conn;
    uint8_t *buffer;
    size_t capacity;
    size_t filled;             /* bytes of the message that have arrived */
    uint8_t *copy;             /* a bounce buffer from malloc(), freed with the op; or NULL */
    struct ofi_op *multi_recv; /* the FI_MULTI_RECV receive whose buffer this is a part of */
    unsigned parts;            /* of an FI_MULTI_RECV receive: its parts that are not complete */
    struct ofi_header header;
    uint8_t small[OFI_SMALL_BYTES]; /* the bounce buffer for a few bytes */
    /* in the free list, a completion queue or a connection's `awaiting_body` */
    STAILQ_ENTRY(ofi_op) next;
    struct match_entry entry;
};

STAILQ_HEAD(ofi_op_list, ofi_op);

/*
 * The connection to one window, which may be the domain's own. It serves every pair of endpoints on
 * the two windows, is opened on first use, and lasts as long as the domain.
 */
struct ofi_conn {
    shfi_address address;
    shfi_peer *peer;         /* NULL until it is used, and after it has failed */
    int error;               /* 0, or the negative libfabric error with which it failed */
    bool is_remote;          /* the window is behind another ISR */
    uint64_t source;         /* plus the sending endpoint's number, gives match_key.source */
    struct ofi_op *eager_op; /* the op that the arriving eager body is copied into */
    struct ofi_op_list awaiting_body; /* receives whose CTS has been sent, in that order */
};

struct ofi_domain {
    struct fid_domain fid;
    struct ofi_fabric *fabric;
    shfi_window *window;
    bool is_threaded;        /* calls take `lock`: the threading model is not FI_THREAD_DOMAIN */
    bool serves_btl;         /* FI_SHFI_BTL is set: the program is Open MPI's btl/ofi */
    bool needs_poll;         /* a send to another host may be held back until the next poll */
    bool was_idle;           /* the last poll found no event */
    bool is_busy_polled;     /* the program reads its queues more than once a microsecond */
    uint64_t timed_at;       /* when `is_busy_polled` was last worked out */
    unsigned idle_polls;     /* in a row */
    _Atomic uint8_t crowded; /* other threads want this CPU */
    atomic_uint children;
    struct ofi_op_list free_ops; /* the free list */
    struct ofi_op **ops;         /* every op, free or not, by number */
    uint32_t op_count;
    void *conns; /* a tsearch() tree of struct ofi_conn, by address */
    uint64_t conn_count;
    unsigned last_endpoint; /* where the search for a free endpoint number starts */
    pthread_mutex_t lock;
    struct ofi_endpoint *endpoints[OFI_ENDPOINTS];
};

struct ofi_fabric {
    struct fid_fabric fid;
    atomic_uint children;
};

/* An address vector. Here and below, `users` counts the endpoints' bindings to the object. */
struct ofi_av {
    struct fid_av fid;
    struct ofi_domain *domain;
    unsigned users;
    size_t count;
    size_t capacity;
    size_t first_free; /* no entry before this one is free */
    struct av_entry {
        struct ofi_conn *conn; /* NULL if the entry is free */
        unsigned endpoint;
    } *entries;
};

struct ofi_cq {
    struct fid_cq fid;
    struct ofi_domain *domain;
    unsigned users;
    size_t entry_bytes;      /* the size of an entry in the queue's format */
    unsigned unpolled_reads; /* reads that had no need to poll the window */
    bool just_emptied;       /* the last read took the last completion */
    atomic_bool signalled;   /* by fi_cq_signal() */
    struct ofi_op_list completions;
};

struct ofi_counter {
    struct fid_cntr fid;
    struct ofi_domain *domain;
    unsigned users;
    _Atomic uint64_t successes;
    _Atomic uint64_t errors;
};

/* An endpoint's transmit context or its receive context. */
struct ofi_context {
    struct ofi_cq *cq;
    uint64_t forced_flags; /* FI_COMPLETION, or 0 under FI_SELECTIVE_COMPLETION */
    uint64_t flags;        /* op_flags: for the calls that have no flags argument */
};

enum {
    COUNTS_SENDS,
    COUNTS_RECEIVES,
    COUNTS_READS,
    COUNTS_WRITES,
    COUNTED_KINDS
};

struct ofi_endpoint {
    struct fid_ep fid;
    struct ofi_domain *domain;
    struct ofi_av *av;
    unsigned number;
    bool is_enabled;
    bool is_directed; /* FI_DIRECTED_RECV */
    struct ofi_context tx;
    struct ofi_context rx;
    struct ofi_counter *counters[COUNTED_KINDS];
    size_t min_multi_recv;          /* FI_OPT_MIN_MULTI_RECV */
    struct match_queue receives[2]; /* posted receives: untagged, then tagged */
    struct match_queue messages[2]; /* unexpected messages, likewise */
};

static inline void domain_lock(struct ofi_domain *domain)
{
    if (unlikely(domain->is_threaded))
        pthread_mutex_lock(&domain->lock);
}

/* Returns `result`, so that a caller can unlock and return in one statement. */
static inline ssize_t domain_unlock(struct ofi_domain *domain, ssize_t result)
{
    if (unlikely(domain->is_threaded))
        pthread_mutex_unlock(&domain->lock);
    return result;
}

static inline struct ofi_op *op_of(struct match_entry *entry)
{
    return entry ? container_of(entry, struct ofi_op, entry) : NULL;
}

/* Looks up an address. NULL if it is not in the endpoint's AV, or the endpoint is not enabled. */
static inline const struct av_entry *av_entry_of(const struct ofi_endpoint *endpoint,
                                                 fi_addr_t address)
{
    const struct ofi_av *av = endpoint->av;

    return likely(endpoint->is_enabled && address < av->count && av->entries[address].conn)
               ? &av->entries[address]
               : NULL;
}

/* provider.c */

extern struct fi_provider shfi_provider;

/* Returns -FI_ENOSYS. It stands for every call that the provider lacks. */
ssize_t ofi_unsupported(void);
#define UNSUPPORTED ((void *)ofi_unsupported)

/* A struct fi_ops for an object that supports only fi_close(). */
#define ONLY_CLOSES(close)                                                                         \
    {sizeof(struct fi_ops), close, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, NULL, UNSUPPORTED}

/*
 * Turns libshfi's negative errno into libfabric's nearest error. It also logs shfi_why(): as a
 * warning the first time for each errno, and after that as information.
 */
int ofi_failure(int error) __attribute__((cold));

/* Implements fi_cq_strerror() and fi_eq_strerror(). */
const char *ofi_strerror(int error, char *text, size_t capacity);

/* info.c */

/* Implements fi_getinfo(). */
int ofi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **result);

/* domain.c */

/* Implements fi_domain(): opens a window. */
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                void *context);

/* Allocates a zeroed object that starts with `fid`, and counts it as the domain's. Or NULL. */
void *domain_new_child(struct ofi_domain *domain, size_t bytes, struct fid fid);

/* Frees such an object, or returns -FI_EBUSY if it still has `users`. */
int domain_free_child(struct ofi_domain *domain, void *child, unsigned users);

/* av.c and endpoint.c: fi_av_open() and fi_endpoint() */

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
            void *context);
int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                  void *context);

/* queues.c: fi_cq_open() and fi_cntr_open() */

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **result,
            void *context);
int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **result,
                 void *context);

/* messages.c, rma.c */

extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;
extern struct fi_ops_mr region_ops;

/* Implements fi_query_atomic(). */
int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
                 struct fi_atomic_attr *attr, uint64_t flags);
