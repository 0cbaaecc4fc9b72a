/*
 * An endpoint is a slot in the fabric's folder (folder.h) and the channels that lead from it. It
 * connects to other endpoints, accepts their connections, and sees them close, much as an RDMA
 * connection manager does. Windows, NICs, verbs devices and hubs are each built on one, and are
 * called its owner.
 *
 * An endpoint blocks only when endpoint_service() is asked to wait. It has no lock, so its owner
 * must ensure that only one thread at a time uses it. channel.h has a diagram of a channel's
 * states, and hello.h describes the handshake.
 */
#pragma once

#include "core/channel/folder.h"
#include "core/channel/hello.h"
#include "core/channel/inquiry.h"
#include "core/channel/poller.h"
#include "core/channel/timeout.h"
#include "shfi/common.h"

/* For endpoint_open(), in place of a slot's number: any free window slot, or any free hub slot. */
enum {
    ENDPOINT_ANY_NUMBER = -1,
    ENDPOINT_ANY_HUB = -2,
};

/*
 * The slots of the hub through which an endpoint reaches other hosts. A hub may have several, and a
 * connect request goes to slot `first` + (the destination's ISR % `count`).
 */
struct hub_slots {
    unsigned first;
    unsigned count;   /* 0 if there are no other hosts */
    unsigned number;  /* the hub number by which other hosts know the first slot */
    uint64_t timeout; /* the hub takes another host for dead after this many ns of silence */
};

/* The callbacks from an endpoint to its owner. */
struct endpoint_ops {
    /*
     * A connect request has arrived. To refuse it, return the reason. To take it, return CONN_OK
     * and set *channel to a channel that is NEW, or that is itself still connecting to the same
     * peer.
     *
     * The endpoint then sends the reply at once, unless the owner is a hub. A hub must first ask
     * the other host, and calls endpoint_reply() when it knows.
     */
    enum conn_status (*connect_requested)(void *owner, const struct connect_request *request,
                                          struct channel **channel);

    /* The channel has become OPEN, whichever side connected. */
    void (*opened)(void *owner, struct channel *channel);

    /* The channel has become ENDED, and its `status` says why. This callback may drop it. */
    void (*ended)(void *owner, struct channel *channel);

    /* Optional. Answers an inquiry: fills in the report, starting with inquiry_describe(). */
    void (*inquired)(void *owner, uint64_t peer, struct window_report *report);

    /*
     * Optional. The peer offers memory for us to map. The endpoint closes the descriptor, which may
     * be -1, when this returns.
     */
    void (*area_offered)(void *owner, struct channel *channel, const struct area_offer *offer,
                         int descriptor);

    /* Optional. See the poller's has_pending(). */
    bool (*has_pending)(const struct channel *channel);
};

struct endpoint {
    const struct endpoint_ops *ops;
    void *owner;
    const struct folder *folder;
    struct shfi_counters *counters; /* where refused requests are counted */
    uint64_t address;               /* exact; endpoint_open() sets it */
    struct hub_slots hub;
    struct slot slot;
    int events;        /* an epoll descriptor, readable when endpoint_service() has work */
    int timer;         /* a timerfd, for retries and timeouts */
    uint64_t timer_at; /* when it fires, by now_ns(); or NEVER */
    uint64_t timeout;  /* how long to wait for a reply from an endpoint on this host */
    struct running_clock clock;
    uint64_t congested_until; /* no connect request is sent before this time */
    int spare; /* closed when descriptors run out, so that we can still accept and refuse */
    LIST_HEAD(, channel) channels; /* the owner's channels */
    LIST_HEAD(, channel) accepted; /* our own temporary channels, in state ACCEPTED */
    struct poller poller;
};

/*
 * Claims the slot with that number, or with an ENDPOINT_ANY_ value any free one, and starts to
 * listen. The caller zeroes the endpoint first, and sets `ops`, `owner`, `folder`, `counters` and
 * `hub`. Returns 0 or a negative errno: -EADDRINUSE if the slot is taken.
 */
int endpoint_open(struct endpoint *endpoint, int number);

/* Gives up the slot, so that no more connect requests arrive. The owner's channels stay. */
void endpoint_release_slot(struct endpoint *endpoint);

/* Frees all that the endpoint holds. The owner must have dropped its channels first. */
void endpoint_close(struct endpoint *endpoint);

/*
 * Handles the events on the sockets and the timer, and calls the owner's callbacks. It waits up to
 * timeout_ms (-1: for ever) for the first event.
 */
void endpoint_service(struct endpoint *endpoint, int timeout_ms);

/*
 * Starts to connect a channel that channel_init() has prepared. If this returns 0, the `opened` or
 * the `ended` callback follows, perhaps before it returns. It fails with -ENOSPC if the endpoint
 * has too many channels.
 *
 * The request is retried until `give_up_at`, a time by now_ns(), while the peer is busy, or is
 * absent and named by a wildcard address. A peer that exists but does not reply is waited for as
 * long as the endpoint's `timeout`.
 */
int endpoint_connect(struct endpoint *endpoint, struct channel *channel, uint64_t give_up_at);

/*
 * Replies to the connect request of a channel in state REQUEST_RECEIVED. CONN_OK opens the channel.
 * Any other status is sent as a refusal, and the owner must then drop the channel.
 */
void endpoint_reply(struct endpoint *endpoint, struct channel *channel, enum conn_status status);

/*
 * The usual checks for a `connect_requested` callback: that the request is for this opening of the
 * endpoint, and for its `job`. `existing` is the owner's channel to the requesting window, or NULL.
 * If both sides are connecting at once, this decides whose request wins. Returns CONN_OK, or the
 * reason to refuse.
 */
enum conn_status endpoint_check_request(struct endpoint *endpoint, uint32_t job,
                                        const struct connect_request *request,
                                        const struct channel *existing);

/*
 * Returns the channel for that job to the window with that ISR and number, whatever its
 * incarnation; or NULL. It skips channels that are CLOSING or ENDED.
 */
struct channel *endpoint_find(const struct endpoint *endpoint, uint64_t address, uint32_t job);

/*
 * Ends a channel, with `status` as the close reason that the other side sees. The `ended` callback
 * comes at once, except when an open, relayed channel is closed with CONN_CLOSED. The hub must then
 * first deliver what was sent, and if it does, the channel's final status is CONN_CLOSED.
 */
void endpoint_disconnect(struct endpoint *endpoint, struct channel *channel,
                         enum conn_status status);

/*
 * Stores the close reason, unless it is CONN_OK, and closes the channel's socket. A channel with
 * lanes keeps its socket when it ends, so its owner calls this once no other thread can ring it.
 */
void endpoint_close_socket(struct endpoint *endpoint, struct channel *channel,
                           enum conn_status close_reason);

/*
 * Frees all that the channel holds, in any state, and makes it NEW. If its socket is still open,
 * `status` is the close reason. No callback is called.
 */
void endpoint_drop(struct endpoint *endpoint, struct channel *channel, enum conn_status status);
