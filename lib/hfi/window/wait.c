/* How the owner waits, when it has nothing else to do. */
#include "hfi/window/internal.h"

void window_progress(struct shfi_window *window)
{
    window_enter(window);
    window_run_hub(window);
    engine_run(window);
    window_leave(window);
}

static void count_blocked(struct shfi_window *window, int change)
{
    window_enter(window);
    window->blocked_calls += change;
    window_leave(window);
}

void shfi_window_on_wait(shfi_window *window, void (*busy)(void *context), void *context)
{
    window->busy = busy;
    window->busy_context = context;
}

int window_wait(struct shfi_window *window, int (*attempt)(void *), void *argument)
{
    struct waiter waiter = {0};
    int status;

    count_blocked(window, +1);
    while (window_progress(window), (status = attempt(argument)) == -EAGAIN) {
        if (window->busy) {
            window->busy(window->busy_context);
            waiter.backoff.yielding_since = 0;
        }
        window_idle(window, &waiter);
    }
    count_blocked(window, -1);
    return status;
}

static void sleep_on_sockets(struct shfi_window *window, struct waiter *waiter)
{
    uint64_t now = now_ns();
    uint64_t long_enough =
        waiter->longest_sleep_ms ? now + waiter->longest_sleep_ms * MILLISECOND : NEVER;
    uint64_t end = RTE_MIN(waiter->deadline ? waiter->deadline : NEVER, long_enough);

    end = RTE_MIN(end, window->endpoint.poller.look_again_at);
    window->batch_due_at = 0; /* the polls before this have sent it all */
    if (window->fabric.hub)
        hub_hand_over(window->fabric.hub);
    endpoint_service(&window->endpoint, end == NEVER ? -1
                                        : end > now
                                            ? (int)((end - now + MILLISECOND - 1) / MILLISECOND)
                                            : 0);
    waiter->slept_long = now_ns() >= long_enough;
}

/*
 * Falling asleep takes two calls. The first arms the channels, the caller then polls once more, and
 * the second sleeps.
 */
void window_idle(struct shfi_window *window, struct waiter *waiter)
{
    struct poller *poller = &window->endpoint.poller;

    window_enter(window);
    if (waiter->work != window->work) {
        *waiter = (struct waiter){.deadline = waiter->deadline,
                                  .longest_sleep_ms = waiter->longest_sleep_ms,
                                  .work = window->work};
    } else if (backoff_is_over(&waiter->backoff, &window->crowded)) {
        if (!waiter->armed || waiter->wakings != poller->wakings) {
            waiter->wakings = poller_arm(poller, WAKE_ALL);
            waiter->armed = true;
        } else {
            sleep_on_sockets(window, waiter);
        }
    }
    window_leave(window);
}
