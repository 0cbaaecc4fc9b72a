#include "core/command/message.h"

#include <errno.h>
#include <sys/socket.h>

int letter_send(int socket, struct letter letter, const struct command_data *data)
{
    struct iovec parts[] = {{&letter, sizeof letter}, {(void *)data->box, data->bytes}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = RTE_DIM(parts)};

    letter.version = LETTER_VERSION;
    letter.value = data->value;
    if (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == EAGAIN ? -EAGAIN : -EPIPE;
}

int letter_receive(int socket, struct letter *letter, struct command_data *data)
{
    struct iovec parts[] = {{letter, sizeof *letter}, {data->box, sizeof data->box}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = RTE_DIM(parts)};
    ssize_t length;

    /* A reset is reported once, ahead of a message that may still be waiting. */
    do
        length = recvmsg(socket, &message, MSG_DONTWAIT);
    while (length < 0 && errno == ECONNRESET);
    if (length <= 0)
        return length < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
    if ((size_t)length < sizeof *letter || message.msg_flags & MSG_TRUNC ||
        letter->version != LETTER_VERSION)
        return -EPROTO;
    data->value = letter->value;
    data->bytes = length - sizeof *letter;
    return 0;
}
