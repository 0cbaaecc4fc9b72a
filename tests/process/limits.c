/* Refusals past the limits of docs/limits.md, which must need no memory to speak of. */
#include <sys/resource.h>

#include "support/windows.h"

SUITE(limits);

static void assert_refused(int status, int error, const char *cause)
{
    cr_assert_eq(status, -error, "%d: %s", status, shfi_why());
    assert_contains(shfi_why(), cause);
}

Test(limits, the_window_after_a_hosts_last_is_refused_until_one_closes)
{
    static shfi_window *windows[WINDOWS_PER_ISR + 1];
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_max < 16 * WINDOWS_PER_ISR)
        cr_skip_test("the hard limit on descriptors is too low");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (int i = 0; i < WINDOWS_PER_ISR; i++)
        assert_ok(shfi_window_open(NULL, &windows[i]));
    assert_refused(shfi_window_open(NULL, &windows[WINDOWS_PER_ISR]), EADDRINUSE,
                   "all 512 windows");
    shfi_window_close(windows[0]);
    assert_ok(shfi_window_open(NULL, &windows[0]));
    for (int i = 0; i < WINDOWS_PER_ISR; i++)
        shfi_window_close(windows[i]);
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

    pages = strtoul(fgets(text, sizeof text, usage), NULL, 10);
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

Test(limits, a_window_with_no_descriptor_left_refuses_a_caller_rather_than_keep_it_waiting)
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
