/*
 * Which channels to look at. The few that were recently active are hot, and polled directly. The
 * rest are armed: a sender that finds its channel armed disarms it and sets the channel's bit in
 * the receiver's doorbell, so a poll costs the same however many peers are idle. To sleep, a
 * receiver arms its hot channels too, and senders that ring then also write to the channel's
 * socket.
 */
#pragma once

#include "core/channel/channel.h"

enum {
    POLLER_CHANNELS = 64 * 64,
    POLLS_PER_CLOCK_READ = 1024,
};

/* Shared with every peer, which can therefore delay the others, but do no more. */
struct doorbell {
    _Atomic uint64_t summary; /* a bit for each word of `bells` that is not zero */
    atomic_uint asleep;
    alignas(LINE_BYTES) _Atomic uint64_t bells[64];
};

struct poller {
    struct doorbell *doorbell;
    unsigned hot_count;
    atomic_uint polls; /* also read by a stand-in, to see whether anyone is polling */
    unsigned wakings;  /* changes whenever an earlier poller_arm() no longer holds */
    uint64_t swept_at;
    struct memory memory;
    int descriptor; /* of the doorbell */
    struct channel *hot[POLLER_CHANNELS];
    struct channel *by_bell[POLLER_CHANNELS];
};

int poller_open(struct poller *poller);
void poller_close(struct poller *poller);

/* Gives the channel a bell. False if all are taken. */
bool poller_add(struct poller *poller, struct channel *channel);

/* Moves the last hot channel into its place in the list. */
void poller_remove(struct poller *poller, struct channel *channel);

void poller_answer_doorbell(struct poller *poller);
void poller_sweep(struct poller *poller);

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

/* Brings the hot list up to date. The caller then looks at every channel in it. */
static inline void poller_poll(struct poller *poller)
{
    unsigned polls = poller_polls(poller) + 1;

    atomic_store_explicit(&poller->polls, polls, memory_order_relaxed);
    if (unlikely(atomic_load_explicit(&poller->doorbell->summary, memory_order_relaxed)))
        poller_answer_doorbell(poller);
    if (unlikely(polls % POLLS_PER_CLOCK_READ == 0))
        poller_sweep(poller);
}

/*
 * Asks to be woken for `reasons`. The caller polls once more; if that finds nothing, and `wakings`
 * is still what this returned, it may sleep on its sockets.
 */
unsigned poller_arm(struct poller *poller, unsigned reasons);
void poller_wake(struct poller *poller);
