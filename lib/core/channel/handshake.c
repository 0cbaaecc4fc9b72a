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
    channel->state = CHANNEL_DIALING;
    channel->dial_gap = FIRST_DIAL_GAP;
    return true;
}

static struct greeting greeting_for(const struct endpoint *endpoint, const struct channel *channel)
{
    return (struct greeting){
        .bell = channel->bell, .relayed = endpoint_is_hub(endpoint), .call = channel->call};
}

/* The socket is closed next, so if this fails the caller is not left waiting. */
static void refuse(int socket, enum verdict verdict, uint64_t from)
{
    (void)greeting_send(socket, (struct greeting){.verdict = verdict, .call.from = from},
                        (struct enclosures){-1, -1});
}

/* Sends a greeting with our doorbell, and with `memory` unless that is -1. */
static enum verdict pass_descriptors(const struct endpoint *endpoint, int socket,
                                     struct greeting greeting, int memory)
{
    const int error =
        greeting_send(socket, greeting, (struct enclosures){endpoint->poller.descriptor, memory});

    return !error ? VERDICT_NONE : error == -EAGAIN ? VERDICT_CONGESTED : VERDICT_BUSY;
}

static enum verdict verdict_for(int error)
{
    if (error == -EPROTO)
        return VERDICT_MISMATCH;
    if (error == -EACCES)
        return VERDICT_FORBIDDEN;
    if (error == -EAGAIN)
        return VERDICT_BUSY;
    if (error == -ENOENT || error == -ECONNREFUSED || error == -EPIPE)
        return VERDICT_ABSENT;
    return error ? VERDICT_NO_ROOM : VERDICT_NONE;
}

static void learn(struct channel *channel, const struct greeting *greeting)
{
    channel->call.to = greeting->call.from;
    channel->relayed = greeting->relayed;
    channel->far_bell = greeting->bell % POLLER_CHANNELS;
}

static int map_doorbell(struct channel *channel, int descriptor)
{
    return memory_map(&channel->far_doorbell, descriptor, sizeof(struct doorbell));
}

/* Calling. */

static bool is_remote(const struct endpoint *endpoint, const struct channel *channel)
{
    return address_isr(channel->call.to) != endpoint->folder->isr;
}

/* For a failure of the channel's own socket, which leads to the hub if the window is remote. */
static enum verdict socket_verdict(const struct endpoint *endpoint, const struct channel *channel,
                                   int error)
{
    const enum verdict verdict = verdict_for(error);

    return verdict == VERDICT_ABSENT && is_remote(endpoint, channel) ? VERDICT_NO_HUB : verdict;
}

/*
 * Until when a call that failed so is made again, by the endpoint's clock. A busy window or a
 * missing hub gets its time from the first such failure, however long the call had waited before.
 */
static uint64_t retry_until(const struct endpoint *endpoint, const struct channel *channel,
                            enum verdict verdict)
{
    const uint64_t open_by =
        address_is_exact(channel->call.to) ? 0 : channel->called_at + channel->patience;

    switch (verdict) {
    case VERDICT_BUSY:
        return channel->failing_since + channel->patience;
    case VERDICT_CONGESTED:
        return channel->called_at + RTE_MAX(channel->patience, endpoint->timeout);
    case VERDICT_NO_HUB: /* it may be restarting, or another process may be taking it over */
        return open_by ? open_by
                       : channel->failing_since + RTE_MIN(channel->patience, endpoint->hub.timeout);
    case VERDICT_ABSENT:
    case VERDICT_UNREACHABLE:
        return open_by;
    default:
        return 0;
    }
}

static void call_failed(struct endpoint *endpoint, struct channel *channel, enum verdict verdict)
{
    const uint64_t now = now_ns();

    channel_unmap(channel);
    memory_unmap(&channel->far_doorbell);
    if (verdict != channel->last_failure)
        channel->failing_since = endpoint_now(endpoint);
    channel->last_failure = verdict;
    if (endpoint_now(endpoint) >= retry_until(endpoint, channel, verdict)) {
        endpoint_finish(endpoint, channel, verdict);
        return;
    }
    endpoint_close_socket(endpoint, channel, VERDICT_NONE);
    channel->state = CHANNEL_DIALING;
    if (now < endpoint->congested_until) {
        channel->dial_at = endpoint->congested_until;
    } else {
        channel->dial_at = now + channel->dial_gap;
        channel->dial_gap = RTE_MIN(2 * channel->dial_gap, LONGEST_DIAL_GAP);
        if (verdict == VERDICT_CONGESTED) /* our other calls would fare no better */
            endpoint->congested_until = channel->dial_at;
    }
    endpoint_wake_by(endpoint, channel->dial_at);
}

