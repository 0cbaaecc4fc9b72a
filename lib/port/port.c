/* Sending and receiving. */
#include "port/port.h"

#include <rte_ethdev.h>

#include "base/machine.h"
#include "wire/wire.h"

/* Two spare bytes before the Ethernet header leave the payload aligned. */
enum {
    FRAME_OFFSET = RTE_PKTMBUF_HEADROOM + 2,
    PAYLOAD_OFFSET = sizeof(struct rte_mbuf) + FRAME_OFFSET + RTE_ETHER_HDR_LEN,
};

union path {
    uint64_t word;
    struct {
        struct rte_ether_addr mac;
        uint16_t port; /* its index, from 1 */
    };
};

static struct rte_mbuf *mbuf_of(uint8_t *payload)
{
    return (struct rte_mbuf *)(payload - PAYLOAD_OFFSET);
}

uint8_t *ports_take(struct ports *ports)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(ports->tx_pool);

    return mbuf ? (uint8_t *)mbuf + PAYLOAD_OFFSET : NULL;
}

void ports_drop(uint8_t *payload)
{
    rte_pktmbuf_free_seg(mbuf_of(payload));
}

/* A full port loses frames as a full switch would, and the link sends them again. */
static void flush(struct ports *ports, struct port *port)
{
    unsigned sent = port->started ? rte_eth_tx_burst(port->id, 0, port->queue, port->queued) : 0;

    if (unlikely(sent < port->queued))
        rte_pktmbuf_free_bulk(port->queue + sent, port->queued - sent);
    ports->counters->frames_sent += sent;
    ports->counters->frames_dropped += port->started ? port->queued - sent : 0;
    port->queued = 0;
}

void ports_flush(struct ports *ports)
{
    for (struct port *port = ports->port; ports->any_queued && port < ports->port + ports->count;
         port++) {
        if (port->queued)
            flush(ports, port);
    }
    ports->any_queued = false;
}

static void enqueue(struct ports *ports, struct port *port, const struct rte_ether_addr *to,
                    uint8_t *payload, size_t length)
{
    struct rte_mbuf *mbuf = mbuf_of(payload);

    *(struct rte_ether_hdr *)(payload - RTE_ETHER_HDR_LEN) =
        (struct rte_ether_hdr){*to, port->mac, RTE_BE16(LINK_ETHERTYPE)};
    mbuf->data_off = FRAME_OFFSET;
    mbuf->pkt_len = mbuf->data_len = RTE_ETHER_HDR_LEN + length;
    port->queue[port->queued++] = mbuf;
    ports->any_queued = true;
    if (port->queued == PORT_BURST)
        flush(ports, port);
}

void ports_send(struct ports *ports, uint64_t path, uint8_t *payload, size_t length)
{
    static const struct rte_ether_addr broadcast = {{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF}};
    union path to = {path};

    if (likely(to.port)) {
        rte_mbuf_refcnt_update(mbuf_of(payload), 1);
        enqueue(ports, &ports->port[to.port - 1], &to.mac, payload, length);
        return;
    }
    for (struct port *port = ports->port; port < ports->port + ports->count; port++) {
        uint8_t *copy = ports_take(ports);

        if (copy)
            enqueue(ports, port, &broadcast, memcpy(copy, payload, length), length);
    }
}

unsigned ports_receive(struct ports *ports, ports_sink *deliver, void *sink)
{
    struct rte_mbuf *burst[PORT_BURST];
    unsigned delivered = 0;

    for (unsigned index = 0; index < ports->count; index++) {
        struct port *port = &ports->port[index];
        unsigned count = port->started ? rte_eth_rx_burst(port->id, 0, burst, PORT_BURST) : 0;

        for (unsigned i = 0; i < count; i++) {
            const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(burst[i], const void *);

            if (burst[i]->data_len <= RTE_ETHER_HDR_LEN ||
                ether->ether_type != RTE_BE16(LINK_ETHERTYPE))
                continue;
            for (unsigned at = CACHE_LINE_BYTES; at < burst[i]->data_len; at += CACHE_LINE_BYTES)
                __builtin_prefetch((const uint8_t *)ether +
                                   at); /* another core or a NIC wrote it */
            union path from = {.mac = ether->src_addr, .port = index + 1};

            deliver(sink, (const uint8_t *)(ether + 1), burst[i]->data_len - RTE_ETHER_HDR_LEN,
                    from.word);
            delivered++;
        }
        if (count)
            rte_pktmbuf_free_bulk(burst, count);
    }
    ports->counters->frames_received += delivered;
    return delivered;
}
