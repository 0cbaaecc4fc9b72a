/*
 * A table of commands in the style of mlx4's mailbox. It does no I/O.
 *
 * A handler is a plain function, which the process that holds the table may call directly. A
 * client's call is wrapped by command_execute(), which first checks its rights, its box, and that
 * the resource it names is its own.
 */
#pragma once

#include <sys/queue.h>

#include "core/base/machine.h"

enum {
    COMMAND_BOX_BYTES = 4096,
    COMMAND_TIMEOUT_MS = 10000,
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

/* What goes in, or comes out. */
struct command_data {
    uint64_t value;
    size_t bytes;
    uint64_t box[COMMAND_BOX_BYTES / sizeof(uint64_t)];
};

/* Each may do all that those before it may. */
enum command_rights {
    FOR_ANYONE,
    FOR_PRIVILEGED, /* root, or the user who runs the table's process */
    FOR_OWN_PROCESS,
};

struct command_client {
    enum command_rights rights;
};

/* Something that a client holds. It is the first member of the handlers' own struct. */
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
    struct resource *resource;           /* that in_modifier names, or that it made */
    int error; /* for a native caller: the negative errno behind a refusal, if there is one */
    uint64_t deadline; /* 0 until command_may_wait() */
    uint64_t again_at; /* with COMMAND_LATER: at the latest */
    uint64_t memo;     /* kept from one call to the next */
};

struct command_table;

typedef enum command_status command_handler(struct command_table *table, struct command *command);

struct command_row {
    uint16_t opcode;
    enum command_rights rights;
    unsigned resource_kind; /* that in_modifier must name, or 0 */
    size_t least_in_bytes;
    command_handler *handler;
};

/* It starts as zeros, but for the first three. One thread at a time may use it, which `begin` may
 * see to. */
struct command_table {
    const struct command_row *rows;
    size_t row_count;
    void *context;
    void (*begin)(void *context); /* optional: these two bracket each use */
    void (*end)(void *context);
    uint32_t last_id;
    void *by_id; /* a tsearch() tree */
    LIST_HEAD(, resource) resources;
};

/* Clears all but the boxes' contents. */
void command_prepare(struct command *command, uint16_t opcode, const struct command_client *client);

enum command_status command_execute(struct command_table *table, struct command *command);

/* Leaves the cause as text in the out box, and returns the status. */
enum command_status command_refuse(struct command *command, enum command_status status,
                                   const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Adds to the out box. False if there is no room. */
bool command_append(struct command *command, const void *data, size_t bytes);

/* True until `ms` have passed since the first call, or the client is about to give up. */
bool command_may_wait(struct command *command, uint64_t ms);

/* Gives the resource to the command's client, and its id as the out value; or releases it. */
enum command_status resource_add(struct command_table *table, struct command *command,
                                 struct resource *resource);

/* The client's own of that kind and id, or NULL. */
void *resource_of(const struct command_table *table, const struct command *command, unsigned kind,
                  uint32_t id);
void resource_free(struct command_table *table, struct resource *resource);
unsigned resource_count(const struct command_table *table, unsigned kind);

/* Frees all that the client held, newest first. */
void command_forget_client(struct command_table *table, const struct command_client *client);

/* 0, or a negative errno with the refusal's cause as its message. */
int command_error(const struct command *command, unsigned status);
