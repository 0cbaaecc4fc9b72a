/* The private interface between endpoint.c and handshake.c. */
#pragma once

#include "core/channel/endpoint.h"

/* In endpoint.c. */

/* True if the endpoint holds one of the hubs' slots. */
bool endpoint_is_hub(const struct endpoint *endpoint);

/* Calls epoll_ctl() on the endpoint's `events`, with `how` as the event mask. False on failure. */
bool endpoint_watch(struct endpoint *endpoint, int operation, int descriptor, uint32_t how,
                    void *tag);

/* Makes the endpoint's timer fire no later than `deadline`, a time by now_ns(). */
void endpoint_wake_by(struct endpoint *endpoint, uint64_t deadline);

/* Reads the endpoint's running clock, which leaves out time in which the process was stopped. */
uint64_t endpoint_now(struct endpoint *endpoint);

/*
 * Starts the timeout of a channel in state REQUEST_SENT or CLOSING. If the channel is still in that
 * state when the time is up, it ends.
 */
void endpoint_await_reply(struct endpoint *endpoint, struct channel *channel);

/* Moves the channel to ENDED with that status, and calls the owner's `ended` callback. */
void endpoint_end_channel(struct endpoint *endpoint, struct channel *channel,
                          enum conn_status status);

/* In handshake.c. */

/*
 * Makes one attempt to send the connect request. A failure leads to a retry, or ends the channel.
 */
void handshake_connect(struct endpoint *endpoint, struct channel *channel);

/* Reads the next hello from the socket of a channel in state REQUEST_SENT. */
void handshake_receive_reply(struct endpoint *endpoint, struct channel *channel);

/* Accepts every connection that is waiting on the listener. */
void handshake_accept(struct endpoint *endpoint);

/*
 * Reads the connect request or inquiry on a channel in state ACCEPTED, and deals with it. This
 * frees `incoming`, unless nothing has arrived yet.
 */
void handshake_receive_request(struct endpoint *endpoint, struct channel *incoming);

/* Opens the endpoint's spare descriptor if it is closed. False if that fails. */
bool handshake_keep_spare(struct endpoint *endpoint);
