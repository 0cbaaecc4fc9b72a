/*
 * A link: the reliable, ordered stream of frames between two hubs. It is to the hubs what a TCP
 * connection is to two programs. It does no I/O and reads no clock: its owner passes in frames and
 * the time, in nanoseconds, so the simulator can run it unchanged.
 *
 *   session.c      the handshake that proves that both hubs have the key, and the end of a session
 *   path.c         the paths to the remote hub: which of them work, and which to use
 *   stream.c       sequence numbers, acknowledgements and retransmission, over whichever path
 *   congestion.c   how many frames may be in flight
 *   frame.c        the header and CRC, and forwarding frames for other hubs
 *
 * A link's `state`:
 *
 *          link_connect()               a welcome names            a ping of full
 *                                       our nonce                  length is answered
 *   DOWN -----------------> CONNECTING -----------------> PROVING --------------------> UP
 *     |                                                      ^
 *     +------------------------------------------------------+
 *        the remote hub connects, and its welcome names our nonce
 *
 * Every state returns to DOWN on link_close(), on a timeout, or when the remote hub says goodbye,
 * restarts or turns out to have closed its UDP port. `shfi stat` shows CONNECTING as "calling".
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
    LINK_DIRECT_PATHS = MOST_HOST_ADDRESSES, /* at most one for each port */
    LINK_INDIRECT_PATH = LINK_DIRECT_PATHS,  /* the index in `paths` of the path via another hub */
};

#define HUB_NONE UINT32_MAX

/*
 * Where a frame is sent, or where it came from: one of our ports, and an address that is reached
 * through it. Only the wire interprets the address: it is a MAC address, or an IPv4 address and a
 * UDP port.
 */
struct next_hop {
    uint64_t address;
    unsigned port;
};

/* The wire is whatever carries the frames: DPDK ports, or the simulator's network. */
struct link_wire {
    /* Returns a buffer of one MTU, or NULL. */
    uint8_t *(*alloc_buffer)(void *wire);

    /* Sends a frame. The wire may keep a reference to the buffer, but the caller still owns it. */
    void (*send)(void *wire, struct next_hop next_hop, uint8_t *frame, size_t length);
    void (*free_buffer)(void *wire, uint8_t *frame);

    /*
     * Returns the next hop to a hub, given the source of a frame from it. The source's address is 0
     * if there is no such frame.
     */
    struct next_hop (*next_hop_to)(void *wire, uint32_t hub, struct next_hop source);
    uint64_t (*random)(void *wire); /* for nonces */
};

struct link;

/* What the links need from the hub above them. */
struct link_ops {
    /* Receives the payload of each data frame, once and in order. */
    void (*deliver)(struct link *link, const uint8_t *payload, size_t length);

    /* The link has come up, or has moved to another path. */
    void (*ready)(struct link *link);

    /* The link has gone down, for the reason in `status`. */
    void (*lost)(struct link *link, enum conn_status status);

    /* Returns our link to that hub, and starts to connect it if it is down; or returns NULL. */
    struct link *(*link_to)(struct link *link, uint32_t hub);

    /* Returns another hub to try as the link's via hub, or HUB_NONE. */
    uint32_t (*choose_via)(struct link *link);
};

/* What all the links of a hub have in common. */
struct link_host {
    const struct link_wire *wire_ops;
    void *wire;
    const struct link_ops *ops;
    struct shfi_counters *counters;
    uint64_t dead_after; /* the timeout: a link that has no answer for this long is lost */
    uint32_t id;
    unsigned ports;         /* how many there are */
    unsigned mtu;           /* the longest frame, with the link's header and CRC */
    unsigned spare_buffers; /* how many more buffers the links may hold for retransmission */
    uint8_t key[LINK_KEY_BYTES];
};

enum link_state {
    LINK_DOWN,
    LINK_CONNECTING,
    LINK_PROVING, /* has a session, but no frame of full length has been answered yet */
    LINK_UP,
};

/*
 * A path to the remote hub. A direct path goes straight out of a port. The indirect path goes
 * through a via hub, which is a third hub that forwards the frames. In `shfi stat` and in the
 * fields of a ping, a path is called a "way".
 */
struct path {
    bool known;               /* this entry is in use */
    bool proven;              /* a ping of full length has been answered on it */
    unsigned misses;          /* rounds of pings since one of full length was last answered */
    uint32_t via;             /* the via hub's id, or HUB_NONE for a direct path */
    struct next_hop next_hop; /* of a direct path */
    uint64_t ping_at;         /* when the next ping is due */
};

/* The sending half of the stream. stream.c explains stamps and retransmission. */
struct link_sender {
    uint8_t *open;          /* the frame that is being filled, or NULL */
    size_t used;            /* bytes of payload in the open frame */
    uint32_t next;          /* the next sequence number: TCP's SND.NXT */
    uint32_t oldest;        /* the oldest unacknowledged sequence number: TCP's SND.UNA */
    uint32_t stamp;         /* of the latest transmission */
    uint32_t echoed;        /* the newest stamp that the receiver has echoed */
    unsigned in_flight;     /* frames not yet acknowledged, even selectively */
    unsigned timeouts;      /* retransmission timeouts since a frame was last acknowledged */
    uint64_t retransmit_at; /* when the retransmission timer expires */
    uint64_t progress_at;   /* when `oldest` last advanced, or sending began after a pause */
    struct congestion congestion;

    /* The retransmission queue, indexed by sequence number modulo its size. */
    struct sent_frame {
        uint8_t *frame;   /* NULL once it has been acknowledged */
        uint64_t sent_at; /* this and the stamp are those of its latest transmission */
        uint32_t stamp;
        uint16_t length; /* of its payload */
        bool retransmitted;
    } sent[LINK_WINDOW_FRAMES];
};

