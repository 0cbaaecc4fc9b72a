/* The usual burst, under RSS or for the switch: sorted by lane first, so that each is copied in one
 * go. */
#include "ether/nic/steer.h"

enum {
    PILES = 16,
    MOST_SORTED = 64,
};

struct pile {
    struct outlet *outlet;
    uint32_t count;
    uint32_t bytes;
    uint32_t hashes[MOST_SORTED];
    struct rte_mbuf *frames[MOST_SORTED];
};

struct piles {
    struct pile *end;
    struct pile each[PILES];
};

static inline struct pile *pile_for(struct piles *piles, struct outlet *outlet)
{
    struct pile *pile = &piles->each[outlet->pile];

    if (likely(pile < piles->end && pile->outlet == outlet))
        return pile;
    if (piles->end == piles->each + PILES)
        return NULL;
    pile = piles->end++;
    pile->outlet = outlet;
    pile->count = pile->bytes = 0;
    outlet->pile = pile - piles->each;
    return pile;
}

/* `cable` is the peer, or NULL for the switch. Returns how many frames it took from the front. */
static __rte_always_inline unsigned sort(struct tx_queue *queue, struct peer *cable,
                                         struct rte_mbuf **frames, unsigned count,
                                         struct piles *piles)
{
    struct peer *peer = cable;
    uint64_t last_mac = MAC_BROADCAST;
    unsigned sorted = 0;

    for (; sorted < count; sorted++) {
        struct rte_mbuf *frame = frames[sorted];
        uint32_t hash;

        if (!cable && unlikely(frame->data_len < RTE_ETHER_HDR_LEN))
            break;
        if (!cable && mac_number(rte_pktmbuf_mtod(frame, const void *)) != last_mac)
            peer = peer_behind(queue->nic->core,
                               last_mac = mac_number(rte_pktmbuf_mtod(frame, const void *)));
        if (unlikely(!peer || !peer->rx_queues || !frame_is_plain(frame, longest_plain(peer))))
            break;
        struct outlet *outlet = steer(queue, peer, frame, &hash);
        struct pile *pile = likely(outlet) ? pile_for(piles, outlet) : NULL;

        if (unlikely(!pile))
            break;
        pile->bytes += frame->data_len;
        pile->hashes[pile->count] = hash;
        pile->frames[pile->count++] = frame;
    }
    return sorted;
}

/* All of them or none, since a burst may only be cut short at its end. */
static bool send_all(struct tx_queue *queue, struct piles *piles)
{
    for (struct pile *pile = piles->each; pile < piles->end; pile++) {
        if (!record_has_room_for_many(&pile->outlet->writer, pile->count, pile->bytes))
            return false;
    }
    for (struct pile *pile = piles->each; pile < piles->end; pile++)
        send_plain(queue, pile->outlet, pile->frames, pile->hashes, pile->count, RECORD_MAX_BYTES);
    return true;
}

unsigned send_in_piles(struct tx_queue *queue, struct peer *cable, struct rte_mbuf **frames,
                       unsigned count)
{
    struct piles piles;
    unsigned taken = 0;

    for (unsigned sorted = 1; sorted && taken < count; taken += sorted) {
        unsigned most = RTE_MIN(count - taken, (unsigned)MOST_SORTED);

        piles.end = piles.each;
        sorted = cable ? sort(queue, cable, frames + taken, most, &piles)
                       : sort(queue, NULL, frames + taken, most, &piles);
        if (!send_all(queue, &piles))
            break;
    }
    return taken;
}
