#include "core/command/mailbox.h"

#include <errno.h>
#include <poll.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "core/command/message.h"

int mailbox_open(struct mailbox *mailbox, const struct folder *folder, unsigned slot)
{
    int socket = folder_connect_control(folder, slot);

    *mailbox = (struct mailbox){.socket = RTE_MAX(socket, -1), .timeout_ms = COMMAND_TIMEOUT_MS};
    for (int i = 0; i < MAILBOX_DEPTH; i++)
        mailbox->entries[i].token = i;
    if (socket == -ENOENT || socket == -ECONNREFUSED)
        return fail(ENOENT, "no hub of fabric '%s' runs in %s", folder->fabric, folder->path);
    if (socket < 0)
        return fail(-socket, "cannot reach the hub in %s: %s", folder->path, strerror(-socket));
    return 0;
}

void mailbox_close(struct mailbox *mailbox)
{
    close_private(&mailbox->socket);
}

int mailbox_post(struct mailbox *mailbox, struct command *command)
{
    struct mailbox_entry *entry = mailbox->entries;

    while (entry->command) {
        if (++entry == mailbox->entries + MAILBOX_DEPTH)
            return fail(EBUSY, "%d commands await their replies already", MAILBOX_DEPTH);
    }
    do
        entry->token += MAILBOX_DEPTH;
    while (entry->token == TOKEN_NONE);
    struct command_message message = {.token = entry->token,
                                      .opcode = command->opcode,
                                      .in_modifier = command->in_modifier,
                                      .op_modifier = command->op_modifier};

    /* A hub that has disconnected may have said why, which mailbox_await() will read. */
    if (command_message_send(mailbox->socket, message, &command->in) == -EAGAIN)
        return fail(EBUSY, "the hub is not reading its commands: is its process stopped?");
    entry->command = command;
    entry->has_reply = false;
    return entry - mailbox->entries;
}

static int receive_reply(struct mailbox *mailbox, struct mailbox_entry *awaited)
{
    struct command_data data;
    struct command_message message;
    int error = command_message_receive(mailbox->socket, &message, &data);

    if (error == -EAGAIN)
        return 0;
    if (error)
        return fail(-error, error == -EPIPE ? "the hub has stopped"
                                            : "the hub is of another version of SoftHFI");
    struct mailbox_entry *entry =
        message.token == TOKEN_NONE ? awaited : &mailbox->entries[message.token % MAILBOX_DEPTH];

    if (message.token != TOKEN_NONE && (!entry->command || entry->token != message.token)) {
        mailbox->late_replies++;
        return 0;
    }
    entry->command->out = data;
    entry->status = message.status;
    entry->has_reply = true;
    return 0;
}

int mailbox_await(struct mailbox *mailbox, int index)
{
    struct mailbox_entry *entry = &mailbox->entries[index];
    struct pollfd wait = {mailbox->socket, POLLIN, 0};
    uint64_t deadline = now_ns() + mailbox->timeout_ms * MILLISECOND;
    int error = 0;

    while (!error && !entry->has_reply) {
        uint64_t now = now_ns();

        if (now >= deadline)
            error = fail(ETIMEDOUT, "the hub did not answer in %g s: is its process stopped?",
                         mailbox->timeout_ms / 1e3);
        else if (poll(&wait, 1, (deadline - now) / MILLISECOND + 1) > 0)
            error = receive_reply(mailbox, entry);
    }
    if (!error)
        error = command_error(entry->command, entry->status);
    entry->command = NULL;
    return error;
}

int mailbox_call(struct mailbox *mailbox, struct command *command)
{
    int entry = mailbox_post(mailbox, command);

    return entry < 0 ? entry : mailbox_await(mailbox, entry);
}
