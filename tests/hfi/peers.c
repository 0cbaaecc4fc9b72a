/* Peers that come late, leave or die, and which windows may connect to which. */
#include <dirent.h>

#include "support/windows.h"

SUITE(peers);

Test(peers, a_peer_that_comes_late_gets_what_was_posted_for_it)
{
    shfi_window *early = open_window(1);
    shfi_peer *peer;

    assert_ok(shfi_peer_open(early, SHFI_ADDRESS(0, 2), &peer));
    cr_assert_eq(shfi_peer_send(peer, 0, "", 0), -EAGAIN);
    assert_ok(shfi_peer_post(peer, 5, "hello", 5, 77));
    usleep(50000);
    shfi_window *late = open_window(2);

    cr_assert_eq(expect(early, SHFI_EVENT_SENT).cookie, 77);
    cr_assert_arr_eq(expect(late, SHFI_EVENT_MESSAGE).data, "hello", 5);
    cr_assert_eq(shfi_peer_address(peer), shfi_window_address(late));
}

Test(peers, a_peer_that_never_comes_is_an_error)
{
    shfi_window *window;
    shfi_peer *peer;

    assert_ok(shfi_window_open(&(struct shfi_window_options){.patience_ms = 50}, &window));
    assert_ok(shfi_peer_open(window, SHFI_ADDRESS(0, 2), &peer));
    assert_ok(shfi_peer_post(peer, 0, "", 0, 0));
    cr_assert_eq(expect(window, SHFI_EVENT_SENT).status, -ECONNREFUSED);
    cr_assert_eq(expect(window, SHFI_EVENT_GONE).status, -ECONNREFUSED);
    cr_assert_str_eq(shfi_why(), "window 0:2 is not open");
    assert_ok(shfi_peer_open(window, SHFI_ADDRESS(3, 2), &peer));
    cr_assert_eq(expect(window, SHFI_EVENT_GONE).status, -EHOSTUNREACH);
}

Test(peers, connect_requests_that_cross_make_one_channel)
{
    for (int round = 0; round < 100; round++) {
        shfi_window *windows[] = {open_window(round % 2), open_window(1 - round % 2)};
        shfi_peer *peers[2];

        for (int i = 0; i < 2; i++)
            assert_ok(shfi_peer_open(windows[i], shfi_window_address(windows[1 - i]), &peers[i]));
        for (int i = 0; i < 2; i++)
            assert_ok(shfi_peer_send(connect_to(windows[i], shfi_window_address(windows[1 - i])), i,
                                     "", 0));
        for (int i = 0; i < 2; i++)
            cr_assert_eq(expect(windows[i], SHFI_EVENT_MESSAGE).peer, peers[i]);
        for (int i = 0; i < 2; i++)
            assert_ok(shfi_window_close(windows[i]));
    }
}

Test(peers, what_was_accepted_outlives_a_close)
{
    shfi_window *from = open_window(1), *to = open_window(2);
    shfi_peer *peer = connect_to(from, SHFI_ADDRESS(0, 2));

    for (uint32_t i = 0; i < 1000; i++)
        assert_ok(shfi_peer_send(peer, i, "", 0));
    assert_ok(shfi_window_close(from));
    usleep(20000);
    for (uint32_t i = 0; i < 1000; i++)
        cr_assert_eq(expect(to, SHFI_EVENT_MESSAGE).tag, i);
    cr_assert_eq(expect(to, SHFI_EVENT_GONE).status, -EPIPE);
}

/* The channel ends as a hub would end it, while the window waits for its last sends to cross. */
Test(peers, a_close_fails_if_the_link_did_for_either_reason)
{
    static const int cases[][2] = {
        {CONN_UNREACHABLE, -EHOSTUNREACH}, {CONN_SMALL_MTU, -EMSGSIZE}, {CONN_CLOSED, 0}};

    open_window(2);
    for (size_t i = 0; i < RTE_DIM(cases); i++) {
        shfi_window *window = open_window(10 + i);
        shfi_peer *peer = connect_to(window, SHFI_ADDRESS(0, 2));

        window_enter(window);
        peer->use = PEER_CLOSED;
        endpoint_disconnect(&window->endpoint, &peer->channel, cases[i][0]);
        window_leave(window);
        cr_assert_eq(shfi_window_close(window), cases[i][1]);
    }
}

