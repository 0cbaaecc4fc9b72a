/* Opening and closing a NIC, its worker thread, and changes to its settings. */
#include <unistd.h>

#include "core/base/error.h"
#include "ether/nic/internal.h"

/*
 * How long nic_end_change() waits for the peers. One that is stopped by a signal, or is far away,
 * learns of the change after we have gone on.
 */
#define ACK_TIMEOUT (200 * MILLISECOND)
#define ACK_POLL_INTERVAL (50 * MICROSECOND)

static_assert(+MACS_PEERS >= +POLLER_CHANNELS, "the switch knows a peer by its bell");

/* Locking the queues. Those beyond the configured counts cannot be in use, and are left alone. */

void nic_lock_queues(struct nic_core *core)
{
    struct nic *nic = core->nic;

    for (core->locked_rx = 0; core->locked_rx < nic->attributes.rx_queues; core->locked_rx++)
        biased_lock_acquire(&nic->rx[core->locked_rx].lock);
    for (core->locked_tx = 0; core->locked_tx < nic->tx_queues; core->locked_tx++)
        biased_lock_acquire(&nic->tx[core->locked_tx].lock);
}

void nic_unlock_queues(struct nic_core *core)
{
    struct nic *nic = core->nic;
    const struct nic_peer *cable = TAILQ_FIRST(&core->connected);
    bool was_up = core->up;

    core->up = nic->attributes.up && (core->plan.is_switch || (cable && cable->attributes.up));
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        tx_queue_refresh(&nic->tx[queue]);
    rx_queues_refresh(core);
    wakeups_refresh(core);
    while (core->locked_rx)
        biased_lock_release(&nic->rx[--core->locked_rx].lock);
    while (core->locked_tx)
        biased_lock_release(&nic->tx[--core->locked_tx].lock);
    if (core->up != was_up) {
        nic->counters.link_changes++;
        core->plan.link_changed(core->plan.owner, core->up);
    }
}

/* The worker thread. */

/* Connects to the other end of the cable, and keeps trying while there is no channel. */
static void service_cable(struct nic_core *core)
{
    if (now_ns() >= core->connect_at)
        peers_connect(core, core->plan.peer, NEVER);
    if (!endpoint_find(&core->endpoint, core->plan.peer, JOB_ID_IP))
        nic_wake_by(core, RTE_MAX(core->connect_at, now_ns() + NIC_RETRY_DELAY));
}

/* Looks for other switch ports, and ages the MAC table. Peers' own addresses never age out. */
static void service_switch(struct nic_core *core)
{
    const struct nic_peer *peer;

    discovery_service(core);
    if (now_ns() >= core->age_at) {
        core->age_at = now_ns() + core->plan.ageing / MACS_MAX_AGE;
        macs_tick(core->macs);
        TAILQ_FOREACH (peer, &core->connected, entry)
            attributes_learn_macs(core, peer);
    }
    nic_wake_by(core, core->age_at);
}

/*
 * Services the peers, which includes reporting the frames that we dropped for them. While drops
 * continue, misses_pending stays set and the worker runs by its timer, so the queues need not wake
 * it for each drop.
 */
static void service_peers_and_misses(struct nic_core *core)
{
    if (now_ns() >= core->misses_until)
        core->misses_pending = false;
    peers_service(core);
    if (now_ns() < core->misses_until) {
        core->misses_pending = true;
        nic_wake_by(core, core->misses_until);
    }
}

static struct worker_sleep nic_worker_turn(void *object, bool readable)
{
    struct nic_core *core = object;
    struct poller *poller = &core->endpoint.poller;

    pthread_mutex_lock(&core->lock);
    core->due = NEVER;
    if (readable)
        endpoint_service(&core->endpoint, 0);
    poller_answer_doorbell(poller);
    poller_arm(poller, WAKE_MESSAGES);
    wakeups_service(core);
    pools_service(core);
    service_peers_and_misses(core);
    if (core->plan.is_switch)
        service_switch(core);
    else
        service_cable(core);
    core->has_run = true;

    nic_wake_by(core, poller->look_again_at);
    const uint64_t due = atomic_load(&poller->doorbell->summary) ? 0 : core->due;

    pthread_mutex_unlock(&core->lock);
    return (struct worker_sleep){due, core->endpoint.events};
}

/* Changes of settings. */

/*
 * True once attributes have been exchanged with every peer, all their lanes are mapped, and no
 * connect request to this host is unanswered.
 */
