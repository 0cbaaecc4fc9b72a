/* Opening a channel: making a call, and answering one. */
#include "core/channel/handshake.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "core/channel/lane.h"

#define FIRST_DIAL_GAP MILLISECOND
#define LONGEST_DIAL_GAP (64 * MILLISECOND)

enum {
    FEW_CALLS = 2,
    DESCRIPTORS_PER_CALL = 64, /* of the process's limit, for each call that may be under way */
};

static void begin(struct endpoint *endpoint, struct channel *channel, int near, int far)
{
    channel_attach(channel, channel->memory.base, near, far);
    channel->state = CHANNEL_OPEN;
    poller_heat(&endpoint->poller, channel);
    endpoint->ops->opened(endpoint->owner, channel);
}

static bool enlist(struct endpoint *endpoint, struct channel *channel)
{
    if (channel->state != CHANNEL_NEW)
        return true;
    if (!poller_add(&endpoint->poller, channel))
        return false;
    LIST_INSERT_HEAD(&endpoint->channels, channel, entry);
    channel->state = CHANNEL_RETRY_WAIT;
    channel->retry_gap = FIRST_DIAL_GAP;
    return true;
}

static struct hello hello_for(const struct endpoint *endpoint, const struct channel *channel)
{
    return (struct hello){
        .bell = channel->bell, .relayed = endpoint_is_hub(endpoint), .conn = channel->conn};
}

/* The socket is closed next, so if this fails the caller is not left waiting. */
static void refuse(int socket, enum conn_status status, uint64_t from)
{
    (void)hello_send(socket, (struct hello){.status = status, .conn.from = from},
                     (struct passed_fds){-1, -1});
}

/* Sends a greeting with our doorbell, and with `memory` unless that is -1. */
static enum conn_status pass_descriptors(const struct endpoint *endpoint, int socket,
                                         struct hello hello, int memory)
{
    const int error =
        hello_send(socket, hello, (struct passed_fds){endpoint->poller.descriptor, memory});

    return !error ? CONN_OK : error == -EAGAIN ? CONN_CONGESTED : CONN_BUSY;
}

static enum conn_status status_for(int error)
{
    if (error == -EPROTO)
        return CONN_MISMATCH;
    if (error == -EACCES)
        return CONN_FORBIDDEN;
    if (error == -EAGAIN)
        return CONN_BUSY;
    if (error == -ENOENT || error == -ECONNREFUSED || error == -EPIPE)
        return CONN_ABSENT;
    return error ? CONN_NO_ROOM : CONN_OK;
}

static void learn(struct channel *channel, const struct hello *hello)
{
    channel->conn.to = hello->conn.from;
    channel->relayed = hello->relayed;
    channel->far_bell = hello->bell % POLLER_CHANNELS;
}

static int map_doorbell(struct channel *channel, int descriptor)
{
    return memory_map(&channel->far_doorbell, descriptor, sizeof(struct doorbell));
}

/* Calling. */

static bool is_remote(const struct endpoint *endpoint, const struct channel *channel)
{
    return address_isr(channel->conn.to) != endpoint->folder->isr;
}

/* For a failure of the channel's own socket, which leads to the hub if the window is remote. */
static enum conn_status socket_status(const struct endpoint *endpoint,
                                      const struct channel *channel, int error)
{
    const enum conn_status status = status_for(error);

    return status == CONN_ABSENT && is_remote(endpoint, channel) ? CONN_NO_HUB : status;
}

/*
 * Until when a call that failed so is made again, by the endpoint's clock. A busy window or a
 * missing hub gets its time from the first such failure, however long the call had waited before.
 */
static uint64_t retry_until(const struct endpoint *endpoint, const struct channel *channel,
                            enum conn_status status)
{
    const uint64_t open_by =
        address_is_exact(channel->conn.to) ? 0 : channel->called_at + channel->connect_timeout;

