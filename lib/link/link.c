#include "link/link.h"

#include <isa-l/crc.h>

#define ACK_DELAY (50 * MICROSECOND) /* in the hope of a data frame to carry it */
#define SHORTEST_PROBE (3 * ACK_DELAY)

enum {
    ACK_EVERY_FRAMES = 16,
    REORDERING_FRAMES = 3, /* a frame may be overtaken by fewer than this and not be lost */
    TRIES_PER_TIMEOUT =
        64, /* of heartbeats, hellos and probes: so bad luck is not taken for death */
};

static bool is_after(uint32_t one, uint32_t other)
{
    return (int32_t)(one - other) > 0;
}

static uint64_t longest_pause(const struct link *link)
{
    return link->host->dead_after / TRIES_PER_TIMEOUT;
}

/* Frames. */

static uint32_t checksum(const uint8_t *frame, size_t length)
{
    return htobe32(~crc32_iscsi((uint8_t *)frame, length, UINT32_MAX));
}

bool link_frame_is_sound(const uint8_t *frame, size_t length)
{
    if (length < LINK_OVERHEAD_BYTES || link_length(frame) > length - LINK_OVERHEAD_BYTES)
        return false;
    size_t covered = WIRE_END_link + link_length(frame);
    uint32_t crc = checksum(frame, covered);

    return memcmp(&crc, frame + covered, sizeof crc) == 0 && link_version(frame) == LINK_VERSION &&
           link_kind_name(link_kind(frame));
}

struct heading {
    enum link_kind kind;
    uint64_t from;
    uint64_t to;
    uint64_t path;
    uint32_t sequence;
};

static struct heading in_session(const struct link *link, enum link_kind kind, uint32_t sequence)
{
    return (struct heading){kind, link->session, link->far_session, link->path, sequence};
}

static void transmit(struct link *link, struct heading heading, uint8_t *frame, size_t length)
{
    struct link_host *host = link->host;
    uint64_t header[WIRE_END_link / sizeof(uint64_t)] = {0};

    set_link_version(header, LINK_VERSION);
    set_link_kind(header, heading.kind);
    set_link_gaps(header, link->rx.early_count > 0);
    set_link_length(header, length);
    set_link_dst_isr(header, link->isr);
    set_link_src_isr(header, host->isr);
    set_link_dst_session(header, heading.to);
    set_link_src_session(header, heading.from);
    set_link_sequence(header, heading.sequence);
    set_link_ack(header, link->rx.expected);
    set_link_stamp(header, link->tx.stamp);
    set_link_echo(header, link->rx.echo);
    memcpy(frame, header, sizeof header);

    uint32_t crc = checksum(frame, WIRE_END_link + length);

    memcpy(frame + WIRE_END_link + length, &crc, sizeof crc);
    host->ops->send(host->wire, heading.path, frame, length + LINK_OVERHEAD_BYTES);
}

/* A frame that is not kept: if there is no buffer for it, it is as good as lost. */
static void transmit_once(struct link *link, struct heading heading, const void *payload,
                          size_t length)
{
    struct link_host *host = link->host;
    uint8_t *frame = host->ops->take(host->wire);

    if (!frame)
        return;
    if (length)
        memcpy(frame + WIRE_END_link, payload, length);
    transmit(link, heading, frame, length);
    host->ops->drop(host->wire, frame);
}

/* Receiving. */

static void note_acknowledged(struct link *link, uint64_t now)
{
    link->rx.unacknowledged = 0;
    link->rx.ack_at = NEVER;
    link->speak_at = now + longest_pause(link);
}

static void acknowledge(struct link *link, uint64_t now)
{
    uint8_t held[LINK_WINDOW_FRAMES / 8] = {0};

    for (unsigned i = 0, found = 0; found < link->rx.early_count; i++) {
        bool have = link->rx.early[(link->rx.expected + i) % LINK_WINDOW_FRAMES];

        held[i / 8] |= have << i % 8;
        found += have;
    }
    transmit_once(link, in_session(link, LINK_ACK, 0), held,
                  link->rx.early_count ? sizeof held : 0);
    note_acknowledged(link, now);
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
    link->host->deliver(link, frame + WIRE_END_link, link_length(frame));
}

