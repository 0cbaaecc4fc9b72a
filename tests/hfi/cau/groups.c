/* Groups through shfi/window.h, with every member's window in the test's own thread. */
#include <poll.h>

#include "hfi/window/group.h"
#include "support/exercise.h"
#include "support/windows.h"

SUITE(groups);

enum {
    MOST = 4,
    LONG_BYTES = 700000,
};

static shfi_window *windows[MOST];
static shfi_address addresses[MOST];
static shfi_group *groups[MOST];
static struct exercise exercises[MOST];
static shfi_request *requests[MOST];

static void open_groups(int count)
{
    for (int i = 0; i < count; i++) {
        windows[i] = windows[i] ? windows[i] : open_window(i + 1);
        addresses[i] = shfi_window_address(windows[i]);
    }
    for (int i = 0; i < count; i++)
        assert_ok(shfi_group_open(windows[i], 7, addresses, count, &groups[i]));
}

static void start_collective(int member, enum shfi_collective_kind kind, size_t bytes,
                             shfi_request **request)
{
    exercises[member] =
        exercise_of(kind, combination_at(0), bytes, shfi_group_members(groups[member]), bytes);
    exercises[member].call.cookie = 40 + member;
    exercise_begin(&exercises[member], member);
    assert_ok(shfi_group_start(groups[member], &exercises[member].call, request));
}

static void run_collective(int count, enum shfi_collective_kind kind, size_t bytes)
{
    for (int i = 0; i < count; i++)
        start_collective(i, kind, bytes, &requests[i]);
    for (int left = count, i = 0; left; i = (i + 1) % count) {
        int status = requests[i] ? shfi_request_test(requests[i]) : -EAGAIN;

        if (status == -EAGAIN)
            continue;
        cr_assert(!status && exercise_end(&exercises[i]), "%s: %s", exercise_name(&exercises[i]),
                  shfi_why());
        requests[i] = NULL;
        left--;
    }
}

Test(groups, a_completion_is_an_event_that_wakes_the_descriptor)
{
    open_groups(2);
    start_collective(0, SHFI_ALLGATHER, LONG_BYTES, NULL);
    cr_assert_eq(shfi_window_poll(windows[0], &(struct shfi_event){0}, 1, 50), 0);
    assert_ok(shfi_window_arm(windows[0]));
    start_collective(1, SHFI_ALLGATHER, LONG_BYTES, NULL);
    cr_assert_eq(poll(&(struct pollfd){shfi_window_descriptor(windows[0]), POLLIN, 0}, 1, WAIT_MS),
                 1);
    for (int i = 0; i < 2; i++) {
        struct shfi_event event = expect(windows[i], SHFI_EVENT_COLLECTED);

        cr_assert(!event.status && !event.peer && event.cookie == 40U + i &&
                  exercise_end(&exercises[i]));
    }
}

static unsigned last_type(int member, uint32_t sequence)
{
    const uint8_t *packet = (*groups[member]->peers[0]->channel.cau_entries_out)[7][sequence % 2];

    cr_assert(cau_seq_num(packet) == sequence && cau_entry(packet) == sequence % 2 &&
              cau_group_id(packet) == 7);
    return base_header_type(packet);
}

/* Members 0 and 1 are the roots, and member 2 is below member 0. */
Test(groups, edges_carry_reduces_multicasts_and_acknowledgements_in_alternate_entries)
{
    uint64_t data[3] = {1, 2, 0x0102030405060708};

    open_groups(3);
    run_collective(3, SHFI_ALLREDUCE, 8);
    cr_assert(last_type(2, 1) == PACKET_CAU_REDUCE && last_type(0, 1) == PACKET_CAU_MULTICAST &&
              last_type(1, 1) == PACKET_CAU_REDUCE);
    for (int i = 0; i < 3; i++)
        assert_ok(shfi_group_start(
            groups[i],
            &(struct shfi_collective){SHFI_BCAST, .output = &data[i], .count = 8, .root = 2},
            &requests[i]));
    for (int i = 0; i < 3; i++)
        cr_assert(shfi_request_wait(requests[i]) == 0 && data[i] == 0x0102030405060708);
    cr_assert(last_type(2, 2) == PACKET_CAU_MULTICAST && last_type(0, 2) == PACKET_CAU_ACK &&
              last_type(1, 2) == PACKET_CAU_ACK);
}

Test(groups, closing_fails_what_is_unfinished_and_the_id_can_be_used_again)
{
    for (int closer = 0; closer < 8; closer++) {
        open_groups(4);
        run_collective(4, SHFI_ALLREDUCE, closer < 4 ? 8 : LONG_BYTES);
        for (int i = 0; i < 4; i++) {
            if (i != closer % 4)
                start_collective(i, SHFI_ALLTOALL, closer < 4 ? 8 : LONG_BYTES, &requests[i]);
        }
        shfi_group_close(groups[closer % 4]);
        for (int i = 0; i < 4; i++) {
            if (i == closer % 4)
                continue;
            cr_assert_eq(shfi_request_wait(requests[i]), -ECONNRESET);
            assert_contains(shfi_why(), "has closed the group");
            exercise_end(&exercises[i]);
            shfi_group_close(groups[i]);
        }
    }
}

