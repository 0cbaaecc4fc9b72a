/* Messages between windows. */
#include <poll.h>

#include "support/windows.h"

SUITE(messages);

enum {
    LONGEST = 20000
};

struct inbox {
    uint64_t next;
    uint64_t completed;
};

static void check_events(shfi_window *window, struct inbox *inbox)
{
    struct shfi_event events[7];
    int count = shfi_window_poll(window, events, RTE_DIM(events), 0);

    for (struct shfi_event *event = events; event < events + count; event++) {
        cr_assert_eq(event->status, 0);
        inbox->completed += event->kind == SHFI_EVENT_SENT;
        if (event->kind != SHFI_EVENT_MESSAGE)
            continue;
        cr_assert_eq((uintptr_t)event->data % 8, 0);
        cr_assert(event->tag == inbox->next / 300 && event->total == text_length(event->tag));
        cr_assert(text_matches(event->data, inbox->next, event->offset, event->length));
        inbox->next += event->offset + event->length == event->total;
    }
}

/*
 * Sends message `number` by a random method; a burst also takes some that follow. Returns how many.
 */
static int send_somehow(shfi_peer *peer, uint64_t number, uint64_t method, uint8_t *buffer)
{
    struct shfi_message burst[300];
    uint32_t tag = number / 300;
    size_t length = text_length(tag);
    int count = length > SHFI_SHORT_MAX || method % 4 ? 1 : 1 + method / 4 % (300 - number % 300);
    void *room;

    for (int i = 0; i < count; i++) {
        burst[i] = (struct shfi_message){buffer + i * length, length, tag};
        text_fill(buffer + i * length, number + i, 0, length);
    }
    if (length > SHFI_SHORT_MAX || method % 4 == 1)
        return shfi_peer_post(peer, tag, buffer, length, number) + 1;
    if (method % 4 == 0)
        return shfi_peer_send_burst(peer, burst, count);
    int status = method % 4 == 2 ? shfi_peer_send(peer, tag, buffer, length)
                                 : shfi_peer_reserve(peer, tag, length, &room);

    if (!status && method % 4 == 3) {
        memcpy(room, buffer, length);
        status = shfi_peer_commit(peer);
    }
    return status ? status : 1;
}

static void send_by_every_method(shfi_window *from, shfi_window *to)
{
    static uint8_t buffer[300 * SHFI_SHORT_MAX];
    struct inbox ours = {0}, theirs = {0};
    shfi_peer *peer = connect_to(from, shfi_window_address(to));
    uint64_t seed = 1;

    for (uint64_t number = 0; theirs.next < 15000;) {
        int sent = send_somehow(peer, number, random_next(&seed), buffer);

        cr_assert(sent > 0 || sent == -EAGAIN, "%s", shfi_why());
        number += RTE_MAX(sent, 0);
        while (peer->owner_flags & OWNER_POSTS || sent < 0 || random_below(&seed, 4) == 0) {
            check_events(from, from == to ? &theirs : &ours);
            check_events(to, &theirs);
            sent = 0;
        }
    }
    cr_assert_gt(ours.completed + theirs.completed, 0);
}

Test(messages, all_four_ways_of_sending_keep_one_order)
{
    send_by_every_method(open_window(1), open_window(2));
}

Test(messages, a_window_can_send_to_itself)
{
    shfi_window *window = open_window(1);

    send_by_every_method(window, window);
}

Test(messages, a_full_fifo_pushes_back_and_says_when_it_has_room)
{
    shfi_window *from = open_window(1), *to = open_window(2);
    shfi_peer *peer = connect_to(from, SHFI_ADDRESS(0, 2));
    struct shfi_event event;
    uint32_t sent = 0;

    while (shfi_peer_send(peer, sent, "x", 1) == 0)
        sent++;
    cr_assert_eq(shfi_peer_send(peer, sent, "x", 1), -EAGAIN);
    cr_assert_eq(shfi_window_poll(from, &event, 1, 20), 0);
    for (uint32_t i = 0; i < sent; i++)
        cr_assert_eq(expect(to, SHFI_EVENT_MESSAGE).tag, i);
    cr_assert_eq(expect(from, SHFI_EVENT_WRITABLE).peer, peer);
    cr_assert_eq(shfi_peer_send(peer, 0, "x", 1), 0);
}

Test(messages, a_short_send_refuses_a_long_message)
{
    static char text[SHFI_SHORT_MAX + 1];
    shfi_window *window = open_window(1);
    shfi_peer *peer = connect_to(window, SHFI_ADDRESS(0, 1));
    struct shfi_message burst[] = {{text, 1, 0}, {text, sizeof text, 0}};

    cr_assert_eq(shfi_peer_send(peer, 0, text, sizeof text), -EMSGSIZE);
    assert_contains(shfi_why(), "shfi_peer_post");
    cr_assert_eq(shfi_peer_send_burst(peer, burst, 2), 1);
    cr_assert_eq(shfi_peer_send_burst(peer, burst + 1, 1), -EMSGSIZE);
}

static int echo_after_naps(shfi_window *window)
{
    struct shfi_event event;

    for (uint64_t seed = 1;
         shfi_window_poll(window, &event, 1, -1) == 1 && event.kind == SHFI_EVENT_MESSAGE;) {
        usleep(random_below(&seed, 4000));
        shfi_peer_send(event.peer, event.tag, "", 0);
    }
    return event.status == -EPIPE ? 0 : 1;
}

/* The naps straddle the moment at which a waiting side falls asleep. */
Test(messages, a_sleeper_is_always_woken)
{
    pid_t child = spawn_window(2, echo_after_naps);
    shfi_window *window = open_window(1);
    shfi_peer *peer = connect_to(window, SHFI_ADDRESS(0, 2));
    struct pollfd wait = {shfi_window_descriptor(window), POLLIN, 0};
    struct shfi_event event;
    uint64_t seed = 5;

    for (uint32_t round = 0; round < 400; round++) {
        usleep(random_below(&seed, 4000));
        assert_ok(shfi_peer_send(peer, round, "", 0));
        while (shfi_window_poll(window, &event, 1, round % 2 ? WAIT_MS : 0) == 0) {
            cr_assert(round % 2 == 0, "a blocking poll slept through a message");
            if (shfi_window_arm(window) == 0)
                cr_assert_eq(poll(&wait, 1, WAIT_MS), 1, "the descriptor stayed quiet");
        }
        cr_assert_eq(event.tag, round);
    }
    cr_assert_eq(shfi_window_arm(window), 0);
    cr_assert_eq(poll(&wait, 1, 50), 0, "the descriptor is readable with no event");
    assert_ok(shfi_window_close(window));
    cr_assert_eq(exit_status(child), 0);
}

Test(messages, idle_peers_leave_the_poll_and_come_back_when_they_send)
{
    shfi_window *window = open_window(0);
    shfi_peer *peers[40];
    struct shfi_event event;

    for (unsigned i = 0; i < RTE_DIM(peers); i++)
        peers[i] = connect_to(open_window(i + 1), SHFI_ADDRESS(0, 0));
    for (uint32_t round = 0; round < 3; round++) {
        for (uint64_t end = now_ns() + WAIT_MS * MILLISECOND;
             window->endpoint.poller.hot_count > 4;) {
            if (shfi_window_poll(window, &event, 1, 0) || now_ns() > end)
                cr_assert_fail("idle peers are still polled");
        }
        for (unsigned i = 0; i < RTE_DIM(peers); i++) {
            assert_ok(shfi_peer_send(peers[i], i, "", 0));
            cr_assert_eq(expect(window, SHFI_EVENT_MESSAGE).tag, i);
        }
    }
}
