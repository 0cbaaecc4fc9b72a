/* Polling: the messages in the FIFOs, and what the program is owed about its own sends. */
#include <errno.h>

#include "core/base/error.h"
#include "hfi/window/internal.h"

enum {
    REPLY_SPINS = 32
};

/* The part of the caller's array of events that is still free. */
struct event_array {
    struct shfi_event *next;
    struct shfi_event *end;
};

static void add_event(struct event_array *events, struct shfi_peer *peer, enum shfi_event_kind kind,
                      int status, uint64_t cookie)
{
    *events->next++ =
        (struct shfi_event){.peer = peer, .kind = kind, .status = status, .cookie = cookie};
}

/* Messages in the sender's memory. */

void peer_return_references(struct shfi_peer *peer, uint32_t count)
{
    _Atomic uint32_t *read = &peer->channel.near->references_read.position;

    count = RTE_MIN(count, peer->references_taken - peer->references_returned);
    /* Pairs with the acquire in post_is_accepted(): our reads come before its next writes. */
    atomic_store_explicit(read, peer->references_returned += count, memory_order_release);
    channel_notify(&peer->channel, WAKE_SPACE);
    if (peer->references_returned == peer->references_taken)
        peer->owner_flags &= ~OWNER_BORROWED;
}

void shfi_peer_give_back(shfi_peer *peer)
{
    window_enter(peer->window);
    if (peer->owner_flags & OWNER_BORROWED)
        peer_return_references(peer, 1);
    window_leave(peer->window);
}

/*
 * Makes the event for a message that was lent, and is read in place. False if there is no event:
 * the reference is bad, or its sender has closed, and so has dropped the message and may be reusing
 * its memory.
 */
static __rte_noinline bool follow_reference(struct shfi_peer *peer, const uint8_t *reference,
                                            uint32_t tag, struct shfi_event *event)
{
    const uint64_t length = be64toh(fifo_load(reference + sizeof(uint64_t)));
    const uint8_t *data = mappings_find(&peer->source.mappings, &peer->channel,
                                        be64toh(fifo_load(reference)), length, SHFI_ALLOW_READ);

    if (atomic_load(&peer->channel.far->close_reason))
        return false;
    if (!data || (uintptr_t)data % sizeof(uint64_t))
        return record_mark_broken(&peer->reader);
    *event = (struct shfi_event){.peer = peer,
                                 .kind = SHFI_EVENT_MESSAGE,
                                 .tag = tag,
                                 .data = data,
                                 .length = length,
                                 .total = length};
    peer->references_taken++;
    peer->owner_flags |= OWNER_BORROWED;
    return true;
}

/* Events. */

static __rte_always_inline void read_messages(struct shfi_peer *peer, struct event_array *events,
                                              bool one_packet)
{
    struct shfi_event *event = events->next;
    struct record_place place = peer->reader.place;
    struct record record;

    while (event < events->end &&
           record_next(&peer->reader, &place, events->end - event, &record)) {
        if (unlikely(record_is_reference(&record))) {
            event += follow_reference(peer, record.data, record.tag, event);
            place = peer->reader.place;
        }
        for (const struct shfi_event *end = event + record.count; event < end; event++) {
            event->peer = peer;
            event->kind = SHFI_EVENT_MESSAGE;
            event->status = 0;
            event->tag = record.tag;
            event->data = record.data;
            event->length = record.length;
            event->offset = record.offset;
            event->total = record.total;
            record.data += record_stride(record.length);
        }
        if (one_packet && !record_place_has_more(&place))
            break;
    }
    peer->reader.place = place;
    events->next = event;
}

/* True once all of a post is in the FIFO; or, if it was lent, once the peer has read it. */
static bool post_is_accepted(const struct shfi_peer *peer, const struct post *post)
{
    return post->done &&
           (!post->by_reference ||
            (int32_t)(atomic_load_explicit(&peer->channel.far->references_read.position,
                                           memory_order_acquire) -
                      post->reference) >= 0);
}

static bool post_is_over(const struct shfi_peer *peer)
{
    return peer->owner_flags & OWNER_POSTS &&
           (post_is_accepted(peer, STAILQ_FIRST(&peer->posts)) || peer_has_ended(peer));
}

