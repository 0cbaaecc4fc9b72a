/* RoCEv2 packets between the processes of a host: each is a record of the HFI's IP packets, in a
 * FIFO. */
#include "verbs/device/device.h"

enum {
    PACKETS_PER_TURN = 64,
    PART_BYTES = 16 << 10, /* of a burst, published at a time so that the two copies overlap */
};

static struct neighbour *new_neighbour(struct device *device, uint64_t address)
{
    struct neighbour *neighbour = calloc(1, sizeof *neighbour);

    if (!neighbour)
        return NULL;
    channel_init(&neighbour->channel,
                 &(struct connect_request){device->endpoint.address,
                                           address,
                                           JOB_ID_ROCE,
                                           {11, FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES},
                                           false});
    neighbour->reader = record_reader(&neighbour->channel.in[FIFO_MESSAGES], JOB_ID_ROCE, PACKET_IP,
                                      &device->refusals);
    return device->neighbours[address_window(address)] = neighbour;
}

static void drop(struct device *device, struct neighbour *neighbour)
{
    const unsigned window = address_window(neighbour->channel.conn.to);

    if (device->neighbours[window] == neighbour) {
        device->neighbours[window] = NULL;
        qp1_forget_window(device, window);
    }
    if (neighbour->is_written)
        SLIST_REMOVE(&device->written, neighbour, neighbour, entry);
    endpoint_drop(&device->endpoint, &neighbour->channel, CONN_CLOSED);
    while (neighbour->early_count)
        free(neighbour->early[--neighbour->early_count].iov_base);
    free(neighbour);
}

void local_close(struct device *device)
{
    while (!LIST_EMPTY(&device->endpoint.channels))
        drop(device, (struct neighbour *)LIST_FIRST(&device->endpoint.channels));
}

/* The endpoint's calls. */

static unsigned receive_from(struct device *device, struct neighbour *neighbour);

/* The window has a new process, and the last has not been dropped yet. */
static void succeed(struct device *device, unsigned window)
{
    while (receive_from(device, device->neighbours[window]))
        continue;
    qp1_forget_window(device, window);
}

static enum conn_status connect_requested(void *owner, const struct connect_request *request,
                                          struct channel **channel)
{
    struct device *device = owner;
    struct channel *existing = endpoint_find(&device->endpoint, request->from, JOB_ID_ROCE);
    enum conn_status status =
        endpoint_check_request(&device->endpoint, JOB_ID_ROCE, request, existing);

    if (!status && !existing && device->neighbours[address_window(request->from)])
        succeed(device, address_window(request->from));
    if (!status)
        *channel = existing ? existing : (struct channel *)new_neighbour(device, request->from);
    return status || *channel ? status : CONN_NO_ROOM;
}

static void opened(void *owner, struct channel *channel)
{
    struct device *device = owner;
    struct neighbour *neighbour = (struct neighbour *)channel;
    const unsigned window = address_window(channel->conn.to);

    neighbour->writer = (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES],
                                               .header = channel_header(channel, PACKET_IP)};
    poller_heat(&device->endpoint.poller, channel);
    for (const struct iovec *one = neighbour->early; neighbour->early_count;
         neighbour->early_count--) {
        if (device->neighbours[window] == neighbour && local_has_room(device, window))
            local_send(device, window, one->iov_base, one->iov_len);
        free(one++->iov_base);
    }
}

/* It is dropped once what it sent has been read. */
static void ended(void *owner, struct channel *channel)
{
    struct device *device = owner;

    device->absent_until[address_window(channel->conn.to)] = device->engine.now + ABSENCE;
    poller_heat(&device->endpoint.poller, channel);
}

static void inquired(void *owner, uint64_t peer, struct window_report *report)
{
    struct device *device = owner;

    inquiry_describe(&device->endpoint, peer, "verbs", &device->traffic, report);
    report->job = JOB_ID_ROCE;
}

const struct endpoint_ops local_endpoint_ops = {
    .connect_requested = connect_requested, .opened = opened, .ended = ended, .inquired = inquired};

/* Sending. */

static struct neighbour *request(struct device *device, unsigned window)
{
    struct neighbour *neighbour = device->engine.now < device->absent_until[window]
                                      ? NULL
                                      : new_neighbour(device, address_of(0, window));

    if (neighbour && endpoint_connect(&device->endpoint, &neighbour->channel, now_ns() + ABSENCE)) {
        free(neighbour);
        device->neighbours[window] = NULL;
    }
    return device->neighbours[window];
}

/* For a window whose FIFO is not open, is full, or was full the last time. */
static __rte_noinline bool look_for_room(struct device *device, unsigned window)
{
    struct neighbour *neighbour =
        device->neighbours[window] ? device->neighbours[window] : request(device, window);

    if (!neighbour || neighbour->channel.state > CHANNEL_OPEN)
        return true;
    if (neighbour->channel.state < CHANNEL_OPEN ||
        !record_has_room(&neighbour->writer, ROCE_MOST_BYTES))
        return device_stall_times_out(device, &neighbour->stall);
    neighbour->stall = (struct stall){0};
    return true;
}

