/*
 * A relay's remote hubs: looking them up, handing frames to their links, and running their timers.
 */
#include "net/hub/internal.h"

static void report_link_event(const struct remote_hub *remote, enum hub_event_kind kind,
                              enum conn_status status)
{
    const struct link *link = &remote->link;
    const struct relay *relay = remote->relay;
    uint32_t via = link->state == LINK_UP ? link->paths[link->active_path].via : HUB_NONE;

    relay->ops->report(
        relay->owner,
        (struct hub_event){.kind = kind, .status = status, .hub = link->id, .via = via});
}

static unsigned bucket_of(uint32_t id)
{
    return (hub_isr(id) + id % WINDOWS_PER_ISR * 67) % RELAY_BUCKETS;
}

static struct remote_hub *find_remote_hub(const struct relay *relay, uint32_t id)
{
    struct remote_hub *remote;

    SLIST_FOREACH (remote, &relay->buckets[bucket_of(id)], bucket_entry) {
        if (remote->link.id == id)
            break;
    }
    return remote;
}

struct remote_hub *relay_remote_hub(struct relay *relay, uint32_t id)
{
    struct remote_hub *remote = find_remote_hub(relay, id);
    const struct hub_config *hub_config = remote ? NULL : config_find_hub(relay->config, id);

    if (!hub_config || hub_isr(id) == config_isr(relay->config) ||
        !(remote = calloc(1, sizeof *remote)))
        return remote;
    link_init(&remote->link, &relay->host, id, hub_config->route, hub_config->via);
    remote->relay = relay;
    remote->has_ended = hub_config->has_ended;
    SLIST_INSERT_HEAD(&relay->remotes, remote, entry);
    SLIST_INSERT_HEAD(&relay->buckets[bucket_of(id)], remote, bucket_entry);
    return remote;
}

void relay_connect_or_ping(struct remote_hub *remote)
{
    link_connect(&remote->link, remote->relay->now);
    schedule_flush(remote);
}

/* The callbacks of struct link_ops. */

static void on_link_ready(struct link *link)
{
    report_link_event((struct remote_hub *)link, EVENT_LINK_UP, CONN_OK);
}

static void end_session(struct remote_hub *remote, enum conn_status status, bool may_retry)
{
    remote->last_loss = status;
    report_link_event(remote, EVENT_LINK_DOWN, status);
    relay_end_proxies(remote, status, may_retry);
}

/* A launched job's hubs are never restarted, so in such a job no connect request is retried. */
static void on_link_lost(struct link *link, enum conn_status status)
{
    struct remote_hub *remote = (struct remote_hub *)link;

    end_session(remote, status,
                (status == CONN_UNREACHABLE || status == CONN_DIED) &&
                    !remote->relay->config->launched);
}

void relay_give_up(struct remote_hub *remote, enum conn_status status)
{
    link_close(&remote->link);
    end_session(remote, status, false);
}

static struct link *link_to(struct link *requester, uint32_t id)
{
    struct remote_hub *remote = relay_remote_hub(((struct remote_hub *)requester)->relay, id);

    if (remote && remote->link.state == LINK_DOWN)
        relay_connect_or_ping(remote);
    return remote ? &remote->link : NULL;
}

/*
 * Tries the other hosts' hubs in turn. The starting point depends on both ends of the link, which
 * spreads different links over different via hubs.
 */
static uint32_t choose_via(struct link *link)
{
    struct remote_hub *remote = (struct remote_hub *)link;
    const struct config *config = remote->relay->config;
    unsigned far_isr = hub_isr(link->id);

    for (size_t left = config->hub_count; left; left--) {
        uint32_t id =
            config->hubs[(far_isr + config_isr(config) + remote->vias_tried++) % config->hub_count]
                .id;

        if (hub_isr(id) != far_isr && hub_isr(id) != config_isr(config))
            return id;
    }
    return HUB_NONE;
}

/* Receiving frames. Only a handshake that proves the key can make us allocate a remote hub. */

static __rte_noinline struct remote_hub *authenticate_sender(struct relay *relay,
                                                             const uint8_t *frame, uint32_t from)
{
    if (link_handshake_is_authentic(&relay->host, frame))
        return relay_remote_hub(relay, from);
    relay->host.counters->wrong_keys++;
    relay->ops->report(relay->owner,
                       (struct hub_event){.kind = EVENT_WRONG_KEY, .hub = from, .via = HUB_NONE});
    return NULL;
}