static int send_for_ever(shfi_window *window)
{
    static uint8_t text[30000];
    shfi_peer *peer = connect_to(window, SHFI_ADDRESS(0, 1));
    struct shfi_event event;

    if (fork() == 0) { /* a child that lives on must not keep its parent looking alive */
        sleep(WAIT_MS / 1000 + 5);
        _exit(0);
    }
    for (uint32_t number = 0;; number++) {
        text_fill(text, number, 0, text_length(number));
        if (shfi_peer_post(peer, number, text, text_length(number), 0) ||
            shfi_window_poll(window, &event, 1, -1) < 0)
            return 1;
    }
}

static int send_for_ever_in_a_group(shfi_window *window)
{
    setpgid(0, 0);
    return send_for_ever(window);
}

Test(peers, a_killed_peer_leaves_an_intact_prefix_and_an_error_and_its_number_is_free)
{
    shfi_window *window = open_window(1);

    for (uint32_t round = 0; round < 5; round++) {
        pid_t child = spawn_window(2, send_for_ever_in_a_group);
        struct shfi_event event;
        uint32_t number = 0;

        while (shfi_window_poll(window, &event, 1, WAIT_MS) == 1 &&
               event.kind == SHFI_EVENT_MESSAGE) {
            cr_assert(event.tag == number &&
                      text_matches(event.data, number, event.offset, event.length));
            if (number == 100 * round)
                kill(child, SIGKILL);
            number += event.offset + event.length == event.total;
        }
        kill(-child, SIGKILL);
        cr_assert(event.kind == SHFI_EVENT_GONE && event.status == -ECONNRESET);
        cr_assert_eq(shfi_peer_send(event.peer, 0, "", 0), -ECONNRESET);
        cr_assert_eq(exit_status(child), 128 + SIGKILL);
    }
}

Test(peers, closing_and_opening_again_keeps_the_order)
{
    shfi_window *from = open_window(1), *to = open_window(2);
    struct shfi_event event;

    for (uint32_t sent = 0; sent < 1500;) {
        shfi_peer *peer = connect_to(from, SHFI_ADDRESS(0, 2));

        for (int i = 0; i < 500; i++)
            assert_ok(shfi_peer_send(peer, sent++, "", 0));
        shfi_peer_close(peer);
    }
    for (uint32_t next = 0; next < 1500;) {
        cr_assert_eq(shfi_window_poll(to, &event, 1, WAIT_MS), 1);
        cr_assert(event.kind == SHFI_EVENT_GONE || event.tag == next++);
    }
}

static int barrier_of_two(shfi_window *window)
{
    shfi_group *group;

    return shfi_group_open(window, 0, (shfi_address[]){SHFI_ADDRESS(0, 1), SHFI_ADDRESS(0, 2)}, 2,
                           &group) ||
           shfi_group_barrier(group);
}

static int close_then_barrier(shfi_window *window)
{
    shfi_peer *peer = connect_to(window, SHFI_ADDRESS(0, 1));

    shfi_peer_send(peer, 0, "", 0);
    usleep(50000); /* the other side takes this connection for its edge meanwhile */
    shfi_peer_close(peer);
    return barrier_of_two(window);
}

Test(peers, a_group_outlives_a_connection_that_was_closed_before_it)
{
    pid_t child = spawn_window(2, close_then_barrier);
    shfi_window *window = open_window(1);

    expect(window, SHFI_EVENT_MESSAGE);
    cr_assert_eq(barrier_of_two(window), 0, "%s", shfi_why());
    cr_assert_eq(exit_status(child), 0);
}

Test(peers, a_window_that_never_polls_serves_more_connections_than_it_can_hold_at_once)
{
    shfi_window *client = open_window(1);
    struct shfi_event event;

    open_window(2);
    for (int i = 0; i < POLLER_CHANNELS + 100; i++) {
        shfi_peer *peer = connect_to(client, SHFI_ADDRESS(0, 2));

        cr_assert_eq(peer->channel.state, CHANNEL_OPEN, "connect request %d was refused", i);
        shfi_peer_close(peer);
        shfi_window_poll(client, &event, 1, 0);
    }
}

