/*
 * Checking the invariant CRC (ICRC) of a packet that came through a UDP socket.
 *
 * The ICRC covers the IP identification and flags, which a socket does not show. They can be worked
 * out from the ICRC, but then damage elsewhere in the packet looks like another identification, and
 * only 15 bits are left as a check. All 32 count if the result can be compared with what the sender
 * is known to use:
 *
 *   SoftHFI                 sends from port 4791, with "don't fragment" and the identification
 *                           that roce_segment_index() gives
 *   a fixed identification  is learned from a sender's first few packets
 *   NICs and Soft-RoCE      use a counter that skips values, so theirs is never known
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    ICRC_LOG2_SENDERS = 10,
};

/* An `id` is an IP header's second word: the identification, and below it the flags. */
struct icrc_sender {
    uint32_t address;
    uint16_t port;
    uint8_t packets; /* seen so far in state SENDER_LEARNING */
    uint8_t rises;   /* times that a known sender's id went up since it was last right */
    enum {
        SENDER_LEARNING,
        SENDER_KNOWN,
        SENDER_VARIES,
    } state;
    uint32_t known_id;
    uint32_t last_id;
    uint64_t forget_at;
};

/* A hash table of senders, which starts as zeros. An evicted sender is learned again. */
struct icrc_checker {
    struct icrc_sender senders[1 << ICRC_LOG2_SENDERS];
};

/*
 * Takes a packet that parses, with headers from roce_write_outer(), and fills in its identification
 * and flags. False if it is damaged.
 */
bool icrc_check(struct icrc_checker *checker, uint8_t *ip, size_t size, uint64_t now);
