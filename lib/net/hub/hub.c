#include "net/hub/hub.h"

#include <errno.h>
#include <unistd.h>

#include "core/base/backoff.h"
#include "core/base/error.h"
#include "net/hub/shard.h"
#include "net/port/eal.h"

#define LONGEST_DRAIN (30 * SECOND)

enum {
    REACH_NAP_US = 200
};

/* Loops over a hub's shards, in a variable called `shard`. */
#define FOR_EACH_SHARD(hub)                                                                        \
    for (struct shard *shard = (hub)->shards; shard < (hub)->shards + (hub)->shard_count; shard++)

static bool try_lock_shard(struct shard *shard)
{
    return likely(!atomic_load_explicit(&shard->lock_waiters, memory_order_relaxed)) &&
           pthread_mutex_trylock(&shard->lock) == 0;
}

bool hub_poll(struct hub *hub)
{
    bool moved = false;

    FOR_EACH_SHARD (hub) {
        progress_count_poll(&shard->polls);
        if (try_lock_shard(shard)) {
            moved |= shard_run(shard);
            shard_unlock(shard);
        }
    }
    return moved;
}

bool hub_push(struct hub *hub, bool *has_backlog)
{
    bool moved = false;

    *has_backlog = false;
    FOR_EACH_SHARD (hub) {
        progress_count_poll(&shard->polls);
        if (!try_lock_shard(shard))
            shard_lock(shard);
        moved |= shard_run(shard);
        *has_backlog |= shard->has_backlog;
        shard_unlock(shard);
    }
    return moved;
}

bool hub_poll_ports(struct hub *hub)
{
    if (hub->shard_count > 1 || !try_lock_shard(hub->shards))
        return false;
    bool received = shard_poll_ports(hub->shards);

    shard_unlock(hub->shards);
    return received;
}

void hub_hand_over(struct hub *hub)
{
    FOR_EACH_SHARD (hub)
        progress_hand_over(&shard->progress);
}

enum conn_status hub_reach(struct hub *hub, uint32_t id, uint64_t timeout)
{
    struct shard *shard = &hub->shards[hub_isr(id) % hub->shard_count];
    enum conn_status status = CONN_NO_ROOM;

    shard_lock(shard);
    shard_read_clock(shard);
    struct remote_hub *remote = relay_remote_hub(&shard->relay, id);
    const uint64_t deadline = shard->relay.now + timeout;

    if (remote) {
        const struct link *link = &remote->link;

        relay_connect_or_ping(remote);
        while (shard_run(shard),
               link->state != LINK_UP && link->state != LINK_DOWN && shard->relay.now < deadline) {
            shard_unlock(shard);
            usleep(REACH_NAP_US);
            shard_lock(shard);
        }
        status = link->state == LINK_UP        ? CONN_OK
                 : link->state == LINK_DOWN    ? remote->last_loss
                 : link->state == LINK_PROVING ? CONN_SMALL_MTU
                                               : CONN_UNREACHABLE;
    }
    shard_unlock(shard);
    return status;
}

void hub_count(struct hub *hub, struct shfi_counters *counters)
{
    FOR_EACH_SHARD (hub) {
        shard_lock(shard);
        counters->frames_sent += shard->counters.frames_sent;
        counters->frames_received += shard->counters.frames_received;
        counters->frames_resent += shard->counters.frames_resent;
        counters->frames_forwarded += shard->counters.frames_forwarded;
        counters->frames_damaged += shard->counters.frames_damaged;
        counters->frames_stray += shard->counters.frames_stray;
        counters->frames_dropped += shard->counters.frames_dropped + shard->faults.dropped;
        counters->wrong_keys += shard->counters.wrong_keys;
        counters->old_handshakes += shard->counters.old_handshakes;
        shard_unlock(shard);
    }
}

const struct config *hub_get_config(const struct hub *hub)
{
    return hub->config;
}

const struct folder *hub_folder(const struct hub *hub)
{
    return &hub->folder;
}

struct hub_slots hub_slots(const struct hub *hub)
{
    return (struct hub_slots){hub->shards->endpoint.slot.number, hub->shard_count,
                              hub->config->id % WINDOWS_PER_ISR, hub->config->dead_after};
}

/* Starting and stopping. */

/* Runs each shard once. True if nothing moved and nothing is left to send. */
static bool run_towards_idle(struct hub *hub, bool *moved)
{
    bool idle = true;

    *moved = false;
    FOR_EACH_SHARD (hub) {
        shard_lock(shard);
        atomic_store(&shard->progress.sockets_due, true);
        *moved |= shard_run(shard);
        idle &= shard->stopped || relay_is_idle(&shard->relay);
        shard_unlock(shard);
    }
    return idle && !*moved;
}

