/* A relay's neighbours: finding them, handing them their frames, and running their timers. */
#include "net/hub/internal.h"

static void report(const struct neighbour *neighbour, enum hub_event_kind kind,
                   enum conn_status status)
{
    const struct link *link = &neighbour->link;
    const struct relay *relay = neighbour->relay;
    uint32_t via = link->state == LINK_UP ? link->ways[link->way].via : HUB_NONE;

    relay->ops->report(
        relay->owner,
        (struct hub_event){.kind = kind, .status = status, .hub = link->id, .via = via});
}

static unsigned bucket_of(uint32_t id)
{
    return (hub_isr(id) + id % WINDOWS_PER_ISR * 67) % RELAY_BUCKETS;
}

static struct neighbour *find(const struct relay *relay, uint32_t id)
{
    struct neighbour *neighbour;

    SLIST_FOREACH (neighbour, &relay->buckets[bucket_of(id)], bucket_entry) {
        if (neighbour->link.id == id)
            break;
    }
    return neighbour;
}

struct neighbour *relay_neighbour(struct relay *relay, uint32_t id)
{
    struct neighbour *neighbour = find(relay, id);
    const struct hub_config *station = neighbour ? NULL : config_find_hub(relay->config, id);

    if (!station || hub_isr(id) == config_isr(relay->config) ||
        !(neighbour = calloc(1, sizeof *neighbour)))
        return neighbour;
    link_init(&neighbour->link, &relay->host, id, station->route, station->via);
    neighbour->relay = relay;
    neighbour->has_ended = station->has_ended;
    SLIST_INSERT_HEAD(&relay->neighbours, neighbour, entry);
    SLIST_INSERT_HEAD(&relay->buckets[bucket_of(id)], neighbour, bucket_entry);
    return neighbour;
}

void relay_hail(struct neighbour *neighbour)
{
    link_call(&neighbour->link, neighbour->relay->now);
    touch(neighbour);
}

/* What the links ask. */

static void ready(struct link *link)
{
    report((struct neighbour *)link, EVENT_LINK_UP, CONN_OK);
}

static void end_session(struct neighbour *neighbour, enum conn_status status, bool may_return)
{
    neighbour->last_loss = status;
    report(neighbour, EVENT_LINK_DOWN, status);
    calls_lose(neighbour, status, may_return);
}

/* A launched job's hub is never started again, so there no call is worth repeating. */
static void lost(struct link *link, enum conn_status status)
{
    struct neighbour *neighbour = (struct neighbour *)link;

    end_session(neighbour, status,
                (status == CONN_UNREACHABLE || status == CONN_DIED) &&
                    !neighbour->relay->config->launched);
}

void relay_give_up(struct neighbour *neighbour, enum conn_status status)
{
    link_close(&neighbour->link);
    end_session(neighbour, status, false);
}

static struct link *link_to(struct link *asking, uint32_t id)
{
    struct neighbour *neighbour = relay_neighbour(((struct neighbour *)asking)->relay, id);

    if (neighbour && neighbour->link.state == LINK_DOWN)
        relay_hail(neighbour);
    return neighbour ? &neighbour->link : NULL;
}

/* Takes the other hosts in turn, from a place that spreads different pairs over different ones. */
static uint32_t choose_via(struct link *link)
{
    struct neighbour *neighbour = (struct neighbour *)link;
    const struct config *config = neighbour->relay->config;
    unsigned far_isr = hub_isr(link->id);

    for (size_t left = config->hub_count; left; left--) {
        uint32_t id =
            config
                ->hubs[(far_isr + config_isr(config) + neighbour->vias_tried++) % config->hub_count]
                .id;

        if (hub_isr(id) != far_isr && hub_isr(id) != config_isr(config))
            return id;
    }
    return HUB_NONE;
}

/* Frames. Only a handshake that proves the key can make a neighbour. */

static __rte_noinline struct neighbour *admit(struct relay *relay, const uint8_t *frame,
                                              uint32_t from)
{
    if (link_knows_key(&relay->host, frame))
        return relay_neighbour(relay, from);
    relay->host.counters->wrong_keys++;
    relay->ops->report(relay->owner,
                       (struct hub_event){.kind = EVENT_WRONG_KEY, .hub = from, .via = HUB_NONE});
    return NULL;
}

