/*
 * What NICs tell each other, in their channel's message FIFO. Each profile replaces the last, and
 * has been taken up once its space comes back.
 */
#include "ether/nic/internal.h"

struct profile {
    rte_be64_t missed;        /* frames for the reader that the writer's switch has dropped */
    rte_be32_t offers_mapped; /* the last serial of the reader's pools that the writer has mapped */
    rte_be32_t reserved;
    struct port_attributes attributes;
};

static_assert(sizeof(struct profile) == 768, "docs/protocol.md gives the layout");

static bool is_consumed(const struct peer *peer)
{
    const struct producer *fifo = &peer->channel.out[FIFO_MESSAGES];

    return producer_consumed(fifo) == fifo->head;
}

bool profile_is_settled(const struct peer *peer)
{
    return peer->heard && !peer->outdated && is_consumed(peer);
}

/* News of misses waits its turn, so that a peer that is not reading has room for the last. */
void profile_tell(struct nic_core *core, struct peer *peer)
{
    uint64_t missed = peer->missed;

    if (!peer->outdated && missed == peer->missed_told)
        return;
    if (missed != peer->missed_told)
        core->misses_until = now_ns() + NIC_TRY_AGAIN;
    uint8_t *room = peer->outdated || is_consumed(peer)
                        ? record_reserve(&peer->writer, RECORD_WHOLE, 0, sizeof(struct profile))
                        : NULL;
    struct profile profile = {.missed = rte_cpu_to_be_64(missed),
                              .offers_mapped = rte_cpu_to_be_32(peer->offers_mapped),
                              .attributes = core->shown};

    if (!room) {
        nic_wake_by(core, now_ns() + NIC_TRY_AGAIN);
        return;
    }
    profile.attributes.zero_copy &= !peer->cannot_borrow;
    memcpy(room, &profile, sizeof profile);
    record_publish(&peer->writer, 0);
    nic_ring(core, &peer->channel);
    peer->outdated = false;
    peer->missed_told = missed;
}

void profile_teach_addresses(struct nic_core *core, const struct peer *peer)
{
    for (int i = 0; core->macs && peer->attributes.up && i < NIC_UNICAST_ADDRESSES; i++)
        macs_learn(core->macs, mac_number(&peer->attributes.addresses[i]), peer->channel.bell);
}

/* With no memory for the hash's tables, frames go by their transmit queue. */
static struct rss *rss_for(const struct port_attributes *attributes)
{
    struct rss *rss = attributes->rss_types ? malloc(sizeof *rss) : NULL;

    if (rss)
        rss_init(rss, rte_be_to_cpu_32(attributes->rss_types), attributes->rss_key);
    return rss;
}

static void take_face(struct nic_core *core, struct peer *peer,
                      const struct port_attributes *attributes)
{
    const struct channel *channel = &peer->channel;
    struct rss *rss = rss_for(attributes);

    queues_hold(core);
    free(peer->rss);
    peer->rss = rss;
    peer->attributes = *attributes;
    peer->rx_queues = attributes->up ? attributes->rx_queues : 0;
    peer->borrows =
        attributes->zero_copy && core->shown.zero_copy && !channel->relayed && channel->socket >= 0;
    for (int i = 0; peer->rx_queues && i < RSS_TABLE_ENTRIES; i++)
        peer->by_hash[i] = attributes->rss_table[i] % peer->rx_queues;
    for (int i = 0; peer->rx_queues && i < NIC_QUEUES; i++)
        peer->by_tx_queue[i] = i % peer->rx_queues;
    profile_teach_addresses(core, peer);
    queues_release(core);
}

/* False if there was none. */
static bool read_newest(struct peer *peer, struct profile *profile)
{
    struct record_reader *reader = &peer->reader;
    struct record record;
    unsigned count = 0;

    for (; count < reader->fifo->lines && record_next(reader, &reader->place, 1, &record);
         count++) {
        if (record.length != sizeof *profile || record.total != sizeof *profile)
            return record_give_up(reader);
        memcpy(profile, record.data, sizeof *profile);
        if (profile->attributes.rx_queues > NIC_QUEUES)
            return record_give_up(reader);
    }
    return count;
}

void profile_hear(struct nic_core *core, struct peer *peer)
{
    struct consumer *fifo = peer->reader.fifo;
    struct profile profile = {0};

    if (!read_newest(peer, &profile))
        return;
    uint64_t missed = RTE_MAX(rte_be_to_cpu_64(profile.missed), peer->missed_heard);

    core->nic->counters.rx_switch_missed_drops += missed - peer->missed_heard;
    peer->missed_heard = missed;
    peer->offers_it_has = rte_be_to_cpu_32(profile.offers_mapped);
    if (peer->is_member &&
        memcmp(&profile.attributes, &peer->attributes, sizeof peer->attributes) != 0)
        take_face(core, peer, &profile.attributes);
    peer->heard = true;
    consumer_release_to(fifo, fifo->tail);
    channel_notify(&peer->channel, WAKE_SPACE);
}
