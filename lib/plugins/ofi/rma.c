/*
 * Memory regions, RMA and atomics. Each maps directly to the window's own regions, puts, gets and
 * atomics. An operation completes once it has been applied at the target.
 */
#include <errno.h>

#include "plugins/ofi/transfer.h"

#define ENDPOINT ((struct ofi_endpoint *)ep)
#define MAX_OFFSET (UINT64_C(1) << 40) /* a larger offset would carry into the key */

/* Regions. */

struct ofi_region {
    struct fid_mr fid;
    struct ofi_domain *domain;
};

static int region_close(struct fid *fid)
{
    struct ofi_region *region = (struct ofi_region *)fid;

    domain_lock(region->domain);
    if (region->fid.key)
        shfi_region_deregister(region->domain->window, region->fid.key);
    domain_unlock(region->domain, 0);
    return domain_free_child(region->domain, region, 0);
}

static int region_open(struct fid *fid, const void *base, size_t bytes, uint64_t access,
                       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                       void *context)
{
    static struct fi_ops ops = ONLY_CLOSES(region_close);
    struct ofi_domain *domain = (struct ofi_domain *)fid;
    unsigned rights = (access & FI_REMOTE_READ ? SHFI_ALLOW_READ : 0) |
                      (access & FI_REMOTE_WRITE ? SHFI_ALLOW_WRITE : 0);

    if (offset || flags)
        return offset ? -FI_EINVAL : -FI_EBADFLAGS;
    if (rights == (SHFI_ALLOW_READ | SHFI_ALLOW_WRITE) && (uintptr_t)base % sizeof(uint64_t) == 0)
        rights = SHFI_ALLOW_ALL;
    struct ofi_region *region =
        domain_new_child(domain, sizeof *region, (struct fid){FI_CLASS_MR, context, &ops});

    if (!region)
        return -FI_ENOMEM;
    region->domain = domain;
    domain_lock(domain);
    int error = domain_unlock(domain, rights ? shfi_region_register(domain->window, (void *)base,
                                                                    bytes, rights, &region->fid.key)
                                             : 0);

    if (error) {
        domain_free_child(domain, region, 0);
        if (error != -ENOSPC)
            return ofi_failure(error);
        /* No cause for a warning: a program such as MPI waits for a region, or does without. */
        FI_INFO(&shfi_provider, FI_LOG_DOMAIN, "%s\n", shfi_why());
        return -FI_ENOSPC;
    }
    *result = &region->fid;
    return 0;
}

static int region_open_iov(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                           void *context)
{
    return count == 1 ? region_open(fid, iov->iov_base, iov->iov_len, access, offset, key, flags,
                                    result, context)
                      : -FI_EINVAL;
}

static int region_open_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                            struct fid_mr **result)
{
    return region_open_iov(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset, 0, flags,
                           result, attr->context);
}

struct fi_ops_mr region_ops = {sizeof region_ops, region_open, region_open_iov, region_open_attr};

/* The path that all one-sided operations share. */

struct ofi_access {
    uint64_t kind; /* FI_RMA or FI_ATOMIC, and FI_READ or FI_WRITE */
    fi_addr_t to;
    uint64_t offset;
    uint64_t key;
    void *buffer; /* of an atomic: for the old value, or NULL */
    size_t length;
    uint64_t flags;
    void *context;
    uint64_t data;
    struct shfi_atomic atomic;
};

static int post_access(struct ofi_op *op, const struct ofi_access *access)
{
    shfi_peer *peer = op->conn->peer;
    const shfi_key remote = access->key + access->offset;
    struct shfi_atomic atomic = access->atomic;

    op->buffer = access->buffer;
    op->capacity = access->length;
    if (access->kind & FI_ATOMIC) {
        atomic.word = remote;
        atomic.old = op->buffer ? &op->header.data : NULL;
        return shfi_peer_atomic(peer, &atomic, 0, op_cookie(op));
    }
    if (access->kind & FI_READ)
        return shfi_peer_get(peer, remote, op->buffer, op->capacity, 0, op_cookie(op));
    op->header = (struct ofi_header){.data = access->data, .length = access->length};
    if (access->flags & (FI_INJECT | INJECT_CALL)) {
        if (!op_alloc_buffer(op, access->length))
            return -ENOMEM;
        copy_bytes(op->buffer, access->buffer, access->length);
    }
    return shfi_peer_put(peer, remote, op->buffer, op->capacity, 0, op_cookie(op));
}

