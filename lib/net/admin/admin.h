/*
 * A hub's admin server: its command table, the socket that serves it, and its commands for DPDK's
 * telemetry.
 */
#pragma once

#include "core/command/server.h"
#include "net/admin/opcodes.h"
#include "net/hub/hub.h"

enum admin_resource {
    RESOURCE_EVENTS = 1,
    RESOURCE_CAPTURE,
};

struct admin_server {
    struct hub *hub;
    struct command_table table;
    struct server server;
    LIST_HEAD(, admin_queue) queues; /* changes only while the hub is frozen: see hub_freeze() */
    bool detached; /* the hub fills no more queues; changes only while frozen too */
    atomic_uint queue_count;
    LIST_ENTRY(admin_server) entry; /* in telemetry.c's list of servers */
};

/* admin.c */

/* Starts to serve a hub's commands on its control socket. */
int admin_open(struct hub *hub, struct admin_server **result);

/*
 * Stops and frees the server, which may be NULL. Call it before the hub stops, since the socket's
 * name belongs to the hub's slot.
 */
void admin_close(struct admin_server *admin);

/* Fills in the hub's report, with the server's own counters. */
void admin_report(struct admin_server *admin, struct hub_report *report);

/*
 * Returns the other host that the command's input box names, by name or by ISR. Otherwise it
 * returns NULL, and leaves the reason in the command.
 */
const struct hub_config *admin_remote_host(const struct admin_server *admin,
                                           struct command *command);

/* queues.c */

/* The handlers of the commands for event queues and capture queues. */
command_handler queue_open_events, queue_map_events, queue_open_capture, queue_read, queue_close;

/* Stops the hub from filling the queues. */
void queues_detach(struct admin_server *admin);

/* telemetry.c */

/* Adds a server to DPDK's telemetry, whose commands describe the newest server in the process. */
void telemetry_add(struct admin_server *admin);

/* Removes it again, and waits for any telemetry command that is using it. */
void telemetry_remove(struct admin_server *admin);
