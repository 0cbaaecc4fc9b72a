#include "core/wire/roce.h"

#include <netinet/in.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "core/base/crc.h"
#include "core/base/machine.h"

enum {
    ONLY = ROCE_IS_FIRST | ROCE_IS_LAST,
    MIGRATED = 0x40,
    MOST_IP_BYTES = 60,
    LRH_BYTES = 8, /* RoCEv2 has no LRH, but the ICRC covers this many bytes of ones instead */
    IDENTIFICATION_OFFSET = 4,
    SEGMENT_INDEX_OFFSET = ROCE_OUTER_BYTES + 4,
    DONT_FRAGMENT = 0x4000,
};

static const struct roce_operation {
    unsigned traits;
    const char *name;
} operations[32] = {
    {ROCE_IS_SEND | ROCE_IS_FIRST, "send first"},
    {ROCE_IS_SEND, "send middle"},
    {ROCE_IS_SEND | ROCE_IS_LAST, "send last"},
    {ROCE_IS_SEND | ROCE_IS_LAST | ROCE_HAS_IMMEDIATE, "send last with immediate"},
    {ROCE_IS_SEND | ONLY, "send only"},
    {ROCE_IS_SEND | ONLY | ROCE_HAS_IMMEDIATE, "send only with immediate"},
    {ROCE_IS_WRITE | ROCE_IS_FIRST | ROCE_HAS_RETH, "write first"},
    {ROCE_IS_WRITE, "write middle"},
    {ROCE_IS_WRITE | ROCE_IS_LAST, "write last"},
    {ROCE_IS_WRITE | ROCE_IS_LAST | ROCE_HAS_IMMEDIATE, "write last with immediate"},
    {ROCE_IS_WRITE | ONLY | ROCE_HAS_RETH, "write only"},
    {ROCE_IS_WRITE | ONLY | ROCE_HAS_RETH | ROCE_HAS_IMMEDIATE, "write only with immediate"},
    {ROCE_IS_READ | ONLY | ROCE_HAS_RETH, "read request"},
    {ROCE_IS_RESPONSE | ROCE_IS_READ | ROCE_IS_FIRST | ROCE_HAS_AETH, "read response first"},
    {ROCE_IS_RESPONSE | ROCE_IS_READ, "read response middle"},
    {ROCE_IS_RESPONSE | ROCE_IS_READ | ROCE_IS_LAST | ROCE_HAS_AETH, "read response last"},
    {ROCE_IS_RESPONSE | ROCE_IS_READ | ONLY | ROCE_HAS_AETH, "read response only"},
    {ROCE_IS_RESPONSE | ROCE_HAS_AETH, "acknowledge"},
    {ROCE_IS_RESPONSE | ROCE_HAS_AETH | ROCE_HAS_ORIGINAL, "atomic acknowledge"},
    {ONLY | ROCE_HAS_ATOMIC, "compare and swap"},
    {ONLY | ROCE_HAS_ATOMIC, "fetch and add"},
    [0x16] = {ROCE_IS_SEND | ROCE_IS_LAST | ROCE_HAS_IETH, "send last with invalidate"},
    {ROCE_IS_SEND | ONLY | ROCE_HAS_IETH, "send only with invalidate"},
};

unsigned roce_traits(uint8_t opcode)
{
    const unsigned operation = opcode & ~ROCE_SERVICE_BITS, traits = operations[operation].traits;

    if (likely(opcode == operation))
        return traits;
    if (opcode == (ROCE_UC | operation))
        return operation < ROCE_READ_REQUEST ? traits : 0;
    return opcode == (ROCE_UD | operation) && operation < ROCE_WRITE_FIRST &&
                   (traits & ONLY) == ONLY
               ? traits | ROCE_HAS_DETH
               : 0;
}

const char *roce_operation_name(uint8_t opcode)
{
    if (opcode == ROCE_CNP)
        return "congestion notification";
    return roce_traits(opcode) ? operations[opcode & ~ROCE_SERVICE_BITS].name : NULL;
}

