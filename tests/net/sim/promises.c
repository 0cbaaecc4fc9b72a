/* The link's guarantees, in the simulation, which checks every message that arrives. */
#include <criterion/criterion.h>

#include "net/sim/world.h"
#include "support/random.h"

static uint64_t run_connections(struct world_rules rules, unsigned count, unsigned messages)
{
    struct world *world = world_new(rules);
    struct sim_window **initiators = calloc(count, sizeof *initiators);
    uint64_t seed = rules.seed;

    for (unsigned i = 0; i < count; i++) {
        unsigned from = i % rules.hosts;

        initiators[i] = world_connect(
            world, from, (from + 1 + random_below(&seed, rules.hosts - 1)) % rules.hosts, messages);
    }
    world_run(world, 10 * SECOND);
    for (unsigned i = 0; i < count; i++)
        assert_finished(initiators[i]);
    uint64_t trace = world->trace;

    world_free(world);
    free(initiators);
    return trace;
}

Test(simulation, everything_arrives_once_and_in_order_at_any_mtu_under_faults)
{
    static const unsigned mtus[] = {LINK_MIN_MTU, 577, 1500, LINK_MAX_MTU};

    for (uint64_t seed = 0; seed < 40; seed++) {
        double rate = 0.03 * (seed % 5);

        run_connections((struct world_rules){.hosts = 3,
                                             .mtu = mtus[seed % 4],
                                             .faults = {rate, rate, rate, rate},
                                             .seed = seed},
                        12, 60);
    }
}

Test(simulation, two_thousand_hubs_lose_nothing)
{
    run_connections(
        (struct world_rules){.hosts = 2048, .mtu = 1500, .faults = bad_network, .seed = 1}, 2048,
        8);
}

Test(simulation, a_seed_replays_the_same_frames_at_the_same_times)
{
    uint64_t trace = run_connections(
        (struct world_rules){.hosts = 4, .mtu = 1500, .faults = bad_network, .seed = 7}, 8, 40);

    cr_assert_eq(
        run_connections(
            (struct world_rules){.hosts = 4, .mtu = 1500, .faults = bad_network, .seed = 7}, 8, 40),
        trace);
    cr_assert_neq(
        run_connections(
            (struct world_rules){.hosts = 4, .mtu = 1500, .faults = bad_network, .seed = 8}, 8, 40),
        trace);
}

Test(simulation, only_lost_frames_are_retransmitted)
{
    for (int percent = 0; percent <= 2; percent += 2) {
        struct world *world = world_new((struct world_rules){
            .hosts = 2, .mtu = 1500, .faults = {.drop = percent / 100.0}, .seed = 1});
        struct sim_window *initiator = world_connect(world, 0, 1, 5000);

        world_run(world, 10 * SECOND);
        assert_finished(initiator);
        uint64_t dropped = world->hosts[0].faults.dropped + world->hosts[1].faults.dropped;
        uint64_t resent =
            world->hosts[0].counters.frames_resent + world->hosts[1].counters.frames_resent;

        cr_assert(percent ? dropped > 100 : dropped == 0);
        cr_assert_leq(resent, dropped * 5 / 4 + 2, "%lu were retransmitted for %lu lost", resent,
                      dropped);
        world_free(world);
    }
}

Test(simulation, a_stalled_window_delays_no_other_and_is_not_dead)
{
    struct world *world =
        world_new((struct world_rules){.hosts = 2, .mtu = 1500, .faults = bad_network, .seed = 1});
    struct sim_window *stalled = world_connect(world, 0, 1, 500);
    struct sim_window *other = world_connect(world, 0, 1, 500);

    stalled->stalled = true;
    world_run(world, 5 * WORLD_DEAD_AFTER);
    assert_finished(other);
    cr_assert(stalled->status == CONN_OK && stalled->partner->sent < 500);
    stalled->stalled = false;
    world_run(world, 10 * SECOND);
    assert_finished(stalled);
    world_free(world);
}

static void assert_fails_in_time(struct world *world, const struct sim_window *initiator)
{
    world_run(world, WORLD_DEAD_AFTER + MILLISECOND);
    cr_assert_eq(world->open_windows, 0, "a window still waits, with seed %lu", world->rules.seed);
    cr_assert(initiator->status != CONN_CLOSED && initiator->partner->status != CONN_CLOSED);
    cr_assert(initiator->received > 0 && initiator->received < initiator->messages);
}

Test(simulation, a_cut_or_a_restart_is_an_error_in_bounded_time_and_the_next_connect_works)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct world *world = world_new(
            (struct world_rules){.hosts = 2, .mtu = 1500, .faults = bad_network, .seed = seed});
        struct sim_window *initiator = world_connect(world, 0, 1, 1000000);

        while (initiator->received < 50)
            world_run(world, MILLISECOND);
        if (seed % 3 == 0)
            world_restart(world, seed % 2);
        else
            world->hosts[seed % 2].longest_frame =
                seed % 3 == 1 ? 0 : 1000; /* a cut, or a small MTU */
        assert_fails_in_time(world, initiator);
        world->hosts[seed % 2].longest_frame = 1500;
        initiator = world_connect(world, seed / 2 % 2, 1 - seed / 2 % 2, 50);
        world_run(world, 10 * SECOND);
        assert_finished(initiator);
        world_free(world);
    }
}

Test(simulation, a_short_cut_loses_nothing)
{
    struct world *world =
        world_new((struct world_rules){.hosts = 2, .mtu = 1500, .faults = bad_network, .seed = 1});
    struct sim_window *initiator = world_connect(world, 0, 1, 2000);

    world_run(world, 5 * MILLISECOND);
    world->hosts[1].longest_frame = 0;
    world_run(world, WORLD_DEAD_AFTER / 2);
    cr_assert_lt(initiator->received, 2000);
    world->hosts[1].longest_frame = 1500;
    world_run(world, 10 * SECOND);
    assert_finished(initiator);
    world_free(world);
}

/* Host 0 still has a session with the old hub, and sends its connect request on that session. */
Test(simulation, a_connect_works_however_soon_it_follows_a_restart_of_the_remote_hub)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct world *world = world_new(
            (struct world_rules){.hosts = 2, .mtu = 1500, .faults = bad_network, .seed = seed});

        world_connect(world, 0, 1, 5);
        world_run(world, 10 * SECOND);
        world_run_for(world, 2 * WORLD_DEAD_AFTER);
        world_restart(world, 1);
        world_run_for(world, seed * seed * WORLD_DEAD_AFTER / 400);
        struct sim_window *initiator = world_connect(world, 0, 1, 50);

        world_run(world, 10 * SECOND);
        assert_finished(initiator);
        world_free(world);
    }
}

Test(simulation, a_connect_gets_a_whole_timeout_although_an_earlier_one_is_about_to_time_out)
{
    struct world *world = world_new((struct world_rules){.hosts = 2, .mtu = 1500, .seed = 1});

    world->hosts[1].longest_frame = 0;
    struct sim_window *first = world_connect(world, 0, 1, 50);

    world_run_for(world, WORLD_DEAD_AFTER * 9 / 10);
    struct sim_window *second = world_connect(world, 0, 1, 50);

    world_run_for(world, WORLD_DEAD_AFTER / 2);
    cr_assert_eq(first->status, CONN_UNREACHABLE);
    world->hosts[1].longest_frame = 1500;
    world_run(world, 10 * SECOND);
    assert_finished(second);
    world_free(world);
}
