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
    RELAY_MAX_PROXIES = 4096,
    RELAY_BUCKETS = 4096,
};

enum proxy_state {
    PROXY_CONNECTING_REMOTE, /* our window called, and the far hub has not answered */
    PROXY_CONNECTING_LOCAL,  /* the far hub called, and our window has not answered */
    PROXY_OPEN,
    PROXY_DISCONNECTING, /* we wait for the far hub to hang up too */
};

/* A packet that is crossing in pieces. */
struct partial_packet {
    struct header header;
    uint32_t bytes;
    uint32_t done;
};

struct proxy_channel {
    struct channel channel; /* first, so that a hub's channel is its mirror */
    struct remote_hub *remote;
    enum proxy_state state;
    uint16_t id;
    uint16_t remote_id;
    bool has_backlog; /* relay_pump() has more to do, even if the window sends nothing */
    uint64_t requested_at;
    uint32_t credited[CHANNEL_FIFOS];
    struct partial_packet tx[CHANNEL_FIFOS];
    struct partial_packet rx[CHANNEL_FIFOS];
    struct proxy_lanes *lanes; /* NULL if the channel has none */
    LIST_ENTRY(proxy_channel) entry;
};

/* A call, answer or hang-up that waits for room on the link. */
struct control_parcel {
    uint64_t bytes[(WIRE_END_parcel + WIRE_END_call) / sizeof(uint64_t)];
};

/* Another hub. */
struct remote_hub {
    struct link link; /* first, so that a link is its neighbour */
    struct relay *relay;
    const atomic_bool *has_ended; /* its station's */
    struct control_parcel *control_queue;
    unsigned control_count;
    unsigned control_capacity;
    bool needs_flush;        /* in the relay's list of those to flush */
    bool control_overflowed; /* a notice could not be kept, so the session cannot go on */
    uint64_t due;
    unsigned vias_tried;
    enum conn_status last_loss;
    LIST_HEAD(, proxy_channel) proxies;
    SLIST_ENTRY(remote_hub) entry;
    SLIST_ENTRY(remote_hub) bucket_entry;
    SLIST_ENTRY(remote_hub) flush_entry;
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
    void (*connect)(void *owner, struct proxy_channel *proxy);
    /* Answers the window that called. If it is accepted, the channel must be attached. */
    void (*reply)(void *owner, struct proxy_channel *proxy, enum conn_status status);
    /* The mirror is about to be freed. */
    void (*release)(void *owner, struct proxy_channel *proxy, enum conn_status status);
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
    unsigned proxy_count;
    SLIST_HEAD(, remote_hub) remotes;
    SLIST_HEAD(, remote_hub) to_flush;
    SLIST_HEAD(, remote_hub) buckets[RELAY_BUCKETS];
    struct proxy_channel *by_id[RELAY_MAX_PROXIES];
};

/* The relay starts as zeros, but for `host`, `ops` and `owner`. */
void relay_init(struct relay *relay, const struct config *config);
void relay_close(struct relay *relay);

/* Our neighbour with that id, made if need be; NULL if there is no such hub. */
struct remote_hub *relay_remote_hub(struct relay *relay, uint32_t id);

/* Has the link called, or pinged if it is up. */
void relay_connect_or_ping(struct remote_hub *remote);

/* Ends the link at once, since the far hub is known to be gone. */
void relay_give_up(struct remote_hub *remote, enum conn_status status);

/* From this host's windows. */
enum conn_status relay_connect(struct relay *relay, const struct connect_request *request,
                               struct proxy_channel **proxy);
void relay_opened(struct proxy_channel *proxy);
void relay_ended(struct proxy_channel *proxy);

/* Moves packets and credits from the mirror to its link. True if there were any. */
bool relay_pump(struct proxy_channel *proxy);

/* From the wire: any bytes that came with our EtherType or UDP port. */
void relay_input(struct relay *relay, const uint8_t *frame, size_t length, struct next_hop source);

/* From the wire: the start of a frame that found its UDP port closed, as link_bounced() takes it.
 */
void relay_bounced(struct relay *relay, const uint8_t *frame);

/* Sends what was pumped, and runs the timers. */
void relay_flush(struct relay *relay);

/* True if every far hub has all that the last pumps saw. */
bool relay_is_idle(const struct relay *relay);
