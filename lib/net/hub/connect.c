/*
 * Opening and closing proxy channels, with the control parcels that two relays exchange, and
 * dispatching the parcels that arrive. relay.h has the state diagram, and the names that the
 * control parcels have on the wire.
 */
#include "net/hub/internal.h"

/*
 * A hub that follows the protocol cannot make us queue more than a reply and a disconnect for each
 * of its proxy channels.
 */
enum {
    MOST_CONTROL_PARCELS = 4 * RELAY_MAX_PROXIES
};

/* Sending control parcels. */

static struct control_parcel *new_control_parcel(struct remote_hub *remote)
{
    if (remote->control_count == remote->control_capacity) {
        unsigned room = 2 * remote->control_capacity + 8;
        struct control_parcel *grown =
            room < 2 * MOST_CONTROL_PARCELS
                ? reallocarray(remote->control_queue, room, sizeof *grown)
                : NULL;

        if (!grown)
            return NULL;
        remote->control_queue = grown;
        remote->control_capacity = room;
    }
    return &remote->control_queue[remote->control_count++];
}

static void queue_control_parcel(struct remote_hub *remote, enum parcel_kind kind,
                                 unsigned remote_id, unsigned id,
                                 const struct connect_request *request, enum conn_status status)
{
    struct control_parcel *control = new_control_parcel(remote);

    schedule_flush(remote);
    if (!control) {
        remote->control_overflowed = true;
        return;
    }
    *control = (struct control_parcel){{parcel_header(kind, remote_id, WIRE_END_call)}};
    void *body = &control->bytes[1];

    /* A proxy channel's request runs from the remote window to ours, but we speak for ours. */
    set_call_from(body, request->to);
    set_call_to(body, request->from);
    set_call_job_id(body, request->job);
    set_call_mirror(body, id);
    set_call_verdict(body, status);
    set_call_log2_messages(body, request->log2_lines[FIFO_MESSAGES]);
    set_call_log2_requests(body, request->log2_lines[FIFO_REQUESTS]);
    set_call_log2_replies(body, request->log2_lines[FIFO_REPLIES]);
    set_call_has_lanes(body, request->has_lanes != 0);
}

static void queue_control_for(struct proxy_channel *proxy, enum parcel_kind kind,
                              enum conn_status status)
{
    queue_control_parcel(proxy->remote, kind, proxy->remote_id, proxy->id, &proxy->channel.conn,
                         status);
}

void relay_send_control_parcels(struct remote_hub *remote)
{
    unsigned sent = 0;
    size_t room;

    for (uint8_t *at; sent < remote->control_count &&
                      (at = link_reserve(&remote->link, sizeof(struct control_parcel), &room,
                                         remote->relay->now));) {
        memcpy(at, &remote->control_queue[sent++], sizeof(struct control_parcel));
        link_commit(&remote->link, sizeof(struct control_parcel));
    }
    remote->control_count -= sent;
    memmove(remote->control_queue, remote->control_queue + sent,
            remote->control_count * sizeof(struct control_parcel));
}

/*
 * Proxy channels. An id is free again only when both hubs have disconnected, so a parcel never
 * reaches a later channel that has reused the id.
 */

static struct proxy_channel *
new_proxy(struct remote_hub *remote, const struct connect_request *request, enum proxy_state state)
{
    struct relay *relay = remote->relay;
    struct proxy_channel *proxy =
        relay->proxy_count < RELAY_MAX_PROXIES ? calloc(1, sizeof *proxy) : NULL;

    if (!proxy || (request->has_lanes && !lanes_init(proxy))) {
        free(proxy);
        return NULL;
    }
    channel_init(&proxy->channel, request);
    proxy->remote = remote;
    proxy->state = state;
    while (relay->by_id[proxy->id])
        proxy->id++;
    relay->by_id[proxy->id] = proxy;
    relay->proxy_count++;
    LIST_INSERT_HEAD(&remote->proxies, proxy, entry);
    remote->link.needed = true;
    return proxy;
}

static void report_proxy_event(const struct proxy_channel *proxy, enum hub_event_kind kind,
                               enum conn_status status)
{
    const struct relay *relay = proxy->remote->relay;
    const struct connect_request *request = &proxy->channel.conn;

    relay->ops->report(relay->owner, (struct hub_event){kind, status, proxy->remote->link.id,
                                                        HUB_NONE, request->to, request->from});
}

static void free_proxy(struct proxy_channel *proxy, enum conn_status status)
{
    struct relay *relay = proxy->remote->relay;

    if (proxy->state == PROXY_CONNECTING_REMOTE)
        relay->ops->reply(relay->owner, proxy, status);
    if (proxy->state >= PROXY_OPEN)
        report_proxy_event(proxy, EVENT_PEER_ENDED, status);
    relay->ops->release(relay->owner, proxy, status);
    relay->by_id[proxy->id] = NULL;
    relay->proxy_count--;
    LIST_REMOVE(proxy, entry);
    proxy->remote->link.needed = !LIST_EMPTY(&proxy->remote->proxies);
    if (proxy->lanes)
        lanes_free(proxy);
    free(proxy);
}

