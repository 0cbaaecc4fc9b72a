/* The sending end of a lane: mbufs become the HFI's IP packets. */
#pragma once

#include "ether/frame/frame.h"
#include "ether/frame/offload.h"

struct outlet {
    struct record_writer writer;
    struct producer fifo;
    struct channel *channel;
    unsigned lane;
    bool listed; /* the owner's: it is among those to be published */
    struct outlet *next_listed;
    unsigned pile;          /* the owner's too */
    uint32_t spilled;       /* bytes of recalled frames that may be unread */
    uint32_t spilled_until; /* the position of the last of those */
    struct distance distance;
    struct memory memory;
    alignas(CACHE_LINE_BYTES) uint8_t scratch[PACKET_MAX_BYTES];
};

/* The other side is yet to be rung. NULL if there is no memory. */
struct outlet *outlet_open(struct channel *channel, unsigned lane);
void outlet_close(struct outlet *outlet);

/* Not a chain, empty, or longer than `longest`, which fits one record; and wanting no offload. */
static inline bool frame_is_plain(const struct rte_mbuf *frame, uint32_t longest)
{
    return frame->data_len == frame->pkt_len && frame->pkt_len - 1 < longest &&
           frame->nb_segs == 1 && !(frame->ol_flags & OFFLOAD_TX_FLAGS);
}

/* False if its lengths disagree, or it is empty or too long. */
bool frame_can_be_carried(const struct rte_mbuf *frame);

/*
 * Takes frames until one is not plain or the lane is full, adds their lengths to *bytes, and
 * publishes and frees them. `hashes` may be NULL. The caller then asks lane_must_ring().
 */
unsigned outlet_send_plain(struct outlet *outlet, struct rte_mbuf **frames, const uint32_t *hashes,
                           unsigned count, uint32_t longest, uint64_t *bytes);

/* Call before a burst of about that many bytes. Descriptors cannot be streamed. */
static inline void outlet_begin(struct outlet *outlet, struct record_writer *writer, size_t bytes,
                                bool may_stream)
{
    record_begin_long_bursts(writer, bytes,
                             may_stream && outlet->distance.is_far ? outlet->scratch : NULL);
}

/* Call after adding frames. A long burst is published in parts, so that the two copies overlap. */
static __rte_always_inline void outlet_go_on(struct record_writer *writer)
{
    enum {
        PART_LINES = FIFO_LONGEST_BURST_LINES - 2 * PACKET_MAX_LINES,
        STREAMED_PART_LINES = (1 << LANE_LOG2_LINES) / 8, /* since each then waits for memory */
    };

    if (likely(writer->fifo->head - writer->fifo->published <=
               (writer->scratch ? STREAMED_PART_LINES : PART_LINES)))
        return;
    record_publish(writer, 0);
}

/* The rest add one frame, whole or not at all, and leave it to the caller to publish. */

/* Sets the type of packet, as IP_VARIANTS, for the frames that follow until the next publishing. */
static inline void outlet_choose(struct outlet *outlet, unsigned variant)
{
    uint64_t *first = &outlet->writer.header.word[0];

    if (likely((*first & bits_base_header_type(IP_VARIANTS)) == bits_base_header_type(variant)))
        return;
    record_close_packet(&outlet->writer, 0);
    *first = (*first & ~bits_base_header_type(IP_VARIANTS)) | bits_base_header_type(variant);
}

static inline bool outlet_add_plain(struct outlet *outlet, const struct rte_mbuf *frame,
                                    uint32_t hash)
{
    const uint32_t length = frame->data_len;
    uint8_t *room = record_reserve(&outlet->writer, RECORD_WHOLE, hash, length);

    if (likely(room))
        record_fill(&outlet->writer, room, rte_pktmbuf_mtod(frame, const void *), length);
    return room;
}

/* Any frame that can be carried. The patch may be empty. */
bool outlet_add(struct outlet *outlet, const struct rte_mbuf *frame, const struct patch *patch,
                uint32_t hash);

/* True if the other side is to be rung. */
static inline bool outlet_publish(struct outlet *outlet)
{
    outlet_choose(outlet, 0);
    record_publish(&outlet->writer, 0);
    record_end_long_bursts(&outlet->writer);
    return lane_must_ring(outlet->channel, outlet->lane);
}
