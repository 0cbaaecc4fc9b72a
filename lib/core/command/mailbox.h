/*
 * The client's end of a hub's control socket. Several commands may be outstanding, each in an entry
 * of the mailbox. A command's token has the entry's index in its low bits and the entry's
 * generation above them, so a late reply to a command that timed out is never taken for the reply
 * to a later one.
 */
#pragma once

#include "core/channel/folder.h"
#include "core/command/command.h"

enum {
    MAILBOX_DEPTH = 16
};

struct mailbox {
    int socket;
    int timeout_ms;
    uint64_t late_replies; /* those that came after their command had timed out */
    struct mailbox_entry {
        struct command *command; /* NULL if the entry is free */
        uint16_t token;
        bool has_reply;
        uint8_t status;
    } entries[MAILBOX_DEPTH];
};

/* Connects to the hub in that slot of the folder. Fails with -ENOENT if there is none. */
int mailbox_open(struct mailbox *mailbox, const struct folder *folder, unsigned slot);
void mailbox_close(struct mailbox *mailbox);

/*
 * Sends a command without waiting. Returns the index of its entry, or a negative errno. The command
 * must stay valid until mailbox_await() has returned for that index.
 */
int mailbox_post(struct mailbox *mailbox, struct command *command);

/*
 * Waits for the reply, fills in the command's `out` and frees the entry. Returns as command_error()
 * does, or -ETIMEDOUT, -EPIPE if the hub has stopped, or -EPROTO.
 */
int mailbox_await(struct mailbox *mailbox, int index);

/* Sends a command and waits for its reply: mailbox_post() and then mailbox_await(). */
int mailbox_call(struct mailbox *mailbox, struct command *command);
