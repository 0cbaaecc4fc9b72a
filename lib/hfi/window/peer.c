/*
 * A peer's life: it is made by our connect request or by its own, and freed when nobody can name
 * it.
 */
#include <errno.h>

#include "core/base/error.h"
#include "hfi/window/internal.h"

static struct shfi_peer *new_peer(struct shfi_window *window, uint64_t address)
{
    struct shfi_peer *peer = calloc(1, sizeof *peer);
    struct connect_request request = window->conn;

    if (!peer)
        return NULL;
    request.to = address;
    if (address_isr(address) != window->fabric.folder.isr) /* reads must fill a longer round trip */
        request.log2_lines[FIFO_REPLIES] = request.log2_lines[FIFO_REQUESTS];
    channel_init(&peer->channel, &request);
    peer->state = PEER_CONNECTING;
    peer->window = window;
    peer->reader = record_reader(&peer->channel.in[FIFO_MESSAGES], request.job, PACKET_SEND_RECEIVE,
                                 &window->counters);
    peer->wire = (struct rdma_wire){
        .channel = &peer->channel, .traffic = &window->traffic, .updates = &peer->gups};
    peer->source.wire = peer->target.wire = &peer->wire;
    peer->target.regions = &window->regions;
    peer->target.refusals = &window->counters;
    peer->target.blocked_calls = &window->blocked_calls;
    peer->cau.wire = peer->wire;
    peer->cau_target = peer->target;
    peer->cau_source.wire = peer->cau_target.wire = &peer->cau.wire;
    peer->cau_target.drops_notifications = true;
    STAILQ_INIT(&peer->posts);
    return peer;
}

/*
 * A window may close its channel to us and open another. True if there is such an ended channel
 * from that address with work left in it: unread messages if with_messages, and otherwise requests.
 * If `newer` is not NULL, only channels older than that one count.
 */
static bool has_ended_channel(const struct shfi_window *window, const struct channel *newer,
                              uint64_t address, bool with_messages)
{
    const struct channel *channel =
        newer ? LIST_NEXT(newer, entry) : LIST_FIRST(&window->endpoint.channels);

    for (; channel; channel = LIST_NEXT(channel, entry)) { /* from newer to older */
        const struct shfi_peer *peer = (const struct shfi_peer *)channel;

        if (channel->conn.to == address && peer_has_ended(peer) && peer->use != PEER_CLOSED &&
            (with_messages ? !record_reader_is_drained(&peer->reader) : peer->state == PEER_ENDED))
            return true;
    }
    return false;
}

bool peer_has_predecessor(const struct shfi_peer *peer)
{
    return has_ended_channel(peer->window, &peer->channel, peer->channel.conn.to, true);
}

static enum conn_status on_connect_requested(void *owner, const struct connect_request *request,
                                             struct channel **channel)
{
    struct shfi_window *window = owner;
    struct channel *existing = endpoint_find(&window->endpoint, request->from, window->conn.job);
    enum conn_status status =
        endpoint_check_request(&window->endpoint, window->conn.job, request, existing);

    if (!status && has_ended_channel(window, NULL, request->from, false))
        status = CONN_BUSY;
    if (status)
        return status;
    *channel = existing ? existing : (struct channel *)new_peer(window, request->from);
    return *channel ? CONN_OK : CONN_NO_ROOM;
}

static void on_opened(void *owner, struct channel *channel)
{
    struct shfi_peer *peer = (struct shfi_peer *)channel;
    const struct connect_request *request = &channel->conn;

    peer->wire.header = channel_header(channel, PACKET_SEND_RECEIVE);
    peer->cau.wire.header = cau_header(channel);
    peer->writer =
        (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES], .header = peer->wire.header};
    peer->gups = gups_writer(&channel->out[FIFO_REQUESTS], request->job, address_isr(request->to),
                             address_window(request->to));
    peer->source.own_regions = channel->near == channel->far ? &peer->window->regions : NULL;
    peer->state = PEER_OPEN;
    if (peer_has_predecessor(peer))
        peer->owner_flags |= OWNER_QUEUED;
}

