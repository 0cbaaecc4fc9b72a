/* The four ways to send a message: one at a time, in a burst, in place, and as a post. */
#include <errno.h>

#include "core/base/error.h"
#include "hfi/window/internal.h"

#define STREAK_GAP (20 * MICROSECOND)

enum {
    PUSH_EVERY_LINES = 32, /* about what fills a frame, when each message has a line to itself */

    /* Long bursts are published in parts, so that the peer copies out while we copy in. */
    PART_LINES = 64,
    STREAMED_PART_LINES = 256,
};

static int too_long(size_t length)
{
    return fail(EMSGSIZE, "%zu bytes is more than SHFI_SHORT_MAX (%d): use shfi_peer_post()",
                length, SHFI_SHORT_MAX);
}

/* True if this send closely follows another to the same peer, with no poll between them. */
static inline bool is_in_streak(struct shfi_peer *peer, unsigned polls)
{
    peer->is_batching = peer->pushed_polls == polls &&
                        (peer->is_batching || now_ns() - peer->pushed_when < STREAK_GAP);
    return peer->is_batching;
}

/*
 * A lone message leaves at once. In a streak, messages wait so as to share a frame: until the frame
 * is full, or the next poll, or the progress thread's next turn. A hub in another process needs no
 * push.
 */
__rte_noinline void peer_push_to_hub(struct shfi_peer *peer, enum fifo_role role, bool in_any_case)
{
    struct shfi_window *window = peer->window;
    const unsigned polls = poller_polls(&window->endpoint.poller);
    const uint32_t head = peer->channel.out[role].head;

    if (!window->fabric.hub)
        return;
    const bool is_lone = !in_any_case && !is_in_streak(peer, polls);

    if (!is_lone && !in_any_case && head - peer->pushed_at[role] < PUSH_EVERY_LINES) {
        window_defer(window);
        return;
    }
    peer->pushed_at[role] = head;
    window_push_hub(window);
    if (is_lone) {
        peer->pushed_polls = polls;
        peer->pushed_when = now_ns();
    }
}

/* After publishing: wakes the peer if it is armed, and pushes the hub if the peer is remote. */
static __rte_always_inline void announce_messages(struct shfi_peer *peer, bool immediate)
{
    channel_notify(&peer->channel, WAKE_MESSAGES);
    if (unlikely(peer->channel.relayed))
        peer_push_to_hub(peer, FIFO_MESSAGES, !immediate);
}

static __rte_always_inline void publish_messages(struct shfi_peer *peer, bool immediate)
{
    if (record_publish(&peer->writer, bits_base_send_origin(immediate)))
        announce_messages(peer, immediate);
}

/*
 * begin_copying() and end_copying() bracket the copying of about that many bytes into the FIFO, so
 * that a long copy can use the method that suits the reader's core. The second publishes.
 */
static inline void begin_copying(struct shfi_peer *peer, size_t bytes)
{
    if (bytes < RECORD_LEAST_LONG_BURST || peer->channel.relayed)
        return;
    publish_messages(peer, false);
    record_begin_long_bursts(&peer->writer, bytes,
                             peer->channel.distance.is_far ? peer->window->scratch : NULL);
}

static inline void end_copying(struct shfi_peer *peer, size_t bytes, bool immediate)
{
    publish_messages(peer, immediate);
    record_end_long_bursts(&peer->writer);
    distance_note(&peer->channel.distance, bytes);
}

/* True if enough of a long burst is unpublished to publish it as a part. */
static inline bool has_part(const struct record_writer *writer)
{
    return writer->fifo->head - writer->fifo->published >=
           (writer->scratch ? STREAMED_PART_LINES : PART_LINES);
}

static __rte_noinline int send_record(struct shfi_peer *peer, uint32_t tag, const void *data,
                                      size_t length)
{
    if (unlikely(length > SHFI_SHORT_MAX))
        return too_long(length);
    if (unlikely(!peer_takes_messages(peer)))
        return peer_refuse(peer, FIFO_MESSAGES);
    begin_copying(peer, length);
    uint8_t *room = record_reserve(&peer->writer, RECORD_WHOLE, tag, length);

    if (likely(room))
        record_fill(&peer->writer, room, data, length);
    end_copying(peer, length, true);
    return likely(room) ? 0 : peer_refuse(peer, FIFO_MESSAGES);
}

