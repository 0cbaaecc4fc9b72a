/* Sending and receiving, and the headers around a link's frame. */
#include "net/port/port.h"

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "net/port/udp_socket.h"

enum {
    PAYLOAD_OFFSET = sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM,
    FIRST_SOURCE_PORT = 49152,
    TIME_TO_LIVE = 64,
};

struct udp_headers {
    struct rte_ipv4_hdr ip;
    struct rte_udp_hdr udp;
};

static const struct rte_ether_addr broadcast = {{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF}};

static struct rte_mbuf *mbuf_of(uint8_t *payload)
{
    return (struct rte_mbuf *)(payload - PAYLOAD_OFFSET);
}

uint8_t *ports_alloc_buffer(struct ports *ports)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(ports->tx_pool);

    return mbuf ? (uint8_t *)mbuf + PAYLOAD_OFFSET : NULL;
}

void ports_free_buffer(uint8_t *payload)
{
    rte_pktmbuf_free_seg(mbuf_of(payload));
}

static void lock_port(const struct ports *ports, struct port *port)
{
    if (ports->user_count > 1)
        rte_spinlock_lock(&port->lock);
}

static void unlock_port(const struct ports *ports, struct port *port)
{
    if (ports->user_count > 1)
        rte_spinlock_unlock(&port->lock);
}

static void show_to_tap(const struct ports *ports, unsigned index, bool outgoing,
                        struct rte_mbuf **frames, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        ports->tap(ports->tap_context, index, outgoing, rte_pktmbuf_mtod(frames[i], void *),
                   frames[i]->data_len);
}

/* Sending. */

/*
 * Sends a queue's frames, and returns how many the driver took. *refused is how many of those the
 * kernel then refused.
 */
static unsigned transmit_queue(const struct ports *ports, const struct port *port,
                               struct port_queue *queue, unsigned *refused)
{
    unsigned too_long = 0;

    for (unsigned i = 0; unlikely(port->longest_frame < ports->longest_frame) && i < queue->count;
         i++)
        too_long += queue->frames[i]->data_len > port->longest_frame;
    const unsigned taken = rte_eth_tx_burst(port->id, 0, queue->frames, queue->count);

    *refused = port->is_socket ? udp_socket_refused(port->id) : RTE_MIN(too_long, taken);
    return taken;
}

/* A full port drops frames as a full switch would, and the link retransmits them. */
static void flush_queue(struct port_user *user, unsigned index)
{
    struct ports *ports = user->ports;
    struct port *port = &ports->port[index];
    struct port_queue *queue = &user->queues[index];
    unsigned taken = 0, refused = 0;

    lock_port(ports, port);
    if (likely(port->started && !port->closed)) {
        if (unlikely(ports->tap))
            show_to_tap(ports, index, true, queue->frames, queue->count);
        taken = transmit_queue(ports, port, queue, &refused);
    }
    const unsigned sent = taken - refused;

    port->sent += sent;
    port->dropped += queue->count - sent;
    user->counters->frames_sent += sent;
    user->counters->frames_dropped += queue->count - sent;
    unlock_port(ports, port);
    if (unlikely(taken < queue->count))
        rte_pktmbuf_free_bulk(queue->frames + taken, queue->count - taken);
    queue->count = 0;
    user->queued_ports &= ~(1U << index);
}

void ports_flush(struct port_user *user)
{
    while (user->queued_ports)
        flush_queue(user, __builtin_ctz(user->queued_ports));
}

/* Puts an Ethernet header before the mbuf's data, and queues it. */
static void enqueue_frame(struct port_user *user, unsigned index, struct rte_mbuf *mbuf,
                          struct rte_ether_addr to, uint16_t type)
{
    struct port_queue *queue = &user->queues[index];

    if (user->ports->vlan) {
        *(struct rte_vlan_hdr *)rte_pktmbuf_prepend(mbuf, RTE_VLAN_HLEN) =
            (struct rte_vlan_hdr){htons(user->ports->vlan), htons(type)};
        type = RTE_ETHER_TYPE_VLAN;
    }
    *(struct rte_ether_hdr *)rte_pktmbuf_prepend(mbuf, RTE_ETHER_HDR_LEN) =
        (struct rte_ether_hdr){to, user->ports->port[index].mac, htons(type)};
    queue->frames[queue->count++] = mbuf;
    user->queued_ports |= 1U << index;
    if (queue->count == PORT_BURST)
        flush_queue(user, index);
}

