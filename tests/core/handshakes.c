/*
 * Connect requests within one host that get no reply at once. None may hang, and none may fail if
 * waiting would help.
 */
#include <sys/resource.h>
#include <sys/socket.h>

#include "support/windows.h"

SUITE(handshakes);

enum {
    LOW_LIMIT = 64
};

static int stop_and_wait(shfi_window *window)
{
    raise(SIGSTOP);
    return pause();
}

/* The kernel compares the user's descriptors in flight with the limit of the process that sends. */
static int wait_with_a_low_limit(shfi_window *window)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){LOW_LIMIT, LOW_LIMIT});
    return stop_and_wait(window);
}

static pid_t spawn_stopped(int (*body)(shfi_window *))
{
    const pid_t child = spawn_window(2, body);

    cr_assert_eq(waitpid(child, NULL, WUNTRACED), child);
    return child;
}

static void end_child(pid_t child)
{
    kill(child, SIGKILL);
    exit_status(child);
}

/* Puts more than LOW_LIMIT descriptors in flight, until the socket that it returns is closed. */
static int congest(void)
{
    int pair[2];

    if (geteuid() == 0)
        cr_skip_test("root may have any number of descriptors in flight");
    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), 0);
    for (int sent = 0; sent <= LOW_LIMIT;)
        sent += send_with_fds(pair[0], "", 1, (struct passed_fds){STDIN_FILENO, -1}) == 0;
    close(pair[0]);
    return pair[1];
}

static shfi_window *open_window_with_short_connect_timeout(void)
{
    shfi_window *window;

    assert_ok(shfi_window_open(&(struct shfi_window_options){.patience_ms = 50}, &window));
    return window;
}

static void post_to_child(shfi_window *window)
{
    shfi_peer *peer;

    assert_ok(shfi_peer_open(window, SHFI_ADDRESS(0, 2), &peer));
    assert_ok(shfi_peer_post(peer, 0, "", 0, 0));
}

Test(handshakes, a_connect_waits_until_the_other_side_can_pass_its_descriptor)
{
    const pid_t child = spawn_stopped(wait_with_a_low_limit);
    const int in_flight = congest();
    shfi_window *window = open_window_with_short_connect_timeout();
    struct shfi_event event;

    kill(child, SIGCONT);
    post_to_child(window);
    cr_assert_eq(shfi_window_poll(window, &event, 1, 300), 0);
    close(in_flight);
    assert_ok(expect(window, SHFI_EVENT_SENT).status);
    end_child(child);
    shfi_window_close(window);
}

Test(handshakes, a_connect_that_stays_congested_fails_with_the_remedy)
{
    const pid_t child = spawn_stopped(wait_with_a_low_limit);
    const int in_flight = congest();

    kill(child, SIGCONT);
    setenv("SHFI_TIMEOUT", "0.5", 1);
    shfi_window *window = open_window_with_short_connect_timeout();

    post_to_child(window);
    cr_assert_eq(expect(window, SHFI_EVENT_SENT).status, -ENOBUFS, "%s", shfi_why());
    assert_contains(shfi_why(), "raise ulimit -n");
    close(in_flight);
    end_child(child);
    shfi_window_close(window);
}

Test(handshakes, a_connect_to_a_stopped_process_ends_at_the_timeout)
{
    const pid_t child = spawn_stopped(stop_and_wait);

    setenv("SHFI_TIMEOUT", "0.3", 1);
    shfi_window *window = open_window(1);

    post_to_child(window);
    cr_assert_eq(expect(window, SHFI_EVENT_SENT).status, -ETIMEDOUT, "%s", shfi_why());
    assert_contains(shfi_why(), "is its process stopped?");
    end_child(child);
    shfi_window_close(window);
}

static int connect_and_stop(shfi_window *window)
{
    struct shfi_event event;
    shfi_peer *peer;

    if (shfi_peer_open(window, SHFI_ADDRESS(0, 2), &peer) || shfi_peer_post(peer, 0, "", 0, 0))
        return 1;
    raise(SIGSTOP);
    return shfi_window_poll(window, &event, 1, WAIT_MS) != 1 || event.status;
}

Test(handshakes, time_in_which_the_initiator_was_stopped_too_does_not_count)
{
    const pid_t target = spawn_stopped(stop_and_wait);

    setenv("SHFI_TIMEOUT", "2", 1);
    const pid_t initiator = spawn_window(1, connect_and_stop);

    cr_assert_eq(waitpid(initiator, NULL, WUNTRACED), initiator);
    usleep(2200000);
    kill(initiator, SIGCONT);
    usleep(100000);
    kill(target, SIGCONT);
    cr_assert_eq(exit_status(initiator), 0);
    end_child(target);
}

Test(handshakes, a_timeout_that_is_no_number_of_seconds_is_refused)
{
    static const char *const wrong[] = {"soon", "10s", "0", "-1", "nan", "100000"};
    shfi_window *window;

    for (size_t i = 0; i < RTE_DIM(wrong); i++) {
        setenv("SHFI_TIMEOUT", wrong[i], 1);
        cr_assert_eq(shfi_window_open(NULL, &window), -EINVAL, "%s", wrong[i]);
        assert_contains(shfi_why(), "but must be a number of seconds");
    }
}

/*
 * With an age of 0, systemd-tmpfiles takes every file for old. The first run shows that it does
 * delete files from a folder that is not locked.
 */
Test(handshakes, systemd_tmpfiles_spares_the_sockets_of_a_window_that_is_open)
{
    static const char clean[] = "echo \"e $SCRATCH/tmp - - - 0\" | systemd-tmpfiles --clean - && ";

    if (sh("command -v systemd-tmpfiles").status)
        cr_skip_test("systemd-tmpfiles is not installed");
    assert_succeeds(
        sh("mkdir -p tmp/fabric; touch tmp/fabric/old; %s [ ! -e tmp/fabric/old ]", clean));
    setenv("SHFI_DIR", "tmp/fabric", 1);
    shfi_window *first = open_window(1);

    assert_succeeds(sh("%s [ -S tmp/fabric/default.0.1 ]", clean));
    shfi_window *second = open_window(2);

    assert_ok(shfi_peer_send(connect_to(second, shfi_window_address(first)), 7, "", 0));
    cr_assert_eq(expect(first, SHFI_EVENT_MESSAGE).tag, 7);
    shfi_window_close(second);
    shfi_window_close(first);
}