bool local_has_room(struct device *device, unsigned window)
{
    struct neighbour *neighbour = device->neighbours[window];

    return likely(local_is_open(device, window) && !neighbour->stall.began_at &&
                  record_has_room(&neighbour->writer, ROCE_MOST_BYTES)) ||
           look_for_room(device, window);
}

static void publish(struct neighbour *neighbour)
{
    if (record_publish(&neighbour->writer, 0))
        channel_notify(&neighbour->channel, WAKE_MESSAGES);
    distance_note(&neighbour->channel.distance, neighbour->written_bytes);
    neighbour->written_bytes = 0;
}

bool local_send(struct device *device, unsigned window, const uint8_t *packet, size_t size)
{
    struct neighbour *neighbour = device->neighbours[window];

    if (unlikely(!local_is_open(device, window) || local_is_stalled(device, window)))
        return false;
    if (!neighbour->is_written) {
        /* There is one stage, so only the first to be written to can have it. A full packet is
         * seldom alone. */
        record_begin_long_bursts(&neighbour->writer, size > 1024 ? PART_BYTES : size,
                                 neighbour->channel.distance.is_far && SLIST_EMPTY(&device->written)
                                     ? device->scratch
                                     : NULL);
        neighbour->is_written = true;
        SLIST_INSERT_HEAD(&device->written, neighbour, entry);
    }
    for (size_t offset = 0, length; offset < size; offset += length)
        record_add_piece(&neighbour->writer, 0, packet, offset, size, &length);
    device->traffic.sent[TRAFFIC_FRAMES]++;
    if ((neighbour->written_bytes += size) >= PART_BYTES)
        publish(neighbour);
    return true;
}

void local_pass_on(struct device *device, unsigned window, const uint8_t *packet, size_t size)
{
    if (local_has_room(device, window)) {
        local_send(device, window, packet, size);
        return;
    }
    struct neighbour *neighbour = device->neighbours[window];
    void *copy =
        neighbour->channel.state < CHANNEL_OPEN && neighbour->early_count < DEVICE_EARLY_PACKETS
            ? malloc(size)
            : NULL;

    if (copy)
        neighbour->early[neighbour->early_count++] =
            (struct iovec){memcpy(copy, packet, size), size};
}

void local_flush(struct device *device)
{
    for (struct neighbour *neighbour; (neighbour = SLIST_FIRST(&device->written));) {
        SLIST_REMOVE_HEAD(&device->written, entry);
        publish(neighbour);
        record_end_long_bursts(&neighbour->writer);
        neighbour->is_written = false;
    }
}

/* Receiving. A FIFO damages nothing, so the ICRC is neither made nor checked. */

static unsigned receive_from(struct device *device, struct neighbour *neighbour)
{
    const size_t lead = distance_lead(&neighbour->channel.distance);
    struct record record;
    unsigned count = 0;

    while (count < PACKETS_PER_TURN &&
           record_next(&neighbour->reader, &neighbour->reader.place, 1, &record)) {
        const bool is_whole = record.length == record.total;

        if (unlikely(record.total > ROCE_MOST_BYTES || record_is_reference(&record)))
            return record_give_up(&neighbour->reader);
        for (size_t at = 0; lead && at < record.length; at += CACHE_LINE_BYTES)
            __builtin_prefetch(record.data + lead + at);
        if (!is_whole)
            copy_bytes(neighbour->assembly + record.offset, record.data, record.length);
        if (record.offset + record.length < record.total)
            continue;
        device_input(device, is_whole ? record.data : neighbour->assembly, record.total);
        channel_release(&neighbour->channel, FIFO_MESSAGES);
        count++;
    }
    channel_release(&neighbour->channel, FIFO_MESSAGES);
    return count;
}

bool local_has_own_packets(const struct device *device)
{
    const unsigned window = device->engine.window;

    return local_is_open(device, window) &&
           !record_reader_is_drained(&device->neighbours[window]->reader);
}

unsigned local_receive(struct device *device)
{
    struct poller *poller = &device->endpoint.poller;
    unsigned count = 0;

    poller_poll(poller);
    for (unsigned i = poller->hot_count; i--;) {
        struct neighbour *neighbour = (struct neighbour *)poller->hot[i];

        count += receive_from(device, neighbour);
        if (unlikely(neighbour->reader.broken || (neighbour->channel.state == CHANNEL_ENDED &&
                                                  record_reader_is_drained(&neighbour->reader))))
            drop(device, neighbour);
    }
    device->traffic.received += count;
    return count;
}
