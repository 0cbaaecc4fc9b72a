#include "net/admin/inspect.h"

#include <arpa/inet.h>
#include <unistd.h>

#define SET_TEXT(member, ...) snprintf(member, sizeof(member), __VA_ARGS__)

struct host_name {
    char text[REPORT_NAME_BYTES];
};

/*
 * The name of a hub's host. The id may be unknown, since a frame with the wrong key can claim any.
 */
static struct host_name host_name(const struct config *config, uint32_t id)
{
    const struct hub_config *hub_config = config_find_hub(config, id);
    struct host_name name;

    if (hub_config)
        SET_TEXT(name.text, "%s", hub_config->name);
    else
        SET_TEXT(name.text, "ISR %u", hub_isr(id));
    return name;
}

/* Says why a link went down. conn_status_name() alone will not do, since it speaks of windows. */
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
    SET_TEXT(report->host, "%s", host_name(config, config->id).text);
    SET_TEXT(report->role, "%s",
             hub->role == HUB_DAEMON ? "daemon"
             : config->launched      ? "rank"
                                     : "embedded");
    SET_TEXT(report->transport, "%s", config->ports.udp_port ? "udp" : "raw");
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
    SET_TEXT(report->state, "%s", port_state(port));
    SET_TEXT(report->device, "%s", port->plan.device);
    if (hub->ports.udp_port)
        inet_ntop(AF_INET, &port->plan.address, report->address, sizeof report->address);
    else
        rte_ether_format_addr(report->address, sizeof report->address, &port->mac);
    hub_thaw(hub);
    return true;
}

static void describe_path(const struct remote_hub *remote, struct link_report *report)
{
    const struct link *link = &remote->link;
    const struct path *path = &link->paths[link->active_path];
    bool striping = link->route == ROUTE_DIRECT_STRIPED;
    const char *lead = "port ";

    if (link->state != LINK_UP)
        return;
    if (path->via != HUB_NONE) {
        SET_TEXT(report->way, "via %s", host_name(remote->relay->config, path->via).text);
        return;
    }
    for (const struct path *one = link->paths; one < link->paths + LINK_DIRECT_PATHS; one++) {
        size_t used = strlen(report->way);

        if (one == path || (striping && path_works(one))) {
            snprintf(report->way + used, sizeof report->way - used, "%s%u", lead,
                     one->next_hop.port);
            lead = "+";
        }
    }
}

void inspect_link(const struct remote_hub *remote, struct link_report *report)
{
    static const char *const states[] = {[LINK_DOWN] = "down",
                                         [LINK_CONNECTING] = "calling",
                                         [LINK_PROVING] = "proving",
                                         [LINK_UP] = "up"};
    static const char *const routes[] = {[ROUTE_DIRECT] = "direct",
                                         [ROUTE_INDIRECT] = "via",
                                         [ROUTE_DIRECT_STRIPED] = "striped",
                                         [ROUTE_INDIRECT_STRIPED] = "auto"};
    const struct link *link = &remote->link;
    const struct proxy_channel *proxy;

    *report = (struct link_report){.id = link->id,
                                   .round_trip_ns = link->tx.congestion.srtt,
                                   .ping_ns = link->counters.ping_ns,
                                   .window = link->tx.congestion.cwnd,
                                   .in_flight = link->tx.in_flight,
                                   .sent = link->counters.sent,
                                   .received = link->counters.received,
                                   .resent = link->counters.resent};
    SET_TEXT(report->host, "%s", host_name(remote->relay->config, link->id).text);
    SET_TEXT(report->state, "%s", states[link->state]);
    SET_TEXT(report->route, "%s", routes[link->route]);
    SET_TEXT(report->last_loss, "%s", loss_name(remote->last_loss));
    describe_path(remote, report);
    LIST_FOREACH (proxy, &remote->proxies, entry)
        report->channels++;
}

bool inspect_next_link(struct hub *hub, uint64_t *cursor, struct link_report *report)
{
    uint64_t least = UINT64_MAX;

    for (unsigned i = 0; i < hub->shard_count; i++) {
        const struct remote_hub *remote, *best = NULL;

        shard_lock(&hub->shards[i]);
        SLIST_FOREACH (remote, &hub->shards[i].relay.remotes, entry) {
            uint64_t position = link_cursor(remote->link.id) + i;

            if (position >= *cursor && position < least) {
                least = position;
                best = remote;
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
    SET_TEXT(report->event, "%s", names[event->kind]);
    SET_TEXT(report->host, "%s", host_name(config, event->hub).text);
    if (event->kind == EVENT_LINK_UP && event->via != HUB_NONE)
        SET_TEXT(report->detail, "via %s", host_name(config, event->via).text);
    else if (event->kind == EVENT_LINK_UP)
        SET_TEXT(report->detail, "direct");
    else if (event->kind == EVENT_LINK_DOWN)
        SET_TEXT(report->detail, "%s", loss_name(event->status));
    else if (event->kind == EVENT_WRONG_KEY)
        SET_TEXT(report->detail, "its handshake was made with another key");
    else
        SET_TEXT(report->detail, "windows %u:%u and %u:%u%s%s", address_isr(event->near_window),
                 address_window(event->near_window), address_isr(event->far_window),
                 address_window(event->far_window), why ? ": one " : "", why ? why : "");
}
