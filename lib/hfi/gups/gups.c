#include "hfi/gups/gups.h"

/* Writing. */

struct gups_writer gups_writer(struct producer *fifo, uint32_t job, unsigned isr, unsigned window)
{
    return (struct gups_writer){.fifo = fifo,
                                .first_word = bits_gups_job_id(job) | bits_gups_dst_isr(isr) |
                                              bits_gups_dst_win(window)};
}

bool gups_open_run(struct gups_writer *writer)
{
    struct producer *fifo = writer->fifo;
    uint32_t before_wrap = fifo->lines - (fifo->head & (fifo->lines - 1));
    uint32_t lines = RTE_MIN(producer_room(fifo, GUPS_RUN_LINES),
                             RTE_MIN(before_wrap, (uint32_t)GUPS_RUN_LINES));

    if (!lines)
        return false;
    writer->start = writer->cursor = producer_next(fifo);
    writer->end = writer->start + (size_t)lines * LINE_BYTES;
    writer->lead = producer_lead(fifo, lines);
    return true;
}

static inline void append_line(struct producer *fifo, uint8_t *line, uint64_t first_word,
                               unsigned elements)
{
    struct header header = {{first_word | bits_gups_header_type(PACKET_GUPS_1 + elements - 1)}};

    for (unsigned i = 1; i < elements; i++)
        memcpy(line + i * WIRE_END_gups, &header, sizeof header);
    producer_append(fifo, header, 1, elements * WIRE_END_gups);
}

void gups_append_run(struct gups_writer *writer)
{
    struct producer fifo = *writer->fifo; /* a copy, which the lines cannot alias */
    const uint64_t first_word = writer->first_word;
    const uint8_t *end = writer->cursor;
    uint8_t *line = writer->start;

    for (; end - line >= LINE_BYTES; line += LINE_BYTES)
        append_line(&fifo, line, first_word, GUPS_PER_LINE);
    if (line != end)
        append_line(&fifo, line, first_word, (end - line) / WIRE_END_gups);
    *writer->fifo = fifo;
    gups_drop_run(writer);
}

/* Applying. */

enum {
    READ_AHEAD_BYTES = FIFO_READ_AHEAD_LINES * LINE_BYTES
};

void gups_target_init(struct gups_target *target, const struct regions *regions,
                      struct shfi_counters *counters, uint32_t job)
{
    *target = (struct gups_target){.regions = regions, .counters = counters, .job = job};
    target->oldest = target->fetched = target->end = target->pipeline;
}

static inline uint64_t *word_at(uintptr_t address)
{
    return (uint64_t *)address; // NOLINT(performance-no-int-to-ptr)
}

static inline void apply_update(const struct pending_update *update)
{
    uintptr_t word = update->word;

    if (likely((word - OPCODE_XOR) % 8 == 0))
        *word_at(word - OPCODE_XOR) ^= update->value;
    else if (word % 8 == OPCODE_ADD)
        *word_at(word - OPCODE_ADD) += update->value;
    else if (word % 8 == OPCODE_OR)
        *word_at(word - OPCODE_OR) |= update->value;
    else if (word % 8 == OPCODE_AND)
        *word_at(word - OPCODE_AND) &= update->value;
    else
        *word_at(word - OPCODE_SWAP) = update->value;
}

void gups_pump(struct gups_target *target)
{
    struct pending_update *next = target->fetched;
    struct pending_update *end = target->end;

    for (; next < end && next - target->oldest < GUPS_DEPTH; next++)
        prefetch_for_write(word_at(next->word));
    if (next < end) {
        /* Each word is prefetched twice, because a busy processor drops prefetches. */

#pragma GCC unroll 2
        for (; next < end; next++) {
            prefetch_for_write(word_at(next->word));
            prefetch_for_write(word_at(next[-GUPS_DEPTH / 2].word));
            apply_update(next - GUPS_DEPTH);
        }
        target->counters->updates += end - GUPS_DEPTH - target->oldest;
        target->oldest = end - GUPS_DEPTH;
    }
    if (unlikely(end + GUPS_TURN > target->pipeline + RTE_DIM(target->pipeline))) {
        target->oldest = memcpy(target->pipeline, target->oldest, GUPS_DEPTH * sizeof *end);
        target->end = target->oldest + GUPS_DEPTH;
    }
    target->fetched = target->end;
}

void gups_drain(struct gups_target *target)
{
    gups_pump(target);
    for (const struct pending_update *update = target->oldest; update < target->end; update++)
        apply_update(update);
    target->counters->updates += target->end - target->oldest;
    target->oldest = target->fetched = target->end = target->pipeline;
}

