#include "net/sim/world.h"

#include <criterion/criterion.h>
#include <isa-l/crc.h>

#include "support/random.h"
#include "support/untouched.h"

enum {
    JOB = 9
};

/* The network. */

struct frame_in_flight {
    struct frame_in_flight *next;
    unsigned to;
    struct next_hop source;
    size_t length;
    uint8_t bytes[];
};

static uint8_t *alloc_buffer(void *wire)
{
    struct world *world = ((struct sim_host *)wire)->world;

    world->buffers++;
    return malloc(world->rules.mtu);
}

static void free_buffer(void *wire, uint8_t *frame)
{
    ((struct sim_host *)wire)->world->buffers--;
    free(frame);
}

static bool is_cut(const struct sim_host *from, const struct sim_host *to, unsigned port)
{
    return !from->longest_frame || from->side != to->side || from->cut_from == to ||
           to->cut_from == from || (from->cut_ports | to->cut_ports) >> port & 1;
}

/*
 * A next hop's address is the remote host's number plus one. Each pair of hosts has its own delay
 * on each port.
 */
static void send_frame(void *wire, struct next_hop next_hop, uint8_t *frame, size_t length)
{
    struct sim_host *host = wire;
    struct world *world = host->world;
    unsigned from = host - world->hosts;
    unsigned to = next_hop.address - 1;

    if (length > world->rules.mtu)
        cr_assert_fail("a frame is longer than the MTU");
    if (world->tap)
        world->tap(world, to, frame, length);
    if (is_cut(host, &world->hosts[to], next_hop.port))
        return;
    struct frame_in_flight *flight = malloc(sizeof *flight + length);
    uint64_t ticks =
        1 + scramble(world->rules.frames_per_tick ? 0 : from ^ to ^ next_hop.port << 16) % 8;
    struct frame_in_flight **list =
        &world->flights[(world->now / WORLD_TICK + ticks) % RTE_DIM(world->flights)];

    *flight = (struct frame_in_flight){*list, to, {from + 1, next_hop.port}, length};
    memcpy(flight->bytes, frame, length);
    *list = flight;
    host->sent_on[next_hop.port]++;
    world->trace =
        scramble(world->trace + world->now) + crc32_iscsi(frame, length - LINK_CRC_BYTES, 0);
}

static struct next_hop next_hop_to(void *wire, uint32_t hub, struct next_hop source)
{
    return (struct next_hop){hub_isr(hub) + 1, source.port};
}

static uint64_t draw_random(void *wire)
{
    return random_next(&((struct sim_host *)wire)->world->seed);
}

static void to_relay(void *sink, const uint8_t *frame, size_t length, struct next_hop source)
{
    relay_input(((struct sim_host *)sink)->relay, frame, length, source);
}

/* Moves one tick's frames, oldest first, to their hosts' switch queues, or drops them. */
static void deliver_to_switch(struct world *world, struct frame_in_flight **list)
{
    struct frame_in_flight *oldest = NULL;

    for (struct frame_in_flight *flight; (flight = *list); oldest = flight) {
        *list = flight->next;
        flight->next = oldest;
    }
    for (struct frame_in_flight *flight; (flight = oldest);) {
        struct sim_host *host = &world->hosts[flight->to];
        bool full = world->rules.frames_per_tick && host->queued == world->rules.switch_buffer;

        oldest = flight->next;
        host->overflows += full;
        if (full || flight->length > host->longest_frame) {
            free(flight);
            continue;
        }
        flight->next = NULL;
        *(host->queued++ ? host->queue_end : &host->queue) = flight;
        host->queue_end = &flight->next;
    }
}

static void receive_frames(struct sim_host *host, unsigned most)
{
    for (unsigned taken = 0; host->queued && (!most || taken < most); taken++, host->queued--) {
        struct frame_in_flight *flight = host->queue;

        host->queue = flight->next;
        if (host->relay)
            faults_pass(&host->faults, flight->bytes, flight->length, flight->source,
                        host->world->now);
        free(flight);
    }
}

/* The windows. */

static void attach_window(struct sim_window *window, struct proxy_channel *proxy)
{
    struct channel *channel = &window->channel;
    const size_t bytes = channel_footprint(&channel->conn);

    channel->memory = (struct memory){.base = untouched(bytes), .bytes = bytes};
    channel_attach(channel, channel->memory.base, 0, 1);
    channel_attach(&proxy->channel, channel->memory.base, 1, 0);
    channel->state = proxy->channel.state = CHANNEL_OPEN;
    window->writer = (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES],
                                            .header = channel_header(channel, PACKET_SEND_RECEIVE)};
    window->reader = record_reader(&channel->in[FIFO_MESSAGES], JOB, PACKET_SEND_RECEIVE,
                                   &window->host->counters);
}

