/*
 * A ring of 128-byte lines with one producer and one consumer, who need not trust each other.
 *
 *   ring      | packet | packet ........ | packet |   free   | overhang |   written by the producer
 *             ^ tail                              ^ head
 *   consumed  the consumer's tail, a little late                            written by the consumer
 *
 * Positions count lines and run freely. A packet is published by the valid bit in its first line,
 * whose sense flips on every lap, so flag and data reach the consumer in one cache transfer. A
 * packet that starts near the end runs on into the overhang, so that it is always contiguous.
 *
 * The producer appends any number of packets and then publishes them all, by writing the valid bit
 * of the first. That header also says how long the burst is, so the consumer knows how far it can
 * prefetch without taking lines that the producer is still writing.
 */
#pragma once

#include <stdatomic.h>

#include "core/base/copy.h"
#include "core/wire/wire.h"

enum {
    FIFO_MIN_LOG2_LINES = 7,
    FIFO_MAX_LOG2_LINES = 16,
    FIFO_OVERHANG_LINES = PACKET_MAX_LINES - 1,
    FIFO_WRITE_AHEAD_LINES = 8,
    FIFO_READ_AHEAD_LINES = 8,
    FIFO_LONGEST_BURST_LINES = 255,
};

struct producer {
    uint8_t *ring;
    uint32_t lines;
    uint32_t head;
    uint32_t published;
    uint32_t limit;       /* head may go this far, by the last reading of `consumed` */
    uint32_t payload_end; /* of the last packet that had more than one line */
    struct header held;   /* the burst's first header, which the consumer may be polling for */
    bool wide;            /* the burst is more than half a line */
    _Atomic uint32_t *consumed;
};

struct consumer {
    const uint8_t *ring;
    uint32_t lines;
    uint32_t tail;
    uint32_t released;
    uint32_t burst_end;
    uint32_t prefetched;
    _Atomic uint32_t *consumed;
};

static inline size_t fifo_footprint(uint32_t lines)
{
    return (size_t)(lines + FIFO_OVERHANG_LINES) * LINE_BYTES;
}

/* The ring and the counter start as zeros. */
static inline struct producer fifo_producer(void *ring, uint32_t lines, _Atomic uint32_t *consumed)
{
    /* One line stays free, for producer_disguise(). */
    return (struct producer){.ring = ring,
                             .lines = lines,
                             .limit = lines - 1,
                             .payload_end = -lines,
                             .consumed = consumed};
}

static inline struct consumer fifo_consumer(const void *ring, uint32_t lines,
                                            _Atomic uint32_t *consumed)
{
    return (struct consumer){.ring = ring, .lines = lines, .consumed = consumed};
}

static inline size_t fifo_offset(uint32_t lines, uint32_t position)
{
    return (size_t)(position & (lines - 1)) * LINE_BYTES;
}

/* The valid bit as it must be at this position: 1 on the first lap. */
static inline uint64_t fifo_polarity(uint32_t lines, uint32_t position)
{
    return position & lines ? 0 : bits_fifo_valid(1);
}

/* Space returns in steps of this many lines, which spares the counter's cache line. */
static inline uint32_t fifo_release_step(uint32_t lines)
{
    return lines / 8;
}

/* Reads a word of shared memory exactly once, so that what was checked is what gets used. */
static inline uint64_t fifo_load(const void *at)
{
    return atomic_load_explicit((const _Atomic uint64_t *)at, memory_order_relaxed);
}

static inline void fifo_store(void *at, uint64_t word)
{
    atomic_store_explicit((_Atomic uint64_t *)at, word, memory_order_relaxed);
}

/* The producer's side. */

/* Pairs with the release in consumer_release_to(): the consumer has finished with these lines. */
static inline uint32_t producer_consumed(const struct producer *producer)
{
    return atomic_load_explicit(producer->consumed, memory_order_acquire);
}

/* The free lines. Looks at the consumer's counter only if fewer than `wanted` are known of. */
static inline uint32_t producer_room(struct producer *producer, uint32_t wanted)
{
    if (unlikely(producer->limit - producer->head < wanted + FIFO_WRITE_AHEAD_LINES)) {
        uint32_t consumed = producer_consumed(producer);

        if (producer->head - consumed < producer->lines)
            producer->limit = consumed + producer->lines - 1;
    }
    return producer->limit - producer->head;
}

/* Where the next packet goes. Its writer leaves the first 16 bytes to producer_append(). */
static inline uint8_t *producer_next(const struct producer *producer)
{
    return producer->ring + fifo_offset(producer->lines, producer->head);
}

/*
 * How far past what it writes a writer should prefetch, given the lines that it may fill. Further
 * ahead, the consumer's hardware prefetcher would take the lines back before they were written.
 */
static inline size_t producer_lead(const struct producer *producer, uint32_t lines)
{
    return producer->limit - producer->head >= lines + FIFO_WRITE_AHEAD_LINES
               ? FIFO_WRITE_AHEAD_LINES * LINE_BYTES
               : 0;
}

/*
 * The consumer will look next at `position`, where an old payload may pass for a header. Writing
 * there takes the line from it, and is needless if every line of the last lap was a header.
 */