static inline size_t extended_bytes(unsigned traits)
{
    return (traits & ROCE_HAS_DETH ? 8 : 0) + (traits & ROCE_HAS_RETH ? 16 : 0) +
           (traits & ROCE_HAS_ATOMIC ? 28 : 0) + (traits & ROCE_HAS_AETH ? 4 : 0) +
           (traits & ROCE_HAS_ORIGINAL ? 8 : 0) +
           (traits & (ROCE_HAS_IMMEDIATE | ROCE_HAS_IETH) ? 4 : 0);
}

static inline size_t ip_bytes(const uint8_t *ip)
{
    return (*(const volatile uint8_t *)ip & RTE_IPV4_HDR_IHL_MASK) * sizeof(uint32_t);
}

/* Reading. */

static inline uint32_t read_be32(const uint8_t **at)
{
    *at += sizeof(uint32_t);
    return be32toh(((const volatile loose_uint32 *)*at)[-1]);
}

static inline uint64_t read_be64(const uint8_t **at)
{
    *at += sizeof(uint64_t);
    return be64toh(((const volatile loose_uint64 *)*at)[-1]);
}

static inline const uint8_t *read_extended_headers(struct roce_packet *packet, const uint8_t *at)
{
    const unsigned traits = packet->traits;

    if (traits & ROCE_HAS_DETH) {
        packet->qkey = read_be32(&at);
        packet->source_qpn = read_be32(&at) & ROCE_24_BITS;
    }
    if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMIC)) {
        packet->address = read_be64(&at);
        packet->key = read_be32(&at);
    }
    if (traits & ROCE_HAS_RETH)
        packet->dma_length = read_be32(&at);
    if (traits & ROCE_HAS_AETH) {
        const uint32_t word = read_be32(&at);

        packet->syndrome = word >> 24;
        packet->msn = word & ROCE_24_BITS;
    }
    if (traits & (ROCE_HAS_ATOMIC | ROCE_HAS_ORIGINAL))
        packet->operand = read_be64(&at);
    if (traits & ROCE_HAS_ATOMIC)
        packet->compare = read_be64(&at);
    if (traits & ROCE_HAS_IMMEDIATE)
        packet->immediate = htobe32(read_be32(&at));
    if (traits & ROCE_HAS_IETH)
        packet->key = read_be32(&at);
    return at;
}

const char *roce_parse(struct roce_packet *packet, const uint8_t *ip, size_t size)
{
    const size_t outer = ip_bytes(ip) + sizeof(struct rte_udp_hdr);
    const uint8_t *at = ip + offsetof(struct rte_ipv4_hdr, src_addr);

    if (unlikely(outer < ROCE_OUTER_BYTES || size < outer + ROCE_BTH_BYTES + ROCE_ICRC_BYTES))
        return "truncated: it has no whole BTH and ICRC";
    packet->ip = ip;
    packet->from = htobe32(read_be32(&at));
    packet->to = htobe32(read_be32(&at));
    at = ip + outer;
    const uint32_t first = read_be32(&at), second = read_be32(&at), third = read_be32(&at);

    packet->opcode = first >> 24;
    packet->solicited = first >> 23 & 1;
    packet->pad = first >> 20 & 3;
    packet->pkey = first;
    packet->qpn = second & ROCE_24_BITS;
    packet->wants_ack = third >> 31;
    packet->psn = third & ROCE_24_BITS;
    packet->traits = roce_traits(packet->opcode);
    const size_t overhead =
        outer + ROCE_BTH_BYTES + extended_bytes(packet->traits) + packet->pad + ROCE_ICRC_BYTES;

    if (unlikely(size < overhead))
        return "truncated: its opcode needs more headers";
    packet->payload = read_extended_headers(packet, at);
    packet->length = size - overhead;
    return unlikely(first >> 16 & 0xF) ? "its transport version is not 0" : NULL;
}

/* Writing. */

static inline void write_be32(uint8_t **at, uint32_t value)
{
    *(loose_uint32 *)*at = htobe32(value);
    *at += sizeof value;
}

