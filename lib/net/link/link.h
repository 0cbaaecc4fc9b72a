/*
 * The reliable stream of frames between two hubs. It does no I/O and reads no clock.
 *
 *   session.c   the handshake that proves the key, and the end of a session
 *   way.c       the ways to the far hub: which of them work, and which to use
 *   stream.c    numbering, acknowledging and resending, whatever way each frame took
 *   pace.c      how many frames may be in flight
 *
 * A hub's id is its ISR and its number on that host, laid out as a window's number is.
 */
#pragma once

#include "core/base/machine.h"
#include "core/wire/wire.h"
#include "net/link/congestion.h"
#include "net/socket/addresses.h"
#include "shfi/common.h"

enum {
    LINK_OVERHEAD_BYTES = WIRE_END_link + LINK_CRC_BYTES,
    LINK_MIN_MTU = 256,
    LINK_MAX_MTU = LARGEST_MTU,
    LINK_KEY_BYTES = 32,
    LINK_DIRECT_PATHS = MOST_HOST_ADDRESSES,
    LINK_INDIRECT_PATH = LINK_DIRECT_PATHS,
};

#define HUB_NONE UINT32_MAX

/* A port, and the wire's own note of a place that is reached through it. */
struct next_hop {
    uint64_t address;
    unsigned port;
};

/* What carries frames. A buffer holds one MTU. */
struct link_wire {
    uint8_t *(*alloc_buffer)(void *wire);
    void (*send)(void *wire, struct next_hop next_hop, uint8_t *frame,
                 size_t length); /* shares it */
    void (*free_buffer)(void *wire, uint8_t *frame);
    /* Where to send to a hub, given where it was heard from; that place is 0 if it was not. */
    struct next_hop (*next_hop_to)(void *wire, uint32_t hub, struct next_hop source);
    uint64_t (*random)(void *wire);
};

struct link;

/* What the links need from the hub above them. */
struct link_ops {
    void (*deliver)(struct link *link, const uint8_t *payload, size_t length);
    void (*ready)(struct link *link); /* it has come up, or changed its way */
    void (*lost)(struct link *link, enum conn_status status);
    /* Our link to that hub, which is called if it is down; or NULL. */
    struct link *(*link_to)(struct link *link, uint32_t hub);
    /* Another hub to try as a go-between, or HUB_NONE. */
    uint32_t (*choose_via)(struct link *link);
};

/* What all the links of a hub have in common. */
struct link_host {
    const struct link_wire *wire_ops;
    void *wire;
    const struct link_ops *ops;
    struct shfi_counters *counters;
    uint64_t dead_after;
    uint32_t id;
    unsigned ports;
    unsigned mtu;
    unsigned spare_buffers; /* how many more the links may hold until they are acknowledged */
    uint8_t key[LINK_KEY_BYTES];
};

enum link_state {
    LINK_DOWN,
    LINK_CONNECTING,
    LINK_PROVING, /* has a session, but no frame of full length has been answered yet */
    LINK_UP,
};

/* Straight out of a port, or through another hub. */
struct path {
    bool known;
    bool proven;
    unsigned misses; /* pings since the last answer to one of full length */
    uint32_t via;
    struct next_hop next_hop;
    uint64_t ping_at;
};

struct link_sender {
    uint8_t *open; /* the frame that is being filled */
    size_t used;
    uint32_t next;
    uint32_t oldest; /* that has not been acknowledged */
    uint32_t stamp;
    uint32_t echoed;
    unsigned in_flight;
    unsigned timeouts; /* since the last progress */
    uint64_t retransmit_at;
    uint64_t progress_at;
    struct congestion congestion;
    struct sent_frame {
        uint8_t *frame; /* NULL once it is known to have arrived */
        uint64_t sent_at;
        uint32_t stamp;
        uint16_t length;
        bool retransmitted;
    } sent[LINK_WINDOW_FRAMES];
};

struct link_receiver {
    uint32_t expected;
    uint32_t echo;
    unsigned unacknowledged;
    unsigned out_of_order_count;
    uint64_t ack_at;
    uint8_t *out_of_order[LINK_WINDOW_FRAMES]; /* copies of frames that came before their turn */
};