static void complete_post(struct shfi_peer *peer, struct event_array *events)
{
    struct post *post = STAILQ_FIRST(&peer->posts);

    add_event(events, peer, SHFI_EVENT_SENT,
              post_is_accepted(peer, post) ? 0 : channel_failure(&peer->channel), post->cookie);
    STAILQ_REMOVE_HEAD(&peer->posts, entry);
    STAILQ_INSERT_HEAD(&peer->window->spare_posts, post, entry);
    if (STAILQ_EMPTY(&peer->posts))
        peer->owner_flags &= ~OWNER_POSTS;
}

/* Leaves the message for an operation's failure, and returns the status for its event. */
static int explain_status(const struct shfi_peer *peer, int status)
{
    if (likely(!status))
        return 0;
    return rdma_reason(status)    ? peer_explain_refusal(peer->channel.conn.to, status)
           : peer_has_ended(peer) ? channel_failure(&peer->channel)
                                  : status;
}

static void read_reports(struct shfi_peer *peer, struct event_array *events)
{
    while (events->next < events->end && rdma_has_report(&peer->source)) {
        struct rdma_report report = rdma_take_report(&peer->source);

        add_event(events, peer, report.is_done ? SHFI_EVENT_DONE : SHFI_EVENT_SENT,
                  explain_status(peer, report.status), report.cookie);
    }
    while (events->next < events->end && rdma_has_notification(&peer->target)) {
        const struct rdma_notification notification = rdma_take_notification(&peer->target);
        const struct region *region;
        const bool is_stale = region_check(&peer->window->regions, notification.address,
                                           notification.length, 0, &region);

        peer->is_known = true;
        *events->next++ = (struct shfi_event){
            .peer = peer,
            .kind = notification.was_read ? SHFI_EVENT_READ : SHFI_EVENT_WRITTEN,
            .status = is_stale ? fail(EFAULT, "the region has since been deregistered") : 0,
            .data = is_stale ? NULL : region->base + (notification.address - region->key),
            .length = notification.length,
            .offset = notification.address,
            .cookie = notification.cookie};
    }
    if (!rdma_has_report(&peer->source) && !rdma_has_notification(&peer->target))
        peer->owner_flags &= ~OWNER_REPORTS;
}

static bool is_blocked_and_has_room(struct shfi_peer *peer, enum fifo_role role)
{
    return peer->blocked_fifos & 1U << role &&
           producer_room(&peer->channel.out[role], PACKET_MAX_LINES) >= PACKET_MAX_LINES;
}

/* A bit for each FIFO that has refused the program, and would not now. */
static unsigned unblocked_fifos(struct shfi_peer *peer)
{
    if (!peer->blocked_fifos)
        return 0;
    const bool messages = peer_takes_messages(peer) && is_blocked_and_has_room(peer, FIFO_MESSAGES);
    const bool requests = peer_takes_updates(peer) && !rdma_is_full(&peer->source) &&
                          is_blocked_and_has_room(peer, FIFO_REQUESTS);

    return messages << FIFO_MESSAGES | requests << FIFO_REQUESTS;
}

/* SHFI_EVENT_GONE comes after every other event of the peer's. */
static bool is_gone_event_due(const struct shfi_peer *peer)
{
    return peer->state == PEER_DRAINED &&
           !(peer->owner_flags & (OWNER_POSTS | OWNER_REPORTS | OWNER_FENCED)) &&
           record_reader_is_drained(&peer->reader);
}

/* Gives the events, other than messages, that the peer's owner flags and state call for. */
static __rte_noinline void read_pending_events(struct shfi_peer *peer, struct event_array *events)
{
    struct channel *channel = &peer->channel;

    if (peer->owner_flags & OWNER_BORROWED)
        peer_return_references(peer, UINT32_MAX);
    if (peer->reader.broken)
        endpoint_disconnect(&peer->window->endpoint, channel, CONN_FAULTY);
    if (peer->owner_flags & OWNER_QUEUED && !peer_has_predecessor(peer))
        peer->owner_flags &= ~OWNER_QUEUED;
    if (peer->owner_flags & OWNER_REPORTS)
        read_reports(peer, events);
    if (events->next < events->end && peer->owner_flags & OWNER_FENCED) {
        add_event(events, peer, SHFI_EVENT_FENCED, explain_status(peer, peer->fence_status),
                  peer->fence_cookie);
        peer->owner_flags &= ~OWNER_FENCED;
    }
    while (events->next < events->end && post_is_over(peer))
        complete_post(peer, events);
    unsigned unblocked = events->next < events->end ? unblocked_fifos(peer) : 0;

    if (unblocked) {
        add_event(events, peer, SHFI_EVENT_WRITABLE, 0, 0);
        peer->blocked_fifos &= ~unblocked;
        if (!peer->blocked_fifos)
            peer->owner_flags &= ~OWNER_BLOCKED;
    }
    if (events->next < events->end && is_gone_event_due(peer)) {
        if (peer->reader.broken)
            channel->status = CONN_FAULTY;
        add_event(events, peer, SHFI_EVENT_GONE, channel_failure(channel), 0);
        peer->state = PEER_GONE;
        peer->window->may_reap = true;
    }
}

