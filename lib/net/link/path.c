/*
 * A way works if pings of full length come back along it. That tests both directions and the MTU,
 * and is the link's heartbeat too.
 */
#include "net/link/internal.h"

enum {
    MISSES_WHEN_BROKEN = 3,
    PAUSES_PER_HEARTBEAT = 4,
    PAUSES_PER_VIA = 8, /* that a go-between gets in which to work */
    STRIPE_FRAMES = 16,
};

bool way_works(const struct way *way)
{
    return way->proven && way->misses <= MISSES_WHEN_BROKEN;
}

/* The one on the lowest port, or LINK_INDIRECT_WAY. */
static unsigned best_direct_way(const struct link *link)
{
    unsigned best = LINK_INDIRECT_WAY;

    for (unsigned i = 0; i < LINK_DIRECT_WAYS; i++) {
        if (way_works(&link->ways[i]) &&
            (best == LINK_INDIRECT_WAY || link->ways[i].path.port < link->ways[best].path.port))
            best = i;
    }
    return best;
}

bool ways_any_works(const struct link *link)
{
    return way_works(&link->ways[best_direct_way(link)]);
}

static void choose_way(struct link *link)
{
    bool via_chosen = link->route == ROUTE_INDIRECT && way_works(&link->ways[LINK_INDIRECT_WAY]);
    bool striping = link->route == ROUTE_DIRECT_STRIPED && link->way != LINK_INDIRECT_WAY &&
                    way_works(&link->ways[link->way]);
    unsigned best = via_chosen ? LINK_INDIRECT_WAY : best_direct_way(link);

    if (striping || best == link->way || !way_works(&link->ways[best]))
        return;
    link->way = best;
    link->tx.probe_at = 0; /* what was sent the old way may be lost */
    link->tx.pace.least_round_trip = NEVER;
    if (link->state == LINK_UP)
        link->host->ops->ready(link);
}

const struct way *ways_next(struct link *link)
{
    if (link->route == ROUTE_DIRECT_STRIPED && link->stripe_left-- == 0) {
        link->stripe_left = STRIPE_FRAMES - 1;
        for (unsigned i = 1; i < LINK_DIRECT_WAYS; i++) {
            if (way_works(&link->ways[(link->way + i) % LINK_DIRECT_WAYS])) {
                link->way = (link->way + i) % LINK_DIRECT_WAYS;
                break;
            }
        }
    }
    return &link->ways[link->way];
}

/* Finding ways. */

static struct way direct_way(struct link *link, struct path heard)
{
    struct link_host *host = link->host;

    return (struct way){.known = true,
                        .via = HUB_NONE,
                        .path = host->wire_ops->path_to(host->wire, link->id, heard)};
}

struct way way_back(struct link *link, const uint8_t *frame, struct path heard)
{
    if (link_forwarded(frame))
        return (struct way){.known = true, .via = hub_id(link_via_isr(frame), link_via_hub(frame))};
    return direct_way(link, heard);
}

/* The way that uses this port, or else a free one, or NULL. */
static struct way *way_on_port(struct link *link, unsigned port)
{
    for (struct way *way = link->ways; way < link->ways + LINK_DIRECT_WAYS; way++) {
        if (!way->known || way->path.port == port)
            return way;
    }
    return NULL;
}

void ways_learn(struct link *link, const struct way *heard, uint64_t now)
{
    struct way *way = heard->via == HUB_NONE ? way_on_port(link, heard->path.port)
                                             : &link->ways[LINK_INDIRECT_WAY];

    if (!way || (heard->via != HUB_NONE && link->route == ROUTE_INDIRECT && heard->via != way->via))
        return;
    if (way->known && (way->misses <= MISSES_WHEN_BROKEN ||
                       (way->via == heard->via && way->path.place == heard->path.place)))
        return;
    *way = *heard;
    link->ways_due = now;
    if (!link->ways[link->way].known)
        link->way = way - link->ways;
}

void ways_forget(struct link *link)
{
    uint32_t via = link->ways[LINK_INDIRECT_WAY].via;

    memset(link->ways, 0, sizeof link->ways);
    link->ways[LINK_INDIRECT_WAY].via = link->route == ROUTE_INDIRECT ? via : HUB_NONE;
    link->way = 0;
}

