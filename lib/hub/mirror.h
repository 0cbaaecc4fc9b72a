/* The data path of one mirror: FIFOs to parcels, and back. For relay.c. */
#pragma once

#include "hub/relay.h"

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