static void on_ended(void *owner, struct channel *channel)
{
    struct shfi_window *window = owner;
    struct shfi_peer *peer = (struct shfi_peer *)channel;

    if (peer->use == PEER_CLOSED && channel->near && conn_status_is_link_failure(channel->status))
        window->close_status = -conn_status_errno(channel->status);
    peer->state = PEER_ENDED;
    peer->engine_flags &=
        ~(ENGINE_UNPUBLISHED | ENGINE_ISSUING | ENGINE_FENCE_UNSENT | ENGINE_GROUP_FINS);
    peer->target.sends_no_replies = peer->cau_target.sends_no_replies = true;
    gups_drop_run(&peer->gups);
    window->may_reap = true;
}

static bool has_pending(const struct channel *channel)
{
    const struct shfi_peer *peer = (const struct shfi_peer *)channel;

    return peer_needs_engine(peer) || peer_needs_owner(peer);
}

static void count_messages(struct traffic *traffic, const struct shfi_peer *peer)
{
    traffic->sent[TRAFFIC_MESSAGES] += peer->writer.packets;
    traffic->received += peer->reader.packets;
}

struct traffic window_traffic(const struct shfi_window *window)
{
    struct traffic traffic = window->traffic;
    const struct channel *channel;

    LIST_FOREACH (channel, &window->endpoint.channels, entry)
        count_messages(&traffic, (const struct shfi_peer *)channel);
    return traffic;
}

static void on_inquired(void *owner, uint64_t peer, struct window_report *report)
{
    const struct shfi_window *window = owner;
    const struct traffic traffic = window_traffic(window);

    inquiry_describe(&window->endpoint, peer, "window", &traffic, report);
    report->job = window->conn.job;
}

static void on_area_offered(void *owner, struct channel *channel, const struct area_offer *offer,
                            int file)
{
    struct shfi_peer *peer = (struct shfi_peer *)channel;

    if (channel->state != CHANNEL_OPEN || channel->relayed)
        return;
    if (file >= 0)
        mappings_add(&peer->source.mappings, channel, offer, file, peer->window->borrows);
    else
        peer_add_pending(peer, ENGINE_STALE_MAPPINGS, 0);
}

const struct endpoint_ops peer_endpoint_ops = {.connect_requested = on_connect_requested,
                                               .opened = on_opened,
                                               .ended = on_ended,
                                               .inquired = on_inquired,
                                               .has_pending = has_pending,
                                               .area_offered = on_area_offered};

/*
 * With even_if_ended, an exact address also finds a peer that connected, sent and left before the
 * program opened it, since that is the peer that the program means.
 */
static struct shfi_peer *find_peer(struct shfi_window *window, uint64_t address, bool even_if_ended)
{
    struct channel *channel;

    LIST_FOREACH (channel, &window->endpoint.channels, entry) {
        struct shfi_peer *peer = (struct shfi_peer *)channel;
        bool live = channel->state < CHANNEL_CLOSING;

        if (peer->use == PEER_CLOSED || peer->state == PEER_GONE)
            continue;
        if (live ? address_matches(address, channel->conn.to) ||
                       address_matches(channel->conn.to, address)
                 : even_if_ended && address_is_exact(address) && address == channel->conn.to)
            return peer;
    }
    return NULL;
}

int peer_open(struct shfi_window *window, uint64_t address, bool even_if_ended,
              struct shfi_peer **result)
{
    struct shfi_peer *peer = find_peer(window, address, even_if_ended);

    if (!peer) {
        peer = new_peer(window, address);
        int error = peer ? endpoint_connect(&window->endpoint, &peer->channel,
                                            now_ns() + window->connect_timeout)
                         : fail_no_memory();

        if (error) {
            free(peer);
            return error;
        }
    }
    peer->use = PEER_IN_USE;
    *result = peer;
    return 0;
}

void peer_disconnect(struct shfi_peer *peer)
{
    struct shfi_window *window = peer->window;

    if (peer->engine_flags & ENGINE_UNPUBLISHED)
        peer_publish_requests(peer);
    if (peer->engine_flags & ENGINE_GROUP_FINS && peer->state == PEER_OPEN)
        cau_send_fins(&peer->cau);
    if (peer->owner_flags & OWNER_BORROWED)
        peer_return_references(peer, UINT32_MAX);
    rdma_drop(&peer->source);
    rdma_fail(&peer->cau_source, -EPIPE);
    peer->target.sends_no_replies = peer->target.drops_notifications =
        peer->cau_target.sends_no_replies = true;
    peer->target.notifications_taken = peer->target.notifications_made;
    peer_clear_unfenced(peer);
    window->fencing_peers -= !!(peer->engine_flags & ENGINE_FENCING);
    window->last_sender = NULL;
    window->may_reap = true;
    peer->use = PEER_CLOSED;
    peer->engine_flags = peer->owner_flags = 0;
    endpoint_disconnect(&window->endpoint, &peer->channel, CONN_CLOSED);
}

