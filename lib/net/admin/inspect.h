/* Reading the state of a running hub into reports, from any thread. */
#pragma once

#include "net/admin/reports.h"
#include "net/hub/shard.h"

/* These lock and unlock every shard, which keeps all other threads out of the hub. */
void hub_freeze(struct hub *hub);
void hub_thaw(struct hub *hub);

/* Fills in the hub's report, but leaves 0 in the fields that only the admin server knows. */
void inspect_hub(struct hub *hub, struct hub_report *report);

/* Fills in a port's report. False if there is no such port. */
bool inspect_port(struct hub *hub, uint64_t index, struct port_report *report);

/*
 * Reports the first link at or after *cursor, and advances the cursor, which starts as 0. False if
 * there are no more links.
 */
bool inspect_next_link(struct hub *hub, uint64_t *cursor, struct link_report *report);

/* The cursor at which the links to that hub begin. Each shard may have one. */
static inline uint64_t link_cursor(uint32_t id)
{
    return (uint64_t)id * PORT_USERS_MAX;
}

/* Fills in a link's report. It needs the lock of the remote hub's shard. */
void inspect_link(const struct remote_hub *remote, struct link_report *report);

/* Describes an event in words, with the time. */
void inspect_event(const struct config *config, const struct hub_event *event,
                   struct event_report *report);

/* Nanoseconds since 1970. */
uint64_t wall_clock_ns(void);