void relay_input(struct relay *relay, const uint8_t *frame, size_t length, struct next_hop source)
{
    if (unlikely(!link_frame_is_valid(frame, length))) {
        relay->host.counters->frames_damaged++;
        return;
    }
    uint32_t from = hub_id(link_src_isr(frame), link_src_hub(frame));
    bool is_handshake = link_kind(frame) <= LINK_WELCOME && !link_ticket(frame);
    struct remote_hub *remote = NULL;

    if (likely(link_next_hub(frame) == relay->host.id))
        remote = unlikely(is_handshake) ? authenticate_sender(relay, frame, from)
                                        : find_remote_hub(relay, from);
    if (unlikely(!remote)) {
        relay->host.counters->frames_stray += !is_handshake; /* hellos are broadcast */
    } else if (unlikely(link_ticket(frame))) {
        link_forward(&remote->link, frame);
    } else {
        link_input(&remote->link, frame, source, relay->now);
        schedule_flush(remote);
    }
}

/*
 * While a link is connecting, a bounce may mean only that a hub in a fabric file has not started
 * yet, so it is ignored. A launched job's hubs have all started.
 */
void relay_bounced(struct relay *relay, const uint8_t *frame)
{
    struct remote_hub *remote =
        find_remote_hub(relay, hub_id(link_dst_isr(frame), link_dst_hub(frame)));

    if (!remote || (remote->link.state == LINK_CONNECTING && !relay->config->launched))
        return;
    link_bounced(&remote->link, frame, relay->now);
    schedule_flush(remote);
}

/* Timers. */

static void flush_remote_hub(struct remote_hub *remote)
{
    struct relay *relay = remote->relay;

    if (unlikely(remote->control_overflowed))
        relay_give_up(remote, CONN_NO_ROOM);
    if (remote->has_ended && unlikely(*remote->has_ended) && remote->link.state != LINK_DOWN)
        relay_give_up(remote, CONN_DIED);
    if (unlikely(remote->control_count))
        relay_send_control_parcels(remote);
    remote->due = link_flush(&remote->link, relay->now);
    relay->due = RTE_MIN(relay->due, remote->due);
}

void relay_flush(struct relay *relay)
{
    struct remote_hub *remote;

    if (relay->now >= relay->due) {
        relay->due = NEVER;
        SLIST_FOREACH (remote, &relay->remotes, entry) {
            if (relay->now >= remote->due)
                schedule_flush(remote);
            else
                relay->due = RTE_MIN(relay->due, remote->due);
        }
    }
    while ((remote = SLIST_FIRST(&relay->to_flush))) {
        SLIST_REMOVE_HEAD(&relay->to_flush, flush_entry);
        remote->needs_flush = false;
        flush_remote_hub(remote);
    }
}

/* The relay itself. */

static bool has_more_to_send(const struct remote_hub *remote)
{
    const struct proxy_channel *proxy;

    LIST_FOREACH (proxy, &remote->proxies, entry) {
        if (proxy->state == PROXY_OPEN && proxy->has_backlog)
            return true;
    }
    return remote->control_count || !link_is_idle(&remote->link);
}

bool relay_is_idle(const struct relay *relay)
{
    const struct remote_hub *remote;

    SLIST_FOREACH (remote, &relay->remotes, entry) {
        if (remote->link.state == LINK_UP && has_more_to_send(remote))
            return false;
    }
    return true;
}

void relay_init(struct relay *relay, const struct config *config)
{
    static const struct link_ops ops = {relay_receive_parcels, on_link_ready, on_link_lost, link_to,
                                        choose_via};

    relay->config = config;
    relay->host.ops = &ops;
    relay->host.dead_after = config->dead_after;
    memcpy(relay->host.key, config->key, sizeof relay->host.key);
}

void relay_close(struct relay *relay)
{
    struct remote_hub *remote;

    /* Indirect links say goodbye first, while the links to their via hubs are still up. */
    SLIST_FOREACH (remote, &relay->remotes, entry) {
        if (remote->link.active_path == LINK_INDIRECT_PATH)
            link_close(&remote->link);
    }
    SLIST_FOREACH (remote, &relay->remotes, entry) {
        link_close(&remote->link);
        relay_end_proxies(remote, CONN_NO_HUB, false);
    }
    while ((remote = SLIST_FIRST(&relay->remotes))) {
        SLIST_REMOVE_HEAD(&relay->remotes, entry);
        SLIST_INIT(&relay->buckets[bucket_of(remote->link.id)]);
        free(remote->control_queue);
        free(remote);
    }
    SLIST_INIT(&relay->to_flush);
}
