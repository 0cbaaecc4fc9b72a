#include "net/sim/world.h"

#include <criterion/criterion.h>
#include <isa-l/crc.h>

#include "support/random.h"
#include "support/untouched.h"

enum {
    JOB = 9
};

/* The network. */

struct flight {
    struct flight *next;
    unsigned to;
    struct path heard;
    size_t length;
    uint8_t bytes[];
};

static uint8_t *take(void *wire)
{
    struct world *world = ((struct host *)wire)->world;

    world->buffers++;
    return malloc(world->rules.mtu);
}

static void drop(void *wire, uint8_t *frame)
{
    ((struct host *)wire)->world->buffers--;
    free(frame);
}

static bool is_cut(const struct host *from, const struct host *to, unsigned port)
{
    return !from->longest_frame || from->side != to->side || from->cut_from == to ||
           to->cut_from == from || (from->cut_ports | to->cut_ports) >> port & 1;
}

/* A place is the far host's number plus one. Each pair of hosts has its own delay on each port. */
static void send_frame(void *wire, struct path path, uint8_t *frame, size_t length)
{
    struct host *host = wire;
    struct world *world = host->world;
    unsigned from = host - world->hosts;
    unsigned to = path.place - 1;

    if (length > world->rules.mtu)
        cr_assert_fail("a frame is longer than the MTU");
    if (world->tap)
        world->tap(world, to, frame, length);
    if (is_cut(host, &world->hosts[to], path.port))
        return;
    struct flight *flight = malloc(sizeof *flight + length);
    uint64_t ticks =
        1 + scramble(world->rules.frames_per_tick ? 0 : from ^ to ^ path.port << 16) % 8;
    struct flight **list =
        &world->flights[(world->now / WORLD_TICK + ticks) % RTE_DIM(world->flights)];

    *flight = (struct flight){*list, to, {from + 1, path.port}, length};
    memcpy(flight->bytes, frame, length);
    *list = flight;
    host->sent_on[path.port]++;
    world->trace =
        scramble(world->trace + world->now) + crc32_iscsi(frame, length - LINK_CRC_BYTES, 0);
}

static struct path path_to(void *wire, uint32_t hub, struct path heard)
{
    return (struct path){hub_isr(hub) + 1, heard.port};
}

static uint64_t draw(void *wire)
{
    return random_next(&((struct host *)wire)->world->seed);
}

static void to_relay(void *sink, const uint8_t *frame, size_t length, struct path heard)
{
    relay_input(((struct host *)sink)->relay, frame, length, heard);
}

