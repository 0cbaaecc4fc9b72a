/*
 * Receive interrupts. A sender that finds the receive queue armed disarms it, and rings. The
 * receiving NIC's worker then arms the queue again, and writes to its eventfd.
 */
#include <sys/eventfd.h>

#include "ether/nic/internal.h"

static uint64_t queue_bit(const struct rx_queue *queue)
{
    return UINT64_C(1) << (queue - queue->nic->rx);
}

static void signal_queue(const struct rx_queue *queue)
{
    if (queue->wake_descriptor >= 0)
        eventfd_write(queue->wake_descriptor, 1);
}

static void signal_if_not_empty(struct rx_queue *queue)
{
    biased_lock_acquire(&queue->lock);
    if (rx_queue_has_frames(queue))
        signal_queue(queue);
    biased_lock_release(&queue->lock);
}

/*
 * Schedules another check of the armed queues, since a sender may not see a lane that was armed
 * just now. See ARMING_GRACE in core/channel/poller.h.
 */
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
        signal_if_not_empty(&core->nic->rx[__builtin_ctzll(armed)]);
    core->look_again_at = now < core->armed_at + ARMING_GRACE ? now + ARMING_GRACE : 0;
}

void nic_arm(struct rx_queue *queue)
{
    struct nic_core *core = queue->nic->core;
    struct nic_peer *peer;

    pthread_mutex_lock(&core->lock);
    core->armed_queues |= queue_bit(queue);
    TAILQ_FOREACH (peer, &core->connected, entry)
        lanes_arm(&peer->channel, queue_bit(queue));
    if (!core->look_again_at) /* otherwise the worker has set its timer already */
        worker_wake(&core->worker);
    begin_grace_period(core);
    signal_if_not_empty(queue);
    pthread_mutex_unlock(&core->lock);
}

void nic_disarm(struct rx_queue *queue)
{
    struct nic_core *core = queue->nic->core;
    struct nic_peer *peer;

    pthread_mutex_lock(&core->lock);
    core->armed_queues &= ~queue_bit(queue);
    TAILQ_FOREACH (peer, &core->connected, entry)
        lanes_disarm(&peer->channel, queue_bit(queue));
    pthread_mutex_unlock(&core->lock);
}

void wakeups_service(struct nic_core *core)
{
    uint64_t rung = 0;
    struct nic_peer *peer;

    TAILQ_FOREACH (peer, &core->connected, entry) {
        uint64_t disarmed = core->armed_queues & ~atomic_load(&peer->channel.near->armed_queues);

        if (disarmed)
            lanes_arm(&peer->channel, disarmed);
        rung |= disarmed;
    }
    if (rung)
        begin_grace_period(core);
    for (; rung; rung &= rung - 1)
        signal_queue(&core->nic->rx[__builtin_ctzll(rung)]);
    look_again_if_due(core);
    if (core->look_again_at)
        nic_wake_by(core, core->look_again_at);
}

void wakeups_refresh(struct nic_core *core)
{
    for (uint64_t armed = core->armed_queues; armed; armed &= armed - 1) {
        const struct rx_queue *queue = &core->nic->rx[__builtin_ctzll(armed)];

        if (rx_queue_has_frames(queue))
            signal_queue(queue);
    }
}
