/*
 * RoCEv2 packets between the processes of one host. Each packet travels through a channel's FIFO,
 * as a record of type PACKET_IP.
 */
#include "verbs/device/device.h"

enum {
    PACKETS_PER_TURN = 64, /* from one peer, in one poll */
    PART_BYTES = 16 << 10, /* a burst is published in such parts, so that both ends copy at once */
};

static struct local_peer *local_peer_new(struct device *device, uint64_t address)
{
    struct local_peer *peer = calloc(1, sizeof *peer);

    if (!peer)
        return NULL;
    channel_init(&peer->channel,
                 &(struct connect_request){device->endpoint.address,
                                           address,
                                           JOB_ID_ROCE,
                                           {11, FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES},
                                           false});
    peer->reader =
        record_reader(&peer->channel.in[FIFO_MESSAGES], JOB_ID_ROCE, PACKET_IP, &device->counters);
    return device->local_peers[address_window(address)] = peer;
}

static void local_peer_drop(struct device *device, struct local_peer *peer)
{
    const unsigned window = address_window(peer->channel.conn.to);

    if (device->local_peers[window] == peer) {
        device->local_peers[window] = NULL;
        qp1_forget_window(device, window);
    }
    if (peer->has_unpublished)
        SLIST_REMOVE(&device->unpublished, peer, local_peer, entry);
    endpoint_drop(&device->endpoint, &peer->channel, CONN_CLOSED);
    while (peer->pending_count)
        free(peer->pending[--peer->pending_count].iov_base);
    free(peer);
}

void local_close(struct device *device)
{
    while (!LIST_EMPTY(&device->endpoint.channels))
        local_peer_drop(device, (struct local_peer *)LIST_FIRST(&device->endpoint.channels));
}

/* The endpoint's callbacks. */

static unsigned receive_from(struct device *device, struct local_peer *peer);

/*
 * A new process has taken the window, and the previous one's peer has not been dropped yet. Reads
 * what the previous process sent, and then ends its connections.
 */
static void retire_previous_peer(struct device *device, unsigned window)
{
    while (receive_from(device, device->local_peers[window]))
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

    if (!status && !existing && device->local_peers[address_window(request->from)])
        retire_previous_peer(device, address_window(request->from));
    if (!status)
        *channel = existing ? existing : (struct channel *)local_peer_new(device, request->from);
    return status || *channel ? status : CONN_NO_ROOM;
}

static void on_channel_opened(void *owner, struct channel *channel)
{
    struct device *device = owner;
    struct local_peer *peer = (struct local_peer *)channel;
    const unsigned window = address_window(channel->conn.to);

    peer->writer = (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES],
                                          .header = channel_header(channel, PACKET_IP)};
    poller_heat(&device->endpoint.poller, channel);
    for (const struct iovec *one = peer->pending; peer->pending_count; peer->pending_count--) {
        if (device->local_peers[window] == peer && local_has_room(device, window))
            local_send(device, window, one->iov_base, one->iov_len);
        free(one++->iov_base);
    }
}

/* local_receive() drops the peer once everything that it sent has been read. */
static void on_channel_ended(void *owner, struct channel *channel)
{
    struct device *device = owner;

    device->reconnect_at[address_window(channel->conn.to)] = device->engine.now + RECONNECT_DELAY;
    poller_heat(&device->endpoint.poller, channel);
}

static void on_inquiry(void *owner, uint64_t peer, struct window_report *report)
{
    struct device *device = owner;

    inquiry_describe(&device->endpoint, peer, "verbs", &device->traffic, report);
    report->job = JOB_ID_ROCE;
}

const struct endpoint_ops local_endpoint_ops = {.connect_requested = connect_requested,
                                                .opened = on_channel_opened,
                                                .ended = on_channel_ended,
                                                .inquired = on_inquiry};

/* Sending. */

/* Sends a connect request to the window, unless it is too soon to try again. NULL if none went. */
static struct local_peer *connect_to_window(struct device *device, unsigned window)
{
    struct local_peer *peer = device->engine.now < device->reconnect_at[window]
                                  ? NULL
                                  : local_peer_new(device, address_of(0, window));

    if (peer && endpoint_connect(&device->endpoint, &peer->channel, now_ns() + RECONNECT_DELAY)) {
        free(peer);
        device->local_peers[window] = NULL;
    }
    return device->local_peers[window];
}

/*
 * The slow path of local_has_room(), for a FIFO that is not open, is full, or was full the last
 * time. It is also true if the packet cannot be delivered, so that local_send() drops it.
 */
