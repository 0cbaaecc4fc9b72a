/* What the parts of a relay ask of each other. */
#pragma once

#include "net/hub/relay.h"

/* Has the link flushed soon. */
static inline void touch(struct neighbour *neighbour)
{
    if (neighbour->touched)
        return;
    neighbour->touched = true;
    SLIST_INSERT_HEAD(&neighbour->relay->touched, neighbour, touched_entry);
}

/* calls.c */

void calls_deliver(struct link *link, const uint8_t *payload, size_t length);
void calls_send_notices(struct neighbour *neighbour);

/* The session has ended, and its mirrors end with it. With `may_return`, recent calls are kept. */
void calls_lose(struct neighbour *neighbour, enum conn_status status, bool may_return);

/* mirror.c */

enum pumped {
    PUMPED_NOTHING = 0,
    PUMPED_SOME = 1,
    PUMPED_NOT_ALL = 2,
};

static inline uint64_t parcel_header(enum parcel_kind kind, unsigned mirror, size_t length)
{
    return bits_parcel_kind(kind) | bits_parcel_mirror(mirror) | bits_parcel_length(length);
}

/* Returns bits of enum pumped. */
unsigned mirror_pump(struct mirror *mirror, uint64_t now);

/* Takes a packet or credit parcel. False if the far end broke the protocol. */
bool mirror_take(struct mirror *mirror, uint64_t parcel, const uint8_t *body);

/* Publishes the packets that were taken. */
void mirror_publish(struct mirror *mirror);

/* The same for one FIFO, whose `index` in parcels is its role, or CHANNEL_FIFOS + its lane. */
unsigned pump_packets(struct mirror *mirror, unsigned index, struct consumer *fifo,
                      struct crossing *crossing, uint64_t now);
unsigned pump_credit(struct mirror *mirror, unsigned index, const struct producer *fifo,
                     uint32_t *credited, uint64_t now);
bool take_piece(struct producer *fifo, struct crossing *crossing, uint64_t parcel,
                const uint8_t *body);
bool take_credit(struct consumer *fifo, uint64_t parcel, const uint8_t *body);

/* lanes.c: the same again, for a mirror whose channel has lanes. */

bool lanes_init(struct mirror *mirror);
void lanes_free(struct mirror *mirror);
unsigned lanes_pump(struct mirror *mirror, uint64_t now);
bool lanes_take(struct mirror *mirror, uint64_t parcel, const uint8_t *body);
void lanes_publish(struct mirror *mirror);