    switch (status) {
    case CONN_BUSY:
        return channel->failing_since + channel->connect_timeout;
    case CONN_CONGESTED:
        return channel->called_at + RTE_MAX(channel->connect_timeout, endpoint->timeout);
    case CONN_NO_HUB: /* it may be restarting, or another process may be taking it over */
        return open_by ? open_by
                       : channel->failing_since +
                             RTE_MIN(channel->connect_timeout, endpoint->hub.timeout);
    case CONN_ABSENT:
    case CONN_UNREACHABLE:
        return open_by;
    default:
        return 0;
    }
}

static void call_failed(struct endpoint *endpoint, struct channel *channel, enum conn_status status)
{
    const uint64_t now = now_ns();

    channel_unmap(channel);
    memory_unmap(&channel->far_doorbell);
    if (status != channel->last_failure)
        channel->failing_since = endpoint_now(endpoint);
    channel->last_failure = status;
    if (endpoint_now(endpoint) >= retry_until(endpoint, channel, status)) {
        endpoint_end_channel(endpoint, channel, status);
        return;
    }
    endpoint_close_socket(endpoint, channel, CONN_OK);
    channel->state = CHANNEL_RETRY_WAIT;
    if (now < endpoint->congested_until) {
        channel->connect_at = endpoint->congested_until;
    } else {
        channel->connect_at = now + channel->retry_gap;
        channel->retry_gap = RTE_MIN(2 * channel->retry_gap, LONGEST_DIAL_GAP);
        if (status == CONN_CONGESTED) /* our other calls would fare no better */
            endpoint->congested_until = channel->connect_at;
    }
    endpoint_wake_by(endpoint, channel->connect_at);
}

/* Returns its descriptor. */
static int make_memory(struct channel *channel)
{
    const struct connect_request *request = &channel->conn;
    int memory = memory_create_sparse(&channel->memory, "shfi-channel", channel_footprint(request),
                                      request->has_lanes ? lanes_footprint(request)
                                                         : channel_footprint(request));
    int error = memory < 0 ? 0 : channel_keep_file(channel, memory);

    if (error)
        close(memory);
    return error ? error : memory;
}

/*
 * When two windows call each other at once, both calls take descriptors until one gives way. So a
 * window that has many calls under way holds back the next, or a large job would run out. Calls
 * that have been waiting for long are not counted, lest a peer that is stopped hold up all the
 * others.
 */
static bool has_too_many_calls(const struct endpoint *endpoint)
{
    const uint64_t now = now_ns();
    const struct channel *channel;
    struct rlimit limit;
    unsigned calls = 0;

    LIST_FOREACH (channel, &endpoint->channels, entry)
        calls += channel->state == CHANNEL_REQUEST_SENT && now - channel->connect_at < SECOND;
    return calls >= FEW_CALLS && !endpoint_is_hub(endpoint) &&
           getrlimit(RLIMIT_NOFILE, &limit) == 0 && calls >= limit.rlim_cur / DESCRIPTORS_PER_CALL;
}

static enum conn_status connect_socket(struct endpoint *endpoint, struct channel *channel)
{
    const uint64_t to = channel->conn.to;

    if (is_remote(endpoint, channel) && !endpoint->hub.count)
        return CONN_NO_ROUTE;
    if (now_ns() < endpoint->congested_until || has_too_many_calls(endpoint))
        return CONN_CONGESTED;
    const int socket = folder_connect(
        endpoint->folder, is_remote(endpoint, channel)
                              ? endpoint->hub.first + address_isr(to) % endpoint->hub.count
                              : address_window(to));

    if (socket < 0)
        return socket_status(endpoint, channel, socket);
    channel->socket = socket;
    return endpoint_watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, channel) ? CONN_OK
                                                                             : CONN_NO_ROOM;
}

static enum conn_status place_call(struct endpoint *endpoint, struct channel *channel)
{
    const bool loopback = address_matches(channel->conn.to, channel->conn.from);
    enum conn_status status = loopback ? CONN_OK : connect_socket(endpoint, channel);

    if (status)
        return status;
    int memory = make_memory(channel);

    if (memory < 0)
        return CONN_NO_ROOM;
    if (!loopback)
        status = pass_descriptors(endpoint, channel->socket, hello_for(endpoint, channel), memory);
    close(memory);
    channel->state = CHANNEL_REQUEST_SENT;
    if (loopback) {
        channel->conn.to = channel->conn.from;
        begin(endpoint, channel, 0, 0);
    } else if (!status) {
        channel->connect_at = now_ns();
        endpoint_await_reply(endpoint, channel);
    }
    return status;
}