static void receive_data(struct link *link, const uint8_t *frame, uint64_t now)
{
    struct link_receiver *rx = &link->rx;
    uint32_t ahead = link_sequence(frame) - rx->expected;
    bool urgent = ahead || rx->early_count || ++rx->unacknowledged >= ACK_EVERY_FRAMES;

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

    return RTE_MIN((2 * tx->round_trip + SHORTEST_PROBE) << RTE_MIN(tx->probes, 16U),
                   longest_pause(link));
}

static void send_data(struct link *link, uint32_t sequence, size_t length, uint64_t now)
{
    struct sent_frame *sent = sent_frame(link, sequence);

    sent->stamp = ++link->tx.stamp;
    sent->sent_at = now;
    transmit(link, in_session(link, LINK_DATA, sequence), sent->frame, length);
    if (!link->rx.early_count) /* only an ack frame can describe gaps */
        note_acknowledged(link, now);
}

static void send_open_frame(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    if (tx->oldest == tx->next) {
        tx->progress_at = now;
        tx->probe_at = now + probe_timeout(link);
    }
    *sent_frame(link, tx->next) = (struct sent_frame){.frame = tx->open};
    send_data(link, tx->next++, tx->used, now);
    tx->open = NULL;
}

bool link_open_frame(struct link *link, uint64_t now)
{
    struct link_host *host = link->host;
    struct link_sender *tx = &link->tx;

    if (tx->open)
        send_open_frame(link, now);
    if (link->state != LINK_UP || tx->next - tx->oldest == LINK_WINDOW_FRAMES ||
        !host->spare_buffers)
        return false;
    tx->open = host->ops->take(host->wire);
    tx->used = 0;
    host->spare_buffers -= tx->open != NULL;
    return tx->open;
}

/* In a new buffer, since the port may still be reading the old one. */
static void resend(struct link *link, uint32_t sequence, uint64_t now)
{
    struct link_host *host = link->host;
    struct sent_frame *sent = sent_frame(link, sequence);
    size_t length = link_length(sent->frame);
    uint8_t *copy = host->ops->take(host->wire);

    if (!copy)
        return;
    memcpy(copy + WIRE_END_link, sent->frame + WIRE_END_link, length);
    host->ops->drop(host->wire, sent->frame);
    sent->frame = copy;
    sent->resent = true;
    send_data(link, sequence, length, now);
    host->counters->frames_resent++;
}

/* Resends each frame that at least `margin` later ones have overtaken. Returns how many. */
static unsigned resend_overtaken(struct link *link, uint32_t margin, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    unsigned count = 0;

    for (uint32_t sequence = tx->oldest; sequence != tx->next; sequence++) {
        struct sent_frame *sent = sent_frame(link, sequence);

        if (!sent->frame)
            continue;
        if (!is_after(tx->echoed, sent->stamp)) {
            if (!sent->resent)
                break; /* all that follow were sent later still */
        } else if (tx->echoed - sent->stamp >= margin) {
            resend(link, sequence, now);
            count++;
        } else {
            tx->probe_at = RTE_MIN(tx->probe_at, now + tx->round_trip / 2);
        }
    }
    return count;
}

/* After a silence, one frame goes again. The answer to it shows what else is missing. */
static void probe(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    if (!resend_overtaken(link, 1, now) && sent_frame(link, tx->oldest)->frame) {
        resend(link, tx->oldest, now);
        tx->probes++;
    }
    tx->probe_at = now + probe_timeout(link);
}

static void release(struct link *link, uint8_t **frame)
{
    if (!*frame)
        return;
    link->host->ops->drop(link->host->wire, *frame);
    link->host->spare_buffers++;
    *frame = NULL;
}

static void arrived(struct link *link, uint32_t sequence, uint32_t echo, uint64_t now)
{
    struct link_sender *tx = &link->tx;
    struct sent_frame *sent = sent_frame(link, sequence);

    if (!sent->frame)
        return;
    if (sent->stamp == echo)
        tx->round_trip = tx->round_trip - tx->round_trip / 8 + (now - sent->sent_at) / 8;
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
        resend_overtaken(link, REORDERING_FRAMES, now);
    }
}

/* Sessions. */

void link_init(struct link *link, struct link_host *host, unsigned isr)
{
    *link = (struct link){.host = host, .isr = isr, .next_session = host->ops->random(host->wire)};
}

