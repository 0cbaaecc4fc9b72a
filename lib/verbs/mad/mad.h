/* What the users of QP1 have in common. Like the engine, they do no I/O and read no clock. */
#pragma once

#include "core/wire/mad.h"
#include "verbs/roce/engine.h"

/* A host's processes share QP1, so the identifiers that they make up have their window's number on
 * top. */
enum {
    ID_WINDOW_SHIFT = 23,
    TRANSACTION_WINDOW_SHIFT = 32 + ID_WINDOW_SHIFT,
};

/* For an answer, `from` and `to` are the question's, swapped. */
struct mad_route {
    struct qp_path path;
    uint32_t qkey;
};

typedef void mad_sender(void *owner, const struct mad_route *route, const uint8_t *mad);

static inline uint64_t guid_of(uint32_t address)
{
    return (uint64_t)(ROCE_VENDOR_ID << 8 | ROCE_PART_ID) << 32 | be32toh(address);
}