void handshake_connect(struct endpoint *endpoint, struct channel *channel)
{
    enum conn_status status = place_call(endpoint, channel);

    if (status)
        call_failed(endpoint, channel, status);
}

int endpoint_connect(struct endpoint *endpoint, struct channel *channel, uint64_t give_up_at)
{
    if (!enlist(endpoint, channel))
        return fail(ENOSPC, "a window can have at most %d peers", POLLER_CHANNELS);
    const uint64_t now = now_ns();

    channel->called_at = endpoint_now(endpoint);
    channel->connect_timeout = give_up_at > now ? RTE_MIN(give_up_at - now, NEVER / 2) : 0;
    handshake_connect(endpoint, channel);
    return 0;
}

/* Returns as hello_receive() does, and -EAGAIN too after taking the doorbell. */
static int read_answer(struct channel *channel, struct hello *answer)
{
    struct passed_fds fds;
    int error = hello_receive(channel->socket, answer, &fds);

    if (!error && !answer->status && !channel->far_doorbell.base) {
        error = map_doorbell(channel, fds.first);
        error = error ? error : -EAGAIN;
    }
    passed_fds_close(&fds);
    return error;
}

void handshake_receive_reply(struct endpoint *endpoint, struct channel *channel)
{
    struct hello answer;
    const int error = read_answer(channel, &answer);

    if (error == -EAGAIN)
        return;
    enum conn_status status = error ? socket_status(endpoint, channel, error) : answer.status;

    /* A roll call may only be referred or refused: its channel has nothing behind it. */
    if (!status && (!address_matches(channel->conn.to, answer.conn.from) ||
                    channel->conn.job == JOB_ID_DISCOVERY))
        status = CONN_MISMATCH;
    if (status == CONN_REFERRED)
        channel->conn.to = answer.conn.from;
    if (status) {
        call_failed(endpoint, channel, status);
        return;
    }
    learn(channel, &answer);
    begin(endpoint, channel, 0, 1);
}

/* Answering. */

bool handshake_keep_spare(struct endpoint *endpoint)
{
    if (endpoint->spare < 0)
        endpoint->spare = PRIVATE(eventfd(0, EFD_CLOEXEC));
    return endpoint->spare >= 0;
}