/* Returns its descriptor. */
static int make_memory(struct channel *channel)
{
    const struct call *call = &channel->call;
    int memory =
        memory_create_sparse(&channel->memory, "shfi-channel", channel_footprint(call),
                             call->has_lanes ? lanes_footprint(call) : channel_footprint(call));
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
        calls += channel->state == CHANNEL_CALLING && now - channel->dial_at < SECOND;
    return calls >= FEW_CALLS && !endpoint_is_hub(endpoint) &&
           getrlimit(RLIMIT_NOFILE, &limit) == 0 && calls >= limit.rlim_cur / DESCRIPTORS_PER_CALL;
}

static enum verdict connect_socket(struct endpoint *endpoint, struct channel *channel)
{
    const uint64_t to = channel->call.to;

    if (is_remote(endpoint, channel) && !endpoint->hub.count)
        return VERDICT_NO_ROUTE;
    if (now_ns() < endpoint->congested_until || has_too_many_calls(endpoint))
        return VERDICT_CONGESTED;
    const int socket = folder_dial(endpoint->folder,
                                   is_remote(endpoint, channel)
                                       ? endpoint->hub.first + address_isr(to) % endpoint->hub.count
                                       : address_window(to));

    if (socket < 0)
        return socket_verdict(endpoint, channel, socket);
    channel->socket = socket;
    return endpoint_watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, channel) ? VERDICT_NONE
                                                                             : VERDICT_NO_ROOM;
}

static enum verdict place_call(struct endpoint *endpoint, struct channel *channel)
{
    const bool loopback = address_matches(channel->call.to, channel->call.from);
    enum verdict verdict = loopback ? VERDICT_NONE : connect_socket(endpoint, channel);

    if (verdict)
        return verdict;
    int memory = make_memory(channel);

    if (memory < 0)
        return VERDICT_NO_ROOM;
    if (!loopback)
        verdict =
            pass_descriptors(endpoint, channel->socket, greeting_for(endpoint, channel), memory);
    close(memory);
    channel->state = CHANNEL_CALLING;
    if (loopback) {
        channel->call.to = channel->call.from;
        begin(endpoint, channel, 0, 0);
    } else if (!verdict) {
        channel->dial_at = now_ns();
        endpoint_await_answer(endpoint, channel);
    }
    return verdict;
}

void handshake_dial(struct endpoint *endpoint, struct channel *channel)
{
    enum verdict verdict = place_call(endpoint, channel);

    if (verdict)
        call_failed(endpoint, channel, verdict);
}

int endpoint_call(struct endpoint *endpoint, struct channel *channel, uint64_t give_up_at)
{
    if (!enlist(endpoint, channel))
        return fail(ENOSPC, "a window can have at most %d peers", POLLER_CHANNELS);
    const uint64_t now = now_ns();

    channel->called_at = endpoint_now(endpoint);
    channel->patience = give_up_at > now ? RTE_MIN(give_up_at - now, NEVER / 2) : 0;
    handshake_dial(endpoint, channel);
    return 0;
}

/* Returns as greeting_receive() does, and -EAGAIN too after taking the doorbell. */
static int read_answer(struct channel *channel, struct greeting *answer)
{
    struct enclosures enclosures;
    int error = greeting_receive(channel->socket, answer, &enclosures);

    if (!error && !answer->verdict && !channel->far_doorbell.base) {
        error = map_doorbell(channel, enclosures.first);
        error = error ? error : -EAGAIN;
    }
    enclosures_close(&enclosures);
    return error;
}

