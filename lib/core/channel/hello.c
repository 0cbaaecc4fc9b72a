#include "core/channel/hello.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* "HFI" and a number. Raise it when the hello, the channel's memory or the doorbell changes. */
#define HELLO_VERSION UINT32_C(0x48464903)

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct passed_fds))];
};

int send_with_fds(int socket, const void *message, size_t length, struct passed_fds fds)
{
    size_t fd_bytes = ((fds.first >= 0) + (fds.second >= 0)) * sizeof(int);
    union control control = {.bytes = {0}};
    struct iovec data = {(void *)message, length};
    struct msghdr whole = {.msg_iov = &data, .msg_iovlen = 1};

    if (fd_bytes) {
        control.header.cmsg_len = CMSG_LEN(fd_bytes);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &fds, fd_bytes);
        whole.msg_control = &control;
        whole.msg_controllen = CMSG_SPACE(fd_bytes);
    }
    if (sendmsg(socket, &whole, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM ? -EAGAIN
                                                                                           : -EPIPE;
}

static ssize_t receive_message(int socket, struct iovec data, struct passed_fds *fds, int *flags)
{
    union control control;
    struct msghdr whole = {.msg_iov = &data,
                           .msg_iovlen = 1,
                           .msg_control = &control,
                           .msg_controllen = sizeof control};
    ssize_t length;

    *fds = (struct passed_fds){-1, -1};
    /* A reset is reported once, ahead of a message that may still be waiting. */
    do
        length = recvmsg(socket, &whole, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    while (length < 0 && errno == ECONNRESET);
    if (length < 0)
        return errno == EAGAIN ? -EAGAIN : -EPIPE;

    if (CMSG_FIRSTHDR(&whole) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    *flags = whole.msg_flags;
    return length ? length : -EPIPE;
}

ssize_t receive_with_fds(int socket, void *message, size_t room, struct passed_fds *fds)
{
    int flags;

    return receive_message(socket, (struct iovec){message, room}, fds, &flags);
}

void passed_fds_close(struct passed_fds *fds)
{
    if (fds->first >= 0)
        close(fds->first);
    if (fds->second >= 0)
        close(fds->second);
}

int hello_send(int socket, struct hello hello, struct passed_fds fds)
{
    hello.version = HELLO_VERSION;
    return send_with_fds(socket, &hello, sizeof hello, fds);
}

int hello_receive(int socket, struct hello *hello, struct passed_fds *fds)
{
    int flags = 0;
    ssize_t length = receive_message(socket, (struct iovec){hello, sizeof *hello}, fds, &flags);

    if (length < 0)
        return length;
    if (flags & MSG_CTRUNC)
        return -EMFILE;
    if (length != sizeof *hello || hello->version != HELLO_VERSION ||
        !conn_status_name(hello->status))
        return -EPROTO;
    return 0;
}