bool peer_has_events(struct shfi_peer *peer)
{
    const bool can_post =
        peer->engine_flags & ENGINE_POSTING && peer_is_open_without(peer, ENGINE_FENCING) &&
        producer_room(&peer->channel.out[FIFO_MESSAGES], PACKET_MAX_LINES) >= PACKET_MAX_LINES;

    return peer->use == PEER_IN_USE &&
           (!record_reader_is_drained(&peer->reader) || can_post ||
            (peer->reader.broken && !peer_has_ended(peer)) || post_is_over(peer) ||
            peer->owner_flags & (OWNER_FENCED | OWNER_REPORTS) || unblocked_fifos(peer) ||
            is_gone_event_due(peer));
}

void window_copy_message(void *to, const struct shfi_event *event)
{
    copy_from_ring(to, event->data, event->length, distance_lead(&event->peer->channel.distance));
}

/* Spins briefly on the FIFO that last had a message, where a reply is likeliest to come. */
static inline int spin_for_reply(struct shfi_peer *peer, struct event_array events)
{
    struct shfi_event *first = events.next;

    if (peer->channel.relayed && !window_listen(peer->window))
        return 0;
    for (int spins = peer->channel.relayed ? 0 : REPLY_SPINS;
         consumer_is_empty(&peer->channel.in[FIFO_MESSAGES]); rte_pause()) {
        if (!spins--)
            return 0;
    }
    read_messages(peer, &events, true); /* a look at the next line would be one more cache miss */
    return events.next - first;
}

int window_poll(struct shfi_window *window, struct shfi_event *into, int most, bool will_wait)
{
    struct poller *poller = &window->endpoint.poller;
    struct event_array events = {into, into + most};

    window_enter(window);
    if (unlikely(window->may_reap))
        window_reap_peers(window, true);
    const unsigned work = window->work;

    window_run_hub(window);
    engine_run(window);
    if (unlikely(window->reporting_groups))
        events.next += groups_report(window, into, most);

    /* Starts after the peer that filled the last poll, so that each gets its turn. */
    for (unsigned left = poller->hot_count, i = window->next_turn; left; left--, i++) {
        i = i < poller->hot_count ? i : 0;
        struct shfi_peer *peer = (struct shfi_peer *)poller->hot[i];

        if (unlikely(peer_needs_owner(peer) || peer->reader.broken)) {
            if (peer->use != PEER_IN_USE)
                continue;
            read_pending_events(peer, &events);
            if (peer->owner_flags & OWNER_QUEUED)
                continue;
        }
        struct shfi_event *before = events.next;

        channel_release(&peer->channel, FIFO_MESSAGES);
        read_messages(peer, &events, false);
        if (events.next != before)
            window->last_sender = peer;
        if (events.next == events.end) {
            window->next_turn = i + 1;
            break;
        }
    }
    int count = events.next - into;

    if (!count && will_wait && window->last_sender && !window->crowded && window->work == work)
        count = spin_for_reply(window->last_sender, events);
    window_leave(window);
    return count;
}

static __rte_noinline int wait_for_events(shfi_window *window, struct shfi_event *events, int most,
                                          int timeout_ms)
{
    struct waiter waiter = {0};
    int count;

    while (!(count = window_poll(window, events, most, true)) &&
           waiter_has_time(&waiter, timeout_ms))
        window_idle(window, &waiter);
    return count;
}

int shfi_window_poll(shfi_window *window, struct shfi_event *events, int most, int timeout_ms)
{
    if (unlikely(most <= 0))
        return fail(EINVAL, "a poll needs room for at least one event");
    return timeout_ms ? wait_for_events(window, events, most, timeout_ms)
                      : window_poll(window, events, most, false);
}