/* The receiving half of the stream. */
struct link_receiver {
    uint32_t expected;       /* the next sequence number to deliver: TCP's RCV.NXT */
    uint32_t echo;           /* the newest stamp that has been received */
    unsigned unacknowledged; /* frames received in order since we last sent an ack */
    unsigned out_of_order_count;
    uint64_t ack_at;                           /* when an ack is due, or NEVER */
    uint8_t *out_of_order[LINK_WINDOW_FRAMES]; /* copies of the frames that came after a gap */
};

struct link_counters {
    uint64_t sent;
    uint64_t received;
    uint64_t resent;  /* retransmissions */
    uint64_t pongs;   /* answers to pings of full length */
    uint64_t ping_ns; /* the round-trip time of the last such ping */
};

struct link {
    struct link_host *host;
    enum link_state state;
    uint32_t id;      /* the remote hub's */
    enum route route; /* the policy for choosing among the paths */
    bool needed;      /* windows depend on the link, so it is worth looking for a via hub */

    uint64_t session;        /* the session number that frames to us must carry */
    uint64_t remote_session; /* the one that our frames carry */
    uint64_t nonce;          /* ours, in this session's handshake */
    uint64_t remote_nonce;
    uint64_t next_nonce;        /* unused so far: we offer it for the next session */
    uint64_t began_at;          /* when connecting began, or else the session */
    uint64_t hello_at;          /* when handshake frames are next due */
    uint64_t proved_at;         /* the last answer to a full ping; the timeout counts from here */
    uint64_t short_pong_at;     /* the last answer to a short ping */
    bool has_bounced;           /* a frame has found the remote UDP port closed since `proved_at` */
    uint64_t short_pongs_since; /* since when only short pings are steadily answered; or 0 */

    unsigned active_path; /* the index in `paths` of the path in use */
    unsigned stripe_left; /* frames until a striped link moves to its next path */
    uint64_t paths_due;   /* when paths_flush() next has work */
    uint64_t new_via_at;  /* when to give up on this via hub and try another */
    struct path paths[LINK_DIRECT_PATHS + 1];

    struct link_counters counters;
    struct link_sender tx;
    struct link_receiver rx;
};

/* The id of the hub that has that number on the host with that ISR. */
static inline uint32_t hub_id(unsigned isr, unsigned number)
{
    return isr * WINDOWS_PER_ISR + number;
}

/* The ISR of a hub's host. */
static inline unsigned hub_isr(uint32_t id)
{
    return id / WINDOWS_PER_ISR;
}

/*
 * The hub that must handle a frame next: its via hub if it has yet to pass that, or else its
 * destination.
 */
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

/* True if the frame is a hello or a welcome that was made with our key. */
bool link_handshake_is_authentic(const struct link_host *host, const uint8_t *frame);

/* Initialises a link, which is down, to the hub `id`. `via` is the via hub for ROUTE_INDIRECT. */
void link_init(struct link *link, struct link_host *host, uint32_t id, enum route route,
               uint32_t via);

/* Starts the handshake if the link is down. If the link is up, pings its paths at once. */
void link_connect(struct link *link, uint64_t now);

/* Starts the handshake on a link that is down, with the timeout counted from `since`. */
void link_connect_since(struct link *link, uint64_t since, uint64_t now);

/* Sends a goodbye, frees all frames and leaves the link down. It does not call `lost`. */
void link_close(struct link *link);

/*
 * Processes a frame from the remote hub. The frame must have passed link_frame_is_valid() and, if
 * it is a hello or a welcome, link_handshake_is_authentic().
 */
void link_input(struct link *link, const uint8_t *frame, struct next_hop source, uint64_t now);

/*
 * Reports a frame of ours that came back in an ICMP "port unreachable" error. `frame` has the
 * header and the next 8 bytes. If the frame is of this session, the link is lost as soon as no path
 * works, without waiting for the timeout.
 */
void link_bounced(struct link *link, const uint8_t *frame, uint64_t now);

/* Acts as a via hub: passes on a frame that came on the link `from` and is for a third hub. */
void link_forward(struct link *from, const uint8_t *frame);

/* Sends the open frame and whatever else is due. Returns when to call it again. */
uint64_t link_flush(struct link *link, uint64_t now);

/* True if everything that was written to the link has been sent and acknowledged. */
static inline bool link_is_idle(const struct link *link)
{
    return !link->tx.open && link->tx.oldest == link->tx.next;
}

/* True if the path has answered a ping of full length, and has not missed too many since. */
bool path_works(const struct path *path);

/*
 * The slow path of link_reserve(): sends the open frame, if there is one, and opens a new one.
 * False if the link is not up, its congestion window or send window is full, or no buffer is free.
 */
bool link_open_frame(struct link *link, uint64_t now);

/*
 * Reserves at least `least` contiguous bytes of payload in the open frame, and sets *room to all
 * that is free there. Returns NULL if the link can take nothing at the moment. Follow it with
 * link_commit().
 */
static inline uint8_t *link_reserve(struct link *link, size_t least, size_t *room, uint64_t now)
{
    size_t most = link->host->mtu - LINK_OVERHEAD_BYTES;

    if (unlikely(!link->tx.open || most - link->tx.used < least) && !link_open_frame(link, now))
        return NULL;
    *room = most - link->tx.used;
    return link->tx.open + WIRE_END_link + link->tx.used;
}

/* Adds to the open frame the bytes that were written after link_reserve(). */
static inline void link_commit(struct link *link, size_t bytes)
{
    link->tx.used += bytes;
}
