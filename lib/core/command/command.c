#include "core/command/command.h"

#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/base/error.h"

enum {
    LONGEST_WAIT_MS = COMMAND_TIMEOUT_MS - 1000
};

static int by_id(const void *one, const void *other)
{
    const struct resource *a = one, *b = other;

    return (a->id > b->id) - (a->id < b->id);
}

static struct resource *find_resource(const struct command_table *table, uint32_t id)
{
    struct resource *const *found = tfind(&(struct resource){.id = id}, &table->by_id, by_id);

    return found ? *found : NULL;
}

void *resource_of(const struct command_table *table, const struct command *command, unsigned kind,
                  uint32_t id)
{
    struct resource *resource = find_resource(table, id);

    return resource && resource->kind == kind &&
                   (!command->client || resource->owner == command->client)
               ? resource
               : NULL;
}

static enum command_status run_row(struct command_table *table, const struct command_row *row,
                                   struct command *command)
{
    const struct command_client *client = command->client;

    if (client && client->rights < row->rights)
        return command_refuse(command, COMMAND_WRONG_OWNER, "only %s may do that",
                              row->rights == FOR_PRIVILEGED ? "root, or the user who runs the hub,"
                                                            : "the device's own process");
    if (command->in.bytes < row->least_in_bytes)
        return command_refuse(command, COMMAND_BAD_PARAMETER, "the box needs at least %zu bytes",
                              row->least_in_bytes);
    if (row->resource_kind) {
        command->resource = find_resource(table, command->in_modifier);
        if (!command->resource || command->resource->kind != row->resource_kind)
            return COMMAND_BAD_RESOURCE;
        if (client && command->resource->owner != client)
            return COMMAND_WRONG_OWNER;
    }
    return row->handler(table, command);
}

void command_prepare(struct command *command, uint16_t opcode, const struct command_client *client)
{
    command->opcode = opcode;
    command->op_modifier = command->in_modifier = command->in.value = command->in.bytes = 0;
    command->client = client;
    command->resource = NULL;
    command->error = command->deadline = command->memo = 0;
}

static void call_table_hook(const struct command_table *table, void (*hook)(void *context))
{
    if (hook)
        hook(table->context);
}

enum command_status command_execute(struct command_table *table, struct command *command)
{
    const struct command_row *row = table->rows;

    command->out.value = command->out.bytes = 0;
    while (row < table->rows + table->row_count && row->opcode != command->opcode)
        row++;
    if (row == table->rows + table->row_count)
        return COMMAND_BAD_OPCODE;
    call_table_hook(table, table->begin);
    const enum command_status status = run_row(table, row, command);

    call_table_hook(table, table->end);
    return status;
}

enum command_status command_refuse(struct command *command, enum command_status status,
                                   const char *format, ...)
{
    char *text = (char *)command->out.box;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, COMMAND_BOX_BYTES, format, arguments);
    va_end(arguments);
    command->out.bytes = strlen(text);
    return status;
}

bool command_append(struct command *command, const void *data, size_t bytes)
{
    if (bytes > COMMAND_BOX_BYTES - command->out.bytes)
        return false;
    memcpy((uint8_t *)command->out.box + command->out.bytes, data, bytes);
    command->out.bytes += bytes;
    return true;
}

bool command_may_wait(struct command *command, uint64_t ms)
{
    uint64_t now = now_ns();

    if (!command->deadline)
        command->deadline = now + RTE_MIN(ms, (uint64_t)LONGEST_WAIT_MS) * MILLISECOND;
    command->again_at = command->deadline;
    return now < command->deadline;
}

enum command_status resource_add(struct command_table *table, struct command *command,
                                 struct resource *resource)
{
    while (!++table->last_id || find_resource(table, table->last_id))
        continue;
    resource->id = table->last_id;
    if (!tsearch(resource, &table->by_id, by_id)) {
        resource->release(table->context, resource);
        return command_refuse(command, COMMAND_INTERNAL_ERROR, "out of memory");
    }
    command->out.value = resource->id;
    command->resource = resource;
    resource->owner = command->client;
    LIST_INSERT_HEAD(&table->resources, resource, entry);
    return COMMAND_GOOD;
}

void resource_free(struct command_table *table, struct resource *resource)
{
    tdelete(resource, &table->by_id, by_id);
    LIST_REMOVE(resource, entry);
    resource->release(table->context, resource);
}

unsigned resource_count(const struct command_table *table, unsigned kind)
{
    const struct resource *resource;
    unsigned count = 0;

    LIST_FOREACH (resource, &table->resources, entry)
        count += resource->kind == kind;
    return count;
}

void command_forget_client(struct command_table *table, const struct command_client *client)
{
    call_table_hook(table, table->begin);
    for (struct resource *resource = LIST_FIRST(&table->resources), *next; resource;
         resource = next) {
        next = LIST_NEXT(resource, entry);
        if (resource->owner == client)
            resource_free(table, resource);
    }
    call_table_hook(table, table->end);
}

int command_error(const struct command *command, unsigned status)
{
    static const struct {
        int code;
        const char *name;
    } statuses[] = {
        [COMMAND_INTERNAL_ERROR] = {EIO, "internal error"},
        [COMMAND_BAD_OPCODE] = {EOPNOTSUPP, "bad opcode"},
        [COMMAND_BAD_PARAMETER] = {EINVAL, "bad parameter"},
        [COMMAND_BAD_STATE] = {ESHUTDOWN, "bad state"},
        [COMMAND_BAD_RESOURCE] = {EBADF, "bad resource"},
        [COMMAND_BUSY] = {EBUSY, "busy"},
        [COMMAND_OVER_LIMIT] = {ENOSPC, "over a limit"},
        [COMMAND_WRONG_OWNER] = {EACCES, "wrong owner"},
        [COMMAND_BAD_INDEX] = {ERANGE, "bad index"},
        [COMMAND_WRONG_QP_STATE] = {EINVAL, "wrong state of the queue pair"},
    };

    if (status == COMMAND_GOOD)
        return 0;
    if (status >= RTE_DIM(statuses) || !statuses[status].name)
        return fail(EIO, "command %#x: unknown status %#x", command->opcode, status);
    if (command->out.bytes)
        return fail(statuses[status].code, "%.*s", (int)command->out.bytes,
                    (const char *)command->out.box);
    return fail(statuses[status].code, "command %#x: %s", command->opcode, statuses[status].name);
}