static ssize_t start_access(struct ofi_endpoint *endpoint, const struct ofi_access *access)
{
    struct ofi_domain *domain = endpoint->domain;

    if (access->offset >= MAX_OFFSET || access->flags & FI_FENCE ||
        (access->flags & (FI_INJECT | INJECT_CALL) && access->length > OFI_SHORT_MAX))
        return -FI_EINVAL;
    domain_lock(domain);
    const struct av_entry *to = av_entry_of(endpoint, access->to);
    int error = to ? conn_ready(domain, to->conn) : -FI_EINVAL;

    if (error)
        return domain_unlock(domain, error);
    struct ofi_op *op =
        op_new(domain, endpoint, access->kind,
               access->flags & INJECT_CALL ? 0 : access->flags | endpoint->tx.forced_flags,
               access->context);

    if (!op)
        return domain_unlock(domain, -FI_ENOMEM);
    op->conn = to->conn;
    op->window_tag = access->flags & FI_REMOTE_CQ_DATA && access->kind == (FI_RMA | FI_WRITE)
                         ? OFI_WRITE_DATA | to->endpoint << OFI_TO_SHIFT
                         : 0;
    op->state = OP_SENDING;
    error = post_access(op, access);
    if (error)
        op_free(domain, op);
    return domain_unlock(domain, !error || error == -EAGAIN ? error : ofi_failure(error));
}

/* An atomic's old value comes as 64 bits. The host is little-endian, so a narrower one is first. */
void rma_handle_done(struct ofi_domain *domain, struct ofi_op *op, int status)
{
    struct ofi_conn *conn = op->conn;
    const struct ofi_header header = op->header;
    const uint32_t window_tag = status ? 0 : op->window_tag;

    if (!status && op->result.flags == (FI_ATOMIC | FI_READ))
        memcpy(op->buffer, &header.data, op->capacity);
    op_complete(domain, op, status ? ofi_failure(status) : 0);
    if (window_tag)
        conn_send_control(domain, conn, window_tag, header);
}

/* RMA. */

static ssize_t start_rma_msg(struct fid_ep *ep, uint64_t direction, const struct fi_msg_rma *msg,
                             uint64_t flags)
{
    if (msg->iov_count != 1 || msg->rma_iov_count != 1 || msg->rma_iov->len < msg->msg_iov->iov_len)
        return -FI_EINVAL;
    return start_access(ENDPOINT,
                        &(struct ofi_access){FI_RMA | direction, msg->addr, msg->rma_iov->addr,
                                             msg->rma_iov->key, msg->msg_iov->iov_base,
                                             msg->msg_iov->iov_len, flags, msg->context,
                                             .data = msg->data});
}

#define RMA(direction, ...)                                                                        \
    start_access(ENDPOINT, &(struct ofi_access){FI_RMA | (direction), to, offset, key,             \
                                                (void *)buffer, length, __VA_ARGS__})

static ssize_t read_one(struct fid_ep *ep, void *buffer, size_t length, void *desc, fi_addr_t to,
                        uint64_t offset, uint64_t key, void *context)
{
    return RMA(FI_READ, ENDPOINT->tx.flags & ~FI_INJECT, .context = context);
}

static ssize_t read_iov(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
                        fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
    return count == 1 ? read_one(ep, iov->iov_base, iov->iov_len, NULL, to, offset, key, context)
                      : -FI_EINVAL;
}

