/* What an endpoint and its handshakes ask of each other. */
#pragma once

#include "core/channel/endpoint.h"

/* endpoint.c */

bool endpoint_is_hub(const struct endpoint *endpoint);
bool endpoint_watch(struct endpoint *endpoint, int operation, int descriptor, uint32_t how,
                    void *tag);
void endpoint_wake_by(struct endpoint *endpoint, uint64_t deadline);

/* The endpoint's running clock. */
uint64_t endpoint_now(struct endpoint *endpoint);

/* Has the channel ended, if it is still calling or closing when the time-out has passed. */
void endpoint_await_reply(struct endpoint *endpoint, struct channel *channel);
void endpoint_end_channel(struct endpoint *endpoint, struct channel *channel,
                          enum conn_status status);

/* handshake.c */

void handshake_connect(struct endpoint *endpoint, struct channel *channel);
void handshake_receive_reply(struct endpoint *endpoint, struct channel *channel);
void handshake_accept(struct endpoint *endpoint);
void handshake_receive_request(struct endpoint *endpoint, struct channel *caller);

/* False if the endpoint has no spare descriptor, and can get none. */
bool handshake_keep_spare(struct endpoint *endpoint);
