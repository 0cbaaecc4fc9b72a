/*
 * A hub's internal state. A hub has one shard for each of its lcores. Each link belongs to one
 * shard, and to other hosts each shard looks like a hub of its own, with its own id.
 */
#pragma once

#include "core/base/process.h"
#include "core/progress/progress.h"
#include "net/hub/hub.h"
#include "net/hub/relay.h"

struct shard {
    pthread_mutex_t lock;     /* guards every field below, except the atomics */
    atomic_uint polls;        /* counts the polls by threads other than the progress thread */
    atomic_uint lock_waiters; /* threads that wait for the lock; a busy thread gives way to them */
    atomic_bool stopped;
    bool has_backlog; /* the last run left packets in some FIFO */
    bool faulty;      /* fault injection is on */
    uint64_t maintain_ports_at;
    struct running_clock clock; /* the relay's time, which leaves out long pauses of this process */
    struct hub *hub;
    struct port_user *ports;
    struct shfi_counters counters;
    struct endpoint endpoint; /* where this host's windows connect */
    struct relay relay;
    struct faults faults;
    struct progress progress;
};

/* Receives the hub's events. It is called with a shard's lock held. */
typedef void hub_watcher(void *context, const struct hub_event *event);

struct hub {
    struct config *config;
    enum hub_role role;
    hub_watcher *watcher; /* changes only while every shard is locked */
    void *watcher_context;
    struct exit_hook exit_hook;
    atomic_bool exiting;      /* asks the first shard's thread to stop the hub */
    atomic_uint drain_rounds; /* advances while the hub drains, to show that it is not stuck */
    struct folder folder;
    struct ports ports;
    unsigned shard_count;
    struct shard shards[];
};

/* Claims a slot in the fabric's folder for a shard, which must be all zeros. */
int shard_open(struct shard *shard, struct hub *hub, int slot);

/* Sets up the shard's relay and starts its progress thread. The hub's ports must be open. */
int shard_start(struct shard *shard);

/*
 * Waits for the lock, ahead of threads that only poll. It is for callers that cannot simply try
 * again later.
 */
void shard_lock(struct shard *shard);
void shard_unlock(struct shard *shard);

/* Brings the time of the shard's relay and ports up to date. It needs the lock. */
void shard_read_clock(struct shard *shard);

/* Does one round of all the shard's work. True if anything moved. It needs the lock. */
bool shard_run(struct shard *shard);

/* Polls only the ports, briefly, until a frame comes. True if one did. It needs the lock. */
bool shard_poll_ports(struct shard *shard);
