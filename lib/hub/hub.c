#include "hub/hub.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "base/standin.h"
#include "channel/endpoint.h"
#include "hub/relay.h"

#define SPIN_AFTER_WORK (200 * MICROSECOND)
#define LONGEST_DRAIN (30 * SECOND)

enum {
    LISTEN_LOOKS = 48
};

struct hub {
    pthread_mutex_t lock; /* guards all below but the atomics */
    atomic_uint polls;    /* by anyone but the hub's thread */
    atomic_bool handed_over;
    atomic_bool sockets_due;
    bool armed;
    bool stopped;
    bool faulty;
    uint64_t tend_ports_at;
    struct shfi_counters counters;
    struct ports ports;
    struct endpoint endpoint;
    struct relay relay;
    struct faults faults;
    struct folder folder;
    bool listed[ISR_BROADCAST + 1];

    struct standin standin;
    unsigned polls_seen; /* the thread's own */

    pid_t pid; /* a forked child must not take its parent's hub for its own */
    struct last_rite rite;
    unsigned users; /* these two are guarded by hubs_lock */
    LIST_ENTRY(hub) entry;
};

static pthread_mutex_t hubs_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hub) hubs;

/* The relay and the ports. */

static uint8_t *wire_take(void *ports)
{
    return ports_take(ports);
}

static void wire_send(void *ports, uint64_t path, uint8_t *frame, size_t length)
{
    ports_send(ports, path, frame, length);
}

static void wire_drop(void *ports, uint8_t *frame)
{
    ports_drop(frame);
}

static uint64_t wire_random(void *ports)
{
    return random_word();
}

static void to_relay(void *relay, const uint8_t *frame, size_t length, uint64_t path)
{
    relay_input(relay, frame, length, path);
}

static void from_port(void *argument, const uint8_t *frame, size_t length, uint64_t path)
{
    struct hub *hub = argument;

    if (unlikely(hub->faulty))
        faults_pass(&hub->faults, frame, length, path, hub->relay.now);
    else
        relay_input(&hub->relay, frame, length, path);
}

/* The relay and the endpoint. */

static bool knows(void *owner, unsigned isr)
{
    return ((struct hub *)owner)->listed[isr];
}

static void call_window(void *owner, struct mirror *mirror)
{
    if (endpoint_call(&((struct hub *)owner)->endpoint, &mirror->channel, 0)) {
        mirror->channel.verdict = VERDICT_NO_ROOM;
        relay_ended(mirror);
    }
}

static void answer_window(void *owner, struct mirror *mirror, enum verdict verdict)
{
    endpoint_answer(&((struct hub *)owner)->endpoint, &mirror->channel, verdict);
}

static void release_window(void *owner, struct mirror *mirror, enum verdict verdict)
{
    endpoint_drop(&((struct hub *)owner)->endpoint, &mirror->channel, verdict);
}

static enum verdict called(void *owner, const struct call *call, struct channel **channel)
{
    struct mirror *mirror = NULL;
    enum verdict verdict = relay_call(&((struct hub *)owner)->relay, call, &mirror);

    *channel = (struct channel *)mirror;
    return verdict;
}

static void opened(void *owner, struct channel *channel)
{
    relay_opened((struct mirror *)channel);
}

static void ended(void *owner, struct channel *channel)
{
    relay_ended((struct mirror *)channel);
}

/* Running. */

static void do_rare_work(struct hub *hub)
{
    if (atomic_exchange(&hub->sockets_due, false))
        endpoint_service(&hub->endpoint, 0);
    if (hub->armed)
        poller_wake(&hub->endpoint.poller);
    hub->armed = false;
    if (hub->relay.now >= hub->tend_ports_at)
        hub->tend_ports_at = ports_tend(&hub->ports, hub->relay.now);
}

/* Sends first, since the caller has often just written something that is waited for. */
static bool move(struct hub *hub)
{
    struct poller *poller = &hub->endpoint.poller;
    bool moved = false;

    poller_poll(poller);
    for (unsigned i = 0, at = poller_polls(poller); i < poller->hot_count; i++)
        moved |= relay_pump((struct mirror *)poller->hot[(at + i) % poller->hot_count]);
    relay_flush(&hub->relay);
    ports_flush(&hub->ports);
    moved |= ports_receive(&hub->ports, from_port, hub) > 0;
    if (unlikely(hub->faulty))
        faults_flush(&hub->faults, hub->relay.now);
    return moved;
}

