/*
 * What the users of QP1 have in common. They are the connection manager (cm.h) and the Device
 * Management agent (agent.h), which exchange management datagrams (MADs) with other hosts and
 * processes. Like the engine, they do no I/O and read no clock.
 */
#pragma once

#include "core/wire/mad.h"
#include "verbs/roce/engine.h"

/*
 * A host's processes share QP1. So the communication IDs and transaction IDs that a process chooses
 * have its window number in their top bits, and a reply can be forwarded to it.
 */
enum {
    ID_WINDOW_SHIFT = 23,
    TRANSACTION_WINDOW_SHIFT = 32 + ID_WINDOW_SHIFT,
};

/* Where a MAD goes. For a response, `from` and `to` are those of the request, swapped. */
struct mad_route {
    struct qp_path path;
    uint32_t qkey;
};

/* Sends a MAD. `owner` is the engine's. The MAD is copied, and may be lost. */
typedef void mad_sender(void *owner, const struct mad_route *route, const uint8_t *mad);

/* The GUID of the device that has that IPv4 address. */
static inline uint64_t guid_of(uint32_t address)
{
    return (uint64_t)(ROCE_VENDOR_ID << 8 | ROCE_PART_ID) << 32 | be32toh(address);
}
