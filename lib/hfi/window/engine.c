/*
 * The engine: the software counterpart of an adapter's RDMA engine. It applies peers' requests to
 * the window's memory with no help from the program, takes their replies, and sends what is
 * pending. It runs in the owner's polls, or else on the progress thread.
 */
#include "hfi/window/internal.h"

enum {
    LINES_PER_TURN = 256, /* from one FIFO, so that a busy peer does not starve the others */
};

static void serve_cau(struct shfi_peer *peer, const struct header *header, const uint8_t *packet)
{
    int id = cau_take(&peer->cau, header, packet);

    if (id < 0)
        peer->window->counters.malformed++;
    else
        peer->window->busy_groups |= UINT64_C(1) << id;
}

static inline bool serve_rdma(struct shfi_peer *peer, const struct header *header,
                              const uint8_t *packet)
{
    struct shfi_window *window = peer->window;

    if (!gups_is_drained(&window->target))
        gups_drain(&window->target);
    struct rdma_target *target = base_dst_cau(header) ? &peer->cau_target : &peer->target;
    bool served = unlikely(base_header_type(header) == PACKET_FENCE)
                      ? rdma_serve_fence(target, packet)
                      : rdma_serve(target, header, packet);

    window->traffic.received += served;
    return served;
}

/* False if the request has to wait. */
static bool serve_request(struct shfi_peer *peer, const struct header *header,
                          const uint8_t *packet)
{
    struct shfi_window *window = peer->window;
    unsigned type = base_header_type(header);

    if (base_job_id(header) != window->conn.job)
        window->counters.wrong_job++;
    else if (cau_takes(header))
        serve_cau(peer, header, packet);
    else if (type_is_rdma(type))
        return serve_rdma(peer, header, packet);
    else
        window->counters.malformed++;
    return true;
}

static void serve_requests(struct shfi_peer *peer, unsigned most)
{
    struct shfi_window *window = peer->window;
    struct consumer *fifo = &peer->channel.in[FIFO_REQUESTS];
    uint32_t start = fifo->tail;
    unsigned work = peer->target.work + peer->cau_target.work;
    struct header header;

    for (const uint8_t *packet;
         fifo->tail - start < most && (packet = consumer_peek(fifo, &header));) {
        uint32_t before = fifo->tail;

        if (type_is_gups(base_header_type(&header))) {
            if (unlikely(gups_take(&window->target, fifo, most)) && !peer->target.refused)
                peer->target.refused = rdma_status_for(window->target.refusal);
            window->traffic.received += fifo->tail - before; /* each is one line */
        } else {
            consumer_prefetch(fifo, &header);
            consumer_advance(fifo,
                             serve_request(peer, &header, packet) ? packet_lines(&header) : 0);
        }
        if (fifo->tail == before)
            break;
    }
    window->work += fifo->tail != start || peer->target.work + peer->cau_target.work != work;
    channel_publish(&peer->channel, FIFO_REPLIES);
    channel_release(&peer->channel, FIFO_REQUESTS);
    if (unlikely(rdma_has_notification(&peer->target)))
        peer->owner_flags |= OWNER_REPORTS;
}

static void note_flush_failure(struct shfi_peer *peer, int status)
{
    peer->window->flush_status = status;
    peer->window->flush_culprit = peer->channel.conn.to;
}

static void finish_fence(struct shfi_peer *peer, int status)
{
    peer->window->fencing_peers--;
    peer->window->work++;
    peer->engine_flags &= ~ENGINE_FENCING;
    if (peer->fence_is_users) {
        peer->fence_status = status;
        peer->owner_flags |= OWNER_FENCED;
    }
    if (status && (!peer->fence_is_users || peer->flush_waits))
        note_flush_failure(peer, status);
    peer->flush_waits = false;
}

static inline void note_reports(struct shfi_peer *peer)
{
    if (rdma_has_report(&peer->source))
        peer->owner_flags |= OWNER_REPORTS;
}

static inline void take_reply(struct shfi_peer *peer, const struct header *header,
                              const uint8_t *packet)
{
    struct shfi_window *window = peer->window;

    if (unlikely(base_job_id(header) != window->conn.job))
        window->counters.wrong_job++;
    else if (likely(rdma_take_reply(base_dst_cau(header) ? &peer->cau_source : &peer->source,
                                    header, packet)))
        return;
    else if (base_header_type(header) == PACKET_FULL_COMPLETION &&
             (peer->engine_flags & (ENGINE_FENCING | ENGINE_FENCE_UNSENT)) == ENGINE_FENCING)
        finish_fence(peer, rdma_end_fence(&peer->source, packet));
    else if (peer->use != PEER_CLOSED)
        window->counters.malformed++;
}

static void take_replies(struct shfi_peer *peer)
{
    struct consumer *fifo = &peer->channel.in[FIFO_REPLIES];
    const uint32_t start = fifo->tail;
    struct header header;

    for (const uint8_t *packet;
         fifo->tail - start < LINES_PER_TURN && (packet = consumer_peek(fifo, &header));) {
        consumer_prefetch(fifo, &header);
        take_reply(peer, &header, packet);
        consumer_advance(fifo, packet_lines(&header));
        channel_release(&peer->channel, FIFO_REPLIES);
        peer->window->traffic.received++;
    }
    peer->window->work++;
    note_reports(peer);
}

