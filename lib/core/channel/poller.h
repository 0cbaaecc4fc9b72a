/*
 * Which of an endpoint's channels to poll, and how to sleep without missing a packet.
 *
 * The few channels that were recently active are hot, and are polled directly. The rest are armed:
 * a sender that finds its channel armed disarms it, and sets the channel's bit in the receiver's
 * doorbell. So a poll costs the same however many peers are idle. To sleep, a receiver arms its hot
 * channels too and marks its doorbell `asleep`. A sender that rings then also writes a byte to the
 * channel's socket, on which the receiver sleeps.
 *
 * A sender stores its packet and then loads `armed` with no fence between, since a fence would
 * halve the message rate. So it can miss a channel that is being armed at that moment, while its
 * packet is still in its CPU's store buffer, and the receiver's last look then misses the packet
 * too. But a store buffer empties within microseconds, and at any interrupt. So the receiver looks
 * once more ARMING_GRACE after it has armed a channel, and only then trusts the senders to ring.
 */
#pragma once

#include "core/channel/channel.h"

#define ARMING_GRACE MILLISECOND

enum {
    POLLER_CHANNELS = 64 * 64,
    POLLS_PER_CHORE = 16,
    POLLS_PER_SWEEP_CHECK = 64 * POLLS_PER_CHORE,
};

/*
 * Every peer can write to this. By clearing it, a faulty one can keep the others' packets from
 * being noticed. It cannot change or remove them, or reach any other memory.
 */
struct doorbell {
    _Atomic uint64_t summary; /* a bit for each word of `bells` that is not zero */
    atomic_uint asleep;
    alignas(LINE_BYTES) _Atomic uint64_t bells[64]; /* a bit for each channel */
    alignas(LINE_BYTES) atomic_uint polls;          /* a copy of the poller's, for channel_prod() */
};

struct poller {
    struct doorbell *doorbell;
    unsigned hot_count;
    atomic_uint polls;      /* a progress thread reads it, to see whether the owner is polling */
    unsigned wakings;       /* changes whenever an earlier poller_arm() no longer holds */
    uint64_t look_again_at; /* a sleep must end by then; NEVER once the grace period is over */
    uint64_t swept_at;

    /* Optional. True if the owner has work pending for the channel, which must then stay hot. */
    bool (*has_pending)(const struct channel *channel);

    struct memory memory;
    int descriptor; /* of the doorbell */
    struct channel *hot[POLLER_CHANNELS];
    struct channel *by_bell[POLLER_CHANNELS];
};

/* These create and free the doorbell. The poller starts as zeros. */
int poller_open(struct poller *poller);
void poller_close(struct poller *poller);

/* Gives the channel a bit in the doorbell. False if all are taken. */
bool poller_add(struct poller *poller, struct channel *channel);

/* Frees the channel's bit. If the channel was hot, the last hot one takes its place in the list. */
void poller_remove(struct poller *poller, struct channel *channel);

/* The slow paths of poller_poll(): heating the channels that rang, and cooling idle ones. */
void poller_answer_doorbell(struct poller *poller);
void poller_sweep(struct poller *poller);

/* Adds the channel to the hot list, unless it is there already. */
static inline void poller_heat(struct poller *poller, struct channel *channel)
{
    if (likely(channel->hot))
        return;
    channel->hot = true;
    poller->hot[poller->hot_count++] = channel;
}

static inline unsigned poller_polls(const struct poller *poller)
{
    return atomic_load_explicit(&poller->polls, memory_order_relaxed);
}

/*
 * Brings the hot list up to date, for the caller to look at each channel in it. Returns true once
 * in POLLS_PER_CHORE times, for work that would be too slow in every poll.
 */
static inline bool poller_poll(struct poller *poller)
{
    struct doorbell *doorbell = poller->doorbell;
    const unsigned polls = poller_polls(poller) + 1;

    atomic_store_explicit(&poller->polls, polls, memory_order_relaxed);
    atomic_store_explicit(&doorbell->polls, polls, memory_order_relaxed);
    if (unlikely(atomic_load_explicit(&doorbell->summary, memory_order_relaxed)))
        poller_answer_doorbell(poller);
    if (likely(polls % POLLS_PER_CHORE))
        return false;
    if (polls % POLLS_PER_SWEEP_CHECK == 0)
        poller_sweep(poller);
    return true;
}

/*
 * Asks to be woken for `reasons`, which are WAKE_ flags. The caller then polls once more. If that
 * finds nothing, and `wakings` is still what this returned, it may sleep on its sockets until
 * `look_again_at`. After any sleep it starts again from here.
 */
unsigned poller_arm(struct poller *poller, unsigned reasons);

/* Says that the endpoint is no longer asleep, so senders that ring need not use the socket. */
void poller_wake(struct poller *poller);

/*
 * Call now and then while a reply from the channel's peer is awaited. If neither the peer's count
 * of polls nor the caller's `activity` changes for a few microseconds, the peer's program is
 * probably computing, and this wakes its progress thread.
 */
void channel_prod(struct channel *channel, unsigned activity);