void peer_free(struct shfi_peer *peer)
{
    count_messages(&peer->window->traffic, peer);
    peer->window->last_sender = NULL;
    STAILQ_CONCAT(&peer->window->spare_posts, &peer->posts);
    rdma_source_free(&peer->source);
    rdma_source_free(&peer->cau_source);
    rdma_target_free(&peer->target);
    endpoint_drop(&peer->window->endpoint, &peer->channel, CONN_CLOSED);
    free(peer);
}

/* True for a peer that connected, sent only requests and left, so no event has ever named it. */
static bool is_unknown_to_program(const struct shfi_peer *peer)
{
    const struct consumer *messages = &peer->channel.in[FIFO_MESSAGES];

    return peer->state == PEER_DRAINED && peer->use == PEER_IN_USE && !peer->is_known &&
           !peer->engine_flags && !peer->owner_flags && !messages->tail &&
           consumer_is_empty(messages);
}

static bool has_no_more_events(const struct shfi_peer *peer)
{
    return peer->state == PEER_GONE || (peer->state == PEER_DRAINED && peer->use == PEER_CLOSED);
}

void window_reap_peers(struct shfi_window *window, bool at_poll)
{
    window->may_reap &= !at_poll;
    for (struct channel *channel = LIST_FIRST(&window->endpoint.channels), *next; channel;
         channel = next) {
        struct shfi_peer *peer = (struct shfi_peer *)channel;

        next = LIST_NEXT(channel, entry);
        if (!(at_poll ? has_no_more_events(peer) : is_unknown_to_program(peer)))
            continue;
        if (!peer->opens && !peer->group_holds)
            peer_free(peer);
        else if (at_poll && channel->hot)
            poller_remove(&window->endpoint.poller, channel);
    }
}

int peer_refuse(struct shfi_peer *peer, enum fifo_role role)
{
    if (peer_has_ended(peer))
        return channel_failure(&peer->channel);
    peer->blocked_fifos |= 1U << role;
    peer_add_pending(peer, 0, OWNER_BLOCKED);
    return -EAGAIN;
}

int peer_explain_refusal(uint64_t address, int status)
{
    return fail(-status, "window %u:%u refused an operation: %s", address_isr(address),
                address_window(address), rdma_reason(status));
}

int shfi_peer_open(shfi_window *window, shfi_address address, shfi_peer **peer)
{
    window_enter(window);
    int error = peer_open(window, address, true, peer);

    if (!error)
        (*peer)->opens++;
    window_leave(window);
    return error;
}

/* Until both ends have left a group, the channel must stay open to carry our FIN and the peer's. */
bool peer_is_clear_of_groups(const struct shfi_peer *peer)
{
    return peer_has_ended(peer) || !cau_awaits_fins(&peer->cau);
}

static void begin_lingering(struct shfi_peer *peer)
{
    if (peer->use == PEER_IN_USE)
        peer->use = PEER_LINGERING;
    poller_heat(&peer->window->endpoint.poller, &peer->channel);
}

void shfi_peer_close(shfi_peer *peer)
{
    if (!peer)
        return;
    window_enter(peer->window);
    if (peer->opens)
        peer->opens--;
    const bool uses_programs_memory =
        peer->engine_flags & ENGINE_POSTING || peer->source.completed != peer->source.submitted;

    if (!peer->opens &&
        (uses_programs_memory || (!peer->group_holds && peer_is_clear_of_groups(peer))))
        peer_disconnect(peer);
    else if (!peer->opens && !peer->group_holds)
        begin_lingering(peer);
    window_leave(peer->window);
}

shfi_address shfi_peer_address(const shfi_peer *peer)
{
    window_enter(peer->window);
    shfi_address address = peer->channel.conn.to;

    window_leave(peer->window);
    return address;
}

void **shfi_peer_context(shfi_peer *peer)
{
    return &peer->context;
}
