#include "core/command/message.h"

#include <errno.h>
#include <sys/socket.h>

int command_message_send(int socket, struct command_message message,
                         const struct command_data *data)
{
    struct iovec parts[] = {{&message, sizeof message}, {(void *)data->box, data->bytes}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = RTE_DIM(parts)};

    message.version = COMMAND_MESSAGE_VERSION;
    message.value = data->value;
    if (sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == EAGAIN ? -EAGAIN : -EPIPE;
}

int command_message_receive(int socket, struct command_message *message, struct command_data *data)
{
    struct iovec parts[] = {{message, sizeof *message}, {data->box, sizeof data->box}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = RTE_DIM(parts)};
    ssize_t length;

    /* A reset is reported once, ahead of a message that may still be waiting. */
    do
        length = recvmsg(socket, &header, MSG_DONTWAIT);
    while (length < 0 && errno == ECONNRESET);
    if (length <= 0)
        return length < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
    if ((size_t)length < sizeof *message || header.msg_flags & MSG_TRUNC ||
        message->version != COMMAND_MESSAGE_VERSION)
        return -EPROTO;
    data->value = message->value;
    data->bytes = length - sizeof *message;
    return 0;
}