void handshake_hear_answer(struct endpoint *endpoint, struct channel *channel)
{
    struct greeting answer;
    const int error = read_answer(channel, &answer);

    if (error == -EAGAIN)
        return;
    enum verdict verdict = error ? socket_verdict(endpoint, channel, error) : answer.verdict;

    /* A roll call may only be referred or refused: its channel has nothing behind it. */
    if (!verdict && (!address_matches(channel->call.to, answer.call.from) ||
                     channel->call.job == JOB_ID_ROLL_CALL))
        verdict = VERDICT_MISMATCH;
    if (verdict == VERDICT_REFERRED)
        channel->call.to = answer.call.from;
    if (verdict) {
        call_failed(endpoint, channel, verdict);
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
        PRIVATE(accept4(endpoint->seat.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    return socket < 0 ? -errno : socket;
}

/* Another thread may take the spare's place first, and then the callers stay in the queue. */
static void refuse_all(struct endpoint *endpoint)
{
    int socket;

    close_private(&endpoint->spare);
    while ((socket = next_caller(endpoint)) >= 0) {
        refuse(socket, VERDICT_NO_ROOM, 0);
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
            refuse(socket, VERDICT_NO_ROOM, 0);
            close_private(&socket);
            free(caller);
            continue;
        }
        channel_init(caller, &(struct call){0});
        caller->state = CHANNEL_ACCEPTED;
        caller->socket = socket;
        LIST_INSERT_HEAD(&endpoint->callers, caller, entry);
        handshake_hear_call(endpoint,
                            caller); /* at once, so that a long queue takes few descriptors */
    }
}

/* Moves an accepted socket and its memory to the owner's channel, whose own call is abandoned. */
static void take_over(struct endpoint *endpoint, struct channel *channel, struct channel *caller)
{
    endpoint_close_socket(endpoint, channel, VERDICT_NONE);
    channel_unmap(channel);
    memory_unmap(&channel->far_doorbell);
    caller->call.from = channel->call.from;
    channel->call = caller->call;
    channel->socket = caller->socket;
    channel->memory = caller->memory;
    channel->file = caller->file;
    channel->relayed = caller->relayed;
    channel->far_bell = caller->far_bell;
    channel->far_doorbell = caller->far_doorbell;
    channel->state = CHANNEL_ANSWERING;
    endpoint_watch(endpoint, EPOLL_CTL_MOD, channel->socket, EPOLLIN, channel);
    caller->socket = caller->file = -1;
    caller->memory.base = caller->far_doorbell.base = NULL;
}

static int read_call(struct channel *caller, struct greeting *hello)
{
    struct enclosures enclosures;
    int error = greeting_receive(caller->socket, hello, &enclosures);

    if (!error && hello->bell == INQUIRY_BELL)
        error = -ENOMSG;
    if (!error && !call_is_sound(&hello->call))
        error = -EPROTO;
    if (!error) {
        caller->call = hello->call;
        error = memory_map(&caller->memory, enclosures.second, channel_footprint(&hello->call));
    }
    if (!error)
        error = channel_keep_file(caller, enclosures.second);
    if (!error)
        error = map_doorbell(caller, enclosures.first);
    if (!error)
        learn(caller, hello);
    enclosures_close(&enclosures);
    return error;
}

void handshake_hear_call(struct endpoint *endpoint, struct channel *caller)
{
    struct channel *channel = NULL;
    struct greeting hello;
    int error = read_call(caller, &hello);
    enum verdict verdict = verdict_for(error);

    if (error == -EAGAIN)
        return;
    endpoint->counters->malformed += error == -EPROTO;
    if (!verdict && !poller_add(&endpoint->poller, caller))
        verdict = VERDICT_NO_ROOM;
    poller_remove(&endpoint->poller, caller); /* that only made sure of a free bell */
    if (!verdict)
        verdict = pass_descriptors(endpoint, caller->socket, (struct greeting){0}, -1);
    if (!verdict)
        verdict = endpoint->ops->called(endpoint->owner, &hello.call, &channel);
    if (error == -ENOMSG && endpoint->ops->inquired) {
        inquiry_answer(endpoint, caller->socket, hello.call.to);
    } else if (verdict) {
        refuse(caller->socket, verdict, 0);
    } else {
        enlist(endpoint, channel);
        take_over(endpoint, channel, caller);
        if (!endpoint_is_hub(endpoint))
            endpoint_answer(endpoint, channel, VERDICT_NONE);
    }
    endpoint_drop(endpoint, caller, VERDICT_NONE);
    free(caller);
}

void endpoint_answer(struct endpoint *endpoint, struct channel *channel, enum verdict verdict)
{
    if (verdict) {
        refuse(channel->socket, verdict, channel->call.from);
        return;
    }
    /* If this fails, both ends see the socket close, and the channel ends in the usual way. */
    if (greeting_send(channel->socket, greeting_for(endpoint, channel),
                      (struct enclosures){-1, -1}))
        shutdown(channel->socket, SHUT_RDWR);
    begin(endpoint, channel, 1, 0);
}

enum verdict endpoint_judge(struct endpoint *endpoint, uint32_t job, const struct call *call,
                            const struct channel *existing)
{
    if (!address_matches(call->to, endpoint->address))
        return VERDICT_STALE;
    if (call->job != job) {
        endpoint->counters->wrong_job++;
        return VERDICT_WRONG_JOB;
    }
    if (!existing)
        return VERDICT_NONE;
    if (!address_matches(existing->call.to, call->from))
        return VERDICT_BUSY; /* we have yet to see its forerunner end */

    /* When two calls cross, the one from the lower number stands. */
    bool ours_stands = address_number(endpoint->address) < address_number(call->from);

    return existing->state == CHANNEL_DIALING ||
                   (existing->state == CHANNEL_CALLING && !ours_stands)
               ? VERDICT_NONE
               : VERDICT_BUSY;
}
