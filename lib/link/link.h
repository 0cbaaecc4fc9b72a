/*
 * The reliable stream of frames between two hubs. It does no I/O and reads no clock.
 *
 * Each data frame has a sequence number, and each transmission a fresh stamp. The receiver reports
 * what it holds and echoes the newest stamp that it has seen, so the sender knows that a frame
 * which is still missing, and was sent before that, is lost: even if it was a retransmission.
 */
#pragma once

#include "base/machine.h"
#include "shfi/common.h"
#include "wire/wire.h"

enum {
    LINK_WINDOW_FRAMES = 256,
    LINK_OVERHEAD_BYTES = WIRE_END_link + LINK_CRC_BYTES,
    LINK_MIN_MTU = 256,
    LINK_MAX_MTU = 9000,
};

/* A path is the wire's own note of where a frame came from. This one leads everywhere. */
#define PATH_EVERYWHERE UINT64_C(0)

/* What carries frames. A buffer holds one MTU. */
struct link_wire {
    uint8_t *(*take)(void *wire);
    void (*send)(void *wire, uint64_t path, uint8_t *frame, size_t length); /* shares it */
    void (*drop)(void *wire, uint8_t *frame);
    uint64_t (*random)(void *wire);
};

struct link;

/* What all the links of a hub have in common. */
struct link_host {
    const struct link_wire *ops;
    void *wire;
    void (*deliver)(struct link *link, const uint8_t *payload, size_t length);
    void (*lost)(struct link *link, enum verdict verdict);
    struct shfi_counters *counters;
    uint64_t dead_after;
    unsigned isr;
    unsigned mtu;
    unsigned spare_buffers; /* how many more the links may hold until they are acknowledged */
};

enum link_state {
    LINK_DOWN,
    LINK_CALLING,
    LINK_UP,
};

struct link_sender {
    uint8_t *open; /* the frame that is being filled */
    size_t used;
    uint32_t next;
    uint32_t oldest; /* that has not been acknowledged */
    uint32_t stamp;
    uint32_t echoed;
    unsigned probes; /* since the last progress */
    uint64_t round_trip;
    uint64_t probe_at;
    uint64_t progress_at;
    struct sent_frame {
        uint8_t *frame; /* NULL once it is known to have arrived */
        uint64_t sent_at;
        uint32_t stamp;
        bool resent;
    } sent[LINK_WINDOW_FRAMES];
};

struct link_receiver {
    uint32_t expected;
    uint32_t echo;
    unsigned unacknowledged;
    unsigned early_count;
    uint64_t ack_at;
    uint8_t *early[LINK_WINDOW_FRAMES]; /* copies of frames that came before their turn */
};

struct link {
    struct link_host *host;
    enum link_state state;
    unsigned isr;
    uint64_t path;
    uint64_t session;
    uint64_t far_session;
    uint64_t next_session; /* ours for the next session: the first frame sent to it begins that */
    uint64_t heard_at;
    uint64_t speak_at; /* the next hello or heartbeat */
    struct link_sender tx;
    struct link_receiver rx;
};

/* True if the frame is whole, undamaged and of this version. Padding may follow it. */
bool link_frame_is_sound(const uint8_t *frame, size_t length);

void link_init(struct link *link, struct link_host *host, unsigned isr);

/* Starts the handshake, if the link is down. */
void link_call(struct link *link, uint64_t now);

/* Says goodbye and frees all frames. It calls nothing back. */
void link_close(struct link *link);

/* Takes a sound frame from the link's far end. */
void link_input(struct link *link, const uint8_t *frame, uint64_t path, uint64_t now);

/* Sends the open frame and whatever else is due. Returns when to call it again. */
uint64_t link_flush(struct link *link, uint64_t now);

static inline bool link_is_idle(const struct link *link)
{
    return !link->tx.open && link->tx.oldest == link->tx.next;
}

bool link_open_frame(struct link *link, uint64_t now);

/* Room for at least `least` bytes in one frame, or NULL. link_wrote() says how many were used. */
static inline uint8_t *link_room(struct link *link, size_t least, size_t *room, uint64_t now)
{
    size_t most = link->host->mtu - LINK_OVERHEAD_BYTES;

    if (unlikely(!link->tx.open || most - link->tx.used < least) && !link_open_frame(link, now))
        return NULL;
    *room = most - link->tx.used;
    return link->tx.open + WIRE_END_link + link->tx.used;
}

static inline void link_wrote(struct link *link, size_t bytes)
{
    link->tx.used += bytes;
}
