/*
 * Taking over an embedded hub when the process that runs it ends.
 *
 * An embedded hub has a standby socket, on which it listens but never accepts. Each other process
 * that uses the hub has a thread which connects to it, and so wakes when that socket closes. Those
 * threads then race for the hub's seat, and the winner starts a new hub. A daemon has no such
 * socket, and a process that has seen one never takes over: whoever stops a daemon may be about to
 * start it again.
 */
#pragma once

#include "net/context/context.h"

/* Starts to stand by for the site's hub. The sites of a process share one standby. */
int standby_join(const struct folder *folder, const char *config_path, const char *host,
                 struct standby **result);

/* Takes NULL too. The last to leave also closes the hub, if it was taken over. */
void standby_leave(struct standby *standby);
