/*
 * A seat in the fabric's folder and the channels that lead from it: calling, answering, and seeing
 * the other side close. Windows, NICs and hubs are each built on one. It never blocks and has no
 * lock; its owner sees to it that one thread at a time is inside.
 */
#pragma once

#include "core/channel/folder.h"
#include "core/channel/hello.h"
#include "core/channel/inquiry.h"
#include "core/channel/poller.h"
#include "core/channel/timeout.h"
#include "shfi/common.h"

enum {
    ENDPOINT_ANY_NUMBER = -1,
    ENDPOINT_ANY_HUB = -2,
};

/* Where calls to other hosts go. They are shared among the seats by the far ISR. */
struct hub_slots {
    unsigned first;
    unsigned count;   /* 0 if there are no other hosts */
    unsigned number;  /* by which other hosts know the first */
    uint64_t timeout; /* of silence, after which the hubs take another host for dead */
};

struct endpoint_ops {
    /*
     * A call came. Either refuses it, or sets *channel to one that is new or still calling. A hub
     * answers later, with endpoint_reply(); for the others, this is the answer.
     */
    enum conn_status (*connect_requested)(void *owner, const struct connect_request *request,
                                          struct channel **channel);
    void (*opened)(void *owner, struct channel *channel);
    void (*ended)(void *owner, struct channel *channel); /* may drop it */
    /* Optional. Fills in the report, starting with inquiry_describe(). */
    void (*inquired)(void *owner, uint64_t peer, struct window_report *report);
    /* Optional. The descriptor, which may be -1, is closed after this. */
    void (*area_offered)(void *owner, struct channel *channel, const struct area_offer *offer,
                         int descriptor);

    /* Optional. See the poller's has_pending(). */
    bool (*has_pending)(const struct channel *channel);
};

struct endpoint {
    const struct endpoint_ops *ops;
    void *owner;
    const struct folder *folder;
    struct shfi_counters *counters;
    uint64_t address;
    struct hub_slots hub;
    struct slot slot;
    int events; /* readable when endpoint_service() has work */
    int timer;
    uint64_t timer_at;
    uint64_t timeout; /* for an answer from this host */
    struct running_clock clock;
    uint64_t congested_until; /* no call is placed before this */
    int spare; /* a descriptor to give up, so as to tell a caller that there is no other */
    LIST_HEAD(, channel) channels; /* the owner's */
    LIST_HEAD(, channel) callers;  /* ours: sockets whose call has not come yet */
    struct poller poller;
};

/* The endpoint starts as zeros, but for its first four fields and `hub`. */
int endpoint_open(struct endpoint *endpoint, int number);

/* Gives up the number, and takes no more calls. */
void endpoint_release_slot(struct endpoint *endpoint);

/* The owner has dropped its channels. */
void endpoint_close(struct endpoint *endpoint);

/* Handles the sockets, waiting up to timeout_ms (-1: for ever) for the first. */
void endpoint_service(struct endpoint *endpoint, int timeout_ms);

/*
 * Starts to open a channel that was given to channel_init(), and leads to `opened` or `ended`. A
 * window that is busy, or absent and not named exactly, is tried again until give_up_at. One that
 * is there but does not answer is given the endpoint's time-out.
 */
int endpoint_connect(struct endpoint *endpoint, struct channel *channel, uint64_t give_up_at);
void endpoint_reply(struct endpoint *endpoint, struct channel *channel, enum conn_status status);

/* A window's verdict on a call, given its own channel to the caller, if it has one. */
enum conn_status endpoint_check_request(struct endpoint *endpoint, uint32_t job,
                                        const struct connect_request *request,
                                        const struct channel *existing);

/* The channel to that window's number for that job that has not ended, or NULL. */
struct channel *endpoint_find(const struct endpoint *endpoint, uint64_t address, uint32_t job);

/* Closes the socket, telling the other side why, and leads to `ended`: at once, unless a hub must
 * first deliver what was sent. `verdict` is then CONN_CLOSED if all went well. */
void endpoint_disconnect(struct endpoint *endpoint, struct channel *channel,
                         enum conn_status status);

/* For a channel with lanes that has ended, once no other thread can ring it. */
void endpoint_close_socket(struct endpoint *endpoint, struct channel *channel,
                           enum conn_status close_reason);

/* Frees all that the channel holds, in any state. It calls nothing back. */
void endpoint_drop(struct endpoint *endpoint, struct channel *channel, enum conn_status status);