static inline void write_be64(uint8_t **at, uint64_t value)
{
    *(loose_uint64 *)*at = htobe64(value);
    *at += sizeof value;
}

void roce_write_outer(uint8_t *ip, uint32_t from, uint32_t to, uint16_t from_port,
                      uint8_t traffic_class, size_t size)
{
    const uint32_t words[] = {RTE_IPV4_VHL_DEF << 24 | traffic_class << 16 | size, DONT_FRAGMENT,
                              ROCE_HOP_LIMIT << 24 | IPPROTO_UDP << 16, be32toh(from), be32toh(to)};
    uint64_t sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];

    for (size_t i = 0; i < RTE_DIM(words); i++)
        write_be32(&ip,
                   i == 2 ? words[i] | (UINT16_MAX - sum % UINT16_MAX) % UINT16_MAX : words[i]);
    write_be32(&ip, (uint32_t)from_port << 16 | ROCE_UDP_PORT);
    write_be32(&ip, (size - ROCE_IP_BYTES) << 16);
}

uint8_t *roce_begin(uint8_t *ip, const struct roce_packet *packet)
{
    const unsigned traits = roce_traits(packet->opcode), pad = -packet->length % 4;
    uint8_t *at = ip + ROCE_OUTER_BYTES;

    roce_write_outer(ip, packet->from, packet->to, ROCE_UDP_PORT, packet->traffic_class,
                     ROCE_OUTER_BYTES + ROCE_BTH_BYTES + extended_bytes(traits) + packet->length +
                         pad + ROCE_ICRC_BYTES);
    write_be32(&at, (uint32_t)packet->opcode << 24 | packet->solicited << 23 | MIGRATED << 16 |
                        pad << 20 | ROCE_DEFAULT_PKEY);
    write_be32(&at, packet->qpn);
    write_be32(&at, (uint32_t)packet->wants_ack << 31 | (packet->psn & ROCE_24_BITS));
    if (traits & ROCE_HAS_DETH) {
        write_be32(&at, packet->qkey);
        write_be32(&at, packet->source_qpn);
    }
    if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMIC)) {
        write_be64(&at, packet->address);
        write_be32(&at, packet->key);
    }
    if (traits & ROCE_HAS_RETH)
        write_be32(&at, packet->dma_length);
    if (traits & ROCE_HAS_AETH)
        write_be32(&at, (uint32_t)packet->syndrome << 24 | (packet->msn & ROCE_24_BITS));
    if (traits & (ROCE_HAS_ATOMIC | ROCE_HAS_ORIGINAL))
        write_be64(&at, packet->operand);
    if (traits & ROCE_HAS_ATOMIC)
        write_be64(&at, packet->compare);
    if (traits & ROCE_HAS_IMMEDIATE)
        write_be32(&at, be32toh(packet->immediate));
    return at;
}

size_t roce_end(const uint8_t *ip, uint8_t *payload, size_t length)
{
    *(loose_uint32 *)(payload + length) = 0;
    *(loose_uint32 *)(payload + RTE_ALIGN_CEIL(length, 4)) = 0;
    return payload - ip + RTE_ALIGN_CEIL(length, 4) + ROCE_ICRC_BYTES;
}

void roce_set_segment_index(uint8_t *ip, unsigned index)
{
    ((struct rte_ipv4_hdr *)ip)->packet_id = htobe16(index);
    ip[SEGMENT_INDEX_OFFSET] = index;
}

unsigned roce_segment_index(const uint8_t *ip)
{
    return ip[SEGMENT_INDEX_OFFSET] % ROCE_MOST_SEGMENTS;
}

/* The ICRC. It is zlib's CRC-32, with ones in place of all that a router may change. */

/*
 * Writes the start of what the ICRC covers: ones in place of an LRH, and then the headers through
 * the BTH, with ones in the fields that may change. Returns the number of bytes written.
 */
