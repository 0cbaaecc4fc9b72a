/* A peer's life: it is called or calls, is a member, departs, and is read to the end. */
#include "core/base/error.h"
#include "ether/nic/internal.h"

/* After a refusal that waiting will not cure, such as from a window that is not a port. */
#define CALL_AGAIN_AFTER (100 * MILLISECOND)

enum {
    MOST_DEPARTED = 64
};

static uint32_t job_of(const struct nic_core *core)
{
    return core->plan.is_switch ? JOB_ID_SWITCH : JOB_ID_IP;
}

static struct peer *new_peer(struct nic_core *core, uint64_t address)
{
    const struct connect_request request = {
        core->endpoint.address,
        address,
        job_of(core),
        {FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES},
        true};
    struct peer *peer = calloc(1, sizeof *peer);

    if (peer)
        channel_init(&peer->channel, &request);
    return peer;
}

static void count_traffic(const struct peer *peer, struct traffic *traffic)
{
    const struct feed *feed;

    for (int tx = 0; tx < NIC_QUEUES; tx++) {
        for (int rx = 0; rx < NIC_QUEUES; rx++) {
            if (peer->outlets[tx][rx])
                traffic->sent[TRAFFIC_FRAMES] += peer->outlets[tx][rx]->writer.packets;
        }
    }
    SLIST_FOREACH (feed, &peer->feeds, entry)
        traffic->received += feed->inlet.reader.packets;
}

static void free_peer(struct nic_core *core, struct peer *peer)
{
    count_traffic(peer, &core->past_traffic);
    for (int tx = 0; tx < NIC_QUEUES; tx++) {
        for (int rx = 0; rx < NIC_QUEUES; rx++) {
            if (peer->outlets[tx][rx])
                outlet_close(peer->outlets[tx][rx]);
        }
    }
    for (struct feed *feed = SLIST_FIRST(&peer->feeds), *next; feed; feed = next) {
        next = SLIST_NEXT(feed, entry);
        inlet_close(&feed->inlet);
        free(feed);
    }
    for (int area = 0; area < AREAS; area++)
        memory_unmap(&peer->areas[area]);
    memory_unmap(&peer->unfinished);
    endpoint_drop(&core->endpoint, &peer->channel, CONN_CLOSED);
    free(peer->rss);
    free(peer);
}

void peers_call(struct nic_core *core, uint64_t address, uint64_t give_up_at)
{
    if (endpoint_find(&core->endpoint, address, job_of(core)))
        return;
    struct peer *peer = new_peer(core, address);

    if (peer ? endpoint_connect(&core->endpoint, &peer->channel, give_up_at) : fail_no_memory()) {
        core->plan.complain(core->plan.owner);
        free(peer);
        roll_again(core, address_isr(address));
    }
}

/* Lanes. One that cannot be mapped now waits, with its frames. */

static bool has_new_lanes(const struct peer *peer)
{
    return lane_has_news(&peer->channel, &peer->lanes);
}

static void open_feeds(struct nic_core *core, struct peer *peer)
{
    for (int lane; (lane = lane_next_new(&peer->channel, &peer->lanes)) >= 0;) {
        struct feed *feed = aligned_alloc(LINE_BYTES, RTE_ALIGN_CEIL(sizeof *feed, LINE_BYTES));

        if (feed)
            *feed = (struct feed){.peer = peer};
        if (!feed || inlet_open(&feed->inlet, &peer->channel, lane, peer->areas)) {
            free(feed);
            nic_wake_by(core, now_ns() + NIC_TRY_AGAIN);
            return;
        }
        SLIST_INSERT_HEAD(&peer->feeds, feed, entry);
        lane_note(&peer->lanes, lane);
    }
    peer->has_all_feeds = !peer->is_member;
}

/* What the endpoint tells. */

static enum conn_status connect_requested(void *owner, const struct connect_request *request,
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

static void opened(void *owner, struct channel *channel)
{
    struct nic_core *core = owner;
    struct peer *peer = (struct peer *)channel;

    peer->writer = (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES],
                                          .header = channel_header(channel, PACKET_SEND_RECEIVE)};
    peer->reader = record_reader(&channel->in[FIFO_MESSAGES], job_of(core), PACKET_SEND_RECEIVE,
                                 &core->refused);
    peer->outdated = true;
    lanes_arm(channel, core->armed_queues);
    core->nic->counters.peer_arrivals++;
    core->last_complaint = CONN_OK;
    nic_wake_by(core, 0);
    queues_hold(core);
    peer->is_member = true;
    TAILQ_INSERT_TAIL(&core->members, peer, entry);
    queues_release(core);
}