struct link_counters {
    uint64_t sent;
    uint64_t received;
    uint64_t resent;
    uint64_t pongs;
    uint64_t ping_ns; /* the last one's round trip */
};

struct link {
    struct link_host *host;
    enum link_state state;
    uint32_t id; /* the far hub's */
    enum route route;
    bool needed; /* windows depend on it, so it is worth another hub's trouble */

    uint64_t session; /* frames to us must bear this, and ours bear the next */
    uint64_t remote_session;
    uint64_t nonce;
    uint64_t remote_nonce;
    uint64_t next_nonce;
    uint64_t began_at; /* calling, or the session */
    uint64_t hello_at;
    uint64_t proved_at; /* the last answer to a full ping */
    uint64_t short_pong_at;
    bool has_bounced;           /* a frame has found its port closed since `proved_at` */
    uint64_t short_pongs_since; /* with no full one or long silence between; or 0 */

    unsigned active_path; /* in use */
    unsigned stripe_left;
    uint64_t paths_due;
    uint64_t new_via_at;
    struct path paths[LINK_DIRECT_PATHS + 1];

    struct link_counters counters;
    struct link_sender tx;
    struct link_receiver rx;
};

static inline uint32_t hub_id(unsigned isr, unsigned number)
{
    return isr * WINDOWS_PER_ISR + number;
}

static inline unsigned hub_isr(uint32_t id)
{
    return id / WINDOWS_PER_ISR;
}

/* The hub that a frame is for now: its go-between, if it has yet to pass one. */
static inline uint32_t link_next_hub(const uint8_t *frame)
{
    return link_ticket(frame) ? hub_id(link_via_isr(frame), link_via_hub(frame))
                              : hub_id(link_dst_isr(frame), link_dst_hub(frame));
}

/*
 * True if the frame is whole, undamaged and of this version. The CRC-32C of its header and payload
 * follows them, big-endian, and padding may follow that.
 */
bool link_frame_is_valid(const uint8_t *frame, size_t length);

/* True for a hello or a welcome that was made with our key. */
bool link_handshake_is_authentic(const struct link_host *host, const uint8_t *frame);

/* `via` is for ROUTE_INDIRECT. */
void link_init(struct link *link, struct link_host *host, uint32_t id, enum route route,
               uint32_t via);

/* Starts the handshake if the link is down, and otherwise pings at once. */
void link_connect(struct link *link, uint64_t now);

/* Starts the handshake on a link that is down, and gives up a time-out after `since`. */
void link_connect_since(struct link *link, uint64_t since, uint64_t now);

/* Says goodbye and frees all frames. It calls nothing back. */
void link_close(struct link *link);

/* Takes a sound frame from the far hub, whose handshake has passed link_handshake_is_authentic().
 */
void link_input(struct link *link, const uint8_t *frame, struct next_hop source, uint64_t now);

/*
 * Takes the header, and the next 8 bytes, of a frame that found the far hub's port closed. If it is
 * of this session, the link is lost as soon as no way works, without waiting for the time-out.
 */
void link_bounced(struct link *link, const uint8_t *frame, uint64_t now);

/* Passes on a frame that the far hub of `from` has sent us as its go-between. */
void link_forward(struct link *from, const uint8_t *frame);

/* Sends the open frame and whatever else is due. Returns when to call it again. */
uint64_t link_flush(struct link *link, uint64_t now);

static inline bool link_is_idle(const struct link *link)
{
    return !link->tx.open && link->tx.oldest == link->tx.next;
}

bool path_works(const struct path *path);
bool link_open_frame(struct link *link, uint64_t now);

/* Room for at least `least` bytes in one frame, or NULL. link_commit() says how many were used. */
static inline uint8_t *link_reserve(struct link *link, size_t least, size_t *room, uint64_t now)
{
    size_t most = link->host->mtu - LINK_OVERHEAD_BYTES;

    if (unlikely(!link->tx.open || most - link->tx.used < least) && !link_open_frame(link, now))
        return NULL;
    *room = most - link->tx.used;
    return link->tx.open + WIRE_END_link + link->tx.used;
}

static inline void link_commit(struct link *link, size_t bytes)
{
    link->tx.used += bytes;
}
