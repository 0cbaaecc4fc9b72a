#include "net/admin/inspect.h"

#include <arpa/inet.h>
#include <unistd.h>

#define SAY(member, ...) snprintf(member, sizeof(member), __VA_ARGS__)

struct host_name {
    char text[REPORT_NAME_BYTES];
};

/* A frame with the wrong key can claim any id. */
static struct host_name host_name(const struct config *config, uint32_t id)
{
    const struct hub_config *station = config_find_hub(config, id);
    struct host_name name;

    if (station)
        SAY(name.text, "%s", station->name);
    else
        SAY(name.text, "ISR %u", hub_isr(id));
    return name;
}

/* The verdicts' own names speak of windows. */
static const char *loss_name(enum conn_status status)
{
    switch (status) {
    case CONN_OK:
        return "";
    case CONN_UNREACHABLE:
        return "does not answer: its hub is down, cut off or has another key";
    case CONN_DIED:
        return "stopped its hub, or started it again";
    default:
        return conn_status_name(status);
    }
}

uint64_t wall_clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void hub_freeze(struct hub *hub)
{
    for (unsigned i = 0; i < hub->shard_count; i++)
        shard_lock(&hub->shards[i]);
}

void hub_thaw(struct hub *hub)
{
    for (unsigned i = 0; i < hub->shard_count; i++)
        shard_unlock(&hub->shards[i]);
}

void inspect_hub(struct hub *hub, struct hub_report *report)
{
    const struct config *config = hub->config;

    *report = (struct hub_report){.isr = config_isr(config),
                                  .number = config->id % WINDOWS_PER_ISR,
                                  .pid = getpid(),
                                  .lcores = hub->shard_count,
                                  .ports = hub->ports.count,
                                  .mtu = config->ports.mtu};
    SAY(report->host, "%s", host_name(config, config->id).text);
    SAY(report->role, "%s",
        hub->role == HUB_DAEMON ? "daemon"
        : config->launched      ? "rank"
                                : "embedded");
    SAY(report->transport, "%s", config->ports.udp_port ? "udp" : "raw");
    hub_count(hub, &report->counters);
    for (struct shard *shard = hub->shards; shard < hub->shards + hub->shard_count; shard++) {
        shard_lock(shard);
        report->counters.malformed += shard->counters.malformed;
        shard_unlock(shard);
    }
}

static const char *port_state(struct port *port)
{
    return port->closed ? "closed" : port_is_up(port) ? "up" : "down";
}

bool inspect_port(struct hub *hub, uint64_t index, struct port_report *report)
{
    if (index >= hub->ports.count)
        return false;
    struct port *port = &hub->ports.port[index];

    hub_freeze(hub);
    *report = (struct port_report){
        .port = index, .sent = port->sent, .received = port->received, .dropped = port->dropped};
    SAY(report->state, "%s", port_state(port));
    SAY(report->device, "%s", port->plan.device);
    if (hub->ports.udp_port)
        inet_ntop(AF_INET, &port->plan.address, report->address, sizeof report->address);
    else
        rte_ether_format_addr(report->address, sizeof report->address, &port->mac);
    hub_thaw(hub);
    return true;
}

static void describe_way(const struct neighbour *neighbour, struct link_report *report)
{
    const struct link *link = &neighbour->link;
    const struct way *way = &link->ways[link->way];
    bool striping = link->route == ROUTE_DIRECT_STRIPED;
    const char *lead = "port ";

    if (link->state != LINK_UP)
        return;
    if (way->via != HUB_NONE) {
        SAY(report->way, "via %s", host_name(neighbour->relay->config, way->via).text);
        return;
    }
    for (const struct way *one = link->ways; one < link->ways + LINK_DIRECT_WAYS; one++) {
        size_t used = strlen(report->way);

        if (one == way || (striping && way_works(one))) {
            snprintf(report->way + used, sizeof report->way - used, "%s%u", lead, one->path.port);
            lead = "+";
        }
    }
}

void inspect_link(const struct neighbour *neighbour, struct link_report *report)
{
    static const char *const states[] = {[LINK_DOWN] = "down",
                                         [LINK_CALLING] = "calling",
                                         [LINK_PROVING] = "proving",
                                         [LINK_UP] = "up"};
    static const char *const routes[] = {[ROUTE_DIRECT] = "direct",
                                         [ROUTE_INDIRECT] = "via",
                                         [ROUTE_DIRECT_STRIPED] = "striped",
                                         [ROUTE_INDIRECT_STRIPED] = "auto"};
    const struct link *link = &neighbour->link;
    const struct mirror *mirror;

    *report = (struct link_report){.id = link->id,
                                   .round_trip_ns = link->tx.pace.round_trip,
                                   .ping_ns = link->counters.ping_ns,
                                   .window = link->tx.pace.window,
                                   .in_flight = link->tx.in_flight,
                                   .sent = link->counters.sent,
                                   .received = link->counters.received,
                                   .resent = link->counters.resent};
    SAY(report->host, "%s", host_name(neighbour->relay->config, link->id).text);
    SAY(report->state, "%s", states[link->state]);
    SAY(report->route, "%s", routes[link->route]);
    SAY(report->last_loss, "%s", loss_name(neighbour->last_loss));
    describe_way(neighbour, report);
    LIST_FOREACH (mirror, &neighbour->mirrors, entry)
        report->channels++;
}

bool inspect_next_link(struct hub *hub, uint64_t *cursor, struct link_report *report)
{
    uint64_t least = UINT64_MAX;

    for (unsigned i = 0; i < hub->shard_count; i++) {
        const struct neighbour *neighbour, *best = NULL;

        shard_lock(&hub->shards[i]);
        SLIST_FOREACH (neighbour, &hub->shards[i].relay.neighbours, entry) {
            uint64_t place = link_cursor(neighbour->link.id) + i;

            if (place >= *cursor && place < least) {
                least = place;
                best = neighbour;
            }
        }
        if (best)
            inspect_link(best, report);
        shard_unlock(&hub->shards[i]);
    }
    if (least == UINT64_MAX)
        return false;
    *cursor = least + 1;
    return true;
}

void inspect_event(const struct config *config, const struct hub_event *event,
                   struct event_report *report)
{
    static const char *const names[] = {[EVENT_LINK_UP] = "link up",
                                        [EVENT_LINK_DOWN] = "link down",
                                        [EVENT_PEER_OPENED] = "peer opened",
                                        [EVENT_PEER_ENDED] = "peer ended",
                                        [EVENT_WRONG_KEY] = "wrong key"};
    const char *why = event->status ? conn_status_name(event->status) : NULL;

    *report = (struct event_report){.time_ns = wall_clock_ns()};
    SAY(report->event, "%s", names[event->kind]);
    SAY(report->host, "%s", host_name(config, event->hub).text);
    if (event->kind == EVENT_LINK_UP && event->via != HUB_NONE)
        SAY(report->detail, "via %s", host_name(config, event->via).text);
    else if (event->kind == EVENT_LINK_UP)
        SAY(report->detail, "direct");
    else if (event->kind == EVENT_LINK_DOWN)
        SAY(report->detail, "%s", loss_name(event->status));
    else if (event->kind == EVENT_WRONG_KEY)
        SAY(report->detail, "its handshake was made with another key");
    else
        SAY(report->detail, "windows %u:%u and %u:%u%s%s", address_isr(event->near_window),
            address_window(event->near_window), address_isr(event->far_window),
            address_window(event->far_window), why ? ": one " : "", why ? why : "");
}
