/*
 * Receive interrupts. A sender that finds a queue armed disarms it and rings; the NIC's thread then
 * arms it again and writes to the queue's descriptor.
 */
#include <sys/eventfd.h>

#include "ether/nic/internal.h"

static uint64_t bit_of(const struct rx_queue *queue)
{
    return UINT64_C(1) << (queue - queue->nic->rx);
}

static void wake(const struct rx_queue *queue)
{
    if (queue->wake_descriptor >= 0)
        eventfd_write(queue->wake_descriptor, 1);
}

static void wake_if_not_empty(struct rx_queue *queue)
{
    biased_lock_acquire(&queue->lock);
    if (rx_queue_has_frames(queue))
        wake(queue);
    biased_lock_release(&queue->lock);
}

/* A sender may not have seen that a lane was armed just now: see ARMING_GRACE. */
static void begin_grace_period(struct nic_core *core)
{
    core->armed_at = now_ns();
    if (!core->look_again_at)
        core->look_again_at = core->armed_at + ARMING_GRACE;
}

static void look_again_if_due(struct nic_core *core)
{
    const uint64_t now = now_ns();

    if (!core->look_again_at || now < core->look_again_at)
        return;
    for (uint64_t armed = core->armed_queues; armed; armed &= armed - 1)
        wake_if_not_empty(&core->nic->rx[__builtin_ctzll(armed)]);
    core->look_again_at = now < core->armed_at + ARMING_GRACE ? now + ARMING_GRACE : 0;
}

void nic_arm(struct rx_queue *queue)
{
    struct nic_core *core = queue->nic->core;
    struct peer *peer;

    pthread_mutex_lock(&core->lock);
    core->armed_queues |= bit_of(queue);
    TAILQ_FOREACH (peer, &core->members, entry)
        lanes_arm(&peer->channel, bit_of(queue));
    if (!core->look_again_at) /* otherwise the thread has set its timer already */
        worker_wake(&core->worker);
    begin_grace_period(core);
    wake_if_not_empty(queue);
    pthread_mutex_unlock(&core->lock);
}

void nic_disarm(struct rx_queue *queue)
{
    struct nic_core *core = queue->nic->core;
    struct peer *peer;

    pthread_mutex_lock(&core->lock);
    core->armed_queues &= ~bit_of(queue);
    TAILQ_FOREACH (peer, &core->members, entry)
        lanes_disarm(&peer->channel, bit_of(queue));
    pthread_mutex_unlock(&core->lock);
}

void wakeups_tend(struct nic_core *core)
{
    uint64_t rung = 0;
    struct peer *peer;

    TAILQ_FOREACH (peer, &core->members, entry) {
        uint64_t disarmed = core->armed_queues & ~atomic_load(&peer->channel.near->armed_queues);

        if (disarmed)
            lanes_arm(&peer->channel, disarmed);
        rung |= disarmed;
    }
    if (rung)
        begin_grace_period(core);
    for (; rung; rung &= rung - 1)
        wake(&core->nic->rx[__builtin_ctzll(rung)]);
    look_again_if_due(core);
    if (core->look_again_at)
        nic_wake_by(core, core->look_again_at);
}

void wakeups_refresh(struct nic_core *core)
{
    for (uint64_t armed = core->armed_queues; armed; armed &= armed - 1) {
        const struct rx_queue *queue = &core->nic->rx[__builtin_ctzll(armed)];

        if (rx_queue_has_frames(queue))
            wake(queue);
    }
}
