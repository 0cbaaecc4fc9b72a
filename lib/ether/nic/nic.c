/* A NIC's life, its thread, and changes to its settings. */
#include <unistd.h>

#include "core/base/error.h"
#include "ether/nic/internal.h"

/* A peer that is stopped by a signal, or far away, hears of a change after we have gone on. */
#define LONGEST_SETTLING (200 * MILLISECOND)
#define SETTLING_STEP (50 * MICROSECOND)

static_assert(+MACS_PEERS >= +POLLER_CHANNELS, "the switch knows a peer by its bell");

/* Holding the queues. Those past the counts cannot be in use. */

void queues_hold(struct nic_core *core)
{
    struct nic *nic = core->nic;

    for (core->held_rx = 0; core->held_rx < nic->attributes.rx_queues; core->held_rx++)
        biased_lock_acquire(&nic->rx[core->held_rx].lock);
    for (core->held_tx = 0; core->held_tx < nic->tx_queues; core->held_tx++)
        biased_lock_acquire(&nic->tx[core->held_tx].lock);
}

void queues_release(struct nic_core *core)
{
    struct nic *nic = core->nic;
    const struct peer *cable = TAILQ_FIRST(&core->members);
    bool was_up = core->up;

    core->up = nic->attributes.up && (core->plan.is_switch || (cable && cable->attributes.up));
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        tx_queue_refresh(&nic->tx[queue]);
    rx_queues_refresh(core);
    wakeups_refresh(core);
    while (core->held_rx)
        biased_lock_release(&nic->rx[--core->held_rx].lock);
    while (core->held_tx)
        biased_lock_release(&nic->tx[--core->held_tx].lock);
    if (core->up != was_up) {
        nic->counters.link_changes++;
        core->plan.link_changed(core->plan.owner, core->up);
    }
}

/* The thread. */

static void tend_cable(struct nic_core *core)
{
    if (now_ns() >= core->call_at)
        peers_call(core, core->plan.peer, NEVER);
    if (!endpoint_find(&core->endpoint, core->plan.peer, JOB_ID_IP))
        nic_wake_by(core, RTE_MAX(core->call_at, now_ns() + NIC_TRY_AGAIN));
}

static void tend_switch(struct nic_core *core)
{
    const struct peer *peer;

    roll_tend(core);
    if (now_ns() >= core->age_at) {
        core->age_at = now_ns() + core->plan.ageing / MACS_TICKS_OF_LIFE;
        macs_tick(core->macs);
        TAILQ_FOREACH (peer, &core->members, entry)
            profile_teach_addresses(core, peer);
    }
    nic_wake_by(core, core->age_at);
}

/* While misses go on, the flag stays set and the thread looks by the clock. */
static void tend_peers(struct nic_core *core)
{
    if (now_ns() >= core->misses_until)
        core->misses_to_tell = false;
    peers_tend(core);
    if (now_ns() < core->misses_until) {
        core->misses_to_tell = true;
        nic_wake_by(core, core->misses_until);
    }
}

static struct worker_sleep take_turn(void *object, bool readable)
{
    struct nic_core *core = object;
    struct poller *poller = &core->endpoint.poller;

    pthread_mutex_lock(&core->lock);
    core->due = NEVER;
    if (readable)
        endpoint_service(&core->endpoint, 0);
    poller_answer_doorbell(poller);
    poller_arm(poller, WAKE_MESSAGES);
    wakeups_tend(core);
    pools_tend(core);
    tend_peers(core);
    if (core->plan.is_switch)
        tend_switch(core);
    else
        tend_cable(core);
    core->has_begun = true;

    nic_wake_by(core, poller->look_again_at);
    const uint64_t due = atomic_load(&poller->doorbell->summary) ? 0 : core->due;

    pthread_mutex_unlock(&core->lock);
    return (struct worker_sleep){due, core->endpoint.events};
}

/* Changes. */

static bool is_settled(struct nic_core *core)
{
    const struct channel *channel;

    pthread_mutex_lock(&core->lock);
    bool settled = core->has_begun;

    LIST_FOREACH (channel, &core->endpoint.channels, entry) {
        if (channel->state == CHANNEL_OPEN)
            settled &= profile_is_settled((const struct peer *)channel) &&
                       !lane_has_news(channel, &((const struct peer *)channel)->lanes);
        else if (channel->state == CHANNEL_REQUEST_SENT)
            settled &= address_isr(channel->conn.to) != core->plan.folder->isr;
    }
    pthread_mutex_unlock(&core->lock);
    return settled;
}

void nic_begin_change(struct nic *nic)
{
    pthread_mutex_lock(&nic->core->lock);
    queues_hold(nic->core);
}

void nic_end_change(struct nic *nic)
{
    struct nic_core *core = nic->core;
    bool is_news = memcmp(&core->shown, &nic->attributes, sizeof core->shown) != 0;
    bool matters = is_news && (core->shown.up || nic->attributes.up);
    struct peer *peer;

    core->shown = nic->attributes;
    TAILQ_FOREACH (peer, &core->members, entry)
        peer->outdated |= is_news;
    queues_release(core);
    pthread_mutex_unlock(&core->lock);
    worker_wake(&core->worker);
    for (uint64_t end = now_ns() + LONGEST_SETTLING;
         matters && !is_settled(core) && now_ns() < end;)
        usleep(SETTLING_STEP / MICROSECOND);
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
    return roll_open(core);
}

int nic_open(struct nic *nic, const struct nic_plan *plan)
{
    struct nic_core *core = aligned_alloc(LINE_BYTES, sizeof *core);

    if (!core)
        return fail_no_memory();
    *core = (struct nic_core){.nic = nic,
                              .plan = *plan,
                              .members = TAILQ_HEAD_INITIALIZER(core->members),
                              .departed = TAILQ_HEAD_INITIALIZER(core->departed),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .shown = nic->attributes,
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
        error = worker_start(&core->worker, "shfi-nic", take_turn, core, false);
    if (error)
        nic_close(nic);
    return error;
}

void nic_disconnect(struct nic *nic)
{
    struct nic_core *core = nic->core;

    worker_stop(&core->worker);
    endpoint_release_slot(&core->endpoint);
    roll_close(core);
    queues_hold(core);
    nic->attributes.up = core->shown.up = false;
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        nic->tx[queue].running = nic->rx[queue].running = false;
    queues_release(core);
    for (struct channel *channel = LIST_FIRST(&core->endpoint.channels), *next; channel;
         channel = next) {
        struct peer *peer = (struct peer *)channel;

        next = LIST_NEXT(channel, entry);
        peer->outdated = true;
        if (peer->is_member)
            profile_tell(core, peer);
        endpoint_disconnect(&core->endpoint, channel, CONN_CLOSED);
    }
}

bool nic_is_disconnected(struct nic *nic)
{
    endpoint_service(&nic->core->endpoint, 0);
    return TAILQ_EMPTY(&nic->core->members);
}

void nic_close(struct nic *nic)
{
    struct nic_core *core = nic->core;

    roll_close(core);
    peers_drop_all(core);
    pools_free(core);
    endpoint_close(&core->endpoint);
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        loans_free(&nic->tx[queue].loans);
    free(core->macs);
    free(core);
    nic->core = NULL;
}
