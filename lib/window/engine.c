/* The engine: applies what peers ask of a window's memory, with no help from its program. */
#include <errno.h>

#include "cau/reduction.h"
#include "window/window.h"

/* Of one FIFO, so that a busy peer does not starve the others. */
enum {
    PACKETS_PER_TURN = 256
};

/* A fence or its completion. False if the FIFO is full. */
static bool send_bare_rdma(struct shfi_peer *peer, enum fifo_role role, enum packet_type type,
                           uint64_t cookie, enum rdma_status status)
{
    struct producer *fifo = &peer->channel.out[role];
    struct header header = peer->header;
    uint64_t packet[WIRE_END_rdma / sizeof(uint64_t)] = {0};

    if (!producer_room(fifo, 1))
        return false;
    set_base_header_type(&header, type);
    set_base_pkt_len(&header, 1);
    set_rdma_pkt_len(packet, 1);
    set_rdma_rcxt_index(packet, 1);
    set_rdma_src_completion(packet, type == PACKET_FENCE);
    set_rdma_status(packet, status);
    set_rdma_cookie(packet, cookie);
    memcpy(producer_next(fifo) + WIRE_END_base, (uint8_t *)packet + WIRE_END_base,
           WIRE_END_rdma - WIRE_END_base);
    producer_append(fifo, header, 1, WIRE_END_rdma);
    channel_publish(&peer->channel, role);
    peer->window->traffic.sent[TRAFFIC_FULL_RDMA]++;
    return true;
}

void engine_publish_updates(struct shfi_peer *peer)
{
    uint32_t start = peer->channel.out[FIFO_REQUESTS].head;

    gups_append_run(&peer->gups);
    channel_publish(&peer->channel, FIFO_REQUESTS);
    peer->window->traffic.sent[TRAFFIC_GUPS] += peer->channel.out[FIFO_REQUESTS].head - start;
    peer->channel.duties &= ~PEER_STAGED;
}

static bool answer_fence(struct shfi_peer *peer, const uint8_t *packet)
{
    enum rdma_status status = peer->refused_updates ? RDMA_TRANSLATION_FAULT : RDMA_GOOD;

    gups_drain(&peer->window->target);
    if (!(peer->channel.duties & (PEER_ENDED | PEER_CLOSED)) &&
        !send_bare_rdma(peer, FIFO_REPLIES, PACKET_FULL_COMPLETION, rdma_cookie(packet), status))
        return false;
    peer->refused_updates = false;
    peer->window->traffic.received++;
    return true;
}

/* From another host, a CAU packet comes by FIFO. It goes in the slot that a local peer would use.
 */
static void fill_slot(struct shfi_peer *peer, const uint8_t *packet)
{
    uint8_t copy[LINE_BYTES];

    memcpy(copy, packet, sizeof copy);
    if (cau_group_id(copy) < CHANNEL_TREES)
        memcpy((*peer->channel.slots_in)[cau_group_id(copy)][cau_entry(copy)], copy, sizeof copy);
    else
        peer->window->counters.malformed++;
}

/* False if the request has to wait. */
static bool serve_request(struct shfi_peer *peer, const struct header *header,
                          const uint8_t *packet)
{
    struct shfi_window *window = peer->window;
    unsigned type = base_header_type(header);

    if (base_job_id(header) != window->call.job)
        window->counters.wrong_job++;
    else if (type == PACKET_FENCE)
        return answer_fence(peer, packet);
    else if (type == PACKET_CAU_REDUCE || type == PACKET_CAU_MULTICAST)
        fill_slot(peer, packet);
    else
        window->counters.malformed++;
    return true;
}

static void serve_requests(struct shfi_peer *peer, unsigned most)
{
    struct shfi_window *window = peer->window;
    struct consumer *fifo = &peer->channel.in[FIFO_REQUESTS];
    uint32_t start = fifo->tail;
    struct header header;

    for (const uint8_t *packet;
         fifo->tail - start < most && (packet = consumer_peek(fifo, &header));) {
        uint32_t before = fifo->tail;

        if (type_is_gups(base_header_type(&header))) {
            peer->refused_updates |= gups_take(&window->target, fifo, most) > 0;
            window->traffic.received += fifo->tail - before; /* each is one line */
        } else if (serve_request(peer, &header, packet)) {
            consumer_advance(fifo, packet_lines(&header));
        }
        if (fifo->tail == before)
            break;
    }
    window->work += fifo->tail != start;
    channel_release(&peer->channel, FIFO_REQUESTS);
}

