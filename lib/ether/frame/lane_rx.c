#include "ether/frame/lane_rx.h"

enum {
    MAX_BULK_ALLOC = 64
};

bool lane_rx_ports[RTE_MAX_ETHPORTS];

void rx_buffers_set_pool(struct rx_buffers *buffers, struct rte_mempool *pool, uint16_t port)
{
    struct rte_mbuf fresh = {.data_off = RTE_PKTMBUF_HEADROOM, .nb_segs = 1, .port = port};

    rte_mbuf_refcnt_set(&fresh, 1);
    memcpy(&buffers->rearm_data, &fresh.data_off, sizeof buffers->rearm_data);
    lane_rx_ports[port] = true;
    buffers->pool = pool;
    buffers->pool_flags =
        rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF ? RTE_MBUF_F_EXTERNAL : 0;
    buffers->data_room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
}

void rx_buffers_set_limit(struct rx_buffers *buffers, uint32_t longest, bool may_chain)
{
    buffers->longest_unchained = RTE_MIN(longest, buffers->data_room);
    buffers->longest = may_chain ? longest : buffers->longest_unchained;
}

int lane_rx_open(struct lane_rx *rx, struct channel *channel, unsigned lane,
                 const struct memory *areas)
{
    *rx = (struct lane_rx){.reader = record_reader(&rx->fifo, JOB_ID_IP, PACKET_IP, NULL),
                           .channel = channel,
                           .areas = areas,
                           .lane = lane};
    int error = lane_consume(channel, lane, &rx->memory, &rx->fifo);

    if (!error)
        rx->distance = lane_distance(&rx->memory, false);
    return error;
}

void lane_rx_close(struct lane_rx *rx)
{
    memory_unmap(&rx->memory);
}