static void disconnect_proxy(struct proxy_channel *proxy, enum conn_status status)
{
    queue_control_for(proxy, PARCEL_DISCONNECT, status);
    proxy->state = PROXY_DISCONNECTING;
}

enum conn_status relay_connect(struct relay *relay, const struct connect_request *request,
                               struct proxy_channel **proxy)
{
    struct remote_hub *remote = relay_remote_hub(relay, config_hub_for(relay->config, request->to));
    struct connect_request reversed = *request;

    if (!remote || address_isr(request->from) != config_isr(relay->config))
        return CONN_NO_ROUTE;
    reversed.from = request->to;
    reversed.to = request->from;
    *proxy = new_proxy(remote, &reversed, PROXY_CONNECTING_REMOTE);
    if (!*proxy)
        return CONN_NO_ROOM;
    (*proxy)->requested_at = relay->now;
    if (remote->link.state == LINK_DOWN)
        relay_connect_or_ping(remote);
    queue_control_for(*proxy, PARCEL_CONNECT, CONN_OK);
    return CONN_OK;
}

void relay_opened(struct proxy_channel *proxy)
{
    if (proxy->state == PROXY_CONNECTING_LOCAL)
        queue_control_for(proxy, PARCEL_CONNECT_REPLY, CONN_OK);
    proxy->state = PROXY_OPEN;
    report_proxy_event(proxy, EVENT_PEER_OPENED, CONN_OK);
}

void relay_ended(struct proxy_channel *proxy)
{
    proxy->has_backlog = true; /* relay_pump() disconnects, once the FIFOs are empty */
    if (proxy->state != PROXY_CONNECTING_LOCAL)
        return;
    queue_control_for(proxy, PARCEL_CONNECT_REPLY, proxy->channel.status);
    free_proxy(proxy, proxy->channel.status);
}

bool relay_pump(struct proxy_channel *proxy)
{
    struct remote_hub *remote = proxy->remote;

    /* Packets must not overtake the reply that opens their proxy channel. */
    if (unlikely(proxy->state != PROXY_OPEN || remote->control_count)) {
        proxy->has_backlog = true;
        return false;
    }
    unsigned pumped = proxy_pump(proxy, remote->relay->now);

    proxy->has_backlog = pumped & PUMPED_NOT_ALL;
    if (pumped)
        schedule_flush(remote);
    remote->relay->traffic += pumped & PUMPED_SOME;
    if (unlikely(proxy->channel.state == CHANNEL_ENDED) && !(pumped & PUMPED_NOT_ALL))
        disconnect_proxy(proxy, proxy->channel.status);
    return pumped & PUMPED_SOME;
}

/* Receiving parcels. */

static enum conn_status status_in(const uint8_t *body)
{
    return conn_status_name(call_verdict(body)) ? call_verdict(body) : CONN_FAULTY;
}

static void receive_connect_request(struct remote_hub *remote, const uint8_t *body)
{
    struct relay *relay = remote->relay;
    struct connect_request request = {
        call_from(body),
        call_to(body),
        call_job_id(body),
        {call_log2_messages(body), call_log2_requests(body), call_log2_replies(body)},
        call_has_lanes(body)};
    bool is_valid = connect_request_is_valid(&request) &&
                    address_isr(request.from) == hub_isr(remote->link.id) &&
                    address_isr(request.to) == config_isr(relay->config);
    struct proxy_channel *proxy =
        is_valid ? new_proxy(remote, &request, PROXY_CONNECTING_LOCAL) : NULL;

    if (!proxy) {
        queue_control_parcel(remote, PARCEL_CONNECT_REPLY, call_mirror(body), 0, &request,
                             is_valid ? CONN_NO_ROOM : CONN_MISMATCH);
        return;
    }
    proxy->remote_id = call_mirror(body);
    relay->ops->connect(relay->owner, proxy);
}

static void receive_connect_reply(struct proxy_channel *proxy, const uint8_t *body)
{
    struct relay *relay = proxy->remote->relay;

    proxy->remote_id = call_mirror(body);
    proxy->channel.conn.from = call_from(body);
    if (status_in(body)) {
        free_proxy(proxy, status_in(body));
    } else if (proxy->channel.state == CHANNEL_ENDED) {
        disconnect_proxy(proxy, CONN_CLOSED);
    } else {
        proxy->state = PROXY_OPEN;
        relay->ops->reply(relay->owner, proxy, CONN_OK);
    }
}

