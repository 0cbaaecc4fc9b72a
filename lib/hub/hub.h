/*
 * A hub inside this process: the relay, joined to the fabric's folder and to DPDK ports. Windows
 * reach it as they reach any local peer. Those in this process drive it from their own polls; when
 * none does, its thread takes over.
 */
#pragma once

#include "channel/folder.h"
#include "hub/config.h"

struct hub;

/*
 * The hub for this host of this fabric, shared by the process. Leaves *result NULL if another
 * process runs it. The folder and the config may go once this returns.
 */
int hub_acquire(const struct folder *folder, const struct config *config, struct hub **result);

/* The last release waits until the far hubs have all that was sent. */
void hub_release(struct hub *hub);

/* Moves what can be moved, unless another thread is doing so. True if anything did. */
bool hub_poll(struct hub *hub);

/* Just after a poll: watches only the ports, for a microsecond or so. True if any frame came. */
bool hub_listen(struct hub *hub);

/* Says that the caller will not poll for a while. */
void hub_hand_over(struct hub *hub);

/* If the caller is the last user, ends all use of the ports but leaves them open. */
void hub_stop(struct hub *hub);

/* Fills in the frames_ counters. */
void hub_count(struct hub *hub, struct shfi_counters *counters);
