/* GUPS updates between windows. The target never polls: its progress thread does all the work. */
#include <poll.h>

#include "support/windows.h"

enum {
    WORDS = 1000
};

static uint64_t memory[WORDS + 2]; /* with a guard at each end */
static uint64_t *const words = memory + 1;
static shfi_window *source;
static shfi_window *target;
static shfi_peer *peer;
static shfi_key key;

static void set_up(void)
{
    scratch_enter();
    source = open_window(1);
    target = open_window(2);
    peer = connect_to(source, SHFI_ADDRESS(0, 2));
    assert_ok(shfi_region_register(target, words, WORDS * sizeof *words, SHFI_ALLOW_ATOMIC, &key));
}

TestSuite(updates, .init = set_up, .fini = scratch_leave);

static void send_updates(shfi_op op, const struct shfi_word_update *updates, int count)
{
    for (int taken; count; updates += taken, count -= taken) {
        while ((taken = shfi_peer_update(peer, op, updates, count)) == -EAGAIN)
            expect(source, SHFI_EVENT_WRITABLE);
        assert_ok(taken);
    }
}

/* Sends five updates that the target must refuse with `status`, and returns its counters. */
static struct shfi_counters expect_refusal(shfi_key word, int status)
{
    static const uint64_t untouched[WORDS + 2];
    struct shfi_counters counters;

    send_updates(SHFI_SWAP,
                 (struct shfi_word_update[]){{word, 1}, {word, 1}, {word, 1}, {word, 1}, {word, 1}},
                 5);
    cr_assert_eq(shfi_window_flush(source), status);
    assert_contains(shfi_why(), "window 0:2 refused an operation");
    shfi_window_counters(target, &counters);
    cr_assert_arr_eq(memory, untouched, sizeof memory);
    cr_assert_eq(shfi_window_flush(source), 0);
    return counters;
}

Test(updates, every_opcode_matches_a_plain_model_while_the_target_has_unread_messages)
{
    static const shfi_op ops[] = {SHFI_ADD, SHFI_AND, SHFI_OR, SHFI_XOR, SHFI_SWAP};
    uint64_t model[WORDS + 2] = {0};
    struct shfi_word_update burst[300];
    uint64_t seed = 1;

    while (shfi_peer_send(peer, 0, "", 0) == 0)
        ;
    for (int round = 0; round < 2000; round++) {
        int op = random_below(&seed, RTE_DIM(ops));
        int count = 1 + random_below(&seed, round % 2 ? 5 : RTE_DIM(burst));

        for (int i = 0; i < count; i++) {
            uint64_t index = random_below(&seed, WORDS), value = random_next(&seed),
                     old = model[index + 1];

            burst[i] = (struct shfi_word_update){key + 8 * index, value};
            model[index + 1] =
                (uint64_t[]){old + value, old & value, old | value, old ^ value, value}[op];
        }
        send_updates(ops[op], burst, count);
        if (round % 100 == 99) {
            assert_ok(shfi_window_flush(source));
            cr_assert_arr_eq(memory, model, sizeof model);
        }
    }
}

/* Makes the region the engine's most recent one, so that the quick check is the one under test. */
static void warm_up(void)
{
    send_updates(SHFI_ADD, &(struct shfi_word_update){key, 0}, 1);
    assert_ok(shfi_window_flush(source));
}

Test(updates, an_address_out_of_bounds_is_refused_and_counted)
{
    warm_up();
    cr_assert_eq(expect_refusal(key + WORDS * 8, -ERANGE).out_of_bounds, 5);
    cr_assert_eq(expect_refusal(key - 8, -EFAULT).stale_region, 5);
    assert_ok(shfi_region_register(target, words, 15, SHFI_ALLOW_ATOMIC, &key));
    warm_up();
    cr_assert_eq(expect_refusal(key + 8, -ERANGE).out_of_bounds, 10);
}

Test(updates, a_stale_region_is_refused_and_counted_even_when_its_slot_is_reused)
{
    shfi_key newer;

    warm_up();
    assert_ok(shfi_region_deregister(target, key));
    cr_assert_eq(expect_refusal(key, -EFAULT).stale_region, 5);
    for (int i = 0; i < MOST_REGIONS; i++)
        assert_ok(shfi_region_register(target, words, 8, SHFI_ALLOW_ATOMIC, &newer));
    cr_assert_eq(expect_refusal(key, -EFAULT).stale_region, 10);
    cr_assert_eq(shfi_region_deregister(target, key), -ENOENT);
    cr_assert_eq(shfi_region_register(target, words, 8, 0, &newer), -ENOSPC);
}

Test(updates, a_wrong_job_id_is_refused_and_counted)
{
    warm_up();
    set_gups_job_id(&peer->gups.first_word, 2);
    cr_assert_eq(expect_refusal(key, -EFAULT).wrong_job, 5);
}

