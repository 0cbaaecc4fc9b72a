/*
 * Each data frame has a sequence number, and each transmission a fresh stamp. The receiver reports
 * what it holds and echoes the newest stamp that it has seen, so the sender knows that a frame
 * which is still missing, and was sent before that, is lost: even if it was a retransmission.
 */
#include "net/link/internal.h"

#define ACK_DELAY (50 * MICROSECOND) /* in the hope of a data frame to carry it */
#define SHORTEST_PROBE (3 * ACK_DELAY)

enum {
    ACK_EVERY_FRAMES = 16,
    REORDERING_FRAMES = 3, /* on one way, a frame may be overtaken by fewer and not be lost */
    PROBES_BEFORE_DOUBT = 4,
};

static bool is_after(uint32_t one, uint32_t other)
{
    return (int32_t)(one - other) > 0;
}

/* Receiving. */

static void note_acknowledged(struct link_receiver *rx)
{
    rx->unacknowledged = 0;
    rx->ack_at = NEVER;
}

static void acknowledge(struct link *link)
{
    struct heading heading = {
        .kind = LINK_ACK, .way = &link->ways[link->way], .session = link->far_session};
    uint8_t held[LINK_WINDOW_FRAMES / 8] = {0};

    for (unsigned i = 0, found = 0; found < link->rx.early_count; i++) {
        bool have = link->rx.early[(link->rx.expected + i) % LINK_WINDOW_FRAMES];

        held[i / 8] |= have << i % 8;
        found += have;
    }
    frame_transmit_once(link, heading, held, link->rx.early_count ? sizeof held : 0, 0);
    note_acknowledged(&link->rx);
}

static void keep_early(struct link_receiver *rx, const uint8_t *frame)
{
    uint8_t **place = &rx->early[link_sequence(frame) % LINK_WINDOW_FRAMES];
    size_t bytes = WIRE_END_link + link_length(frame);

    if (!*place && (*place = malloc(bytes))) {
        memcpy(*place, frame, bytes);
        rx->early_count++;
    }
}

static void deliver(struct link *link, const uint8_t *frame)
{
    link->rx.expected++;
    link->host->ops->deliver(link, frame + WIRE_END_link, link_length(frame));
}

static void receive_data(struct link *link, const uint8_t *frame, uint64_t now)
{
    struct link_receiver *rx = &link->rx;
    uint32_t ahead = link_sequence(frame) - rx->expected;
    bool urgent =
        ahead || rx->early_count || link_prompt(frame) || ++rx->unacknowledged >= ACK_EVERY_FRAMES;

    if (is_after(link_stamp(frame), rx->echo))
        rx->echo = link_stamp(frame);
    rx->ack_at = urgent ? now : RTE_MIN(rx->ack_at, now + ACK_DELAY);
    if (ahead) {
        if (ahead < LINK_WINDOW_FRAMES)
            keep_early(rx, frame);
        return;
    }
    deliver(link, frame);
    for (uint8_t *next; (next = rx->early[rx->expected % LINK_WINDOW_FRAMES]);) {
        rx->early[rx->expected % LINK_WINDOW_FRAMES] = NULL;
        rx->early_count--;
        deliver(link, next);
        free(next);
    }
}

/* Sending. */

static struct sent_frame *sent_frame(struct link *link, uint32_t sequence)
{
    return &link->tx.sent[sequence % LINK_WINDOW_FRAMES];
}

static uint64_t probe_timeout(const struct link *link)
{
    const struct link_sender *tx = &link->tx;

    return RTE_MIN((2 * tx->pace.round_trip + SHORTEST_PROBE) << RTE_MIN(tx->probes, 16U),
                   RTE_MAX(longest_pause(link), 2 * tx->pace.round_trip));
}

static void send_data(struct link *link, uint32_t sequence, size_t length, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    struct sent_frame *sent = sent_frame(link, sequence);
    bool prompt = tx->in_flight >= tx->pace.window && tx->pace.window < 2 * ACK_EVERY_FRAMES;

    sent->stamp = ++tx->stamp;
    sent->sent_at = now;
    frame_transmit(
        link, (struct heading){LINK_DATA, ways_next(link), link->far_session, sequence, prompt},
        sent->frame, length);
    if (!link->rx.early_count) /* only an ack frame can describe gaps */
        note_acknowledged(&link->rx);
}

static void send_open_frame(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    if (tx->oldest == tx->next) {
        tx->progress_at = now;
        tx->probe_at = now + probe_timeout(link);
    }
    *sent_frame(link, tx->next) = (struct sent_frame){.frame = tx->open, .length = tx->used};
    tx->in_flight++;
    send_data(link, tx->next++, tx->used, now);
    tx->open = NULL;
}

bool link_open_frame(struct link *link, uint64_t now)
{
    struct link_host *host = link->host;
    struct link_sender *tx = &link->tx;

    if (tx->open)
        send_open_frame(link, now);
    if (link->state != LINK_UP || tx->in_flight >= tx->pace.window ||
        tx->next - tx->oldest == LINK_WINDOW_FRAMES || !host->spare_buffers)
        return false;
    tx->open = host->wire_ops->take(host->wire);
    tx->used = 0;
    host->spare_buffers -= tx->open != NULL;
    return tx->open;
}

