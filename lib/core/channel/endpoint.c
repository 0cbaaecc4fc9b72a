#include "core/channel/endpoint.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core/base/biased_lock.h"
#include "core/base/error.h"
#include "core/base/process.h"
#include "core/channel/handshake.h"

#define CHECK_REPLIES_EVERY (250 * MILLISECOND)

enum {
    EVENTS_PER_SERVICE = 256
};

bool endpoint_is_hub(const struct endpoint *endpoint)
{
    return endpoint->slot.number >= FOLDER_HUB;
}

bool endpoint_watch(struct endpoint *endpoint, int operation, int descriptor, uint32_t how,
                    void *tag)
{
    struct epoll_event event = {.events = how, .data.ptr = tag};

    return epoll_ctl(endpoint->events, operation, descriptor, &event) == 0;
}

void endpoint_wake_by(struct endpoint *endpoint, uint64_t deadline)
{
    const struct itimerspec timer = {.it_value = {deadline / SECOND, deadline % SECOND}};

    if (deadline >= endpoint->timer_at)
        return;
    endpoint->timer_at = deadline;
    timerfd_settime(endpoint->timer, TFD_TIMER_ABSTIME, &timer, NULL);
}

uint64_t endpoint_now(struct endpoint *endpoint)
{
    return running_clock_read(&endpoint->clock, now_ns(), 2 * CHECK_REPLIES_EVERY);
}

/*
 * The reply from a remote window gets longer: our hub may have to wait for the other host, whose
 * hub may then have to wait for the window.
 */
void endpoint_await_reply(struct endpoint *endpoint, struct channel *channel)
{
    const bool is_remote = address_isr(channel->conn.to) != endpoint->folder->isr;

    channel->reply_by = endpoint_now(endpoint) + endpoint->timeout +
                        (is_remote ? endpoint->hub.timeout + 2 * CHECK_REPLIES_EVERY : 0);
    endpoint_wake_by(endpoint, now_ns() + CHECK_REPLIES_EVERY);
}

void endpoint_close_socket(struct endpoint *endpoint, struct channel *channel,
                           enum conn_status close_reason)
{
    if (channel->near && close_reason)
        atomic_store(&channel->near->close_reason, close_reason);
    if (channel->socket >= 0)
        endpoint_watch(endpoint, EPOLL_CTL_DEL, channel->socket, 0, NULL);
    close_private(&channel->socket);
}

void endpoint_end_channel(struct endpoint *endpoint, struct channel *channel,
                          enum conn_status status)
{
    /*
     * Two kinds of channel keep their socket for now. A hub keeps it until it has delivered the
     * remaining packets, since a closing window waits for the socket to close. And if the channel
     * has lanes, other threads may be using the socket to wake the peer.
     */
    if (endpoint_is_hub(endpoint) || channel->conn.has_lanes)
        endpoint_watch(endpoint, EPOLL_CTL_DEL, channel->socket, 0, NULL);
    else
        endpoint_close_socket(endpoint, channel, status);
    channel->state = CHANNEL_ENDED;
    channel->status = status;
    poller_heat(&endpoint->poller, channel);
    endpoint->ops->ended(endpoint->owner, channel);
}

struct channel *endpoint_find(const struct endpoint *endpoint, uint64_t address, uint32_t job)
{
    struct channel *channel;

    LIST_FOREACH (channel, &endpoint->channels, entry) {
        if (channel->state < CHANNEL_CLOSING && channel->conn.job == job &&
            address_number(channel->conn.to) == address_number(address))
            break;
    }
    return channel;
}

/*
 * Reads one message from the socket of a channel that needs no more of the handshake: a wake-up
 * byte, an offer of memory, or the end of the connection. A peer that left no close reason has
 * died.
 */
static void read_peer_socket(struct endpoint *endpoint, struct channel *channel)
{
    union {
        struct area_offer offer;
        char wake;
    } message;
    struct passed_fds fds;
    ssize_t length = receive_with_fds(channel->socket, &message, sizeof message, &fds);

    if (length == sizeof message.offer && endpoint->ops->area_offered)
        endpoint->ops->area_offered(endpoint->owner, channel, &message.offer, fds.first);
    passed_fds_close(&fds);
    if (length != -EPIPE)
        return;
    enum conn_status close_reason =
        channel->far ? atomic_load(&channel->far->close_reason) : CONN_OK;

    endpoint_end_channel(endpoint, channel,
                         close_reason && conn_status_name(close_reason) ? close_reason
                         : channel->relayed                             ? CONN_NO_HUB
                                                                        : CONN_DIED);
}

void endpoint_disconnect(struct endpoint *endpoint, struct channel *channel,
                         enum conn_status status)
{
    if (channel->state >= CHANNEL_CLOSING)
        return;
    if (channel->state != CHANNEL_OPEN || !channel->relayed || status != CONN_CLOSED) {
        endpoint_end_channel(endpoint, channel, status);
        return;
    }
    atomic_store(&channel->near->close_reason, status);
    shutdown(channel->socket, SHUT_WR);
    channel->state = CHANNEL_CLOSING;
    endpoint_await_reply(endpoint, channel);
}

void endpoint_drop(struct endpoint *endpoint, struct channel *channel, enum conn_status status)
{
    if (channel->state == CHANNEL_NEW)
        return;
    if (channel->socket >= 0)
        endpoint_close_socket(endpoint, channel, status);
    channel_unmap(channel);
    memory_unmap(&channel->far_doorbell);
    poller_remove(&endpoint->poller, channel);
    LIST_REMOVE(channel, entry);
    channel->state = CHANNEL_NEW;
}

