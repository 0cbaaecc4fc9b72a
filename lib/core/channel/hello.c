#include "core/channel/hello.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* "HFI" and a number, which changes with the greeting, the channel's memory or the doorbell. */
#define GREETING_VERSION UINT32_C(0x48464903)

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct enclosures))];
};

int enclosed_send(int socket, const void *message, size_t length, struct enclosures enclosures)
{
    size_t enclosed = ((enclosures.first >= 0) + (enclosures.second >= 0)) * sizeof(int);
    union control control = {.bytes = {0}};
    struct iovec data = {(void *)message, length};
    struct msghdr whole = {.msg_iov = &data, .msg_iovlen = 1};

    if (enclosed) {
        control.header.cmsg_len = CMSG_LEN(enclosed);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &enclosures, enclosed);
        whole.msg_control = &control;
        whole.msg_controllen = CMSG_SPACE(enclosed);
    }
    if (sendmsg(socket, &whole, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM ? -EAGAIN
                                                                                           : -EPIPE;
}

static ssize_t receive(int socket, struct iovec data, struct enclosures *enclosures, int *flags)
{
    union control control;
    struct msghdr whole = {.msg_iov = &data,
                           .msg_iovlen = 1,
                           .msg_control = &control,
                           .msg_controllen = sizeof control};
    ssize_t length;

    *enclosures = (struct enclosures){-1, -1};
    /* A reset is reported once, ahead of a message that may still be waiting. */
    do
        length = recvmsg(socket, &whole, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    while (length < 0 && errno == ECONNRESET);
    if (length < 0)
        return errno == EAGAIN ? -EAGAIN : -EPIPE;

    if (CMSG_FIRSTHDR(&whole) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(enclosures, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    *flags = whole.msg_flags;
    return length ? length : -EPIPE;
}

ssize_t enclosed_receive(int socket, void *message, size_t room, struct enclosures *enclosures)
{
    int flags;

    return receive(socket, (struct iovec){message, room}, enclosures, &flags);
}

void enclosures_close(struct enclosures *enclosures)
{
    if (enclosures->first >= 0)
        close(enclosures->first);
    if (enclosures->second >= 0)
        close(enclosures->second);
}

int greeting_send(int socket, struct greeting greeting, struct enclosures enclosures)
{
    greeting.version = GREETING_VERSION;
    return enclosed_send(socket, &greeting, sizeof greeting, enclosures);
}

int greeting_receive(int socket, struct greeting *greeting, struct enclosures *enclosures)
{
    int flags = 0;
    ssize_t length =
        receive(socket, (struct iovec){greeting, sizeof *greeting}, enclosures, &flags);

    if (length < 0)
        return length;
    if (flags & MSG_CTRUNC)
        return -EMFILE;
    if (length != sizeof *greeting || greeting->version != GREETING_VERSION ||
        !verdict_name(greeting->verdict))
        return -EPROTO;
    return 0;
}
