/*
 * Accessors and constants, made from the tables in fields.h and codes.h. For each field:
 *
 *   base_dst_isr(header)             reads it; `header` needs no alignment
 *   set_base_dst_isr(header, value)  writes it
 *   bits_base_dst_isr(value)         its 64-bit word as it lies in memory, with only this field set
 *
 * For each header, WIRE_END_base is its size. Each list of codes is an enum, with a function such
 * as packet_type_name(value) that returns NULL for a value that is not in the list.
 */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "core/wire/codes.h"
#include "core/wire/fields.h"

enum {
    LINE_BYTES = 128, /* the HFI's cache line, and the unit of packets and FIFOs */
    PACKET_MAX_LINES = 16,
    PACKET_MAX_BYTES = PACKET_MAX_LINES * LINE_BYTES,
    GUPS_PER_LINE = 4,
    CAU_LANES = 8, /* the 8-byte operands in a CAU packet; unrelated to a channel's lanes */
    IMMEDIATE_COP_TYPE = 0x3A,
    ISR_BROADCAST = 0x3FFF,
    WINDOWS_PER_ISR = 512,
    RECORD_TOTAL_BYTES = 8, /* a first piece starts with the length of the whole */
    RECORD_REFERENCE_BYTES = 16,
    LINK_VERSION = 1,
    LINK_ETHERTYPE = 0x88B5,
    LINK_UDP_PORT = 0x4846, /* "HF": the default */
    LINK_CRC_BYTES = 4,
};

/*
 * The job ids from JOB_ID_IP up are reserved. An Ethernet port's packets always carry JOB_ID_IP,
 * but its connect requests carry that only for a cable, and JOB_ID_SWITCH for the switch.
 * JOB_ID_DISCOVERY asks another host's hub for its next switch port. JOB_ID_ROCE is for channels
 * between verbs devices.
 */
#define JOB_ID_IP UINT32_C(0xFFFFFFF0)
#define JOB_ID_SWITCH (JOB_ID_IP + 1)
#define JOB_ID_DISCOVERY (JOB_ID_IP + 2)
#define JOB_ID_ROCE (JOB_ID_IP + 3)

/* Returns the 64-bit word that holds that bit, as it lies in memory. */
static inline uint64_t wire_word(const void *header, unsigned bit)
{
    uint64_t word;

    memcpy(&word, (const uint8_t *)header + bit / 64 * sizeof word, sizeof word);
    return word;
}

/* Returns a word as it lies in memory, with `value` in the field and zeros elsewhere. */
static inline uint64_t wire_bits(unsigned bit, unsigned width, uint64_t value)
{
    return htobe64(value << (64 - width) >> bit % 64);
}

static inline uint64_t wire_get(const void *header, unsigned bit, unsigned width)
{
    return be64toh(wire_word(header, bit)) << bit % 64 >> (64 - width);
}

static inline void wire_set(void *header, unsigned bit, unsigned width, uint64_t value)
{
    uint64_t word = wire_word(header, bit) & ~wire_bits(bit, width, UINT64_MAX);

    word |= wire_bits(bit, width, value);
    memcpy((uint8_t *)header + bit / 64 * sizeof word, &word, sizeof word);
}

#define WIRE_ACCESSORS(header, name, bit, width, style)                                            \
    static_assert((bit) % 64 + (width) <= 64, "a field lies within one word");                     \
    static inline uint64_t header##_##name(const void *at)                                         \
    {                                                                                              \
        return wire_get(at, bit, width);                                                           \
    }                                                                                              \
    static inline void set_##header##_##name(void *at, uint64_t value)                             \
    {                                                                                              \
        wire_set(at, bit, width, value);                                                           \
    }                                                                                              \
    static inline uint64_t bits_##header##_##name(uint64_t value)                                  \
    {                                                                                              \
        return wire_bits(bit, width, value);                                                       \
    }
#define WIRE_DECLARE_HEADER(header, rows, end)                                                     \
    enum {                                                                                         \
        WIRE_END_##header = (end)                                                                  \
    };                                                                                             \
    rows(WIRE_ACCESSORS)
WIRE_HEADERS(WIRE_DECLARE_HEADER)

#define WIRE_ENUMERATOR(constant, value, name) constant = (value),
#define WIRE_DECLARE_LIST(list, rows)                                                              \
    enum list {                                                                                    \
        rows(WIRE_ENUMERATOR)                                                                      \
    };                                                                                             \
    const char *list##_name(unsigned value);
WIRE_CODE_LISTS(WIRE_DECLARE_LIST)

enum {
    RDMA_PAYLOAD_BYTES = PACKET_MAX_BYTES - WIRE_END_rdma
};

/* The bits by which the types of IP packet differ. */
enum {
    IP_MULTICAST = PACKET_IP_MULTICAST ^ PACKET_IP,
    IP_DESCRIPTORS = PACKET_IP_DESCRIPTORS ^ PACKET_IP,
    IP_VARIANTS = IP_MULTICAST | IP_DESCRIPTORS,
};

/* The first 16 bytes of any packet, as they lie in memory. */
struct header {
    uint64_t word[2];
};

static inline bool type_is_gups(unsigned type)
{
    return type >= PACKET_GUPS_1 && type <= PACKET_GUPS_4;
}

static inline bool type_is_rdma(unsigned type)
{
    return type >= PACKET_FULL_WRITE && type < PACKET_GUPS_1;
}

static inline bool type_is_cau(unsigned type)
{
    return type >= PACKET_CAU_REDUCE && type <= PACKET_CAU_RETRANSMIT;
}

static inline bool type_has_records(unsigned type)
{
    return type == PACKET_SEND_RECEIVE || (type & ~IP_VARIANTS) == PACKET_IP;
}

static inline unsigned gups_elements(unsigned type)
{
    return type - PACKET_GUPS_1 + 1;
}

/*
 * Returns a CAU packet's number of lanes, up to the last that is present. Lane 0 is the top bit of
 * payload_cnt.
 */
static inline unsigned cau_lanes(const void *packet)
{
    return CAU_LANES - __builtin_ctz(cau_payload_cnt(packet) | 1U << CAU_LANES);
}

/* Returns the room that a record's data takes: its length, rounded up to 8. */
static inline size_t record_stride(size_t length)
{
    return (length + 7) & ~(size_t)7;
}

/* Returns the number of lines that hold that many bytes. */
static inline unsigned lines_for(size_t bytes)
{
    return (bytes + LINE_BYTES - 1) / LINE_BYTES;
}

/* The lines that a packet takes, from 1 to 16 whatever the header holds. */
static inline unsigned packet_lines(const struct header *header)
{
    if (type_is_gups(base_header_type(header)))
        return 1;
    return ((base_pkt_len(header) - 1) & (PACKET_MAX_LINES - 1)) + 1;
}

/* The bytes of a packet without its padding: at least a header, and at most its lines. */
unsigned packet_bytes(const struct header *header, const void *packet);
