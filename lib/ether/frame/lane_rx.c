#include "ether/frame/lane_rx.h"

enum {
    MOST_AT_ONCE = 64
};

bool inlet_ports[RTE_MAX_ETHPORTS];

void intake_set_pool(struct intake *intake, struct rte_mempool *pool, uint16_t port)
{
    struct rte_mbuf fresh = {.data_off = RTE_PKTMBUF_HEADROOM, .nb_segs = 1, .port = port};

    rte_mbuf_refcnt_set(&fresh, 1);
    memcpy(&intake->rearm, &fresh.data_off, sizeof intake->rearm);
    inlet_ports[port] = true;
    intake->pool = pool;
    intake->pool_flags =
        rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF ? RTE_MBUF_F_EXTERNAL : 0;
    intake->room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
}

void intake_set_limit(struct intake *intake, uint32_t longest, bool may_chain)
{
    intake->longest_unchained = RTE_MIN(longest, intake->room);
    intake->longest = may_chain ? longest : intake->longest_unchained;
}

int inlet_open(struct inlet *inlet, struct channel *channel, unsigned lane,
               const struct memory *areas)
{
    *inlet = (struct inlet){.reader = record_reader(&inlet->fifo, JOB_ID_IP, PACKET_IP, NULL),
                            .channel = channel,
                            .areas = areas,
                            .lane = lane};
    int error = lane_consume(channel, lane, &inlet->memory, &inlet->fifo);

    if (!error)
        inlet->distance = lane_distance(&inlet->memory, false);
    return error;
}

void inlet_close(struct inlet *inlet)
{
    memory_unmap(&inlet->memory);
}

