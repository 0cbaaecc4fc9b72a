/*
 * The CAU on simulated hosts, with one member on each. The edges of its tree are channels through
 * the hosts' hubs.
 */
#include <criterion/criterion.h>

#include "hfi/cau/unit.h"
#include "net/sim/world.h"
#include "support/exercise.h"
#include "support/untouched.h"

static struct member {
    struct cau_unit unit;
    struct cau_neighbour neighbours[CAU_MOST_EDGES];
    struct exercise exercise;
    bool is_busy;
} *members;

static struct placement placement;
static struct traffic traffic;
static struct gups_writer no_updates;
static unsigned busy;

static void on_tick(struct sim_host *host)
{
    struct member *member = &members[host - host->world->hosts];
    struct header header;

    for (unsigned edge = 0; edge < member->unit.tree.plan.edge_count; edge++) {
        struct consumer *fifo = &member->neighbours[edge].wire.channel->in[FIFO_REQUESTS];

        for (const uint8_t *packet; (packet = consumer_peek(fifo, &header));
             consumer_advance(fifo, packet_lines(&header))) {
            if (cau_take(&member->neighbours[edge], &header, packet))
                cr_assert_fail("a packet made no sense");
        }
        consumer_release(fifo);
    }
    if (member->is_busy && cau_advance(&member->unit, 0)) {
        if (cau_status(&member->unit) || !exercise_end(&member->exercise))
            cr_assert_fail("%s", exercise_name(&member->exercise));
        member->is_busy = false;
        busy--;
    }
}

static void attach_edge(uint32_t host, uint32_t other, struct sim_window *window)
{
    struct member *member = &members[host];
    unsigned edge = 0;

    while (member->unit.tree.plan.neighbours[edge] != other)
        edge++;
    window->is_passive = window->channel.relayed = true;
    member->neighbours[edge].wire =
        (struct rdma_wire){&window->channel, cau_header(&window->channel), &traffic, &no_updates};
    member->unit.tree.edges[edge].neighbour = &member->neighbours[edge];
}

static struct world *make_group(struct world_rules rules)
{
    struct world *world = world_new(rules);
    uint32_t *hosts = calloc(rules.hosts, sizeof *hosts);

    for (uint32_t host = 0; host < rules.hosts; host++)
        hosts[host] = host;
    cr_assert_eq(placement_make(&placement, hosts, rules.hosts), 0);
    free(hosts);
    members = untouched(rules.hosts * sizeof *members);
    for (uint32_t host = 0; host < rules.hosts; host++) {
        struct cau_unit *unit = &members[host].unit;

        cau_unit_init(unit, 0, &placement, host, 0);
        const uint32_t above = unit->tree.plan.neighbours[unit->tree.plan.edge_count - 1];
        struct sim_window *initiator = host ? world_connect(world, host, above, 0) : NULL;

        if (initiator) {
            attach_edge(host, above, initiator);
            attach_edge(above, host, initiator->partner);
        }
    }
    world->on_tick = on_tick;
    return world;
}

/* Returns the ticks from the start until the last member has its result. */
static unsigned run_collective(struct world *world, enum shfi_collective_kind kind, size_t bytes,
                               uint64_t seed)
{
    unsigned ticks = 0;

    for (busy = 0; busy < placement.count; busy++) {
        struct member *member = &members[busy];

        member->exercise = exercise_of(kind, combination_at(seed), bytes, placement.count, seed);
        exercise_begin(&member->exercise, busy);
        cau_start(&member->unit, &member->exercise.call, true);
        member->is_busy = true;
    }
    for (world_run(world, WORLD_TICK); busy; ticks++) {
        cr_assert_lt(ticks, SECOND / WORLD_TICK, "%u members still wait", busy);
        world_run(world, WORLD_TICK);
    }
    return ticks;
}

static void free_group(struct world *world)
{
    world_free(world);
    munmap(members, placement.count * sizeof *members);
    placement_free(&placement);
}

Test(simulated_cau, an_allreduce_on_16383_hosts_takes_14_hops)
{
    struct world *world = make_group((struct world_rules){
        .hosts = 16383, .mtu = 1500, .frames_per_tick = 64, .switch_buffer = 256});

    run_collective(world, SHFI_BARRIER, 0, 0); /* this also waits for the links to come up */
    cr_assert_eq(run_collective(world, SHFI_ALLREDUCE, 8, 5), 14, "each hop takes one tick");
    free_group(world);
}

Test(simulated_cau, rounds_of_every_length_are_right_on_a_bad_network)
{
    struct world *world = make_group(
        (struct world_rules){.hosts = 50, .mtu = 1500, .faults = bad_network, .seed = 1});

    for (uint64_t seed = 0; seed < 60; seed++)
        run_collective(world, seed % 4, (size_t)1 << seed % 14, seed);
    cr_assert_gt(world->hosts[0].counters.frames_resent, 0);
    free_group(world);
}
