#include "net/hub/shard.h"

#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/error.h"

#define EMBEDDED_SPIN (200 * MICROSECOND) /* how long the progress thread spins after traffic */
#define DAEMON_SPIN (2 * MILLISECOND)

/*
 * The ports have no interrupts, so a sleeping hub wakes to poll them. It does so less often once it
 * has been idle for a while.
 */
#define NAP MILLISECOND
#define IDLE_NAP (5 * MILLISECOND)
#define IDLE_AFTER SECOND

/*
 * The most that the relay's clock advances between two runs. A shard that has not run for longer
 * than this, which is several naps, was stopped or starved, and must not time its links out.
 */
#define LONGEST_STEP (25 * MILLISECOND)

enum {
    PORT_POLLS = 48
};

/* The relay's wire, which is the DPDK ports. */

static uint8_t *wire_alloc_buffer(void *shard)
{
    return ports_alloc_buffer(((struct shard *)shard)->ports->ports);
}

static void wire_send(void *shard, struct next_hop next_hop, uint8_t *frame, size_t length)
{
    ports_send(((struct shard *)shard)->ports, next_hop, frame, length);
}

static void wire_free_buffer(void *shard, uint8_t *frame)
{
    ports_free_buffer(frame);
}

/*
 * On raw Ethernet, we send to the MAC address that the hub's frame came from. Over UDP, the config
 * gives the address: our first port sends to the hub's first address, and so on.
 */
static struct next_hop wire_next_hop_to(void *shard, uint32_t id, struct next_hop source)
{
    const struct config *config = ((struct shard *)shard)->hub->config;
    const struct hub_config *hub_config =
        config->ports.udp_port ? config_find_hub(config, id) : NULL;

    if (hub_config)
        source.address = udp_hop_address(
            hub_config->addresses[source.port % hub_config->address_count], hub_config->udp_port);
    return source;
}

static uint64_t wire_random(void *shard)
{
    return random_word();
}

static void to_relay(void *relay, const uint8_t *frame, size_t length, struct next_hop source)
{
    relay_input(relay, frame, length, source);
}

static void from_port(void *argument, const uint8_t *frame, size_t length, struct next_hop source)
{
    struct shard *shard = argument;

    if (unlikely(shard->faulty))
        faults_pass(&shard->faults, frame, length, source, shard->relay.now);
    else
        relay_input(&shard->relay, frame, length, source);
}

/* The callbacks between the relay and the endpoint, where this host's windows connect. */

/*
 * A discovery request opens no channel. It asks for the first port of the Ethernet switch on this
 * host whose window number is at least the one in the request.
 */
static enum conn_status answer_discovery(const struct folder *folder,
                                         struct connect_request *request)
{
    int port = folder_next_switch_port(folder, address_window(request->to));

    if (port < 0)
        return CONN_ABSENT;
    request->to = address_of(folder->isr, port);
    return CONN_REFERRED;
}

static void connect_to_window(void *shard, struct proxy_channel *proxy)
{
    struct endpoint *endpoint = &((struct shard *)shard)->endpoint;
    struct channel *channel = &proxy->channel;

    if (channel->conn.job == JOB_ID_DISCOVERY)
        channel->status = answer_discovery(endpoint->folder, &channel->conn);
    else if (endpoint_connect(endpoint, channel, 0))
        channel->status = CONN_NO_ROOM;
    else
        return;
    relay_ended(proxy);
}

static void reply_to_window(void *shard, struct proxy_channel *proxy, enum conn_status status)
{
    endpoint_reply(&((struct shard *)shard)->endpoint, &proxy->channel, status);
}

static void release_window(void *shard, struct proxy_channel *proxy, enum conn_status status)
{
    endpoint_drop(&((struct shard *)shard)->endpoint, &proxy->channel, status);
}

static void report_to_watcher(void *shard, struct hub_event event)
{
    const struct hub *hub = ((struct shard *)shard)->hub;

    if (hub->watcher)
        hub->watcher(hub->watcher_context, &event);
}