Test(groups, lists_of_members_that_differ_are_an_error)
{
    open_groups(2);
    shfi_group_close(groups[1]);
    shfi_group_close(groups[0]);
    assert_ok(shfi_group_open(windows[0], 7, addresses, 2, &groups[0]));
    assert_ok(shfi_group_open(windows[1], 7, (shfi_address[]){addresses[1], addresses[0]}, 2,
                              &groups[1]));
    start_collective(0, SHFI_BARRIER, 0, &requests[0]);
    cr_assert(shfi_group_barrier(groups[1]) == -EINVAL &&
              shfi_request_wait(requests[0]) == -EINVAL);
    cr_assert(exercise_end(&exercises[0]));
}

Test(groups, the_programs_unread_completions_and_flushes_do_not_meet_a_long_vector)
{
    static uint64_t word;
    shfi_key key;

    open_groups(2);
    assert_ok(shfi_region_register(windows[1], &word, sizeof word, SHFI_ALLOW_ALL, &key));
    shfi_peer *peer = connect_to(windows[0], addresses[1]);

    while (shfi_peer_put(peer, key, &key, sizeof key, 0, 0) == 0)
        continue;
    run_collective(2, SHFI_ALLTOALL, LONG_BYTES);
    assert_ok(shfi_window_close(windows[0]));
    assert_ok(shfi_window_flush(windows[1]));
}

Test(groups, a_member_that_is_no_neighbour_may_disconnect_between_collectives)
{
    open_groups(3);
    for (int i = 0; i < 5; i++) {
        const struct exercise plan =
            exercise_of(SHFI_BCAST, combination_at(0), LONG_BYTES + i, 3, LONG_BYTES + i);

        run_collective(3, SHFI_BCAST, plan.call.count);
        shfi_peer_close(
            connect_to(windows[plan.call.root], addresses[plan.call.root == 1 ? 2 : 1]));
    }
    run_collective(3, SHFI_ALLTOALL, LONG_BYTES);
}

Test(groups, a_member_with_no_region_to_spare_fails_all_until_it_has)
{
    shfi_key key, last = 0;

    open_groups(2);
    while (shfi_region_register(windows[1], NULL, 0, 0, &key) == 0)
        last = key;
    for (int i = 0; i < 2; i++)
        start_collective(i, SHFI_BCAST, LONG_BYTES, &requests[i]);
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(shfi_request_wait(requests[i]), -ENOMEM);
        exercise_end(&exercises[i]);
    }
    assert_ok(shfi_region_deregister(windows[1], last));
    run_collective(2, SHFI_BCAST, LONG_BYTES);
}

static void put_with_notifications(shfi_peer *peer, shfi_key key, int count)
{
    for (int i = 0; i < count;) {
        i += shfi_peer_put(peer, key, "12345678", 8, SHFI_TELL_TARGET | SHFI_QUIET, i) == 0;
        shfi_window_poll(windows[0], &(struct shfi_event){0}, 1, 0);
    }
}

Test(groups, unread_notifications_hold_up_no_collective_and_hide_no_death)
{
    static uint64_t word;
    shfi_key key;

    open_groups(2);
    assert_ok(shfi_region_register(windows[1], &word, sizeof word, SHFI_ALLOW_ALL, &key));
    shfi_peer *peer = connect_to(windows[0], addresses[1]);

    put_with_notifications(peer, key, RDMA_NOTIFICATIONS + 20);
    for (int i = 0; i < 2; i++)
        start_collective(i, SHFI_ALLREDUCE, LONG_BYTES, &requests[i]);
    for (int i = 1; i >= 0; i--)
        cr_assert(shfi_request_wait(requests[i]) == 0 && exercise_end(&exercises[i]));
    put_with_notifications(peer, key, 20);
    assert_ok(shfi_window_close(windows[0]));
    cr_assert_eq(shfi_group_barrier(groups[1]), -ECONNRESET);
    for (int i = 0; i < RDMA_NOTIFICATIONS + 20; i++)
        cr_assert_eq(expect(windows[1], SHFI_EVENT_WRITTEN).cookie, (uint64_t)i);
}

Test(groups, closing_a_peer_stops_its_gets_even_if_a_group_uses_it)
{
    uint8_t *bytes = calloc(2, 100 * LONG_BYTES);
    shfi_key key;

    open_groups(2);
    run_collective(2, SHFI_BARRIER, 0);
    memset(bytes, 1, 100 * LONG_BYTES);
    assert_ok(shfi_region_register(windows[1], bytes, 100 * LONG_BYTES, SHFI_ALLOW_READ, &key));
    shfi_peer *peer = connect_to(windows[0], addresses[1]);

    assert_ok(shfi_peer_get(peer, key, bytes + 100 * LONG_BYTES, 100 * LONG_BYTES, 0, 0));
    shfi_peer_close(peer);
    cr_assert_eq(shfi_group_barrier(groups[0]), -ECONNRESET);
    cr_assert_eq(bytes[200 * LONG_BYTES - 1], 0);
    assert_ok(shfi_window_close(windows[1]));
    free(bytes);
}

Test(groups, a_member_that_opens_late_learns_that_another_has_closed_the_group_and_the_peer)
{
    open_groups(1);
    shfi_group_close(groups[0]);
    addresses[1] = shfi_window_address(windows[1] = open_window(2));
    shfi_peer *peer = connect_to(windows[0], addresses[1]);

    assert_ok(shfi_group_open(windows[0], 7, addresses, 2, &groups[0]));
    shfi_group_close(groups[0]);
    shfi_peer_close(peer);
    usleep(50000);
    assert_ok(shfi_group_open(windows[1], 7, addresses, 2, &groups[1]));
    cr_assert_eq(shfi_group_barrier(groups[1]), -ECONNRESET);
    expect(windows[1], SHFI_EVENT_GONE);
}
