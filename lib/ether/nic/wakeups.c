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

void nic_arm(struct rx_queue *queue)
{
    struct nic_core *core = queue->nic->core;
    struct peer *peer;

    pthread_mutex_lock(&core->lock);
    core->armed_queues |= bit_of(queue);
    TAILQ_FOREACH (peer, &core->members, entry)
        lanes_arm(&peer->channel, bit_of(queue));
    fence_all_processes();
    biased_lock_acquire(&queue->lock);
    if (rx_queue_has_frames(queue))
        wake(queue);
    biased_lock_release(&queue->lock);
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
        fence_all_processes(); /* what does not ring again is there before the program wakes */
    for (; rung; rung &= rung - 1)
        wake(&core->nic->rx[__builtin_ctzll(rung)]);
}

void wakeups_refresh(struct nic_core *core)
{
    for (uint64_t armed = core->armed_queues; armed; armed &= armed - 1) {
        const struct rx_queue *queue = &core->nic->rx[__builtin_ctzll(armed)];

        if (rx_queue_has_frames(queue))
            wake(queue);
    }
}