Test(updates, a_region_without_the_right_is_refused_and_counted)
{
    assert_ok(shfi_region_register(target, words, 8, 0, &key));
    cr_assert_eq(expect_refusal(key, -EPERM).forbidden, 5);
}

Test(updates, an_opcode_that_an_element_cannot_carry_is_refused_at_both_ends)
{
    struct shfi_counters counters;

    warm_up();
    cr_assert_eq(shfi_peer_update(peer, (shfi_op)OPCODE_SWAP_IF_EQUAL,
                                  &(struct shfi_word_update){key, 1}, 1),
                 -EINVAL);
    cr_assert_eq(shfi_peer_update(peer, SHFI_ADD, &(struct shfi_word_update){key + 4, 1}, 1),
                 -EINVAL);
    window_enter(source);
    cr_assert_eq(peer_open_run(peer), 0);
    for (int i = 0; i < 4; i++)
        gups_write(&peer->gups, key + 4 + i % 3, 1);
    window_leave(source);
    cr_assert_eq(shfi_window_flush(source), -EFAULT);
    shfi_window_counters(target, &counters);
    cr_assert(counters.malformed == 4 && words[0] == 0);
}

Test(updates, a_message_after_a_fence_comes_after_the_updates)
{
    for (uint64_t round = 1; round <= 200; round++) {
        send_updates(SHFI_ADD, &(struct shfi_word_update){key, 1}, 1);
        assert_ok(shfi_peer_fence(peer, round));
        assert_ok(shfi_peer_post(peer, 0, "", 0, 0));
        for (int seen = 0; seen < 2; seen++) {
            struct shfi_event event;

            cr_assert_eq(shfi_window_poll(source, &event, 1, WAIT_MS), 1);
            cr_assert(event.status == 0 &&
                      (event.kind == SHFI_EVENT_SENT || event.cookie == round));
            cr_assert_eq(words[0], round);
        }
        expect(target, SHFI_EVENT_MESSAGE);
    }
}

Test(updates, a_flush_fails_if_the_target_went_first)
{
    send_updates(SHFI_ADD, &(struct shfi_word_update){key, 1}, 1);
    assert_ok(shfi_window_close(target));
    cr_assert_eq(shfi_window_flush(source), -EPIPE);
}

/* Leaves an add in an open run, as shfi_update() does. */
static void hold_back_an_add(shfi_key word)
{
    window_enter(source);
    cr_assert_eq(peer_open_run(peer), 0);
    cr_assert(gups_write(&peer->gups, word | SHFI_ADD, 1));
    window_leave(source);
}

Test(updates, no_operation_passes_an_update_that_was_held_back)
{
    shfi_key mapped;
    uint64_t *word, seen;

    assert_ok(shfi_region_alloc(target, 8192, SHFI_ALLOW_ALL, (void **)&word, &mapped));
    progress_stop(&source->progress); /* which would publish the run by itself */
    for (uint64_t adds = 1; adds <= 400; adds++) {
        static uint64_t long_read[1024];

        hold_back_an_add(mapped);
        if (adds % 4 == 0)
            assert_ok(shfi_peer_get(peer, mapped, &seen, sizeof seen, 0, 0));
        else if (adds % 4 == 1)
            assert_ok(shfi_peer_get(peer, mapped, long_read, sizeof long_read, 0, 0));
        else if (adds % 4 == 2)
            assert_ok(shfi_peer_atomic(
                peer,
                &(struct shfi_atomic){.op = SHFI_ADD, .word = mapped, .bytes = 8, .old = &seen}, 0,
                0));
        else
            assert_ok(shfi_peer_fence(peer, 0));
        expect(source, adds % 4 == 3 ? SHFI_EVENT_FENCED : SHFI_EVENT_DONE);
        cr_assert_eq(adds % 4 == 3 ? *word : adds % 4 == 1 ? long_read[0] : seen, adds);
    }
}

/* Polls the source for a while, and says whether that wrote to the target's socket. */
static bool target_is_prodded_within(int ms)
{
    struct pollfd socket = {target->endpoint.events, POLLIN, 0};

    for (const uint64_t end = now_ns() + ms * MILLISECOND; now_ns() < end && !poll(&socket, 1, 0);)
        window_progress(source);
    return socket.revents;
}

Test(updates, a_flush_wakes_a_target_that_is_not_polling_unless_every_rank_is_about_to)
{
    progress_stop(&target->progress);
    send_updates(SHFI_ADD, &(struct shfi_word_update){key, 1}, 1);
    usleep(300000); /* past the timer of the handshake */
    window_enter(target);
    endpoint_service(&target->endpoint, 0);
    window_leave(target);

    window_flush_start(source, true);
    cr_assert(!target_is_prodded_within(20));
    window_flush_start(source, false);
    cr_assert(target_is_prodded_within(WAIT_MS));
}