static void depart(struct nic_core *core, struct peer *peer)
{
    queues_hold(core);
    peer->is_member = false;
    TAILQ_REMOVE(&core->members, peer, entry);
    TAILQ_INSERT_TAIL(&core->departed, peer, entry);
    core->departed_count++;
    for (int queue = 0; queue < NIC_QUEUES; queue++)
        tx_queue_recall(&core->nic->tx[queue]);
    if (core->macs)
        macs_forget_peer(core->macs, peer->channel.bell);
    endpoint_close_socket(&core->endpoint, &peer->channel, peer->channel.status);
    profile_hear(core, peer);
    open_feeds(core, peer);

    struct feed *feed;

    SLIST_FOREACH (feed, &peer->feeds, entry)
        feed->finished = inlet_is_empty(&feed->inlet);
    queues_release(core);
    /* Last, so that whoever sees the count also sees what it did to the link. */
    core->nic->counters.peer_departures++;
}

/* True if the peer may still be there, though the channel is not. */
static bool is_worth_another_try(enum conn_status status)
{
    return conn_status_is_link_failure(status) || status == CONN_BUSY || status == CONN_NO_ROOM ||
           status == CONN_CONGESTED || status == CONN_SILENT || status == CONN_FAULTY ||
           status == CONN_DIED;
}

static void ended(void *owner, struct channel *channel)
{
    struct nic_core *core = owner;
    struct peer *peer = (struct peer *)channel;
    enum conn_status status = channel->status;

    if (channel->conn.job == JOB_ID_DISCOVERY) {
        roll_hear(core, channel);
        return;
    }
    if (status != CONN_CLOSED && status != CONN_ABSENT && status != core->last_complaint) {
        channel_failure(channel);
        core->plan.complain(core->plan.owner);
        core->last_complaint = status;
    }
    if (core->plan.is_switch && is_worth_another_try(status))
        roll_again(core, address_isr(channel->conn.to));
    if (peer->is_member) {
        depart(core, peer);
    } else {
        core->call_at = now_ns() + CALL_AGAIN_AFTER;
        free_peer(core, peer);
    }
}

static void inquired(void *owner, uint64_t address, struct window_report *report)
{
    struct nic_core *core = owner;
    struct traffic traffic = core->past_traffic;
    const struct peer *peer;

    queues_hold(core);
    TAILQ_FOREACH (peer, &core->members, entry)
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
    queues_release(core);
}

static void offered(void *owner, struct channel *channel, const struct area_offer *offer, int file)
{
    pools_take_offer(owner, (struct peer *)channel, offer, file);
}

const struct endpoint_ops peers_ops = {.connect_requested = connect_requested,
                                       .opened = opened,
                                       .ended = ended,
                                       .inquired = inquired,
                                       .area_offered = offered};

/* The thread's round. */

static bool is_read_to_the_end(const struct peer *peer)
{
    const struct feed *feed;

    SLIST_FOREACH (feed, &peer->feeds, entry) {
        if (!feed->finished)
            return false;
    }
    return peer->has_all_feeds;
}

static void bury(struct nic_core *core, struct peer *peer)
{
    const struct feed *feed;

    queues_hold(core);
    SLIST_FOREACH (feed, &peer->feeds, entry)
        core->nic->counters.rx_abandoned_drops += feed->finished ? 0 : inlet_count(&feed->inlet);
    TAILQ_REMOVE(&core->departed, peer, entry);
    core->departed_count--;
    free_peer(core, peer);
    queues_release(core);
}

static void look_for_lanes(struct nic_core *core, struct peer *peer)
{
    if (peer->is_member ? !has_new_lanes(peer) : peer->has_all_feeds)
        return;
    queues_hold(core);
    open_feeds(core, peer);
    queues_release(core);
}

static void tend_member(struct nic_core *core, struct peer *peer)
{
    look_for_lanes(core, peer);
    profile_hear(core, peer);
    if (peer->faulty || peer->reader.broken) {
        endpoint_disconnect(&core->endpoint, &peer->channel, CONN_FAULTY);
        return;
    }
    pools_offer(core, peer);
    profile_tell(core, peer);
}

void peers_tend(struct nic_core *core)
{
    for (struct peer *peer = TAILQ_FIRST(&core->members), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, entry);
        tend_member(core, peer);
    }
    for (struct peer *peer = TAILQ_FIRST(&core->departed), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, entry);
        look_for_lanes(core, peer);
        if (core->departed_count > MOST_DEPARTED || is_read_to_the_end(peer))
            bury(core, peer);
    }
}

void peers_drop_all(struct nic_core *core)
{
    for (struct channel *channel = LIST_FIRST(&core->endpoint.channels), *next; channel;
         channel = next) {
        next = LIST_NEXT(channel, entry);
        free_peer(core, (struct peer *)channel);
    }
}
