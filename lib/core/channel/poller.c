#include "core/channel/poller.h"

#include <rte_pause.h>
#include <sys/socket.h>
#include <unistd.h>

/* Up to this many channels cost less to poll than to arm, so they are never cooled. */
enum {
    ALWAYS_HOT = 4
};

#define SWEEP_EVERY (10 * ARMING_GRACE)

/* Nearly every store is visible by then, so a packet hardly ever waits for ARMING_GRACE. */
#define STORE_BUFFER_DELAY MICROSECOND

#define FIRST_PROD_AFTER (5 * MICROSECOND)
#define LONGEST_PROD_GAP (8 * MILLISECOND)

int poller_open(struct poller *poller)
{
    poller->descriptor = memory_create(&poller->memory, "shfi-doorbell", sizeof(struct doorbell));
    poller->doorbell = poller->memory.base;
    poller->look_again_at = NEVER;
    return RTE_MIN(poller->descriptor, 0);
}

void poller_close(struct poller *poller)
{
    if (poller->memory.base)
        close(poller->descriptor);
    memory_unmap(&poller->memory);
}

bool poller_add(struct poller *poller, struct channel *channel)
{
    for (int bell = 0; channel->bell < 0 && bell < POLLER_CHANNELS; bell++) {
        if (!poller->by_bell[bell]) {
            poller->by_bell[bell] = channel;
            channel->bell = bell;
        }
    }
    return channel->bell >= 0;
}

static void cool_channel(struct poller *poller, unsigned index)
{
    poller->hot[index]->hot = false;
    poller->hot[index] = poller->hot[--poller->hot_count];
}

void poller_remove(struct poller *poller, struct channel *channel)
{
    for (unsigned i = 0; channel->hot; i++) {
        if (poller->hot[i] == channel)
            cool_channel(poller, i);
    }
    if (channel->bell >= 0)
        poller->by_bell[channel->bell] = NULL;
    channel->bell = -1;
}

/* This fails only if the socket has closed, or is so full that its reader must wake anyway. */
static void wake_through_socket(const struct channel *channel)
{
    send(channel->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The sender's half. Everything here is sequentially consistent, to order it with `asleep`. */
void channel_ring(struct channel *channel)
{
    struct doorbell *doorbell = channel->far_doorbell.base;

    if (!doorbell || !atomic_exchange(&channel->far->armed, 0))
        return;
    atomic_fetch_or(&doorbell->bells[channel->far_bell / 64], UINT64_C(1)
                                                                  << channel->far_bell % 64);
    atomic_fetch_or(&doorbell->summary, UINT64_C(1) << channel->far_bell / 64);
    if (atomic_load(&doorbell->asleep))
        wake_through_socket(channel);
}

/* Reading the peer's count takes a cache line from it, so the looks are spaced out. */
void channel_prod(struct channel *channel, unsigned activity)
{
    const struct doorbell *doorbell = channel->far_doorbell.base;
    const uint64_t now = now_ns();

    if (!doorbell || channel->relayed || now < channel->prod_at)
        return;
    activity += atomic_load_explicit(&doorbell->polls, memory_order_relaxed);
    if (activity != channel->activity_seen) {
        channel->prod_gap = FIRST_PROD_AFTER;
    } else if (!atomic_load(&doorbell->asleep)) { /* if it is, our request has rung it */
        wake_through_socket(channel);
        channel->prod_gap = RTE_MIN(8 * channel->prod_gap + FIRST_PROD_AFTER, LONGEST_PROD_GAP);
    }
    channel->activity_seen = activity;
    channel->prod_at = now + channel->prod_gap;
}

void poller_answer_doorbell(struct poller *poller)
{
    struct doorbell *doorbell = poller->doorbell;

    poller_wake(poller);
    for (uint64_t words = atomic_exchange(&doorbell->summary, 0); words; words &= words - 1) {
        int word = __builtin_ctzll(words);

        for (uint64_t bits = atomic_exchange(&doorbell->bells[word], 0); bits; bits &= bits - 1) {
            struct channel *channel = poller->by_bell[word * 64 + __builtin_ctzll(bits)];

            if (channel) {
                channel->armed = 0;
                poller_heat(poller, channel);
            }
        }
    }
}

/* True if it was not armed for those reasons before. A loopback has no socket, and never is. */
static bool arm_channel(struct channel *channel, unsigned reasons)
{
    if (channel->state != CHANNEL_OPEN || channel->socket < 0 || !(reasons & ~channel->armed))
        return false;
    channel->armed |= reasons;
    atomic_store(&channel->near->armed, channel->armed);
    return true;
}

static bool stayed_idle(const struct poller *poller, struct channel *channel)
{
    bool idle =
        channel->state == CHANNEL_OPEN && !(poller->has_pending && poller->has_pending(channel));
    uint32_t tails = 0;

    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        tails += channel->in[role].tail;
        idle &= consumer_is_empty(&channel->in[role]) && !consumer_owes_space(&channel->in[role]);
    }
    idle &= tails == channel->tails_at_sweep;
    channel->tails_at_sweep = tails;
    return idle;
}

/*
 * One sweep arms an idle channel. A later one cools it, if it was still idle after the grace
 * period.
 */
void poller_sweep(struct poller *poller)
{
    if (poller->hot_count <= ALWAYS_HOT)
        return;
    const uint64_t now = now_ns();
    const bool grace_is_over = poller->look_again_at == NEVER || now >= poller->look_again_at;
    bool has_armed = false;

    if (now - poller->swept_at < SWEEP_EVERY || !grace_is_over)
        return;
    poller->swept_at = now;
    for (unsigned i = poller->hot_count; i-- > 0;) {
        struct channel *channel = poller->hot[i];

        if (!stayed_idle(poller, channel))
            continue;
        if (channel->armed == WAKE_ALL)
            cool_channel(poller, i);
        else
            has_armed |= arm_channel(channel, WAKE_ALL);
    }
    if (has_armed)
        poller->look_again_at = now_ns() + ARMING_GRACE;
}

unsigned poller_arm(struct poller *poller, unsigned reasons)
{
    bool has_armed = false;

    for (unsigned i = 0; i < poller->hot_count; i++)
        has_armed |= arm_channel(poller->hot[i], reasons);

    /* Pairs with channel_ring(): it sees this, or our next poll sees its bit in the doorbell. */
    atomic_store(&poller->doorbell->asleep, true);
    atomic_thread_fence(memory_order_seq_cst);

    const uint64_t now = now_ns();

    if (has_armed)
        poller->look_again_at = now + ARMING_GRACE;
    else if (now >= poller->look_again_at)
        poller->look_again_at = NEVER;
    while (has_armed && now_ns() < now + STORE_BUFFER_DELAY)
        rte_pause();
    return poller->wakings;
}

void poller_wake(struct poller *poller)
{
    atomic_store_explicit(&poller->doorbell->asleep, false, memory_order_relaxed);
    poller->wakings++;
}