static bool peers_are_in_sync(struct nic_core *core)
{
    const struct channel *channel;

    pthread_mutex_lock(&core->lock);
    bool in_sync = core->has_run;

    LIST_FOREACH (channel, &core->endpoint.channels, entry) {
        if (channel->state == CHANNEL_OPEN)
            in_sync &= attributes_are_in_sync((const struct nic_peer *)channel) &&
                       !lane_may_have_new(channel, &((const struct nic_peer *)channel)->lanes);
        else if (channel->state == CHANNEL_REQUEST_SENT)
            in_sync &= address_isr(channel->conn.to) != core->plan.folder->isr;
    }
    pthread_mutex_unlock(&core->lock);
    return in_sync;
}

void nic_begin_change(struct nic *nic)
{
    pthread_mutex_lock(&nic->core->lock);
    nic_lock_queues(nic->core);
}

void nic_end_change(struct nic *nic)
{
    struct nic_core *core = nic->core;
    bool has_changed = memcmp(&core->advertised, &nic->attributes, sizeof core->advertised) != 0;
    bool must_wait = has_changed && (core->advertised.up || nic->attributes.up);
    struct nic_peer *peer;

    core->advertised = nic->attributes;
    TAILQ_FOREACH (peer, &core->connected, entry)
        peer->needs_update |= has_changed;
    nic_unlock_queues(core);
    pthread_mutex_unlock(&core->lock);
    worker_wake(&core->worker);
    for (uint64_t end = now_ns() + ACK_TIMEOUT;
         must_wait && !peers_are_in_sync(core) && now_ns() < end;)
        usleep(ACK_POLL_INTERVAL / MICROSECOND);
}

/* Opening and closing. */

static void init_queues(struct nic *nic)
{
    for (unsigned number = 0; number < NIC_QUEUES; number++) {
        biased_lock_init(&nic->rx[number].lock);
        biased_lock_init(&nic->tx[number].lock);
        nic->rx[number].nic = nic->tx[number].nic = nic;
        nic->rx[number].wake_descriptor = -1;
        nic->tx[number].number = number;
    }
}

static int open_switch(struct nic_core *core)
{
    core->macs = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof *core->macs);
    if (!core->macs)
        return fail_no_memory();
    memset(core->macs, 0, sizeof *core->macs);
    return discovery_open(core);
}

int nic_open(struct nic *nic, const struct nic_plan *plan)
{
    struct nic_core *core = aligned_alloc(LINE_BYTES, sizeof *core);

    if (!core)
        return fail_no_memory();
    *core = (struct nic_core){.nic = nic,
                              .plan = *plan,
                              .connected = TAILQ_HEAD_INITIALIZER(core->connected),
                              .departed = TAILQ_HEAD_INITIALIZER(core->departed),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .advertised = nic->attributes,
                              .endpoint = {.ops = &peers_ops,
                                           .owner = core,
                                           .folder = plan->folder,
                                           .counters = &core->refused,
                                           .hub = plan->hub}};
    int error = endpoint_open(&core->endpoint, plan->number);

    if (error) {
        free(core);
        return error;
    }
    init_queues(nic);
    nic->core = core;
    if (plan->is_switch)
        error = open_switch(core);
    if (!error)
        error = worker_start(&core->worker, "shfi-nic", nic_worker_turn, core, false);
    if (error)
        nic_close(nic);
    return error;
}

void nic_disconnect(struct nic *nic)
{
    struct nic_core *core = nic->core;

    worker_stop(&core->worker);
    endpoint_release_slot(&core->endpoint);
    discovery_close(core);
    nic_lock_queues(core);
    nic->attributes.up = core->advertised.up = false;
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        nic->tx[queue].running = nic->rx[queue].running = false;
    nic_unlock_queues(core);
    for (struct channel *channel = LIST_FIRST(&core->endpoint.channels), *next; channel;
         channel = next) {
        struct nic_peer *peer = (struct nic_peer *)channel;

        next = LIST_NEXT(channel, entry);
        peer->needs_update = true;
        if (peer->is_connected)
            attributes_send(core, peer);
        endpoint_disconnect(&core->endpoint, channel, CONN_CLOSED);
    }
}

bool nic_is_disconnected(struct nic *nic)
{
    endpoint_service(&nic->core->endpoint, 0);
    return TAILQ_EMPTY(&nic->core->connected);
}

void nic_close(struct nic *nic)
{
    struct nic_core *core = nic->core;

    discovery_close(core);
    peers_drop_all(core);
    pools_free(core);
    endpoint_close(&core->endpoint);
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        sw_ring_free(&nic->tx[queue].sw_ring);
    free(core->macs);
    free(core);
    nic->core = NULL;
}
