/* Opening a channel: sending a connect request, and replying to one. hello.h has the messages. */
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

#define FIRST_RETRY_GAP MILLISECOND
#define LONGEST_RETRY_GAP (64 * MILLISECOND)

enum {
    CONNECTS_ALWAYS_ALLOWED = 2,
    DESCRIPTORS_PER_CONNECT = 64, /* one pending connect is allowed for this many of `ulimit -n` */
};

/* Attaches the channel to its memory, makes it OPEN and tells the owner. */
static void open_channel(struct endpoint *endpoint, struct channel *channel, int near, int far)
{
    channel_attach(channel, channel->memory.base, near, far);
    channel->state = CHANNEL_OPEN;
    poller_heat(&endpoint->poller, channel);
    endpoint->ops->opened(endpoint->owner, channel);
}

/* Adds a NEW channel to the endpoint and its poller. False if the doorbell has no free bit. */
static bool register_channel(struct endpoint *endpoint, struct channel *channel)
{
    if (channel->state != CHANNEL_NEW)
        return true;
    if (!poller_add(&endpoint->poller, channel))
        return false;
    LIST_INSERT_HEAD(&endpoint->channels, channel, entry);
    channel->state = CHANNEL_RETRY_WAIT;
    channel->retry_gap = FIRST_RETRY_GAP;
    return true;
}

static struct hello hello_for(const struct endpoint *endpoint, const struct channel *channel)
{
    return (struct hello){
        .bell = channel->bell, .relayed = endpoint_is_hub(endpoint), .conn = channel->conn};
}

/* A failure to send is ignored: the socket is closed next, so the peer is not left waiting. */
static void send_refusal(int socket, enum conn_status status, uint64_t from)
{
    (void)hello_send(socket, (struct hello){.status = status, .conn.from = from},
                     (struct passed_fds){-1, -1});
}

/* Sends a hello with our doorbell's descriptor, and with `memory` unless that is -1. */
static enum conn_status pass_descriptors(const struct endpoint *endpoint, int socket,
                                         struct hello hello, int memory)
{
    const int error =
        hello_send(socket, hello, (struct passed_fds){endpoint->poller.descriptor, memory});

    return !error ? CONN_OK : error == -EAGAIN ? CONN_CONGESTED : CONN_BUSY;
}

static enum conn_status status_for_errno(int error)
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

/* Keeps what the peer's hello says about the peer: its exact address, its kind and its bell. */
static void note_peer_hello(struct channel *channel, const struct hello *hello)
{
    channel->conn.to = hello->conn.from;
    channel->relayed = hello->relayed;
    channel->far_bell = hello->bell % POLLER_CHANNELS;
}

static int map_doorbell(struct channel *channel, int descriptor)
{
    return memory_map(&channel->far_doorbell, descriptor, sizeof(struct doorbell));
}

/* The connecting side. */

static bool is_remote(const struct endpoint *endpoint, const struct channel *channel)
{
    return address_isr(channel->conn.to) != endpoint->folder->isr;
}

/*
 * Returns the status for an error on the channel's socket. If the window is remote, that socket
 * leads to the hub, so it is the hub that is absent.
 */
static enum conn_status socket_status(const struct endpoint *endpoint,
                                      const struct channel *channel, int error)
{
    const enum conn_status status = status_for_errno(error);

    return status == CONN_ABSENT && is_remote(endpoint, channel) ? CONN_NO_HUB : status;
}

/*
 * Returns the time, by endpoint_now(), until which a connect that failed with `status` is retried;
 * or 0 for no retry. The wait for a busy window, or for a missing hub on the way to an exact
 * address, counts from the first failure of that kind, however long the connect had taken before.
 */
static uint64_t retry_until(const struct endpoint *endpoint, const struct channel *channel,
                            enum conn_status status)
{
    const uint64_t open_by = address_is_exact(channel->conn.to)
                                 ? 0
                                 : channel->first_connect_at + channel->connect_timeout;

