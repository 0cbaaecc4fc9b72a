#include "channel/endpoint.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/baton.h"
#include "base/error.h"
#include "base/process.h"
#include "channel/greeting.h"

#define FIRST_DIAL_GAP MILLISECOND
#define LONGEST_DIAL_GAP (64 * MILLISECOND)

enum {
    EVENTS_PER_SERVICE = 256
};

static bool is_hub(const struct endpoint *endpoint)
{
    return endpoint->seat.number >= FOLDER_HUB;
}

static bool watch(struct endpoint *endpoint, int operation, int descriptor, uint32_t how, void *tag)
{
    struct epoll_event event = {.events = how, .data.ptr = tag};

    return epoll_ctl(endpoint->events, operation, descriptor, &event) == 0;
}

static void wake_by(struct endpoint *endpoint, uint64_t deadline)
{
    struct itimerspec timer;

    timerfd_gettime(endpoint->timer, &timer);
    uint64_t left = timer.it_value.tv_sec * SECOND + timer.it_value.tv_nsec;

    if (left && now_ns() + left < deadline)
        return;
    timer.it_value = (struct timespec){deadline / SECOND, deadline % SECOND};
    timerfd_settime(endpoint->timer, TFD_TIMER_ABSTIME, &timer, NULL);
}

/* A channel's life. */

static void close_socket(struct endpoint *endpoint, struct channel *channel, enum verdict parting)
{
    if (channel->near && parting)
        atomic_store(&channel->near->parting, parting);
    if (channel->socket >= 0)
        watch(endpoint, EPOLL_CTL_DEL, channel->socket, 0, NULL);
    close_private(&channel->socket);
}

static void finish(struct endpoint *endpoint, struct channel *channel, enum verdict verdict)
{
    /* A hub keeps the socket until it has delivered the rest: the window may be waiting on it. */
    if (is_hub(endpoint))
        watch(endpoint, EPOLL_CTL_DEL, channel->socket, 0, NULL);
    else
        close_socket(endpoint, channel, verdict);
    channel->state = CHANNEL_ENDED;
    channel->verdict = verdict;
    poller_heat(&endpoint->poller, channel);
    endpoint->ops->ended(endpoint->owner, channel);
}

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
        .bell = channel->bell, .relayed = is_hub(endpoint), .call = channel->call};

    return greeting_send(channel->socket, greeting,
                         (struct enclosures){endpoint->poller.descriptor, memory});
}

static void refuse(int socket, enum verdict verdict)
{
    greeting_send(socket, (struct greeting){.verdict = verdict}, (struct enclosures){-1, -1});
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

    memory_unmap(&channel->memory);
    if (!retry || now_ns() >= channel->give_up_at) {
        finish(endpoint, channel, verdict);
        return;
    }
    close_socket(endpoint, channel, VERDICT_NONE);
    channel->state = CHANNEL_DIALING;
    channel->dial_at = now_ns() + channel->dial_gap;
    channel->dial_gap = RTE_MIN(2 * channel->dial_gap, LONGEST_DIAL_GAP);
    wake_by(endpoint, channel->dial_at);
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
        if (!watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, channel))
            return VERDICT_NO_ROOM;
    }
    int memory = memory_create(&channel->memory, "shfi-channel", channel_footprint(&channel->call));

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

static void dial(struct endpoint *endpoint, struct channel *channel)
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
    dial(endpoint, channel);
    return 0;
}

static void hear_answer(struct endpoint *endpoint, struct channel *channel)
{
    struct enclosures enclosures;
    struct greeting answer;
    int error = greeting_receive(channel->socket, &answer, &enclosures);

    if (!error && !answer.verdict)
        error = address_matches(channel->call.to, answer.call.from)
                    ? learn(channel, &answer, enclosures.doorbell)
                    : -EPROTO;
    enclosures_close(&enclosures);
    if (error == -EAGAIN)
        return;
    if (error || answer.verdict)
        call_failed(endpoint, channel, error ? verdict_for(error) : answer.verdict);
    else
        begin(endpoint, channel, 0, 1);
}

/* Answering. */

static void accept_callers(struct endpoint *endpoint)
{
    for (;;) {
        int socket =
            PRIVATE(accept4(endpoint->seat.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

        if (socket < 0) {
            if (errno != EAGAIN) /* short of descriptors: the caller stays in the queue */
                wake_by(endpoint, now_ns() + LONGEST_DIAL_GAP);
            return;
        }
        struct channel *caller = malloc(sizeof *caller);

        if (!caller || !watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, caller)) {
            refuse(socket, VERDICT_NO_ROOM);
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
    close_socket(endpoint, channel, VERDICT_NONE);
    memory_unmap(&channel->memory);
    caller->call.from = channel->call.from;
    channel->call = caller->call;
    channel->socket = caller->socket;
    channel->memory = caller->memory;
    channel->relayed = caller->relayed;
    channel->far_bell = caller->far_bell;
    channel->far_doorbell = caller->far_doorbell;
    channel->state = CHANNEL_ANSWERING;
    watch(endpoint, EPOLL_CTL_MOD, channel->socket, EPOLLIN, channel);
    caller->socket = -1;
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
        error = memory_map(&caller->memory, enclosures.memory, channel_footprint(&hello->call));
    }
    if (!error)
        error = learn(caller, hello, enclosures.doorbell);
    enclosures_close(&enclosures);
    return error;
}

static void hear_call(struct endpoint *endpoint, struct channel *caller)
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
        refuse(caller->socket, verdict);
    } else {
        enlist(endpoint, channel);
        take_over(endpoint, channel, caller);
        if (!is_hub(endpoint))
            endpoint_answer(endpoint, channel, VERDICT_NONE);
    }
    endpoint_drop(endpoint, caller, VERDICT_NONE);
    free(caller);
}