static bool run_once(struct hub *hub)
{
    if (unlikely(hub->stopped))
        return false;
    hub->relay.now = now_ns();
    if (unlikely(atomic_load_explicit(&hub->sockets_due, memory_order_relaxed) || hub->armed ||
                 hub->relay.now >= hub->tend_ports_at))
        do_rare_work(hub);
    return move(hub);
}

bool hub_poll(struct hub *hub)
{
    /* Racing increments may merge, which is fine: the thread only asks whether it has changed. */
    atomic_store_explicit(&hub->polls, atomic_load_explicit(&hub->polls, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    if (pthread_mutex_trylock(&hub->lock))
        return false;
    bool moved = run_once(hub);

    pthread_mutex_unlock(&hub->lock);
    return moved;
}

bool hub_listen(struct hub *hub)
{
    bool heard = false;

    if (pthread_mutex_trylock(&hub->lock))
        return false;
    for (unsigned looks = 0; !heard && !hub->stopped && looks < LISTEN_LOOKS;
         looks += hub->ports.count) {
        rte_pause();
        heard = ports_receive(&hub->ports, from_port, hub);
    }
    pthread_mutex_unlock(&hub->lock);
    return heard;
}

static bool others_have_polled(struct hub *hub)
{
    unsigned before = hub->polls_seen;

    hub->polls_seen = atomic_load_explicit(&hub->polls, memory_order_relaxed);
    return hub->polls_seen != before;
}

/* True if there was nothing to do even after the windows were asked to ring. */
static bool try_to_sleep(struct hub *hub)
{
    unsigned wakings = poller_arm(&hub->endpoint.poller, WAKE_ALL);

    hub->armed = true;
    return !move(hub) && hub->endpoint.poller.wakings == wakings;
}

static struct standin_rest take_turn(void *object, bool readable)
{
    struct hub *hub = object;
    bool polled = others_have_polled(hub);

    if (readable)
        atomic_store(&hub->sockets_due, true);
    /* Those who poll handle the sockets too, and soon: we need not watch them meanwhile. */
    if (!atomic_exchange(&hub->handed_over, false) && polled)
        return readable ? (struct standin_rest){1, false} : standin_stand_by(&hub->standin, true);

    standin_step_in(&hub->standin);
    for (uint64_t spin_until = 0; !atomic_load(&hub->standin.stopping); sched_yield()) {
        pthread_mutex_lock(&hub->lock);
        if (run_once(hub))
            spin_until = hub->relay.now + SPIN_AFTER_WORK;
        bool sleep = hub->stopped || (hub->relay.now >= spin_until && try_to_sleep(hub));

        pthread_mutex_unlock(&hub->lock);
        if (sleep || others_have_polled(hub))
            break;
        atomic_store(&hub->sockets_due, true); /* we are not watching them while we spin */
    }
    return (struct standin_rest){1, true}; /* the ports have no interrupts */
}

void hub_hand_over(struct hub *hub)
{
    atomic_store(&hub->handed_over, true);
    standin_nudge(&hub->standin);
}

void hub_count(struct hub *hub, struct shfi_counters *counters)
{
    pthread_mutex_lock(&hub->lock);
    counters->frames_sent = hub->counters.frames_sent;
    counters->frames_received = hub->counters.frames_received;
    counters->frames_resent = hub->counters.frames_resent;
    counters->frames_damaged = hub->counters.frames_damaged;
    counters->frames_stray = hub->counters.frames_stray;
    counters->frames_dropped = hub->counters.frames_dropped + hub->faults.dropped;
    pthread_mutex_unlock(&hub->lock);
}

/* Starting and stopping. */

/* Delivers what the windows have sent, and says goodbye. A dead link gives up by itself. */
static void drain(void *object)
{
    struct hub *hub = object;
    uint64_t deadline = now_ns() + LONGEST_DRAIN;

    pthread_mutex_lock(&hub->lock);
    while (!hub->stopped && now_ns() < deadline) {
        atomic_store(&hub->sockets_due, true);
        if (!run_once(hub) && relay_is_idle(&hub->relay))
            break;
        sched_yield();
    }
    if (!hub->stopped) {
        relay_close(&hub->relay);
        ports_flush(&hub->ports);
    }
    hub->stopped = true;
    pthread_mutex_unlock(&hub->lock);
}

static void destroy(struct hub *hub)
{
    standin_stop(&hub->standin);
    ports_close(&hub->ports);
    endpoint_close(&hub->endpoint);
    folder_close(&hub->folder);
    free(hub);
}

static void wire_up(struct hub *hub, const struct config *config)
{
    static const struct link_wire wire = {wire_take, wire_send, wire_drop, wire_random};
    static const struct relay_ops ops = {knows, call_window, answer_window, release_window};

    hub->relay.ops = &ops;
    hub->relay.owner = hub;
    hub->relay.host = (struct link_host){.ops = &wire,
                                         .wire = &hub->ports,
                                         .counters = &hub->counters,
                                         .dead_after = config->dead_after,
                                         .isr = config->isr,
                                         .mtu = config->mtu,
                                         .spare_buffers = hub->ports.spare_buffers};
    relay_init(&hub->relay);
    hub->faulty = faults_any(&config->faults);
    faults_init(&hub->faults, config->faults, config->fault_seed << 16 | config->isr, to_relay,
                &hub->relay);
    memcpy(hub->listed, config->listed, sizeof hub->listed);
}

static int create(const struct folder *folder, const struct config *config, struct hub **result)
{
    static const struct endpoint_ops ops = {called, opened, ended};
    struct hub *hub = calloc(1, sizeof *hub);

    if (!hub)
        return fail_no_memory();
    pthread_mutex_init(&hub->lock, NULL);
    hub->pid = getpid();
    hub->endpoint.ops = &ops;
    hub->endpoint.owner = hub;
    hub->endpoint.folder = &hub->folder;
    hub->endpoint.counters = &hub->counters;
    int error = folder_open(&hub->folder, folder->path, folder->fabric, folder->isr);

    if (!error)
        error = endpoint_open(&hub->endpoint, FOLDER_HUB);
    if (error) {
        folder_close(&hub->folder);
        free(hub);
        return error == -EADDRINUSE ? 0 : error;
    }
    error = ports_open(&hub->ports, config->ports, config->port_count, config->mtu, &hub->counters);
    if (!error) {
        wire_up(hub, config);
        error = standin_start(&hub->standin, "shfi-hub", hub->endpoint.events, take_turn, hub);
    }
    if (error) {
        destroy(hub);
        return error;
    }
    last_rite_add(&hub->rite, drain, hub);
    LIST_INSERT_HEAD(&hubs, hub, entry);
    *result = hub;
    return 0;
}

static bool serves(const struct hub *hub, const struct folder *folder)
{
    return hub->folder.status.st_dev == folder->status.st_dev &&
           hub->folder.status.st_ino == folder->status.st_ino && hub->folder.isr == folder->isr &&
           strcmp(hub->folder.fabric, folder->fabric) == 0;
}

int hub_acquire(const struct folder *folder, const struct config *config, struct hub **result)
{
    struct hub *hub;
    int error = 0;

    pthread_mutex_lock(&hubs_lock);
    LIST_FOREACH (hub, &hubs, entry) {
        if (serves(hub, folder) && hub->pid == getpid())
            break;
    }
    if (!hub)
        error = create(folder, config, &hub);
    if (hub)
        hub->users++;
    pthread_mutex_unlock(&hubs_lock);
    *result = hub;
    return error;
}

void hub_stop(struct hub *hub)
{
    pthread_mutex_lock(&hubs_lock);
    if (hub->users == 1)
        drain(hub);
    pthread_mutex_unlock(&hubs_lock);
}

void hub_release(struct hub *hub)
{
    pthread_mutex_lock(&hubs_lock);
    if (--hub->users == 0) {
        LIST_REMOVE(hub, entry);
        last_rite_remove(&hub->rite);
        drain(hub);
        destroy(hub);
    }
    pthread_mutex_unlock(&hubs_lock);
}
