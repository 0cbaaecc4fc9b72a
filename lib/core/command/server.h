/*
 * Serves a command table on the socket beside a seat, from a thread that sleeps when idle. Each
 * client's commands run in order. One that waits, or whose reply does not fit in the socket, holds
 * up only that client.
 */
#pragma once

#include "core/base/process.h"
#include "core/base/worker.h"
#include "core/channel/folder.h"
#include "core/command/command.h"

struct server {
    struct command_table *table;
    const struct folder *folder;
    unsigned seat;
    int listener;
    int events;
    unsigned visitor_count;
    LIST_HEAD(, visitor) visitors;
    _Atomic uint64_t refused_users;
    _Atomic uint64_t bad_commands;
    struct standin standin;
    struct last_rite rite;
};

/* The server starts as zeros. The caller holds the seat, and keeps it until the server closes. */
int server_open(struct server *server, struct command_table *table, const struct folder *folder,
                unsigned seat);

/* Frees what its clients held. */
void server_close(struct server *server);

/* From any thread: has the commands that wait tried again. */
static inline void server_nudge(struct server *server)
{
    standin_nudge(&server->standin);
}
