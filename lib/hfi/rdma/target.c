#include "hfi/rdma/target.h"

#include "hfi/rdma/atomic.h"
#include "hfi/rdma/share.h"

void rdma_target_free(struct rdma_target *target)
{
    free(target->notifications);
    target->notifications = NULL;
}

/*
 * Checks an access against its region, and returns a packet status. If that is RDMA_GOOD it sets
 * *bytes, and for a put or get offers the region to the peer, so that later ones can be direct.
 */
static inline unsigned admit_request(struct rdma_target *target, uint64_t address, uint64_t length,
                                     unsigned right, uint8_t **bytes)
{
    const struct region *region;
    enum region_status status =
        region_admit(target->regions, address, length, right, target->refusals, &region);

    if (unlikely(status))
        return rdma_status_for(status);
    *bytes = region->base + (address - region->key);
    if (right != SHFI_ALLOW_ATOMIC && !target->sends_no_replies)
        share_offer(target->wire->channel, region);
    return RDMA_GOOD;
}

static unsigned refuse_malformed(struct rdma_target *target)
{
    target->refusals->malformed++;
    return RDMA_BAD_REQUEST;
}

/* Completing a request. */

static bool grow_notifications(struct rdma_target *target)
{
    const uint32_t room =
        target->notification_room ? 2 * target->notification_room : RDMA_NOTIFICATIONS;
    struct rdma_notification *notifications = room ? calloc(room, sizeof *notifications) : NULL;

    if (!notifications)
        return false;
    for (uint32_t i = target->notifications_taken;
         target->notification_room && i != target->notifications_made; i++)
        notifications[i % room] = target->notifications[i % target->notification_room];
    free(target->notifications);
    target->notifications = notifications;
    target->notification_room = room;
    return true;
}

/*
 * Unread notifications push back on the source. But the ring grows instead while the program is in
 * a blocking call, which could otherwise deadlock, and after the channel has ended, when requests
 * that were left unserved would hide that the peer has gone.
 */
static bool has_room_for_notification(const struct rdma_target *target)
{
    return target->notifications_made - target->notifications_taken < RDMA_NOTIFICATIONS ||
           target->sends_no_replies || *target->blocked_calls;
}

/*
 * True if there is room for the request's reply and notification. This is checked before the
 * request is applied, so that a request that has to wait is not applied twice.
 */
static inline bool can_complete(struct rdma_target *target, const struct rdma_header *request,
                                size_t payload)
{
    return (!rdma_src_completion(request) || target->sends_no_replies ||
            rdma_has_room(target->wire, FIFO_REPLIES, payload)) &&
           (likely(!rdma_dst_completion_notify(request)) || target->drops_notifications ||
            has_room_for_notification(target));
}

/* What a served request's reply and notification are to say. */
struct request_outcome {
    enum packet_type reply;
    unsigned status;
    uint64_t address;
    uint64_t length;
    const void *payload;
    size_t payload_bytes;
};

static __rte_noinline unsigned add_notification(struct rdma_target *target,
                                                const struct rdma_header *request, uint64_t address,
                                                uint64_t length)
{
    if (target->notifications_made - target->notifications_taken == target->notification_room &&
        !grow_notifications(target))
        return RDMA_NO_NOTIFICATION;
    target->notifications[target->notifications_made++ % target->notification_room] =
        (struct rdma_notification){address, length, rdma_cookie(request),
                                   rdma_read_indicator(request)};
    return RDMA_GOOD;
}

/*
 * Queues the notification and appends the reply, if the request asked for them. With no reply, a
 * failure is left for the next fence. Always returns true.
 */
static __rte_always_inline bool complete_request(struct rdma_target *target,
                                                 const struct rdma_header *request,
                                                 struct request_outcome outcome)
{
    if (unlikely(rdma_dst_completion_notify(request)) && !outcome.status &&
        !target->drops_notifications)
        outcome.status = add_notification(target, request, outcome.address, outcome.length);
    if (!rdma_src_completion(request)) {
        target->refused = target->refused ? target->refused : outcome.status;
    } else if (!target->sends_no_replies) {
        struct rdma_header reply = rdma_header(target->wire, outcome.reply);
        size_t payload_bytes = outcome.status ? 0 : outcome.payload_bytes;

        set_rdma_msg_len(&reply, payload_bytes);
        set_rdma_epoch(&reply, rdma_epoch(request));
        set_rdma_status(&reply, outcome.status);
        set_rdma_cookie(&reply, rdma_cookie(request));
        rdma_append(target->wire, FIFO_REPLIES, reply, outcome.payload, payload_bytes);
    }
    return true;
}

