/* A command or its reply as one message on a socket: this header, and then as much box as is used.
 */
#pragma once

#include "core/command/command.h"

/* "HFC" and a number, which changes with the header or with any box. */
#define COMMAND_MESSAGE_VERSION UINT32_C(0x48464301)

enum {
    TOKEN_NONE = 0xFFFF /* on the refusal of a whole connection */
};

struct command_message {
    uint32_t version;
    uint16_t token;
    uint16_t opcode;
    uint32_t in_modifier;
    uint8_t op_modifier;
    uint8_t status;
    uint16_t reserved;
    uint64_t value;
};

/* Neither waits. They return 0, -EAGAIN, -EPIPE, or -EPROTO for another format; and no message. */
[[nodiscard]] int command_message_send(int socket, struct command_message message,
                                       const struct command_data *data);
int command_message_receive(int socket, struct command_message *message, struct command_data *data);
