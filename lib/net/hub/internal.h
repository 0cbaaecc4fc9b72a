/* What the parts of a relay ask of each other. */
#pragma once

#include "net/hub/relay.h"

/* Has the link flushed soon. */
static inline void schedule_flush(struct remote_hub *remote)
{
    if (remote->needs_flush)
        return;
    remote->needs_flush = true;
    SLIST_INSERT_HEAD(&remote->relay->to_flush, remote, flush_entry);
}

/* calls.c */

void relay_receive_parcels(struct link *link, const uint8_t *payload, size_t length);
void relay_send_control_parcels(struct remote_hub *remote);

/* The session has ended, and its mirrors end with it. With `may_retry`, recent calls are kept. */
void relay_end_proxies(struct remote_hub *remote, enum conn_status status, bool may_retry);

/* mirror.c */

enum pumped {
    PUMPED_NOTHING = 0,
    PUMPED_SOME = 1,
    PUMPED_NOT_ALL = 2,
};

static inline uint64_t parcel_header(enum parcel_kind kind, unsigned proxy, size_t length)
{
    return bits_parcel_kind(kind) | bits_parcel_mirror(proxy) | bits_parcel_length(length);
}

/* Returns bits of enum pumped. */
unsigned proxy_pump(struct proxy_channel *proxy, uint64_t now);

/* Takes a packet or credit parcel. False if the far end broke the protocol. */
bool proxy_receive(struct proxy_channel *proxy, uint64_t parcel, const uint8_t *body);

/* Publishes the packets that were taken. */
void proxy_publish(struct proxy_channel *proxy);

/* The same for one FIFO, whose `index` in parcels is its role, or CHANNEL_FIFOS + its lane. */
unsigned pump_packets(struct proxy_channel *proxy, unsigned index, struct consumer *fifo,
                      struct partial_packet *partial, uint64_t now);
unsigned pump_credit(struct proxy_channel *proxy, unsigned index, const struct producer *fifo,
                     uint32_t *credited, uint64_t now);
bool receive_piece(struct producer *fifo, struct partial_packet *partial, uint64_t parcel,
                   const uint8_t *body);
bool receive_credit(struct consumer *fifo, uint64_t parcel, const uint8_t *body);

/* lanes.c: the same again, for a mirror whose channel has lanes. */

bool lanes_init(struct proxy_channel *proxy);
void lanes_free(struct proxy_channel *proxy);
unsigned lanes_pump(struct proxy_channel *proxy, uint64_t now);
bool lanes_receive(struct proxy_channel *proxy, uint64_t parcel, const uint8_t *body);
void lanes_publish(struct proxy_channel *proxy);