static void receive_disconnect(struct proxy_channel *proxy, enum conn_status status)
{
    if (proxy->state == PROXY_OPEN)
        disconnect_proxy(proxy, status);
    free_proxy(proxy, status);
}

/* Returns the proxy channel that a parcel names, or NULL if that remote hub has no such channel. */
static struct proxy_channel *proxy_for_parcel(struct remote_hub *remote, uint64_t parcel)
{
    unsigned id = parcel_mirror(&parcel);
    struct proxy_channel *proxy = id < RELAY_MAX_PROXIES ? remote->relay->by_id[id] : NULL;

    return proxy && proxy->remote == remote ? proxy : NULL;
}

/* Returns false if the parcel is malformed, or is wrong for its proxy channel's state. */
static bool receive_control_parcel(struct remote_hub *remote, uint64_t parcel, const uint8_t *body)
{
    struct proxy_channel *proxy = proxy_for_parcel(remote, parcel);
    unsigned kind = parcel_kind(&parcel);

    if (parcel_length(&parcel) != WIRE_END_call)
        return false;
    if (kind == PARCEL_CONNECT)
        receive_connect_request(remote, body);
    else if (kind == PARCEL_CONNECT_REPLY && proxy && proxy->state == PROXY_CONNECTING_REMOTE)
        receive_connect_reply(proxy, body);
    else if (kind == PARCEL_DISCONNECT && proxy && proxy->state >= PROXY_OPEN)
        receive_disconnect(proxy, status_in(body) ? status_in(body) : CONN_FAULTY);
    else
        return false;
    return true;
}

/*
 * Handles a packet or a credit, and returns false if it is bad. The fault may be that of the remote
 * window, which its hub passes on, so it ends only this proxy channel and not the link.
 */
static bool receive_data_parcel(struct proxy_channel *proxy, uint64_t parcel, const uint8_t *body)
{
    if (likely(proxy->state == PROXY_OPEN) && likely(proxy_receive(proxy, parcel, body)))
        return true;
    if (proxy->state == PROXY_DISCONNECTING)
        return true;
    if (proxy->state == PROXY_OPEN)
        disconnect_proxy(proxy, CONN_FAULTY);
    return false;
}

void relay_receive_parcels(struct link *link, const uint8_t *payload, size_t length)
{
    struct remote_hub *remote = (struct remote_hub *)link;
    const uint8_t *end = payload + length;
    struct proxy_channel *unpublished = NULL;
    bool is_valid = true;

    while (end - payload >= WIRE_END_parcel) {
        uint64_t parcel = wire_word(payload, 0);
        const uint8_t *body = payload + WIRE_END_parcel;

        if (parcel_length(&parcel) > (size_t)(end - body))
            break;
        payload = body + parcel_length(&parcel);
        struct proxy_channel *proxy =
            parcel_kind(&parcel) <= PARCEL_CREDIT ? proxy_for_parcel(remote, parcel) : NULL;

        if (unpublished && proxy != unpublished)
            proxy_publish(unpublished);
        unpublished = proxy;
        is_valid &= proxy ? receive_data_parcel(proxy, parcel, body)
                          : receive_control_parcel(remote, parcel, body);
    }
    if (unpublished)
        proxy_publish(unpublished);
    remote->relay->traffic++;
    link->host->counters->frames_damaged += !is_valid || payload != end;
}

/*
 * Each connect request gets a whole timeout of its own. It may have been sent on a session whose
 * remote hub had been replaced already, or just before the link timed out for an earlier request.
 */
static bool should_retry_connect(const struct proxy_channel *proxy)
{
    const struct relay *relay = proxy->remote->relay;

    return proxy->state == PROXY_CONNECTING_REMOTE && proxy->channel.state != CHANNEL_ENDED &&
           relay->now < proxy->requested_at + relay->host.dead_after;
}

void relay_end_proxies(struct remote_hub *remote, enum conn_status status, bool may_retry)
{
    uint64_t oldest_request = NEVER;

    remote->control_count = 0;
    remote->control_overflowed = false;
    for (struct proxy_channel *proxy = LIST_FIRST(&remote->proxies), *next; proxy; proxy = next) {
        next = LIST_NEXT(proxy, entry);
        if (may_retry && should_retry_connect(proxy)) {
            oldest_request = RTE_MIN(oldest_request, proxy->requested_at);
            queue_control_for(proxy, PARCEL_CONNECT, CONN_OK);
        } else {
            free_proxy(proxy, proxy->state == PROXY_CONNECTING_REMOTE && status == CONN_DIED
                                  ? CONN_UNREACHABLE
                                  : status);
        }
    }
    if (oldest_request != NEVER)
        link_connect_since(&remote->link, oldest_request, remote->relay->now);
}
