/*
 * GUPS updates: 32-byte elements, four to a line, which the target applies with no reply.
 *
 * The writer takes a run of free lines and fills in only each element's address and value, so the
 * loop that scatters updates among peers has no branch that depends on the peer. The headers are
 * stamped when the run is published.
 */
#pragma once

#include "core/fifo/fifo.h"
#include "hfi/region/region.h"

enum {
    GUPS_RUN_LINES = 16,
    GUPS_DEPTH = 64, /* updates whose words are on their way */
    GUPS_TURN = 32,
    GUPS_BODY_OFFSET = 16, /* of an element's address and value */
};

struct gups_writer {
    uint8_t *cursor;
    uint8_t *end; /* the same as the cursor when there is no room */
    uint8_t *start;
    size_t lead;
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

static inline bool gups_run_is_open(const struct gups_writer *writer)
{
    return writer->start;
}

/* Leaves the writer with no run and no room. */
static inline void gups_drop_run(struct gups_writer *writer)
{
    writer->start = writer->cursor = writer->end = NULL;
}

/* Appends what the run holds to the FIFO, for the caller to publish. */
void gups_append_run(struct gups_writer *writer);

/* `address` is a multiple of 8 plus the opcode. False if the run is full. */
static inline bool gups_write(struct gups_writer *writer, uint64_t address, uint64_t value)
{
    uint8_t *element = writer->cursor;

    if (unlikely(element == writer->end))
        return false;
    writer->cursor = element + WIRE_END_gups;
    prefetch_for_write(element + writer->lead);
    *(uint64_t *)(element + GUPS_BODY_OFFSET) = htobe64(address);
    *(uint64_t *)(element + GUPS_BODY_OFFSET + 8) = htobe64(value);
    return true;
}

/*
 * Each word is a cache and TLB miss, so an update that has been checked waits in a pipeline while
 * its word is fetched. The misses overlap with other work only if the two come in short turns: add
 * at most GUPS_TURN updates at `end`, and then call gups_pump().
 */
struct gups_target {
    struct pending_update {
        uintptr_t word; /* with the opcode in its low bits */
        uint64_t value;
    } *oldest, *fetched, *end;

    /* The region of the last update, which is nearly always that of the next. */
    struct recent_region {
        uint64_t key;
        uint64_t bytes; /* in whole words */
        uintptr_t base;
    } recent;

    const struct regions *regions;
    struct shfi_counters *counters;
    uint32_t job;
    enum region_status refusal; /* the last */
    struct pending_update pipeline[8 * GUPS_DEPTH];
};

void gups_target_init(struct gups_target *target, const struct regions *regions,
                      struct shfi_counters *counters, uint32_t job);

/* Starts to fetch the words of the new updates, and applies as many old ones. */
void gups_pump(struct gups_target *target);

/* Takes in the GUPS packets at the FIFO's tail, up to `most`. Returns how many updates it refused.
 */
unsigned gups_take(struct gups_target *target, struct consumer *fifo, unsigned most);

static inline bool gups_is_drained(const struct gups_target *target)
{
    return target->end == target->pipeline;
}

/* Applies all that is in the pipeline. */
void gups_drain(struct gups_target *target);

/* Must come before a region is deregistered. */
static inline void gups_forget_regions(struct gups_target *target)
{
    gups_drain(target);
    target->recent = (struct recent_region){0};
}