void engine_issue(struct shfi_peer *peer)
{
    unsigned work = peer->source.work;

    if (unlikely(peer->state != PEER_OPEN))
        return;
    rdma_issue(&peer->source);
    peer->window->work += peer->source.work != work;
    if (!rdma_is_issuing(&peer->source))
        peer->engine_flags &= ~ENGINE_ISSUING;
    note_reports(peer);
}

/* The ended channel's last request and reply have been taken, so whatever is unfinished fails. */
static void note_drained(struct shfi_peer *peer)
{
    struct channel *channel = &peer->channel;
    int status = -conn_status_errno(channel->status);

    if (peer_clear_unfenced(peer))
        note_flush_failure(peer, status);
    rdma_fail(&peer->source, status);
    rdma_fail(&peer->cau_source, status);
    peer->window->busy_groups |= peer->group_holds ? UINT64_MAX : 0;
    note_reports(peer);
    if (peer->engine_flags & ENGINE_FENCING)
        finish_fence(peer, status);
    peer->state = PEER_DRAINED;
    peer->window->may_reap = true;
    peer->window->work++;
}

/*
 * Does the work of the peer's engine flags. The order matters: a fence goes after the operations
 * before it, and a disconnect after everything.
 */
static void do_pending(struct shfi_peer *peer)
{
    struct channel *channel = &peer->channel;

    if (peer->engine_flags & (ENGINE_UNPUBLISHED | ENGINE_ISSUING)) {
        peer->window->work += peer->engine_flags & ENGINE_UNPUBLISHED;
        if (peer->engine_flags & ENGINE_ISSUING)
            engine_issue(peer);
        peer_publish_requests(peer);
    }
    if (peer->engine_flags & ENGINE_STALE_MAPPINGS && !(peer->owner_flags & OWNER_BORROWED)) {
        mappings_sweep(&peer->source.mappings, channel);
        peer->engine_flags &= ~ENGINE_STALE_MAPPINGS;
    }
    if ((peer->engine_flags & (ENGINE_FENCE_UNSENT | ENGINE_ISSUING)) == ENGINE_FENCE_UNSENT &&
        rdma_send_fence(&peer->source, peer->fence_cookie)) {
        peer->engine_flags &= ~ENGINE_FENCE_UNSENT;
        peer->window->work++;
    }
    if (peer->engine_flags & ENGINE_GROUP_FINS && peer->state != PEER_CONNECTING) {
        cau_send_fins(&peer->cau);
        peer->engine_flags &= ~(peer->cau.fins_owed ? 0 : ENGINE_GROUP_FINS);
        peer->window->work += !peer->cau.fins_owed;
    }
    if (peer->engine_flags & ENGINE_POSTING)
        peer_advance_posts(peer);
    if (peer->use == PEER_LINGERING && peer_is_clear_of_groups(peer))
        peer_disconnect(peer);
    if (peer->state == PEER_ENDED && consumer_is_empty(&channel->in[FIFO_REQUESTS]) &&
        consumer_is_empty(&channel->in[FIFO_REPLIES]))
        note_drained(peer);
}

/* Wakes the progress thread of any peer that owes us a reply and is not polling. */
static __rte_noinline void prod_late_peers(struct shfi_window *window)
{
    const struct poller *poller = &window->endpoint.poller;

    for (unsigned i = 0; i < poller->hot_count; i++) {
        struct shfi_peer *peer = (struct shfi_peer *)poller->hot[i];

        if (peer->state == PEER_OPEN &&
            (peer->source.completed != peer->source.submitted ||
             (peer->engine_flags & ENGINE_FENCING && !window->flush_is_collective)))
            channel_prod(&peer->channel, peer->source.work);
    }
}

void engine_run(struct shfi_window *window)
{
    struct poller *poller = &window->endpoint.poller;

    if (unlikely(poller_poll(poller)) && (window->unfenced_peers || window->fencing_peers))
        prod_late_peers(window);
    for (unsigned i = 0; i < poller->hot_count; i++) {
        struct channel *channel = poller->hot[i];
        struct shfi_peer *peer = (struct shfi_peer *)channel;

        if (!consumer_is_empty(&channel->in[FIFO_REQUESTS]))
            serve_requests(peer, LINES_PER_TURN);
        if (unlikely(!consumer_is_empty(&channel->in[FIFO_REPLIES])))
            take_replies(peer);
        if (unlikely(peer_needs_engine(peer)))
            do_pending(peer);
    }
    if (!gups_is_drained(&window->target))
        gups_drain(&window->target);
    if (window->busy_groups)
        groups_advance(window);
}

bool engine_poll_partial(struct shfi_window *window, unsigned lines)
{
    struct poller *poller = &window->endpoint.poller;

    /*
     * A partial poll counts as a poll, so the progress thread does not take over. Each time that
     * thread has woken, do the full poll that it would have done.
     */
    if (unlikely(atomic_load_explicit(&window->ticked, memory_order_relaxed))) {
        atomic_store_explicit(&window->ticked, false, memory_order_relaxed);
        engine_run(window);
        window_run_hub(window);
    }
    poller_poll(poller);
    for (unsigned left = poller->hot_count; left; left--) {
        window->next_partial =
            window->next_partial + 1 < poller->hot_count ? window->next_partial + 1 : 0;
        struct channel *channel = poller->hot[window->next_partial];

        if (!consumer_is_empty(&channel->in[FIFO_REQUESTS])) {
            serve_requests((struct shfi_peer *)channel, lines);
            return true;
        }
    }
    return false;
}
