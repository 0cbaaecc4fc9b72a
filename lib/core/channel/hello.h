/*
 * The messages on a channel's socket. The handshake is three of struct hello:
 *
 *   connecting side                                            accepting side
 *      1. request, with its doorbell and the channel's memory  --->
 *      <---  2. an empty hello, with the accepting side's doorbell
 *      <---  3. reply, with the status and no descriptor
 *
 * A refusal may come without the second. After the handshake, a message of one byte is a wake-up,
 * and a longer one is a struct area_offer.
 *
 * The kernel refuses to pass descriptors while a user has more in flight, in all its processes,
 * than `ulimit -n`. So both sides pass theirs before either is committed to the channel. A failure
 * then only means that the request is retried later.
 */
#pragma once

#include <sys/types.h>

#include "core/channel/channel.h"

struct hello {
    uint32_t version;            /* hello_send() fills it in */
    uint32_t status;             /* in a reply: an enum conn_status */
    uint32_t bell;               /* the channel's bit in the sender's doorbell; or INQUIRY_BELL */
    uint32_t relayed;            /* the sender is a hub */
    struct connect_request conn; /* `from` is the sender's end */
};

/*
 * Lets the receiver map one piece of an area of the sender's memory, such as an mbuf pool or a
 * region. The descriptor of the file that holds the piece is passed with the message.
 */
struct area_offer {
    uint16_t area;
    uint16_t rights;
    uint32_t serial; /* an offer with a new serial replaces the area's earlier pieces */
    uint64_t area_bytes;
    uint64_t position; /* of the piece in the area */
    uint64_t file_offset;
    uint64_t bytes;
};

/* The descriptors that are passed with a message (SCM_RIGHTS). Each is -1 if it is absent. */
struct passed_fds {
    int first;
    int second;
};

/*
 * Sends one message and its descriptors, without blocking. Returns 0, -EPIPE if the socket has
 * closed, or -EAGAIN if the kernel takes no more for now.
 */
[[nodiscard]] int send_with_fds(int socket, const void *message, size_t length,
                                struct passed_fds fds);

/*
 * Receives one message, without blocking. Returns its length, -EAGAIN, or -EPIPE if the socket has
 * closed. Descriptors that this process has no room for are left out.
 */
ssize_t receive_with_fds(int socket, void *message, size_t room, struct passed_fds *fds);

/* Closes whichever of the descriptors are present. */
void passed_fds_close(struct passed_fds *fds);

/* Sends a hello. Returns as send_with_fds() does. */
[[nodiscard]] int hello_send(int socket, struct hello hello, struct passed_fds fds);

/*
 * Receives a hello, without blocking. Returns 0, -EAGAIN, -EPIPE if the socket has closed, -EMFILE
 * if there was no room for its descriptors, or -EPROTO if it has another format or version. The
 * caller closes `fds` in every case.
 */
int hello_receive(int socket, struct hello *hello, struct passed_fds *fds);
