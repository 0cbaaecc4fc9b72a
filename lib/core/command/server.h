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
    unsigned slot;
    int listener;
    int events;
    unsigned client_count;
    LIST_HEAD(, server_client) clients;
    _Atomic uint64_t refused_users;
    _Atomic uint64_t bad_commands;
    struct worker worker;
    struct exit_hook exit_hook;
};

/* The server starts as zeros. The caller holds the seat, and keeps it until the server closes. */
int server_open(struct server *server, struct command_table *table, const struct folder *folder,
                unsigned slot);

/* Frees what its clients held. */
void server_close(struct server *server);

/* From any thread: has the commands that wait tried again. */
static inline void server_wake(struct server *server)
{
    worker_wake(&server->worker);
}
