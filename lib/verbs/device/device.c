/*
 * Opening and closing a device, and running its engine. The program runs the engine while it polls,
 * and the progress thread does so the rest of the time.
 */
#include "verbs/device/device.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/base/error.h"

/* How long a program polls for a completion event before it sleeps. */
#define EVENT_SPIN_TIME (30 * MICROSECOND)

/* After an RDMA read, write or atomic, how long the thread serves even if the program polls. */
#define ONE_SIDED_SERVE_TIME (100 * MILLISECOND)

/* Shorter than any ACK timeout, so a post need not wake the thread to watch its timer. */
#define LONGEST_SLEEP (50 * MILLISECOND)

#define LONGEST_PUSH_BACK (10 * MILLISECOND)
#define DRAIN_TIMEOUT (EXIT_STUCK_MS * MILLISECOND)

/* Short, since silence is the only sign of a process that was killed on another host. */
#define CM_DEFAULT_TIMEOUT (4 * SECOND)

enum {
    EXIT_POLL_US = 50,
};

thread_local unsigned device_locks_held;

/* The engine's operations. */

/*
 * The window to which a local packet goes. What the program sends to this host's QP1 comes back to
 * this device, whose qp1.c forwards it.
 */
static unsigned window_of(const struct device *device, const struct qp_path *path)
{
    return path->qpn == MAD_QPN ? device->engine.window : path->qpn >> ROCE_QPN_SHIFT;
}

static uint8_t *get_tx_buffer(void *owner, const struct qp_path *path)
{
    struct device *device = owner;

    if (!engine_is_local(&device->engine, path->to)) {
        device->sending_to = -1;
        return udp_tx_buffer(device);
    }
    device->sending_to = window_of(device, path);
    return local_has_room(device, device->sending_to) ? device->packet : NULL;
}

static void send_packet(void *owner, uint32_t source_qpn, const struct qp_path *path, size_t size)
{
    struct device *device = owner;

    if (tap_should_drop(&device->tap))
        return;
    if (device->sending_to < 0)
        udp_send(device, source_qpn, path, size);
    else if (likely(local_send(device, device->sending_to, device->packet, size)))
        tap_capture(&device->tap, device->packet, size);
    else
        engine_count_unsent(&device->engine, source_qpn, device->packet);
}

bool device_stall_times_out(const struct device *device, struct stall *stall)
{
    const uint64_t now = running_clock_read(&stall->clock, device->engine.now, 2 * LONGEST_SLEEP);

    if (!stall->began_at)
        stall->began_at = now;
    return stall->has_timed_out = now - stall->began_at >= device->endpoint.timeout;
}

void readiness_set(int descriptor, bool is_ready)
{
    if (is_ready)
        eventfd_write(descriptor, 1);
    else
        preadv2(descriptor, &(struct iovec){&(eventfd_t){0}, sizeof(eventfd_t)}, 1, -1, RWF_NOWAIT);
}

static void signal_eq(void *owner, struct eq *eq)
{
    if (eq->descriptor >= 0)
        readiness_set(eq->descriptor, eq_has_events(eq));
    else
        server_wake(&((struct device *)owner)->server);
}

/* Running the engine. */

/* Runs the timers, and sends what is ready on every transport. True if the engine sent anything. */
static __rte_always_inline bool send_all(struct device *device)
{
    if (unlikely(device->udp_tx.is_blocked))
        udp_flush(device);
    const bool sent = engine_step(&device->engine);

    if (unlikely(device->listen_again_at) && device->engine.now >= device->listen_again_at)
        udp_listen(device, true); /* after any failure it is tried again */
    if (unlikely(device->mad_count || device->engine.now >= qp1_due(device)))
        qp1_run(device);
    local_flush(device);
    if (device->udp_tx.packet_count && !device->udp_tx.is_blocked)
        udp_flush(device);
    return sent;
}

/* Receives and then sends. Returns the number of packets received, plus 1 if any were sent. */
static unsigned receive_and_send(struct device *device)
{
    device->engine.now = now_ns();
    const unsigned count = local_receive(device) + (device->socket >= 0 ? udp_receive(device) : 0);

    return count + send_all(device);
}

static uint64_t next_due(const struct device *device)
{
    const uint64_t due = qp1_due(device);

    return RTE_MIN(device->engine.due, due);
}

/*
 * True if the program's call has left work for the sleeping progress thread, or has disarmed the
 * channels that would wake it.
 */
static bool sleep_must_end(const struct device *device)
{
    return engine_doorbells(&device->engine) || next_due(device) < device->progress.sleeps_until ||
           device->endpoint.poller.wakings != device->progress.wakings ||
           local_has_own_packets(device);
}