/* Makes a raw mbuf ready to hold `length` bytes, and returns where they go. */
static inline uint8_t *prepare(struct rte_mbuf *mbuf, const struct intake *intake, uint32_t length,
                               uint32_t hash)
{
    memcpy((uint8_t *)mbuf + offsetof(struct rte_mbuf, data_off), &intake->rearm,
           sizeof intake->rearm);
    mbuf->ol_flags = intake->pool_flags | (hash ? intake->hash_flag : 0);
    mbuf->packet_type = 0;
    mbuf->pkt_len = length;
    mbuf->data_len = length;
    mbuf->vlan_tci = 0;
    mbuf->hash.rss = hash;
    return (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;
}

static inline bool has_descriptors(const struct record_reader *reader)
{
    return reader->first_word & bits_base_header_type(IP_DESCRIPTORS);
}

/* Descriptors. */

static inline uint64_t load_descriptor(const uint8_t *at)
{
    /* Pairs with the store in spill(): a descriptor that names the spill comes after its bytes. */
    return atomic_load_explicit((const _Atomic uint64_t *)at, memory_order_acquire);
}

/* If it was not, the sender cannot yet have reused the bytes that were just copied. */
static inline bool was_recalled(const uint8_t *at, uint64_t descriptor)
{
    atomic_thread_fence(memory_order_acquire);
    return fifo_load(at) != descriptor;
}

/* NULL unless it lies within a pool that the sender has offered. */
static inline const uint8_t *described_bytes(const struct inlet *inlet, uint64_t descriptor)
{
    unsigned area = descriptor_area(&descriptor);

    return area < AREAS && descriptor_offset(&descriptor) + descriptor_length(&descriptor) <=
                               inlet->areas[area].bytes
               ? (const uint8_t *)inlet->areas[area].base + descriptor_offset(&descriptor)
               : NULL;
}

/* A frame of any shape. */

enum outcome {
    WHOLE,
    NOT_YET,
    RECALLED,
    NO_MBUFS,
    OVERSIZE,
    MALFORMED,
};

struct chain {
    const struct intake *intake;
    struct rte_mbuf *head;
    struct rte_mbuf *last;
    uint32_t hash;
    uint32_t frame_bytes; /* as far as is known; the rest of an oversize frame is not copied */
};

static bool is_oversize(const struct chain *chain)
{
    return chain->frame_bytes > chain->intake->longest;
}

/* Room for up to *length bytes at the end of the chain, which then counts them; or NULL. */
static uint8_t *extend(struct chain *chain, uint32_t *length)
{
    const struct intake *intake = chain->intake;

    if (!chain->head || chain->last->data_len == intake->room) {
        struct rte_mbuf *segment = rte_mbuf_raw_alloc(intake->pool);

        if (!segment)
            return NULL;
        prepare(segment, intake, 0, chain->hash);
        *(chain->head ? &chain->last->next : &chain->head) = segment;
        chain->head->nb_segs += segment != chain->head;
        chain->last = segment;
    }
    uint8_t *room = rte_pktmbuf_mtod_offset(chain->last, uint8_t *, chain->last->data_len);

    *length = RTE_MIN(*length, intake->room - chain->last->data_len);
    chain->last->data_len += *length;
    chain->head->pkt_len += *length;
    return room;
}

static enum outcome append(struct chain *chain, const uint8_t *bytes, uint32_t length, size_t lead)
{
    for (uint32_t done = 0, piece; (piece = length - done); done += piece) {
        uint8_t *room = extend(chain, &piece);

        if (!room)
            return NO_MBUFS;
        copy_from_ring(room, bytes + done, piece, lead);
    }
    return WHOLE;
}

static enum outcome append_spilled(struct chain *chain, const struct inlet *inlet, size_t offset,
                                   uint32_t length)
{
    for (uint32_t done = 0, piece; (piece = length - done); done += piece) {
        uint8_t *room = extend(chain, &piece);

        if (!room)
            return NO_MBUFS;
        if (!lane_unspill(inlet->channel, inlet->lane, offset + done, room, piece))
            return MALFORMED;
    }
    return WHOLE;
}

static enum outcome append_described(struct chain *chain, const struct inlet *inlet,
                                     const uint8_t *at)
{
    uint64_t descriptor = load_descriptor(at);
    uint32_t length = descriptor_length(&descriptor);
    const uint8_t *bytes = described_bytes(inlet, descriptor);

    chain->frame_bytes += length;
    if (unlikely(is_oversize(chain)))
        return chain->frame_bytes > FRAME_MAX_BYTES ? MALFORMED : WHOLE;
    if (descriptor_area(&descriptor) == AREA_SPILL)
        return append_spilled(chain, inlet, descriptor_offset(&descriptor), length);
    enum outcome outcome = bytes ? append(chain, bytes, length, 0) : MALFORMED;

    return was_recalled(at, descriptor) ? RECALLED : outcome;
}

static enum outcome read_descriptors(struct chain *chain, const struct inlet *inlet,
                                     const struct record *record)
{
    enum outcome outcome =
        record->length == record->total && record->length % WIRE_END_descriptor == 0 ? WHOLE
                                                                                     : MALFORMED;

    for (size_t at = 0; outcome == WHOLE && at < record->length; at += WIRE_END_descriptor)
        outcome = append_described(chain, inlet, record->data + at);
    return outcome;
}

static enum outcome read_bytes(struct chain *chain, const struct inlet *inlet,
                               const struct record *record)
{
    chain->frame_bytes = record->total;
    return unlikely(is_oversize(chain))
               ? WHOLE
               : append(chain, record->data, record->length, distance_lead(&inlet->distance));
}

static enum outcome read_frame(struct chain *chain, struct inlet *inlet)
{
    struct record_reader *reader = &inlet->reader;
    enum outcome outcome = WHOLE;
    struct record record;

    do {
        if (!record_next(reader, &reader->place, 1, &record))
            return NOT_YET;
        chain->hash = record.tag;
        if (record.total > FRAME_MAX_BYTES || record_is_reference(&record))
            return MALFORMED;
        outcome = has_descriptors(reader) ? read_descriptors(chain, inlet, &record)
                                          : read_bytes(chain, inlet, &record);
    } while (outcome == WHOLE && reader->missing);
    if (unlikely(is_oversize(chain)) && outcome == WHOLE)
        return OVERSIZE;
    return outcome == WHOLE && !chain->head ? MALFORMED : outcome;
}

/* If it cannot be finished now, it is left in the lane. */
static inline enum outcome receive_or_drop(struct inlet *inlet, struct intake *intake,
                                           struct rte_mbuf **frame)
{
    const struct record_reader reader = inlet->reader;
    const struct consumer fifo = inlet->fifo;
    struct chain chain = {.intake = intake};
    enum outcome outcome = read_frame(&chain, inlet);

    if (likely(outcome == WHOLE)) {
        inlet->owes |= has_descriptors(&inlet->reader);
        intake->borrowed += has_descriptors(&inlet->reader);
        intake->bytes += chain.head->pkt_len;
        *frame = chain.head;
        return WHOLE;
    }
    rte_pktmbuf_free(chain.head);
    inlet->mid_frame = outcome == NOT_YET && !inlet->reader.broken;
    intake->no_mbufs += outcome == NO_MBUFS;
    if (outcome == OVERSIZE) {
        inlet->owes |= has_descriptors(&inlet->reader);
        intake->oversize++;
    } else if (outcome == MALFORMED) {
        record_give_up(&inlet->reader);
    } else if (!inlet->reader.broken) {
        inlet->reader = reader;
        inlet->fifo = fifo;
    }
    return outcome;
}

/*
 * The next frame that is not oversize, since a program may take an empty burst to mean that nothing
 * is waiting. One lap of the ring is all that an honest sender can have written.
 */
static __rte_noinline struct rte_mbuf *receive_any(struct inlet *inlet, struct intake *intake)
{
    struct rte_mbuf *frame = NULL;

    while (unlikely(receive_or_drop(inlet, intake, &frame) == OVERSIZE) &&
           record_is_waiting(&inlet->reader) &&
           inlet->fifo.tail - inlet->fifo.released < inlet->fifo.lines)
        continue;
    return frame;
}

/* Frames that have one record and fit one mbuf. These fill raw mbufs until another kind comes. */

static inline bool is_at_plain(struct inlet *inlet, struct record_place *place, uint32_t room)
{
    return record_find_run(&inlet->reader, place) && place->length - 1 < room &&
           !has_descriptors(&inlet->reader);
}

static inline unsigned fill_plain(struct inlet *inlet, struct intake *shared,
                                  struct rte_mbuf **frames, unsigned most)
{
    const struct intake intake = *shared; /* copies, which the frames cannot alias */
    struct record_place place = inlet->reader.place;
    uint64_t bytes = 0;
    unsigned count = 0;

    do {
        struct record run = record_take_run(&place, most - count);

        const size_t lead = distance_lead(&inlet->distance);

        for (unsigned end = count + run.count; count < end; count++) {
            copy_from_ring(prepare(frames[count], &intake, run.length, run.tag), run.data,
                           run.length, lead);
            run.data += record_stride(run.length);
        }
        bytes += run.count * run.length;
    } while (count < most && is_at_plain(inlet, &place, intake.longest_unchained));
    inlet->reader.place = place;
    shared->bytes += bytes;
    return count;
}

static inline bool is_at_borrowed(struct inlet *inlet, uint32_t room)
{
    struct record_place *place = &inlet->reader.place;

    if (!record_find_run(&inlet->reader, place) || !has_descriptors(&inlet->reader) ||
        place->length != WIRE_END_descriptor)
        return false;
    uint64_t descriptor = fifo_load(place->cursor);

    return descriptor_length(&descriptor) <= room;
}

/* Its headers are the part that the sender has just written. This guesses where its descriptor is.
 */
static inline void prefetch_later_frame(const struct inlet *inlet)
{
    enum {
        BYTES_AHEAD = 8 * (WIRE_END_record + WIRE_END_descriptor)
    };
    const struct record_place *place = &inlet->reader.place;

    if (place->end - place->cursor > BYTES_AHEAD)
        __builtin_prefetch(described_bytes(inlet, fifo_load(place->cursor + BYTES_AHEAD)));
}

static unsigned fill_borrowed(struct inlet *inlet, struct intake *intake, struct rte_mbuf **frames,
                              unsigned most)
{
    struct record_place *place = &inlet->reader.place;
    unsigned count = 0;

    do {
        uint64_t descriptor = load_descriptor(place->cursor);
        uint32_t length = descriptor_length(&descriptor);
        const uint8_t *bytes = described_bytes(inlet, descriptor);

        if (unlikely(!bytes || length - 1 >= intake->longest_unchained))
            break;
        prefetch_later_frame(inlet);
        memcpy(prepare(frames[count], intake, length, place->tag), bytes, length);
        if (unlikely(was_recalled(place->cursor, descriptor)))
            break;
        record_take_run(place, 1);
        intake->bytes += length;
    } while (++count < most && is_at_borrowed(inlet, intake->longest_unchained));
    intake->borrowed += count;
    inlet->owes = true;
    return count;
}

/* 0 if the next frame needs receive_any(), as any does when the pool is nearly empty. */
static inline unsigned receive_simple(struct inlet *inlet, struct intake *intake,
                                      struct rte_mbuf **frames, unsigned most)
{
    bool is_plain = is_at_plain(inlet, &inlet->reader.place, intake->longest_unchained);

    if ((!is_plain && !is_at_borrowed(inlet, intake->longest_unchained)) ||
        unlikely(rte_mempool_get_bulk(intake->pool, (void **)frames, most)))
        return 0;
    unsigned count = likely(is_plain) ? fill_plain(inlet, intake, frames, most)
                                      : fill_borrowed(inlet, intake, frames, most);

    if (count < most)
        rte_mempool_put_bulk(intake->pool, (void **)frames + count, most - count);
    return count;
}

static inline void release(struct inlet *inlet)
{
    struct consumer *fifo = &inlet->fifo;

    if (likely(!consumer_owes_space(fifo)) &&
        (likely(!inlet->owes) || fifo->tail == fifo->released))
        return;
    consumer_release_to(fifo, fifo->tail);
    inlet->owes = false;
    channel_notify(inlet->channel, WAKE_LANES);
}

unsigned inlet_receive(struct inlet *inlet, struct intake *intake, struct rte_mbuf **frames,
                       unsigned most)
{
    unsigned count = 0;

    const uint64_t bytes = intake->bytes;

    inlet->mid_frame = false;
    /* The last look at the next packet starts to fetch it, while the caller works on these. */
    while (record_is_waiting(&inlet->reader) && count < most) {
        unsigned more = receive_simple(inlet, intake, frames + count,
                                       RTE_MIN(most - count, (unsigned)MOST_AT_ONCE));

        if (unlikely(!more) && !(more = (frames[count] = receive_any(inlet, intake)) != NULL))
            break;
        count += more;
    }
    release(inlet);
    distance_note(&inlet->distance, intake->bytes - bytes);
    return count;
}

unsigned inlet_count(const struct inlet *inlet)
{
    struct shfi_counters unused;
    struct consumer fifo = inlet->fifo;
    struct record_reader reader = inlet->reader;
    struct record record;
    unsigned count = 0;

    reader.fifo = &fifo;
    reader.counters = memset(&unused, 0, sizeof unused);
    while (fifo.tail - inlet->fifo.tail < fifo.lines &&
           record_next(&reader, &reader.place, UINT32_MAX, &record))
        count += record.offset ? 0 : record.count;
    return count;
}
