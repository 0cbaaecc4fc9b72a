/*
 * The commands that a hub serves, and the data in their boxes. docs/tools.md gives each command's
 * arguments.
 */
#pragma once

#include "net/admin/reports.h"

/* Numbered as mlx4's are. The last three have no counterpart there. */
enum hub_opcode {
    HUB_QUERY_FW = 0x04,
    HUB_QUERY_ADAPTER = 0x06,
    HUB_INIT_PORT = 0x09,
    HUB_CLOSE_PORT = 0x0A,
    HUB_MAP_EQ = 0x12,
    HUB_SW2HW_EQ = 0x13,
    HUB_HW2SW_EQ = 0x14,
    HUB_QUERY_EQ = 0x15,
    HUB_NOP = 0x31,
    HUB_QUERY_PORT = 0x43,
    HUB_SENSE_PORT = 0x4D,
    HUB_QUERY_IF_STAT = 0x54,
    HUB_SW2HW_CAPTURE = 0xE00,
    HUB_HW2SW_CAPTURE = 0xE01,
    HUB_QUERY_CAPTURE = 0xE02,
};

/* The bits of an event queue's mask. */
enum {
    EVENTS_LINK = 1,
    EVENTS_PEER = 2,
    EVENTS_ERROR = 4,
    EVENTS_ALL = 7,
};

/* SENSE_PORT's out value. */
enum sense {
    SENSE_ANSWERED, /* the host answered a ping */
    SENSE_LOST,     /* the link went down, and its report says why */
    SENSE_SILENT,   /* neither happened in the time allowed */
};

/* A capture is a stream of these, each followed by its frame and padded to 8 bytes. */
struct captured_frame {
    uint64_t time_ns; /* since 1970 */
    uint16_t length;  /* on the wire */
    uint16_t kept;    /* how many of those bytes follow */
    uint16_t port;
    uint16_t outgoing;
};

enum {
    CAPTURE_MOST_BYTES = 9216 /* of one frame */
};
