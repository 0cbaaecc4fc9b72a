/* A hub's desk: its command table, the socket that serves it, and its part in DPDK's telemetry. */
#pragma once

#include "core/command/server.h"
#include "net/admin/opcodes.h"
#include "net/hub/hub.h"

enum desk_resource {
    RESOURCE_EVENTS = 1,
    RESOURCE_CAPTURE,
};

struct desk {
    struct hub *hub;
    struct command_table table;
    struct server server;
    LIST_HEAD(, queue) queues; /* changes only while the hub is frozen */
    bool detached;             /* and so does this */
    atomic_uint queue_count;
    LIST_ENTRY(desk) entry; /* telemetry's */
};

/* desk.c */

/* It must close before the hub stops, since the socket's name goes with the hub's seat. */
int desk_open(struct hub *hub, struct desk **result);
void desk_close(struct desk *desk);

void desk_report(struct desk *desk, struct hub_report *report);

/* The other host that the in box names, by name or ISR. Otherwise NULL, and the cause is left. */
const struct station *desk_far_host(const struct desk *desk, struct command *command);

/* queues.c */

command_handler queue_open_events, queue_map_events, queue_open_capture, queue_read, queue_close;

/* Stops the hub from filling the queues. */
void queues_detach(struct desk *desk);

/* telemetry.c. The commands describe the newest desk in the process. */

void telemetry_add(struct desk *desk);
void telemetry_remove(struct desk *desk);
