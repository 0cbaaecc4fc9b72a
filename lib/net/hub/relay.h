/*
 * The relay is the hub's protocol: it carries channels across links. It does no I/O and reads no
 * clock, so the simulator can run it unchanged.
 *
 * A window can share memory only with its own host. So when two windows on different hosts connect,
 * each gets an ordinary channel to its own hub, and that hub plays the part of the remote window.
 * The hub's end of that channel is a proxy channel:
 *
 *                  host A                                       host B
 *   +--------+           +---------+               +---------+           +--------+
 *   |        | - FIFOs > | proxy   | -- packets -> | proxy   | - FIFOs > |        |
 *   | window |           | channel | <- credits -- | channel |           | window |
 *   |   a    |  shared   | for b   |               | for a   |  shared   |   b    |
 *   |        |  memory   | (hub A) |     link      | (hub B) |  memory   |        |
 *   +--------+           +---------+               +---------+           +--------+
 *
 * The picture shows the traffic from a to b; the other direction is the same. What one hub reads
 * from a FIFO, the other writes to the same FIFO of its channel, so a packet has the same position
 * in both. Hub A gives space back to window a only when a credit says that window b has released
 * it. That is the only flow control: an arriving packet always has room, so a slow window never
 * holds up the link, which all the proxy channels between two hubs share.
 *
 * A link's frames are filled with parcels. Packet parcels and credit parcels carry the traffic.
 * Three control parcels open and close proxy channels. On the wire and in `shfi decode` they are
 * named call (the connect request), answer (the reply) and hang-up (the disconnect). There, the
 * field "mirror" is a proxy channel's id, and "verdict" is an enum conn_status.
 *
 * A proxy channel's `state`:
 *
 *   our window connects;                the reply
 *   we send the request                 accepts
 *   ---------------> CONNECTING_REMOTE ----------+        our window has closed and its
 *                                                |        FIFOs are empty, or a parcel is
 *                                                v        bad; we send a disconnect
 *                                               OPEN -------------------------> DISCONNECTING
 *   a request comes;                             ^  |                                 |
 *   we connect to our window                     |  | a disconnect comes;             | theirs
 *   ---------------> CONNECTING_LOCAL -----------+  | we send ours                    | comes
 *                               our window accepts; +------------> freed <------------+
 *                               we send the reply
 *
 * A refusal frees a connecting proxy channel, and the loss of the link frees one in any state. If
 * our window has gone by the time that the reply accepts, we go straight to DISCONNECTING.
 */
#pragma once

#include "core/channel/channel.h"
#include "net/config/config.h"

enum {
    RELAY_MAX_PROXIES = 4096,
    RELAY_BUCKETS = 4096, /* in the hash table of remote hubs */
};

enum proxy_state {
    PROXY_CONNECTING_REMOTE, /* our window has connected, and the remote hub has not replied */
    PROXY_CONNECTING_LOCAL,  /* the remote hub has connected, and our window has not replied */
    PROXY_OPEN,
    PROXY_DISCONNECTING, /* we have disconnected, and wait for the remote hub to do so too */
};

/* A packet that is being sent or received in pieces, since it may span several frames. */
struct partial_packet {
    struct header header; /* a private copy, which the window cannot change */
    uint32_t bytes;       /* the packet's length; only a sender knows it */
    uint32_t done;        /* bytes sent or received so far; 0 between packets */
};

struct proxy_channel {
    struct channel channel; /* first, so that a hub's channel can be cast to its proxy channel */
    struct remote_hub *remote;
    enum proxy_state state;
    uint16_t id;           /* its index in the relay's `by_id` */
    uint16_t remote_id;    /* the id of its counterpart at the remote hub */
    bool has_backlog;      /* relay_pump() has more to do, even if the window sends nothing */
    uint64_t requested_at; /* when our window's connect request came */

    /* The position in the last credit that we sent for each FIFO. */
    uint32_t credited[CHANNEL_FIFOS];

    /* The packets that are part way onto the link, and part way off it. */
    struct partial_packet tx[CHANNEL_FIFOS];
    struct partial_packet rx[CHANNEL_FIFOS];
    struct proxy_lanes *lanes; /* NULL if the channel has none */
    LIST_ENTRY(proxy_channel) entry;
};

/* A connect request, a reply or a disconnect that waits for room on the link. */
struct control_parcel {
    uint64_t bytes[(WIRE_END_parcel + WIRE_END_call) / sizeof(uint64_t)];
};