/* Small and half RDMA. */

static bool serve_atomic(struct rdma_target *target, const struct rdma_header *request,
                         const uint8_t *packet)
{
    const unsigned opcode = rdma_opcode(request);
    const unsigned size = rdma_msg_len(request) >> atomic_compares(opcode);
    const bool fetches = rdma_fetch(request);
    uint64_t old = 0;
    uint8_t *word = NULL;

    if (unlikely(!can_complete(target, request, sizeof old)))
        return false;
    unsigned status =
        likely(atomic_is_valid(opcode, size) && rdma_dest_ea(request) % size == 0)
            ? admit_request(target, rdma_dest_ea(request), size, SHFI_ALLOW_ATOMIC, &word)
            : refuse_malformed(target);

    if (likely(!status))
        old = htobe64(atomic_apply(
            word, size, opcode, be64toh(fifo_load(packet + WIRE_END_rdma)),
            atomic_compares(opcode) ? be64toh(fifo_load(packet + WIRE_END_rdma + sizeof old)) : 0));
    return complete_request(
        target, request,
        (struct request_outcome){fetches ? PACKET_SMALL_COMPLETION_FETCH : PACKET_SMALL_COMPLETION,
                                 status, rdma_dest_ea(request), size, &old,
                                 fetches ? sizeof old : 0});
}

static bool serve_half_write(struct rdma_target *target, const struct rdma_header *request,
                             const uint8_t *packet)
{
    const size_t length = rdma_msg_len(request);
    uint8_t *bytes = NULL;

    if (unlikely(!can_complete(target, request, 0)))
        return false;
    unsigned status =
        likely(rdma_holds(request, length))
            ? admit_request(target, rdma_dest_ea(request), length, SHFI_ALLOW_WRITE, &bytes)
            : refuse_malformed(target);

    if (likely(!status && bytes))
        copy_bytes(bytes, packet + WIRE_END_rdma, length);
    return complete_request(target, request,
                            (struct request_outcome){PACKET_HALF_COMPLETION, status,
                                                     rdma_dest_ea(request), length, NULL, 0});
}

static bool serve_half_read(struct rdma_target *target, const struct rdma_header *request)
{
    const size_t length = rdma_msg_len(request);
    const bool fits = length <= RDMA_PAYLOAD_BYTES;
    uint8_t *bytes = NULL;

    if (unlikely(!can_complete(target, request, fits ? length : 0)))
        return false;
    unsigned status = likely(fits) ? admit_request(target, rdma_source_ea(request), length,
                                                   SHFI_ALLOW_READ, &bytes)
                                   : refuse_malformed(target);

    return complete_request(target, request,
                            (struct request_outcome){PACKET_HALF_COMPLETION, status,
                                                     rdma_source_ea(request), length, bytes,
                                                     length});
}

/* The source has made a direct copy, and only asks that our program be told. */
static bool serve_notification(struct rdma_target *target, const struct rdma_header *request)
{
    uint8_t *bytes;

    if (!can_complete(target, request, 0))
        return false;
    unsigned status =
        admit_request(target, rdma_dest_ea(request), rdma_source_ea(request),
                      rdma_read_indicator(request) ? SHFI_ALLOW_READ : SHFI_ALLOW_WRITE, &bytes);

    return complete_request(target, request,
                            (struct request_outcome){PACKET_FULL_COMPLETION, status,
                                                     rdma_dest_ea(request), rdma_source_ea(request),
                                                     NULL, 0});
}

/*
 * Full RDMA. Each packet says how much of its operation remains, and all of that is checked, so an
 * operation that would fail at its end changes nothing at its start.
 */

/*
 * Starts the RCxt for a new operation, or checks that this packet continues the current one.
 * Returns the local address of `address`, or NULL if the operation has been refused.
 */
static inline uint8_t *continue_rcxt(struct rdma_target *target, const struct rdma_header *request,
                                     uint64_t address, uint64_t remaining, unsigned right)
{
    struct rcxt *rcxt = &target->rcxt;
    uint8_t *bytes = NULL;

    if (rcxt->done == rcxt->total || rcxt->epoch != rdma_epoch(request))
        *rcxt = (struct rcxt){.address = address, .total = remaining, .epoch = rdma_epoch(request)};
    if (unlikely(address - rcxt->address != rcxt->done || remaining != rcxt->total - rcxt->done))
        *rcxt = (struct rcxt){address, remaining, 0, rdma_epoch(request), refuse_malformed(target)};
    if (likely(!rcxt->status))
        rcxt->status = admit_request(target, address, remaining, right, &bytes);
    return bytes;
}

