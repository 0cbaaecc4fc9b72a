/*
 * GUPS updates, named after the benchmark (giga-updates per second): atomics on 8-byte words that
 * the target applies with no reply. Each is a 32-byte element, and a packet is a line of up to
 * four.
 *
 * The writer takes a run of free lines in the FIFO of requests and fills in only each element's
 * address and value, so the loop that scatters updates among peers has no branch that depends on
 * the peer. The headers are written when the run is appended to the FIFO.
 */
#pragma once

#include "core/fifo/fifo.h"
#include "hfi/region/region.h"

enum {
    GUPS_RUN_LINES = 16,
    GUPS_DEPTH = 64,       /* updates whose words are being prefetched at once */
    GUPS_TURN = 32,        /* the most updates that may be added between calls of gups_pump() */
    GUPS_BODY_OFFSET = 16, /* of an element's address and value */
};

/* The sending side, for one peer. */
struct gups_writer {
    uint8_t *cursor; /* where the next element goes */
    uint8_t *end;    /* of the run; equal to the cursor when there is no room */
    uint8_t *start;  /* of the run; NULL if none is open */
    size_t lead;     /* how many bytes ahead of the cursor to prefetch */
    struct producer *fifo;
    uint64_t first_word; /* of an element, without its type */
};

/* True for the operations that an update can carry: those with one operand. */
static inline bool gups_op_is_known(shfi_op op)
{
    return op == SHFI_ADD || op == SHFI_AND || op == SHFI_OR || op == SHFI_XOR || op == SHFI_SWAP;
}

/* A writer with no run open, for updates to that ISR and window. */
struct gups_writer gups_writer(struct producer *fifo, uint32_t job, unsigned isr, unsigned window);

/* Opens a run. The previous one must have been appended. False if the FIFO is full. */
bool gups_open_run(struct gups_writer *writer);

/* True between gups_open_run() and the run's appending or dropping. */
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

/*
 * Adds an update to the run. `address` is the word's, plus the opcode. False if there is no room.
 */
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
 * The receiving side, for a whole window. Each word is a cache and TLB miss, so an update that has
 * been checked waits in a pipeline while its word is prefetched. The misses overlap with other work
 * only if the two alternate often: add at most GUPS_TURN updates at `end`, and then call
 * gups_pump(). The updates from `oldest` to `fetched` are being prefetched, and those from
 * `fetched` to `end` are new.
 */
struct gups_target {
    struct pending_update {
        uintptr_t word; /* with the opcode in its low bits */
        uint64_t value;
    } *oldest, *fetched, *end;

    /* The region of the last update, which is nearly always that of the next. */
    struct recent_region {
        uint64_t key;
        uint64_t bytes; /* rounded down to whole words */
        uintptr_t base;
    } recent;

    const struct regions *regions;
    struct shfi_counters *counters;
    uint32_t job;
    enum region_status refusal; /* why the last refused update was refused */
    struct pending_update pipeline[8 * GUPS_DEPTH];
};

/* Sets up an empty pipeline, which accepts only that job's updates. */
void gups_target_init(struct gups_target *target, const struct regions *regions,
                      struct shfi_counters *counters, uint32_t job);

/* Starts to prefetch the new updates' words, and applies all but the newest GUPS_DEPTH updates. */
void gups_pump(struct gups_target *target);

/*
 * Moves up to `most` GUPS packets from the FIFO into the pipeline, and stops at any other packet.
 * Returns how many updates it refused.
 */
unsigned gups_take(struct gups_target *target, struct consumer *fifo, unsigned most);

/* True if the pipeline is empty. */
static inline bool gups_is_drained(const struct gups_target *target)
{
    return target->end == target->pipeline;
}

/* Applies all that is in the pipeline. */
void gups_drain(struct gups_target *target);

/* Drops every pointer into a region. Call it before a region is deregistered. */
static inline void gups_forget_regions(struct gups_target *target)
{
    gups_drain(target);
    target->recent = (struct recent_region){0};
}
