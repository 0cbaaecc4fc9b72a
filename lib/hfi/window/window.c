/* Opening and closing a window. */
#include <errno.h>
#include <sys/eventfd.h>

#include "core/base/error.h"
#include "hfi/window/group.h"

enum {
    DEFAULT_JOB = 1,
    DEFAULT_CONNECT_TIMEOUT_MS = 30000,
};

const char *shfi_why(void)
{
    return last_failure();
}

/* Under 1 MiB for each peer. That halves for each doubling of the job past 16 peers, up to 128. */
static void size_fifos(struct connect_request *request, unsigned peers)
{
    unsigned shrink = peers > 16 ? rte_log2_u32(RTE_MIN(peers, 128U)) - 4 : 0;

    request->log2_lines[FIFO_MESSAGES] = 11 - shrink;
    request->log2_lines[FIFO_REQUESTS] = 10 - shrink;
    request->log2_lines[FIFO_REPLIES] = RTE_MAX(9 - shrink, (unsigned)FIFO_MIN_LOG2_LINES);
}

/* An exit hook. Updates that were accepted must leave, even if the window is never closed. */
static void publish_at_exit(void *object)
{
    struct shfi_window *window = object;
    struct channel *channel;

    if (!biased_lock_try_acquire(&window->lock))
        return; /* another thread has the lock, and publishes them as it polls */
    LIST_FOREACH (channel, &window->endpoint.channels, entry)
        peer_publish_requests((struct shfi_peer *)channel);
    biased_lock_release(&window->lock);
}

static int open_endpoint(struct shfi_window *window, const struct shfi_window_options *options)
{
    struct endpoint *endpoint = &window->endpoint;

    endpoint->ops = &peer_endpoint_ops;
    endpoint->owner = window;
    endpoint->folder = &window->fabric.folder;
    endpoint->counters = &window->counters;
    endpoint->hub = window->fabric.slots;
    int error =
        endpoint_open(endpoint, options->fixed ? (int)options->number : ENDPOINT_ANY_NUMBER);

    if (error)
        return error;
    window->conn.from = endpoint->address;
    window->wakeup = PRIVATE(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (window->wakeup < 0)
        error = fail_errno("cannot create an eventfd");
    else
        error = window_start_progress_thread(window);
    if (error) {
        close_private(&window->wakeup);
        endpoint_close(endpoint);
    }
    return error;
}

int shfi_window_open(const struct shfi_window_options *options, shfi_window **result)
{
    static const struct shfi_window_options defaults;

    options = options ? options : &defaults;
    if (options->fixed && options->number >= WINDOWS_PER_ISR)
        return fail(EINVAL, "a window's number is from 0 to 511, not %u", options->number);
    if (options->job >= JOB_ID_IP)
        return fail(EINVAL, "job id %#x is kept for Ethernet frames", options->job);
    struct shfi_window *window = calloc(1, sizeof *window);

    if (!window)
        return fail_no_memory();
    biased_lock_init(&window->lock);
    STAILQ_INIT(&window->spare_posts);
    window->conn.job = options->job ? options->job : DEFAULT_JOB;
    window->borrows = options->borrows;
    window->most_copied_bytes = SHFI_SHORT_MAX;
    size_fifos(&window->conn, options->peers);
    window->connect_timeout =
        (options->patience_ms ? options->patience_ms : DEFAULT_CONNECT_TIMEOUT_MS) * MILLISECOND;
    gups_target_init(&window->target, &window->regions, &window->counters, window->conn.job);

    int error =
        fabric_context_open(&window->fabric, (struct fabric_names){options->fabric, options->dir,
                                                                   options->config, options->host});

    if (!error)
        error = open_endpoint(window, options);
    if (error) {
        fabric_context_close(&window->fabric);
        free(window);
        return error;
    }
    window->exit_hook.is_early = true;
    exit_hook_add(&window->exit_hook, publish_at_exit, window);
    *result = window;
    return 0;
}

static bool any_closing(const struct shfi_window *window)
{
    const struct channel *channel;

    LIST_FOREACH (channel, &window->endpoint.channels, entry) {
        if (channel->state == CHANNEL_CLOSING)
            return true;
    }
    return false;
}

int window_disconnect(struct shfi_window *window)
{
    struct endpoint *endpoint = &window->endpoint;
    struct channel *channel;

    exit_hook_remove(&window->exit_hook);
    progress_stop(&window->progress);
    endpoint_release_slot(endpoint);
    LIST_FOREACH (channel, &endpoint->channels, entry)
        peer_disconnect((struct shfi_peer *)channel);
    while (any_closing(window)) {
        if (window->fabric.hub)
            hub_hand_over(window->fabric.hub);
        endpoint_service(endpoint, -1);
    }
    if (window->close_status)
        return fail(-window->close_status,
                    "a host stopped answering before it had all that was sent");
    return 0;
}

int shfi_window_close(shfi_window *window)
{
    if (!window)
        return 0;
    int error = window_disconnect(window);

    while (!LIST_EMPTY(&window->arrays))
        array_close(LIST_FIRST(&window->arrays));
    while (!LIST_EMPTY(&window->endpoint.channels))
        peer_free((struct shfi_peer *)LIST_FIRST(&window->endpoint.channels));
    for (int id = 0; id < CHANNEL_TREES; id++) {
        if (window->groups[id])
            group_free(window->groups[id]);
    }
    for (struct post *post; (post = STAILQ_FIRST(&window->spare_posts));) {
        STAILQ_REMOVE_HEAD(&window->spare_posts, entry);
        free(post);
    }
    regions_free(&window->regions);
    close_private(&window->wakeup);
    endpoint_close(&window->endpoint);
    fabric_context_close(&window->fabric);
    free(window);
    return error;
}

void window_serve_job(shfi_window *window, struct wait_hooks *hooks, shfi_group *everyone,
                      size_t most_copied_bytes)
{
    window->hooks = hooks;
    window->most_copied_bytes = most_copied_bytes;
    everyone->belongs_to_job = true;
}

struct fabric_context *window_fabric(shfi_window *window)
{
    return &window->fabric;
}

uint64_t window_timeout(const shfi_window *window)
{
    return window->endpoint.timeout;
}

bool window_is_entered(const shfi_window *window)
{
    return window->lock.inside;
}

shfi_address shfi_window_address(const shfi_window *window)
{
    return window->endpoint.address;
}

void shfi_window_counters(shfi_window *window, struct shfi_counters *counters)
{
    window_enter(window);
    gups_drain(&window->target);
    const struct traffic traffic = window_traffic(window);

    *counters = window->counters;
    counters->packets_received = traffic.received;
    for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
        counters->packets_sent += traffic.sent[kind];
    window_leave(window);
    if (window->fabric.hub)
        hub_count(window->fabric.hub, counters);
}
