/*
 * A table of control commands, in the style of mlx4's firmware mailbox. A command has an opcode and
 * two modifiers. Its input and its output are each a 64-bit value and a buffer, called a box.
 *
 * This module does no I/O: server.h serves a table on a socket, and mailbox.h is the client. A
 * handler is a plain function, which the process that holds the table may call directly. That is a
 * native call. A client's command goes through command_execute(), which first checks the client's
 * rights, the size of the in box, and that the client owns the resource that it names.
 */
#pragma once

#include <sys/queue.h>

#include "core/base/machine.h"

enum {
    COMMAND_BOX_BYTES = 4096,
    COMMAND_TIMEOUT_MS = 10000, /* how long a client waits for a reply */
};

enum command_status {
    COMMAND_GOOD = 0x00,
    COMMAND_INTERNAL_ERROR = 0x01,
    COMMAND_BAD_OPCODE = 0x02,
    COMMAND_BAD_PARAMETER = 0x03,
    COMMAND_BAD_STATE = 0x04,
    COMMAND_BAD_RESOURCE = 0x05,
    COMMAND_BUSY = 0x06,
    COMMAND_OVER_LIMIT = 0x08,
    COMMAND_WRONG_OWNER = 0x09,
    COMMAND_BAD_INDEX = 0x0A,
    COMMAND_WRONG_QP_STATE = 0x10,
    COMMAND_LATER = 0x100, /* never sent: the handler is to be called again */
};

/* A command's input or output. */
struct command_data {
    uint64_t value;
    size_t bytes; /* how much of the box is used */
    uint64_t box[COMMAND_BOX_BYTES / sizeof(uint64_t)];
};

/* A client's level of privilege. Each level may do all that the levels before it may. */
enum command_rights {
    FOR_ANYONE,
    FOR_PRIVILEGED,  /* root, or the user who runs the table's process */
    FOR_OWN_PROCESS, /* the process that holds the table */
};

struct command_client {
    enum command_rights rights;
};

/*
 * An object that a client has created, and that is freed when the client goes. A handler's own
 * struct has this as its first member.
 */
struct resource {
    unsigned kind; /* not 0 */
    void (*release)(void *context, struct resource *resource);
    uint32_t id;
    const struct command_client *owner;
    LIST_ENTRY(resource) entry;
};

struct command {
    uint16_t opcode;
    uint8_t op_modifier;
    uint32_t in_modifier;
    struct command_data in;
    struct command_data out;

    /* For the handler. */
    const struct command_client *client; /* NULL in a native call, which may do anything */
    struct resource *resource; /* the one that in_modifier names, or that the handler added */
    int error; /* for a native caller: the negative errno behind a refusal, if there is one */
    uint64_t deadline; /* 0 until command_may_wait() */
    uint64_t again_at; /* with COMMAND_LATER: the latest time to call the handler again */
    uint64_t memo;     /* the handler's own, kept across COMMAND_LATER */
};

struct command_table;

typedef enum command_status command_handler(struct command_table *table, struct command *command);

/* One command of a table. */
struct command_row {
    uint16_t opcode;
    enum command_rights rights;
    unsigned resource_kind; /* the kind of resource that in_modifier must name, or 0 */
    size_t least_in_bytes;
    command_handler *handler;
};

/*
 * The table starts as zeros, except for `rows`, `row_count`, `context` and the two optional hooks.
 * Only one thread at a time may use it, for which the hooks may take and release a lock.
 */
struct command_table {
    const struct command_row *rows;
    size_t row_count;
    void *context;
    void (*begin)(void *context); /* called before and after each use of the table */
    void (*end)(void *context);
    uint32_t last_id;
    void *by_id; /* a tsearch() tree of the resources */
    LIST_HEAD(, resource) resources;
};

/* Sets up a command for that opcode and client, with no modifiers and an empty input. */
void command_prepare(struct command *command, uint16_t opcode, const struct command_client *client);

/* Finds the command's row, makes the checks that the row asks for, and calls its handler. */
enum command_status command_execute(struct command_table *table, struct command *command);

/* Leaves the cause as text in the out box, and returns the status. */
enum command_status command_refuse(struct command *command, enum command_status status,
                                   const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Adds to the out box. False if there is no room. */
bool command_append(struct command *command, const void *data, size_t bytes);

/*
 * For a handler that has to wait: true while it may return COMMAND_LATER. That is until `ms` have
 * passed since its first call of this, or until shortly before the client would time out.
 */
bool command_may_wait(struct command *command, uint64_t ms);

/*
 * Adds the resource to the table, with the command's client as its owner, and makes its new id the
 * command's out value. On failure, it releases the resource.
 */
enum command_status resource_add(struct command_table *table, struct command *command,
                                 struct resource *resource);

/* Returns the resource of that kind and id if the command's client owns it, or else NULL. */
void *resource_of(const struct command_table *table, const struct command *command, unsigned kind,
                  uint32_t id);

/* Removes the resource from the table, and calls its `release`. */
void resource_free(struct command_table *table, struct resource *resource);

/* Counts the resources of that kind, of all clients. */
unsigned resource_count(const struct command_table *table, unsigned kind);

/* Frees all that the client held, newest first. */
void command_forget_client(struct command_table *table, const struct command_client *client);

/*
 * Turns a command's status into 0, or a negative errno whose message is the cause of the refusal.
 */
int command_error(const struct command *command, unsigned status);