static void forget_session(struct link *link)
{
    release(link, &link->tx.open);
    for (unsigned i = 0; i < LINK_WINDOW_FRAMES; i++) {
        release(link, &link->tx.sent[i].frame);
        free(link->rx.early[i]);
    }
    link->tx = (struct link_sender){0};
    link->rx = (struct link_receiver){0};
    link->state = LINK_DOWN;
}

static void lose(struct link *link, enum verdict verdict)
{
    forget_session(link);
    link->host->lost(link, verdict);
}

void link_close(struct link *link)
{
    /* Nobody acknowledges a goodbye. If all are lost, the far end waits for its time-out. */
    for (int i = 0; link->state == LINK_UP && i < 3; i++)
        transmit_once(link, in_session(link, LINK_GOODBYE, 0), NULL, 0);
    forget_session(link);
}

void link_call(struct link *link, uint64_t now)
{
    if (link->state != LINK_DOWN)
        return;
    link->state = LINK_CALLING;
    link->heard_at = link->speak_at = now;
}

static void begin_session(struct link *link, uint64_t far_session, uint64_t now)
{
    if (link->state == LINK_UP)
        lose(link, VERDICT_DIED); /* the far hub has started again */
    link->state = LINK_UP;
    link->session = link->next_session;
    link->far_session = far_session;
    link->next_session = link->host->ops->random(link->host->wire);
    link->rx.ack_at = link->speak_at = now;

    /* Both ends know both numbers, and starting from them has every run cross the wrap anew. */
    link->tx.next = link->tx.oldest = link->tx.stamp = link->tx.echoed = -(link->session % 4096);
    link->rx.expected = link->rx.echo = -(far_session % 4096);
}

void link_input(struct link *link, const uint8_t *frame, uint64_t path, uint64_t now)
{
    uint64_t from = link_src_session(frame);
    bool known = link->state == LINK_UP && from == link->far_session;

    /* A hello may be an old one, so it changes nothing until our welcome is answered. */
    if (link_kind(frame) == LINK_HELLO) {
        struct heading welcome = {LINK_WELCOME, known ? link->session : link->next_session, from,
                                  path, 0};

        transmit_once(link, welcome, NULL, 0);
        return;
    }
    if (link_dst_session(frame) == link->next_session) {
        begin_session(link, from, now);
    } else if (!known || link_dst_session(frame) != link->session) {
        link->host->counters->frames_stray++;
        return;
    }
    link->heard_at = now;
    link->path = path;
    if (link_kind(frame) == LINK_WELCOME)
        return;
    receive_acks(link, frame, now);
    if (link_kind(frame) == LINK_DATA)
        receive_data(link, frame, now);
    else if (link_kind(frame) == LINK_GOODBYE)
        lose(link, VERDICT_DIED);
}

static void say_hello(struct link *link, uint64_t now)
{
    transmit_once(link, (struct heading){LINK_HELLO, link->next_session, 0, PATH_EVERYWHERE, 0},
                  NULL, 0);
    link->speak_at = now + RTE_MIN(MILLISECOND + (now - link->heard_at) / 2, longest_pause(link));
}

/* Heartbeats are no sign of life while data goes unanswered, as when long frames cannot pass. */
static uint64_t dead_at(const struct link *link)
{
    bool waiting = link->tx.oldest != link->tx.next;

    return (waiting ? RTE_MIN(link->heard_at, link->tx.progress_at) : link->heard_at) +
           link->host->dead_after;
}

uint64_t link_flush(struct link *link, uint64_t now)
{
    struct link_sender *tx = &link->tx;

    if (link->state != LINK_DOWN && now >= dead_at(link)) {
        link_close(link);
        link->host->lost(link, VERDICT_UNREACHABLE);
    }
    if (link->state == LINK_DOWN)
        return NEVER;
    if (link->state == LINK_CALLING) {
        if (now >= link->speak_at)
            say_hello(link, now);
        return link->speak_at;
    }
    if (tx->open)
        send_open_frame(link, now);
    if (tx->oldest != tx->next && now >= tx->probe_at)
        probe(link, now);
    if (now >= RTE_MIN(link->rx.ack_at, link->speak_at))
        acknowledge(link, now);
    uint64_t due = RTE_MIN(link->rx.ack_at, link->speak_at);
    due = RTE_MIN(due, dead_at(link));

    return tx->oldest == tx->next ? due : RTE_MIN(due, tx->probe_at);
}