Test(peers, a_reused_number_gets_no_old_traffic)
{
    shfi_window *window = open_window(1), *first = open_window(2);
    shfi_address old = shfi_window_address(first);
    shfi_peer *peer;

    assert_ok(shfi_window_close(first));
    open_window(2);
    assert_ok(shfi_peer_open(window, old, &peer));
    cr_assert_eq(expect(window, SHFI_EVENT_GONE).status, -ECONNREFUSED);
    assert_contains(shfi_why(), "its number was reused");
}

Test(peers, another_job_is_refused_and_counted)
{
    shfi_window *ours = open_window(1), *theirs;
    struct shfi_counters counters;
    shfi_peer *peer;

    assert_ok(shfi_window_open(&(struct shfi_window_options){.job = 2}, &theirs));
    assert_ok(shfi_peer_open(theirs, SHFI_ADDRESS(0, 1), &peer));
    cr_assert_eq(expect(theirs, SHFI_EVENT_GONE).status, -EACCES);
    shfi_window_counters(ours, &counters);
    cr_assert_eq(counters.wrong_job, 1);
}

Test(peers, a_peer_that_breaks_the_format_is_disconnected)
{
    shfi_window *from = open_window(1), *to = open_window(2);
    shfi_peer *peer = connect_to(from, SHFI_ADDRESS(0, 2));
    void *room;

    assert_ok(shfi_peer_reserve(peer, 0, 8, &room));
    set_record_length((uint8_t *)room - WIRE_END_record, 2000);
    assert_ok(shfi_peer_commit(peer));
    cr_assert_eq(expect(to, SHFI_EVENT_GONE).status, -EPROTO);
    cr_assert_eq(expect(from, SHFI_EVENT_GONE).status, -EPROTO);
}

Test(peers, a_number_is_held_once_in_each_fabric)
{
    struct shfi_window_options options = {.fixed = 1, .number = 1};
    shfi_window *window = open_window(1);

    cr_assert_eq(shfi_window_open(&options, &window), -EADDRINUSE);
    options.fabric = "other";
    assert_ok(shfi_window_open(&options, &window));
    options.fabric = "../up";
    cr_assert_eq(shfi_window_open(&options, &window), -EINVAL);
}

static int entries_in(const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, NULL);

    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count - 2;
}

Test(peers, closing_leaves_no_file_descriptor_or_thread)
{
    int descriptors = entries_in("/proc/self/fd");
    int threads = entries_in("/proc/self/task");
    shfi_window *one = open_window(1), *other = open_window(2);

    connect_to(one, SHFI_ADDRESS(0, 2));
    assert_ok(shfi_window_close(one));
    assert_ok(shfi_window_close(other));
    cr_assert_eq(entries_in("."), 0);
    cr_assert_eq(entries_in("/proc/self/fd"), descriptors);
    for (int tries = 0; entries_in("/proc/self/task") != threads; usleep(1000))
        cr_assert_lt(tries++, WAIT_MS);
}

Test(peers, a_socket_admits_exactly_those_who_may_write_to_its_folder)
{
    static const mode_t modes[][2] = {{0700, 0600}, {0755, 0600}, {0775, 0660}, {01777, 0666}};
    struct stat socket;

    umask(0);
    for (size_t i = 0; i < RTE_DIM(modes); i++) {
        cr_assert_eq(chmod(".", modes[i][0]), 0);
        shfi_window *window = open_window(1);

        cr_assert_eq(stat("default.0.1", &socket), 0);
        cr_assert_eq(socket.st_mode & 0777, modes[i][1]);
        assert_ok(shfi_window_close(window));
    }
}

/* Nothing polls the sending window after the last post. */
Test(peers, a_streak_of_posts_leaves_while_the_sender_computes)
{
    shfi_window *from = open_window(1), *to = open_window(2);
    shfi_peer *peer = connect_to(from, SHFI_ADDRESS(0, 2));

    for (uint32_t i = 0; i < 10; i++)
        assert_ok(shfi_peer_post(peer, i, "", 0, 0));
    for (uint32_t i = 0; i < 10; i++)
        cr_assert_eq(expect(to, SHFI_EVENT_MESSAGE).tag, i);
    shfi_window_close(from);
    shfi_window_close(to);
}