    switch (status) {
    case CONN_BUSY:
        return channel->failing_since + channel->connect_timeout;
    case CONN_CONGESTED:
        return channel->first_connect_at + RTE_MAX(channel->connect_timeout, endpoint->timeout);
    case CONN_NO_HUB: /* the hub may be restarting, or moving to another process */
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

/* Frees what the failed attempt held. Then schedules a retry, or ends the channel. */
static void connect_failed(struct endpoint *endpoint, struct channel *channel,
                           enum conn_status status)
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
        channel->retry_gap = RTE_MIN(2 * channel->retry_gap, LONGEST_RETRY_GAP);
        if (status == CONN_CONGESTED) /* our other connects would fail too */
            endpoint->congested_until = channel->connect_at;
    }
    endpoint_wake_by(endpoint, channel->connect_at);
}

/* Creates and maps the channel's memory. Returns the memfd, or a negative errno. */
static int create_channel_memory(struct channel *channel)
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
 * When two windows connect to each other at once, both requests hold descriptors until one gives
 * way. So a window with many requests pending delays the next, or a large job would run out of
 * descriptors. Requests older than a second are not counted, so that a stopped peer does not delay
 * the connections to all the others.
 */
static bool has_too_many_connects(const struct endpoint *endpoint)
{
    const uint64_t now = now_ns();
    const struct channel *channel;
    struct rlimit limit;
    unsigned pending = 0;

    LIST_FOREACH (channel, &endpoint->channels, entry)
        pending += channel->state == CHANNEL_REQUEST_SENT && now - channel->connect_at < SECOND;
    return pending >= CONNECTS_ALWAYS_ALLOWED && !endpoint_is_hub(endpoint) &&
           getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           pending >= limit.rlim_cur / DESCRIPTORS_PER_CONNECT;
}

/* Connects a socket to the window's slot, or to the hub's if the window is on another host. */
static enum conn_status connect_socket(struct endpoint *endpoint, struct channel *channel)
{
    const uint64_t to = channel->conn.to;

    if (is_remote(endpoint, channel) && !endpoint->hub.count)
        return CONN_NO_ROUTE;
    if (now_ns() < endpoint->congested_until || has_too_many_connects(endpoint))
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

/* Creates the memory and sends the request. A loopback needs no socket, and opens at once. */
static enum conn_status send_connect_request(struct endpoint *endpoint, struct channel *channel)
{
    const bool loopback = address_matches(channel->conn.to, channel->conn.from);
    enum conn_status status = loopback ? CONN_OK : connect_socket(endpoint, channel);

    if (status)
        return status;
    int memory = create_channel_memory(channel);