void endpoint_answer(struct endpoint *endpoint, struct channel *channel, enum verdict verdict)
{
    if (verdict) {
        refuse(channel->socket, verdict);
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

struct channel *endpoint_find(const struct endpoint *endpoint, uint64_t address)
{
    struct channel *channel;

    LIST_FOREACH (channel, &endpoint->channels, entry) {
        if (channel->state < CHANNEL_CLOSING &&
            address_number(channel->call.to) == address_number(address))
            break;
    }
    return channel;
}

/* Ending. */

static void hear_peer(struct endpoint *endpoint, struct channel *channel)
{
    char wake;
    ssize_t length = recv(channel->socket, &wake, 1, MSG_DONTWAIT);

    if (length > 0 || (length < 0 && errno == EAGAIN))
        return;
    enum verdict parting = channel->far ? atomic_load(&channel->far->parting) : VERDICT_NONE;

    finish(endpoint, channel,
           parting && verdict_name(parting) ? parting
           : channel->relayed               ? VERDICT_UNREACHABLE
                                            : VERDICT_DIED);
}

void endpoint_hang_up(struct endpoint *endpoint, struct channel *channel, enum verdict verdict)
{
    if (channel->state >= CHANNEL_CLOSING)
        return;
    if (channel->state != CHANNEL_OPEN || !channel->relayed || verdict != VERDICT_LEFT) {
        finish(endpoint, channel, verdict);
        return;
    }
    atomic_store(&channel->near->parting, verdict);
    shutdown(channel->socket, SHUT_WR);
    channel->state = CHANNEL_CLOSING;
}

void endpoint_drop(struct endpoint *endpoint, struct channel *channel, enum verdict verdict)
{
    if (channel->state == CHANNEL_NEW)
        return;
    if (channel->socket >= 0)
        close_socket(endpoint, channel, verdict);
    memory_unmap(&channel->memory);
    memory_unmap(&channel->far_doorbell);
    poller_remove(&endpoint->poller, channel);
    LIST_REMOVE(channel, entry);
    channel->state = CHANNEL_NEW;
}

/* The endpoint itself. */

static void dial_again(struct endpoint *endpoint)
{
    uint64_t expirations;

    if (read(endpoint->timer, &expirations, sizeof expirations) < 0)
        return;
    if (endpoint->seat.listener >= 0)
        accept_callers(endpoint);
    for (struct channel *channel = LIST_FIRST(&endpoint->channels), *next; channel;
         channel = next) {
        next = LIST_NEXT(channel, entry);
        if (channel->state != CHANNEL_DIALING)
            continue;
        if (channel->dial_at <= now_ns())
            dial(endpoint, channel);
        else
            wake_by(endpoint, channel->dial_at);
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

        if (event.data.ptr == &endpoint->seat)
            accept_callers(endpoint);
        else if (event.data.ptr == &endpoint->timer)
            dial_again(endpoint);
        else if (channel->state == CHANNEL_ACCEPTED)
            hear_call(endpoint, channel);
        else if (channel->state == CHANNEL_CALLING)
            hear_answer(endpoint, channel);
        else
            hear_peer(endpoint, channel);
    }
    poller_wake(&endpoint->poller);
}

/* From the top down, since people choose low numbers for their ports. */
static int claim_any(struct endpoint *endpoint, unsigned first)
{
    for (int number = WINDOWS_PER_ISR - 1; number >= 0; number--) {
        int error = folder_claim(endpoint->folder, first + number, &endpoint->seat);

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
    if (endpoint->timer < 0 ||
        !watch(endpoint, EPOLL_CTL_ADD, endpoint->timer, EPOLLIN, &endpoint->timer) ||
        !watch(endpoint, EPOLL_CTL_ADD, endpoint->seat.listener, EPOLLIN | EPOLLET,
               &endpoint->seat))
        return fail_errno("cannot watch the window's socket");
    return 0;
}

int endpoint_open(struct endpoint *endpoint, int number)
{
    endpoint->events = endpoint->timer = endpoint->seat.lock = endpoint->seat.listener = -1;
    int error = fences_enable();

    if (!error)
        error = number < 0 ? claim_any(endpoint, number == ENDPOINT_ANY_HUB ? FOLDER_HUB : 0)
                           : folder_claim(endpoint->folder, number, &endpoint->seat);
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
                        address_of(endpoint->folder->isr, endpoint->seat.number % WINDOWS_PER_ISR);
    return 0;
}

void endpoint_vacate(struct endpoint *endpoint)
{
    for (struct channel *caller = LIST_FIRST(&endpoint->callers), *next; caller; caller = next) {
        next = LIST_NEXT(caller, entry);
        endpoint_drop(endpoint, caller, VERDICT_NONE);
        free(caller);
    }
    folder_vacate(endpoint->folder, &endpoint->seat);
}

void endpoint_close(struct endpoint *endpoint)
{
    endpoint_vacate(endpoint);
    close_private(&endpoint->timer);
    close_private(&endpoint->events);
    poller_close(&endpoint->poller);
}