static bool complete_full(struct rdma_target *target, const struct rdma_header *request)
{
    const struct rcxt *rcxt = &target->rcxt;

    return complete_request(target, request,
                            (struct request_outcome){PACKET_FULL_COMPLETION, rcxt->status,
                                                     rcxt->address, rcxt->total, NULL, 0});
}

static bool serve_full_write(struct rdma_target *target, const struct rdma_header *request,
                             const uint8_t *packet)
{
    const uint64_t remaining = rdma_source_ea(request);
    const size_t length = RTE_MIN(remaining, (uint64_t)RDMA_PAYLOAD_BYTES);

    if (length == remaining && !can_complete(target, request, 0))
        return false;
    uint8_t *bytes =
        continue_rcxt(target, request, rdma_dest_ea(request), remaining, SHFI_ALLOW_WRITE);

    if (unlikely(!rdma_holds(request, length)))
        target->rcxt.status = refuse_malformed(target);
    if (likely(!target->rcxt.status))
        rdma_copy_in(target->wire->channel, bytes, packet, length);
    target->rcxt.done += length;
    return length < remaining || complete_full(target, request);
}

/*
 * A request asks for one piece, which may take many turns to send. The request stays in its FIFO
 * meanwhile, and `piece_done` says how much has gone.
 */
static bool serve_full_read(struct rdma_target *target, const struct rdma_header *request)
{
    struct rcxt *rcxt = &target->rcxt;
    const uint64_t remaining = rdma_dest_ea(request);
    const uint64_t piece = RTE_MIN(remaining, RDMA_PIECE_BYTES);

    if (!piece)
        rcxt->status = refuse_malformed(target);
    if (target->piece_done < piece) {
        const uint64_t address = rdma_source_ea(request) + target->piece_done;
        const uint8_t *bytes = continue_rcxt(target, request, address,
                                             remaining - target->piece_done, SHFI_ALLOW_READ);
        struct rdma_stream stream = {rdma_header(target->wire, PACKET_FULL_WRITE), bytes, address,
                                     rcxt->done, rcxt->total};
        size_t sent = piece - target->piece_done;

        set_rdma_read_indicator(&stream.header, 1);
        set_rdma_epoch(&stream.header, rcxt->epoch);
        if (!rcxt->status && !target->sends_no_replies)
            sent = rdma_send_stream(target->wire, FIFO_REPLIES, stream,
                                    RTE_MIN(sent, (size_t)RDMA_TURN_BYTES));
        rcxt->done += sent;
        target->piece_done += sent;
        target->work += sent > 0;
    }
    if (target->piece_done < piece || (piece == remaining && !can_complete(target, request, 0)))
        return false;
    target->piece_done = 0;
    return piece < remaining || complete_full(target, request);
}

bool rdma_serve(struct rdma_target *target, const struct header *header, const uint8_t *packet)
{
    const struct rdma_header request = rdma_read_header(header, packet);

    switch (base_header_type(header)) {
    case PACKET_SMALL_WRITE:
        return serve_atomic(target, &request, packet);
    case PACKET_HALF_WRITE:
        return serve_half_write(target, &request, packet);
    case PACKET_HALF_READ:
        return serve_half_read(target, &request);
    case PACKET_FULL_WRITE:
        return serve_full_write(target, &request, packet);
    case PACKET_FULL_READ:
        return serve_full_read(target, &request);
    case PACKET_FULL_COMPLETION:
        return serve_notification(target, &request);
    default:
        refuse_malformed(target);
        return true;
    }
}

bool rdma_serve_fence(struct rdma_target *target, const uint8_t *packet)
{
    struct rdma_header reply = rdma_header(target->wire, PACKET_FULL_COMPLETION);

    if (!target->sends_no_replies && !rdma_has_room(target->wire, FIFO_REPLIES, 0))
        return false;
    set_rdma_status(&reply, target->refused);
    set_rdma_cookie(&reply, rdma_cookie(packet));
    if (!target->sends_no_replies)
        rdma_append(target->wire, FIFO_REPLIES, reply, NULL, 0);
    target->refused = RDMA_GOOD;
    return true;
}