    if (memory < 0)
        return CONN_NO_ROOM;
    if (!loopback)
        status = pass_descriptors(endpoint, channel->socket, hello_for(endpoint, channel), memory);
    close(memory);
    channel->state = CHANNEL_REQUEST_SENT;
    if (loopback) {
        channel->conn.to = channel->conn.from;
        open_channel(endpoint, channel, 0, 0);
    } else if (!status) {
        channel->connect_at = now_ns();
        endpoint_await_reply(endpoint, channel);
    }
    return status;
}

void handshake_connect(struct endpoint *endpoint, struct channel *channel)
{
    enum conn_status status = send_connect_request(endpoint, channel);

    if (status)
        connect_failed(endpoint, channel, status);
}

int endpoint_connect(struct endpoint *endpoint, struct channel *channel, uint64_t give_up_at)
{
    if (!register_channel(endpoint, channel))
        return fail(ENOSPC, "a window can have at most %d peers", POLLER_CHANNELS);
    const uint64_t now = now_ns();

    channel->first_connect_at = endpoint_now(endpoint);
    channel->connect_timeout = give_up_at > now ? RTE_MIN(give_up_at - now, NEVER / 2) : 0;
    handshake_connect(endpoint, channel);
    return 0;
}

/*
 * Reads the next hello from the accepting side, and returns as hello_receive() does. If that hello
 * is the one with the doorbell, this maps it and returns -EAGAIN, since the reply is yet to come.
 */
static int read_reply(struct channel *channel, struct hello *reply)
{
    struct passed_fds fds;
    int error = hello_receive(channel->socket, reply, &fds);

    if (!error && !reply->status && !channel->far_doorbell.base) {
        error = map_doorbell(channel, fds.first);
        error = error ? error : -EAGAIN;
    }
    passed_fds_close(&fds);
    return error;
}

void handshake_receive_reply(struct endpoint *endpoint, struct channel *channel)
{
    struct hello reply;
    const int error = read_reply(channel, &reply);

    if (error == -EAGAIN)
        return;
    enum conn_status status = error ? socket_status(endpoint, channel, error) : reply.status;

    /* A discovery request may only be referred or refused, as its channel can carry no data. */
    if (!status && (!address_matches(channel->conn.to, reply.conn.from) ||
                    channel->conn.job == JOB_ID_DISCOVERY))
        status = CONN_MISMATCH;
    if (status == CONN_REFERRED)
        channel->conn.to = reply.conn.from;
    if (status) {
        connect_failed(endpoint, channel, status);
        return;
    }
    note_peer_hello(channel, &reply);
    open_channel(endpoint, channel, 0, 1);
}

/* The accepting side. */

bool handshake_keep_spare(struct endpoint *endpoint)
{
    if (endpoint->spare < 0)
        endpoint->spare = PRIVATE(eventfd(0, EFD_CLOEXEC));
    return endpoint->spare >= 0;
}

/* Returns the next waiting connection's socket, or a negative errno. */
static int accept_socket(const struct endpoint *endpoint)
{
    const int socket =
        PRIVATE(accept4(endpoint->slot.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    return socket < 0 ? -errno : socket;
}

/*
 * For when descriptors have run out: closes the spare one, so that each waiting connection can be
 * accepted and refused. Another thread may take the freed descriptor first. The connections then
 * stay in the listen queue, and the timer tries again.
 */
static void refuse_all_waiting(struct endpoint *endpoint)
{
    int socket;

    close_private(&endpoint->spare);
    while ((socket = accept_socket(endpoint)) >= 0) {
        send_refusal(socket, CONN_NO_ROOM, 0);
        close_private(&socket);
    }
    if (!handshake_keep_spare(endpoint) || socket != -EAGAIN)
        endpoint_wake_by(endpoint, now_ns() + LONGEST_RETRY_GAP);
}

void handshake_accept(struct endpoint *endpoint)
{
    handshake_keep_spare(endpoint);
    for (;;) {
        int socket = accept_socket(endpoint);

        if (socket < 0) {
            if (socket != -EAGAIN)
                refuse_all_waiting(endpoint);
            return;
        }
        struct channel *incoming = malloc(sizeof *incoming);

        if (!incoming || !endpoint_watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, incoming)) {
            send_refusal(socket, CONN_NO_ROOM, 0);
            close_private(&socket);
            free(incoming);
            continue;
        }
        channel_init(incoming, &(struct connect_request){0});
        incoming->state = CHANNEL_ACCEPTED;
        incoming->socket = socket;
        LIST_INSERT_HEAD(&endpoint->accepted, incoming, entry);
        /* Read the request at once, so that a long listen queue needs few descriptors. */
        handshake_receive_request(endpoint, incoming);
    }
}

/*
 * Moves the socket and memory of the temporary channel to the owner's channel. If that channel was
 * itself connecting, its own request is abandoned.
 */
static void adopt_connection(struct endpoint *endpoint, struct channel *channel,
                             struct channel *incoming)
{
    endpoint_close_socket(endpoint, channel, CONN_OK);
    channel_unmap(channel);
    memory_unmap(&channel->far_doorbell);
    incoming->conn.from = channel->conn.from;
    channel->conn = incoming->conn;
    channel->socket = incoming->socket;
    channel->memory = incoming->memory;
    channel->file = incoming->file;
    channel->relayed = incoming->relayed;
    channel->far_bell = incoming->far_bell;
    channel->far_doorbell = incoming->far_doorbell;
    channel->state = CHANNEL_REQUEST_RECEIVED;
    endpoint_watch(endpoint, EPOLL_CTL_MOD, channel->socket, EPOLLIN, channel);
    incoming->socket = incoming->file = -1;
    incoming->memory.base = incoming->far_doorbell.base = NULL;
}

/*
 * Reads and checks a connect request, and maps the memory and the doorbell that come with it.
 * Returns 0 or a negative errno: -ENOMSG if the hello is an inquiry instead.
 */
static int read_connect_request(struct channel *incoming, struct hello *hello)
{
    struct passed_fds fds;
    int error = hello_receive(incoming->socket, hello, &fds);

    if (!error && hello->bell == INQUIRY_BELL)
        error = -ENOMSG;
    if (!error && !connect_request_is_valid(&hello->conn))
        error = -EPROTO;
    if (!error) {
        incoming->conn = hello->conn;
        error = memory_map(&incoming->memory, fds.second, channel_footprint(&hello->conn));
    }
    if (!error)
        error = channel_keep_file(incoming, fds.second);
    if (!error)
        error = map_doorbell(incoming, fds.first);
    if (!error)
        note_peer_hello(incoming, hello);
    passed_fds_close(&fds);
    return error;
}

void handshake_receive_request(struct endpoint *endpoint, struct channel *incoming)
{
    struct channel *channel = NULL;
    struct hello hello;
    int error = read_connect_request(incoming, &hello);
    enum conn_status status = status_for_errno(error);

    if (error == -EAGAIN)
        return;
    endpoint->counters->malformed += error == -EPROTO;
    if (!status && !poller_add(&endpoint->poller, incoming))
        status = CONN_NO_ROOM;
    poller_remove(&endpoint->poller, incoming); /* that only made sure of a free bell */
    if (!status)
        status = pass_descriptors(endpoint, incoming->socket, (struct hello){0}, -1);
    if (!status)
        status = endpoint->ops->connect_requested(endpoint->owner, &hello.conn, &channel);
    if (error == -ENOMSG && endpoint->ops->inquired) {
        inquiry_reply(endpoint, incoming->socket, hello.conn.to);
    } else if (status) {
        send_refusal(incoming->socket, status, 0);
    } else {
        register_channel(endpoint, channel);
        adopt_connection(endpoint, channel, incoming);
        if (!endpoint_is_hub(endpoint))
            endpoint_reply(endpoint, channel, CONN_OK);
    }
    endpoint_drop(endpoint, incoming, CONN_OK);
    free(incoming);
}

void endpoint_reply(struct endpoint *endpoint, struct channel *channel, enum conn_status status)
{
    if (status) {
        send_refusal(channel->socket, status, channel->conn.from);
        return;
    }
    /* If this fails, both ends see the socket close, and the channel ends in the usual way. */
    if (hello_send(channel->socket, hello_for(endpoint, channel), (struct passed_fds){-1, -1}))
        shutdown(channel->socket, SHUT_RDWR);
    open_channel(endpoint, channel, 1, 0);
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
        return CONN_BUSY; /* we still have a channel to an earlier window with that number */

    /* When two connect requests cross, the one from the lower address wins. */
    bool ours_wins = address_number(endpoint->address) < address_number(request->from);

    return existing->state == CHANNEL_RETRY_WAIT ||
                   (existing->state == CHANNEL_REQUEST_SENT && !ours_wins)
               ? CONN_OK
               : CONN_BUSY;
}