static void write_messages(struct sim_window *window)
{
    for (size_t length; window->sent < window->messages;) {
        uint64_t name = window->name + window->sent;
        uint8_t *room = record_reserve_piece(&window->writer, name, window->sent_bytes,
                                             text_length(name), &length);

        if (!room)
            break;
        text_fill(room, name, window->sent_bytes, length);
        window->sent_bytes =
            window->sent_bytes + length == text_length(name) ? 0 : window->sent_bytes + length;
        window->sent += !window->sent_bytes;
    }
    record_publish(&window->writer, 0);
}

static void read_messages(struct sim_window *window)
{
    struct record record;

    while (!window->stalled && record_next(&window->reader, &window->reader.place, 1, &record)) {
        uint64_t name = window->partner->name + window->received;

        if (record.tag != (uint32_t)name || record.total != text_length(name) ||
            !text_matches(record.data, name, record.offset, record.length))
            cr_assert_fail("message %u is wrong, with seed %lu", window->received,
                           window->host->world->rules.seed);
        window->received += record.offset + record.length == record.total;
    }
    if (window->reader.broken)
        cr_assert_fail("a FIFO broke, with seed %lu", window->host->world->rules.seed);
    consumer_release(&window->channel.in[FIFO_MESSAGES]);
}

/*
 * A window disconnects as soon as its last message is in the FIFO, if it has received all of its
 * partner's.
 */
static void run_window(struct sim_window *window)
{
    if (window->channel.state == CHANNEL_OPEN && !window->disconnected && !window->is_passive) {
        write_messages(window);
        read_messages(window);
        window->disconnected =
            window->sent == window->messages && window->received == window->messages;
        if (window->disconnected) {
            window->proxy->channel.state = CHANNEL_ENDED;
            window->proxy->channel.status = CONN_CLOSED;
            relay_ended(window->proxy);
        }
    }
    relay_pump(window->proxy);
}

static struct sim_window *window_of(struct sim_host *host, const struct proxy_channel *proxy)
{
    struct sim_window *window;

    LIST_FOREACH (window, &host->windows, entry) {
        if (window->channel.conn.from == proxy->channel.conn.to)
            return window;
    }
    cr_assert_fail("a hub connected to a window that does not exist");
    abort();
}

static void ignore_event(void *owner, struct hub_event event)
{
}

static void connect_to_window(void *owner, struct proxy_channel *proxy)
{
    struct sim_window *window = window_of(owner, proxy);

    /* A request is retried if its session ends before the reply. Our windows open only once. */
    if (window->channel.state != CHANNEL_NEW) {
        cr_assert(!window->proxy && window->status, "a connect request came twice in one session");
        window->host->world->open_windows++;
        proxy->channel.status = window->status;
        relay_ended(proxy);
        return;
    }
    window->proxy = proxy;
    window->host->world->open_windows++;
    attach_window(window, proxy);
    relay_opened(proxy);
}

static void reply_to_window(void *owner, struct proxy_channel *proxy, enum conn_status status)
{
    if (!status)
        attach_window(window_of(owner, proxy), proxy);
}

static void release_window(void *owner, struct proxy_channel *proxy, enum conn_status status)
{
    struct sim_window *window = window_of(owner, proxy);

    if (window->channel.state == CHANNEL_OPEN)
        read_messages(window);
    window->proxy = NULL;
    window->status = status;
    window->ended_at = window->host->world->now;
    window->host->world->open_windows--;
}

static struct sim_window *new_window(struct sim_host *host, uint64_t from, uint64_t to,
                                     unsigned messages)
{
    struct sim_window *window = calloc(1, sizeof *window);

    channel_init(&window->channel,
                 &(struct connect_request){
                     from, to, JOB, {host->world->rules.frames_per_tick ? 11 : 7, 7, 7}, false});
    window->host = host;
    window->name = scramble(from) >> 24;
    window->messages = messages;
    LIST_INSERT_HEAD(&host->windows, window, entry);
    return window;
}

struct sim_window *world_connect(struct world *world, unsigned from, unsigned to, unsigned messages)
{
    uint64_t here = (random_next(&world->seed) | 1) << ADDRESS_NUMBER_BITS | address_of(from, 0);
    uint64_t there = (random_next(&world->seed) | 1) << ADDRESS_NUMBER_BITS | address_of(to, 0);
    struct sim_window *initiator = new_window(&world->hosts[from], here, there, messages);

    initiator->partner = new_window(&world->hosts[to], there, here, messages);
    initiator->partner->partner = initiator;
    initiator->host->relay->now = world->now;
    cr_assert_eq(relay_connect(initiator->host->relay, &initiator->channel.conn, &initiator->proxy),
                 CONN_OK);
    world->open_windows++;
    return initiator;
}