static ssize_t read_msg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
    return start_rma_msg(ep, FI_READ, msg, flags);
}

static ssize_t write_one(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                         fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
    return RMA(FI_WRITE, ENDPOINT->tx.flags, .context = context);
}

static ssize_t write_iov(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
                         fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
    return count == 1 ? write_one(ep, iov->iov_base, iov->iov_len, NULL, to, offset, key, context)
                      : -FI_EINVAL;
}

static ssize_t write_msg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
    return start_rma_msg(ep, FI_WRITE, msg, flags);
}

static ssize_t inject_write(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t to,
                            uint64_t offset, uint64_t key)
{
    return RMA(FI_WRITE, .flags = INJECT_CALL);
}

static ssize_t write_data(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                          uint64_t data, fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
    return RMA(FI_WRITE, ENDPOINT->tx.flags | FI_REMOTE_CQ_DATA, context, .data = data);
}

static ssize_t inject_data(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
                           fi_addr_t to, uint64_t offset, uint64_t key)
{
    return RMA(FI_WRITE, INJECT_CALL | FI_REMOTE_CQ_DATA, .data = data);
}

struct fi_ops_rma rma_ops = {sizeof rma_ops, read_one,  read_iov,     read_msg,   write_one,
                             write_iov,      write_msg, inject_write, write_data, inject_data};

/* Atomics, on one integer at a time. `form` is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. */

/* Returns the shfi_op for an atomic, or -1 if it is not supported. */
static int translate_atomic(enum fi_datatype type, enum fi_op op, uint64_t form)
{
    if ((unsigned)type > FI_UINT64)
        return -1;
    if (form == FI_COMPARE_ATOMIC)
        return op == FI_CSWAP ? SHFI_SWAP_IF_EQUAL : op == FI_CSWAP_NE ? SHFI_SWAP_IF_UNEQUAL : -1;
    switch (op) {
    case FI_SUM:
        return SHFI_ADD;
    case FI_BOR:
        return SHFI_OR;
    case FI_BAND:
        return SHFI_AND;
    case FI_BXOR:
        return SHFI_XOR;
    case FI_ATOMIC_WRITE:
        return SHFI_SWAP;
    default:
        return op == FI_ATOMIC_READ && form ? SHFI_OR : -1;
    }
}

static size_t type_bytes(enum fi_datatype type)
{
    return (size_t)1 << type / 2;
}

int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
                 struct fi_atomic_attr *attr, uint64_t flags)
{
    if (flags & FI_TAGGED ||
        translate_atomic(type, op, flags & (FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC)) < 0)
        return -FI_EOPNOTSUPP;
    *attr = (struct fi_atomic_attr){1, type_bytes(type)};
    return 0;
}

static int check_atomic(enum fi_datatype type, enum fi_op op, uint64_t form, size_t *count)
{
    *count = 1;
    return translate_atomic(type, op, form) < 0 ? -FI_EOPNOTSUPP : 0;
}

static int check_plain(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
    return check_atomic(type, op, 0, count);
}

static int check_fetch(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
    return check_atomic(type, op, FI_FETCH_ATOMIC, count);
}

static int check_compare(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
    return check_atomic(type, op, FI_COMPARE_ATOMIC, count);
}

/* Every form of atomic ends up here, with NULL for the arguments that it does not have. */
static ssize_t compare_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
                           const struct fi_ioc *compare, void **compare_desc, size_t compares,
                           struct fi_ioc *old, void **old_desc, size_t olds, uint64_t flags)
{
    const int op = translate_atomic(msg->datatype, msg->op,
                                    compare ? FI_COMPARE_ATOMIC
                                    : old   ? FI_FETCH_ATOMIC
                                            : 0);
    const bool only_reads = msg->op == FI_ATOMIC_READ;

