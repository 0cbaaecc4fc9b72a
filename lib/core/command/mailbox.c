#include "core/command/mailbox.h"

#include <errno.h>
#include <poll.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "core/command/message.h"

int mailbox_open(struct mailbox *mailbox, const struct folder *folder, unsigned seat)
{
    int socket = folder_dial_control(folder, seat);

    *mailbox = (struct mailbox){.socket = RTE_MAX(socket, -1), .timeout_ms = COMMAND_TIMEOUT_MS};
    for (int i = 0; i < MAILBOX_SLOTS; i++)
        mailbox->slots[i].token = i;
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
    struct mailbox_slot *slot = mailbox->slots;

    while (slot->command) {
        if (++slot == mailbox->slots + MAILBOX_SLOTS)
            return fail(EBUSY, "%d commands await their replies already", MAILBOX_SLOTS);
    }
    do
        slot->token += MAILBOX_SLOTS;
    while (slot->token == TOKEN_NONE);
    struct letter letter = {.token = slot->token,
                            .opcode = command->opcode,
                            .in_modifier = command->in_modifier,
                            .op_modifier = command->op_modifier};

    /* A hub that has hung up may have said why, which mailbox_await() will read. */
    if (letter_send(mailbox->socket, letter, &command->in) == -EAGAIN)
        return fail(EBUSY, "the hub is not reading its commands: is its process stopped?");
    slot->command = command;
    slot->answered = false;
    return slot - mailbox->slots;
}

static int take_reply(struct mailbox *mailbox, struct mailbox_slot *awaited)
{
    struct command_data data;
    struct letter letter;
    int error = letter_receive(mailbox->socket, &letter, &data);

    if (error == -EAGAIN)
        return 0;
    if (error)
        return fail(-error, error == -EPIPE ? "the hub has stopped"
                                            : "the hub is of another version of SoftHFI");
    struct mailbox_slot *slot =
        letter.token == TOKEN_NONE ? awaited : &mailbox->slots[letter.token % MAILBOX_SLOTS];

    if (letter.token != TOKEN_NONE && (!slot->command || slot->token != letter.token)) {
        mailbox->late_replies++;
        return 0;
    }
    slot->command->out = data;
    slot->status = letter.status;
    slot->answered = true;
    return 0;
}

int mailbox_await(struct mailbox *mailbox, int index)
{
    struct mailbox_slot *slot = &mailbox->slots[index];
    struct pollfd wait = {mailbox->socket, POLLIN, 0};
    uint64_t deadline = now_ns() + mailbox->timeout_ms * MILLISECOND;
    int error = 0;

    while (!error && !slot->answered) {
        uint64_t now = now_ns();

        if (now >= deadline)
            error = fail(ETIMEDOUT, "the hub did not answer in %g s: is its process stopped?",
                         mailbox->timeout_ms / 1e3);
        else if (poll(&wait, 1, (deadline - now) / MILLISECOND + 1) > 0)
            error = take_reply(mailbox, slot);
    }
    if (!error)
        error = command_error(slot->command, slot->status);
    slot->command = NULL;
    return error;
}

int mailbox_call(struct mailbox *mailbox, struct command *command)
{
    int slot = mailbox_post(mailbox, command);

    return slot < 0 ? slot : mailbox_await(mailbox, slot);
}
