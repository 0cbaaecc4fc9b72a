#include "ether/nic/macs.h"

void macs_learn(struct macs *macs, uint64_t mac, unsigned peer)
{
    _Atomic uint64_t *bucket = macs_bucket(macs, mac);
    _Atomic uint64_t *vacant = NULL;
    uint64_t fresh = mac << 16 | peer * MACS_TICKS |
                     atomic_load_explicit(&macs->tick, memory_order_relaxed) % MACS_TICKS;
    uint64_t none = 0;

    if (!mac || mac_is_group(mac))
        return;
    for (_Atomic uint64_t *at = bucket; at < bucket + MACS_PER_BUCKET; at++) {
        uint64_t entry = atomic_load_explicit(at, memory_order_relaxed);

        if (entry >> 16 == mac) {
            if (entry != fresh) /* a needless store would take the line from every sender */
                atomic_compare_exchange_strong(at, &entry, fresh);
            return;
        }
        if (!entry && !vacant)
            vacant = at;
    }
    if (vacant)
        atomic_compare_exchange_strong(vacant, &none, fresh);
}

static void forget_if(struct macs *macs, bool (*should_forget)(uint64_t entry, unsigned),
                      unsigned argument)
{
    for (int bucket = 0; bucket < MACS_BUCKETS; bucket++) {
        for (int i = 0; i < MACS_PER_BUCKET; i++) {
            _Atomic uint64_t *at = &macs->buckets[bucket][i];
            uint64_t entry = atomic_load_explicit(at, memory_order_relaxed);

            if (entry && should_forget(entry, argument))
                atomic_compare_exchange_strong(at, &entry, 0);
        }
    }
}

static bool is_too_old(uint64_t entry, unsigned tick)
{
    return (tick - entry) % MACS_TICKS > MACS_MAX_AGE;
}

static bool is_behind(uint64_t entry, unsigned peer)
{
    return entry / MACS_TICKS % MACS_PEERS == peer;
}

void macs_tick(struct macs *macs)
{
    forget_if(macs, is_too_old, ++macs->tick);
}

void macs_forget_peer(struct macs *macs, unsigned peer)
{
    forget_if(macs, is_behind, peer);
}
