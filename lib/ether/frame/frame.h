/* What the two ends of a lane of Ethernet frames agree on. */
#pragma once

#include <rte_mbuf.h>

#include "core/channel/lane.h"
#include "core/fifo/record.h"

enum {
    FRAME_MAX_BYTES = 65536 + 64, /* the longest IP packet, with its Ethernet header and tags */
    FRAME_NO_HASH = 0,            /* a record's tag is the frame's RSS hash, or this */

    /* A descriptor names the lane's spill, or one of the sender's mbuf pools. */
    AREA_SPILL = 0,
    AREA_FIRST_POOL = 1,
    AREAS = 9,
};
