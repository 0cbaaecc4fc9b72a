/*
 * A link's paths to the remote hub: finding them, testing them, and choosing which to use.
 *
 * A path works if pings of full length (padded to the MTU) are answered along it. That tests both
 * directions and the MTU, and is also the link's heartbeat.
 */
#include "net/link/internal.h"

enum {
    MISSES_WHEN_BROKEN = 3,
    INTERVALS_PER_HEARTBEAT = 4, /* these two are in units of max_retry_interval() */
    INTERVALS_PER_VIA = 8,       /* how long a via hub is tried before the next one is */
    STRIPE_FRAMES = 16,          /* sent on one path before a striped link moves to the next */
};

bool path_works(const struct path *path)
{
    return path->proven && path->misses <= MISSES_WHEN_BROKEN;
}

/*
 * Returns the index of the working direct path on the lowest port, or LINK_INDIRECT_PATH if none
 * works.
 */
static unsigned best_direct_path(const struct link *link)
{
    unsigned best = LINK_INDIRECT_PATH;

    for (unsigned i = 0; i < LINK_DIRECT_PATHS; i++) {
        if (path_works(&link->paths[i]) &&
            (best == LINK_INDIRECT_PATH ||
             link->paths[i].next_hop.port < link->paths[best].next_hop.port))
            best = i;
    }
    return best;
}

bool paths_any_works(const struct link *link)
{
    return path_works(&link->paths[best_direct_path(link)]);
}

/*
 * Moves the link to the best path that works. That is a direct one, unless the route is
 * ROUTE_INDIRECT. A striped link stays where it is while that direct path works.
 */
static void choose_path(struct link *link)
{
    bool via_chosen = link->route == ROUTE_INDIRECT && path_works(&link->paths[LINK_INDIRECT_PATH]);
    bool striping = link->route == ROUTE_DIRECT_STRIPED &&
                    link->active_path != LINK_INDIRECT_PATH &&
                    path_works(&link->paths[link->active_path]);
    unsigned best = via_chosen ? LINK_INDIRECT_PATH : best_direct_path(link);

    if (striping || best == link->active_path || !path_works(&link->paths[best]))
        return;
    link->active_path = best;
    link->tx.retransmit_at = 0; /* retransmit at once: the old path may have lost frames */
    link->tx.congestion.min_rtt = NEVER;
    if (link->state == LINK_UP)
        link->host->ops->ready(link);
}

const struct path *paths_next(struct link *link)
{
    if (link->route == ROUTE_DIRECT_STRIPED && link->stripe_left-- == 0) {
        link->stripe_left = STRIPE_FRAMES - 1;
        for (unsigned i = 1; i < LINK_DIRECT_PATHS; i++) {
            if (path_works(&link->paths[(link->active_path + i) % LINK_DIRECT_PATHS])) {
                link->active_path = (link->active_path + i) % LINK_DIRECT_PATHS;
                break;
            }
        }
    }
    return &link->paths[link->active_path];
}

/* Finding paths. */

static struct path direct_path(struct link *link, struct next_hop source)
{
    struct link_host *host = link->host;

    return (struct path){.known = true,
                         .via = HUB_NONE,
                         .next_hop = host->wire_ops->next_hop_to(host->wire, link->id, source)};
}

struct path path_for_reply(struct link *link, const uint8_t *frame, struct next_hop source)
{
    if (link_forwarded(frame))
        return (struct path){.known = true,
                             .via = hub_id(link_via_isr(frame), link_via_hub(frame))};
    return direct_path(link, source);
}

/* Returns the direct path that uses this port, or else an unused entry, or NULL. */
static struct path *path_on_port(struct link *link, unsigned port)
{
    for (struct path *path = link->paths; path < link->paths + LINK_DIRECT_PATHS; path++) {
        if (!path->known || path->next_hop.port == port)
            return path;
    }
    return NULL;
}

void paths_learn(struct link *link, const struct path *seen, uint64_t now)
{
    struct path *path = seen->via == HUB_NONE ? path_on_port(link, seen->next_hop.port)
                                              : &link->paths[LINK_INDIRECT_PATH];

    if (!path || (seen->via != HUB_NONE && link->route == ROUTE_INDIRECT && seen->via != path->via))
        return;
    if (path->known &&
        (path->misses <= MISSES_WHEN_BROKEN ||
         (path->via == seen->via && path->next_hop.address == seen->next_hop.address)))
        return;
    *path = *seen;
    link->paths_due = now;
    if (!link->paths[link->active_path].known)
        link->active_path = path - link->paths;
}

void paths_forget(struct link *link)
{
    uint32_t via = link->paths[LINK_INDIRECT_PATH].via;

    memset(link->paths, 0, sizeof link->paths);
    link->paths[LINK_INDIRECT_PATH].via = link->route == ROUTE_INDIRECT ? via : HUB_NONE;
    link->active_path = 0;
}

