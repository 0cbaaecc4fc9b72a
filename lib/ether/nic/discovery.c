/*
 * Discovery: how a switch port finds the others. A new port first marks its slot in the fabric's
 * folder, and then connects to every port that it finds. So of any two ports, at least one sees the
 * other.
 *
 * It finds the ports on its own host by their marks. It scans another host with queries. A query is
 * a connect request for JOB_ID_DISCOVERY to a window number. That host's hub refuses it with
 * CONN_REFERRED and the first switch port from that number on, or with CONN_ABSENT if there is
 * none.
 */
#include "core/base/error.h"
#include "ether/nic/internal.h"

#define DISCOVERY_RETRY_DELAY SECOND

/* How long to retry a port that is busy, as it is while our last channel to it is still closing. */
#define CONNECT_TIMEOUT (2 * SECOND)

enum {
    /* Many run at once, since a query to a host that is down lasts for the fabric's timeout. */
    MAX_QUERIES = 64
};

struct discovery_host {
    unsigned isr;         /* first, as the key for compare_isrs() */
    unsigned next_window; /* where the current scan goes on from */
    uint64_t due;         /* when to start the next scan; NEVER if none is needed */
    bool has_query;       /* a scan is under way */
};

struct discovery_query {
    struct channel channel;      /* first, so that a channel can be cast to its query */
    struct discovery_host *host; /* NULL if this query is not in use */
};

/* The scans of all hosts. `due` is when the earliest of them must start. */
struct discovery {
    uint64_t due;
    size_t cursor; /* the host to consider next */
    size_t host_count;
    struct discovery_query queries[MAX_QUERIES];
    struct discovery_host hosts[]; /* sorted by ISR, and including our own */
};

static int compare_isrs(const void *one, const void *other)
{
    return (int)*(const unsigned *)one - (int)*(const unsigned *)other;
}

int discovery_open(struct nic_core *core)
{
    const struct nic_plan *plan = &core->plan;
    struct discovery *discovery = core->discovery =
        calloc(1, sizeof *discovery + (plan->host_count + 1) * sizeof(struct discovery_host));

    if (!discovery)
        return fail_no_memory();
    discovery->hosts[discovery->host_count++].isr = plan->folder->isr;
    for (size_t i = 0; i < plan->host_count; i++)
        discovery->hosts[discovery->host_count++].isr = plan->hosts[i];
    qsort(discovery->hosts, discovery->host_count, sizeof *discovery->hosts, compare_isrs);
    while (discovery->hosts[discovery->cursor].isr != plan->folder->isr)
        discovery->cursor++;
    return folder_mark_switch_port(plan->folder, &core->endpoint.slot);
}

void discovery_close(struct nic_core *core)
{
    for (int i = 0; core->discovery && i < MAX_QUERIES; i++)
        endpoint_drop(&core->endpoint, &core->discovery->queries[i].channel, CONN_CLOSED);
    free(core->discovery);
    core->discovery = NULL;
}

static void schedule_scan(struct nic_core *core, struct discovery_host *host, uint64_t when)
{
    host->due = RTE_MIN(host->due, when);
    core->discovery->due = RTE_MIN(core->discovery->due, when);
}

void discovery_retry(struct nic_core *core, unsigned isr)
{
    struct discovery *discovery = core->discovery;
    struct discovery_host *host = discovery ? bsearch(&isr, discovery->hosts, discovery->host_count,
                                                      sizeof *discovery->hosts, compare_isrs)
                                            : NULL;

    if (host)
        schedule_scan(core, host, now_ns() + DISCOVERY_RETRY_DELAY);
}

static void connect_to_local_ports(struct nic_core *core)
{
    const struct folder *folder = core->plan.folder;

    for (int port = -1; (port = folder_next_switch_port(folder, port + 1)) >= 0;) {
        if ((unsigned)port != core->plan.number)
            peers_connect(core, address_of(folder->isr, port), now_ns() + CONNECT_TIMEOUT);
    }
}

static void finish_query(struct nic_core *core, struct discovery_query *query, bool failed)
{
    query->host->has_query = false;
    if (failed)
        schedule_scan(core, query->host, now_ns() + DISCOVERY_RETRY_DELAY);
    query->host = NULL;
    core->discovery->due = 0; /* other hosts may be waiting for a free query */
}

static void send_query(struct nic_core *core, struct discovery_query *query, unsigned first_window)
{
    channel_init(
        &query->channel,
        &(struct connect_request){core->endpoint.address,
                                  address_of(query->host->isr, first_window),
                                  JOB_ID_DISCOVERY,
                                  {FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES},
                                  false});
    if (endpoint_connect(&core->endpoint, &query->channel, 0))
        finish_query(core, query, true);
}

void discovery_handle_reply(struct nic_core *core, struct channel *channel)
{
    struct discovery_query *query = (struct discovery_query *)channel;
    enum conn_status status = channel->status;
    unsigned port = address_window(channel->conn.to);

    endpoint_drop(&core->endpoint, channel, CONN_CLOSED);
    if (status != CONN_REFERRED || port < query->host->next_window) {
        finish_query(core, query, status != CONN_ABSENT);
        return;
    }
    peers_connect(core, address_of(query->host->isr, port), now_ns() + CONNECT_TIMEOUT);
    query->host->next_window = port + 1;
    if (port + 1 < WINDOWS_PER_ISR)
        send_query(core, query, port + 1);
    else
        finish_query(core, query, false);
}

/* Starts to find the switch ports of one host. False if every query is in use. */
static bool start_scan(struct nic_core *core, struct discovery_host *host)
{
    struct discovery_query *query = core->discovery->queries;

    while (query < core->discovery->queries + MAX_QUERIES && query->host)
        query++;
    if (query == core->discovery->queries + MAX_QUERIES)
        return false;
    host->due = NEVER;
    if (host->isr == core->plan.folder->isr) {
        connect_to_local_ports(core);
        return true;
    }
    host->next_window = 0;
    host->has_query = true;
    query->host = host;
    send_query(core, query, 0);
    return true;
}

void discovery_service(struct nic_core *core)
{
    struct discovery *discovery = core->discovery;
    uint64_t now = now_ns();

    if (now >= discovery->due) {
        discovery->due = NEVER;
        /* Round-robin, so that hosts that are down cannot starve the others of queries. */
        for (size_t left = discovery->host_count; left; left--) {
            struct discovery_host *host = &discovery->hosts[discovery->cursor];

            if (!host->has_query && host->due <= now && !start_scan(core, host))
                break;
            if (!host->has_query)
                schedule_scan(core, host, host->due);
            discovery->cursor = (discovery->cursor + 1) % discovery->host_count;
        }
    }
    nic_wake_by(core, discovery->due);
}
