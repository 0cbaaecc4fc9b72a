/*
 * Datagrams that came back because nothing listens on their UDP port. The far kernel quotes the
 * start of each in an ICMP error, which ours puts in the error queue of the socket that sent it.
 */
#pragma once

#include <rte_spinlock.h>
#include <stdint.h>

#include "core/wire/wire.h"

enum {
    BOUNCES_KEPT = 16, /* a link that misses its own is soon sent another */
};

/* A frame's header, and the nonce that follows it in a hello. */
struct bounce {
    alignas(uint64_t) uint8_t bytes[WIRE_END_link + sizeof(uint64_t)];
};

/* The latest of them, for any number of threads. It starts as zeros. */
struct bounces {
    rte_spinlock_t lock;
    unsigned count; /* ever */
    struct bounce latest[BOUNCES_KEPT];
};

/* Empties the error queue of a socket that has IP_RECVERR. True if it had an ICMP error. */
bool bounces_collect(struct bounces *bounces, int socket);

/* Gives the next after the *seen that the caller has had, and counts it there. False if none. */
bool bounces_next(struct bounces *bounces, unsigned *seen, struct bounce *bounce);
