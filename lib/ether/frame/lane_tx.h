/* The sending end of a lane. It copies frames from mbufs into the HFI's IP packets. */
#pragma once

#include "ether/frame/frame.h"
#include "ether/frame/offload.h"

struct lane_tx {
    struct record_writer writer;
    struct producer fifo;
    struct channel *channel;
    unsigned lane;   /* see lane_number() */
    bool is_pending; /* for the transmit queue: this lane is in its `pending` list */
    struct lane_tx *next_pending;
    unsigned batch;         /* for nic/batches.c: the index of this lane's latest batch */
    uint32_t spilled;       /* bytes in the spill buffer that may be unread; see sw_ring.h */
    uint32_t spilled_until; /* the FIFO position of the last frame that was spilled */
    struct distance distance;
    struct memory memory;

    /* Where packets are built before non-temporal stores stream them into the FIFO. */
    alignas(CACHE_LINE_BYTES) uint8_t scratch[PACKET_MAX_BYTES];
};

/* Opens a lane. The caller must then ring the peer. Returns NULL if there is no memory. */
struct lane_tx *lane_tx_open(struct channel *channel, unsigned lane);

/* Unmaps the lane and frees `tx`. */
void lane_tx_close(struct lane_tx *tx);

/*
 * True if the frame is plain, which the fast path needs: it has one segment, of 1 to `longest`
 * bytes, and asks for no offload. `longest` must be at most RECORD_MAX_BYTES.
 */
static inline bool frame_is_plain(const struct rte_mbuf *frame, uint32_t longest)
{
    return frame->data_len == frame->pkt_len && frame->pkt_len - 1 < longest &&
           frame->nb_segs == 1 && !(frame->ol_flags & OFFLOAD_TX_FLAGS);
}

/* False if the frame is empty or too long, or its segments do not add up to pkt_len. */
bool frame_length_is_valid(const struct rte_mbuf *frame);

/*
 * Copies frames into the lane until one is not plain or the lane is full. Publishes and frees those
 * frames, adds their lengths to *bytes, and returns how many there were. `hashes` has each frame's
 * RSS hash, or is NULL. The caller then checks lane_must_ring().
 */
unsigned lane_tx_send_plain(struct lane_tx *tx, struct rte_mbuf **frames, const uint32_t *hashes,
                            unsigned count, uint32_t longest, uint64_t *bytes);

/*
 * Prepares `writer`, the lane's own or a copy, for a burst of about `bytes`. With `may_stream`, a
 * long burst to a distant core uses non-temporal stores. Descriptors must not be streamed.
 */
static inline void lane_tx_begin_burst(struct lane_tx *tx, struct record_writer *writer,
                                       size_t bytes, bool may_stream)
{
    record_begin_long_bursts(writer, bytes, may_stream && tx->distance.is_far ? tx->scratch : NULL);
}

/*
 * Call after adding frames. It publishes a long burst in parts, so that the receiver's copy out of
 * the lane overlaps the sender's copy into it.
 */
static __rte_always_inline void lane_tx_publish_if_long(struct record_writer *writer)
{
    enum {
        PART_LINES = FIFO_LONGEST_BURST_LINES - 2 * PACKET_MAX_LINES,
        STREAMED_PART_LINES = (1 << LANE_LOG2_LINES) / 8, /* each part waits for memory */
    };

    if (likely(writer->fifo->head - writer->fifo->published <=
               (writer->scratch ? STREAMED_PART_LINES : PART_LINES)))
        return;
    record_publish(writer, 0);
}

/* Sending frame by frame. A frame is added whole or not at all, and the caller publishes. */

/* Sets the packet type's IP_VARIANTS bits for the frames that follow, until lane_tx_publish(). */
static inline void lane_tx_set_variant(struct lane_tx *tx, unsigned variant)
{
    uint64_t *first = &tx->writer.header.word[0];

    if (likely((*first & bits_base_header_type(IP_VARIANTS)) == bits_base_header_type(variant)))
        return;
    record_close_packet(&tx->writer, 0);
    *first = (*first & ~bits_base_header_type(IP_VARIANTS)) | bits_base_header_type(variant);
}

/* Copies a plain frame into the lane. False if the lane is full. */
static inline bool lane_tx_add_plain(struct lane_tx *tx, const struct rte_mbuf *frame,
                                     uint32_t hash)
{
    const uint32_t length = frame->data_len;
    uint8_t *room = record_reserve(&tx->writer, RECORD_WHOLE, hash, length);

    if (likely(room))
        record_fill(&tx->writer, room, rte_pktmbuf_mtod(frame, const void *), length);
    return room;
}

/*
 * Copies any frame of valid length into the lane, with `headers`, which may be empty, in place of
 * its first bytes. False if the lane is full.
 */
bool lane_tx_add(struct lane_tx *tx, const struct rte_mbuf *frame, const struct tx_headers *headers,
                 uint32_t hash);

/* Publishes the frames that were added, and ends the burst. True if the peer must be rung. */
static inline bool lane_tx_publish(struct lane_tx *tx)
{
    lane_tx_set_variant(tx, 0);
    record_publish(&tx->writer, 0);
    record_end_long_bursts(&tx->writer);
    return lane_must_ring(tx->channel, tx->lane);
}