/* A socket, or a negative errno. */
static int next_caller(const struct endpoint *endpoint)
{
    const int socket =
        PRIVATE(accept4(endpoint->slot.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    return socket < 0 ? -errno : socket;
}

/* Another thread may take the spare's place first, and then the callers stay in the queue. */
static void refuse_all(struct endpoint *endpoint)
{
    int socket;

    close_private(&endpoint->spare);
    while ((socket = next_caller(endpoint)) >= 0) {
        refuse(socket, CONN_NO_ROOM, 0);
        close_private(&socket);
    }
    if (!handshake_keep_spare(endpoint) || socket != -EAGAIN)
        endpoint_wake_by(endpoint, now_ns() + LONGEST_DIAL_GAP);
}

void handshake_accept(struct endpoint *endpoint)
{
    handshake_keep_spare(endpoint);
    for (;;) {
        int socket = next_caller(endpoint);

        if (socket < 0) {
            if (socket != -EAGAIN)
                refuse_all(endpoint);
            return;
        }
        struct channel *caller = malloc(sizeof *caller);

        if (!caller || !endpoint_watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, caller)) {
            refuse(socket, CONN_NO_ROOM, 0);
            close_private(&socket);
            free(caller);
            continue;
        }
        channel_init(caller, &(struct connect_request){0});
        caller->state = CHANNEL_ACCEPTED;
        caller->socket = socket;
        LIST_INSERT_HEAD(&endpoint->callers, caller, entry);
        handshake_receive_request(endpoint,
                                  caller); /* at once, so that a long queue takes few descriptors */
    }
}

/* Moves an accepted socket and its memory to the owner's channel, whose own call is abandoned. */
static void take_over(struct endpoint *endpoint, struct channel *channel, struct channel *caller)
{
    endpoint_close_socket(endpoint, channel, CONN_OK);
    channel_unmap(channel);
    memory_unmap(&channel->far_doorbell);
    caller->conn.from = channel->conn.from;
    channel->conn = caller->conn;
    channel->socket = caller->socket;
    channel->memory = caller->memory;
    channel->file = caller->file;
    channel->relayed = caller->relayed;
    channel->far_bell = caller->far_bell;
    channel->far_doorbell = caller->far_doorbell;
    channel->state = CHANNEL_REQUEST_RECEIVED;
    endpoint_watch(endpoint, EPOLL_CTL_MOD, channel->socket, EPOLLIN, channel);
    caller->socket = caller->file = -1;
    caller->memory.base = caller->far_doorbell.base = NULL;
}

static int read_call(struct channel *caller, struct hello *hello)
{
    struct passed_fds fds;
    int error = hello_receive(caller->socket, hello, &fds);

    if (!error && hello->bell == INQUIRY_BELL)
        error = -ENOMSG;
    if (!error && !connect_request_is_valid(&hello->conn))
        error = -EPROTO;
    if (!error) {
        caller->conn = hello->conn;
        error = memory_map(&caller->memory, fds.second, channel_footprint(&hello->conn));
    }
    if (!error)
        error = channel_keep_file(caller, fds.second);
    if (!error)
        error = map_doorbell(caller, fds.first);
    if (!error)
        learn(caller, hello);
    passed_fds_close(&fds);
    return error;
}

void handshake_receive_request(struct endpoint *endpoint, struct channel *caller)
{
    struct channel *channel = NULL;
    struct hello hello;
    int error = read_call(caller, &hello);
    enum conn_status status = status_for(error);

    if (error == -EAGAIN)
        return;
    endpoint->counters->malformed += error == -EPROTO;
    if (!status && !poller_add(&endpoint->poller, caller))
        status = CONN_NO_ROOM;
    poller_remove(&endpoint->poller, caller); /* that only made sure of a free bell */
    if (!status)
        status = pass_descriptors(endpoint, caller->socket, (struct hello){0}, -1);
    if (!status)
        status = endpoint->ops->connect_requested(endpoint->owner, &hello.conn, &channel);
    if (error == -ENOMSG && endpoint->ops->inquired) {
        inquiry_answer(endpoint, caller->socket, hello.conn.to);
    } else if (status) {
        refuse(caller->socket, status, 0);
    } else {
        enlist(endpoint, channel);
        take_over(endpoint, channel, caller);
        if (!endpoint_is_hub(endpoint))
            endpoint_reply(endpoint, channel, CONN_OK);
    }
    endpoint_drop(endpoint, caller, CONN_OK);
    free(caller);
}

void endpoint_reply(struct endpoint *endpoint, struct channel *channel, enum conn_status status)
{
    if (status) {
        refuse(channel->socket, status, channel->conn.from);
        return;
    }
    /* If this fails, both ends see the socket close, and the channel ends in the usual way. */
    if (hello_send(channel->socket, hello_for(endpoint, channel), (struct passed_fds){-1, -1}))
        shutdown(channel->socket, SHUT_RDWR);
    begin(endpoint, channel, 1, 0);
}

enum conn_status endpoint_check_request(struct endpoint *endpoint, uint32_t job,
                                        const struct connect_request *request,
                                        const struct channel *existing)
{
    if (!address_matches(request->to, endpoint->address))
        return CONN_STALE;
    if (request->job != job) {
        endpoint->counters->wrong_job++;
        return CONN_WRONG_JOB;
    }
    if (!existing)
        return CONN_OK;
    if (!address_matches(existing->conn.to, request->from))
        return CONN_BUSY; /* we have yet to see its forerunner end */

    /* When two calls cross, the one from the lower number stands. */
    bool ours_stands = address_number(endpoint->address) < address_number(request->from);

    return existing->state == CHANNEL_RETRY_WAIT ||
                   (existing->state == CHANNEL_REQUEST_SENT && !ours_stands)
               ? CONN_OK
               : CONN_BUSY;
}