static enum conn_status on_connect_requested(void *owner, const struct connect_request *request,
                                             struct channel **channel)
{
    struct shard *shard = owner;
    struct proxy_channel *proxy = NULL;
    enum conn_status status =
        shard->stopped ? CONN_NO_HUB : relay_connect(&shard->relay, request, &proxy);

    *channel = (struct channel *)proxy;
    return status;
}

static void on_channel_opened(void *owner, struct channel *channel)
{
    struct shard *shard = owner;
    struct ucred peer;

    if (getsockopt(channel->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ||
        peer.pid != getpid())
        shard->progress.short_ticks = true; /* another process never calls hub_push() */
    relay_opened((struct proxy_channel *)channel);
}

static void on_channel_ended(void *owner, struct channel *channel)
{
    relay_ended((struct proxy_channel *)channel);
}

/* Running. */

static bool has_backlog(const struct channel *channel)
{
    return ((const struct proxy_channel *)channel)->has_backlog;
}

static void maintain_ports(struct shard *shard)
{
    shard->maintain_ports_at = ports_maintain(shard->ports);
    for (struct bounce bounce; ports_next_bounce(shard->ports, &bounce);)
        relay_bounced(&shard->relay, bounce.bytes);
}

/*
 * Sends and then receives, because the caller has often just written something that its peer is
 * waiting for.
 */
static bool move_traffic(struct shard *shard)
{
    struct poller *poller = &shard->endpoint.poller;
    bool moved = false;

    poller_poll(poller);
    shard->has_backlog = false;
    for (unsigned i = 0, at = poller_polls(poller); i < poller->hot_count; i++) {
        struct channel *channel = poller->hot[(at + i) % poller->hot_count];

        moved |= relay_pump((struct proxy_channel *)channel);
        shard->has_backlog |= has_backlog(channel);
    }
    relay_flush(&shard->relay);
    ports_flush(shard->ports);
    moved |= ports_receive(shard->ports, from_port, shard) > 0;
    if (unlikely(shard->faulty))
        faults_flush(&shard->faults, shard->relay.now);
    return moved;
}

void shard_read_clock(struct shard *shard)
{
    shard->ports->now = now_ns();
    shard->relay.now = running_clock_read(&shard->clock, shard->ports->now, LONGEST_STEP);
}

bool shard_run(struct shard *shard)
{
    if (unlikely(shard->stopped))
        return false;
    shard_read_clock(shard);
    if (progress_take_sockets_due(&shard->progress))
        endpoint_service(&shard->endpoint, 0);

    /* We are polling, so senders need not wake the thread. It wakes after its nap anyway. */
    if (unlikely(shard->progress.sleeps_until)) {
        shard->progress.sleeps_until = 0;
        poller_wake(&shard->endpoint.poller);
    }
    if (unlikely(shard->ports->now >= shard->maintain_ports_at))
        maintain_ports(shard);
    return move_traffic(shard);
}

bool shard_poll_ports(struct shard *shard)
{
    const struct ports *ports = shard->ports->ports;
    unsigned cost =
        ports->port[0].is_socket ? PORT_POLLS / 8 : ports->count; /* a system call is slow */
    bool received = false;

    for (unsigned polls = 0; !received && !shard->stopped && polls < PORT_POLLS; polls += cost) {
        rte_pause();
        received = ports_receive(shard->ports, from_port, shard);
    }
    return received;
}

void shard_lock(struct shard *shard)
{
    shard->lock_waiters++;
    pthread_mutex_lock(&shard->lock);
    shard->lock_waiters--;
}

void shard_unlock(struct shard *shard)
{
    pthread_mutex_unlock(&shard->lock);
}

/* The progress thread. */

static bool lock_for_thread(void *object, bool may_wait)
{
    struct shard *shard = object;

    return (may_wait ? pthread_mutex_lock(&shard->lock) : pthread_mutex_trylock(&shard->lock)) == 0;
}

/* The mutex is not fair, so a busy thread lets those who wait for it go first. */
static void unlock_for_thread(void *object)
{
    struct shard *shard = object;

    shard_unlock(shard);
    if (shard->lock_waiters)
        sched_yield();
}

static uint64_t count_traffic(const struct shard *shard)
{
    return shard->relay.traffic + shard->counters.frames_forwarded + shard->ports->passed_on;
}

/* Pings and acknowledgements alone are not traffic, since they are not worth a spin. */
static enum progress_result poll_on_thread(void *object)
{
    struct shard *shard = object;
    const uint64_t before = count_traffic(shard);
    const bool moved = shard_run(shard);

    return count_traffic(shard) != before ? PROGRESS_TRAFFIC
           : moved                        ? PROGRESS_BUSY
                                          : PROGRESS_IDLE;
}

static uint64_t end_of_nap(void *object)
{
    const struct shard *shard = object;
    const uint64_t now = shard->ports->now;

    return shard->stopped ? NEVER
                          : now + (now < shard->progress.active_at + IDLE_AFTER ? NAP : IDLE_NAP);
}

static bool stop_if_exiting(void *object)
{
    struct shard *shard = object;

    if (shard->hub->exiting && shard == shard->hub->shards && !shard->stopped)
        hub_stop(shard->hub);
    return true;
}

static const struct progress_ops progress_ops = {.lock = lock_for_thread,
                                                 .unlock = unlock_for_thread,
                                                 .poll = poll_on_thread,
                                                 .next_due = end_of_nap,
                                                 .on_wake = stop_if_exiting};

/* Starting. */

int shard_open(struct shard *shard, struct hub *hub, int slot)
{
    static const struct endpoint_ops ops = {.connect_requested = on_connect_requested,
                                            .opened = on_channel_opened,
                                            .ended = on_channel_ended,
                                            .has_pending = has_backlog};

    pthread_mutex_init(&shard->lock, NULL);
    shard->hub = hub;
    shard->endpoint.ops = &ops;
    shard->endpoint.owner = shard;
    shard->endpoint.folder = &hub->folder;
    shard->endpoint.counters = &shard->counters;
    shard->endpoint.hub.timeout = hub->config->dead_after;
    return endpoint_open(&shard->endpoint, slot);
}

int shard_start(struct shard *shard)
{
    static const struct link_wire wire = {wire_alloc_buffer, wire_send, wire_free_buffer,
                                          wire_next_hop_to, wire_random};
    static const struct relay_ops ops = {connect_to_window, reply_to_window, release_window,
                                         report_to_watcher};
    struct hub *hub = shard->hub;
    const struct config *config = hub->config;
    unsigned number = shard - hub->shards;
    cpu_set_t cpus;

    shard->ports = &hub->ports.users[number];
    shard->ports->counters = &shard->counters;
    shard->relay.ops = &ops;
    shard->relay.owner = shard;
    shard->relay.host = (struct link_host){
        .wire_ops = &wire,
        .wire = shard,
        .counters = &shard->counters,
        .id = config->id + number,
        .ports = hub->ports.count,
        .spare_buffers = hub->ports.spare_buffers,
        .mtu = config->ports.mtu - (config->ports.udp_port ? UDP_OVERHEAD_BYTES : 0)};
    relay_init(&shard->relay, config);
    shard->faulty = faults_any(&config->faults);
    faults_init(&shard->faults, config->faults, config->fault_seed << 32 | shard->relay.host.id,
                to_relay, &shard->relay);
    shard->progress =
        (struct progress){.ops = &progress_ops,
                          .object = shard,
                          .endpoint = &shard->endpoint,
                          .polls = &shard->polls,
                          .descriptor = shard->endpoint.events,
                          .busy_poll_for = hub->role == HUB_DAEMON ? DAEMON_SPIN : EMBEDDED_SPIN};

    int error = progress_start(&shard->progress, "shfi-hub", false);

    if (error || hub->role != HUB_DAEMON || config->cpus[number] < 0)
        return error;
    CPU_ZERO(&cpus);
    CPU_SET(config->cpus[number], &cpus);
    if (pthread_setaffinity_np(shard->progress.worker.thread, sizeof cpus, &cpus))
        return fail(EINVAL, "CPU %d is in lcores, but this process may not use it",
                    config->cpus[number]);
    return 0;
}
