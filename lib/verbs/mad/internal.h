/* What cm.c, which keeps the states, asks of messages.c, which knows the layouts. */
#pragma once

#include "verbs/mad/cm.h"

/* Each writes a message about the connection. Those with data are -EINVAL if there is too much. */
void write_plain(uint8_t *mad, const struct connection *connection, enum mad_attribute attribute);
int write_request(uint8_t *mad, const struct connection *connection, struct cm_data data);
int write_reply(uint8_t *mad, const struct connection *connection, struct cm_data data);
int write_rejection(uint8_t *mad, const struct connection *connection, unsigned reason,
                    struct cm_data data);

/* Returns 0, or a reason to reject it. */
int read_request(struct connection *connection, const uint8_t *mad);
void read_reply(struct connection *connection, const uint8_t *mad);

/* What is meant for the far end's user. */
struct cm_data private_data(const uint8_t *mad);
