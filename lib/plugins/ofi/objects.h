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
    OP_POSTED,  /* a receive that has not matched */
    OP_KEPT,    /* a whole message that has not */
    OP_OFFERED, /* the same, whose bytes are still with its sender */

    /* These fail if their link does. */
    OP_FILLING, /* a receive or a kept message, whose bytes are coming */
    OP_LEAVING, /* the window has it */
    OP_AWAITS_CLEAR,
    OP_AWAITS_RECEIPT,
};

/* Any operation, a message that waits for one, or a completion. */
struct op {
    struct fi_cq_tagged_entry result;
    int error;
    enum op_state state;
    uint32_t number;
    uint32_t label; /* a window's tag */
    bool reports;   /* its success */
    bool is_kept;   /* a message, not a receive */
    bool is_queued; /* to be matched */
    bool discards;
    struct ofi_endpoint *endpoint; /* NULL if nobody is to hear of it */
    struct ofi_link *link;
    uint8_t *buffer;
    size_t room;
    size_t filled;
    uint8_t *copy;    /* that it owns */
    struct op *whole; /* the multi-receive whose buffer it has a part of */
    unsigned parts;   /* of a multi-receive: those not complete */
    struct ofi_heading heading;
    uint8_t small[OFI_SMALL_BYTES];
    STAILQ_ENTRY(op) next;
    struct match_entry entry;
};

STAILQ_HEAD(ops, op);

/* Another window, or our own. It lasts as long as the domain. */
struct ofi_link {
    shfi_address address;
    shfi_peer *peer; /* NULL until it is used, and after it has failed */
    int error;
    bool is_remote;
    uint64_t source;    /* for matching; an endpoint's number is added */
    struct op *filling; /* by the eager body that is coming */
    struct ops cleared; /* receives whose bodies are to come */
};

struct domain {
    struct fid_domain fid;
    struct fabric *fabric;
    shfi_window *window;
    bool is_threaded;
    bool serves_btl; /* FI_SHFI_BTL is set: the program is Open MPI's btl/ofi */
    bool owes_poll;  /* which will push what has been sent to another host */
    bool was_idle;   /* at the last poll */
    bool is_spun_on; /* reads of its queues follow each other within a microsecond */
    uint64_t timed_at;
    unsigned idle_polls;     /* in a row */
    _Atomic uint8_t crowded; /* other threads want this CPU */
    atomic_uint children;
    struct ops spare;
    struct op **ops; /* by number */
    uint32_t op_count;
    void *links; /* a tsearch() tree */
    uint64_t link_count;
    unsigned last_endpoint;
    pthread_mutex_t lock;
    struct ofi_endpoint *endpoints[OFI_ENDPOINTS];
};

struct fabric {
    struct fid_fabric fid;
    atomic_uint children;
};

struct av {
    struct fid_av fid;
    struct domain *domain;
    unsigned users;
    size_t count;
    size_t room;
    size_t first_free; /* none before it is */
    struct av_entry {
        struct ofi_link *link; /* NULL if it is free */
        unsigned endpoint;
    } *entries;
};

struct ofi_cq {
    struct fid_cq fid;
    struct domain *domain;
    unsigned users;
    size_t entry_bytes;
    unsigned unpolled_reads;
    bool just_emptied;
    atomic_bool signalled;
    struct ops completions;
};

struct counter {
    struct fid_cntr fid;
    struct domain *domain;
    unsigned users;
    _Atomic uint64_t successes;
    _Atomic uint64_t errors;
};

/* An endpoint's sending or its receiving. */
struct side {
    struct ofi_cq *cq;
    uint64_t always; /* FI_COMPLETION, unless the queue is selective */
    uint64_t flags;  /* of the calls that take none */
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
    struct domain *domain;
    struct av *av;
    unsigned number;
    bool is_enabled;
    bool is_directed;
    struct side sending;
    struct side receiving;
    struct counter *counters[COUNTED_KINDS];
    size_t least_multi_receive;
    struct match_queue receives[2]; /* plain and tagged */
    struct match_queue messages[2];
};

static inline void domain_lock(struct domain *domain)
{
    if (unlikely(domain->is_threaded))
        pthread_mutex_lock(&domain->lock);
}

/* Passes `result` on. */
static inline ssize_t domain_unlock(struct domain *domain, ssize_t result)
{
    if (unlikely(domain->is_threaded))
        pthread_mutex_unlock(&domain->lock);
    return result;
}

static inline struct op *op_of(struct match_entry *entry)
{
    return entry ? container_of(entry, struct op, entry) : NULL;
}

/* NULL if the address is not in the endpoint's vector. */
static inline const struct av_entry *av_entry_of(const struct ofi_endpoint *endpoint,
                                                 fi_addr_t address)
{
    const struct av *av = endpoint->av;

    return likely(endpoint->is_enabled && address < av->count && av->entries[address].link)
               ? &av->entries[address]
               : NULL;
}

/* provider.c */

extern struct fi_provider shfi_provider;

ssize_t ofi_unsupported(void);
#define UNSUPPORTED ((void *)ofi_unsupported)

/* For an object that has nothing but a close. */
#define ONLY_CLOSES(close)                                                                         \
    {sizeof(struct fi_ops), close, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, NULL, UNSUPPORTED}

/* Logs shfi_why(), as a warning the first time for each errno. Returns libfabric's nearest error.
 */
int ofi_failure(int error) __attribute__((cold));

const char *ofi_strerror(int error, char *text, size_t room);

/* info.c */

int ofi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **result);

/* domain.c */

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                void *context);

/* Each object of a domain is made and freed by these. The second refuses while it has `users`. */
void *domain_new_child(struct domain *domain, size_t bytes, struct fid fid);
int domain_free_child(struct domain *domain, void *child, unsigned users);

/* av.c, endpoint.c */

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
            void *context);
int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                  void *context);

/* queues.c */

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

int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
                 struct fi_atomic_attr *attr, uint64_t flags);
