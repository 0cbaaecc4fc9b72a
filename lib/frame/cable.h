/*
 * A window that carries frames to one other, or to itself. It pushes back and never filters, and it
 * calls its peer again whenever that has gone. One thread may send while another receives.
 */
#pragma once

#include "base/baton.h"
#include "base/standin.h"
#include "channel/endpoint.h"
#include "frame/frame.h"

struct cable {
    _Alignas(LINE_BYTES) struct baton tx_baton;
    struct frame_sender tx;

    _Alignas(LINE_BYTES) struct baton rx_baton;
    struct frame_receiver rx;
    struct shfi_counters rx_refused;

    /* The cable's thread's. */
    _Alignas(LINE_BYTES) atomic_bool up;
    _Atomic(struct channel *) faulty;
    uint64_t peer;
    struct channel *current; /* calling, or open */
    struct channel *old;     /* ended, but with frames still to be received */
    uint64_t missed;         /* peers whose last frames nobody received */
    uint64_t call_at;
    struct shfi_counters refused;
    struct standin standin;
    struct endpoint endpoint;
};

/* The cable starts as zeros. Opening claims the number; it carries frames once it is started. */
int cable_open(struct cable *cable, const struct folder *folder, struct hub_seats hub,
               unsigned number, uint64_t peer);
int cable_start(struct cable *cable);

/* Stops the thread and hangs up. Until cable_is_hung_up(), a hub is delivering what was sent. */
void cable_hang_up(struct cable *cable);
bool cable_is_hung_up(struct cable *cable);

/* Returns an error if frames that were sent may not have reached the peer's host. */
int cable_close(struct cable *cable);

/* Has the cable's thread hang up on a peer that broke the format. */
void cable_report_fault(struct cable *cable) __attribute__((cold));

static inline unsigned cable_send(struct cable *cable, struct rte_mbuf **frames, unsigned count)
{
    baton_enter(&cable->tx_baton);
    count = frame_send(&cable->tx, frames, count);
    baton_leave(&cable->tx_baton);
    return count;
}

static inline unsigned cable_receive(struct cable *cable, struct rte_mbuf **frames, unsigned most)
{
    baton_enter(&cable->rx_baton);
    unsigned count = frame_receive(&cable->rx, frames, most);

    if (unlikely(!count && cable->rx.reader.broken))
        cable_report_fault(cable);
    baton_leave(&cable->rx_baton);
    return count;
}