static inline void producer_disguise(const struct producer *producer, uint32_t position)
{
    if (likely(position - producer->payload_end >= producer->lines))
        return;
    fifo_store(producer->ring + fifo_offset(producer->lines, position) + 8,
               fifo_polarity(producer->lines, position) ^ bits_fifo_valid(1));
}

/* Pairs with the acquire in consumer_peek(): covers the whole burst, and any disguise after it. */
static inline void fifo_make_valid(uint8_t *packet, uint64_t second_word)
{
    atomic_store_explicit((_Atomic uint64_t *)(packet + 8), second_word, memory_order_release);
}

/* Adds the packet at producer_next(), of `bytes` bytes. The header's FIFO fields must be zero. */
static inline void producer_append(struct producer *producer, struct header header, uint32_t lines,
                                   size_t bytes)
{
    uint8_t *packet = producer_next(producer);

    header.word[1] |= fifo_polarity(producer->lines, producer->head);
    if (producer->head == producer->published) {
        producer->held = header;
        producer->wide = bytes > CACHE_LINE_BYTES;
    } else {
        fifo_store(packet, header.word[0]);
        fifo_store(packet + 8, header.word[1]);
        producer->wide = true;
    }
    producer->head += lines;
    if (lines > 1)
        producer->payload_end = producer->head;
}

/* The same for one that is not the burst's first, and that the caller has written whole. */
static inline void producer_skip(struct producer *producer, uint32_t lines)
{
    producer->head += lines;
    producer->payload_end = producer->head;
    producer->wide = true;
}

/* The same for a packet that was built elsewhere, and is not the burst's first. See copy.h. */
static inline void producer_stream(struct producer *producer, struct header header, uint8_t *packet,
                                   size_t bytes)
{
    header.word[1] |= fifo_polarity(producer->lines, producer->head);
    memcpy(packet, &header, sizeof header);
    stream_lines(producer_next(producer), packet, RTE_ALIGN_CEIL(bytes, CACHE_LINE_BYTES));
    producer_skip(producer, lines_for(bytes));
}

/* Makes all that was appended visible. Returns false if that was nothing. */
static inline bool producer_publish(struct producer *producer)
{
    uint32_t burst = producer->head - producer->published;
    uint32_t hint = producer->wide ? RTE_MIN(burst, (uint32_t)FIFO_LONGEST_BURST_LINES) : 0;

    if (!burst)
        return false;
    uint8_t *first = producer->ring + fifo_offset(producer->lines, producer->published);

    producer_disguise(producer, producer->head);
    fifo_store(first, producer->held.word[0]);
    fifo_make_valid(first, producer->held.word[1] | bits_fifo_burst_lines(hint));
    producer->published = producer->head;
    return true;
}

/* The consumer's side. */

/* The next packet and a private copy of its header, or NULL. */
static inline const uint8_t *consumer_peek(const struct consumer *consumer, struct header *header)
{
    const uint8_t *packet = consumer->ring + fifo_offset(consumer->lines, consumer->tail);

    /* Pairs with the release in producer_publish(). */
    header->word[1] =
        atomic_load_explicit((const _Atomic uint64_t *)(packet + 8), memory_order_acquire);
    if ((header->word[1] & bits_fifo_valid(1)) != fifo_polarity(consumer->lines, consumer->tail))
        return NULL;
    header->word[0] = fifo_load(packet);
    return packet;
}

static inline bool consumer_is_empty(const struct consumer *consumer)
{
    struct header header;

    return !consumer_peek(consumer, &header);
}

/* Starts to fetch what is known to follow the packet that was just peeked. */
static inline void consumer_prefetch(struct consumer *consumer, const struct header *header)
{
    uint32_t burst = fifo_burst_lines(header);

    if (burst) {
        consumer->burst_end = consumer->tail + burst;
        consumer->prefetched = consumer->tail;
    }
    if ((int32_t)(consumer->burst_end - consumer->tail) <= 0)
        return;
    if ((int32_t)(consumer->prefetched - consumer->tail) < 0)
        consumer->prefetched = consumer->tail;
    while (consumer->prefetched != consumer->burst_end &&
           (int32_t)(consumer->prefetched - consumer->tail) < FIFO_READ_AHEAD_LINES) {
        const uint8_t *line = consumer->ring + fifo_offset(consumer->lines, consumer->prefetched++);

        __builtin_prefetch(line);
        __builtin_prefetch(line + CACHE_LINE_BYTES);
    }
}

/* Moves past the packet, which stays readable until it is released. */
static inline void consumer_advance(struct consumer *consumer, uint32_t lines)
{
    consumer->tail += lines;
}

static inline void consumer_release_to(struct consumer *consumer, uint32_t position)
{
    /* Pairs with the acquire in producer_consumed(): our reads come before its next writes. */
    atomic_store_explicit(consumer->consumed, position, memory_order_release);
    consumer->released = position;
}

static inline bool consumer_owes_space(const struct consumer *consumer)
{
    return consumer->tail - consumer->released >= fifo_release_step(consumer->lines);
}

/* Returns the lines behind the tail, if there are enough of them. True if it did. */
static inline bool consumer_release(struct consumer *consumer)
{
    if (likely(!consumer_owes_space(consumer)))
        return false;
    consumer_release_to(consumer, consumer->tail);
    return true;
}