static void send_arp(struct port_user *user, unsigned index, uint32_t address,
                     const struct rte_ether_addr *requester)
{
    struct rte_arp_hdr packet = arp_packet(&user->ports->port[index].arp, address, requester);
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(user->ports->tx_pool);

    if (!mbuf)
        return;
    memcpy(rte_pktmbuf_append(mbuf, sizeof packet), &packet, sizeof packet);
    enqueue_frame(user, index, mbuf, requester ? *requester : broadcast, RTE_ETHER_TYPE_ARP);
}

/* Finds by ARP the MAC address of that host, or of the gateway to it. False until it is known. */
static bool resolve_mac(struct port_user *user, unsigned index, uint32_t address,
                        struct rte_ether_addr *mac)
{
    struct port *port = &user->ports->port[index];
    bool is_on_link = !((address ^ port->plan.address) & port->plan.mask) || !port->plan.gateway;
    uint32_t hop = is_on_link ? address : port->plan.gateway;
    bool ask;

    lock_port(user->ports, port);
    const struct rte_ether_addr *found = arp_find(&port->arp, hop, user->now, &ask);

    if (found)
        *mac = *found;
    unlock_port(user->ports, port);
    if (ask)
        send_arp(user, index, hop, NULL);
    return found;
}

/* The source port differs from link to link, so that switches and NICs can spread them. */
static void add_udp_headers(struct port_user *user, struct next_hop next_hop, struct rte_mbuf *mbuf)
{
    uint16_t length = mbuf->data_len + sizeof(struct udp_headers);
    uint16_t flow = scatter(next_hop.address + user->number) >> 50;
    struct udp_headers *headers = (struct udp_headers *)rte_pktmbuf_prepend(mbuf, sizeof *headers);

    headers->ip = (struct rte_ipv4_hdr){.version_ihl = RTE_IPV4_VHL_DEF,
                                        .total_length = htons(length),
                                        .fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
                                        .time_to_live = TIME_TO_LIVE,
                                        .next_proto_id = IPPROTO_UDP,
                                        .src_addr = user->ports->port[next_hop.port].plan.address,
                                        .dst_addr = (uint32_t)next_hop.address};
    headers->ip.hdr_checksum = rte_ipv4_cksum(&headers->ip);
    headers->udp =
        (struct rte_udp_hdr){htons(FIRST_SOURCE_PORT + flow), htons(next_hop.address >> 32),
                             htons(length - sizeof headers->ip), 0}; /* the link has a CRC */
}

void ports_send(struct port_user *user, struct next_hop next_hop, uint8_t *payload, size_t length)
{
    struct ports *ports = user->ports;
    struct rte_mbuf *mbuf = mbuf_of(payload);
    struct rte_ether_addr to = broadcast;

    if (!ports->udp_port && next_hop.address)
        memcpy(&to, &next_hop.address, sizeof to);
    if (ports->udp_port && !ports->port[next_hop.port].is_socket &&
        !resolve_mac(user, next_hop.port, (uint32_t)next_hop.address, &to)) {
        user->counters->frames_dropped++;
        return;
    }
    rte_mbuf_refcnt_update(mbuf, 1);
    mbuf->pkt_len = mbuf->data_len = length;
    if (ports->udp_port)
        add_udp_headers(user, next_hop, mbuf);
    enqueue_frame(user, next_hop.port, mbuf, to,
                  ports->udp_port ? RTE_ETHER_TYPE_IPV4 : LINK_ETHERTYPE);
}

/* Receiving. */

struct span {
    const uint8_t *bytes;
    size_t length;
};

/* Removes the first `length` bytes from the span and returns them, or NULL if it is too short. */
static const void *span_pull(struct span *span, size_t length)
{
    if (span->length < length)
        return NULL;
    span->bytes += length;
    span->length -= length;
    return span->bytes - length;
}

/*
 * Consumes the Ethernet header. Returns the EtherType in network order, or 0 if the frame is for
 * another VLAN. The port may have stripped the tag.
 */
static uint16_t parse_ethernet(const struct ports *ports, const struct rte_mbuf *mbuf,
                               struct span *span)
{
    const struct rte_ether_hdr *ether = span_pull(span, sizeof *ether);
    uint16_t tag = mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED ? mbuf->vlan_tci : 0;
    uint16_t type = ether ? ether->ether_type : 0;
    const struct rte_vlan_hdr *vlan =
        type == RTE_BE16(RTE_ETHER_TYPE_VLAN) ? span_pull(span, sizeof *vlan) : NULL;

    if (vlan) {
        tag = ntohs(vlan->vlan_tci);
        type = vlan->eth_proto;
    }
    return (tag & RTE_ETHER_MAX_VLAN_ID) == ports->vlan ? type : 0;
}