    if (op < 0)
        return -FI_EOPNOTSUPP;
    if (msg->rma_iov_count != 1 || msg->rma_iov->count != 1 ||
        (!only_reads && msg->iov_count != 1) || compares != !!compare || olds != !!old)
        return -FI_EMSGSIZE;
    const size_t bytes = type_bytes(msg->datatype);
    struct ofi_access access = {FI_ATOMIC | (old ? FI_READ : FI_WRITE),
                                msg->addr,
                                msg->rma_iov->addr,
                                msg->rma_iov->key,
                                old ? old->addr : NULL,
                                bytes,
                                flags,
                                msg->context,
                                .atomic = {.bytes = bytes, .op = op}};

    if (!only_reads)
        memcpy(&access.atomic.value, msg->msg_iov->addr, bytes);
    if (compare)
        memcpy(&access.atomic.compare, compare->addr, bytes);
    return start_access(ENDPOINT, &access);
}

static ssize_t fetch_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, struct fi_ioc *old,
                         void **old_desc, size_t olds, uint64_t flags)
{
    return compare_msg(ep, msg, NULL, NULL, 0, old, NULL, olds, flags);
}

static ssize_t apply_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
    return fetch_msg(ep, msg, NULL, NULL, 0, flags);
}

#define IOC(buffer) &(struct fi_ioc){(void *)(buffer), count}
#define ATOMIC(ioc, iocs, count, context)                                                          \
    &(struct fi_msg_atomic){ioc, NULL, iocs, to,      &(struct fi_rma_ioc){offset, count, key},    \
                            1,   type, op,   context, 0}
#define TARGET fi_addr_t to, uint64_t offset, uint64_t key, enum fi_datatype type, enum fi_op op

static ssize_t compare_iov(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t iocs,
                           const struct fi_ioc *compare, void **compare_desc, size_t compares,
                           struct fi_ioc *old, void **old_desc, size_t olds, TARGET, void *context)
{
    return compare_msg(ep,
                       ATOMIC(ioc, iocs,
                              olds   ? old->count
                              : iocs ? ioc->count
                                     : 0,
                              context),
                       compare, NULL, compares, old, NULL, olds, ENDPOINT->tx.flags);
}

static ssize_t fetch_iov(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t iocs,
                         struct fi_ioc *old, void **old_desc, size_t olds, TARGET, void *context)
{
    return compare_iov(ep, ioc, NULL, iocs, NULL, NULL, 0, old, NULL, olds, to, offset, key, type,
                       op, context);
}

static ssize_t apply_iov(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t iocs,
                         TARGET, void *context)
{
    return fetch_iov(ep, ioc, NULL, iocs, NULL, NULL, 0, to, offset, key, type, op, context);
}

static ssize_t compare_one(struct fid_ep *ep, const void *value, size_t count, void *desc,
                           const void *compare, void *compare_desc, void *old, void *old_desc,
                           TARGET, void *context)
{
    return compare_iov(ep, IOC(value), NULL, 1, IOC(compare), NULL, 1, IOC(old), NULL, 1, to,
                       offset, key, type, op, context);
}

static ssize_t fetch_one(struct fid_ep *ep, const void *value, size_t count, void *desc, void *old,
                         void *old_desc, TARGET, void *context)
{
    return fetch_iov(ep, IOC(value), NULL, 1, IOC(old), NULL, 1, to, offset, key, type, op,
                     context);
}

static ssize_t apply_one(struct fid_ep *ep, const void *value, size_t count, void *desc, TARGET,
                         void *context)
{
    return apply_iov(ep, IOC(value), NULL, 1, to, offset, key, type, op, context);
}

static ssize_t inject_atomic(struct fid_ep *ep, const void *value, size_t count, TARGET)
{
    return apply_msg(ep, ATOMIC(IOC(value), 1, count, NULL), INJECT_CALL);
}

struct fi_ops_atomic atomic_ops = {sizeof atomic_ops, apply_one,    apply_iov,   apply_msg,
                                   inject_atomic,     fetch_one,    fetch_iov,   fetch_msg,
                                   compare_one,       compare_iov,  compare_msg, check_plain,
                                   check_fetch,       check_compare};
