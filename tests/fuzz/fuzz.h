/*
 * Fuzz targets. An input is not a packet but a "tape" of choices, read from its start: what two
 * correct endpoints do, and how the traffic between them is damaged. So any input gets past the
 * handshakes and checksums. A target aborts if an invariant is broken, and leaves the rest to the
 * sanitisers.
 */
#pragma once

#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (warnx("%s:%d: %s", __FILE__, __LINE__, #condition), abort()))

struct tape {
    const uint8_t *next;
    size_t left;
};

/* Reads a number of up to 8 bytes. Past the tape's end, the result is 0. */
static inline uint64_t tape_take(struct tape *tape, size_t bytes)
{
    uint64_t value = 0;

    for (; bytes && tape->left; bytes--, tape->left--)
        value = value << 8 | *tape->next++;
    return value;
}

/* Reads a number that is less than `bound`. */
static inline size_t tape_below(struct tape *tape, size_t bound)
{
    return tape_take(tape, bound <= 1 << 8 ? 1 : bound <= 1 << 16 ? 2 : 4) % bound;
}

/* Reads a length below `bound`, with each order of magnitude about equally likely. */
static inline size_t tape_length(struct tape *tape, size_t bound)
{
    const size_t length = tape_below(tape, bound);

    return length >> tape_below(tape, 16);
}

/* Changes a few bytes, most often near the start, where headers are. */
void tape_damage(struct tape *tape, uint8_t *bytes, size_t size);

/*
 * Like tape_damage(), but on a copy, which may also be cut or padded to at most `most` bytes. It is
 * allocated at its exact size, so that the sanitisers see any overrun. The caller frees it.
 */
uint8_t *tape_damaged_copy(struct tape *tape, const uint8_t *bytes, size_t *size, size_t most);

/* Reads each byte, so that the sanitisers check the range. */
void touch_bytes(const void *bytes, size_t size);

/* The targets also pass what they damage to the decoder, through these. */
void decode_link_frame(const uint8_t *frame, size_t size);
void decode_packet_at(const uint8_t *packet, size_t size);
void decode_ip(const uint8_t *ip, size_t size);
void decode_mad(const uint8_t *mad);

typedef void fuzz_target(struct tape *tape);

fuzz_target fuzz_frames, fuzz_packets, fuzz_fifo, fuzz_roce, fuzz_mad, fuzz_commands;
