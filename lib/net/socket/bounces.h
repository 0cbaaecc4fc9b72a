/*
 * Bounces: datagrams that came back in an ICMP "port unreachable" error, because nothing listens on
 * their UDP port. The remote kernel quotes the start of the datagram in the error, and our kernel
 * puts that in the error queue of the socket that sent it. A bounce shows that a remote hub has
 * died, long before its link would time out.
 */
#pragma once

#include <rte_spinlock.h>
#include <stdint.h>

#include "core/wire/wire.h"

enum {
    BOUNCES_KEPT = 16, /* a link whose bounce is overwritten soon causes another */
};

/* A frame's header, and the nonce that follows it in a hello. */
struct bounce {
    alignas(uint64_t) uint8_t bytes[WIRE_END_link + sizeof(uint64_t)];
};

/* A ring of the latest bounces, which any number of threads may read. It starts as zeros. */
struct bounces {
    rte_spinlock_t lock;
    unsigned count; /* of all bounces so far */
    struct bounce latest[BOUNCES_KEPT];
};

/*
 * Empties the error queue of a socket that has IP_RECVERR, and keeps the bounces in it. True if the
 * queue had any ICMP error.
 */
bool bounces_collect(struct bounces *bounces, int socket);

/*
 * Copies out the next bounce that the caller has not seen. *seen is the caller's cursor, which
 * starts as 0. False if there is no new bounce.
 */
bool bounces_next(struct bounces *bounces, unsigned *seen, struct bounce *bounce);
