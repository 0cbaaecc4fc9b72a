/* Ethernet frames of any length, from mbufs to the HFI's IP packets in a channel, and back. */
#pragma once

#include <rte_mbuf.h>

#include "channel/channel.h"
#include "fifo/record.h"

enum {
    FRAME_MAX_BYTES = 65536 + 64, /* the longest IP packet, with its Ethernet header and tags */
    FRAME_LOG2_LINES = 11,
};

struct frame_counters {
    uint64_t frames;
    uint64_t bytes;
    uint64_t packets;  /* on earlier channels */
    uint64_t errors;   /* consumed, but impossible to carry */
    uint64_t no_mbufs; /* times that a frame had to wait for one */
};

struct frame_sender {
    struct channel *channel; /* NULL while there is nobody to send to */
    struct record_writer writer;
    struct frame_counters counters;
};

struct frame_receiver {
    struct channel *channel;
    struct record_reader reader;
    struct frame_counters counters;
    struct rte_mempool *pool;
    uint64_t rearm; /* the first fields of a fresh mbuf */
    uint32_t room;  /* in each mbuf */

    /* A frame that takes several records or mbufs. */
    struct record rest; /* what is left of the current record */
    struct rte_mbuf *head;
    struct rte_mbuf *last;
};

/* The channel may be NULL. */
void frame_sender_attach(struct frame_sender *sender, struct channel *channel);
void frame_receiver_attach(struct frame_receiver *receiver, struct channel *channel,
                           struct shfi_counters *refused);
void frame_receiver_set_pool(struct frame_receiver *receiver, struct rte_mempool *pool,
                             uint16_t port);

/* Frees the mbufs that it takes, and leaves the rest. */
unsigned frame_send(struct frame_sender *sender, struct rte_mbuf **frames, unsigned count);
unsigned frame_receive(struct frame_receiver *receiver, struct rte_mbuf **frames, unsigned most);

/* True if no whole frame can come from what is in the channel now. */
bool frame_receiver_is_drained(const struct frame_receiver *receiver);
