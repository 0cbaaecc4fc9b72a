/*
 * NICs send each other their port attributes through their channel's message FIFO. Each message
 * replaces the last. The reader acknowledges a message by releasing its space in the FIFO, which it
 * does only after applying it.
 */
#include "ether/nic/internal.h"

struct attributes_message {
    rte_be64_t missed;        /* frames for the reader that the writer's switch has dropped */
    rte_be32_t serial_mapped; /* the last serial of the reader's pools that the writer has mapped */
    rte_be32_t reserved;
    struct port_attributes attributes;
};

static_assert(sizeof(struct attributes_message) == 768, "docs/protocol.md gives the layout");

static bool all_messages_consumed(const struct nic_peer *peer)
{
    const struct producer *fifo = &peer->channel.out[FIFO_MESSAGES];

    return producer_consumed(fifo) == fifo->head;
}

bool attributes_are_in_sync(const struct nic_peer *peer)
{
    return peer->has_attributes && !peer->needs_update && all_messages_consumed(peer);
}

void attributes_send(struct nic_core *core, struct nic_peer *peer)
{
    uint64_t missed = peer->missed;

    if (!peer->needs_update && missed == peer->missed_sent)
        return;
    if (missed != peer->missed_sent)
        core->misses_until = now_ns() + NIC_RETRY_DELAY;
    /*
     * A message that only updates `missed` waits until the earlier ones are consumed. So a peer
     * that is not reading keeps room in its FIFO for the final message.
     */
    uint8_t *room =
        peer->needs_update || all_messages_consumed(peer)
            ? record_reserve(&peer->writer, RECORD_WHOLE, 0, sizeof(struct attributes_message))
            : NULL;
    struct attributes_message message = {.missed = rte_cpu_to_be_64(missed),
                                         .serial_mapped = rte_cpu_to_be_32(peer->serial_mapped),
                                         .attributes = core->advertised};

    if (!room) {
        nic_wake_by(core, now_ns() + NIC_RETRY_DELAY);
        return;
    }
    message.attributes.zero_copy &= !peer->mapping_failed;
    memcpy(room, &message, sizeof message);
    record_publish(&peer->writer, 0);
    nic_ring(core, &peer->channel);
    peer->needs_update = false;
    peer->missed_sent = missed;
}

void attributes_learn_macs(struct nic_core *core, const struct nic_peer *peer)
{
    for (int i = 0; core->macs && peer->attributes.up && i < NIC_UNICAST_ADDRESSES; i++)
        macs_learn(core->macs, mac_number(&peer->attributes.addresses[i]), peer->channel.bell);
}

/*
 * Builds the hash tables for a peer. NULL if it does not use RSS, or if there is no memory. Either
 * way, the transmit queue's number then chooses the receive queue.
 */
static struct rss *rss_for(const struct port_attributes *attributes)
{
    struct rss *rss = attributes->rss_types ? malloc(sizeof *rss) : NULL;

    if (rss)
        rss_init(rss, rte_be_to_cpu_32(attributes->rss_types), attributes->rss_key);
    return rss;
}

static void apply_attributes(struct nic_core *core, struct nic_peer *peer,
                             const struct port_attributes *attributes)
{
    const struct channel *channel = &peer->channel;
    struct rss *rss = rss_for(attributes);

    nic_lock_queues(core);
    free(peer->rss);
    peer->rss = rss;
    peer->attributes = *attributes;
    peer->rx_queues = attributes->up ? attributes->rx_queues : 0;
    peer->zero_copy = attributes->zero_copy && core->advertised.zero_copy && !channel->relayed &&
                      channel->socket >= 0;
    for (int i = 0; peer->rx_queues && i < RSS_TABLE_ENTRIES; i++)
        peer->by_hash[i] = attributes->rss_table[i] % peer->rx_queues;
    for (int i = 0; peer->rx_queues && i < NIC_QUEUES; i++)
        peer->by_tx_queue[i] = i % peer->rx_queues;
    attributes_learn_macs(core, peer);
    nic_unlock_queues(core);
}

/* Reads all waiting messages and keeps the last. False if there was none, or one was malformed. */
static bool read_newest_message(struct nic_peer *peer, struct attributes_message *message)
{
    struct record_reader *reader = &peer->reader;
    struct record record;
    unsigned count = 0;

    for (; count < reader->fifo->lines && record_next(reader, &reader->place, 1, &record);
         count++) {
        if (record.length != sizeof *message || record.total != sizeof *message)
            return record_mark_broken(reader);
        memcpy(message, record.data, sizeof *message);
        if (message->attributes.rx_queues > NIC_QUEUES)
            return record_mark_broken(reader);
    }
    return count;
}

void attributes_receive(struct nic_core *core, struct nic_peer *peer)
{
    struct consumer *fifo = peer->reader.fifo;
    struct attributes_message message = {0};

    if (!read_newest_message(peer, &message))
        return;
    uint64_t missed = RTE_MAX(rte_be_to_cpu_64(message.missed), peer->missed_received);

    core->nic->counters.rx_switch_missed_drops += missed - peer->missed_received;
    peer->missed_received = missed;
    peer->serial_acked = rte_be_to_cpu_32(message.serial_mapped);
    if (peer->is_connected &&
        memcmp(&message.attributes, &peer->attributes, sizeof peer->attributes) != 0)
        apply_attributes(core, peer, &message.attributes);
    peer->has_attributes = true;
    consumer_release_to(fifo, fifo->tail);
    channel_notify(&peer->channel, WAKE_SPACE);
}
