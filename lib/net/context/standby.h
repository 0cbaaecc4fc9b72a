/*
 * Taking over an embedded hub when the process that runs it ends.
 *
 * An embedded hub has a standby socket, on which it listens but never accepts. Each other process
 * that uses the hub has a worker thread which connects to that socket, and so wakes when it closes.
 * Those threads then race for the hub's slot, and the winner starts a new hub. A daemon has no such
 * socket, and a process that has seen a daemon never takes over: whoever stops a daemon may be
 * about to start it again.
 */
#pragma once

#include "net/context/context.h"

/* Starts to stand by for the hub of the folder's host. A process's contexts share one standby. */
int standby_join(const struct folder *folder, const char *config_path, const char *host,
                 struct standby **result);

/* Drops a reference, if `standby` is not NULL. The last one closes a hub that was taken over. */
void standby_leave(struct standby *standby);

/* True if the hub that runs on the folder's host is a daemon. */
bool standby_sees_daemon(const struct folder *folder);
