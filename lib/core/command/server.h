/*
 * Serves a command table on the control socket of a hub's slot, from a worker thread that sleeps
 * when it is idle. Each client's commands run in order. A command that waits, or whose reply does
 * not fit in the socket, delays only its own client.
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
    int events; /* an epoll descriptor, for the listener and the clients */
    unsigned client_count;
    LIST_HEAD(, server_client) clients;
    _Atomic uint64_t refused_users; /* connections that folder_admits() refused */
    _Atomic uint64_t bad_commands;  /* those of an unknown format or opcode */
    struct worker worker;
    struct exit_hook exit_hook;
};

/*
 * Creates the socket and starts the thread. The server must start as zeros. The caller must hold
 * the slot until it has closed the server.
 */
int server_open(struct server *server, struct command_table *table, const struct folder *folder,
                unsigned slot);

/* Stops the thread, disconnects the clients and frees their resources. */
void server_close(struct server *server);

/* Makes the server retry the commands that returned COMMAND_LATER. Any thread may call it. */
static inline void server_wake(struct server *server)
{
    worker_wake(&server->worker);
}