void relay_input(struct relay *relay, const uint8_t *frame, size_t length, struct path heard)
{
    if (unlikely(!link_frame_is_sound(frame, length))) {
        relay->host.counters->frames_damaged++;
        return;
    }
    uint32_t from = hub_id(link_src_isr(frame), link_src_hub(frame));
    bool is_handshake = link_kind(frame) <= LINK_WELCOME && !link_ticket(frame);
    struct neighbour *neighbour = NULL;

    if (likely(link_next_hub(frame) == relay->host.id))
        neighbour = unlikely(is_handshake) ? admit(relay, frame, from) : find(relay, from);
    if (unlikely(!neighbour)) {
        relay->host.counters->frames_stray += !is_handshake; /* hellos are broadcast */
    } else if (unlikely(link_ticket(frame))) {
        link_forward(&neighbour->link, frame);
    } else {
        link_input(&neighbour->link, frame, heard, relay->now);
        touch(neighbour);
    }
}

/* A fabric file's hub that is being called may just not have started yet. A launched job's has. */
void relay_bounced(struct relay *relay, const uint8_t *frame)
{
    struct neighbour *neighbour = find(relay, hub_id(link_dst_isr(frame), link_dst_hub(frame)));

    if (!neighbour || (neighbour->link.state == LINK_CALLING && !relay->config->launched))
        return;
    link_bounced(&neighbour->link, frame, relay->now);
    touch(neighbour);
}

/* Timers. */

static void flush_neighbour(struct neighbour *neighbour)
{
    struct relay *relay = neighbour->relay;

    if (unlikely(neighbour->overwhelmed))
        relay_give_up(neighbour, CONN_NO_ROOM);
    if (neighbour->has_ended && unlikely(*neighbour->has_ended) &&
        neighbour->link.state != LINK_DOWN)
        relay_give_up(neighbour, CONN_DIED);
    if (unlikely(neighbour->notice_count))
        calls_send_notices(neighbour);
    neighbour->due = link_flush(&neighbour->link, relay->now);
    relay->due = RTE_MIN(relay->due, neighbour->due);
}

void relay_flush(struct relay *relay)
{
    struct neighbour *neighbour;

    if (relay->now >= relay->due) {
        relay->due = NEVER;
        SLIST_FOREACH (neighbour, &relay->neighbours, entry) {
            if (relay->now >= neighbour->due)
                touch(neighbour);
            else
                relay->due = RTE_MIN(relay->due, neighbour->due);
        }
    }
    while ((neighbour = SLIST_FIRST(&relay->touched))) {
        SLIST_REMOVE_HEAD(&relay->touched, touched_entry);
        neighbour->touched = false;
        flush_neighbour(neighbour);
    }
}

/* The relay itself. */

static bool has_more_to_send(const struct neighbour *neighbour)
{
    const struct mirror *mirror;

    LIST_FOREACH (mirror, &neighbour->mirrors, entry) {
        if (mirror->state == MIRROR_OPEN && mirror->has_backlog)
            return true;
    }
    return neighbour->notice_count || !link_is_idle(&neighbour->link);
}

bool relay_is_idle(const struct relay *relay)
{
    const struct neighbour *neighbour;

    SLIST_FOREACH (neighbour, &relay->neighbours, entry) {
        if (neighbour->link.state == LINK_UP && has_more_to_send(neighbour))
            return false;
    }
    return true;
}

void relay_init(struct relay *relay, const struct config *config)
{
    static const struct link_ops ops = {calls_deliver, ready, lost, link_to, choose_via};

    relay->config = config;
    relay->host.ops = &ops;
    relay->host.dead_after = config->dead_after;
    memcpy(relay->host.key, config->key, sizeof relay->host.key);
}

void relay_close(struct relay *relay)
{
    struct neighbour *neighbour;

    /* Those that go through others say goodbye first, while they still can. */
    SLIST_FOREACH (neighbour, &relay->neighbours, entry) {
        if (neighbour->link.way == LINK_INDIRECT_WAY)
            link_close(&neighbour->link);
    }
    SLIST_FOREACH (neighbour, &relay->neighbours, entry) {
        link_close(&neighbour->link);
        calls_lose(neighbour, CONN_NO_HUB, false);
    }
    while ((neighbour = SLIST_FIRST(&relay->neighbours))) {
        SLIST_REMOVE_HEAD(&relay->neighbours, entry);
        SLIST_INIT(&relay->buckets[bucket_of(neighbour->link.id)]);
        free(neighbour->notices);
        free(neighbour);
    }
    SLIST_INIT(&relay->touched);
}
