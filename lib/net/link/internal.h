/* The functions that the source files of a link call in each other. */
#pragma once

#include "net/link/link.h"

/*
 * The interval of which a link's timers are fractions. It is the link's timeout, but no more than 4
 * s, so that a link with a long timeout recovers from loss as promptly as any other.
 */
static inline uint64_t timer_base(const struct link *link)
{
    return RTE_MIN(link->host->dead_after, 4 * SECOND);
}

/*
 * The longest wait before a hello, a ping or a data frame is tried again. It allows many tries
 * within the timeout, so that a run of losses is not mistaken for a dead hub.
 */
static inline uint64_t max_retry_interval(const struct link *link)
{
    return timer_base(link) / 64;
}

/* frame.c */

/* How to send one frame: its path, and the header fields that are not in the link's state. */
struct frame_params {
    enum link_kind kind;
    const struct path *path;
    uint64_t session;  /* the receiver's session number; in a welcome, its nonce; in a hello, 0 */
    uint32_t sequence; /* of a data frame */
    bool ack_now;      /* asks the receiver not to delay its ack; `prompt` on the wire */
};

/* Puts the header and CRC around `length` bytes of payload, and sends the frame. */
void frame_transmit(struct link *link, struct frame_params params, uint8_t *frame, size_t length);

/*
 * Sends a frame that will not be retransmitted. It copies the payload to a new buffer, and adds
 * zeros up to `padded` bytes.
 */
void frame_transmit_once(struct link *link, struct frame_params params, const void *payload,
                         size_t length, size_t padded);

/* path.c */

/* Returns the path by which a frame came, so that a reply can go back along it. */
struct path path_for_reply(struct link *link, const uint8_t *frame, struct next_hop source);

/*
 * Records a path on which the remote hub was seen, and has it pinged. It replaces a known path on
 * the same port only if that path is broken.
 */
void paths_learn(struct link *link, const struct path *seen, uint64_t now);

/* Forgets every path, but keeps a via hub that the fabric file has fixed. */
void paths_forget(struct link *link);

/* True if at least one path, direct or indirect, works. */
bool paths_any_works(const struct link *link);

/* Returns the path for the next data frame. A striped link rotates through its direct paths. */
const struct path *paths_next(struct link *link);

/* Has the next link_flush() ping every path. */
void paths_ping_soon(struct link *link, uint64_t now);

/*
 * Fills `paths` with those that do not work yet but on which a hello might find the remote hub, and
 * returns how many there are. It needs room for one path for each port, and one more.
 */
unsigned paths_to_explore(struct link *link, struct path *paths, uint64_t now);

/* Answers a ping with a pong. */
void paths_receive_ping(struct link *link, const uint8_t *frame, const struct path *reply_path);

/* Handles a pong. If its ping was of full length, the path is marked as working. */
void paths_receive_pong(struct link *link, const uint8_t *frame, uint64_t now);

/* Sends the pings that are due, chooses the active path, and sets `paths_due`. */
void paths_flush(struct link *link, uint64_t now);

/* stream.c */

/* Sets the initial sequence numbers and congestion state of a new session. */
void stream_begin(struct link *link);

/* Frees every frame that the stream holds, and clears its state. */
void stream_end(struct link *link);

/* Processes the acknowledgements in a frame, and then its data if it is a data frame. */
void stream_input(struct link *link, const uint8_t *frame, uint64_t now);

/* Sends the open frame, and any retransmission or ack that is due. Returns when the next is due. */
uint64_t stream_flush(struct link *link, uint64_t now);
