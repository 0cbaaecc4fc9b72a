/*
 * A hub that runs in this process. A hub carries channels between this host's windows and those of
 * other hosts. It joins the protocol (relay.h) to the fabric's folder on one side and to DPDK ports
 * on the other.
 *
 * Windows connect to the hub as they would to any peer on this host. Windows in the hub's own
 * process run it from their polls. When none does, its progress threads take over; the `shfi hub`
 * daemon is simply a hub that only those threads run.
 */
#pragma once

#include "core/channel/endpoint.h"
#include "net/config/config.h"

struct hub;

/*
 * The most lines that the hub takes from one FIFO in one turn, so that no FIFO starves the rest. It
 * is about a PORT_BURST of ordinary frames.
 */
enum {
    HUB_TURN_LINES = 464
};

enum hub_role {
    HUB_EMBEDDED, /* runs inside a program that uses it */
    HUB_DAEMON,   /* pins its threads, spins for longer, and starts DPDK's telemetry */
};

/*
 * Starts the hub of the folder's host. It takes ownership of the config, even if it fails. Returns
 * -EADDRINUSE if a hub runs already. The caller may close the folder once this returns.
 */
int hub_open(const struct folder *folder, struct config *config, enum hub_role role,
             struct hub **result);

/* Waits until the remote hubs have all that was sent, and ends all use of the ports. */
void hub_stop(struct hub *hub);

/* Does hub_stop(), and frees the hub. */
void hub_close(struct hub *hub);

/* The config that the hub was opened with. */
const struct config *hub_get_config(const struct hub *hub);

/* The hub's own handle on the fabric's folder. */
const struct folder *hub_folder(const struct hub *hub);

/* The slots in the fabric's folder at which windows find the hub. */
struct hub_slots hub_slots(const struct hub *hub);

/*
 * Moves packets in both directions and runs the timers, skipping any shard that another thread is
 * running. True if anything moved.
 */
bool hub_poll(struct hub *hub);

/*
 * Like hub_poll(), but waits for other threads instead of skipping their shards. Sets *has_backlog
 * if some packets could not be sent yet.
 */
bool hub_push(struct hub *hub, bool *has_backlog);

/*
 * For use just after hub_poll(): polls only the ports, for a microsecond or so. True if any frame
 * came. It does nothing if the hub has several shards.
 */
bool hub_poll_ports(struct hub *hub);

/* Says that the caller will not poll for a while, so the progress threads should take over. */
void hub_hand_over(struct hub *hub);

/*
 * Connects the link to the hub `id`, and waits up to `timeout` nanoseconds for it to come up.
 * Returns CONN_OK, or the reason why it did not.
 */
enum conn_status hub_reach(struct hub *hub, uint32_t id, uint64_t timeout);

/* Adds the hub's counters of frames and handshakes to *counters. */
void hub_count(struct hub *hub, struct shfi_counters *counters);
