/* Frames between three hubs, one of them a via hub, and damaged copies that have a correct CRC. */
#include <unistd.h>

#include "core/base/crc.h"
#include "core/channel/lane.h"
#include "fuzz/fuzz.h"
#include "net/sim/world.h"

enum {
    HOSTS = 3,
    MTU = 1500,
    MOST_FORGERIES = 64,
    MOST_STEPS = 200,
};

static struct tape *choices;
static unsigned forgery_count;
static struct forgery {
    unsigned to;
    uint8_t *frame;
    size_t size;
} forgeries[MOST_FORGERIES];

/* The world's tap: makes a damaged copy of about one frame in four. */
static void forge(struct world *world, unsigned to, const uint8_t *frame, size_t size)
{
    if (tape_below(choices, 4) != 1 || forgery_count == MOST_FORGERIES)
        return;
    uint8_t *copy = tape_damaged_copy(choices, frame, &size, MTU);

    if (size >= LINK_OVERHEAD_BYTES) {
        const size_t length = RTE_MIN((size_t)link_length(copy), size - LINK_OVERHEAD_BYTES);

        tape_damage(choices, copy + WIRE_END_link, length);
        set_link_length(copy, length);
        *(loose_uint32 *)(copy + WIRE_END_link + length) =
            htobe32(checksum_crc32c(copy, WIRE_END_link + length));
    }
    decode_link_frame(copy, size);
    forgeries[forgery_count++] = (struct forgery){to, copy, size};
}

/* Windows that accept any connect request, drop what they receive, and send what the tape says. */

static void attach_proxy(struct proxy_channel *proxy)
{
    struct channel *channel = &proxy->channel;
    const int file =
        memory_create_sparse(&channel->memory, "fuzz", channel_footprint(&channel->conn),
                             lanes_footprint(&channel->conn));

    REQUIRE(file >= 0 && !channel_keep_file(channel, file));
    close(file);
    channel_attach(channel, channel->memory.base, 1, 0);
    channel->state = CHANNEL_OPEN;
}

static void connect_to_window(void *owner, struct proxy_channel *proxy)
{
    attach_proxy(proxy);
    relay_opened(proxy);
}

static void reply_to_window(void *owner, struct proxy_channel *proxy, enum conn_status status)
{
    if (!status)
        attach_proxy(proxy);
}

static void release_window(void *owner, struct proxy_channel *proxy, enum conn_status status)
{
    channel_unmap(&proxy->channel);
}

static void ignore_event(void *owner, struct hub_event event)
{
}

/*
 * Plays the window for one turn. It keeps no state: its end of a FIFO is rebuilt from the position
 * that the hub's end has reached.
 */
static void act_as_window(struct proxy_channel *proxy)
{
    struct channel *channel = &proxy->channel;
    const enum fifo_role role = tape_below(choices, CHANNEL_FIFOS);
    const struct consumer *in = &channel->in[role];
    struct producer out = fifo_producer((void *)in->ring, in->lines, in->consumed);
    struct record_writer writer = {.fifo = &out,
                                   .header = channel_header(channel, PACKET_SEND_RECEIVE)};

    out.head = out.published = out.payload_end = out.limit = in->tail;
    atomic_store(channel->out[role].consumed, channel->out[role].published);
    if (consumer_is_empty(in) &&
        record_reserve(&writer, RECORD_WHOLE, 0, tape_length(choices, RECORD_MAX_BYTES + 1)))
        record_publish(&writer, 0);
    if (tape_below(choices, 64) == 1) {
        channel->state = CHANNEL_ENDED;
        channel->status = CONN_CLOSED;
        relay_ended(proxy);
    }
}

static void on_tick(struct sim_host *host)
{
    struct relay *relay = host->relay;

    for (unsigned id = 0, left = relay->proxy_count; left; id++) {
        struct proxy_channel *proxy = relay->by_id[id];

        if (!proxy)
            continue;
        left--;
        if (proxy->state == PROXY_OPEN && proxy->channel.state == CHANNEL_OPEN)
            act_as_window(proxy);
        relay_pump(proxy);
    }
}

static void request_connection(struct world *world)
{
    const unsigned from = tape_below(choices, HOSTS), to = (from + 1) % HOSTS;
    const uint64_t incarnation = UINT64_C(1) << ADDRESS_NUMBER_BITS;
    const struct connect_request request = {incarnation | address_of(from, 0),
                                            incarnation | address_of(to, 0),
                                            1,
                                            {7, 7, 7},
                                            tape_below(choices, 2)};
    struct proxy_channel *proxy;

    world->hosts[from].relay->now = world->now;
    relay_connect(world->hosts[from].relay, &request, &proxy);
}

/* Delivers the damaged copies, ahead of the frames that they were made from. */
static void deliver_forgeries(struct world *world)
{
    while (forgery_count) {
        const struct forgery forgery = forgeries[--forgery_count];

        relay_input(world->hosts[forgery.to].relay, forgery.frame, forgery.size,
                    (struct next_hop){1 + tape_below(choices, HOSTS), 0});
        free(forgery.frame);
    }
}

void fuzz_frames(struct tape *tape)
{
    static const struct relay_ops ops = {connect_to_window, reply_to_window, release_window,
                                         ignore_event};
    struct world *world = world_new((struct world_rules){.hosts = HOSTS,
                                                         .mtu = MTU,
                                                         .route = tape_below(tape, 4),
                                                         .more_ports = 1,
                                                         .frames_per_tick = 64,
                                                         .switch_buffer = 256});

    choices = tape;
    world->tap = forge;
    world->on_tick = on_tick;
    for (unsigned host = 0; host < HOSTS; host++)
        world->hosts[host].relay->ops = &ops;
    request_connection(world);
    for (int step = 0; tape->left && step < MOST_STEPS; step++) {
        const size_t choice = tape_below(tape, 32);

        if (choice == 1)
            request_connection(world);
        if (choice == 2)
            world->now += tape_length(tape, WORLD_DEAD_AFTER / WORLD_TICK) * WORLD_TICK;
        world_run_for(world, WORLD_TICK);
        deliver_forgeries(world);
    }
    world->tap = NULL;
    world_free(world);
}
