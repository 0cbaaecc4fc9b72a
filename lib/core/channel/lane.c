#include "core/channel/lane.h"

#include <unistd.h>

enum {
    LANE_LINES = 1 << LANE_LOG2_LINES,
    LARGEST_PAGE_BYTES = 64 << 10,
    SPILL_OFFSET = LANE_LINES * LINE_BYTES + LARGEST_PAGE_BYTES,
    LANE_STRIDE = SPILL_OFFSET + LANE_SPILL_BYTES,
};

/* Where a lane that `reader` consumes begins. */
static size_t lane_offset(const struct connect_request *request, int reader, unsigned lane)
{
    return RTE_ALIGN_CEIL(channel_footprint(request), LARGEST_PAGE_BYTES) +
           ((size_t)reader * LANES + lane) * LANE_STRIDE;
}

size_t lanes_footprint(const struct connect_request *request)
{
    return lane_offset(request, 2, 0);
}

static int map_lane(const struct channel *channel, int reader, unsigned lane, struct memory *memory)
{
    return memory_map_part(memory, channel->file, lane_offset(&channel->conn, reader, lane),
                           fifo_footprint(LANE_LINES) + 2 * LINE_BYTES);
}

static _Atomic uint32_t *counter_of(const struct memory *memory)
{
    return (_Atomic uint32_t *)((uint8_t *)memory->base + fifo_footprint(LANE_LINES));
}

struct distance lane_distance(const struct memory *memory, bool is_producer)
{
    return (struct distance){.line = (void *)((uint8_t *)counter_of(memory) + LINE_BYTES),
                             .own_mark = is_producer};
}

int lane_produce(struct channel *channel, unsigned lane, struct memory *memory,
                 struct producer *fifo)
{
    int error = map_lane(channel, channel->far_number, lane, memory);

    if (error)
        return error;
    *fifo = fifo_producer(memory->base, LANE_LINES, counter_of(memory));
    atomic_fetch_or(&channel->far->lanes[lane / LANE_QUEUES], UINT64_C(1) << lane % LANE_QUEUES);
    atomic_fetch_add(&channel->far->openings, 1);
    return 0;
}

int lane_consume(const struct channel *channel, unsigned lane, struct memory *memory,
                 struct consumer *fifo)
{
    int error = map_lane(channel, channel->near_number, lane, memory);

    if (!error)
        *fifo = fifo_consumer(memory->base, LANE_LINES, counter_of(memory));
    return error;
}

int lane_next_new(const struct channel *channel, struct known_lanes *known_set)
{
    uint32_t openings = atomic_load(&channel->near->openings);

    for (unsigned row = 0; row < LANE_QUEUES; row++) {
        uint64_t fresh = atomic_load(&channel->near->lanes[row]) & ~known_set->known[row];

        if (fresh)
            return lane_number(__builtin_ctzll(fresh), row);
    }
    known_set->openings = openings;
    return -1;
}

void lane_mark_known(struct known_lanes *known_set, unsigned lane)
{
    known_set->known[lane / LANE_QUEUES] |= UINT64_C(1) << lane % LANE_QUEUES;
}

static bool fits_spill(size_t offset, size_t length)
{
    return offset <= LANE_SPILL_BYTES && length <= LANE_SPILL_BYTES - offset;
}

bool lane_spill(const struct channel *channel, unsigned lane, size_t offset, const void *bytes,
                size_t length)
{
    off_t spill = lane_offset(&channel->conn, channel->far_number, lane) + SPILL_OFFSET;

    return fits_spill(offset, length) &&
           pwrite(channel->file, bytes, length, spill + offset) == (ssize_t)length;
}

bool lane_unspill(const struct channel *channel, unsigned lane, size_t offset, void *bytes,
                  size_t length)
{
    off_t spill = lane_offset(&channel->conn, channel->near_number, lane) + SPILL_OFFSET;

    return fits_spill(offset, length) &&
           pread(channel->file, bytes, length, spill + offset) == (ssize_t)length;
}
