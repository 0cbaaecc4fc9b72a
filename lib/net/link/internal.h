/* What the parts of a link ask of each other. */
#pragma once

#include "net/link/link.h"

/*
 * A link's timers are shares of this. It is the time-out, but no more than 4 s, so that a link with
 * a long time-out recovers from loss as promptly as any other.
 */
static inline uint64_t timer_base(const struct link *link)
{
    return RTE_MIN(link->host->dead_after, 4 * SECOND);
}

/* The longest wait before anything is tried again, so that bad luck is not taken for death. */
static inline uint64_t max_retry_interval(const struct link *link)
{
    return timer_base(link) / 64;
}

/* frame.c */

struct frame_params {
    enum link_kind kind;
    const struct path *path;
    uint64_t session;
    uint32_t sequence;
    bool ack_now; /* asks for an ack at once */
};

/* Puts the header and CRC around `length` bytes of payload, and sends the frame. */
void frame_transmit(struct link *link, struct frame_params params, uint8_t *frame, size_t length);

/* The same from a buffer of its own, with zeros after the payload up to `padded` bytes. */
void frame_transmit_once(struct link *link, struct frame_params params, const void *payload,
                         size_t length, size_t padded);

/* way.c */

/* The way by which a frame came, for a reply. */
struct path path_for_reply(struct link *link, const uint8_t *frame, struct next_hop source);
void paths_learn(struct link *link, const struct path *seen, uint64_t now);
void paths_forget(struct link *link);
bool paths_any_works(const struct link *link);

/* The way for the next data frame. */
const struct path *paths_next(struct link *link);

/* Has every way pinged soon. */
void paths_ping_soon(struct link *link, uint64_t now);

/* Fills `ways` with those on which a hello might find the far hub, and returns how many. */
unsigned paths_to_explore(struct link *link, struct path *paths, uint64_t now);

void paths_receive_ping(struct link *link, const uint8_t *frame, const struct path *reply_path);
void paths_receive_pong(struct link *link, const uint8_t *frame, uint64_t now);

/* Sends the pings that are due, and sets `paths_due`. */
void paths_flush(struct link *link, uint64_t now);

/* stream.c */

void stream_begin(struct link *link);
void stream_end(struct link *link);
void stream_input(struct link *link, const uint8_t *frame, uint64_t now);
uint64_t stream_flush(struct link *link, uint64_t now);
