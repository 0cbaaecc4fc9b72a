/*
 * Parsing and building RoCEv2 packets over IPv4:
 *
 *   | IP | UDP | BTH | extended headers | payload | pad | ICRC |
 *
 * The opcode says which extended headers are present. Their order is DETH, RETH or AtomicETH, AETH,
 * AtomicAckETH, ImmDt, IETH.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    ROCE_UDP_PORT = 4791,
    ROCE_HOP_LIMIT = 64,
    ROCE_IP_BYTES = 20,
    ROCE_OUTER_BYTES = ROCE_IP_BYTES + 8,
    ROCE_BTH_BYTES = 12,
    ROCE_ICRC_BYTES = 4,
    /* The most that a packet with a payload adds to it. The 16 and 4 are a RETH and an ImmDt. */
    ROCE_MOST_OVERHEAD = ROCE_OUTER_BYTES + ROCE_BTH_BYTES + 16 + 4 + ROCE_ICRC_BYTES,
    ROCE_MOST_BYTES = 4096 + ROCE_MOST_OVERHEAD,
    ROCE_MOST_SEGMENTS = 64,
    ROCE_24_BITS = 0xFFFFFF,
    ROCE_MULTICAST_QPN = ROCE_24_BITS,
    ROCE_DEFAULT_PKEY = 0xFFFF,
};

/* An opcode is a service plus an operation. */
enum {
    ROCE_RC = 0x00,
    ROCE_UC = 0x20,
    ROCE_UD = 0x60,
    ROCE_SERVICE_BITS = 0xE0,
    ROCE_CNP = 0x81,

    /*
     * Each of these two is followed by the opcodes for middle, last, last with immediate, only, and
     * only with immediate.
     */
    ROCE_SEND_FIRST = 0x00,
    ROCE_WRITE_FIRST = 0x06,
    ROCE_SEND_ONLY = ROCE_SEND_FIRST + 4,
    ROCE_WRITE_ONLY = ROCE_WRITE_FIRST + 4,
    ROCE_READ_REQUEST = 0x0C,
    ROCE_READ_RESPONSE_FIRST = 0x0D, /* then middle, last and only */
    ROCE_ACKNOWLEDGE = 0x11,
    ROCE_ATOMIC_ACKNOWLEDGE = 0x12,
    ROCE_COMPARE_SWAP = 0x13,
    ROCE_FETCH_ADD = 0x14,
};

/* What an opcode implies: the kind of packet, and the extended headers that it has. */
enum roce_trait {
    ROCE_IS_FIRST = 1 << 0,
    ROCE_IS_LAST = 1 << 1,
    ROCE_IS_SEND = 1 << 2,
    ROCE_IS_WRITE = 1 << 3,
    ROCE_IS_READ = 1 << 4,
    ROCE_IS_RESPONSE = 1 << 5,
    ROCE_HAS_DETH = 1 << 6,
    ROCE_HAS_RETH = 1 << 7,
    ROCE_HAS_ATOMIC = 1 << 8,
    ROCE_HAS_AETH = 1 << 9,
    ROCE_HAS_ORIGINAL = 1 << 10, /* an AtomicAckETH */
    ROCE_HAS_IMMEDIATE = 1 << 11,
    ROCE_HAS_IETH = 1 << 12,
};

/* An AETH's syndrome is one of these kinds, plus five bits of credit, timer or code. */
enum {
    SYNDROME_KIND_BITS = 0x60,
    SYNDROME_ACK = 0x00,
    SYNDROME_RNR = 0x20,
    SYNDROME_NAK = 0x60,
    ACK_WITHOUT_CREDITS = SYNDROME_ACK | 0x1F,
    NAK_SEQUENCE = SYNDROME_NAK,
    NAK_INVALID_REQUEST,
    NAK_ACCESS,
    NAK_OPERATION,
};

/* A packet's headers, unpacked. `traits` says which of the extended headers' fields are valid. */
struct roce_packet {
    uint32_t from; /* these two addresses, and `immediate`, are in network order */
    uint32_t to;
    uint8_t traffic_class;
    uint8_t opcode;
    uint8_t pad;
    bool solicited;
    bool wants_ack;
    uint8_t syndrome;
    uint16_t pkey;
    uint32_t traits;
    uint32_t qpn;
    uint32_t psn;
    uint32_t qkey;
    uint32_t source_qpn;
    uint32_t key; /* the R_Key of a RETH, an AtomicETH or an IETH */
    uint32_t dma_length;
    uint32_t msn;
    uint32_t immediate;
    uint64_t address;
    uint64_t operand; /* to swap in or to add; in an atomic's response, the original value */
    uint64_t compare;
    const uint8_t *ip;
    const uint8_t *payload;
    size_t length; /* without the pad */
};

/* Returns the opcode's enum roce_trait bits, or 0 if the opcode is unknown. */
unsigned roce_traits(uint8_t opcode);

/* Returns a name such as "send first", or NULL if the opcode is unknown. */
const char *roce_operation_name(uint8_t opcode);

/*
 * Parses an IP packet that is known to be UDP, and whose IP header is within `size`. Each byte of
 * the headers is read only once, so the packet may be in shared memory. Returns NULL, or a text
 * that says what is wrong. Even then, packet->ip is set if the BTH was read, and packet->payload if
 * all the headers were.
 */
const char *roce_parse(struct roce_packet *packet, const uint8_t *ip, size_t size);

/* Writes the headers for a payload of packet->length, and returns where that goes. */
uint8_t *roce_begin(uint8_t *ip, const struct roce_packet *packet);

/* Adds the pad and an ICRC of zeros after the payload, and returns the size of the whole. */
size_t roce_end(const uint8_t *ip, uint8_t *payload, size_t length);

/* Returns the ICRC that a whole packet should have, in the wire's byte order. */
uint32_t roce_icrc(const uint8_t *ip, size_t size);

/* Computes a whole packet's ICRC, and writes it into the last four bytes. */
void roce_seal(uint8_t *ip, size_t size);

/*
 * Writes only the IP and UDP headers, for a packet of `size` bytes in all. The IP identification is
 * 0.
 */
void roce_write_outer(uint8_t *ip, uint32_t from, uint32_t to, uint16_t from_port,
                      uint8_t traffic_class, size_t size);

/* Checks a packet's ICRC. `size` must cover at least the headers through the BTH, and the ICRC. */
bool roce_icrc_is_right(const uint8_t *ip, size_t size);

/*
 * A UDP socket does not deliver the IP header, whose identification and flags the ICRC covers. This
 * works them out from the ICRC and writes them into the header. It returns false unless the flags
 * come out as those of an unfragmented packet. That checks only 15 bits of the ICRC, and
 * verbs/roce/icrc.h checks the rest.
 */
bool roce_recover_identification(uint8_t *ip, size_t size);

/*
 * UDP segmentation offload gives each packet its index in the batch as its IP identification. So
 * that a receiver can know that value, we also put the index in the six reserved bits of the BTH's
 * fifth byte, which the ICRC leaves out and other receivers ignore. Both calls need a 20-byte IP
 * header.
 */
void roce_set_segment_index(uint8_t *ip, unsigned index);
unsigned roce_segment_index(const uint8_t *ip);

/* How far `a` is after `b`, for counters of that many bits that wrap. */
static inline int32_t index_distance(uint32_t a, uint32_t b, unsigned bits)
{
    return (int32_t)((a - b) << (32 - bits)) >> (32 - bits);
}
