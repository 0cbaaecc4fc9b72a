/*
 * A command or its reply, as one message on a socket: a struct command_message, and then the part
 * of the box that is used.
 */
#pragma once

#include "core/command/command.h"

/* "HFC" and a number. Raise it when this header or the layout of any box changes. */
#define COMMAND_MESSAGE_VERSION UINT32_C(0x48464301)

enum {
    TOKEN_NONE = 0xFFFF /* marks a refusal of the whole connection, not of one command */
};

struct command_message {
    uint32_t version;
    uint16_t token; /* the client chooses it, and the reply repeats it */
    uint16_t opcode;
    uint32_t in_modifier;
    uint8_t op_modifier;
    uint8_t status;
    uint16_t reserved;
    uint64_t value;
};

/*
 * These send and receive one message, without blocking. They return 0, -EAGAIN, -EPIPE if the
 * socket has closed, or -EPROTO for another format or version. They leave no error message.
 */
[[nodiscard]] int command_message_send(int socket, struct command_message message,
                                       const struct command_data *data);
int command_message_receive(int socket, struct command_message *message, struct command_data *data);
