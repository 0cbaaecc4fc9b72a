/*
 * A link's reliable stream: sequence numbers, acknowledgements and retransmission.
 *
 * Acknowledgements are TCP's, but count frames and not bytes. Every frame carries a cumulative ack.
 * An ack frame adds a selective ack (SACK): a bitmap of the frames that are held beyond a gap. Acks
 * are delayed unless frames come out of order or the sender asks for one at once.
 *
 * Loss is detected much as by TCP's RACK-TLP. Each transmission of a data frame, first or repeated,
 * gets a new stamp from a counter, and the receiver echoes the newest stamp that it has seen, as
 * with TCP timestamps. So the sender knows which transmissions have been overtaken, even if they
 * were retransmissions, and its round-trip samples are never ambiguous. A frame is retransmitted in
 * two cases:
 *
 * 1. Fast retransmit, in retransmit_lost_frames(). The frame is unacknowledged, although a later
 *    transmission has arrived. To allow for reordering, that one must be DUP_THRESHOLD or more
 *    stamps later, or else 1.5 * srtt must have passed since the frame was sent. The loss is
 *    reported to congestion control.
 * 2. Timeout, in on_retransmit_timeout(). Nothing has been acknowledged for about 2 * srtt, with
 *    exponential backoff. Like a tail loss probe, this retransmits one frame (here the oldest) and
 *    leaves cwnd alone. The ack for that frame reveals any other losses, which case 1 repairs.
 */
#include "net/link/internal.h"

#define ACK_DELAY (50 * MICROSECOND) /* in the hope that a data frame will carry the ack */
#define MIN_RETRANSMIT_TIMEOUT (3 * ACK_DELAY)

enum {
    ACK_EVERY_FRAMES = 16,
    DUP_THRESHOLD = 3, /* on one path, a frame that is overtaken by fewer may only be reordered */
    TIMEOUTS_BEFORE_PING = 4, /* after this many in a row, the path itself is suspect */
};

/* Compares sequence numbers or stamps, which wrap around. */
static bool is_after(uint32_t one, uint32_t other)
{
    return (int32_t)(one - other) > 0;
}

/* Receiving. */

static void clear_pending_ack(struct link_receiver *rx)
{
    rx->unacknowledged = 0;
    rx->ack_at = NEVER;
}

/* Sends an ack frame. If there are gaps, bit i of its payload is set if we hold expected + i. */
static void send_ack(struct link *link)
{
    struct frame_params params = {
        .kind = LINK_ACK, .path = &link->paths[link->active_path], .session = link->remote_session};
    uint8_t sack[LINK_WINDOW_FRAMES / 8] = {0};

    for (unsigned i = 0, found = 0; found < link->rx.out_of_order_count; i++) {
        bool have = link->rx.out_of_order[(link->rx.expected + i) % LINK_WINDOW_FRAMES];

        sack[i / 8] |= have << i % 8;
        found += have;
    }
    frame_transmit_once(link, params, sack, link->rx.out_of_order_count ? sizeof sack : 0, 0);
    clear_pending_ack(&link->rx);
}

/* Copies a frame that came after a gap. If there is no memory, the frame counts as lost. */
static void keep_out_of_order(struct link_receiver *rx, const uint8_t *frame)
{
    uint8_t **entry = &rx->out_of_order[link_sequence(frame) % LINK_WINDOW_FRAMES];
    size_t bytes = WIRE_END_link + link_length(frame);

    if (!*entry && (*entry = malloc(bytes))) {
        memcpy(*entry, frame, bytes);
        rx->out_of_order_count++;
    }
}

static void deliver_frame(struct link *link, const uint8_t *frame)
{
    link->rx.expected++;
    link->host->ops->deliver(link, frame + WIRE_END_link, link_length(frame));
}