/* Gives the indirect way a go-between, if it needs one. True if it is worth trying. */
static bool look_for_via(struct link *link, uint64_t now)
{
    struct way *way = &link->ways[LINK_INDIRECT_WAY];

    if (link->route == ROUTE_INDIRECT)
        return true;
    if (link->route != ROUTE_INDIRECT_STRIPED || !link->needed ||
        best_direct_way(link) != LINK_INDIRECT_WAY ||
        now - link->began_at < PAUSES_PER_HEARTBEAT * longest_pause(link))
        return false;
    if (!way_works(way) && now >= link->new_via_at) {
        uint32_t via = link->host->ops->choose_via(link);

        *way = (struct way){.known = via != HUB_NONE && link->state >= LINK_PROVING, .via = via};
        link->new_via_at = now + PAUSES_PER_VIA * longest_pause(link);
    }
    return way->via != HUB_NONE;
}

unsigned ways_to_explore(struct link *link, struct way *ways, uint64_t now)
{
    unsigned count = 0;

    for (unsigned port = 0; port < link->host->ports; port++) {
        const struct way *way = way_on_port(link, port);

        if (way && !way_works(way))
            ways[count++] = direct_way(link, (struct path){.port = port});
    }
    if (!way_works(&link->ways[LINK_INDIRECT_WAY]) && look_for_via(link, now))
        ways[count++] = link->ways[LINK_INDIRECT_WAY];
    return count;
}

/* Testing them. */

static void ping(struct link *link, unsigned index, bool full, uint64_t now)
{
    struct heading heading = {
        .kind = LINK_PING, .way = &link->ways[index], .session = link->far_session};
    uint64_t body[] = {bits_ping_sent_at(now), bits_ping_way(index) | bits_ping_full(full)};

    frame_transmit_once(link, heading, body, sizeof body,
                        full ? link->host->mtu - LINK_OVERHEAD_BYTES : 0);
}

void ways_take_ping(struct link *link, const uint8_t *frame, const struct way *back)
{
    struct heading heading = {.kind = LINK_PONG, .way = back, .session = link->far_session};

    frame_transmit_once(link, heading, frame + WIRE_END_link, WIRE_END_ping, 0);
}

void ways_take_pong(struct link *link, const uint8_t *frame, uint64_t now)
{
    const uint8_t *body = frame + WIRE_END_link;

    if (ping_way(body) > LINK_INDIRECT_WAY || !link->ways[ping_way(body)].known)
        return;
    struct way *way = &link->ways[ping_way(body)];

    if (!ping_full(body)) {
        if (!link->short_pongs_since || now - link->short_pong_at > timer_span(link) / 2)
            link->short_pongs_since = now;
        link->short_pong_at = now;
        return;
    }
    way->proven = true;
    way->misses = 0;
    way->ping_at = now + PAUSES_PER_HEARTBEAT * longest_pause(link);
    link->proved_at = now;
    link->short_pongs_since = 0;
    link->has_bounced = false;
    link->counters.pongs++;
    link->counters.ping_ns = now - ping_sent_at(body);
    choose_way(link);
}

void ways_doubt(struct link *link, uint64_t now)
{
    for (unsigned i = 0; i <= LINK_INDIRECT_WAY; i++)
        link->ways[i].ping_at = now;
    link->ways_due = now;
}

void ways_flush(struct link *link, uint64_t now)
{
    /* Quicker at first, since windows are waiting for the link to come up. */
    uint64_t pause =
        RTE_MIN(longest_pause(link),
                link->state == LINK_UP ? NEVER : MILLISECOND + (now - link->began_at) / 2);

    if (!look_for_via(link, now) && link->way != LINK_INDIRECT_WAY &&
        !way_works(&link->ways[LINK_INDIRECT_WAY]))
        link->ways[LINK_INDIRECT_WAY].known = false;
    link->ways_due = NEVER;
    for (unsigned i = 0; i <= LINK_INDIRECT_WAY; i++) {
        struct way *way = &link->ways[i];

        if (way->known && now >= way->ping_at) {
            /* A short ping tells a small MTU from a cut. It goes first, or a socket would send
             * both as one segmented datagram. */
            if (way->misses++ >= MISSES_WHEN_BROKEN)
                ping(link, i, false, now);
            ping(link, i, true, now);
            if (way->misses == MISSES_WHEN_BROKEN + 1) /* the far hub may have restarted */
                link->hello_at = now;
            way->ping_at = now + pause;
        }
        if (way->known)
            link->ways_due = RTE_MIN(link->ways_due, way->ping_at);
    }
    choose_way(link);
}
