#include "frame/frame.h"

/* Sending. */

void frame_sender_attach(struct frame_sender *sender, struct channel *channel)
{
    sender->counters.packets += sender->writer.packets;
    sender->writer.packets = 0;
    sender->channel = channel;
    if (channel)
        sender->writer = (struct record_writer){.fifo = &channel->out[FIFO_MESSAGES],
                                                .header = channel_header(channel, PACKET_IP)};
}

static bool can_be_carried(const struct rte_mbuf *frame)
{
    uint64_t bytes = 0;

    for (const struct rte_mbuf *segment = frame; segment; segment = segment->next)
        bytes += segment->data_len;
    return bytes == frame->pkt_len && bytes > 0 && bytes <= FRAME_MAX_BYTES;
}

/* A chain, a jumbo frame or an empty one. */
static inline bool is_awkward(const struct rte_mbuf *frame)
{
    return frame->data_len != frame->pkt_len || frame->pkt_len - 1 >= RECORD_MAX_BYTES ||
           frame->nb_segs != 1;
}

/* It goes whole or not at all. */
static __rte_noinline bool send_awkward(struct frame_sender *sender, struct rte_mbuf *frame)
{
    if (!can_be_carried(frame)) {
        sender->counters.errors++;
        sender->counters.frames--;
        rte_pktmbuf_free(frame);
        return true;
    }
    if (!record_has_room(&sender->writer, frame->pkt_len))
        return false;
    for (size_t offset = 0, length; offset < frame->pkt_len; offset += length) {
        uint8_t *room = record_reserve_piece(&sender->writer, 0, offset, frame->pkt_len, &length);
        const void *bytes = rte_pktmbuf_read(frame, offset, length, room);

        if (bytes != room)
            memcpy(room, bytes, length);
    }
    record_publish(&sender->writer, 0);
    channel_notify(sender->channel, WAKE_MESSAGES);
    sender->counters.bytes += frame->pkt_len;
    rte_pktmbuf_free(frame);
    return true;
}

/* True if the mbuf can go straight back to that pool. It has one segment. */
static inline bool is_plainly_from(const struct rte_mbuf *mbuf, const struct rte_mempool *pool)
{
    return mbuf->pool == pool && RTE_MBUF_DIRECT(mbuf) && rte_mbuf_refcnt_read(mbuf) == 1;
}

/* Takes frames that need one record each, until one does not or the FIFO is full. */
static inline unsigned send_plain(struct frame_sender *sender, struct rte_mbuf **frames,
                                  unsigned count)
{
    struct record_writer writer = sender->writer; /* a copy, which the frames cannot alias */
    struct rte_mempool *pool = frames[0]->pool;
    uint64_t bytes = 0;
    unsigned taken = 0;

    while (taken < count && likely(!is_awkward(frames[taken]))) {
        const uint32_t length = frames[taken]->data_len;
        uint8_t *first = record_reserve(&writer, RECORD_WHOLE, 0, length);
        uint8_t *room = first;
        unsigned repeats = 0;

        if (unlikely(!first))
            break;
        do {
            if (unlikely(!is_plainly_from(frames[taken], pool)))
                pool = NULL;
            copy_bytes(room, rte_pktmbuf_mtod(frames[taken], const void *), length);
        } while (++taken < count && frames[taken]->data_len == length &&
                 !is_awkward(frames[taken]) &&
                 (room = record_reserve_repeat(&writer, length, repeats + 1)) && ++repeats);
        record_end_repeats(first, repeats);
        bytes += (repeats + 1) * length;
    }
    if (record_publish(&writer, 0))
        channel_notify(sender->channel, WAKE_MESSAGES);
    sender->writer = writer;
    sender->counters.bytes += bytes;
    if (likely(pool))
        rte_mempool_put_bulk(pool, (void **)frames, taken);
    else
        rte_pktmbuf_free_bulk(frames, taken);
    return taken;
}

unsigned frame_send(struct frame_sender *sender, struct rte_mbuf **frames, unsigned count)
{
    unsigned taken = 0;

    for (unsigned more = likely(sender->channel) ? 1 : 0; more && taken < count; taken += more)
        more = unlikely(is_awkward(frames[taken]))
                   ? send_awkward(sender, frames[taken])
                   : send_plain(sender, frames + taken, count - taken);
    sender->counters.frames += taken;
    return taken;
}

/* Receiving. */

void frame_receiver_attach(struct frame_receiver *receiver, struct channel *channel,
                           struct shfi_counters *refused)
{
    receiver->counters.errors += receiver->head != NULL;
    rte_pktmbuf_free(receiver->head);
    receiver->head = NULL;
    receiver->rest.length = 0;
    receiver->counters.packets += receiver->reader.packets;
    receiver->reader.packets = 0;
    receiver->channel = channel;
    if (channel)
        receiver->reader =
            record_reader(&channel->in[FIFO_MESSAGES], JOB_ID_IP, PACKET_IP, refused);
}