/* In a new buffer, since the port may still be reading the old one. */
static void resend(struct link *link, uint32_t sequence, uint64_t now)
{
    struct link_host *host = link->host;
    struct sent_frame *sent = sent_frame(link, sequence);
    size_t length = sent->length;
    uint8_t *copy = host->wire_ops->take(host->wire);

    if (!copy)
        return;
    memcpy(copy + WIRE_END_link, sent->frame + WIRE_END_link, length);
    host->wire_ops->drop(host->wire, sent->frame);
    sent->frame = copy;
    sent->resent = true;
    send_data(link, sequence, length, now);
    host->counters->frames_resent++;
    link->counters.resent++;
}

/* Resends the frames that later ones have overtaken by too many, or for too long. */
static unsigned resend_overtaken(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    uint32_t margin = link->route == ROUTE_DIRECT_STRIPED ? LINK_WINDOW_FRAMES : REORDERING_FRAMES;
    uint64_t allowance = tx->pace.round_trip * (link->route == ROUTE_DIRECT_STRIPED ? 4 : 3) / 2;
    unsigned count = 0;

    for (uint32_t sequence = tx->oldest; sequence != tx->next; sequence++) {
        struct sent_frame *sent = sent_frame(link, sequence);

        if (!sent->frame)
            continue;
        if (!is_after(tx->echoed, sent->stamp)) {
            if (!sent->resent)
                break; /* all that follow were sent later still */
        } else if (tx->echoed - sent->stamp >= margin || now >= sent->sent_at + allowance) {
            pace_lost(&tx->pace, sent->sent_at, now);
            resend(link, sequence, now);
            count++;
        } else {
            tx->probe_at = RTE_MIN(tx->probe_at, sent->sent_at + allowance);
        }
    }
    return count;
}

/* After a silence, one frame goes again. The answer to it shows what else is missing. */
static void probe(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    tx->probe_at = NEVER;
    if (!resend_overtaken(link, now) && sent_frame(link, tx->oldest)->frame) {
        resend(link, tx->oldest, now);
        if (++tx->probes == PROBES_BEFORE_DOUBT)
            ways_doubt(link, now);
    }
    tx->probe_at = RTE_MIN(tx->probe_at, now + probe_timeout(link));
}

static void release(struct link *link, uint8_t **frame)
{
    if (!*frame)
        return;
    link->host->wire_ops->drop(link->host->wire, *frame);
    link->host->spare_buffers++;
    *frame = NULL;
}

static void arrived(struct link *link, uint32_t sequence, uint32_t echo, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    struct sent_frame *sent = sent_frame(link, sequence);

    if (!sent->frame)
        return;
    if (sent->stamp == echo &&
        now - sent->sent_at < timer_span(link) / 4) /* or the far hub paused */
        pace_measured(&tx->pace, now - sent->sent_at);
    pace_arrived(&tx->pace, tx->in_flight--);
    release(link, &sent->frame);
    tx->probes = 0;
    tx->probe_at = now + probe_timeout(link);
}

static void receive_acks(struct link *link, const uint8_t *frame, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    uint32_t ack = link_ack(frame);
    uint32_t echo = link_echo(frame);
    bool is_ack = link_kind(frame) == LINK_ACK;

    if (ack - tx->oldest > tx->next - tx->oldest)
        return; /* older than what we know, or for frames never sent */
    for (; tx->oldest != ack; tx->oldest++) {
        arrived(link, tx->oldest, echo, now);
        tx->progress_at = now;
    }
    for (uint32_t i = 0; is_ack && i < RTE_MIN(link_length(frame) * 8, tx->next - ack); i++) {
        if (frame[WIRE_END_link + i / 8] >> i % 8 & 1)
            arrived(link, ack + i, echo, now);
    }
    if ((is_ack || !link_gaps(frame)) && is_after(echo, tx->echoed)) {
        tx->echoed = echo;
        resend_overtaken(link, now);
    }
}

/* The whole. */

/* Starting just short of the wrap has every long session cross it. */
void stream_begin(struct link *link)
{
    struct link_sender *tx = &link->tx;

    tx->next = tx->oldest = tx->stamp = tx->echoed = -(link->session % 4096);
    tx->pace = pace_new();
    link->rx.expected = link->rx.echo = -(link->far_session % 4096);
    note_acknowledged(&link->rx);
}

void stream_end(struct link *link)
{
    release(link, &link->tx.open);
    for (unsigned i = 0; i < LINK_WINDOW_FRAMES; i++) {
        release(link, &link->tx.sent[i].frame);
        free(link->rx.early[i]);
    }
    link->tx = (struct link_sender){0};
    link->rx = (struct link_receiver){0};
}

void stream_input(struct link *link, const uint8_t *frame, uint64_t now)
{
    receive_acks(link, frame, now);
    if (link_kind(frame) == LINK_DATA)
        receive_data(link, frame, now);
}

uint64_t stream_flush(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    if (tx->open)
        send_open_frame(link, now);
    if (tx->oldest != tx->next && now >= tx->probe_at)
        probe(link, now);
    if (now >= link->rx.ack_at)
        acknowledge(link);
    return tx->oldest == tx->next ? link->rx.ack_at : RTE_MIN(link->rx.ack_at, tx->probe_at);
}
