/*
 * What is said on a channel's socket. It begins with three greetings:
 *
 *   the call      from the caller, with its doorbell and the channel's memory
 *   the doorbell  from the other side, with its own
 *   the answer    from the other side, with no descriptor; a refusal may come without a doorbell
 *
 * After that, a byte means "wake", and anything longer is an offer of memory.
 *
 * The kernel refuses to pass descriptors while a user has more in flight, in all its processes,
 * than `ulimit -n`. So both sides pass theirs before either is committed to the channel, when a
 * failure only means that the call is made again later.
 */
#pragma once

#include <sys/types.h>

#include "core/channel/channel.h"

struct hello {
    uint32_t version;
    uint32_t status; /* of an answer */
    uint32_t bell;
    uint32_t relayed;            /* the sender is a hub */
    struct connect_request conn; /* `from` is the sender's end */
};

/* One piece of an area that the sender lets us map. It encloses the file that holds the piece. */
struct area_offer {
    uint16_t area;
    uint16_t rights;
    uint32_t serial; /* a new one replaces what the area was */
    uint64_t area_bytes;
    uint64_t position; /* of the piece in the area */
    uint64_t file_offset;
    uint64_t bytes;
};

/* Descriptors; -1 where there is none. */
struct passed_fds {
    int first;
    int second;
};

/* 0; -EPIPE if the socket has closed; or -EAGAIN if the kernel takes no more for now. */
[[nodiscard]] int send_with_fds(int socket, const void *message, size_t length,
                                struct passed_fds fds);

/* The message's length, -EAGAIN or -EPIPE. Descriptors that we have no room for are left out. */
ssize_t receive_with_fds(int socket, void *message, size_t room, struct passed_fds *fds);

void passed_fds_close(struct passed_fds *fds);

/* Returns as send_with_fds() does. */
[[nodiscard]] int hello_send(int socket, struct hello hello, struct passed_fds fds);

/* 0; -EAGAIN; -EPIPE if the socket has closed; -EMFILE; or -EPROTO for another format. */
int hello_receive(int socket, struct hello *hello, struct passed_fds *fds);
