#include "channel/greeting.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* "HFI" and a number, which changes with the greeting, the channel's memory or the doorbell. */
#define GREETING_VERSION UINT32_C(0x48464901)

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct enclosures))];
};

bool greeting_send(int socket, struct greeting greeting, struct enclosures enclosures)
{
    size_t enclosed = ((enclosures.doorbell >= 0) + (enclosures.memory >= 0)) * sizeof(int);
    union control control = {.bytes = {0}};
    struct iovec data = {&greeting, sizeof greeting};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};

    greeting.version = GREETING_VERSION;
    if (enclosed) {
        control.header.cmsg_len = CMSG_LEN(enclosed);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &enclosures, enclosed);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(enclosed);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof greeting;
}

int greeting_receive(int socket, struct greeting *greeting, struct enclosures *enclosures)
{
    union control control;
    struct iovec data = {greeting, sizeof *greeting};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t length;

    *enclosures = (struct enclosures){-1, -1};
    /* A reset is reported once, ahead of a message that may still be waiting. */
    do
        length = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    while (length < 0 && errno == ECONNRESET);
    if (length < 0)
        return errno == EAGAIN ? -EAGAIN : -EPIPE;

    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(enclosures, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    if (length == 0)
        return -EPIPE;
    if (message.msg_flags & MSG_CTRUNC)
        return -EMFILE;
    if (length != sizeof *greeting || greeting->version != GREETING_VERSION ||
        !verdict_name(greeting->verdict))
        return -EPROTO;
    return 0;
}

void enclosures_close(struct enclosures *enclosures)
{
    if (enclosures->doorbell >= 0)
        close(enclosures->doorbell);
    if (enclosures->memory >= 0)
        close(enclosures->memory);
}
