/*
 * Finding the switch's other ports. A new port marks its seat and then calls every port that it
 * finds, so of any two, at least one sees the other. On this host it finds them by their marks, and
 * on another by a roll call, which that host's hub answers with one port at a time.
 */
#include "core/base/error.h"
#include "ether/nic/internal.h"

#define ROLL_AGAIN_AFTER SECOND
#define CALL_FOR (2 * SECOND) /* a port may be busy with the end of our last channel to it */

enum {
    ROLL_CALLS = 64 /* at once, since one to a host that is down takes the fabric's time-out */
};

struct host {
    unsigned isr; /* first, as the key */
    unsigned next_window;
    uint64_t due; /* of a roll call from the first window; NEVER if none is needed */
    bool is_being_called;
};

struct roll_call {
    struct channel channel; /* first, so that the channel is its call */
    struct host *host;      /* NULL if this one is free */
};

struct roll {
    uint64_t due;
    size_t cursor;
    size_t host_count;
    struct roll_call calls[ROLL_CALLS];
    struct host hosts[]; /* this one too */
};

static int by_isr(const void *one, const void *other)
{
    return (int)*(const unsigned *)one - (int)*(const unsigned *)other;
}

int roll_open(struct nic_core *core)
{
    const struct nic_plan *plan = &core->plan;
    struct roll *roll = core->roll =
        calloc(1, sizeof *roll + (plan->host_count + 1) * sizeof(struct host));

    if (!roll)
        return fail_no_memory();
    roll->hosts[roll->host_count++].isr = plan->folder->isr;
    for (size_t i = 0; i < plan->host_count; i++)
        roll->hosts[roll->host_count++].isr = plan->hosts[i];
    qsort(roll->hosts, roll->host_count, sizeof *roll->hosts, by_isr);
    while (roll->hosts[roll->cursor].isr != plan->folder->isr)
        roll->cursor++;
    return folder_mark_switch_port(plan->folder, &core->endpoint.slot);
}

void roll_close(struct nic_core *core)
{
    for (int i = 0; core->roll && i < ROLL_CALLS; i++)
        endpoint_drop(&core->endpoint, &core->roll->calls[i].channel, CONN_CLOSED);
    free(core->roll);
    core->roll = NULL;
}

static void schedule(struct nic_core *core, struct host *host, uint64_t when)
{
    host->due = RTE_MIN(host->due, when);
    core->roll->due = RTE_MIN(core->roll->due, when);
}

void roll_again(struct nic_core *core, unsigned isr)
{
    struct roll *roll = core->roll;
    struct host *host =
        roll ? bsearch(&isr, roll->hosts, roll->host_count, sizeof *roll->hosts, by_isr) : NULL;

    if (host)
        schedule(core, host, now_ns() + ROLL_AGAIN_AFTER);
}

static void call_neighbours(struct nic_core *core)
{
    const struct folder *folder = core->plan.folder;

    for (int port = -1; (port = folder_next_switch_port(folder, port + 1)) >= 0;) {
        if ((unsigned)port != core->plan.number)
            peers_call(core, address_of(folder->isr, port), now_ns() + CALL_FOR);
    }
}

static void finish(struct nic_core *core, struct roll_call *request, bool failed)
{
    request->host->is_being_called = false;
    if (failed)
        schedule(core, request->host, now_ns() + ROLL_AGAIN_AFTER);
    request->host = NULL;
    core->roll->due = 0; /* others may have been waiting for a call to be free */
}

static void ask(struct nic_core *core, struct roll_call *request, unsigned first_window)
{
    channel_init(
        &request->channel,
        &(struct connect_request){core->endpoint.address,
                                  address_of(request->host->isr, first_window),
                                  JOB_ID_DISCOVERY,
                                  {FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES},
                                  false});
    if (endpoint_connect(&core->endpoint, &request->channel, 0))
        finish(core, request, true);
}

void roll_hear(struct nic_core *core, struct channel *channel)
{
    struct roll_call *request = (struct roll_call *)channel;
    enum conn_status status = channel->status;
    unsigned port = address_window(channel->conn.to);

    endpoint_drop(&core->endpoint, channel, CONN_CLOSED);
    if (status != CONN_REFERRED || port < request->host->next_window) {
        finish(core, request, status != CONN_ABSENT);
        return;
    }
    peers_call(core, address_of(request->host->isr, port), now_ns() + CALL_FOR);
    request->host->next_window = port + 1;
    if (port + 1 < WINDOWS_PER_ISR)
        ask(core, request, port + 1);
    else
        finish(core, request, false);
}

/* False if every call is in use. */
static bool begin(struct nic_core *core, struct host *host)
{
    struct roll_call *request = core->roll->calls;

    while (request < core->roll->calls + ROLL_CALLS && request->host)
        request++;
    if (request == core->roll->calls + ROLL_CALLS)
        return false;
    host->due = NEVER;
    if (host->isr == core->plan.folder->isr) {
        call_neighbours(core);
        return true;
    }
    host->next_window = 0;
    host->is_being_called = true;
    request->host = host;
    ask(core, request, 0);
    return true;
}

void roll_tend(struct nic_core *core)
{
    struct roll *roll = core->roll;
    uint64_t now = now_ns();

    if (now >= roll->due) {
        roll->due = NEVER;
        /* In turn, so that hosts that are down do not keep the rest waiting for ever. */
        for (size_t left = roll->host_count; left; left--) {
            struct host *host = &roll->hosts[roll->cursor];

            if (!host->is_being_called && host->due <= now && !begin(core, host))
                break;
            if (!host->is_being_called)
                schedule(core, host, host->due);
            roll->cursor = (roll->cursor + 1) % roll->host_count;
        }
    }
    nic_wake_by(core, roll->due);
}