static void wake_if_needed(struct device *device)
{
    const struct engine *engine = &device->engine;
    const bool was_needed = atomic_load_explicit(&device->is_needed, memory_order_relaxed);
    const bool is_needed = engine->armed_cqs > 0 && engine->now >= device->program_spins_until;

    atomic_store_explicit(&device->is_needed, is_needed, memory_order_relaxed);
    if (device->progress.sleeps_until ? sleep_must_end(device) : is_needed && !was_needed)
        progress_wake(&device->progress);
}

void device_poll(struct device *device)
{
    progress_count_poll(&device->polls);
    if (progress_take_sockets_due(&device->progress))
        endpoint_service(&device->endpoint, 0);
    receive_and_send(device);
    wake_if_needed(device);
}

/*
 * An event that comes soon then costs neither a wake-up of the progress thread nor a wake-up of the
 * program by that thread.
 */
void device_spin_for_event(struct device *device, const struct eq *eq)
{
    if (fcntl(eq->descriptor, F_GETFL) & O_NONBLOCK)
        return;
    const uint64_t end = now_ns() + EVENT_SPIN_TIME;

    device_lock(device);
    device->program_spins_until = end + MILLISECOND;
    while (!eq_has_events(eq) && device->engine.now < end) {
        device_unlock(device);
        sched_yield();
        device_lock(device);
        device_poll(device);
    }
    device->program_spins_until = eq_has_events(eq) ? device->program_spins_until : 0;
    wake_if_needed(device);
    device_unlock(device);
}

/*
 * The wait is limited, because a stopped peer could keep the doorbells full for ever, and a post
 * must not fail for that reason.
 */
void device_push(struct device *device)
{
    struct engine *engine = &device->engine;

    engine->now = now_ns();
    send_all(device);
    engine->port.push_backs += engine->doorbells.push_back;
    for (const uint64_t end = engine->now + LONGEST_PUSH_BACK;
         unlikely(engine->doorbells.push_back) && engine->now < end; sched_yield())
        device_poll(device);
    wake_if_needed(device);
}

/* The progress thread. */

/*
 * The progress thread is never cancelled and runs no signal handlers, so it takes the bare mutex.
 */
static bool lock_for_thread(void *object, bool may_wait)
{
    struct device *device = object;

    return (may_wait ? pthread_mutex_lock(&device->lock) : pthread_mutex_trylock(&device->lock)) ==
           0;
}

static void unlock_for_thread(void *object)
{
    pthread_mutex_unlock(&((struct device *)object)->lock);
}

/*
 * A program that polls for its sends may also wait, without making any call, for a completion event
 * or for an RDMA write to land in its memory. Its polls are then not enough.
 */
static bool thread_is_needed(void *object)
{
    const struct device *device = object;

    return atomic_load_explicit(&device->is_needed, memory_order_relaxed) ||
           now_ns() < device->one_sided_until;
}

static enum progress_result poll_on_thread(void *object)
{
    struct device *device = object;
    const unsigned one_sided = device->engine.one_sided, count = receive_and_send(device);

    if (device->engine.one_sided != one_sided)
        device->one_sided_until = device->engine.now + ONE_SIDED_SERVE_TIME;
    return count ? PROGRESS_TRAFFIC : local_has_own_packets(device) ? PROGRESS_BUSY : PROGRESS_IDLE;
}

static uint64_t end_of_sleep(void *object)
{
    const struct device *device = object;
    const uint64_t due = next_due(device);

    return RTE_MIN(due, device->engine.now + LONGEST_SLEEP);
}

/* Ends every connection of a process that is exiting, and waits for the messages to leave. */
static void disconnect_for_exit(struct device *device)
{
    device_lock(device);
    device->engine.now = now_ns();
    const uint64_t deadline = device->engine.now + DRAIN_TIMEOUT;

    cm_disconnect_all(&device->cm);
    for (bool was_blocked = true; was_blocked && device->engine.now < deadline;) {
        send_all(device);
        was_blocked = device->udp_tx.is_blocked;
        udp_drain(device, deadline);
    }
    device_unlock(device);
    atomic_store(&device->is_exiting, false);
}

static bool disconnect_if_exiting(void *object)
{
    struct device *device = object;

    if (atomic_load(&device->is_exiting))
        disconnect_for_exit(device);
    return true;
}

/*
 * The thread's ticks are short because a program may poll once and then block, as it does in
 * rdma_get_cm_event().
 */
static int start_thread(struct device *device)
{
    static const struct progress_ops ops = {.lock = lock_for_thread,
                                            .unlock = unlock_for_thread,
                                            .poll = poll_on_thread,
                                            .next_due = end_of_sleep,
                                            .on_wake = disconnect_if_exiting,
                                            .is_needed = thread_is_needed};

    device->progress = (struct progress){.ops = &ops,
                                         .object = device,
                                         .endpoint = &device->endpoint,
                                         .polls = &device->polls,
                                         .descriptor = device->events,
                                         .short_ticks = true};
    return progress_start(&device->progress, "shfi-verbs", false);
}