int shfi_peer_send(shfi_peer *peer, uint32_t tag, const void *data, size_t length)
{
    struct shfi_window *window = peer->window;
    int error = 0;

    window_enter(window);
    if (likely(length <= RECORD_TINY_BYTES && peer_takes_messages(peer) &&
               record_writer_is_idle(&peer->writer) &&
               record_send_tiny(&peer->writer, bits_base_send_origin(1), tag, data, length)))
        announce_messages(peer, true);
    else
        error = send_record(peer, tag, data, length);
    window_leave(window);
    return error;
}

/* Writes messages until one is too long or does not fit. Returns how many it wrote. */
static int write_burst(struct record_writer *original, const struct shfi_message *messages,
                       int count)
{
    struct record_writer writer = *original; /* a copy, which the messages cannot alias */
    const struct shfi_message *message = messages;
    const struct shfi_message *end = messages + count;

    while (message < end && likely(message->length <= SHFI_SHORT_MAX)) {
        const uint32_t length = message->length;
        const uint32_t tag = message->tag;
        uint8_t *first = record_reserve(&writer, RECORD_WHOLE, tag, length);
        uint8_t *room = first;
        unsigned repeats = 0;

        if (unlikely(!first))
            break;
        do
            record_fill(&writer, room, message->data, length);
        while (++message < end && message->length == length && message->tag == tag &&
               (room = record_reserve_repeat(&writer, length, repeats + 1)) && ++repeats);
        record_end_repeats(first, repeats);
        if (unlikely(has_part(&writer)))
            record_publish(&writer, 0);
    }
    *original = writer;
    return message - messages;
}

int shfi_peer_send_burst(shfi_peer *peer, const struct shfi_message *messages, int count)
{
    int error = 0;
    int sent = 0;

    window_enter(peer->window);
    if (likely(peer_takes_messages(peer) && count > 0)) {
        const size_t bytes = (size_t)count * RTE_MIN(messages[0].length, (uint32_t)SHFI_SHORT_MAX);

        begin_copying(peer, bytes / 4); /* many tiny ones are too few lines to gain by it */
        sent = write_burst(&peer->writer, messages, count);
        if (unlikely(sent && record_writer_is_idle(&peer->writer)))
            announce_messages(peer, false);
        end_copying(peer, bytes, false);
    }
    if (unlikely(sent < count))
        error = messages[sent].length > SHFI_SHORT_MAX ? too_long(messages[sent].length)
                                                       : peer_refuse(peer, FIFO_MESSAGES);
    window_leave(peer->window);
    return sent ? sent : error;
}

int shfi_peer_reserve(shfi_peer *peer, uint32_t tag, size_t length, void **room)
{
    if (unlikely(length > SHFI_SHORT_MAX))
        return too_long(length);
    window_enter(peer->window);
    *room = unlikely(!peer_takes_messages(peer))
                ? NULL
                : record_reserve(&peer->writer, RECORD_WHOLE, tag, length);
    int error = *room ? 0 : peer_refuse(peer, FIFO_MESSAGES);

    window_leave(peer->window);
    return error;
}

int shfi_peer_commit(shfi_peer *peer)
{
    int error = 0;

    window_enter(peer->window);
    if (unlikely(peer_has_ended(peer)))
        error = channel_failure(&peer->channel);
    else if (likely(peer->state == PEER_OPEN) &&
             (record_publish(&peer->writer, 0) || peer->channel.relayed))
        announce_messages(peer, false);
    window_leave(peer->window);
    return error;
}

/* Posts. */

enum {
    POSTS_ALONE = 4,
    POST_BATCH_BYTES = 32 << 10,
};

/*
 * The address at which the peer can read the post in place, or 0 if it must be copied. The first
 * post from a region is always copied, since the peer has yet to map that region.
 */
static uint64_t address_to_lend(struct shfi_peer *peer, const struct post *post)
{
    const struct region *region =
        post->length > peer->window->most_copied_bytes &&
                (uintptr_t)post->data % sizeof(uint64_t) == 0
            ? region_holding(&peer->window->regions, post->data, post->length)
            : NULL;

    if (!region)
        return 0;
    share_offer(&peer->channel, region);
    return share_is_readable(&peer->channel, region) ? region->key + (post->data - region->base)
                                                     : 0;
}

static bool lend_post(struct shfi_peer *peer, struct post *post, uint64_t address)
{
    uint8_t *room =
        record_reserve(&peer->writer, RECORD_REFERENCE, post->tag, RECORD_REFERENCE_BYTES);

    if (!room)
        return false;
    fifo_store(room, htobe64(address));
    fifo_store(room + sizeof address, htobe64(post->length));
    post->reference = ++peer->references_sent;
    post->done = post->by_reference = true;
    peer->window->work++;
    return true;
}

