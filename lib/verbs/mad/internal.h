/* What cm.c, which keeps the states, asks of messages.c, which knows the layouts. */
#pragma once

#include "verbs/mad/cm.h"

/*
 * Each of these writes a message about the connection to `mad`. The first is for a message with no
 * private data, such as an MRA, RTU, DREQ or DREP. The others return -EINVAL if `data` is too long.
 */
void write_plain(uint8_t *mad, const struct connection *connection, enum mad_attribute attribute);
int write_request(uint8_t *mad, const struct connection *connection, struct cm_data data);
int write_reply(uint8_t *mad, const struct connection *connection, struct cm_data data);
int write_rejection(uint8_t *mad, const struct connection *connection, unsigned reason,
                    struct cm_data data);

/* Copies a REQ or SIDR_REQ's fields to the connection. Returns 0, or a reason to reject it. */
int read_request(struct connection *connection, const uint8_t *mad);

/* Copies a REP or SIDR_REP's fields to the connection. */
void read_reply(struct connection *connection, const uint8_t *mad);

/* The message's private data for the user. That leaves out a request's IP CM header. */
struct cm_data private_data(const uint8_t *mad);
