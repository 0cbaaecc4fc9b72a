/*
 * A peer's life cycle. Either side sends a connect request, and once the channel opens the peer is
 * connected. When the channel ends, the peer has departed, but is kept until the program has
 * received the frames that it left in its lanes.
 */
#include "core/base/error.h"
#include "ether/nic/internal.h"

/*
 * The delay after a refusal that a quick retry will not cure, such as one from a window that is not
 * a NIC.
 */
#define RECONNECT_DELAY (100 * MILLISECOND)

enum {
    /* Beyond this many departed peers, the oldest is freed and its unread frames are dropped. */
    MAX_DEPARTED = 64
};

static uint32_t job_of(const struct nic_core *core)
{
    return core->plan.is_switch ? JOB_ID_SWITCH : JOB_ID_IP;
}

static struct nic_peer *new_peer(struct nic_core *core, uint64_t address)
{
    const struct connect_request request = {
        core->endpoint.address,
        address,
        job_of(core),
        {FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES},
        true};
    struct nic_peer *peer = calloc(1, sizeof *peer);

    if (peer)
        channel_init(&peer->channel, &request);
    return peer;
}

static void count_traffic(const struct nic_peer *peer, struct traffic *traffic)
{
    const struct rx_source *source;

    for (int tx = 0; tx < NIC_QUEUES; tx++) {
        for (int rx = 0; rx < NIC_QUEUES; rx++) {
            if (peer->tx_lanes[tx][rx])
                traffic->sent[TRAFFIC_FRAMES] += peer->tx_lanes[tx][rx]->writer.packets;
        }
    }
    SLIST_FOREACH (source, &peer->sources, entry)
        traffic->received += source->lane_rx.reader.packets;
}

static void free_peer(struct nic_core *core, struct nic_peer *peer)
{
    count_traffic(peer, &core->past_traffic);
    for (int tx = 0; tx < NIC_QUEUES; tx++) {
        for (int rx = 0; rx < NIC_QUEUES; rx++) {
            if (peer->tx_lanes[tx][rx])
                lane_tx_close(peer->tx_lanes[tx][rx]);
        }
    }
    for (struct rx_source *source = SLIST_FIRST(&peer->sources), *next; source; source = next) {
        next = SLIST_NEXT(source, entry);
        lane_rx_close(&source->lane_rx);
        free(source);
    }
    for (int area = 0; area < AREAS; area++)
        memory_unmap(&peer->areas[area]);
    memory_unmap(&peer->partial_area);
    endpoint_drop(&core->endpoint, &peer->channel, CONN_CLOSED);
    free(peer->rss);
    free(peer);
}

void peers_connect(struct nic_core *core, uint64_t address, uint64_t give_up_at)
{
    if (endpoint_find(&core->endpoint, address, job_of(core)))
        return;
    struct nic_peer *peer = new_peer(core, address);

    if (peer ? endpoint_connect(&core->endpoint, &peer->channel, give_up_at) : fail_no_memory()) {
        core->plan.warn(core->plan.owner);
        free(peer);
        discovery_retry(core, address_isr(address));
    }
}

/* Incoming lanes. */

static bool has_new_lanes(const struct nic_peer *peer)
{
    return lane_may_have_new(&peer->channel, &peer->lanes);
}

/*
 * Maps the lanes that the peer has opened. One that cannot be mapped now keeps its frames, and is
 * tried again later. The queues must be locked.
 */
static void open_sources(struct nic_core *core, struct nic_peer *peer)
{
    for (int lane; (lane = lane_next_new(&peer->channel, &peer->lanes)) >= 0;) {
        struct rx_source *source =
            aligned_alloc(LINE_BYTES, RTE_ALIGN_CEIL(sizeof *source, LINE_BYTES));

        if (source)
            *source = (struct rx_source){.peer = peer};
        if (!source || lane_rx_open(&source->lane_rx, &peer->channel, lane, peer->areas)) {
            free(source);
            nic_wake_by(core, now_ns() + NIC_RETRY_DELAY);
            return;
        }
        SLIST_INSERT_HEAD(&peer->sources, source, entry);
        lane_mark_known(&peer->lanes, lane);
    }
    peer->has_all_sources = !peer->is_connected;
}

/* The endpoint's callbacks. */

static enum conn_status on_connect_request(void *owner, const struct connect_request *request,
                                           struct channel **channel)
{
    struct nic_core *core = owner;

    if (!core->plan.is_switch && request->job == JOB_ID_IP &&
        address_number(request->from) != core->plan.peer)
        return CONN_BUSY;
    *channel = endpoint_find(&core->endpoint, request->from, job_of(core));
    enum conn_status status =
        endpoint_check_request(&core->endpoint, job_of(core), request, *channel);

    if (status || !request->has_lanes)
        return status ? status : CONN_MISMATCH;
    if (!*channel)
        *channel = (struct channel *)new_peer(core, request->from);
    return *channel ? CONN_OK : CONN_NO_ROOM;
}

static void on_channel_opened(void *owner, struct channel *channel)
{
    struct nic_core *core = owner;
    struct nic_peer *peer = (struct nic_peer *)channel;

    peer->writer = (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES],
                                          .header = channel_header(channel, PACKET_SEND_RECEIVE)};
    peer->reader = record_reader(&channel->in[FIFO_MESSAGES], job_of(core), PACKET_SEND_RECEIVE,
                                 &core->refused);
    peer->needs_update = true;
    lanes_arm(channel, core->armed_queues);
    core->nic->counters.peer_arrivals++;
    core->last_warning = CONN_OK;
    nic_wake_by(core, 0);
    nic_lock_queues(core);
    peer->is_connected = true;
    TAILQ_INSERT_TAIL(&core->connected, peer, entry);
    nic_unlock_queues(core);
}

