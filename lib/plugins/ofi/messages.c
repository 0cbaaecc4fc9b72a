/* Every form of fi_send() and fi_recv(). Each becomes a call of send_start() or receive_start(). */
#include "plugins/ofi/transfer.h"

/* The three calls that MPI uses each inline the whole path, specialised for their arguments. */
#define FOR_MPI __attribute__((flatten))

#define ENDPOINT ((struct ofi_endpoint *)ep)
#define ONE(buffer, length) &(struct iovec){(void *)(buffer), length}, 1
#define SEND(...) send_start(ENDPOINT, &(struct ofi_msg_args){__VA_ARGS__})
#define RECEIVE(...) receive_start(ENDPOINT, &(struct ofi_msg_args){__VA_ARGS__})

static ssize_t recv_one(struct fid_ep *ep, void *buffer, size_t length, void *desc, fi_addr_t from,
                        void *context)
{
    return RECEIVE(ONE(buffer, length), from, FI_MSG, ENDPOINT->rx.flags, .context = context);
}

static ssize_t recv_iov(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
                        fi_addr_t from, void *context)
{
    return RECEIVE(iov, count, from, FI_MSG, ENDPOINT->rx.flags, .context = context);
}

static ssize_t recv_msg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
    return RECEIVE(msg->msg_iov, msg->iov_count, msg->addr, FI_MSG, flags, .context = msg->context);
}

static ssize_t send_one(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                        fi_addr_t to, void *context)
{
    return SEND(ONE(buffer, length), to, FI_MSG, ENDPOINT->tx.flags, .context = context);
}

static ssize_t send_iov(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
                        fi_addr_t to, void *context)
{
    return SEND(iov, count, to, FI_MSG, ENDPOINT->tx.flags, .context = context);
}

static ssize_t send_msg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
    return SEND(msg->msg_iov, msg->iov_count, msg->addr, FI_MSG, flags, msg->context,
                .data = msg->data);
}

static ssize_t inject_one(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t to)
{
    return SEND(ONE(buffer, length), to, FI_MSG, .flags = INJECT_CALL);
}

static ssize_t send_data(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                         uint64_t data, fi_addr_t to, void *context)
{
    return SEND(ONE(buffer, length), to, FI_MSG, ENDPOINT->tx.flags | FI_REMOTE_CQ_DATA, context,
                .data = data);
}

static ssize_t inject_data(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
                           fi_addr_t to)
{
    return SEND(ONE(buffer, length), to, FI_MSG, INJECT_CALL | FI_REMOTE_CQ_DATA, .data = data);
}

struct fi_ops_msg message_ops = {sizeof message_ops, recv_one, recv_iov,   recv_msg,  send_one,
                                 send_iov,           send_msg, inject_one, send_data, inject_data};

FOR_MPI static ssize_t trecv_one(struct fid_ep *ep, void *buffer, size_t length, void *desc,
                                 fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
    return RECEIVE(ONE(buffer, length), from, FI_TAGGED, ENDPOINT->rx.flags & ~FI_MULTI_RECV,
                   context, tag, .ignore = ignore);
}

static ssize_t trecv_iov(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
                         fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
    return RECEIVE(iov, count, from, FI_TAGGED, ENDPOINT->rx.flags & ~FI_MULTI_RECV, context, tag,
                   .ignore = ignore);
}

static ssize_t trecv_msg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
    return RECEIVE(msg->msg_iov, msg->iov_count, msg->addr, FI_TAGGED, flags, msg->context,
                   msg->tag, .ignore = msg->ignore);
}

static ssize_t tsend_one(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                         fi_addr_t to, uint64_t tag, void *context)
{
    return SEND(ONE(buffer, length), to, FI_TAGGED, ENDPOINT->tx.flags, context, .tag = tag);
}

static ssize_t tsend_iov(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
                         fi_addr_t to, uint64_t tag, void *context)
{
    return SEND(iov, count, to, FI_TAGGED, ENDPOINT->tx.flags, context, .tag = tag);
}

static ssize_t tsend_msg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
    return SEND(msg->msg_iov, msg->iov_count, msg->addr, FI_TAGGED, flags, msg->context, msg->tag,
                .data = msg->data);
}

static ssize_t tinject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t to,
                       uint64_t tag)
{
    return SEND(ONE(buffer, length), to, FI_TAGGED, INJECT_CALL, .tag = tag);
}

FOR_MPI static ssize_t tsend_data(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                                  uint64_t data, fi_addr_t to, uint64_t tag, void *context)
{
    return SEND(ONE(buffer, length), to, FI_TAGGED, ENDPOINT->tx.flags | FI_REMOTE_CQ_DATA, context,
                tag, .data = data);
}

FOR_MPI static ssize_t tinject_data(struct fid_ep *ep, const void *buffer, size_t length,
                                    uint64_t data, fi_addr_t to, uint64_t tag)
{
    return SEND(ONE(buffer, length), to, FI_TAGGED, INJECT_CALL | FI_REMOTE_CQ_DATA, .tag = tag,
                .data = data);
}

struct fi_ops_tagged tagged_ops = {sizeof tagged_ops, trecv_one,   trecv_iov, trecv_msg,
                                   tsend_one,         tsend_iov,   tsend_msg, tinject,
                                   tsend_data,        tinject_data};
