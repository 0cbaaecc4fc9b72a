#include "hub/hub.h"

#include <errno.h>
#include <sched.h>

#include "base/error.h"
#include "hub/shard.h"

#define LONGEST_DRAIN (30 * SECOND)

/* Declares `shard`. */
#define FOR_EACH_SHARD(hub)                                                                        \
    for (struct shard *shard = (hub)->shards; shard < (hub)->shards + (hub)->shard_count; shard++)

static bool try_lock(struct shard *shard)
{
    return likely(!atomic_load_explicit(&shard->visitors, memory_order_relaxed)) &&
           pthread_mutex_trylock(&shard->lock) == 0;
}

bool hub_poll(struct hub *hub)
{
    bool moved = false;

    FOR_EACH_SHARD (hub) {
        /* Racing increments may merge, which is fine: the thread only asks whether it has changed.
         */
        atomic_store_explicit(&shard->polls,
                              atomic_load_explicit(&shard->polls, memory_order_relaxed) + 1,
                              memory_order_relaxed);
        if (try_lock(shard)) {
            moved |= shard_run(shard);
            shard_unlock(shard);
        }
    }
    return moved;
}

bool hub_listen(struct hub *hub)
{
    if (hub->shard_count > 1 || !try_lock(hub->shards))
        return false;
    bool heard = shard_listen(hub->shards);

    shard_unlock(hub->shards);
    return heard;
}

void hub_hand_over(struct hub *hub)
{
    FOR_EACH_SHARD (hub) {
        atomic_store(&shard->handed_over, true);
        standin_nudge(&shard->standin);
    }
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

const struct config *hub_config(const struct hub *hub)
{
    return hub->config;
}

const struct folder *hub_folder(const struct hub *hub)
{
    return &hub->folder;
}

struct hub_seats hub_seats(const struct hub *hub)
{
    return (struct hub_seats){hub->shards->endpoint.seat.number, hub->shard_count,
                              hub->config->id % WINDOWS_PER_ISR};
}

/* Starting and stopping. */

static bool run_towards_idle(struct hub *hub)
{
    bool idle = true;

    FOR_EACH_SHARD (hub) {
        shard_lock(shard);
        atomic_store(&shard->sockets_due, true);
        idle &= shard->stopped || (!shard_run(shard) && relay_is_idle(&shard->relay));
        shard_unlock(shard);
    }
    return idle;
}

/* A dead link gives up by itself; the deadline is for other processes that never stop sending. */
void hub_stop(struct hub *hub)
{
    for (uint64_t deadline = now_ns() + LONGEST_DRAIN;
         !run_towards_idle(hub) && now_ns() < deadline;)
        sched_yield();
    FOR_EACH_SHARD (hub) {
        shard_lock(shard);
        if (!shard->stopped) {
            relay_close(&shard->relay);
            ports_flush(shard->ports);
            endpoint_vacate(&shard->endpoint);
        }
        shard->stopped = true;
        shard_unlock(shard);
    }
}

static void stop_at_exit(void *hub)
{
    hub_stop(hub);
}

static void destroy(struct hub *hub)
{
    FOR_EACH_SHARD (hub)
        standin_stop(&shard->standin);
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

static int start(struct hub *hub, const struct folder *folder)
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
    int error = start(hub, folder);

    if (error) {
        destroy(hub);
        return error;
    }
    last_rite_add(&hub->rite, stop_at_exit, hub);
    *result = hub;
    return 0;
}

void hub_close(struct hub *hub)
{
    last_rite_remove(&hub->rite);
    hub_stop(hub);
    destroy(hub);
}
