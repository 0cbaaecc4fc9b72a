/* Refusals past the limits of docs/limits.md. A refusal must itself need almost no memory. */
#include <sys/resource.h>

#include "support/windows.h"

SUITE(limits);

static void assert_refused(int status, int error, const char *cause)
{
    cr_assert_eq(status, -error, "%d: %s", status, shfi_why());
    assert_contains(shfi_why(), cause);
}

Test(limits, tests_and_their_programs_run_as_an_ordinary_user_with_stock_limits)
{
    const char *user = getenv("TEST_USER");

    if (geteuid() == 0 && user && strcmp(user, "0") == 0)
        cr_skip_test("TEST_USER=0 keeps the tests as root");
    cr_assert_neq(geteuid(), 0, "start the tests with scripts/test, which gives up root");
    struct outcome outcome = sh(
        "for pid in %d $$; do "
        "grep -cP '^Uid:(\\t%u){4}$|^Gid:(\\t[1-9]\\d*){4}$|^Cap(Inh|Prm|Eff|Amb):\\t0+$' "
        "/proc/$pid/status; "
        "prlimit --pid $pid --nofile --raw --noheadings --output SOFT,HARD; "
        "[ $(prlimit --pid $pid --memlock --noheadings --output HARD) -le 8388608 ] || exit; done; "
        "[ -r \"$SOURCE/README.md\" ] && [ ! -w /etc/passwd ] && ! ulimit -n 1025",
        getpid(), geteuid());

    assert_succeeds(outcome);
    cr_assert_str_eq(outcome.out, "6\n1024 1024\n6\n1024 1024\n");
}

Test(limits, as_root_a_test_that_asks_for_root_keeps_it)
{
    need_root("show that it stays root");
    assert_lines(sh("echo user $(id -u) has $(ulimit -Hn)"), "user 0 has 1024\n", 1);
}

enum {
    WINDOWS_PER_PROCESS = 32 /* their descriptors fit in the stock limit */
};

/* Opens more windows after the one that it is given, and then stops itself. */
static int hold_windows(shfi_window *window)
{
    const unsigned first = shfi_window_address(window) % WINDOWS_PER_ISR;

    for (unsigned number = first + 1; number < first + WINDOWS_PER_PROCESS; number++) {
        if (shfi_window_open(&(struct shfi_window_options){.fixed = 1, .number = number}, &window))
            return 1;
    }
    raise(SIGSTOP);
    return 0;
}

Test(limits, the_window_after_a_hosts_last_is_refused_until_one_closes)
{
    pid_t holders[WINDOWS_PER_ISR / WINDOWS_PER_PROCESS - 1];
    shfi_window *windows[WINDOWS_PER_PROCESS], *extra;
    int status;

    for (size_t i = 0; i < RTE_DIM(holders); i++) {
        holders[i] = spawn_window((i + 1) * WINDOWS_PER_PROCESS, hold_windows);
        cr_assert(waitpid(holders[i], &status, WUNTRACED) == holders[i] && WIFSTOPPED(status));
    }
    for (int i = 0; i < WINDOWS_PER_PROCESS; i++)
        assert_ok(shfi_window_open(NULL, &windows[i]));
    assert_refused(shfi_window_open(NULL, &extra), EADDRINUSE, "all 512 windows");
    shfi_window_close(windows[0]);
    assert_ok(shfi_window_open(NULL, &windows[0]));
    for (int i = 0; i < WINDOWS_PER_PROCESS; i++)
        shfi_window_close(windows[i]);
    for (size_t i = 0; i < RTE_DIM(holders); i++) {
        kill(holders[i], SIGKILL);
        exit_status(holders[i]);
    }
}

Test(limits, the_peer_after_a_windows_last_is_refused)
{
    shfi_window *window = open_window(1);
    shfi_peer *peer;

    for (int i = 0; i < POLLER_CHANNELS; i++)
        assert_ok(shfi_peer_open(window, SHFI_ADDRESS(1 + i, 0), &peer));
    assert_refused(shfi_peer_open(window, SHFI_ADDRESS(0, 2), &peer), ENOSPC, "at most 4096 peers");
    shfi_window_close(window);
}

Test(limits, sizes_past_a_limit_or_a_cap_on_memory_are_refused_and_the_window_goes_on)
{
    need_no_sanitiser("its allocator cannot be capped or counted");
    shfi_window *window = open_window(1);
    shfi_peer *peer = connect_to(window, shfi_window_address(window));
    unsigned long pages;
    FILE *usage = fopen("/proc/self/statm", "re");
    char text[32];
    struct rlimit usual;
    shfi_group *group;
    shfi_key key;
    void *memory;

    if (!usage || !fgets(text, sizeof text, usage))
        abort();
    pages = strtoul(text, NULL, 10);
    fclose(usage);
    getrlimit(RLIMIT_AS, &usual);
    setrlimit(RLIMIT_AS, &(struct rlimit){pages * getpagesize() + (64 << 20), usual.rlim_max});
    assert_refused(shfi_region_alloc(window, UINT64_C(1) << 40, SHFI_ALLOW_ALL, &memory, &key),
                   ENOMEM, "1 TiB");
    assert_refused(shfi_region_alloc(window, 256 << 20, SHFI_ALLOW_ALL, &memory, &key), ENOMEM,
                   "cannot map");
    assert_refused(shfi_peer_send(peer, 0, text, SIZE_MAX), EMSGSIZE, "SHFI_SHORT_MAX");
    assert_refused(shfi_group_open(window, SHFI_GROUP_IDS,
                                   &(shfi_address){shfi_window_address(window)}, 1, &group),
                   EINVAL, "below 64");
    assert_ok(shfi_peer_send(peer, 7, text, 1));
    cr_assert_eq(expect(window, SHFI_EVENT_MESSAGE).tag, 7);
    setrlimit(RLIMIT_AS, &usual);
    shfi_window_close(window);
}

static int use_up_descriptors(shfi_window *window)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
    while (dup(STDERR_FILENO) >= 0)
        continue;
    raise(SIGSTOP);
    return pause();
}

Test(limits, a_window_with_no_descriptor_left_refuses_a_connect_request_at_once)
{
    const pid_t child = spawn_window(2, use_up_descriptors);
    shfi_window *window = open_window(1);
    shfi_peer *peer;

    waitpid(child, NULL, WUNTRACED);
    kill(child, SIGCONT);
    assert_ok(shfi_peer_open(window, SHFI_ADDRESS(0, 2), &peer));
    cr_assert_lt(expect(window, SHFI_EVENT_GONE).status, 0);
    assert_contains(shfi_why(), "lack of memory or descriptors");
    kill(child, SIGKILL);
    exit_status(child);
    shfi_window_close(window);
}

Test(limits, a_launcher_that_runs_out_of_descriptors_ends_the_ranks_that_it_started)
{
    for (int most = 64; most < 66; most++) {
        struct outcome outcome = sh("ulimit -n %d; shfi run -n 100 sleep 1000", most);

        cr_assert_eq(outcome.status, 1);
        assert_contains(outcome.err, "cannot start rank");
    }
}
