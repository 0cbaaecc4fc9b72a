/* Looking into a running hub, from any thread. */
#pragma once

#include "net/admin/reports.h"
#include "net/hub/shard.h"

/* Keeps every thread out of the hub. */
void hub_freeze(struct hub *hub);
void hub_thaw(struct hub *hub);

/* Leaves 0 in what only the hub's socket knows. */
void inspect_hub(struct hub *hub, struct hub_report *report);

/* False if there is no such port. */
bool inspect_port(struct hub *hub, uint64_t index, struct port_report *report);

/* The first link at or after *cursor, which starts as 0 and is moved on. False if there is none. */
bool inspect_next_link(struct hub *hub, uint64_t *cursor, struct link_report *report);

/* Where the links to that hub begin. */
static inline uint64_t link_cursor(uint32_t id)
{
    return (uint64_t)id * PORT_USERS_MAX;
}

/* Needs the lock of the neighbour's shard. */
void inspect_link(const struct remote_hub *remote, struct link_report *report);

void inspect_event(const struct config *config, const struct hub_event *event,
                   struct event_report *report);

uint64_t wall_clock_ns(void);