/* Consumes the IP and UDP headers. True if they are those of an unfragmented datagram for us. */
static bool parse_udp(const struct ports *ports, const struct port *port, struct span *span)
{
    const struct udp_headers *headers = span_pull(span, sizeof *headers);

    return headers && headers->ip.version_ihl == RTE_IPV4_VHL_DEF &&
           headers->ip.next_proto_id == IPPROTO_UDP &&
           !(headers->ip.fragment_offset & ~RTE_BE16(RTE_IPV4_HDR_DF_FLAG)) &&
           (port->is_socket || (headers->ip.dst_addr == port->plan.address &&
                                ntohs(headers->udp.dst_port) == ports->udp_port));
}

static void receive_arp(struct port_user *user, unsigned index, struct span span)
{
    struct port *port = &user->ports->port[index];
    struct rte_arp_hdr packet;

    if (span.length < sizeof packet)
        return;
    memcpy(&packet, span.bytes, sizeof packet);
    lock_port(user->ports, port);
    bool asked = arp_receive(&port->arp, &packet, user->now);

    unlock_port(user->ports, port);
    if (asked)
        send_arp(user, index, packet.arp_data.arp_sip, &packet.arp_data.arp_sha);
}

/*
 * Handles one received frame, whose `hash.usr` holds the index of its port. Returns false if the
 * mbuf was passed to another user, and so must not be freed.
 */
static bool receive_frame(struct port_user *user, struct rte_mbuf *mbuf, ports_sink *deliver,
                          void *sink)
{
    struct ports *ports = user->ports;
    const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(mbuf, const void *);
    struct span span = {(const uint8_t *)ether, mbuf->data_len};
    struct next_hop source = {.port = mbuf->hash.usr};

    for (unsigned at = CACHE_LINE_BYTES; at < span.length; at += CACHE_LINE_BYTES)
        __builtin_prefetch(span.bytes + at); /* another core or a NIC wrote it */
    uint16_t type = parse_ethernet(ports, mbuf, &span);

    if (ports->udp_port && type == RTE_BE16(RTE_ETHER_TYPE_ARP))
        receive_arp(user, source.port, span);
    if (ports->udp_port ? type != RTE_BE16(RTE_ETHER_TYPE_IPV4) ||
                              !parse_udp(ports, &ports->port[source.port], &span)
                        : type != RTE_BE16(LINK_ETHERTYPE))
        return true;
    if (ports->user_count > 1 && span.length >= WIRE_END_link) {
        struct port_user *owner =
            &ports->users[link_next_hub(span.bytes) % WINDOWS_PER_ISR % ports->user_count];

        if (owner != user) {
            bool full = rte_ring_enqueue(owner->inbox, mbuf);

            user->counters->frames_dropped += full;
            user->passed_on++;
            return full;
        }
    }
    memcpy(&source.address, &ether->src_addr, sizeof ether->src_addr);
    user->counters->frames_received++;
    deliver(sink, span.bytes, span.length, source);
    return true;
}

static unsigned receive_frames(struct port_user *user, struct rte_mbuf **frames, unsigned count,
                               ports_sink *deliver, void *sink)
{
    unsigned done = 0;

    for (unsigned i = 0; i < count; i++) {
        if (receive_frame(user, frames[i], deliver, sink))
            frames[done++] = frames[i];
    }
    rte_pktmbuf_free_bulk(frames, done);
    return count;
}

unsigned ports_receive(struct port_user *user, ports_sink *deliver, void *sink)
{
    struct ports *ports = user->ports;
    struct rte_mbuf *burst[PORT_BURST];
    unsigned total = 0;

    for (unsigned index = user->number; index < ports->count; index += ports->user_count) {
        struct port *port = &ports->port[index];
        unsigned count = port->started ? rte_eth_rx_burst(port->id, 0, burst, PORT_BURST) : 0;

        if (!count)
            continue;
        if (unlikely(port->closed)) {
            rte_pktmbuf_free_bulk(burst, count);
            continue;
        }
        if (unlikely(ports->tap)) {
            lock_port(ports, port);
            show_to_tap(ports, index, false, burst, count);
            unlock_port(ports, port);
        }
        for (unsigned i = 0; i < count; i++)
            burst[i]->hash.usr = index;
        port->received += count;
        total += receive_frames(user, burst, count, deliver, sink);
    }
    if (user->inbox)
        total += receive_frames(
            user, burst, rte_ring_dequeue_burst(user->inbox, (void **)burst, PORT_BURST, NULL),
            deliver, sink);
    return total;
}

bool ports_next_bounce(struct port_user *user, struct bounce *bounce)
{
    for (unsigned index = 0; index < user->ports->count; index++) {
        const struct port *port = &user->ports->port[index];

        if (port->is_socket &&
            bounces_next(udp_socket_bounces(port->id), &user->bounces_seen[index], bounce))
            return true;
    }
    return false;
}
