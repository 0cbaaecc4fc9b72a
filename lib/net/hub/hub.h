/*
 * A hub inside this process: relays, joined to the fabric's folder and to DPDK ports. Windows reach
 * it as they reach any local peer. Those in this process drive it from their own polls; when none
 * does, its threads take over, which is all that `shfi hub` is.
 */
#pragma once

#include "core/channel/endpoint.h"
#include "net/config/config.h"

struct hub;

/* Of one FIFO, so that none starves the rest. It is about a PORT_BURST of ordinary frames. */
enum {
    HUB_TURN_LINES = 464
};

enum hub_role {
    HUB_EMBEDDED,
    HUB_DAEMON, /* pins its threads, spins for longer, and starts DPDK's telemetry */
};

/*
 * Starts the hub of the folder's host, and takes the config, even if it fails. -EADDRINUSE if one
 * runs already. The folder may go once this returns.
 */
int hub_open(const struct folder *folder, struct config *config, enum hub_role role,
             struct hub **result);

/* Waits until the far hubs have all that was sent, and ends all use of the ports. */
void hub_stop(struct hub *hub);

/* The same, and frees it. */
void hub_close(struct hub *hub);

const struct config *hub_get_config(const struct hub *hub);
const struct folder *hub_folder(const struct hub *hub);

/* Where its windows find it. */
struct hub_slots hub_slots(const struct hub *hub);

/* Moves what can be moved, unless another thread is doing so. True if anything did. */
bool hub_poll(struct hub *hub);

/* The same, but it waits for any other thread. *has_backlog says if some packets could not leave.
 */
bool hub_push(struct hub *hub, bool *has_backlog);

/* Just after a poll: watches only the ports, for a microsecond or so. True if any frame came. */
bool hub_listen(struct hub *hub);

/* Says that the caller will not poll for a while. */
void hub_hand_over(struct hub *hub);

/* Waits up to `timeout` for the link to that hub to come up. Returns why it did not, if it did not.
 */
enum conn_status hub_reach(struct hub *hub, uint32_t id, uint64_t timeout);

/* Adds the hub's own counters. */
void hub_count(struct hub *hub, struct shfi_counters *counters);