/*
 * has_part() for a post. Each part costs a wait for memory if it uses non-temporal stores, and
 * perhaps a system call if it is for the embedded hub. So in those cases the parts grow with what
 * is left to send.
 */
static inline bool post_has_part(const struct shfi_peer *peer)
{
    const struct producer *fifo = peer->writer.fifo;

    if (!peer->channel.relayed && !peer->writer.scratch)
        return has_part(&peer->writer);
    const size_t most =
        (peer->channel.relayed ? HUB_TURN_LINES : fifo->lines / 2) - PACKET_MAX_LINES;

    return fifo->head - fifo->published >=
           RTE_MIN(RTE_MAX(peer->unsent_bytes / LINE_BYTES / 4, (size_t)STREAMED_PART_LINES), most);
}

/* Copies pieces into the FIFO, within the turn's budget. True once the whole post is there. */
static bool copy_post(struct shfi_peer *peer, struct post *post, size_t *copied)
{
    size_t length;

    if (!*copied)
        begin_copying(peer, peer->unsent_bytes);
    while (
        !post->done && *copied < RDMA_TURN_BYTES &&
        record_add_piece(&peer->writer, post->tag, post->data, post->sent, post->length, &length)) {
        post->sent += length;
        *copied += length;
        post->done = post->sent == post->length;
        peer->window->work++;
        if (post_has_part(peer))
            publish_messages(peer, false);
    }
    return post->done;
}

void peer_advance_posts(struct shfi_peer *peer)
{
    size_t copied = 0;

    if (!peer_is_open_without(peer, ENGINE_FENCING))
        return;
    for (struct post *post; (post = peer->unsent); peer->unsent = STAILQ_NEXT(post, entry)) {
        uint64_t address = post->sent ? 0 : address_to_lend(peer, post);

        if (!(address ? lend_post(peer, post, address) : copy_post(peer, post, &copied)))
            break;
        peer->unsent_bytes -= post->length;
    }
    if (!peer->unsent)
        peer->engine_flags &= ~ENGINE_POSTING;
    end_copying(peer, copied, false);
}

bool window_has_unsent_posts(struct shfi_window *window)
{
    const struct channel *channel;

    window_enter(window);
    LIST_FOREACH (channel, &window->endpoint.channels, entry) {
        const struct shfi_peer *peer = (const struct shfi_peer *)channel;

        if (peer->engine_flags & ENGINE_POSTING && !peer_has_ended(peer))
            break;
    }
    window_leave(window);
    return channel;
}

/* Queues a post. The first few after a poll leave at once. Later ones wait to leave as a batch. */
static int post_message(struct shfi_peer *peer, struct post wanted)
{
    struct posts *spare = &peer->window->spare_posts;
    struct post *post = STAILQ_FIRST(spare);

    if (peer_has_ended(peer))
        return channel_failure(&peer->channel);
    if (post)
        STAILQ_REMOVE_HEAD(spare, entry);
    else if (!(post = malloc(sizeof *post)))
        return fail_no_memory();
    *post = wanted;
    STAILQ_INSERT_TAIL(&peer->posts, post, entry);
    if (!peer->unsent)
        peer->unsent = post;
    peer_add_pending(peer, ENGINE_POSTING, OWNER_POSTS);
    peer->unsent_bytes += post->length;
    if (peer_extend_streak(peer) < POSTS_ALONE || peer->unsent_bytes >= POST_BATCH_BYTES)
        peer_advance_posts(peer);
    return 0;
}

static inline int enter_and_post(struct shfi_peer *peer, struct post post, bool will_poll)
{
    window_enter(peer->window);
    int error = post_message(peer, post);

    if (peer->unsent && !will_poll)
        window_defer(peer->window);
    window_leave(peer->window);
    return error;
}

int shfi_peer_post(shfi_peer *peer, uint32_t tag, const void *data, size_t length, uint64_t cookie)
{
    return enter_and_post(peer, (struct post){data, length, .cookie = cookie, .tag = tag}, false);
}

int peer_post_and_poll(shfi_peer *peer, uint32_t tag, const void *data, size_t length,
                       uint64_t cookie)
{
    return enter_and_post(peer, (struct post){data, length, .cookie = cookie, .tag = tag}, true);
}
