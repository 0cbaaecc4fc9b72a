/* A link's frames: filling in the header and CRC, validating, sending and forwarding. */
#include "core/base/crc.h"
#include "net/link/internal.h"

bool link_frame_is_valid(const uint8_t *frame, size_t length)
{
    if (length < LINK_OVERHEAD_BYTES || link_length(frame) > length - LINK_OVERHEAD_BYTES)
        return false;
    size_t covered = WIRE_END_link + link_length(frame);
    uint32_t crc = htobe32(checksum_crc32c(frame, covered));

    return memcmp(&crc, frame + covered, sizeof crc) == 0 && link_version(frame) == LINK_VERSION &&
           link_kind_name(link_kind(frame));
}

/* Appends the CRC to a frame that has `length` bytes of payload, and sends the frame. */
static void seal_and_send(struct link_host *host, struct next_hop next_hop, uint8_t *frame,
                          size_t length)
{
    uint32_t crc = htobe32(checksum_crc32c(frame, WIRE_END_link + length));

    memcpy(frame + WIRE_END_link + length, &crc, sizeof crc);
    host->wire_ops->send(host->wire, next_hop, frame, length + LINK_OVERHEAD_BYTES);
}

/*
 * Returns our link to that hub if it is up and on a direct path, or else NULL. A frame passes
 * through at most one via hub, so both legs of its journey must be direct.
 */
static struct link *direct_link(struct link *requester, uint32_t hub)
{
    struct link *link = requester->host->ops->link_to(requester, hub);

    return link && link->state == LINK_UP && link->active_path != LINK_INDIRECT_PATH ? link : NULL;
}

void frame_transmit(struct link *link, struct frame_params params, uint8_t *frame, size_t length)
{
    struct link_host *host = link->host;
    struct next_hop next_hop = params.path->next_hop;
    uint64_t header[WIRE_END_link / sizeof(uint64_t)] = {0};

    if (unlikely(params.path->via != HUB_NONE)) {
        const struct link *leg = direct_link(link, params.path->via);

        if (!leg)
            return;
        next_hop = leg->paths[leg->active_path].next_hop;
        set_link_via_isr(header, hub_isr(leg->id));
        set_link_via_hub(header, leg->id);
        set_link_ticket(header, leg->remote_session);
    }
    set_link_version(header, LINK_VERSION);
    set_link_kind(header, params.kind);
    set_link_gaps(header, link->rx.out_of_order_count > 0);
    set_link_prompt(header, params.ack_now);
    set_link_route_control(header, link->route);
    set_link_length(header, length);
    set_link_dst_isr(header, hub_isr(link->id));
    set_link_dst_hub(header, link->id);
    set_link_src_isr(header, hub_isr(host->id));
    set_link_src_hub(header, host->id);
    set_link_session(header, params.session);
    set_link_sequence(header, params.sequence);
    set_link_ack(header, link->rx.expected);
    set_link_stamp(header, link->tx.stamp);
    set_link_echo(header, link->rx.echo);
    memcpy(frame, header, sizeof header);
    seal_and_send(host, next_hop, frame, length);
    link->counters.sent++;
}

/* If no buffer is free, the frame is dropped, as if the network had lost it. */
void frame_transmit_once(struct link *link, struct frame_params params, const void *payload,
                         size_t length, size_t padded)
{
    struct link_host *host = link->host;
    uint8_t *frame = host->wire_ops->alloc_buffer(host->wire);

    if (!frame)
        return;
    copy_bytes(frame + WIRE_END_link, payload, length);
    if (padded > length)
        memset(frame + WIRE_END_link + length, 0, padded - length);
    frame_transmit(link, params, frame, RTE_MAX(length, padded));
    host->wire_ops->free_buffer(host->wire, frame);
}

/*
 * A frame's ticket must be the number of our session with its sender, so only a hub that knows the
 * key can have us forward frames.
 */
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
    uint8_t *copy = leg ? host->wire_ops->alloc_buffer(host->wire) : NULL;

    if (!copy)
        return;
    memcpy(copy, frame, WIRE_END_link + length);
    set_link_ticket(copy, 0);
    set_link_forwarded(copy, 1);
    seal_and_send(host, leg->paths[leg->active_path].next_hop, copy, length);
    host->wire_ops->free_buffer(host->wire, copy);
    host->counters->frames_forwarded++;
}