/* Schedules an ack. Delivers a frame that is in order, and any that were waiting for it. */
static void receive_data(struct link *link, const uint8_t *frame, uint64_t now)
{
    struct link_receiver *rx = &link->rx;
    uint32_t ahead = link_sequence(frame) - rx->expected;
    bool urgent = ahead || rx->out_of_order_count || link_prompt(frame) ||
                  ++rx->unacknowledged >= ACK_EVERY_FRAMES;

    if (is_after(link_stamp(frame), rx->echo))
        rx->echo = link_stamp(frame);
    rx->ack_at = urgent ? now : RTE_MIN(rx->ack_at, now + ACK_DELAY);
    if (ahead) {
        if (ahead < LINK_WINDOW_FRAMES)
            keep_out_of_order(rx, frame);
        return;
    }
    deliver_frame(link, frame);
    for (uint8_t *next; (next = rx->out_of_order[rx->expected % LINK_WINDOW_FRAMES]);) {
        rx->out_of_order[rx->expected % LINK_WINDOW_FRAMES] = NULL;
        rx->out_of_order_count--;
        deliver_frame(link, next);
        free(next);
    }
}

/* Sending. */

static struct sent_frame *sent_frame(struct link *link, uint32_t sequence)
{
    return &link->tx.sent[sequence % LINK_WINDOW_FRAMES];
}

/*
 * The RTO: 2 * srtt plus an allowance for a delayed ack, doubled for each timeout in a row. It is
 * capped at max_retry_interval(), or at 2 * srtt if that is longer.
 */
static uint64_t retransmit_timeout(const struct link *link)
{
    const struct link_sender *tx = &link->tx;

    return RTE_MIN((2 * tx->congestion.srtt + MIN_RETRANSMIT_TIMEOUT) << RTE_MIN(tx->timeouts, 16U),
                   RTE_MAX(max_retry_interval(link), 2 * tx->congestion.srtt));
}

/*
 * Transmits or retransmits a data frame, with a new stamp. If a small cwnd is full, the receiver is
 * asked to ack at once, since the sender would otherwise stall for the delayed ack.
 */
static void send_data(struct link *link, uint32_t sequence, size_t length, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    struct sent_frame *sent = sent_frame(link, sequence);
    bool ack_now =
        tx->in_flight >= tx->congestion.cwnd && tx->congestion.cwnd < 2 * ACK_EVERY_FRAMES;

    sent->stamp = ++tx->stamp;
    sent->sent_at = now;
    frame_transmit(
        link,
        (struct frame_params){LINK_DATA, paths_next(link), link->remote_session, sequence, ack_now},
        sent->frame, length);
    if (!link->rx.out_of_order_count) /* only an ack frame can describe gaps */
        clear_pending_ack(&link->rx);
}