/*
 * Runs the hub until the remote hubs have all that was sent, for at most LONGEST_DRAIN. A daemon
 * counts all time towards that limit, since it has been told to stop. An embedded hub counts only
 * time in which frames move: it waits for a silent link until the link times out, but not for ever
 * for other processes that use the hub and never stop sending.
 */
static void drain_hub(struct hub *hub)
{
    struct backoff backoff = {0};
    uint8_t crowded = 0;
    bool moved;

    for (uint64_t spent = 0, before = now_ns();
         spent < LONGEST_DRAIN && !run_towards_idle(hub, &moved);) {
        hub->drain_rounds++;
        if (moved)
            backoff = (struct backoff){0};
        else if (backoff_is_over(&backoff, &crowded))
            usleep(MILLISECOND / MICROSECOND);
        const uint64_t now = now_ns();

        spent += moved || hub->role == HUB_DAEMON ? now - before : 0;
        before = now;
    }
}

void hub_stop(struct hub *hub)
{
    drain_hub(hub);
    FOR_EACH_SHARD (hub) {
        shard_lock(shard);
        if (!shard->stopped) {
            relay_close(&shard->relay);
            ports_flush(shard->ports);
            endpoint_release_slot(&shard->endpoint);
        }
        shard->stopped = true;
        shard_unlock(shard);
    }
}

/*
 * exit() may come from a signal handler that has interrupted this thread inside the hub, or inside
 * malloc(), so the hub's own thread does the work. If that gets stuck behind a lock which this
 * thread holds, the process ends as if it had been killed.
 */
static void stop_at_exit(void *object)
{
    struct hub *hub = object;

    atomic_store(&hub->exiting, true);
    progress_interrupt(&hub->shards->progress);
    for (unsigned naps = 0, rounds = 0;
         !hub->shards[hub->shard_count - 1].stopped && naps < EXIT_STUCK_MS; naps++) {
        usleep(MILLISECOND / MICROSECOND);
        if (rounds != hub->drain_rounds)
            naps = 0;
        rounds = hub->drain_rounds;
    }
}

static void stop_at_cleanup(void *hub)
{
    hub_stop(hub);
}

static void destroy_hub(struct hub *hub)
{
    FOR_EACH_SHARD (hub)
        progress_stop(&shard->progress);
    FOR_EACH_SHARD (hub) {
        if (shard->ports)
            relay_close(&shard->relay);
        endpoint_close(&shard->endpoint);
    }
    ports_close(&hub->ports);
    folder_close(&hub->folder);
    config_free(hub->config);
    free(hub);
}

static int start_hub(struct hub *hub, const struct folder *folder)
{
    struct config *config = hub->config;
    int error = folder_open(&hub->folder, folder->path, folder->fabric, folder->isr);

    while (!error && hub->shard_count < config->ports.users) {
        error =
            shard_open(&hub->shards[hub->shard_count], hub,
                       config->launched ? ENDPOINT_ANY_HUB : (int)(FOLDER_HUB + hub->shard_count));
        hub->shard_count += !error;
    }
    if (error == -EADDRINUSE)
        return fail(EADDRINUSE, "a hub for ISR %u of fabric '%s' runs already", folder->isr,
                    folder->fabric);
    if (!error)
        error = config_read_key(config);
    config->ports.telemetry = hub->role == HUB_DAEMON;
    if (!error)
        error = ports_open(&hub->ports, &config->ports);
    FOR_EACH_SHARD (hub)
        error = error ? error : shard_start(shard);
    return error;
}

int hub_open(const struct folder *folder, struct config *config, enum hub_role role,
             struct hub **result)
{
    struct hub *hub = calloc(1, sizeof *hub + config->ports.users * sizeof(struct shard));

    if (!hub) {
        config_free(config);
        return fail_no_memory();
    }
    hub->config = config;
    hub->role = role;
    eal_hold();
    int error = start_hub(hub, folder);

    if (error)
        destroy_hub(hub);
    else
        ports_stop_at_cleanup(&hub->ports, stop_at_cleanup, hub);
    eal_release();
    if (error)
        return error;
    exit_hook_add(&hub->exit_hook, stop_at_exit, hub);
    *result = hub;
    return 0;
}

void hub_close(struct hub *hub)
{
    exit_hook_remove(&hub->exit_hook);
    hub_stop(hub);
    destroy_hub(hub);
}
