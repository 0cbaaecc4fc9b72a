/* For the files that hold the handlers of the command table. */
#pragma once

#include "verbs/roce/engine.h"

#define ENGINE ((struct engine *)table->context)
#define IN(type) ((const type *)in_box(command))
#define ITS(type) ((struct type *)command->resource)
#define HANDLER(name) enum command_status name(struct command_table *table, struct command *command)

/* It was filled as bytes. */
static inline const void *in_box(const struct command *command)
{
    return command->in.box;
}

static inline enum command_status reply(struct command *command, const void *box, size_t bytes)
{
    command_append(command, box, bytes);
    return COMMAND_GOOD;
}

/* adapter.c */

command_handler adapter_query, adapter_list_qps, adapter_query_port, adapter_switch_port,
    adapter_set_port;

/* groups.c */

command_handler groups_attach, groups_read;

/* Takes a queue pair out of all that it has joined. */
void groups_forget(struct qp *qp);
