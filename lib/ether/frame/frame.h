/*
 * What the two ends of a lane of Ethernet frames agree on.
 *
 * A lane (core/channel/lane.h) is a FIFO from one transmit queue to one receive queue. Its records
 * (core/fifo/record.h) hold either a frame's bytes or, for zero-copy, one descriptor for each of
 * the frame's segments. A descriptor gives an area of the sender's memory, an offset and a length.
 */
#pragma once

#include <rte_mbuf.h>

#include "core/channel/lane.h"
#include "core/fifo/record.h"

enum {
    FRAME_MAX_BYTES = 65536 + 64, /* the longest IP packet, with its Ethernet header and tags */
    FRAME_NO_HASH = 0,            /* a record's tag is the frame's RSS hash, or this */

    /*
     * The areas that a descriptor can name: the lane's spill buffer (see sw_ring.h), and then the
     * sender's mbuf pools.
     */
    AREA_SPILL = 0,
    AREA_FIRST_POOL = 1,
    AREAS = 9,
};
