#include "core/channel/channel.h"

#include <errno.h>
#include <fcntl.h>

#include "core/base/error.h"
#include "core/base/process.h"

enum {
    PAGE_BYTES = 4096
};

struct channel_head {
    struct channel_side sides[2];
    alignas(LINE_BYTES) _Atomic uint64_t distance_line;
    alignas(PAGE_BYTES) channel_slots slots[2];
    struct region_board boards[2];
};

void channel_init(struct channel *channel, const struct call *call)
{
    static const alignas(LINE_BYTES) uint8_t nothing[LINE_BYTES];

    *channel = (struct channel){.call = *call, .file = -1, .bell = -1, .socket = -1};
    for (int role = 0; role < CHANNEL_FIFOS; role++)
        channel->in[role] = (struct consumer){.ring = nothing, .lines = 1U << FIFO_MIN_LOG2_LINES};
}

bool call_is_sound(const struct call *call)
{
    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        if (call->log2_lines[role] < FIFO_MIN_LOG2_LINES ||
            call->log2_lines[role] > FIFO_MAX_LOG2_LINES)
            return false;
    }
    return call->job && address_is_exact(call->from);
}

/* Where a FIFO that `side` reads begins. */
static size_t ring_offset(const struct call *call, int side, int role)
{
    size_t offset = sizeof(struct channel_head);

    for (int before = 0; before < side * CHANNEL_FIFOS + role; before++)
        offset += RTE_ALIGN_CEIL(fifo_footprint(1U << call->log2_lines[before % CHANNEL_FIFOS]),
                                 PAGE_BYTES);
    return offset;
}

size_t channel_footprint(const struct call *call)
{
    return ring_offset(call, 2, 0) + 2 * sizeof(channel_buffers);
}

void channel_attach(struct channel *channel, void *memory, int near, int far)
{
    struct channel_head *head = memory;
    channel_buffers *buffers = (void *)((uint8_t *)memory + ring_offset(&channel->call, 2, 0));

    channel->near_number = near;
    channel->far_number = far;
    channel->near = &head->sides[near];
    channel->far = &head->sides[far];
    channel->own_board = &head->boards[near];
    channel->far_board = &head->boards[far];
    channel->distance = (struct distance){.line = &head->distance_line, .own_mark = near};
    channel->slots_in = &head->slots[near];
    channel->slots_out = &head->slots[far];
    channel->buffers_in = &buffers[near];
    channel->buffers_out = &buffers[far];
    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        uint32_t lines = 1U << channel->call.log2_lines[role];

        channel->in[role] =
            fifo_consumer((uint8_t *)memory + ring_offset(&channel->call, near, role), lines,
                          &channel->near->consumed[role].position);
        channel->out[role] =
            fifo_producer((uint8_t *)memory + ring_offset(&channel->call, far, role), lines,
                          &channel->far->consumed[role].position);
    }
}

int channel_keep_file(struct channel *channel, int descriptor)
{
    if (!channel->call.has_lanes)
        return 0;
    channel->file = PRIVATE(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
    return channel->file < 0 ? fail_errno("cannot keep a channel's memory") : 0;
}

void channel_unmap(struct channel *channel)
{
    memory_unmap(&channel->memory);
    close_private(&channel->file);
}

struct header channel_header(const struct channel *channel, enum packet_type type)
{
    const struct call *call = &channel->call;
    struct header header = {{0}};

    set_base_job_id(&header, call->job);
    set_base_header_type(&header, type);
    set_base_dst_isr(&header, address_isr(call->to));
    set_base_dst_win(&header, address_window(call->to));
    set_base_src_isr(&header, address_isr(call->from));
    set_base_src_win(&header, address_window(call->from));
    return header;
}

int verdict_errno(enum verdict verdict)
{
    switch (verdict) {
    case VERDICT_NONE:
        return 0;
    case VERDICT_ABSENT:
    case VERDICT_BUSY:
    case VERDICT_STALE:
        return ECONNREFUSED;
    case VERDICT_WRONG_JOB:
    case VERDICT_FORBIDDEN:
        return EACCES;
    case VERDICT_NO_ROUTE:
    case VERDICT_UNREACHABLE:
    case VERDICT_NO_HUB:
        return EHOSTUNREACH;
    case VERDICT_SMALL_MTU:
        return EMSGSIZE;
    case VERDICT_NO_ROOM:
    case VERDICT_CONGESTED:
        return ENOBUFS;
    case VERDICT_SILENT:
        return ETIMEDOUT;
    case VERDICT_LEFT:
        return EPIPE;
    case VERDICT_DIED:
        return ECONNRESET;
    default:
        return EPROTO;
    }
}

int channel_failure(const struct channel *channel)
{
    return fail(verdict_errno(channel->verdict), "window %u:%u %s", address_isr(channel->call.to),
                address_window(channel->call.to), verdict_name(channel->verdict));
}
