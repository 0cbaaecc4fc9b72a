#include "frame/cable.h"

enum {
    TEND_EVERY_MS = 10
};

/* After a refusal that waiting will not cure, such as from a window that is not a port. */
#define CALL_AGAIN_AFTER (100 * MILLISECOND)

static void send_to(struct cable *cable, struct channel *channel)
{
    baton_seize(&cable->tx_baton);
    frame_sender_attach(&cable->tx, channel);
    baton_release(&cable->tx_baton);
    atomic_store(&cable->up, channel != NULL);
}

static void discard(struct cable *cable, struct channel **channel)
{
    if (*channel)
        endpoint_drop(&cable->endpoint, *channel, VERDICT_LEFT);
    free(*channel);
    *channel = NULL;
}

/* Moves the receiver on from a peer that has gone, once it has had that peer's last frames. */
static void follow_peer(struct cable *cable, bool even_if_unread)
{
    struct channel *current =
        cable->current && cable->current->state == CHANNEL_OPEN ? cable->current : NULL;

    baton_seize(&cable->rx_baton);
    if (cable->old && (even_if_unread || frame_receiver_is_drained(&cable->rx))) {
        cable->missed += !frame_receiver_is_drained(&cable->rx);
        frame_receiver_attach(&cable->rx, NULL, NULL);
        atomic_store(&cable->faulty, NULL);
        discard(cable, &cable->old);
    }
    if (!cable->rx.channel && current)
        frame_receiver_attach(&cable->rx, current, &cable->rx_refused);
    baton_release(&cable->rx_baton);
}

static struct channel *new_channel(struct cable *cable)
{
    const struct call call = {cable->endpoint.address,
                              cable->peer,
                              JOB_ID_IP,
                              {FRAME_LOG2_LINES, FIFO_MIN_LOG2_LINES, FIFO_MIN_LOG2_LINES}};

    cable->current = malloc(sizeof *cable->current);
    if (cable->current)
        channel_init(cable->current, &call);
    return cable->current;
}

static enum verdict called(void *owner, const struct call *call, struct channel **channel)
{
    struct cable *cable = owner;

    if (address_number(call->from) != cable->peer && call->job == JOB_ID_IP)
        return VERDICT_BUSY;
    enum verdict verdict = endpoint_judge(&cable->endpoint, JOB_ID_IP, call, cable->current);

    if (!verdict && call->log2_lines[FIFO_MESSAGES] < FRAME_LOG2_LINES)
        verdict = VERDICT_MISMATCH;
    if (verdict)
        return verdict;
    *channel = cable->current ? cable->current : new_channel(cable);
    return *channel ? VERDICT_NONE : VERDICT_NO_ROOM;
}

static void opened(void *owner, struct channel *channel)
{
    follow_peer(owner, false);
    send_to(owner, channel);
}

static void ended(void *owner, struct channel *channel)
{
    struct cable *cable = owner;

    if (!channel->near) {
        discard(cable, &cable->current);
        cable->call_at = now_ns() + CALL_AGAIN_AFTER;
        return;
    }
    send_to(cable, NULL);
    if (cable->old) {
        follow_peer(cable, true);
        baton_seize(&cable->rx_baton);
        frame_receiver_attach(&cable->rx, channel, &cable->rx_refused);
        baton_release(&cable->rx_baton);
    }
    cable->old = channel;
    cable->current = NULL;
}

static void inquired(void *owner, uint64_t peer, struct window_report *report)
{
    struct cable *cable = owner;

    baton_seize(&cable->tx_baton);
    baton_seize(&cable->rx_baton);
    const struct traffic traffic = {
        .sent[TRAFFIC_FRAMES] = cable->tx.counters.packets + cable->tx.writer.packets,
        .received = cable->rx.counters.packets + cable->rx.reader.packets};

    inquiry_describe(&cable->endpoint, peer, "cable", &traffic, report);
    report->job = JOB_ID_IP;
    report->unsendable = cable->tx.counters.errors;
    report->counters.wrong_job += cable->rx_refused.wrong_job;
    report->counters.malformed += cable->rx_refused.malformed;
    baton_release(&cable->rx_baton);
    baton_release(&cable->tx_baton);
}

static struct standin_rest take_turn(void *object, bool readable)
{
    struct cable *cable = object;

    if (readable)
        endpoint_service(&cable->endpoint, 0);
    if (cable->current && cable->current == atomic_exchange(&cable->faulty, NULL))
        endpoint_hang_up(&cable->endpoint, cable->current, VERDICT_FAULTY);
    if (cable->old)
        follow_peer(cable, false);
    if (!cable->current && now_ns() >= cable->call_at && new_channel(cable))
        endpoint_call(&cable->endpoint, cable->current, NEVER);
    return (struct standin_rest){cable->old || !cable->current ? TEND_EVERY_MS : -1, true};
}

void cable_report_fault(struct cable *cable)
{
    if (cable->rx.channel && !atomic_exchange(&cable->faulty, cable->rx.channel))
        standin_nudge(&cable->standin);
}

int cable_open(struct cable *cable, const struct folder *folder, struct hub_seats hub,
               unsigned number, uint64_t peer)
{
    static const struct endpoint_ops ops = {called, opened, ended, inquired};

    baton_init(&cable->tx_baton);
    baton_init(&cable->rx_baton);
    cable->peer = peer;
    cable->endpoint.ops = &ops;
    cable->endpoint.owner = cable;
    cable->endpoint.folder = folder;
    cable->endpoint.counters = &cable->refused;
    cable->endpoint.hub = hub;
    return endpoint_open(&cable->endpoint, number);
}

int cable_start(struct cable *cable)
{
    if (cable->standin.turn)
        return 0;
    take_turn(cable, false); /* so that a loopback is up when this returns */
    return standin_start(&cable->standin, "shfi-cable", cable->endpoint.events, take_turn, cable);
}

void cable_hang_up(struct cable *cable)
{
    standin_stop(&cable->standin);
    endpoint_vacate(&cable->endpoint);
    if (cable->current)
        endpoint_hang_up(&cable->endpoint, cable->current, VERDICT_LEFT);
}

bool cable_is_hung_up(struct cable *cable)
{
    endpoint_service(&cable->endpoint, 0);
    return !cable->current || cable->current->state != CHANNEL_CLOSING;
}

int cable_close(struct cable *cable)
{
    int error = cable->old && verdict_is_link_failure(cable->old->verdict)
                    ? channel_failure(cable->old)
                    : 0;

    frame_receiver_attach(&cable->rx, NULL, NULL);
    discard(cable, &cable->old);
    discard(cable, &cable->current);
    endpoint_close(&cable->endpoint);
    return error;
}