/* Opening and closing. */

static int open_endpoint(struct device *device)
{
    struct endpoint *endpoint = &device->endpoint;

    endpoint->ops = &local_endpoint_ops;
    endpoint->owner = device;
    endpoint->folder = &device->folder;
    endpoint->counters = &device->counters;
    int error = endpoint_open(endpoint, ENDPOINT_ANY_NUMBER);

    if (error)
        return error;
    device->udp_tx.uses_gso = setting_is_on(SETTING_OFFLOAD);
    device->engine.window = address_window(endpoint->address);
    /*
     * Start identifiers at random, because peers may still have connections to the last process
     * that had this window.
     */
    device->cm.last_id = random_word();
    device->engine.last_qp = random_word();
    device->engine.registrations = random_word();
    device->events = PRIVATE(epoll_create1(EPOLL_CLOEXEC));
    if (device->events < 0 || epoll_ctl(device->events, EPOLL_CTL_ADD, endpoint->events,
                                        &(struct epoll_event){.events = EPOLLIN}))
        error = fail_errno("cannot watch the device's sockets");
    if (!error)
        error = start_thread(device);
    if (!error && (error = server_open(&device->server, &device->engine.table, &device->folder,
                                       device->engine.window)))
        progress_stop(&device->progress);
    if (error) {
        local_close(device);
        endpoint_close(endpoint);
    }
    return error;
}

static void device_free(struct device *device)
{
    qp1_close(device);
    close_private(&device->tap.file);
    close_private(&device->socket);
    close_private(&device->events);
    folder_close(&device->folder);
    engine_free(&device->engine);
    munmap(device, sizeof *device);
}

/* Runs after each command, which may have left a packet to send or a timer to set. */
static void end_command(void *context)
{
    struct device *device = ((struct engine *)context)->owner;

    device_push(device);
    device_unlock(device);
}

static void begin_command(void *context)
{
    struct device *device = ((struct engine *)context)->owner;

    device_lock(device);
    device->engine.now = now_ns();
}

/*
 * The exit hook. exit() may be called from a signal handler, on a thread that holds any lock, even
 * malloc()'s. So the progress thread sends the disconnects, and the exiting thread only waits for a
 * limited time. A peer that gets no disconnect finds out as it would if the process were killed.
 */
static void await_exit_disconnects(void *object)
{
    struct device *device = object;
    const uint64_t deadline = now_ns() + DRAIN_TIMEOUT;

    if (device_locks_held)
        return;
    atomic_store(&device->is_exiting, true);
    progress_interrupt(&device->progress);
    while (atomic_load(&device->is_exiting) && now_ns() < deadline)
        usleep(EXIT_POLL_US);
}

static int prepare_qp1(struct device *device)
{
    TAILQ_INIT(&device->mads);
    TAILQ_INIT(&device->spare_mads);
    device->cm =
        (struct cm){&device->engine, qp1_send, .connect_timeout = CM_DEFAULT_TIMEOUT, NEVER};
    device->agent = (struct agent){&device->engine, qp1_send, &services_agent_ops, .due = NEVER};
    const int error = services_init(&device->services);

    return error ? error : timeout_from_environment(&device->cm.connect_timeout);
}

int device_open(struct device **result)
{
    static const struct engine_ops ops = {get_tx_buffer,      send_packet, udp_listen,
                                          udp_set_membership, signal_eq,   qp1_input};
    struct device *device =
        mmap(NULL, sizeof *device, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (device == MAP_FAILED)
        return fail_no_memory();
    pthread_mutex_init(&device->lock, NULL);
    device->socket = device->events = device->folder.descriptor = device->tap.file = -1;
    device->engine.ops = &ops;
    device->engine.owner = device;
    engine_init(&device->engine);
    device->engine.table.begin = begin_command;
    device->engine.table.end = end_command;
    int error = prepare_qp1(device);

    error = error ? error : qp1_reserve(device);
    error = error ? error : setting_check(SETTING_OFFLOAD);
    error = error ? error : tap_open(&device->tap);
    device->engine.loses_locally = device->tap.loss > 0;
    if (error || (error = gids_read(&device->engine.port)) ||
        (error = folder_open(&device->folder, NULL, NULL, 0)) || (error = open_endpoint(device))) {
        device_free(device);
        return error;
    }
    exit_hook_add(&device->exit_hook, await_exit_disconnects, device);
    *result = device;
    return 0;
}

void device_close(struct device *device)
{
    exit_hook_remove(&device->exit_hook);
    progress_stop(&device->progress);
    server_close(&device->server);
    udp_drain(device, now_ns() + DRAIN_TIMEOUT);
    local_close(device);
    endpoint_close(&device->endpoint);
    device_free(device);
}
