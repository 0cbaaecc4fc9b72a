/* Opening a channel: making a call, and answering one. */
#include "channel/handshake.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "channel/lane.h"

#define FIRST_DIAL_GAP MILLISECOND
#define LONGEST_DIAL_GAP (64 * MILLISECOND)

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

static bool greet(struct endpoint *endpoint, struct channel *channel, int memory)
{
    struct greeting greeting = {
        .bell = channel->bell, .relayed = endpoint_is_hub(endpoint), .call = channel->call};

    return greeting_send(channel->socket, greeting,
                         (struct enclosures){endpoint->poller.descriptor, memory});
}

static void refuse(int socket, enum verdict verdict, uint64_t from)
{
    greeting_send(socket, (struct greeting){.verdict = verdict, .call.from = from},
                  (struct enclosures){-1, -1});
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

static int learn(struct channel *channel, const struct greeting *greeting, int doorbell)
{
    channel->call.to = greeting->call.from;
    channel->relayed = greeting->relayed;
    channel->far_bell = greeting->bell % POLLER_CHANNELS;
    return memory_map(&channel->far_doorbell, doorbell, sizeof(struct doorbell));
}

/* Calling. */

static void call_failed(struct endpoint *endpoint, struct channel *channel, enum verdict verdict)
{
    bool may_come = verdict == VERDICT_ABSENT || verdict == VERDICT_UNREACHABLE;
    bool retry = verdict == VERDICT_BUSY || (may_come && !address_is_exact(channel->call.to));

    channel_unmap(channel);
    if (!retry || now_ns() >= channel->give_up_at) {
        endpoint_finish(endpoint, channel, verdict);
        return;
    }
    endpoint_close_socket(endpoint, channel, VERDICT_NONE);
    channel->state = CHANNEL_DIALING;
    channel->dial_at = now_ns() + channel->dial_gap;
    channel->dial_gap = RTE_MIN(2 * channel->dial_gap, LONGEST_DIAL_GAP);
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

static enum verdict place_call(struct endpoint *endpoint, struct channel *channel)
{
    uint64_t to = channel->call.to;
    bool local = address_isr(to) == endpoint->folder->isr;
    bool loopback = address_matches(to, channel->call.from);

    if (!local && !endpoint->hub.count)
        return VERDICT_NO_ROUTE;
    if (!loopback) {
        int socket = folder_dial(
            endpoint->folder, local ? address_window(to)
                                    : endpoint->hub.first + address_isr(to) % endpoint->hub.count);

        if (socket < 0)
            return !local && verdict_for(socket) == VERDICT_ABSENT ? VERDICT_UNREACHABLE
                                                                   : verdict_for(socket);
        channel->socket = socket;
        if (!endpoint_watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, channel))
            return VERDICT_NO_ROOM;
    }
    int memory = make_memory(channel);

    if (memory < 0)
        return VERDICT_NO_ROOM;
    bool sent = loopback || greet(endpoint, channel, memory);

    close(memory);
    channel->state = CHANNEL_CALLING;
    if (loopback) {
        channel->call.to = channel->call.from;
        begin(endpoint, channel, 0, 0);
    }
    return sent ? VERDICT_NONE : VERDICT_BUSY;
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
    channel->give_up_at = give_up_at;
    handshake_dial(endpoint, channel);
    return 0;
}

/* A roll call may only be referred or refused: its channel has nothing behind it. */
void handshake_hear_answer(struct endpoint *endpoint, struct channel *channel)
{
    struct enclosures enclosures;
    struct greeting answer;
    int error = greeting_receive(channel->socket, &answer, &enclosures);

    if (!error && !answer.verdict)
        error = address_matches(channel->call.to, answer.call.from) &&
                        channel->call.job != JOB_ID_ROLL_CALL
                    ? learn(channel, &answer, enclosures.first)
                    : -EPROTO;
    enclosures_close(&enclosures);
    if (error == -EAGAIN)
        return;
    if (!error && answer.verdict == VERDICT_REFERRED)
        channel->call.to = answer.call.from;
    if (error || answer.verdict)
        call_failed(endpoint, channel, error ? verdict_for(error) : answer.verdict);
    else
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
    }
}

/* Moves an accepted socket and its memory to the owner's channel, whose own call is abandoned. */
static void take_over(struct endpoint *endpoint, struct channel *channel, struct channel *caller)
{
    endpoint_close_socket(endpoint, channel, VERDICT_NONE);
    channel_unmap(channel);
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
        error = learn(caller, hello, enclosures.first);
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
    greet(endpoint, channel, -1); /* if the caller has gone, its socket will say so */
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