/* A hub on another host: our link to it, and the proxy channels that use that link. */
struct remote_hub {
    struct link link; /* first, so that a link can be cast to its remote hub */
    struct relay *relay;
    const atomic_bool *has_ended; /* from its struct hub_config; may be NULL */
    struct control_parcel *control_queue;
    unsigned control_count;
    unsigned control_capacity;
    bool needs_flush;           /* it is in the relay's `to_flush` list */
    bool control_overflowed;    /* a control parcel could not be queued, so the session must end */
    uint64_t due;               /* when link_flush() is next due */
    unsigned vias_tried;        /* how far the search for a via hub has got */
    enum conn_status last_loss; /* why the link last went down */
    LIST_HEAD(, proxy_channel) proxies;
    SLIST_ENTRY(remote_hub) entry;
    SLIST_ENTRY(remote_hub) bucket_entry;
    SLIST_ENTRY(remote_hub) flush_entry;
};

/* Something that the hub reports to the event queues of its admin server. */
struct hub_event {
    enum hub_event_kind {
        EVENT_LINK_UP, /* or it has moved to another path */
        EVENT_LINK_DOWN,
        EVENT_PEER_OPENED, /* these two are about a proxy channel */
        EVENT_PEER_ENDED,
        EVENT_WRONG_KEY,
    } kind;
    enum conn_status status; /* why it went down or ended */
    uint32_t hub;            /* the remote hub's id */
    uint32_t via;            /* of a link that is up; HUB_NONE if it is direct */

    /* The addresses of a proxy channel's windows, on this host and on the other. */
    uint64_t near_window;
    uint64_t far_window;
};

/* What the relay needs done on its own host. */
struct relay_ops {
    /*
     * Connects to the window on this host that a remote hub has asked for. It leads to
     * relay_opened() or relay_ended(), perhaps at once.
     */
    void (*connect)(void *owner, struct proxy_channel *proxy);

    /* Replies to our window's connect request. With CONN_OK, it must attach the channel. */
    void (*reply)(void *owner, struct proxy_channel *proxy, enum conn_status status);

    /* Releases the channel, since the proxy channel is about to be freed. */
    void (*release)(void *owner, struct proxy_channel *proxy, enum conn_status status);

    /* Passes an event on to whoever watches the hub. */
    void (*report)(void *owner, struct hub_event event);
};

/* One shard's relay. */
struct relay {
    struct link_host host; /* the owner fills in all but `ops`, `dead_after` and `key` */
    const struct config *config;
    const struct relay_ops *ops;
    void *owner;
    uint64_t now;     /* the owner keeps it current */
    uint64_t due;     /* the earliest of the links' timers */
    uint64_t traffic; /* a counter that changes whenever windows' packets move */
    unsigned proxy_count;
    SLIST_HEAD(, remote_hub) remotes;
    SLIST_HEAD(, remote_hub) to_flush;
    SLIST_HEAD(, remote_hub) buckets[RELAY_BUCKETS];
    struct proxy_channel *by_id[RELAY_MAX_PROXIES];
};

/* Initialises a relay that is all zeros but for `host`, `ops` and `owner`. */
void relay_init(struct relay *relay, const struct config *config);

/* Closes every link, and frees every proxy channel and remote hub. */
void relay_close(struct relay *relay);

/*
 * Returns the remote hub with that id, creating its state if need be. NULL if the config has no
 * such hub on another host, or if there is no memory.
 */
struct remote_hub *relay_remote_hub(struct relay *relay, uint32_t id);

/* Starts to connect the link if it is down, or pings it if it is up. */
void relay_connect_or_ping(struct remote_hub *remote);

/* Ends the link and its proxy channels at once, with no retry. */
void relay_give_up(struct remote_hub *remote, enum conn_status status);

/*
 * Handles a connect request from a window on this host: makes its proxy channel and forwards the
 * request. If it returns CONN_OK, the `reply` callback follows later.
 */
enum conn_status relay_connect(struct relay *relay, const struct connect_request *request,
                               struct proxy_channel **proxy);

/* Tells the relay that the channel to our window has opened. */
void relay_opened(struct proxy_channel *proxy);

/*
 * Tells the relay that the channel to our window has ended, or was refused, with channel.status. It
 * may free the proxy channel.
 */
void relay_ended(struct proxy_channel *proxy);

/* Moves packets and credits from a proxy channel to its link. True if there were any. */
bool relay_pump(struct proxy_channel *proxy);

/* Handles a frame from the wire, which may be any bytes that had our EtherType or UDP port. */
void relay_input(struct relay *relay, const uint8_t *frame, size_t length, struct next_hop source);

/* Handles the start of a frame that found its UDP port closed: see link_bounced(). */
void relay_bounced(struct relay *relay, const uint8_t *frame);

/* Sends what was pumped, and runs the timers. */
void relay_flush(struct relay *relay);

/* True if every remote hub whose link is up has acknowledged all that the last pumps saw. */
bool relay_is_idle(const struct relay *relay);