static __rte_noinline bool has_room_slow(struct device *device, unsigned window)
{
    struct local_peer *peer = device->local_peers[window] ? device->local_peers[window]
                                                          : connect_to_window(device, window);

    if (!peer || peer->channel.state > CHANNEL_OPEN)
        return true;
    if (peer->channel.state < CHANNEL_OPEN || !record_has_room(&peer->writer, ROCE_MOST_BYTES))
        return device_stall_times_out(device, &peer->stall);
    peer->stall = (struct stall){0};
    return true;
}

bool local_has_room(struct device *device, unsigned window)
{
    struct local_peer *peer = device->local_peers[window];

    return likely(local_is_open(device, window) && !peer->stall.began_at &&
                  record_has_room(&peer->writer, ROCE_MOST_BYTES)) ||
           has_room_slow(device, window);
}

static void publish_to_peer(struct local_peer *peer)
{
    if (record_publish(&peer->writer, 0))
        channel_notify(&peer->channel, WAKE_MESSAGES);
    distance_note(&peer->channel.distance, peer->unpublished_bytes);
    peer->unpublished_bytes = 0;
}

bool local_send(struct device *device, unsigned window, const uint8_t *packet, size_t size)
{
    struct local_peer *peer = device->local_peers[window];

    if (unlikely(!local_is_open(device, window) || local_is_stalled(device, window)))
        return false;
    if (!peer->has_unpublished) {
        /*
         * There is one scratch buffer, so only the first peer to be written to can use it. A
         * full-sized packet is seldom alone, so it is taken for the start of a long burst.
         */
        record_begin_long_bursts(&peer->writer, size > 1024 ? PART_BYTES : size,
                                 peer->channel.distance.is_far && SLIST_EMPTY(&device->unpublished)
                                     ? device->scratch
                                     : NULL);
        peer->has_unpublished = true;
        SLIST_INSERT_HEAD(&device->unpublished, peer, entry);
    }
    for (size_t offset = 0, length; offset < size; offset += length)
        record_add_piece(&peer->writer, 0, packet, offset, size, &length);
    device->traffic.sent[TRAFFIC_FRAMES]++;
    if ((peer->unpublished_bytes += size) >= PART_BYTES)
        publish_to_peer(peer);
    return true;
}

void local_forward(struct device *device, unsigned window, const uint8_t *packet, size_t size)
{
    if (local_has_room(device, window)) {
        local_send(device, window, packet, size);
        return;
    }
    struct local_peer *peer = device->local_peers[window];
    void *copy = peer->channel.state < CHANNEL_OPEN && peer->pending_count < DEVICE_PENDING_PACKETS
                     ? malloc(size)
                     : NULL;

    if (copy)
        peer->pending[peer->pending_count++] = (struct iovec){memcpy(copy, packet, size), size};
}

void local_flush(struct device *device)
{
    for (struct local_peer *peer; (peer = SLIST_FIRST(&device->unpublished));) {
        SLIST_REMOVE_HEAD(&device->unpublished, entry);
        publish_to_peer(peer);
        record_end_long_bursts(&peer->writer);
        peer->has_unpublished = false;
    }
}

/* Receiving. A FIFO damages nothing, so the ICRC is neither computed nor checked. */

static unsigned receive_from(struct device *device, struct local_peer *peer)
{
    const size_t lead = distance_lead(&peer->channel.distance);
    struct record record;
    unsigned count = 0;

    while (count < PACKETS_PER_TURN &&
           record_next(&peer->reader, &peer->reader.place, 1, &record)) {
        const bool is_whole = record.length == record.total;

        if (unlikely(record.total > ROCE_MOST_BYTES || record_is_reference(&record)))
            return record_mark_broken(&peer->reader);
        for (size_t at = 0; lead && at < record.length; at += CACHE_LINE_BYTES)
            __builtin_prefetch(record.data + lead + at);
        if (!is_whole)
            copy_bytes(peer->reassembly + record.offset, record.data, record.length);
        if (record.offset + record.length < record.total)
            continue;
        device_input(device, is_whole ? record.data : peer->reassembly, record.total);
        channel_release(&peer->channel, FIFO_MESSAGES);
        count++;
    }
    channel_release(&peer->channel, FIFO_MESSAGES);
    return count;
}

bool local_has_own_packets(const struct device *device)
{
    const unsigned window = device->engine.window;

    return local_is_open(device, window) &&
           !record_reader_is_drained(&device->local_peers[window]->reader);
}

unsigned local_receive(struct device *device)
{
    struct poller *poller = &device->endpoint.poller;
    unsigned count = 0;

    poller_poll(poller);
    for (unsigned i = poller->hot_count; i--;) {
        struct local_peer *peer = (struct local_peer *)poller->hot[i];

        count += receive_from(device, peer);
        if (unlikely(peer->reader.broken || (peer->channel.state == CHANNEL_ENDED &&
                                             record_reader_is_drained(&peer->reader))))
            local_peer_drop(device, peer);
    }
    device->traffic.received += count;
    return count;
}