/* Makes the element's region the recent one, or counts why it cannot be applied. */
static __rte_noinline bool admit_element(struct gups_target *target, uint64_t first_word,
                                         uint64_t address)
{
    const struct region *region = NULL;
    enum region_status status = REGION_STALE;

    if (gups_job_id(&first_word) != target->job)
        target->counters->wrong_job++;
    else if (!gups_op_is_known(address % 8))
        target->counters->malformed++;
    else
        status = region_admit(target->regions, address - address % 8, sizeof(uint64_t),
                              SHFI_ALLOW_ATOMIC, target->counters, &region);
    if (status)
        target->refusal = status;
    else
        target->recent = (struct recent_region){region->key, region->bytes - region->bytes % 8,
                                                (uintptr_t)region->base};
    return !status;
}

static inline uint64_t address_in(const uint8_t *element)
{
    return be64toh(fifo_load(element + GUPS_BODY_OFFSET));
}

static inline struct pending_update translate_element(struct recent_region region, uint64_t address,
                                                      const uint8_t *element)
{
    return (struct pending_update){region.base + (address - region.key),
                                   be64toh(fifo_load(element + GUPS_BODY_OFFSET + 8))};
}

/* The slow path: takes any line, checking each element fully. Returns how many it refused. */
static __rte_noinline unsigned take_line(struct gups_target *target, const uint8_t *line,
                                         unsigned elements)
{
    unsigned refused = 0;

    for (const uint8_t *element = line; elements--; element += WIRE_END_gups) {
        uint64_t address = address_in(element);

        if (admit_element(target, fifo_load(element), address))
            *target->end++ = translate_element(target->recent, address, element);
        else
            refused++;
    }
    return refused;
}

/*
 * The fast path, for a usual line: four elements with equal headers, all in the recent region, and
 * either all swaps or all ADD, AND, OR or XOR. False for any other line. The caller has checked the
 * job id and type in `first_word`.
 */
static inline bool take_usual_line(struct pending_update *into, struct recent_region region,
                                   const uint8_t *line, uint64_t first_word)
{
    uint64_t any_bits = 0;
    uint64_t all_bits = UINT64_MAX;

#pragma GCC unroll 4
    for (int i = 0; i < GUPS_PER_LINE; i++) {
        const uint8_t *element = line + i * WIRE_END_gups;
        uint64_t address = address_in(element);

        if (unlikely(address - region.key >= region.bytes ||
                     (i && fifo_load(element) != first_word)))
            return false;
        into[i] = translate_element(region, address, element);
        any_bits |= address;
        all_bits &= address;
    }
    return likely(any_bits % 8 <= OPCODE_XOR) || all_bits % 8 == OPCODE_SWAP;
}

/* Takes usual lines until one is not. Returns how many. */
static inline unsigned take_usual_lines(struct gups_target *target, const struct consumer *shared,
                                        unsigned most)
{
    const uint64_t identity = bits_gups_job_id(UINT32_MAX) | bits_gups_header_type(UINT8_MAX);
    const uint64_t usual = bits_gups_job_id(target->job) | bits_gups_header_type(PACKET_GUPS_4);
    const struct recent_region region = target->recent;
    struct pending_update *into = target->end;
    struct consumer fifo = *shared;
    struct header header;

    for (const uint8_t *line; most && (line = consumer_peek(&fifo, &header)); most--) {
        if (unlikely((header.word[0] & identity) != usual ||
                     !take_usual_line(into, region, line, header.word[0])))
            break;
        /* A sender that is busy enough to fill lines is usually well ahead. */
        __builtin_prefetch(line + READ_AHEAD_BYTES);
        __builtin_prefetch(line + READ_AHEAD_BYTES + CACHE_LINE_BYTES);
        into += GUPS_PER_LINE;
        consumer_advance(&fifo, 1);
    }
    target->end = into;
    return fifo.tail - shared->tail;
}

unsigned gups_take(struct gups_target *target, struct consumer *fifo, unsigned most)
{
    unsigned refused = 0;
    struct header header;

    if (unlikely(target->end != target->fetched))
        gups_pump(target);
    for (const uint8_t *line; most && (line = consumer_peek(fifo, &header)) &&
                              type_is_gups(gups_header_type(&header));) {
        unsigned lines =
            take_usual_lines(target, fifo, RTE_MIN(most, (unsigned)GUPS_TURN / GUPS_PER_LINE));

        if (unlikely(!lines)) {
            refused += take_line(target, line, gups_elements(gups_header_type(&header)));
            lines = 1;
        }
        consumer_advance(fifo, lines);
        most -= lines;
        gups_pump(target);
    }
    return refused;
}
