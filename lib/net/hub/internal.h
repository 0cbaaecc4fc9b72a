/* The functions that the source files of a relay call in each other. */
#pragma once

#include "net/hub/relay.h"

/* Has the next relay_flush() flush the link to this hub. */
static inline void schedule_flush(struct remote_hub *remote)
{
    if (remote->needs_flush)
        return;
    remote->needs_flush = true;
    SLIST_INSERT_HEAD(&remote->relay->to_flush, remote, flush_entry);
}

/* connect.c */

/* The link's `deliver` callback: handles each parcel in the payload of one data frame. */
void relay_receive_parcels(struct link *link, const uint8_t *payload, size_t length);

/* Writes as many of the queued control parcels to the link as it has room for. */
void relay_send_control_parcels(struct remote_hub *remote);

/*
 * Ends a remote hub's proxy channels, because the link's session has ended. With `may_retry`, those
 * whose connect request has not timed out are kept, and the link is connected again.
 */
void relay_end_proxies(struct remote_hub *remote, enum conn_status status, bool may_retry);

/* proxy.c */

/*
 * To pump is to move packets and credits from a proxy channel to its link. These are the bits of
 * the result.
 */
enum pumped {
    PUMPED_NOTHING = 0,
    PUMPED_SOME = 1,    /* something was written to the link */
    PUMPED_NOT_ALL = 2, /* something is still waiting */
};

/* Makes a parcel's header. `proxy` is the id of the proxy channel at the receiving hub. */
static inline uint64_t parcel_header(enum parcel_kind kind, unsigned proxy, size_t length)
{
    return bits_parcel_kind(kind) | bits_parcel_mirror(proxy) | bits_parcel_length(length);
}

/* Pumps every FIFO and lane of a proxy channel. Returns bits of enum pumped. */
unsigned proxy_pump(struct proxy_channel *proxy, uint64_t now);

/* Handles a packet parcel or a credit parcel. False if the remote hub broke the protocol. */
bool proxy_receive(struct proxy_channel *proxy, uint64_t parcel, const uint8_t *body);

/* Makes the packets that proxy_receive() has written visible to the window. */
void proxy_publish(struct proxy_channel *proxy);

/*
 * Sends packets from one FIFO, whose `index` in parcels is its role, or CHANNEL_FIFOS plus its
 * lane. Returns bits of enum pumped.
 */
unsigned pump_packets(struct proxy_channel *proxy, unsigned index, struct consumer *fifo,
                      struct partial_packet *partial, uint64_t now);

/*
 * Sends a credit if the window has consumed more of that FIFO than *credited. Returns bits of enum
 * pumped.
 */
unsigned pump_credit(struct proxy_channel *proxy, unsigned index, const struct producer *fifo,
                     uint32_t *credited, uint64_t now);

/* Writes a packet, or one piece of it, to a FIFO. False if the parcel breaks the protocol. */
bool receive_piece(struct producer *fifo, struct partial_packet *partial, uint64_t parcel,
                   const uint8_t *body);

/* Gives space in a FIFO back to the window. False if the parcel breaks the protocol. */
bool receive_credit(struct consumer *fifo, uint64_t parcel, const uint8_t *body);

/* lanes.c: for a proxy channel that has lanes. */

/* Allocates proxy->lanes. False if there is no memory. */
bool lanes_init(struct proxy_channel *proxy);

/* Unmaps the lanes, and frees proxy->lanes. */
void lanes_free(struct proxy_channel *proxy);

/* The lanes' parts of proxy_pump(), proxy_receive() and proxy_publish(). */
unsigned lanes_pump(struct proxy_channel *proxy, uint64_t now);
bool lanes_receive(struct proxy_channel *proxy, uint64_t parcel, const uint8_t *body);
void lanes_publish(struct proxy_channel *proxy);
