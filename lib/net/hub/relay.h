/*
 * The hub's protocol: it mirrors channels across links. It does no I/O and reads no clock.
 *
 * For each pair of windows on different hosts, each hub holds the far side of a channel to its own
 * window. What one hub reads from a FIFO the other writes to the same FIFO of its channel, so a
 * packet has the same position in both. Space returns to the sender only when the far consumer has
 * released it. That is the only credit: a packet always has room, and a link never waits.
 */
#pragma once

#include "core/channel/channel.h"
#include "net/config/config.h"

enum {
    RELAY_MIRRORS = 4096,
    RELAY_BUCKETS = 4096,
};

enum mirror_state {
    MIRROR_CALLING_FAR,  /* our window called, and the far hub has not answered */
    MIRROR_CALLING_NEAR, /* the far hub called, and our window has not answered */
    MIRROR_OPEN,
    MIRROR_HUNG_UP, /* we wait for the far hub to hang up too */
};

/* A packet that is crossing in pieces. */
struct crossing {
    struct header header;
    uint32_t bytes;
    uint32_t done;
};

struct mirror {
    struct channel channel; /* first, so that a hub's channel is its mirror */
    struct neighbour *neighbour;
    enum mirror_state state;
    uint16_t id;
    uint16_t far_id;
    bool has_backlog; /* relay_pump() has more to do, even if the window sends nothing */
    uint64_t called_at;
    uint32_t credited[CHANNEL_FIFOS];
    struct crossing leaving[CHANNEL_FIFOS];
    struct crossing arriving[CHANNEL_FIFOS];
    struct mirror_lanes *lanes; /* NULL if the channel has none */
    LIST_ENTRY(mirror) entry;
};

/* A call, answer or hang-up that waits for room on the link. */
struct notice {
    uint64_t bytes[(WIRE_END_parcel + WIRE_END_call) / sizeof(uint64_t)];
};

/* Another hub. */
struct neighbour {
    struct link link; /* first, so that a link is its neighbour */
    struct relay *relay;
    const atomic_bool *has_ended; /* its station's */
    struct notice *notices;
    unsigned notice_count;
    unsigned notice_room;
    bool touched;     /* in the relay's list of those to flush */
    bool overwhelmed; /* a notice could not be kept, so the session cannot go on */
    uint64_t due;
    unsigned vias_tried;
    enum conn_status last_loss;
    LIST_HEAD(, mirror) mirrors;
    SLIST_ENTRY(neighbour) entry;
    SLIST_ENTRY(neighbour) bucket_entry;
    SLIST_ENTRY(neighbour) touched_entry;
};

struct hub_event {
    enum hub_event_kind {
        EVENT_LINK_UP, /* or it has changed its way */
        EVENT_LINK_DOWN,
        EVENT_PEER_OPENED,
        EVENT_PEER_ENDED,
        EVENT_WRONG_KEY,
    } kind;
    enum conn_status status; /* why it went down or ended */
    uint32_t hub;
    uint32_t via; /* of a link that is up; HUB_NONE if it is direct */
    uint64_t near_window;
    uint64_t far_window;
};

/* What the relay needs done on its own host. */
struct relay_ops {

    /* Calls the mirror's window. Leads to relay_opened() or relay_ended(), perhaps at once. */
    void (*connect)(void *owner, struct mirror *mirror);
    /* Answers the window that called. If it is accepted, the channel must be attached. */
    void (*answer)(void *owner, struct mirror *mirror, enum conn_status status);
    /* The mirror is about to be freed. */
    void (*release)(void *owner, struct mirror *mirror, enum conn_status status);
    void (*report)(void *owner, struct hub_event event);
};

struct relay {
    struct link_host host; /* the owner fills in all but `ops`, `dead_after` and `key` */
    const struct config *config;
    const struct relay_ops *ops;
    void *owner;
    uint64_t now;     /* the owner keeps it current */
    uint64_t due;     /* the earliest of the links' timers */
    uint64_t traffic; /* changes when windows' packets move */
    unsigned mirror_count;
    SLIST_HEAD(, neighbour) neighbours;
    SLIST_HEAD(, neighbour) touched;
    SLIST_HEAD(, neighbour) buckets[RELAY_BUCKETS];
    struct mirror *by_id[RELAY_MIRRORS];
};

/* The relay starts as zeros, but for `host`, `ops` and `owner`. */
void relay_init(struct relay *relay, const struct config *config);
void relay_close(struct relay *relay);

/* Our neighbour with that id, made if need be; NULL if there is no such hub. */
struct neighbour *relay_neighbour(struct relay *relay, uint32_t id);

/* Has the link called, or pinged if it is up. */
void relay_hail(struct neighbour *neighbour);

/* Ends the link at once, since the far hub is known to be gone. */
void relay_give_up(struct neighbour *neighbour, enum conn_status status);

/* From this host's windows. */
enum conn_status relay_call(struct relay *relay, const struct connect_request *request,
                            struct mirror **mirror);
void relay_opened(struct mirror *mirror);
void relay_ended(struct mirror *mirror);

/* Moves packets and credits from the mirror to its link. True if there were any. */
bool relay_pump(struct mirror *mirror);

/* From the wire: any bytes that came with our EtherType or UDP port. */
void relay_input(struct relay *relay, const uint8_t *frame, size_t length, struct path heard);

/* From the wire: the start of a frame that found its UDP port closed, as link_bounced() takes it.
 */
void relay_bounced(struct relay *relay, const uint8_t *frame);

/* Sends what was pumped, and runs the timers. */
void relay_flush(struct relay *relay);

/* True if every far hub has all that the last pumps saw. */
bool relay_is_idle(const struct relay *relay);
