/*
 * The provider's wire protocol. Each item below is one message between two windows. Fields are in
 * the host's byte order.
 *
 *   short        SHORT, which holds the header and the payload
 *   eager        EAGER (the header), then EAGER_BODY
 *   rendezvous   RTS; once a receive has matched, CTS comes back; then BODY
 *
 * Bodies are sent in the order of their CTSs, so a body needs no header to identify it.
 */
#pragma once

#include "shfi/window.h"

enum ofi_kind {
    OFI_SHORT,
    OFI_EAGER,
    OFI_EAGER_BODY,
    OFI_RTS, /* request to send */
    OFI_CTS, /* clear to send, with the length that the receiver wants */
    OFI_BODY,
    OFI_ACK,        /* the whole message has arrived, and its sender asked to be told */
    OFI_NACK,       /* the destination endpoint has closed */
    OFI_WRITE_DATA, /* an RMA write with FI_REMOTE_CQ_DATA has been applied */
};

/*
 * The 32-bit tag of a window's message, called `window_tag` to tell it from libfabric's tag, is
 *
 *   | source endpoint: 12 | destination endpoint: 12 | flags: 4 | kind: 4 |
 */
enum {
    OFI_KIND_BITS = 0x0F,
    OFI_IS_TAGGED = 0x10,
    OFI_HAS_DATA = 0x20,
    OFI_WANTS_ACK = 0x40,
    OFI_TO_SHIFT = 8,
    OFI_FROM_SHIFT = 20,
    OFI_ENDPOINTS = 4096,
};

/* A short message carries only `tag` and `data`. */
struct ofi_header {
    uint64_t tag;
    uint64_t data; /* remote CQ data */
    uint64_t length;
    uint64_t send_id; /* the number of the sender's op, which a CTS, ACK or NACK echoes */
};

enum {
    OFI_SHORT_HEADER = offsetof(struct ofi_header, length),
    OFI_SHORT_MAX = SHFI_SHORT_MAX - OFI_SHORT_HEADER,
    OFI_EAGER_MAX = 64 << 10,
};

/* An endpoint's address, as fi_getname() gives it. */
struct ofi_address {
    shfi_address window;
    uint64_t endpoint;
};
