/* For the files that hold the handlers of the command table. */
#pragma once

#include "verbs/roce/engine.h"

/* For use in a HANDLER: its engine, its input box, and the resource that its command names. */
#define ENGINE ((struct engine *)table->context)
#define IN(type) ((const type *)in_box(command))
#define RESOURCE_AS(type) ((struct type *)command->resource)
#define HANDLER(name) enum command_status name(struct command_table *table, struct command *command)

/* The input box, untyped, since it was filled as bytes and IN() casts it. */
static inline const void *in_box(const struct command *command)
{
    return command->in.box;
}

/* Appends to the command's output box, and returns success. */
static inline enum command_status reply_with(struct command *command, const void *box, size_t bytes)
{
    command_append(command, box, bytes);
    return COMMAND_GOOD;
}

/* adapter.c */

command_handler adapter_query, adapter_list_qps, adapter_query_port, adapter_switch_port,
    adapter_set_port;

/* groups.c */

command_handler groups_attach, groups_read;

/* Detaches a queue pair from all of its multicast groups. */
void groups_forget(struct qp *qp);
