#include "gups/gups.h"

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

    writer->start = writer->cursor = producer_next(fifo);
    writer->end = writer->start + (size_t)lines * LINE_BYTES;
    return lines;
}

static inline void append_line(struct gups_writer *writer, uint8_t *line, unsigned elements)
{
    struct header header = {
        {writer->first_word | bits_gups_header_type(PACKET_GUPS_1 + elements - 1)}};

    for (unsigned i = 1; i < elements; i++)
        memcpy(line + i * WIRE_END_gups, &header, sizeof header);
    producer_append(writer->fifo, header, 1, elements * WIRE_END_gups);
}

void gups_append_run(struct gups_writer *writer)
{
    uint8_t *line = writer->start;

    for (; writer->cursor - line >= LINE_BYTES; line += LINE_BYTES)
        append_line(writer, line, GUPS_PER_LINE);
    if (line != writer->cursor)
        append_line(writer, line, (writer->cursor - line) / WIRE_END_gups);
    writer->start = writer->cursor = writer->end = NULL;
}

/* Applying. Each word is a cache and TLB miss, so it is fetched well before it is changed. */

enum {
    IN_FLIGHT = 64
};

struct pending {
    uintptr_t word; /* with the opcode in its low bits */
    uint64_t value;
};

/* The region of the last update, which is nearly always that of the next. */
struct recent {
    uint64_t key;
    uint64_t bytes; /* in whole words */
    uintptr_t base;
};

static inline void apply(struct pending update)
{
    unsigned opcode = update.word % 8;
    uint64_t *word = (uint64_t *)(update.word - opcode); // NOLINT(performance-no-int-to-ptr)

    if (opcode == OPCODE_XOR)
        *word ^= update.value;
    else if (opcode == OPCODE_ADD)
        *word += update.value;
    else if (opcode == OPCODE_OR)
        *word |= update.value;
    else if (opcode == OPCODE_AND)
        *word &= update.value;
    else
        *word = update.value;
}

static __rte_noinline struct recent admit(const struct gups_target *target, uint64_t first_word,
                                          uint64_t address)
{
    const struct region *region = NULL;

    if (gups_job_id(&first_word) != target->job)
        target->counters->wrong_job++;
    else if (!gups_op_is_known(address % 8))
        target->counters->malformed++;
    else
        region = region_admit(target->regions, address - address % 8, sizeof(uint64_t),
                              SHFI_ALLOW_UPDATE, target->counters);
    if (!region)
        return (struct recent){0};
    return (struct recent){region->key, region->bytes - region->bytes % 8, (uintptr_t)region->base};
}

unsigned gups_apply(const struct gups_target *target, struct consumer *fifo, unsigned most)
{
    const uint64_t job_bits = bits_gups_job_id(UINT32_MAX);
    const uint64_t job = bits_gups_job_id(target->job);
    struct consumer in = *fifo; /* a copy, which the updates cannot alias */
    struct pending pending[IN_FLIGHT];
    struct recent recent = {0};
    unsigned refused = 0;
    size_t count = 0;
    struct header header;

    for (const uint8_t *line; most-- && (line = consumer_peek(&in, &header)) &&
                              type_is_gups(gups_header_type(&header));) {
        const uint8_t *end = line + gups_elements(gups_header_type(&header)) * WIRE_END_gups;

        consumer_prefetch(&in, &header);
        consumer_advance(&in, 1);
        for (const uint8_t *element = line; element < end; element += WIRE_END_gups) {
            uint64_t first_word = fifo_load(element);
            uint64_t address = be64toh(fifo_load(element + GUPS_BODY_OFFSET));

            if (unlikely(address - recent.key >= recent.bytes || (first_word & job_bits) != job ||
                         !gups_op_is_known(address % 8))) {
                recent = admit(target, first_word, address);
                if (!recent.bytes) {
                    refused++;
                    continue;
                }
            }
            struct pending update = {recent.base + (address - recent.key),
                                     be64toh(fifo_load(element + GUPS_BODY_OFFSET + 8))};

            prefetch_for_write((void *)update.word); // NOLINT(performance-no-int-to-ptr)
            if (count >= IN_FLIGHT)
                apply(pending[count % IN_FLIGHT]);
            pending[count++ % IN_FLIGHT] = update;
        }
    }
    for (size_t i = count - RTE_MIN(count, (size_t)IN_FLIGHT); i < count; i++)
        apply(pending[i % IN_FLIGHT]);
    target->counters->updates += count;
    *fifo = in;
    return refused;
}
