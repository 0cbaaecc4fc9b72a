/*
 * What the provider sends, as a window's messages. Fields are in the host's byte order.
 *
 *   short        SHORT, with its bytes
 *   eager        EAGER, then EAGER_BODY
 *   rendezvous   OFFER; once a receive has matched, CLEAR comes back; then BODY
 *
 * Bodies leave in the order of their CLEARs, so they need no names.
 */
#pragma once

#include "shfi/window.h"

enum ofi_kind {
    OFI_SHORT,
    OFI_EAGER,
    OFI_EAGER_BODY,
    OFI_OFFER,
    OFI_CLEAR, /* with the length that is wanted */
    OFI_BODY,
    OFI_RECEIPT, /* the whole message has been taken */
    OFI_REFUSAL, /* its endpoint has closed */
    OFI_WRITTEN, /* an RMA write with completion data has been applied */
};

/* A window's tag is | from: 12 | to: 12 | flags: 4 | kind: 4 |, where the first two are endpoints.
 */
enum {
    OFI_KIND_BITS = 0x0F,
    OFI_IS_TAGGED = 0x10,
    OFI_HAS_DATA = 0x20,
    OFI_WANTS_RECEIPT = 0x40,
    OFI_TO_SHIFT = 8,
    OFI_FROM_SHIFT = 20,
    OFI_ENDPOINTS = 4096,
};

/* A short message has only the first two. */
struct ofi_heading {
    uint64_t tag;
    uint64_t data;
    uint64_t length;
    uint64_t send; /* the sender's number for it */
};

enum {
    OFI_SHORT_HEADING = offsetof(struct ofi_heading, length),
    OFI_SHORT_MAX = SHFI_SHORT_MAX - OFI_SHORT_HEADING,
    OFI_EAGER_MAX = 64 << 10,
};

/* As fi_getname() gives it. */
struct ofi_address {
    shfi_address window;
    uint64_t endpoint;
};
