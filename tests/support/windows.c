#include "support/windows.h"

#include <sys/prctl.h>

shfi_window *open_window(unsigned number)
{
    shfi_window *window;

    assert_ok(
        shfi_window_open(&(struct shfi_window_options){.fixed = 1, .number = number}, &window));
    return window;
}

shfi_peer *connect_to(shfi_window *window, shfi_address address)
{
    struct waiter waiter = {0};
    shfi_peer *peer = NULL;

    if (shfi_peer_open(window, address, &peer))
        abort(); /* this may be a child, where Criterion cannot report */
    for (window_progress(window); peer->state == PEER_CONNECTING; window_progress(window))
        window_idle(window, &waiter);
    return peer;
}

struct shfi_event expect(shfi_window *window, enum shfi_event_kind kind)
{
    struct shfi_event event;

    do
        cr_assert_eq(shfi_window_poll(window, &event, 1, WAIT_MS), 1, "no event came");
    while (event.kind == SHFI_EVENT_WRITABLE && kind != SHFI_EVENT_WRITABLE);
    cr_assert_eq(event.kind, kind, "event %d came, with status %d", event.kind, event.status);
    return event;
}

pid_t spawn_window(unsigned number, int (*body)(shfi_window *window))
{
    shfi_window *window;
    pid_t child = fork();

    cr_assert_geq(child, 0);
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(shfi_window_open(&(struct shfi_window_options){.fixed = 1, .number = number}, &window)
              ? 99
              : body(window));
}

int exit_status(pid_t child)
{
    int status;

    cr_assert_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
