/*
 * A client's end of a command socket. A token is a slot in its low bits and that slot's generation
 * above them, so the reply to a command that was given up is never taken for a later one's.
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
    uint64_t late_replies;
    struct mailbox_entry {
        struct command *command; /* NULL if the slot is free */
        uint16_t token;
        bool answered;
        uint8_t status;
    } entries[MAILBOX_DEPTH];
};

/* -ENOENT if no hub has that seat. */
int mailbox_open(struct mailbox *mailbox, const struct folder *folder, unsigned slot);
void mailbox_close(struct mailbox *mailbox);

/* Returns a slot, which holds the command until mailbox_await(); or a negative errno. */
int mailbox_post(struct mailbox *mailbox, struct command *command);

/* Fills in the command's `out`, and frees the slot. As command_error(), or -ETIMEDOUT or -EPIPE. */
int mailbox_await(struct mailbox *mailbox, int index);

/* Both. */
int mailbox_call(struct mailbox *mailbox, struct command *command);
