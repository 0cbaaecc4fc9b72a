#include "core/channel/channel.h"

#include <errno.h>
#include <fcntl.h>

#include "core/base/error.h"
#include "core/base/process.h"

enum {
    PAGE_BYTES = 4096
};

/* The start of the shared memory. The FIFOs follow it, and then the CAU buffers. */
struct channel_head {
    struct channel_side sides[2];
    alignas(LINE_BYTES) _Atomic uint64_t distance_line;
    alignas(PAGE_BYTES) cau_entries cau_entries[2];
    struct region_board boards[2];
};

void channel_init(struct channel *channel, const struct connect_request *request)
{
    static const alignas(LINE_BYTES) uint8_t nothing[LINE_BYTES];

    *channel = (struct channel){.conn = *request, .file = -1, .bell = -1, .socket = -1};
    for (int role = 0; role < CHANNEL_FIFOS; role++)
        channel->in[role] = (struct consumer){.ring = nothing, .lines = 1U << FIFO_MIN_LOG2_LINES};
}

bool connect_request_is_valid(const struct connect_request *request)
{
    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        if (request->log2_lines[role] < FIFO_MIN_LOG2_LINES ||
            request->log2_lines[role] > FIFO_MAX_LOG2_LINES)
            return false;
    }
    return request->job && address_is_exact(request->from);
}

/* Returns the offset of a FIFO that `side` reads. Side 2 gives the end of all the FIFOs. */
static size_t ring_offset(const struct connect_request *request, int side, int role)
{
    size_t offset = sizeof(struct channel_head);

    for (int before = 0; before < side * CHANNEL_FIFOS + role; before++)
        offset += RTE_ALIGN_CEIL(fifo_footprint(1U << request->log2_lines[before % CHANNEL_FIFOS]),
                                 PAGE_BYTES);
    return offset;
}

size_t channel_footprint(const struct connect_request *request)
{
    return ring_offset(request, 2, 0) + 2 * sizeof(cau_buffers);
}

void channel_attach(struct channel *channel, void *memory, int near, int far)
{
    struct channel_head *head = memory;
    cau_buffers *buffers = (void *)((uint8_t *)memory + ring_offset(&channel->conn, 2, 0));

    channel->near_number = near;
    channel->far_number = far;
    channel->near = &head->sides[near];
    channel->far = &head->sides[far];
    channel->own_board = &head->boards[near];
    channel->far_board = &head->boards[far];
    channel->distance = (struct distance){.line = &head->distance_line, .own_mark = near};
    channel->cau_entries_in = &head->cau_entries[near];
    channel->cau_entries_out = &head->cau_entries[far];
    channel->buffers_in = &buffers[near];
    channel->buffers_out = &buffers[far];
    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        uint32_t lines = 1U << channel->conn.log2_lines[role];

        channel->in[role] =
            fifo_consumer((uint8_t *)memory + ring_offset(&channel->conn, near, role), lines,
                          &channel->near->consumed[role].position);
        channel->out[role] =
            fifo_producer((uint8_t *)memory + ring_offset(&channel->conn, far, role), lines,
                          &channel->far->consumed[role].position);
    }
}

int channel_keep_file(struct channel *channel, int descriptor)
{
    if (!channel->conn.has_lanes)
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
    const struct connect_request *request = &channel->conn;
    struct header header = {{0}};

    set_base_job_id(&header, request->job);
    set_base_header_type(&header, type);
    set_base_dst_isr(&header, address_isr(request->to));
    set_base_dst_win(&header, address_window(request->to));
    set_base_src_isr(&header, address_isr(request->from));
    set_base_src_win(&header, address_window(request->from));
    return header;
}

int conn_status_errno(enum conn_status status)
{
    switch (status) {
    case CONN_OK:
        return 0;
    case CONN_ABSENT:
    case CONN_BUSY:
    case CONN_STALE:
        return ECONNREFUSED;
    case CONN_WRONG_JOB:
    case CONN_FORBIDDEN:
        return EACCES;
    case CONN_NO_ROUTE:
    case CONN_UNREACHABLE:
    case CONN_NO_HUB:
        return EHOSTUNREACH;
    case CONN_SMALL_MTU:
        return EMSGSIZE;
    case CONN_NO_ROOM:
    case CONN_CONGESTED:
        return ENOBUFS;
    case CONN_SILENT:
        return ETIMEDOUT;
    case CONN_CLOSED:
        return EPIPE;
    case CONN_DIED:
        return ECONNRESET;
    default:
        return EPROTO;
    }
}

int channel_failure(const struct channel *channel)
{
    return fail(conn_status_errno(channel->status), "window %u:%u %s",
                address_isr(channel->conn.to), address_window(channel->conn.to),
                conn_status_name(channel->status));
}
