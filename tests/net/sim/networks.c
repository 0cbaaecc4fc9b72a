/* Routes, keys, congestion and chaos, in the simulation. */
#include <criterion/criterion.h>

#include "net/sim/world.h"
#include "support/random.h"

enum {
    MESSAGES = 3000
};

/* Connects two windows, and runs until some but not most of their messages have arrived. */
static struct sim_window *start_traffic(struct world *world, unsigned from, unsigned to)
{
    struct sim_window *initiator = world_connect(world, from, to, MESSAGES);

    while (initiator->received < MESSAGES / 10 && !initiator->status)
        world_run(world, 100 * MICROSECOND);
    cr_assert_lt(initiator->received, MESSAGES / 2);
    return initiator;
}

static void run_to_completion(struct world *world, const struct sim_window *initiator)
{
    world_run(world, 20 * SECOND);
    assert_finished(initiator);
}

Test(routes, stripes_share_the_ports_and_cutting_either_loses_nothing)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct world *world = world_new((struct world_rules){
            .hosts = 2, .mtu = 1500, .seed = seed, .more_ports = 1, .route = ROUTE_DIRECT_STRIPED});
        struct sim_window *initiator = start_traffic(world, 0, 1);
        const struct sim_host *host = world->hosts;

        cr_assert(host->sent_on[0] < 2 * host->sent_on[1] &&
                  host->sent_on[1] < 2 * host->sent_on[0]);
        cr_assert_lt(host->counters.frames_resent, host->sent_on[0] / 10,
                     "reordering was taken for loss");
        world->hosts[seed / 2 % 2].cut_ports = 1U << seed % 2;
        run_to_completion(world, initiator);
        world_free(world);
    }
}

Test(routes, a_direct_route_uses_one_port_until_that_is_cut)
{
    struct world *world = world_new((struct world_rules){.hosts = 2, .mtu = 1500, .more_ports = 1});
    struct sim_window *initiator = start_traffic(world, 0, 1);

    cr_assert_gt(world->hosts[0].sent_on[0], 10 * world->hosts[0].sent_on[1]);
    world->hosts[1].cut_ports = 1;
    run_to_completion(world, initiator);
    world_free(world);
}

Test(routes, an_indirect_route_uses_its_via_hub_until_that_dies)
{
    struct world *world =
        world_new((struct world_rules){.hosts = 4, .mtu = 1500, .route = ROUTE_INDIRECT});
    struct sim_window *initiator = start_traffic(world, 0, 1);
    uint64_t before = world->hosts[3].counters.frames_forwarded;

    world_run(world, 10 * MILLISECOND);
    cr_assert_gt(world->hosts[3].counters.frames_forwarded, before + 500);
    cr_assert_lt(initiator->received, MESSAGES);
    world->hosts[3].side = 1;
    run_to_completion(world, initiator);
    cr_assert_eq(world->hosts[2].counters.frames_forwarded, 0);
    world_free(world);
}

Test(routes, a_via_hub_is_found_when_the_direct_path_is_cut_before_or_during_a_connection)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct world *world = world_new((struct world_rules){.hosts = 3 + seed % 2,
                                                             .mtu = 1500,
                                                             .faults = {.drop = 0.02},
                                                             .seed = seed,
                                                             .route = ROUTE_INDIRECT_STRIPED});

        world->hosts[0].cut_from = seed % 4 < 2 ? &world->hosts[1] : NULL;
        world->hosts[2].side = seed % 2; /* with four hosts, one via hub is cut off */
        struct sim_window *initiator = start_traffic(world, 0, 1);

        world->hosts[0].cut_from = &world->hosts[1];
        run_to_completion(world, initiator);
        cr_assert_gt(world->hosts[2 + seed % 2].counters.frames_forwarded, 1000);
        world_free(world);
    }
}

Test(routes, a_path_with_a_smaller_mtu_is_reported_as_an_mtu_error)
{
    struct world *world = world_new((struct world_rules){.hosts = 2, .mtu = 9000});
    struct sim_window *initiator = world_connect(world, 0, 1, 1);

    world->hosts[1].longest_frame = 1500;
    world_run(world, 2 * WORLD_DEAD_AFTER);
    cr_assert_eq(initiator->status, CONN_SMALL_MTU);
    world_free(world);
}

Test(keys, a_hub_with_another_key_is_refused_and_counted)
{
    struct world *world = world_new((struct world_rules){.hosts = 2, .mtu = 1500});

    world->hosts[0].config.key[0] = 1;
    world_restart(world, 0);
    struct sim_window *initiator = world_connect(world, 0, 1, 1);

    world_run(world, 2 * WORLD_DEAD_AFTER);
    cr_assert_eq(initiator->status, CONN_UNREACHABLE);
    cr_assert(world->hosts[1].counters.wrong_keys > 0 &&
              SLIST_EMPTY(&world->hosts[1].relay->remotes));
    cr_assert_eq(world->hosts[1].sent_on[0], 0, "it answered a hub with the wrong key");
    world_free(world);
}

static struct {
    uint8_t bytes[1500];
    size_t length;
} recording[200];
static size_t recorded;