static void note_flush_failure(struct shfi_peer *peer, int status)
{
    peer->window->flush_status = status;
    peer->window->flush_culprit = peer->channel.call.to;
}

static void finish_fence(struct shfi_peer *peer, int status)
{
    peer->window->fencing_peers--;
    peer->window->work++;
    peer->channel.duties &= ~PEER_FENCING;
    if (peer->fence_is_users) {
        peer->fence_status = status;
        peer->channel.duties |= PEER_FENCED;
    }
    if (status && (!peer->fence_is_users || peer->flush_waits))
        note_flush_failure(peer, status);
    peer->flush_waits = false;
}

static void take_reply(struct shfi_peer *peer)
{
    struct shfi_window *window = peer->window;
    struct consumer *fifo = &peer->channel.in[FIFO_REPLIES];
    struct header header;
    const uint8_t *packet = consumer_peek(fifo, &header);

    if (!packet)
        return;
    if (base_job_id(&header) != window->call.job)
        window->counters.wrong_job++;
    else if (base_header_type(&header) == PACKET_FULL_COMPLETION &&
             peer->channel.duties & PEER_FENCING)
        finish_fence(peer, rdma_status(packet) ? -EFAULT : 0);
    else if (!(peer->channel.duties & PEER_CLOSED))
        window->counters.malformed++;
    consumer_advance(fifo, packet_lines(&header));
    channel_release(&peer->channel, FIFO_REPLIES);
    window->traffic.received++;
}

static void note_drained(struct shfi_peer *peer)
{
    struct channel *channel = &peer->channel;
    int status = -verdict_errno(channel->verdict);

    if (channel->duties & PEER_FENCING)
        finish_fence(peer, status);
    if (peer->unfenced) {
        note_flush_failure(peer, status);
        peer->unfenced = false;
        peer->window->unfenced_peers--;
    }
    channel->duties |= PEER_DRAINED;
    peer->window->has_dead = true;
    peer->window->work++;
}

static void do_duties(struct shfi_peer *peer)
{
    struct channel *channel = &peer->channel;

    if (channel->duties & PEER_STAGED) {
        engine_publish_updates(peer);
        peer->window->work++;
    }
    if (channel->duties & PEER_FENCE_OWED &&
        send_bare_rdma(peer, FIFO_REQUESTS, PACKET_FENCE, peer->fence_cookie, RDMA_GOOD)) {
        channel->duties &= ~PEER_FENCE_OWED;
        peer->window->work++;
    }
    if ((channel->duties & (PEER_ENDED | PEER_DRAINED)) == PEER_ENDED &&
        consumer_is_empty(&channel->in[FIFO_REQUESTS]) &&
        consumer_is_empty(&channel->in[FIFO_REPLIES]))
        note_drained(peer);
}

void engine_run(struct shfi_window *window)
{
    struct poller *poller = &window->endpoint.poller;

    poller_poll(poller);
    for (unsigned i = 0; i < poller->hot_count; i++) {
        struct channel *channel = poller->hot[i];
        struct shfi_peer *peer = (struct shfi_peer *)channel;

        if (!consumer_is_empty(&channel->in[FIFO_REQUESTS]))
            serve_requests(peer, PACKETS_PER_TURN);
        if (unlikely(!consumer_is_empty(&channel->in[FIFO_REPLIES])))
            take_reply(peer);
        if (unlikely(channel->duties & ENGINE_DUTIES))
            do_duties(peer);
    }
    if (!gups_is_drained(&window->target))
        gups_drain(&window->target);
}

bool engine_sip(struct shfi_window *window, unsigned packets)
{
    struct poller *poller = &window->endpoint.poller;

    /* Sips keep the stand-in away, so now and then they must do all that it would. */
    if (unlikely(atomic_load_explicit(&window->ticked, memory_order_relaxed))) {
        atomic_store_explicit(&window->ticked, false, memory_order_relaxed);
        engine_run(window);
        window_run_hub(window);
    }
    poller_poll(poller);
    for (unsigned left = poller->hot_count; left; left--) {
        window->next_sip = window->next_sip + 1 < poller->hot_count ? window->next_sip + 1 : 0;
        struct channel *channel = poller->hot[window->next_sip];

        if (!consumer_is_empty(&channel->in[FIFO_REQUESTS])) {
            serve_requests((struct shfi_peer *)channel, packets);
            return true;
        }
    }
    return false;
}
