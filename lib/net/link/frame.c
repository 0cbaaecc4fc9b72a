/* A link's frames: sealing, checking, sending and forwarding them. */
#include "core/base/crc.h"
#include "net/link/internal.h"

bool link_frame_is_sound(const uint8_t *frame, size_t length)
{
    if (length < LINK_OVERHEAD_BYTES || link_length(frame) > length - LINK_OVERHEAD_BYTES)
        return false;
    size_t covered = WIRE_END_link + link_length(frame);
    uint32_t crc = htobe32(checksum_crc32c(frame, covered));

    return memcmp(&crc, frame + covered, sizeof crc) == 0 && link_version(frame) == LINK_VERSION &&
           link_kind_name(link_kind(frame));
}

static void seal_and_send(struct link_host *host, struct path path, uint8_t *frame, size_t length)
{
    uint32_t crc = htobe32(checksum_crc32c(frame, WIRE_END_link + length));

    memcpy(frame + WIRE_END_link + length, &crc, sizeof crc);
    host->wire_ops->send(host->wire, path, frame, length + LINK_OVERHEAD_BYTES);
}

/* A frame passes one go-between at most, so both its legs must be direct. */
static struct link *direct_link(struct link *asking, uint32_t hub)
{
    struct link *link = asking->host->ops->link_to(asking, hub);

    return link && link->state == LINK_UP && link->way != LINK_INDIRECT_WAY ? link : NULL;
}

void frame_transmit(struct link *link, struct heading heading, uint8_t *frame, size_t length)
{
    struct link_host *host = link->host;
    struct path path = heading.way->path;
    uint64_t header[WIRE_END_link / sizeof(uint64_t)] = {0};

    if (unlikely(heading.way->via != HUB_NONE)) {
        const struct link *leg = direct_link(link, heading.way->via);

        if (!leg)
            return;
        path = leg->ways[leg->way].path;
        set_link_via_isr(header, hub_isr(leg->id));
        set_link_via_hub(header, leg->id);
        set_link_ticket(header, leg->far_session);
    }
    set_link_version(header, LINK_VERSION);
    set_link_kind(header, heading.kind);
    set_link_gaps(header, link->rx.early_count > 0);
    set_link_prompt(header, heading.prompt);
    set_link_route_control(header, link->route);
    set_link_length(header, length);
    set_link_dst_isr(header, hub_isr(link->id));
    set_link_dst_hub(header, link->id);
    set_link_src_isr(header, hub_isr(host->id));
    set_link_src_hub(header, host->id);
    set_link_session(header, heading.session);
    set_link_sequence(header, heading.sequence);
    set_link_ack(header, link->rx.expected);
    set_link_stamp(header, link->tx.stamp);
    set_link_echo(header, link->rx.echo);
    memcpy(frame, header, sizeof header);
    seal_and_send(host, path, frame, length);
    link->counters.sent++;
}

/* If there is no buffer, the frame is as good as lost. */
void frame_transmit_once(struct link *link, struct heading heading, const void *payload,
                         size_t length, size_t padded)
{
    struct link_host *host = link->host;
    uint8_t *frame = host->wire_ops->take(host->wire);

    if (!frame)
        return;
    copy_bytes(frame + WIRE_END_link, payload, length);
    if (padded > length)
        memset(frame + WIRE_END_link + length, 0, padded - length);
    frame_transmit(link, heading, frame, RTE_MAX(length, padded));
    host->wire_ops->drop(host->wire, frame);
}

/* The ticket is our session with the sender, so only a hub that knows the key can use us. */
void link_forward(struct link *from, const uint8_t *frame)
{
    struct link_host *host = from->host;
    size_t length = link_length(frame);

    if (from->state < LINK_PROVING || link_ticket(frame) != from->session ||
        length + LINK_OVERHEAD_BYTES > host->mtu) {
        host->counters->frames_stray++;
        return;
    }
    const struct link *leg = direct_link(from, hub_id(link_dst_isr(frame), link_dst_hub(frame)));
    uint8_t *copy = leg ? host->wire_ops->take(host->wire) : NULL;

    if (!copy)
        return;
    memcpy(copy, frame, WIRE_END_link + length);
    set_link_ticket(copy, 0);
    set_link_forwarded(copy, 1);
    seal_and_send(host, leg->ways[leg->way].path, copy, length);
    host->wire_ops->drop(host->wire, copy);
    host->counters->frames_forwarded++;
}