void frame_receiver_set_pool(struct frame_receiver *receiver, struct rte_mempool *pool,
                             uint16_t port)
{
    struct rte_mbuf fresh = {.data_off = RTE_PKTMBUF_HEADROOM, .nb_segs = 1, .port = port};

    rte_mbuf_refcnt_set(&fresh, 1);
    memcpy(&receiver->rearm, &fresh.data_off, sizeof receiver->rearm);
    receiver->pool = pool;
    receiver->room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
}

/* Makes a raw mbuf ready to hold `length` bytes, and returns where they go. */
static inline uint8_t *prepare(struct rte_mbuf *mbuf, uint64_t rearm, uint32_t length)
{
    memcpy((uint8_t *)mbuf + offsetof(struct rte_mbuf, data_off), &rearm, sizeof rearm);
    mbuf->ol_flags = 0;
    mbuf->packet_type = 0;
    mbuf->pkt_len = length;
    mbuf->data_len = length;
    mbuf->vlan_tci = 0;
    return (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;
}

static bool extend_chain(struct frame_receiver *receiver)
{
    struct rte_mbuf *segment = rte_mbuf_raw_alloc(receiver->pool);

    if (!segment) {
        receiver->counters.no_mbufs++;
        return false;
    }
    prepare(segment, receiver->rearm, 0);
    if (receiver->head) {
        receiver->last->next = segment;
        receiver->head->nb_segs++;
    } else {
        receiver->head = segment;
    }
    receiver->last = segment;
    return true;
}

/* Goes on with an awkward frame. Returns it when it is whole; what is missing may come later. */
static __rte_noinline struct rte_mbuf *receive_awkward(struct frame_receiver *receiver)
{
    struct record *rest = &receiver->rest;

    while (rest->length || record_next(&receiver->reader, &receiver->reader.place, 1, rest)) {
        if (rest->total > FRAME_MAX_BYTES || rest->total == 0) {
            receiver->counters.errors += rest->offset == 0;
            rest->length = 0;
            return NULL;
        }
        if ((!receiver->head || receiver->last->data_len == receiver->room) &&
            !extend_chain(receiver))
            return NULL;
        struct rte_mbuf *head = receiver->head;
        struct rte_mbuf *last = receiver->last;
        uint32_t length = RTE_MIN(rest->length, receiver->room - last->data_len);

        memcpy(rte_pktmbuf_mtod_offset(last, void *, last->data_len), rest->data, length);
        last->data_len += length;
        head->pkt_len += length;
        rest->data += length;
        rest->length -= length;
        if (head->pkt_len == rest->total) {
            receiver->head = NULL;
            receiver->counters.bytes += head->pkt_len;
            return head;
        }
    }
    return NULL;
}

/* Fills raw mbufs with frames that need one record and one mbuf each, until one does not. */
static inline unsigned receive_plain(struct frame_receiver *receiver, struct rte_mbuf **frames,
                                     unsigned most)
{
    const uint64_t rearm = receiver->rearm;
    const uint32_t room = receiver->room;
    struct record_place place = receiver->reader.place;
    struct record record;
    uint64_t bytes = 0;
    unsigned count = 0;

    while (count < most && record_next(&receiver->reader, &place, most - count, &record)) {
        if (unlikely(record.total != record.length || record.length - 1 >= room)) {
            receiver->rest = record;
            place.repeats += record.count - 1; /* they are taken one by one */
            place.cursor -= (record.count - 1) * record_stride(record.length);
            break;
        }
        for (unsigned end = count + record.count; count < end; count++) {
            copy_bytes(prepare(frames[count], rearm, record.length), record.data, record.length);
            record.data += record_stride(record.length);
        }
        bytes += record.count * record.length;
    }
    receiver->reader.place = place;
    receiver->counters.bytes += bytes;
    return count;
}

unsigned frame_receive(struct frame_receiver *receiver, struct rte_mbuf **frames, unsigned most)
{
    enum {
        MOST_AT_ONCE = 64
    };
    unsigned count = 0;

    if (unlikely(!receiver->channel))
        return 0;
    while (count < most && (receiver->rest.length || record_is_waiting(&receiver->reader))) {
        unsigned wanted = RTE_MIN(most - count, (unsigned)MOST_AT_ONCE);

        /* A pool that is nearly empty still serves one frame at a time. */
        if (unlikely(receiver->rest.length || receiver->reader.missing ||
                     rte_mempool_get_bulk(receiver->pool, (void **)frames + count, wanted))) {
            if (!(frames[count] = receive_awkward(receiver)))
                break;
            count++;
            continue;
        }
        unsigned filled = receive_plain(receiver, frames + count, wanted);

        count += filled;
        if (filled < wanted)
            rte_mempool_put_bulk(receiver->pool, (void **)frames + count, wanted - filled);
    }
    /* Looking at the next packet starts to fetch it, while the caller works on these. */
    if (count && !receiver->rest.length)
        record_is_waiting(&receiver->reader);
    channel_release(receiver->channel, FIFO_MESSAGES);
    receiver->counters.frames += count;
    return count;
}

bool frame_receiver_is_drained(const struct frame_receiver *receiver)
{
    return !receiver->rest.length && record_reader_is_drained(&receiver->reader);
}
