/* A hub's insides. It has a shard for each lcore, with whole links; on the wire, each is a hub. */
#pragma once

#include "core/base/process.h"
#include "core/progress/progress.h"
#include "net/hub/hub.h"
#include "net/hub/relay.h"

struct shard {
    pthread_mutex_t lock;     /* guards all below but the atomics */
    atomic_uint polls;        /* by anyone but the shard's thread */
    atomic_uint lock_waiters; /* who wait for the lock, and to whom a busy thread must give way */
    atomic_bool stopped;
    bool has_backlog; /* the last run left packets in some FIFO */
    bool faulty;
    uint64_t maintain_ports_at;
    struct running_clock clock; /* the relay's */
    struct hub *hub;
    struct port_user *ports;
    struct shfi_counters counters;
    struct endpoint endpoint;
    struct relay relay;
    struct faults faults;
    struct progress progress;
};

typedef void hub_watcher(void *context, const struct hub_event *event);

struct hub {
    struct config *config;
    enum hub_role role;
    hub_watcher *watcher; /* changes only while every shard is locked */
    void *watcher_context;
    struct exit_hook exit_hook;
    atomic_bool exiting;      /* asks the first shard's thread to stop the hub */
    atomic_uint drain_rounds; /* shows that it is doing so */
    struct folder folder;
    struct ports ports;
    unsigned shard_count;
    struct shard shards[];
};

/* Takes the seat. The shard starts as zeros. */
int shard_open(struct shard *shard, struct hub *hub, int slot);

/* Once the ports are open. */
int shard_start(struct shard *shard);

/* For anyone who cannot just try again later. */
void shard_lock(struct shard *shard);
void shard_unlock(struct shard *shard);

/* These need the lock. */
void shard_read_clock(struct shard *shard);
bool shard_run(struct shard *shard);
bool shard_poll_ports(struct shard *shard);