static inline size_t mask_headers(uint8_t *masked, const uint8_t *ip)
{
    const size_t udp = ip_bytes(ip), bth = udp + sizeof(struct rte_udp_hdr);
    uint8_t *copy = masked + LRH_BYTES;

    memset(masked, UINT8_MAX, LRH_BYTES);
    copy_bytes(copy, ip, bth + ROCE_BTH_BYTES);
    copy[offsetof(struct rte_ipv4_hdr, type_of_service)] =
        copy[offsetof(struct rte_ipv4_hdr, time_to_live)] = copy[bth + 4] = UINT8_MAX;
    memset(copy + offsetof(struct rte_ipv4_hdr, hdr_checksum), UINT8_MAX, sizeof(uint16_t));
    memset(copy + udp + offsetof(struct rte_udp_hdr, dgram_cksum), UINT8_MAX, sizeof(uint16_t));
    return LRH_BYTES + bth + ROCE_BTH_BYTES;
}

static uint32_t icrc_of(const uint8_t *ip, size_t covered)
{
    uint8_t masked[LRH_BYTES + MOST_IP_BYTES + sizeof(struct rte_udp_hdr) + ROCE_BTH_BYTES];
    const size_t bytes = mask_headers(masked, ip), headers = bytes - LRH_BYTES;

    return checksum_crc32(checksum_crc32(0, masked, bytes), ip + headers, covered - headers);
}

uint32_t roce_icrc(const uint8_t *ip, size_t size)
{
    return htole32(icrc_of(ip, size - ROCE_ICRC_BYTES));
}

void roce_seal(uint8_t *ip, size_t size)
{
    *(loose_uint32 *)(ip + size - ROCE_ICRC_BYTES) = roce_icrc(ip, size);
}

static uint32_t icrc_error(const uint8_t *ip, size_t size)
{
    return icrc_of(ip, size - ROCE_ICRC_BYTES) ^
           le32toh(*(const loose_uint32 *)(ip + size - ROCE_ICRC_BYTES));
}

bool roce_icrc_is_right(const uint8_t *ip, size_t size)
{
    return !icrc_error(ip, size);
}

/* Polynomials modulo the CRC's, with x^0 in the top bit. */
#define CRC_POLYNOMIAL UINT32_C(0xEDB88320)
#define X_TO_THE_0 (UINT32_C(1) << 31)
#define X_TO_THE_MINUS_1 (CRC_POLYNOMIAL << 1 | 1)

static uint32_t multiply_polynomials(uint32_t a, uint32_t b)
{
    uint32_t product = 0;

    for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? CRC_POLYNOMIAL : 0))
        product ^= a & X_TO_THE_0 ? b : 0;
    return product;
}

/* Returns x^-exponent. The last result is cached, since a stream's packets have one size. */
static uint32_t x_to_the_minus(size_t exponent)
{
    static thread_local size_t last_exponent;
    static thread_local uint32_t result = X_TO_THE_0;
    uint32_t power = X_TO_THE_MINUS_1;

    if (exponent == last_exponent)
        return result;
    last_exponent = exponent;
    for (result = X_TO_THE_0; exponent; exponent >>= 1, power = multiply_polynomials(power, power))
        result = exponent & 1 ? multiply_polynomials(result, power) : result;
    return result;
}

/*
 * A CRC is linear. So if only the four bytes of identification and flags are wrong, the error in
 * the ICRC is the error in those bytes, multiplied by x for each bit from them to the end of the
 * packet. Dividing by that power of x gives the correction.
 */
bool roce_recover_identification(uint8_t *ip, size_t size)
{
    uint32_t error = icrc_error(ip, size);
    struct rte_ipv4_hdr *header = (struct rte_ipv4_hdr *)ip;

    if (likely(!error))
        return true;
    error = multiply_polynomials(
        error, x_to_the_minus(8 * (size - ROCE_ICRC_BYTES - IDENTIFICATION_OFFSET)));
    *(loose_uint32 *)(ip + IDENTIFICATION_OFFSET) ^= htole32(error);
    header->hdr_checksum = 0;
    header->hdr_checksum = rte_ipv4_cksum(header);
    return !(be16toh(header->fragment_offset) & ~DONT_FRAGMENT);
}