static void send_open_frame(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    if (tx->oldest == tx->next) {
        tx->progress_at = now;
        tx->retransmit_at = now + retransmit_timeout(link);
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
    if (link->state != LINK_UP || tx->in_flight >= tx->congestion.cwnd ||
        tx->next - tx->oldest == LINK_WINDOW_FRAMES || !host->spare_buffers)
        return false;
    tx->open = host->wire_ops->alloc_buffer(host->wire);
    tx->used = 0;
    host->spare_buffers -= tx->open != NULL;
    return tx->open;
}

/* Retransmits one frame, from a new buffer, since the port may still be reading the old one. */
static void retransmit(struct link *link, uint32_t sequence, uint64_t now)
{
    struct link_host *host = link->host;
    struct sent_frame *sent = sent_frame(link, sequence);
    size_t length = sent->length;
    uint8_t *copy = host->wire_ops->alloc_buffer(host->wire);

    if (!copy)
        return;
    memcpy(copy + WIRE_END_link, sent->frame + WIRE_END_link, length);
    host->wire_ops->free_buffer(host->wire, sent->frame);
    sent->frame = copy;
    sent->retransmitted = true;
    send_data(link, sequence, length, now);
    host->counters->frames_resent++;
    link->counters.resent++;
}

/*
 * Fast retransmit: decides which frames are lost, retransmits them, and returns how many. A frame
 * is lost if it has been overtaken by too many later transmissions, or for too long. Striping over
 * several paths reorders frames heavily, so a striped link allows more of both.
 */
static unsigned retransmit_lost_frames(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    uint32_t dup_threshold =
        link->route == ROUTE_DIRECT_STRIPED ? LINK_WINDOW_FRAMES : DUP_THRESHOLD;
    uint64_t reorder_window =
        tx->congestion.srtt * (link->route == ROUTE_DIRECT_STRIPED ? 4 : 3) / 2;
    unsigned count = 0;

    for (uint32_t sequence = tx->oldest; sequence != tx->next; sequence++) {
        struct sent_frame *sent = sent_frame(link, sequence);

        if (!sent->frame)
            continue;
        if (!is_after(tx->echoed, sent->stamp)) {
            if (!sent->retransmitted)
                break; /* every frame after this one was sent later still */
        } else if (tx->echoed - sent->stamp >= dup_threshold ||
                   now >= sent->sent_at + reorder_window) {
            congestion_on_loss(&tx->congestion, sent->sent_at, now);
            retransmit(link, sequence, now);
            count++;
        } else {
            /* It may only be reordered. Look again when its reorder window ends. */
            tx->retransmit_at = RTE_MIN(tx->retransmit_at, sent->sent_at + reorder_window);
        }
    }
    return count;
}

/*
 * The retransmission timer has expired. Unless some frame's reorder window has ended, this
 * retransmits the oldest frame as a probe, and the ack for that shows what else is missing.
 */
static void on_retransmit_timeout(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    tx->retransmit_at = NEVER;
    if (!retransmit_lost_frames(link, now) && sent_frame(link, tx->oldest)->frame) {
        retransmit(link, tx->oldest, now);
        if (++tx->timeouts == TIMEOUTS_BEFORE_PING)
            paths_ping_soon(link, now);
    }
    tx->retransmit_at = RTE_MIN(tx->retransmit_at, now + retransmit_timeout(link));
}

static void release_frame(struct link *link, uint8_t **frame)
{
    if (!*frame)
        return;
    link->host->wire_ops->free_buffer(link->host->wire, *frame);
    link->host->spare_buffers++;
    *frame = NULL;
}

/* Frees an acknowledged frame, updates congestion control, and restarts the retransmit timer. */
static void on_frame_acked(struct link *link, uint32_t sequence, uint32_t echo, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    struct sent_frame *sent = sent_frame(link, sequence);

    if (!sent->frame)
        return;

    /* A very long round trip is not sampled: it means that the remote hub had paused. */
    if (sent->stamp == echo && now - sent->sent_at < timer_base(link) / 4)
        congestion_on_rtt_sample(&tx->congestion, now - sent->sent_at);
    congestion_on_ack(&tx->congestion, tx->in_flight--);
    release_frame(link, &sent->frame);
    tx->timeouts = 0;
    tx->retransmit_at = now + retransmit_timeout(link);
}

/* Processes a frame's cumulative ack, its SACK bitmap and its echoed stamp. */
static void receive_acks(struct link *link, const uint8_t *frame, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    uint32_t ack = link_ack(frame);
    uint32_t echo = link_echo(frame);
    bool is_ack = link_kind(frame) == LINK_ACK;

    if (ack - tx->oldest > tx->next - tx->oldest)
        return; /* the ack is stale, or is for frames that were never sent */
    for (; tx->oldest != ack; tx->oldest++) {
        on_frame_acked(link, tx->oldest, echo, now);
        tx->progress_at = now;
    }
    for (uint32_t i = 0; is_ack && i < RTE_MIN(link_length(frame) * 8, tx->next - ack); i++) {
        if (frame[WIRE_END_link + i / 8] >> i % 8 & 1)
            on_frame_acked(link, ack + i, echo, now);
    }
    /* The echo proves a loss only if this frame describes all that the receiver holds. */
    if ((is_ack || !link_gaps(frame)) && is_after(echo, tx->echoed)) {
        tx->echoed = echo;
        retransmit_lost_frames(link, now);
    }
}

/* The stream's entry points. */

/* Sequence numbers start just short of the wrap, so that every long session exercises it. */
void stream_begin(struct link *link)
{
    struct link_sender *tx = &link->tx;

    tx->next = tx->oldest = tx->stamp = tx->echoed = -(link->session % 4096);
    tx->congestion = congestion_new();
    link->rx.expected = link->rx.echo = -(link->remote_session % 4096);
    clear_pending_ack(&link->rx);
}

void stream_end(struct link *link)
{
    release_frame(link, &link->tx.open);
    for (unsigned i = 0; i < LINK_WINDOW_FRAMES; i++) {
        release_frame(link, &link->tx.sent[i].frame);
        free(link->rx.out_of_order[i]);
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
    if (tx->oldest != tx->next && now >= tx->retransmit_at)
        on_retransmit_timeout(link, now);
    if (now >= link->rx.ack_at)
        send_ack(link);
    return tx->oldest == tx->next ? link->rx.ack_at : RTE_MIN(link->rx.ack_at, tx->retransmit_at);
}