static void record_frame(struct world *world, unsigned to, const uint8_t *frame, size_t length)
{
    if (to == 1 && recorded < RTE_DIM(recording)) {
        memcpy(recording[recorded].bytes, frame, length);
        recording[recorded++].length = length;
    }
}

Test(keys, a_replayed_session_is_refused_and_counted_and_disturbs_nothing)
{
    struct world *world = world_new((struct world_rules){.hosts = 2, .mtu = 1500});
    const struct shfi_counters *counters = &world->hosts[1].counters;

    world->tap = record_frame;
    run_to_completion(world, world_connect(world, 0, 1, 100));
    world->tap = NULL;
    world_restart(world, 0);
    struct sim_window *initiator = start_traffic(world, 0, 1);
    struct shfi_counters before = *counters;
    uint64_t welcomes = 0, others = 0;

    for (size_t i = 0; i < recorded; i++) {
        welcomes += link_kind(recording[i].bytes) == LINK_WELCOME;
        others += link_kind(recording[i].bytes) > LINK_WELCOME;
        relay_input(world->hosts[1].relay, recording[i].bytes, recording[i].length,
                    (struct next_hop){1, 0});
    }
    cr_assert(welcomes > 0 && counters->old_handshakes == before.old_handshakes + welcomes);
    cr_assert(others > 100 && counters->frames_stray == before.frames_stray + others);
    run_to_completion(world, initiator);
    world_free(world);
}

/* Sixteen hosts send all they can to one, whose switch port can queue `buffer` frames. */
static void incast(unsigned buffer)
{
    enum {
        SENDERS = 16,
        FRAMES_PER_TICK = 4,
        TICKS = 30000
    };
    struct world *world = world_new((struct world_rules){.hosts = SENDERS + 1,
                                                         .mtu = 1500,
                                                         .frames_per_tick = FRAMES_PER_TICK,
                                                         .switch_buffer = buffer});
    struct sim_window *initiators[SENDERS];
    double sum = 0, squares = 0;

    for (int i = 0; i < SENDERS; i++) {
        initiators[i] = world_connect(world, i + 1, 0, UINT32_MAX);
        initiators[i]->partner->sent = UINT32_MAX; /* it only receives */
    }
    world_run(world, TICKS * 10 * MICROSECOND);
    for (int i = 0; i < SENDERS; i++) {
        double bytes = (double)initiators[i]->partner->channel.in[FIFO_MESSAGES].tail * LINE_BYTES;

        sum += bytes;
        squares += bytes * bytes;
    }
    double fairness = sum * sum / (SENDERS * squares); /* Jain's index */
    double use = sum / (FRAMES_PER_TICK * TICKS * 1500.0);
    double loss = (double)world->hosts[0].overflows / (FRAMES_PER_TICK * TICKS);

    cr_assert(fairness > 0.95 && use > 0.8 && loss < 0.1, "fairness %.3f, use %.3f, loss %.3f",
              fairness, use, loss);
    world_free(world);
}

Test(congestion, senders_to_one_host_share_it_fairly_and_lose_little)
{
    incast(128);
    incast(512);
}

/* Set SEED to run with another seed, or to replay a failure. */
Test(chaos, a_thousand_hubs_deliver_or_fail_through_loss_partitions_and_restarts)
{
    enum {
        HOSTS = 1024,
        ROUNDS = 3
    };
    const char *chosen = getenv("SEED");
    uint64_t seed = chosen ? strtoull(chosen, NULL, 10) : 1;
    struct world *world = world_new((struct world_rules){.hosts = HOSTS,
                                                         .mtu = 1500,
                                                         .faults = {0.02, 0.02, 0.02, 0.02},
                                                         .seed = seed,
                                                         .route = ROUTE_INDIRECT_STRIPED});
    static struct sim_window *initiators[HOSTS];
    unsigned failed = 0;

    for (int round = 0; round < ROUNDS; round++) {
        bool harmed[HOSTS] = {false};
        bool calm = round == ROUNDS - 1;

        for (unsigned i = 0; i < HOSTS; i++)
            initiators[i] =
                world_connect(world, i, (i + 1 + random_below(&seed, HOSTS - 1)) % HOSTS, 30);
        for (int fault = 0; !calm && fault < 60; fault++) {
            unsigned host = random_below(&seed, HOSTS);

            world_run(world, random_below(&seed, 100) * MICROSECOND);
            harmed[host] = true;
            if (fault % 2)
                world_restart(world, host);
            else
                world->hosts[host].side = 1;
        }
        world_run(world, 5 * WORLD_DEAD_AFTER / 2);
        cr_assert_eq(world->open_windows, 0, "a window still waits, with SEED=%lu",
                     world->rules.seed);
        for (unsigned i = 0; i < HOSTS; i++) {
            const struct sim_window *far = initiators[i]->partner;
            bool had_error = initiators[i]->status != CONN_CLOSED || far->status != CONN_CLOSED;

            if (!had_error || (!harmed[i] && !harmed[far->host - world->hosts]))
                assert_finished(initiators[i]);
            failed += had_error;
            world->hosts[i].side = 0;
        }
        world_run_for(world, WORLD_DEAD_AFTER + MILLISECOND);
    }
    cr_assert_gt(failed, 50, "the faults broke too few connections");
    world_free(world);
}