/* Gives the indirect path a via hub, if it needs one. True if that path is worth trying. */
static bool look_for_via(struct link *link, uint64_t now)
{
    struct path *path = &link->paths[LINK_INDIRECT_PATH];

    if (link->route == ROUTE_INDIRECT)
        return true;
    if (link->route != ROUTE_INDIRECT_STRIPED || !link->needed ||
        best_direct_path(link) != LINK_INDIRECT_PATH ||
        now - link->began_at < INTERVALS_PER_HEARTBEAT * max_retry_interval(link))
        return false;
    if (!path_works(path) && now >= link->new_via_at) {
        uint32_t via = link->host->ops->choose_via(link);

        *path = (struct path){.known = via != HUB_NONE && link->state >= LINK_PROVING, .via = via};
        link->new_via_at = now + INTERVALS_PER_VIA * max_retry_interval(link);
    }
    return path->via != HUB_NONE;
}

unsigned paths_to_explore(struct link *link, struct path *paths, uint64_t now)
{
    unsigned count = 0;

    for (unsigned port = 0; port < link->host->ports; port++) {
        const struct path *path = path_on_port(link, port);

        if (path && !path_works(path))
            paths[count++] = direct_path(link, (struct next_hop){.port = port});
    }
    if (!path_works(&link->paths[LINK_INDIRECT_PATH]) && look_for_via(link, now))
        paths[count++] = link->paths[LINK_INDIRECT_PATH];
    return count;
}

/* Testing paths. */

static void send_ping(struct link *link, unsigned index, bool full, uint64_t now)
{
    struct frame_params params = {
        .kind = LINK_PING, .path = &link->paths[index], .session = link->remote_session};
    uint64_t body[] = {bits_ping_sent_at(now), bits_ping_way(index) | bits_ping_full(full)};

    frame_transmit_once(link, params, body, sizeof body,
                        full ? link->host->mtu - LINK_OVERHEAD_BYTES : 0);
}

void paths_receive_ping(struct link *link, const uint8_t *frame, const struct path *reply_path)
{
    struct frame_params params = {
        .kind = LINK_PONG, .path = reply_path, .session = link->remote_session};

    frame_transmit_once(link, params, frame + WIRE_END_link, WIRE_END_ping, 0);
}

void paths_receive_pong(struct link *link, const uint8_t *frame, uint64_t now)
{
    const uint8_t *body = frame + WIRE_END_link;

    if (ping_way(body) > LINK_INDIRECT_PATH || !link->paths[ping_way(body)].known)
        return;
    struct path *path = &link->paths[ping_way(body)];

    if (!ping_full(body)) {
        if (!link->short_pongs_since || now - link->short_pong_at > timer_base(link) / 2)
            link->short_pongs_since = now;
        link->short_pong_at = now;
        return;
    }
    path->proven = true;
    path->misses = 0;
    path->ping_at = now + INTERVALS_PER_HEARTBEAT * max_retry_interval(link);
    link->proved_at = now;
    link->short_pongs_since = 0;
    link->has_bounced = false;
    link->counters.pongs++;
    link->counters.ping_ns = now - ping_sent_at(body);
    choose_path(link);
}

void paths_ping_soon(struct link *link, uint64_t now)
{
    for (unsigned i = 0; i <= LINK_INDIRECT_PATH; i++)
        link->paths[i].ping_at = now;
    link->paths_due = now;
}

void paths_flush(struct link *link, uint64_t now)
{
    /* Pings are more frequent at first, since windows are waiting for the link to come up. */
    uint64_t interval =
        RTE_MIN(max_retry_interval(link),
                link->state == LINK_UP ? NEVER : MILLISECOND + (now - link->began_at) / 2);

    if (!look_for_via(link, now) && link->active_path != LINK_INDIRECT_PATH &&
        !path_works(&link->paths[LINK_INDIRECT_PATH]))
        link->paths[LINK_INDIRECT_PATH].known = false;
    link->paths_due = NEVER;
    for (unsigned i = 0; i <= LINK_INDIRECT_PATH; i++) {
        struct path *path = &link->paths[i];

        if (path->known && now >= path->ping_at) {
            /*
             * A short ping distinguishes a small MTU from a cut. It goes before the full one, or
             * else a UDP socket would send both as one segmented datagram.
             */
            if (path->misses++ >= MISSES_WHEN_BROKEN)
                send_ping(link, i, false, now);
            send_ping(link, i, true, now);
            if (path->misses == MISSES_WHEN_BROKEN + 1) /* the remote hub may have restarted */
                link->hello_at = now;
            path->ping_at = now + interval;
        }
        if (path->known)
            link->paths_due = RTE_MIN(link->paths_due, path->ping_at);
    }
    choose_path(link);
}