/* Initialises a raw mbuf to hold `length` bytes, and returns where they go. */
static inline uint8_t *init_mbuf(struct rte_mbuf *mbuf, const struct rx_buffers *buffers,
                                 uint32_t length, uint32_t hash)
{
    memcpy((uint8_t *)mbuf + offsetof(struct rte_mbuf, data_off), &buffers->rearm_data,
           sizeof buffers->rearm_data);
    mbuf->ol_flags = buffers->pool_flags | (hash ? buffers->hash_flag : 0);
    mbuf->packet_type = 0;
    mbuf->pkt_len = length;
    mbuf->data_len = length;
    mbuf->vlan_tci = 0;
    mbuf->hash.rss = hash;
    return (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;
}

/* True if the packet that is being read holds descriptors rather than frames' bytes. */
static inline bool has_descriptors(const struct record_reader *reader)
{
    return reader->first_word & bits_base_header_type(IP_DESCRIPTORS);
}

/* Zero-copy descriptors. */

static inline uint64_t load_descriptor(const uint8_t *at)
{
    /*
     * Pairs with the store in spill_frame(): if the descriptor names the spill buffer, the bytes
     * are already there.
     */
    return atomic_load_explicit((const _Atomic uint64_t *)at, memory_order_acquire);
}

/*
 * Call after copying a descriptor's bytes. True if the sender has rewritten the descriptor
 * meanwhile. If it has not, it cannot have reused the mbuf yet, so the copy is intact.
 */
static inline bool was_recalled(const uint8_t *at, uint64_t descriptor)
{
    atomic_thread_fence(memory_order_acquire);
    return fifo_load(at) != descriptor;
}

/* The bytes that a descriptor names, or NULL unless they lie within one of the mapped pools. */
static inline const uint8_t *described_bytes(const struct lane_rx *rx, uint64_t descriptor)
{
    unsigned area = descriptor_area(&descriptor);

    return area < AREAS && descriptor_offset(&descriptor) + descriptor_length(&descriptor) <=
                               rx->areas[area].bytes
               ? (const uint8_t *)rx->areas[area].base + descriptor_offset(&descriptor)
               : NULL;
}

/* The slow path, which takes one frame of any shape: in pieces, chained, spilled or oversize. */

enum rx_result {
    RX_OK,
    RX_INCOMPLETE, /* the end of the frame has not arrived */
    RX_RECALLED,   /* a descriptor was rewritten during the copy, so it must be read again */
    RX_NO_MBUFS,
    RX_OVERSIZE,
    RX_MALFORMED,
};

/* A frame that is being assembled. */
struct mbuf_chain {
    const struct rx_buffers *buffers;
    struct rte_mbuf *head;
    struct rte_mbuf *last;
    uint32_t hash;
    uint32_t frame_bytes; /* so far; the rest of an oversize frame is counted but not copied */
};

static bool is_oversize(const struct mbuf_chain *chain)
{
    return chain->frame_bytes > chain->buffers->longest;
}

/*
 * Reserves up to *length bytes at the end of the chain, adding an mbuf if the last is full, and
 * sets *length to how many it reserved. Returns where they go, or NULL if the pool is empty.
 */
static uint8_t *chain_extend(struct mbuf_chain *chain, uint32_t *length)
{
    const struct rx_buffers *buffers = chain->buffers;

    if (!chain->head || chain->last->data_len == buffers->data_room) {
        struct rte_mbuf *segment = rte_mbuf_raw_alloc(buffers->pool);

        if (!segment)
            return NULL;
        init_mbuf(segment, buffers, 0, chain->hash);
        *(chain->head ? &chain->last->next : &chain->head) = segment;
        chain->head->nb_segs += segment != chain->head;
        chain->last = segment;
    }
    uint8_t *room = rte_pktmbuf_mtod_offset(chain->last, uint8_t *, chain->last->data_len);

    *length = RTE_MIN(*length, buffers->data_room - chain->last->data_len);
    chain->last->data_len += *length;
    chain->head->pkt_len += *length;
    return room;
}

/* Copies bytes to the end of the chain. `lead` is the prefetch distance for copy_from_ring(). */
static enum rx_result chain_append(struct mbuf_chain *chain, const uint8_t *bytes, uint32_t length,
                                   size_t lead)
{
    for (uint32_t done = 0, piece; (piece = length - done); done += piece) {
        uint8_t *room = chain_extend(chain, &piece);

        if (!room)
            return RX_NO_MBUFS;
        copy_from_ring(room, bytes + done, piece, lead);
    }
    return RX_OK;
}

static enum rx_result chain_append_spilled(struct mbuf_chain *chain, const struct lane_rx *rx,
                                           size_t offset, uint32_t length)
{
    for (uint32_t done = 0, piece; (piece = length - done); done += piece) {
        uint8_t *room = chain_extend(chain, &piece);

        if (!room)
            return RX_NO_MBUFS;
        if (!lane_unspill(rx->channel, rx->lane, offset + done, room, piece))
            return RX_MALFORMED;
    }
    return RX_OK;
}

/* Copies the segment that the descriptor at `at` names to the end of the chain. */
static enum rx_result chain_append_described(struct mbuf_chain *chain, const struct lane_rx *rx,
                                             const uint8_t *at)
{
    uint64_t descriptor = load_descriptor(at);
    uint32_t length = descriptor_length(&descriptor);
    const uint8_t *bytes = described_bytes(rx, descriptor);

    chain->frame_bytes += length;
    if (unlikely(is_oversize(chain)))
        return chain->frame_bytes > FRAME_MAX_BYTES ? RX_MALFORMED : RX_OK;
    if (descriptor_area(&descriptor) == AREA_SPILL)
        return chain_append_spilled(chain, rx, descriptor_offset(&descriptor), length);
    enum rx_result result = bytes ? chain_append(chain, bytes, length, 0) : RX_MALFORMED;

    return was_recalled(at, descriptor) ? RX_RECALLED : result;
}

static enum rx_result read_descriptors(struct mbuf_chain *chain, const struct lane_rx *rx,
                                       const struct record *record)
{
    enum rx_result result =
        record->length == record->total && record->length % WIRE_END_descriptor == 0 ? RX_OK
                                                                                     : RX_MALFORMED;

    for (size_t at = 0; result == RX_OK && at < record->length; at += WIRE_END_descriptor)
        result = chain_append_described(chain, rx, record->data + at);
    return result;
}

static enum rx_result read_bytes(struct mbuf_chain *chain, const struct lane_rx *rx,
                                 const struct record *record)
{
    chain->frame_bytes = record->total;
    return unlikely(is_oversize(chain))
               ? RX_OK
               : chain_append(chain, record->data, record->length, distance_lead(&rx->distance));
}

static enum rx_result read_frame(struct mbuf_chain *chain, struct lane_rx *rx)
{
    struct record_reader *reader = &rx->reader;
    enum rx_result result = RX_OK;
    struct record record;

    do {
        if (!record_next(reader, &reader->place, 1, &record))
            return RX_INCOMPLETE;
        chain->hash = record.tag;
        if (record.total > FRAME_MAX_BYTES || record_is_reference(&record))
            return RX_MALFORMED;
        result = has_descriptors(reader) ? read_descriptors(chain, rx, &record)
                                         : read_bytes(chain, rx, &record);
    } while (result == RX_OK && reader->missing);
    if (unlikely(is_oversize(chain)) && result == RX_OK)
        return RX_OVERSIZE;
    return result == RX_OK && !chain->head ? RX_MALFORMED : result;
}

/*
 * Receives the next frame, or drops it if it is oversize. If the frame cannot be completed now, the
 * reader is rolled back, so that the frame stays in the lane.
 */
static inline enum rx_result receive_or_drop(struct lane_rx *rx, struct rx_buffers *buffers,
                                             struct rte_mbuf **frame)
{
    const struct record_reader reader = rx->reader;
    const struct consumer fifo = rx->fifo;
    struct mbuf_chain chain = {.buffers = buffers};
    enum rx_result result = read_frame(&chain, rx);

    if (likely(result == RX_OK)) {
        rx->must_release |= has_descriptors(&rx->reader);
        buffers->zero_copy_frames += has_descriptors(&rx->reader);
        buffers->bytes += chain.head->pkt_len;
        *frame = chain.head;
        return RX_OK;
    }
    rte_pktmbuf_free(chain.head);
    rx->mid_frame = result == RX_INCOMPLETE && !rx->reader.broken;
    buffers->alloc_failures += result == RX_NO_MBUFS;
    if (result == RX_OVERSIZE) {
        rx->must_release |= has_descriptors(&rx->reader);
        buffers->oversize++;
    } else if (result == RX_MALFORMED) {
        record_mark_broken(&rx->reader);
    } else if (!rx->reader.broken) {
        rx->reader = reader;
        rx->fifo = fifo;
    }
    return result;
}

/*
 * Returns the next frame that is not oversize, or NULL. It reads on past oversize frames, since a
 * program may take an empty burst to mean that nothing is waiting. It stops after one lap of the
 * ring, which is all that a correct sender can have written.
 */
static __rte_noinline struct rte_mbuf *receive_slow(struct lane_rx *rx, struct rx_buffers *buffers)
{
    struct rte_mbuf *frame = NULL;

    while (unlikely(receive_or_drop(rx, buffers, &frame) == RX_OVERSIZE) &&
           record_is_waiting(&rx->reader) && rx->fifo.tail - rx->fifo.released < rx->fifo.lines)
        continue;
    return frame;
}

/*
 * The fast path, for frames that have one record and fit one mbuf. Each fill function copies frames
 * into raw mbufs until it meets a frame of another kind, and returns how many it filled.
 */

/* True if the next record holds the bytes of a whole frame, and they fit in `room`. */
static inline bool is_at_plain(struct lane_rx *rx, struct record_place *place, uint32_t room)
{
    return record_find_run(&rx->reader, place) && place->length - 1 < room &&
           !has_descriptors(&rx->reader);
}

static inline unsigned fill_plain(struct lane_rx *rx, struct rx_buffers *shared,
                                  struct rte_mbuf **frames, unsigned most)
{
    const struct rx_buffers buffers = *shared; /* copies, which the frames cannot alias */
    struct record_place place = rx->reader.place;
    uint64_t bytes = 0;
    unsigned count = 0;

    do {
        struct record run = record_take_run(&place, most - count);

        const size_t lead = distance_lead(&rx->distance);

        for (unsigned end = count + run.count; count < end; count++) {
            copy_from_ring(init_mbuf(frames[count], &buffers, run.length, run.tag), run.data,
                           run.length, lead);
            run.data += record_stride(run.length);
        }
        bytes += run.count * run.length;
    } while (count < most && is_at_plain(rx, &place, buffers.longest_unchained));
    rx->reader.place = place;
    shared->bytes += bytes;
    return count;
}

/* True if the next record is a single descriptor, whose bytes fit in `room`. */
static inline bool is_at_zero_copy(struct lane_rx *rx, uint32_t room)
{
    struct record_place *place = &rx->reader.place;

    if (!record_find_run(&rx->reader, place) || !has_descriptors(&rx->reader) ||
        place->length != WIRE_END_descriptor)
        return false;
    uint64_t descriptor = fifo_load(place->cursor);

    return descriptor_length(&descriptor) <= room;
}

/*
 * Prefetches the start of the frame eight records ahead, since its headers are the part that the
 * sender has just written. It guesses that each record before that one is a single descriptor.
 */
static inline void prefetch_later_frame(const struct lane_rx *rx)
{
    enum {
        BYTES_AHEAD = 8 * (WIRE_END_record + WIRE_END_descriptor)
    };
    const struct record_place *place = &rx->reader.place;

    if (place->end - place->cursor > BYTES_AHEAD)
        __builtin_prefetch(described_bytes(rx, fifo_load(place->cursor + BYTES_AHEAD)));
}

static unsigned fill_zero_copy(struct lane_rx *rx, struct rx_buffers *buffers,
                               struct rte_mbuf **frames, unsigned most)
{
    struct record_place *place = &rx->reader.place;
    unsigned count = 0;

    do {
        uint64_t descriptor = load_descriptor(place->cursor);
        uint32_t length = descriptor_length(&descriptor);
        const uint8_t *bytes = described_bytes(rx, descriptor);

        if (unlikely(!bytes || length - 1 >= buffers->longest_unchained))
            break;
        prefetch_later_frame(rx);
        memcpy(init_mbuf(frames[count], buffers, length, place->tag), bytes, length);
        if (unlikely(was_recalled(place->cursor, descriptor)))
            break;
        record_take_run(place, 1);
        buffers->bytes += length;
    } while (++count < most && is_at_zero_copy(rx, buffers->longest_unchained));
    buffers->zero_copy_frames += count;
    rx->must_release = true;
    return count;
}

/*
 * Allocates mbufs in bulk and fills them. Returns 0 if the next frame needs receive_slow(), as
 * every frame does when the pool has fewer than `most` mbufs left.
 */
static inline unsigned receive_fast(struct lane_rx *rx, struct rx_buffers *buffers,
                                    struct rte_mbuf **frames, unsigned most)
{
    bool is_plain = is_at_plain(rx, &rx->reader.place, buffers->longest_unchained);

    if ((!is_plain && !is_at_zero_copy(rx, buffers->longest_unchained)) ||
        unlikely(rte_mempool_get_bulk(buffers->pool, (void **)frames, most)))
        return 0;
    unsigned count = likely(is_plain) ? fill_plain(rx, buffers, frames, most)
                                      : fill_zero_copy(rx, buffers, frames, most);

    if (count < most)
        rte_mempool_put_bulk(buffers->pool, (void **)frames + count, most - count);
    return count;
}

/*
 * Returns consumed space to the sender: when enough has built up, or at once after descriptors,
 * because the sender cannot free their mbufs until then.
 */
static inline void release_space(struct lane_rx *rx)
{
    struct consumer *fifo = &rx->fifo;

    if (likely(!consumer_owes_space(fifo)) &&
        (likely(!rx->must_release) || fifo->tail == fifo->released))
        return;
    consumer_release_to(fifo, fifo->tail);
    rx->must_release = false;
    channel_notify(rx->channel, WAKE_LANES);
}

unsigned lane_rx_receive(struct lane_rx *rx, struct rx_buffers *buffers, struct rte_mbuf **frames,
                         unsigned most)
{
    unsigned count = 0;

    const uint64_t bytes = buffers->bytes;

    rx->mid_frame = false;
    /*
     * record_is_waiting() comes first so that it also runs when the burst is full. It then
     * prefetches the next packet while the caller works on these frames.
     */
    while (record_is_waiting(&rx->reader) && count < most) {
        unsigned more = receive_fast(rx, buffers, frames + count,
                                     RTE_MIN(most - count, (unsigned)MAX_BULK_ALLOC));

        if (unlikely(!more) && !(more = (frames[count] = receive_slow(rx, buffers)) != NULL))
            break;
        count += more;
    }
    release_space(rx);
    distance_note(&rx->distance, buffers->bytes - bytes);
    return count;
}

unsigned lane_rx_count(const struct lane_rx *rx)
{
    struct shfi_counters unused;
    struct consumer fifo = rx->fifo;
    struct record_reader reader = rx->reader;
    struct record record;
    unsigned count = 0;

    reader.fifo = &fifo;
    reader.counters = memset(&unused, 0, sizeof unused);
    while (fifo.tail - rx->fifo.tail < fifo.lines &&
           record_next(&reader, &reader.place, UINT32_MAX, &record))
        count += record.offset ? 0 : record.count;
    return count;
}