static void land(struct world *world, struct flight **list)
{
    struct flight *oldest = NULL;

    for (struct flight *flight; (flight = *list); oldest = flight) {
        *list = flight->next;
        flight->next = oldest;
    }
    for (struct flight *flight; (flight = oldest);) {
        struct host *host = &world->hosts[flight->to];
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

static void take_frames(struct host *host, unsigned most)
{
    for (unsigned taken = 0; host->queued && (!most || taken < most); taken++, host->queued--) {
        struct flight *flight = host->queue;

        host->queue = flight->next;
        if (host->relay)
            faults_pass(&host->faults, flight->bytes, flight->length, flight->heard,
                        host->world->now);
        free(flight);
    }
}

/* The windows. */

static void attach(struct talker *talker, struct mirror *mirror)
{
    struct channel *channel = &talker->channel;
    const size_t bytes = channel_footprint(&channel->conn);

    channel->memory = (struct memory){.base = untouched(bytes), .bytes = bytes};
    channel_attach(channel, channel->memory.base, 0, 1);
    channel_attach(&mirror->channel, channel->memory.base, 1, 0);
    channel->state = mirror->channel.state = CHANNEL_OPEN;
    talker->writer = (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES],
                                            .header = channel_header(channel, PACKET_SEND_RECEIVE)};
    talker->reader = record_reader(&channel->in[FIFO_MESSAGES], JOB, PACKET_SEND_RECEIVE,
                                   &talker->host->counters);
}

static void write_messages(struct talker *talker)
{
    for (size_t length; talker->sent < talker->messages;) {
        uint64_t name = talker->name + talker->sent;
        uint8_t *room = record_reserve_piece(&talker->writer, name, talker->sent_bytes,
                                             text_length(name), &length);

        if (!room)
            break;
        text_fill(room, name, talker->sent_bytes, length);
        talker->sent_bytes =
            talker->sent_bytes + length == text_length(name) ? 0 : talker->sent_bytes + length;
        talker->sent += !talker->sent_bytes;
    }
    record_publish(&talker->writer, 0);
}

static void read_messages(struct talker *talker)
{
    struct record record;

    while (!talker->stalled && record_next(&talker->reader, &talker->reader.place, 1, &record)) {
        uint64_t name = talker->partner->name + talker->received;

        if (record.tag != (uint32_t)name || record.total != text_length(name) ||
            !text_matches(record.data, name, record.offset, record.length))
            cr_assert_fail("message %u is wrong, with seed %lu", talker->received,
                           talker->host->world->rules.seed);
        talker->received += record.offset + record.length == record.total;
    }
    if (talker->reader.broken)
        cr_assert_fail("a FIFO broke, with seed %lu", talker->host->world->rules.seed);
    consumer_release(&talker->channel.in[FIFO_MESSAGES]);
}

/* A talker leaves as soon as its last message is in the FIFO, if it has had all of its partner's.
 */
static void talk(struct talker *talker)
{
    if (talker->channel.state == CHANNEL_OPEN && !talker->hung_up && !talker->stays) {
        write_messages(talker);
        read_messages(talker);
        talker->hung_up = talker->sent == talker->messages && talker->received == talker->messages;
        if (talker->hung_up) {
            talker->mirror->channel.state = CHANNEL_ENDED;
            talker->mirror->channel.status = CONN_CLOSED;
            relay_ended(talker->mirror);
        }
    }
    relay_pump(talker->mirror);
}

static struct talker *talker_of(struct host *host, const struct mirror *mirror)
{
    struct talker *talker;

    LIST_FOREACH (talker, &host->talkers, entry) {
        if (talker->channel.conn.from == mirror->channel.conn.to)
            return talker;
    }
    cr_assert_fail("a hub called a window that does not exist");
    abort();
}

static void ignore_event(void *owner, struct hub_event event)
{
}

static void call_window(void *owner, struct mirror *mirror)
{
    struct talker *talker = talker_of(owner, mirror);

    /* A call is made again if its session ends before the answer. Our windows open only once. */
    if (talker->channel.state != CHANNEL_NEW) {
        cr_assert(!talker->mirror && talker->status, "a call came twice in one session");
        talker->host->world->talking++;
        mirror->channel.status = talker->status;
        relay_ended(mirror);
        return;
    }
    talker->mirror = mirror;
    talker->host->world->talking++;
    attach(talker, mirror);
    relay_opened(mirror);
}

static void answer_window(void *owner, struct mirror *mirror, enum conn_status status)
{
    if (!status)
        attach(talker_of(owner, mirror), mirror);
}

static void release_window(void *owner, struct mirror *mirror, enum conn_status status)
{
    struct talker *talker = talker_of(owner, mirror);

    if (talker->channel.state == CHANNEL_OPEN)
        read_messages(talker);
    talker->mirror = NULL;
    talker->status = status;
    talker->ended_at = talker->host->world->now;
    talker->host->world->talking--;
}

static struct talker *new_talker(struct host *host, uint64_t from, uint64_t to, unsigned messages)
{
    struct talker *talker = calloc(1, sizeof *talker);

    channel_init(&talker->channel,
                 &(struct connect_request){
                     from, to, JOB, {host->world->rules.frames_per_tick ? 11 : 7, 7, 7}, false});
    talker->host = host;
    talker->name = scramble(from) >> 24;
    talker->messages = messages;
    LIST_INSERT_HEAD(&host->talkers, talker, entry);
    return talker;
}

struct talker *world_converse(struct world *world, unsigned from, unsigned to, unsigned messages)
{
    uint64_t here = (random_next(&world->seed) | 1) << ADDRESS_NUMBER_BITS | address_of(from, 0);
    uint64_t there = (random_next(&world->seed) | 1) << ADDRESS_NUMBER_BITS | address_of(to, 0);
    struct talker *caller = new_talker(&world->hosts[from], here, there, messages);

    caller->partner = new_talker(&world->hosts[to], there, here, messages);
    caller->partner->partner = caller;
    caller->host->relay->now = world->now;
    cr_assert_eq(relay_call(caller->host->relay, &caller->channel.conn, &caller->mirror), CONN_OK);
    world->talking++;
    return caller;
}

/* The hosts. */

static void start_hub(struct host *host)
{
    static const struct link_wire wire = {take, send_frame, drop, path_to, draw};
    static const struct relay_ops ops = {call_window, answer_window, release_window, ignore_event};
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
    faults_init(&host->faults, rules->faults, draw(host), to_relay, host);
}

static void kill_hub(struct host *host)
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
    for (uint64_t end = world->now + duration; world->talking && world->now < end;
         world->now += WORLD_TICK) {
        land(world, &world->flights[world->now / WORLD_TICK % RTE_DIM(world->flights)]);
        for (unsigned turn = 0, first = random_below(&world->seed, world->rules.hosts);
             turn < world->rules.hosts; turn++) {
            struct host *host = &world->hosts[(first + turn) % world->rules.hosts];
            struct talker *talker;

            host->relay->now = world->now;
            take_frames(host, world->rules.frames_per_tick);
            faults_flush(&host->faults, world->now);
            if (world->take_turn)
                world->take_turn(host);
            LIST_FOREACH (talker, &host->talkers, entry) {
                if (talker->mirror)
                    talk(talker);
            }
            relay_flush(host->relay);
        }
    }
}

void world_settle(struct world *world, uint64_t duration)
{
    world->talking++;
    world_run(world, duration);
    world->talking--;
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
    for (struct host *host = world->hosts; host < world->hosts + world->rules.hosts; host++)
        kill_hub(host);
    for (struct host *host = world->hosts; host < world->hosts + world->rules.hosts; host++) {
        take_frames(host, 0);
        for (struct talker *talker; (talker = LIST_FIRST(&host->talkers)); free(talker)) {
            LIST_REMOVE(talker, entry);
            memory_unmap(&talker->channel.memory);
        }
    }
    for (size_t i = 0; i < RTE_DIM(world->flights); i++)
        land(world, &world->flights[i]);
    cr_assert_eq(world->buffers, 0);
    free(world->hubs);
    free(world->hosts);
    free(world);
}

void assert_finished(const struct talker *caller)
{
    const struct talker *ends[] = {caller, caller->partner};

    for (int i = 0; i < 2; i++)
        cr_assert(ends[i]->received == ends[i]->messages && ends[i]->status == CONN_CLOSED,
                  "%u of %u messages came, and the peer '%s', with seed %lu", ends[i]->received,
                  ends[i]->messages, conn_status_name(ends[i]->status),
                  caller->host->world->rules.seed);
}