/* Retries a connect or ends an overdue wait, if it is time. If not, sets the timer again. */
static void run_channel_timer(struct endpoint *endpoint, struct channel *channel)
{
    const bool is_connecting = channel->state == CHANNEL_REQUEST_SENT;

    if (channel->state == CHANNEL_RETRY_WAIT) {
        if (channel->connect_at <= now_ns())
            handshake_connect(endpoint, channel);
        else
            endpoint_wake_by(endpoint, channel->connect_at);
    } else if (is_connecting || channel->state == CHANNEL_CLOSING) {
        if (endpoint_now(endpoint) >= channel->reply_by)
            endpoint_end_channel(endpoint, channel, is_connecting ? CONN_SILENT : CONN_NO_HUB);
        else
            endpoint_wake_by(endpoint, now_ns() + CHECK_REPLIES_EVERY);
    }
}

static void run_timers(struct endpoint *endpoint)
{
    uint64_t expirations;

    if (read(endpoint->timer, &expirations, sizeof expirations) < 0)
        return;
    endpoint->timer_at = NEVER;
    if (endpoint->slot.listener >= 0)
        handshake_accept(endpoint);
    for (struct channel *channel = LIST_FIRST(&endpoint->channels), *next; channel;
         channel = next) {
        next = LIST_NEXT(channel, entry);
        run_channel_timer(endpoint, channel);
    }
}

void endpoint_service(struct endpoint *endpoint, int timeout_ms)
{
    struct epoll_event event;

    /* One event at a time, since handling one may free the channel of another. */
    for (int i = 0;
         i < EVENTS_PER_SERVICE && epoll_wait(endpoint->events, &event, 1, i ? 0 : timeout_ms) > 0;
         i++) {
        struct channel *channel = event.data.ptr;

        if (event.data.ptr == &endpoint->slot)
            handshake_accept(endpoint);
        else if (event.data.ptr == &endpoint->timer)
            run_timers(endpoint);
        else if (channel->state == CHANNEL_ACCEPTED)
            handshake_receive_request(endpoint, channel);
        else if (channel->state == CHANNEL_REQUEST_SENT)
            handshake_receive_reply(endpoint, channel);
        else
            read_peer_socket(endpoint, channel);
    }
    poller_wake(&endpoint->poller);
}

/* Claims any free slot. It starts from the top, since users choose low numbers for their ports. */
static int claim_any_slot(struct endpoint *endpoint, unsigned first)
{
    for (int number = WINDOWS_PER_ISR - 1; number >= 0; number--) {
        int error = folder_claim(endpoint->folder, first + number, &endpoint->slot);

        if (error != -EADDRINUSE)
            return error;
    }
    return fail(EADDRINUSE,
                "all %d windows of fabric '%s' are in use on this host: set SHFI_FABRIC",
                WINDOWS_PER_ISR, endpoint->folder->fabric);
}

static int start_watching(struct endpoint *endpoint)
{
    endpoint->events = PRIVATE(epoll_create1(EPOLL_CLOEXEC));
    if (endpoint->events >= 0)
        endpoint->timer = PRIVATE(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    if (endpoint->timer < 0 || !handshake_keep_spare(endpoint) ||
        !endpoint_watch(endpoint, EPOLL_CTL_ADD, endpoint->timer, EPOLLIN, &endpoint->timer) ||
        !endpoint_watch(endpoint, EPOLL_CTL_ADD, endpoint->slot.listener, EPOLLIN | EPOLLET,
                        &endpoint->slot))
        return fail_errno("cannot watch the window's socket");
    return 0;
}

int endpoint_open(struct endpoint *endpoint, int number)
{
    endpoint->events = endpoint->timer = endpoint->spare = endpoint->slot.lock =
        endpoint->slot.listener = -1;
    endpoint->poller.has_pending = endpoint->ops->has_pending;
    endpoint->timer_at = NEVER;
    endpoint->timeout = LONG_TIMEOUT;
    int error = timeout_from_environment(&endpoint->timeout);

    endpoint->timeout = RTE_MAX(endpoint->timeout, endpoint->hub.timeout);
    if (!error)
        error = biased_locks_enable();
    if (!error)
        error = number < 0 ? claim_any_slot(endpoint, number == ENDPOINT_ANY_HUB ? FOLDER_HUB : 0)
                           : folder_claim(endpoint->folder, number, &endpoint->slot);
    if (!error)
        error = poller_open(&endpoint->poller);
    if (!error)
        error = start_watching(endpoint);
    if (error) {
        endpoint_close(endpoint);
        return error;
    }
    endpoint->address = ((random_word() | 1) * WINDOWS_PER_ISR + endpoint->hub.number)
                            << ADDRESS_NUMBER_BITS |
                        address_of(endpoint->folder->isr, endpoint->slot.number % WINDOWS_PER_ISR);
    return 0;
}

void endpoint_release_slot(struct endpoint *endpoint)
{
    for (struct channel *incoming = LIST_FIRST(&endpoint->accepted), *next; incoming;
         incoming = next) {
        next = LIST_NEXT(incoming, entry);
        endpoint_drop(endpoint, incoming, CONN_OK);
        free(incoming);
    }
    folder_release(endpoint->folder, &endpoint->slot);
}

void endpoint_close(struct endpoint *endpoint)
{
    endpoint_release_slot(endpoint);
    close_private(&endpoint->spare);
    close_private(&endpoint->timer);
    close_private(&endpoint->events);
    poller_close(&endpoint->poller);
}