/* The hosts. */

static void start_hub(struct sim_host *host)
{
    static const struct link_wire wire = {alloc_buffer, send_frame, free_buffer, next_hop_to,
                                          draw_random};
    static const struct relay_ops ops = {connect_to_window, reply_to_window, release_window,
                                         ignore_event};
    const struct world_rules *rules = &host->world->rules;

    host->longest_frame = rules->mtu;
    host->relay = calloc(1, sizeof *host->relay);
    host->relay->ops = &ops;
    host->relay->owner = host;
    host->relay->host = (struct link_host){.wire_ops = &wire,
                                           .wire = host,
                                           .counters = &host->counters,
                                           .id = host->config.id,
                                           .ports = 1 + rules->more_ports,
                                           .mtu = rules->mtu,
                                           .spare_buffers = 512};
    relay_init(host->relay, &host->config);
    faults_init(&host->faults, rules->faults, draw_random(host), to_relay, host);
}

static void kill_hub(struct sim_host *host)
{
    host->longest_frame = 0;
    relay_close(host->relay);
    free(host->relay);
    host->relay = NULL;
}

void world_restart(struct world *world, unsigned host)
{
    kill_hub(&world->hosts[host]);
    start_hub(&world->hosts[host]);
}

void world_run(struct world *world, uint64_t duration)
{
    for (uint64_t end = world->now + duration; world->open_windows && world->now < end;
         world->now += WORLD_TICK) {
        deliver_to_switch(world,
                          &world->flights[world->now / WORLD_TICK % RTE_DIM(world->flights)]);
        for (unsigned turn = 0, first = random_below(&world->seed, world->rules.hosts);
             turn < world->rules.hosts; turn++) {
            struct sim_host *host = &world->hosts[(first + turn) % world->rules.hosts];
            struct sim_window *window;

            host->relay->now = world->now;
            receive_frames(host, world->rules.frames_per_tick);
            faults_flush(&host->faults, world->now);
            if (world->on_tick)
                world->on_tick(host);
            LIST_FOREACH (window, &host->windows, entry) {
                if (window->proxy)
                    run_window(window);
            }
            relay_flush(host->relay);
        }
    }
}

void world_run_for(struct world *world, uint64_t duration)
{
    world->open_windows++;
    world_run(world, duration);
    world->open_windows--;
}

struct world *world_new(struct world_rules rules)
{
    struct world *world = calloc(1, sizeof *world);

    *world = (struct world){.rules = rules,
                            .hosts = calloc(rules.hosts, sizeof *world->hosts),
                            .now = SECOND,
                            .seed = scramble(rules.seed)};
    world->hubs = calloc(rules.hosts, sizeof *world->hubs);
    for (unsigned i = 0; i < rules.hosts; i++) {
        bool is_via = rules.route == ROUTE_INDIRECT && i == rules.hosts - 1;

        world->hubs[i] = (struct hub_config){.id = hub_id(i, 0),
                                             .hubs = 1,
                                             .route = is_via ? ROUTE_DIRECT : rules.route,
                                             .via = hub_id(rules.hosts - 1, 0)};
        world->hosts[i].config = (struct config){.dead_after = WORLD_DEAD_AFTER,
                                                 .hub_count = rules.hosts,
                                                 .hubs = world->hubs,
                                                 .id = hub_id(i, 0)};
        world->hosts[i].world = world;
        start_hub(&world->hosts[i]);
    }
    return world;
}

void world_free(struct world *world)
{
    for (struct sim_host *host = world->hosts; host < world->hosts + world->rules.hosts; host++)
        kill_hub(host);
    for (struct sim_host *host = world->hosts; host < world->hosts + world->rules.hosts; host++) {
        receive_frames(host, 0);
        for (struct sim_window *window; (window = LIST_FIRST(&host->windows)); free(window)) {
            LIST_REMOVE(window, entry);
            memory_unmap(&window->channel.memory);
        }
    }
    for (size_t i = 0; i < RTE_DIM(world->flights); i++)
        deliver_to_switch(world, &world->flights[i]);
    cr_assert_eq(world->buffers, 0);
    free(world->hubs);
    free(world->hosts);
    free(world);
}

void assert_finished(const struct sim_window *initiator)
{
    const struct sim_window *ends[] = {initiator, initiator->partner};

    for (int i = 0; i < 2; i++)
        cr_assert(ends[i]->received == ends[i]->messages && ends[i]->status == CONN_CLOSED,
                  "%u of %u messages came, and the peer '%s', with seed %lu", ends[i]->received,
                  ends[i]->messages, conn_status_name(ends[i]->status),
                  initiator->host->world->rules.seed);
}
