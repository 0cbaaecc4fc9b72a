#include "core/channel/poller.h"

#include <sys/socket.h>
#include <unistd.h>

#include "core/base/biased_lock.h"

/* So few cost less to poll than to arm. */
enum {
    ALWAYS_HOT = 4
};

#define SWEEP_EVERY (10 * MILLISECOND)

int poller_open(struct poller *poller)
{
    poller->descriptor = memory_create(&poller->memory, "shfi-doorbell", sizeof(struct doorbell));
    poller->doorbell = poller->memory.base;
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

static void cool(struct poller *poller, unsigned index)
{
    poller->hot[index]->hot = false;
    poller->hot[index] = poller->hot[--poller->hot_count];
}

void poller_remove(struct poller *poller, struct channel *channel)
{
    for (unsigned i = 0; channel->hot; i++) {
        if (poller->hot[i] == channel)
            cool(poller, i);
    }
    if (channel->bell >= 0)
        poller->by_bell[channel->bell] = NULL;
    channel->bell = -1;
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
    /* This fails only if the socket has closed, or is so full that its reader must wake anyway. */
    if (atomic_load(&doorbell->asleep))
        send(channel->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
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

/* True if the channel was not armed so before, and a fence is needed. A loopback has no socket. */
static bool arm(struct channel *channel, unsigned reasons)
{
    if (channel->state != CHANNEL_OPEN || channel->socket < 0 || !(reasons & ~channel->armed))
        return false;
    channel->armed |= reasons;
    atomic_store(&channel->near->armed, channel->armed);
    return true;
}

static bool stayed_idle(struct channel *channel)
{
    bool idle = !channel->duties;
    uint32_t tails = 0;

    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        tails += channel->in[role].tail;
        idle &= consumer_is_empty(&channel->in[role]) && !consumer_owes_space(&channel->in[role]);
    }
    idle &= tails == channel->tails_at_sweep;
    channel->tails_at_sweep = tails;
    return idle;
}

/* One sweep arms an idle channel and the next drops it; the polls between are its last look. */
void poller_sweep(struct poller *poller)
{
    bool fence = false;

    if (poller->hot_count <= ALWAYS_HOT || now_ns() - poller->swept_at < SWEEP_EVERY)
        return;
    poller->swept_at = now_ns();
    for (unsigned i = poller->hot_count; i-- > 0;) {
        struct channel *channel = poller->hot[i];

        if (!stayed_idle(channel))
            continue;
        if (channel->armed == WAKE_ALL)
            cool(poller, i);
        else
            fence |= arm(channel, WAKE_ALL);
    }
    if (fence)
        fence_all_processes();
}

unsigned poller_arm(struct poller *poller, unsigned reasons)
{
    bool fence = false;

    for (unsigned i = 0; i < poller->hot_count; i++)
        fence |= arm(poller->hot[i], reasons);
    atomic_store(&poller->doorbell->asleep, true);
    atomic_thread_fence(
        memory_order_seq_cst); /* with channel_ring(): it sees this, or we its bit */
    if (fence)
        fence_all_processes();
    return poller->wakings;
}

void poller_wake(struct poller *poller)
{
    atomic_store_explicit(&poller->doorbell->asleep, false, memory_order_relaxed);
    poller->wakings++;
}
