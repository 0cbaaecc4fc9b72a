#include "net/socket/bounces.h"

#include <errno.h>
#include <linux/errqueue.h>
#include <netinet/in.h>
#include <sys/socket.h>

/* The error that a message from the queue describes, or NULL. */
static const struct sock_extended_err *error_in(struct msghdr *message)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level == IPPROTO_IP && part->cmsg_type == IP_RECVERR)
            return (const void *)CMSG_DATA(part);
    }
    return nullptr;
}

bool bounces_collect(struct bounces *bounces, int socket)
{
    for (bool had_icmp = false;;) {
        alignas(struct cmsghdr) char
            control[CMSG_SPACE(sizeof(struct sock_extended_err) + sizeof(struct sockaddr_in))];
        struct bounce bounce = {};
        struct msghdr message = {.msg_iov = &(struct iovec){bounce.bytes, sizeof bounce.bytes},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        const ssize_t length = recvmsg(socket, &message, MSG_ERRQUEUE);

        if (length < 0)
            return had_icmp;
        const struct sock_extended_err *error = error_in(&message);

        if (!error || error->ee_origin != SO_EE_ORIGIN_ICMP)
            continue;
        had_icmp = true;
        if (error->ee_errno == ECONNREFUSED && length >= WIRE_END_link) {
            rte_spinlock_lock(&bounces->lock);
            bounces->latest[bounces->count++ % BOUNCES_KEPT] = bounce;
            rte_spinlock_unlock(&bounces->lock);
        }
    }
}

bool bounces_next(struct bounces *bounces, unsigned *seen, struct bounce *bounce)
{
    rte_spinlock_lock(&bounces->lock);
    const unsigned unseen = RTE_MIN(bounces->count - *seen, (unsigned)BOUNCES_KEPT);

    if (unseen) {
        *seen = bounces->count - unseen;
        *bounce = bounces->latest[(*seen)++ % BOUNCES_KEPT];
    }
    rte_spinlock_unlock(&bounces->lock);
    return unseen;
}
