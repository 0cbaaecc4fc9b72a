/*
 * GUPS updates: 32-byte elements, four to a line, which the target applies with no reply.
 *
 * The writer takes a run of free lines and fills in only each element's address and value, so the
 * loop that scatters updates among peers has no branch that depends on the peer. The headers are
 * stamped when the run is published.
 */
#pragma once

#include "fifo/fifo.h"
#include "region/region.h"

enum {
    GUPS_RUN_LINES = 32,
    GUPS_BODY_OFFSET = 16, /* of an element's address and value */
};

struct gups_writer {
    uint8_t *cursor;
    uint8_t *end; /* the same as the cursor when there is no room */
    uint8_t *start;
    struct producer *fifo;
    uint64_t first_word; /* of an element, without its type */
};

static inline bool gups_op_is_known(shfi_op op)
{
    return op == SHFI_ADD || op == SHFI_AND || op == SHFI_OR || op == SHFI_XOR || op == SHFI_SWAP;
}

struct gups_writer gups_writer(struct producer *fifo, uint32_t job, unsigned isr, unsigned window);

/* Takes a new run, after the last was appended. False if the FIFO is full. */
bool gups_open_run(struct gups_writer *writer);

/* Appends what the run holds to the FIFO, for the caller to publish. */
void gups_append_run(struct gups_writer *writer);

/* `address` is a multiple of 8 plus the opcode. False if the run is full. */
static inline bool gups_write(struct gups_writer *writer, uint64_t address, uint64_t value)
{
    uint8_t *element = writer->cursor;

    if (unlikely(element == writer->end))
        return false;
    writer->cursor = element + WIRE_END_gups;
    *(uint64_t *)(element + GUPS_BODY_OFFSET) = htobe64(address);
    *(uint64_t *)(element + GUPS_BODY_OFFSET + 8) = htobe64(value);
    return true;
}

struct gups_target {
    const struct regions *regions;
    struct shfi_counters *counters;
    uint32_t job;
};

/* Applies the GUPS packets at the FIFO's tail, up to `most`. Returns how many updates it refused.
 */
unsigned gups_apply(const struct gups_target *target, struct consumer *fifo, unsigned most);
