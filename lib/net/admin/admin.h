/* A hub's desk: its command table, the socket that serves it, and its part in DPDK's telemetry. */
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
    LIST_HEAD(, admin_queue) queues; /* changes only while the hub is frozen */
    bool detached;                   /* and so does this */
    atomic_uint queue_count;
    LIST_ENTRY(admin_server) entry; /* telemetry's */
};

/* desk.c */

/* It must close before the hub stops, since the socket's name goes with the hub's seat. */
int admin_open(struct hub *hub, struct admin_server **result);
void admin_close(struct admin_server *admin);

void admin_report(struct admin_server *admin, struct hub_report *report);

/* The other host that the in box names, by name or ISR. Otherwise NULL, and the cause is left. */
const struct hub_config *admin_remote_host(const struct admin_server *admin,
                                           struct command *command);

/* queues.c */

command_handler queue_open_events, queue_map_events, queue_open_capture, queue_read, queue_close;

/* Stops the hub from filling the queues. */
void queues_detach(struct admin_server *admin);

/* telemetry.c. The commands describe the newest desk in the process. */

void telemetry_add(struct admin_server *admin);
void telemetry_remove(struct admin_server *admin);