/* Stops sending to a peer whose channel has ended, and keeps its lanes to be drained. */
static void mark_departed(struct nic_core *core, struct nic_peer *peer)
{
    nic_lock_queues(core);
    peer->is_connected = false;
    TAILQ_REMOVE(&core->connected, peer, entry);
    TAILQ_INSERT_TAIL(&core->departed, peer, entry);
    core->departed_count++;
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        tx_queue_recall(&core->nic->tx[queue]);
    if (core->macs)
        macs_forget_peer(core->macs, peer->channel.bell);
    endpoint_close_socket(&core->endpoint, &peer->channel, peer->channel.status);
    attributes_receive(core, peer);
    open_sources(core, peer);

    struct rx_source *source;

    SLIST_FOREACH (source, &peer->sources, entry)
        source->finished = lane_rx_is_empty(&source->lane_rx);
    nic_unlock_queues(core);
    /* This comes last, so that whoever sees the count also sees the new link status. */
    core->nic->counters.peer_departures++;
}

/* True if the peer may still be there, although the channel has ended. */
static bool should_retry(enum conn_status status)
{
    return conn_status_is_link_failure(status) || status == CONN_BUSY || status == CONN_NO_ROOM ||
           status == CONN_CONGESTED || status == CONN_SILENT || status == CONN_FAULTY ||
           status == CONN_DIED;
}

static void on_channel_ended(void *owner, struct channel *channel)
{
    struct nic_core *core = owner;
    struct nic_peer *peer = (struct nic_peer *)channel;
    enum conn_status status = channel->status;

    if (channel->conn.job == JOB_ID_DISCOVERY) {
        discovery_handle_reply(core, channel);
        return;
    }
    if (status != CONN_CLOSED && status != CONN_ABSENT && status != core->last_warning) {
        channel_failure(channel);
        core->plan.warn(core->plan.owner);
        core->last_warning = status;
    }
    if (core->plan.is_switch && should_retry(status))
        discovery_retry(core, address_isr(channel->conn.to));
    if (peer->is_connected) {
        mark_departed(core, peer);
    } else {
        core->connect_at = now_ns() + RECONNECT_DELAY;
        free_peer(core, peer);
    }
}

static void on_inquiry(void *owner, uint64_t address, struct window_report *report)
{
    struct nic_core *core = owner;
    struct traffic traffic = core->past_traffic;
    const struct nic_peer *peer;

    nic_lock_queues(core);
    TAILQ_FOREACH (peer, &core->connected, entry)
        count_traffic(peer, &traffic);
    TAILQ_FOREACH (peer, &core->departed, entry)
        count_traffic(peer, &traffic);
    inquiry_describe(&core->endpoint, address, core->plan.is_switch ? "switch" : "cable", &traffic,
                     report);
    report->job = JOB_ID_IP;
    for (int queue = 0; queue < NIC_QUEUES; queue++) {
        const struct tx_counters *sent = &core->nic->tx[queue].counters;

        report->unsendable += sent->bad_length_errors + sent->bad_offload_errors;
        report->counters.wrong_job += core->nic->rx[queue].refused.wrong_job;
        report->counters.malformed += core->nic->rx[queue].refused.malformed;
    }
    nic_unlock_queues(core);
}

static void on_area_offer(void *owner, struct channel *channel, const struct area_offer *offer,
                          int file)
{
    pools_handle_offer(owner, (struct nic_peer *)channel, offer, file);
}

const struct endpoint_ops peers_ops = {.connect_requested = on_connect_request,
                                       .opened = on_channel_opened,
                                       .ended = on_channel_ended,
                                       .inquired = on_inquiry,
                                       .area_offered = on_area_offer};

/* The worker's turn. */

static bool is_drained(const struct nic_peer *peer)
{
    const struct rx_source *source;

    SLIST_FOREACH (source, &peer->sources, entry) {
        if (!source->finished)
            return false;
    }
    return peer->has_all_sources;
}

static void free_departed(struct nic_core *core, struct nic_peer *peer)
{
    const struct rx_source *source;

    nic_lock_queues(core);
    SLIST_FOREACH (source, &peer->sources, entry)
        core->nic->counters.rx_abandoned_drops +=
            source->finished ? 0 : lane_rx_count(&source->lane_rx);
    TAILQ_REMOVE(&core->departed, peer, entry);
    core->departed_count--;
    free_peer(core, peer);
    nic_unlock_queues(core);
}

static void open_new_lanes(struct nic_core *core, struct nic_peer *peer)
{
    if (peer->is_connected ? !has_new_lanes(peer) : peer->has_all_sources)
        return;
    nic_lock_queues(core);
    open_sources(core, peer);
    nic_unlock_queues(core);
}

static void service_connected(struct nic_core *core, struct nic_peer *peer)
{
    open_new_lanes(core, peer);
    attributes_receive(core, peer);
    if (peer->faulty || peer->reader.broken) {
        endpoint_disconnect(&core->endpoint, &peer->channel, CONN_FAULTY);
        return;
    }
    pools_offer(core, peer);
    attributes_send(core, peer);
}

void peers_service(struct nic_core *core)
{
    for (struct nic_peer *peer = TAILQ_FIRST(&core->connected), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, entry);
        service_connected(core, peer);
    }
    for (struct nic_peer *peer = TAILQ_FIRST(&core->departed), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, entry);
        open_new_lanes(core, peer);
        if (core->departed_count > MAX_DEPARTED || is_drained(peer))
            free_departed(core, peer);
    }
}

void peers_drop_all(struct nic_core *core)
{
    for (struct channel *channel = LIST_FIRST(&core->endpoint.channels), *next; channel;
         channel = next) {
        next = LIST_NEXT(channel, entry);
        free_peer(core, (struct nic_peer *)channel);
    }
}
