#include "samples.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <sys/param.h>

void append(struct sample *sample, const void *bytes, size_t size)
{
    cr_assert_leq(sample->size + size, sizeof sample->bytes);
    memcpy(sample->bytes + sample->size, bytes, size);
    sample->size += size;
}

struct sample sample_packet(unsigned type)
{
    struct sample packet = {.size = LINE_BYTES};
    unsigned headers = type_is_gups(type) ? gups_elements(type) : 1;

    for (unsigned i = 0; i < headers; i++) {
        set_base_job_id(packet.bytes + i * WIRE_END_gups, 42);
        set_base_header_type(packet.bytes + i * WIRE_END_gups, type);
    }
    if (!type_is_gups(type))
        set_base_pkt_len(packet.bytes, 1);
    if (type_is_rdma(type)) {
        set_rdma_msg_len(packet.bytes, 8);
        set_rdma_rcxt_index(packet.bytes, 1);
    }
    return packet;
}

uint8_t *add_record(struct sample *packet, unsigned kind, const void *data, size_t length)
{
    uint8_t *first = packet->bytes + WIRE_END_base;
    size_t at = MAX(record_packet_bytes(first), WIRE_END_base);
    uint8_t *record = packet->bytes + at;

    set_record_kind(record, kind);
    set_record_length(record, length);
    memcpy(record + WIRE_END_record, data, length);
    set_record_packet_bytes(first, at + WIRE_END_record + record_stride(length));
    return record;
}

struct sample sample_frame(unsigned kind)
{
    struct sample frame = {
        .bytes = {2, 0, 0, 0, 0, 0xB, 2, 0, 0, 0, 0, 0xA, 0x88, 0xB5},
        .size = PAYLOAD_AT,
    };

    set_link_version(frame.bytes + ETHERNET_BYTES, LINK_VERSION);
    set_link_kind(frame.bytes + ETHERNET_BYTES, kind);
    if (kind == LINK_HELLO || kind == LINK_WELCOME)
        frame.size += WIRE_END_handshake;
    if (kind == LINK_PING || kind == LINK_PONG)
        frame.size += WIRE_END_ping;
    return frame;
}

uint8_t *add_parcel(struct sample *frame, unsigned kind, const void *body, size_t length)
{
    uint8_t *parcel = frame->bytes + frame->size;

    set_parcel_kind(parcel, kind);
    set_parcel_length(parcel, length);
    frame->size += WIRE_END_parcel;
    append(frame, body, length);
    return parcel;
}

/* By the definition, so that the decoder's use of ISA-L is checked against something else. */
static uint32_t crc32c(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;

    for (size_t i = 0; i < size * 8; i++)
        crc = crc >> 1 ^ ((crc ^ bytes[i / 8] >> i % 8) & 1 ? 0x82F63B78 : 0);
    return ~crc;
}

void seal(struct sample *frame)
{
    uint8_t *link = frame->bytes + ETHERNET_BYTES;
    size_t covered = frame->size - ETHERNET_BYTES;

    set_link_length(link, covered - WIRE_END_link);
    append(frame, &(uint32_t){htobe32(crc32c(link, covered))}, LINK_CRC_BYTES);
}

struct sample in_udp(struct sample frame, unsigned src_port, unsigned dst_port)
{
    size_t size = frame.size - ETHERNET_BYTES;
    struct udphdr udp = {
        .source = htons(src_port), .dest = htons(dst_port), .len = htons(sizeof udp + size)};
    struct iphdr ip = {
        .version = IPVERSION,
        .ihl = sizeof ip / 4,
        .tot_len = htons(sizeof ip + sizeof udp + size),
        .frag_off = htons(IP_DF),
        .ttl = IPDEFTTL,
        .protocol = IPPROTO_UDP,
        .saddr = htonl(0x0A000001),
        .daddr = htonl(0x0A000002),
    };
    struct sample wrapped = {0};

    append(&wrapped, frame.bytes, 2 * ETHER_ADDR_LEN);
    append(&wrapped, &(uint16_t){htons(ETHERTYPE_IP)}, ETHER_TYPE_LEN);
    append(&wrapped, &ip, sizeof ip);
    append(&wrapped, &udp, sizeof udp);
    append(&wrapped, frame.bytes + ETHERNET_BYTES, size);
    return wrapped;
}

struct sample in_vlan(struct sample frame)
{
    struct sample tagged = {0};

    append(&tagged, frame.bytes, 2 * ETHER_ADDR_LEN);
    append(&tagged, "\x81\x00\x00\x07", 4);
    append(&tagged, frame.bytes + 2 * ETHER_ADDR_LEN, frame.size - 2 * ETHER_ADDR_LEN);
    return tagged;
}

void write_pcap(const char *path, int link_type, size_t snap_length, const struct sample *frames,
                size_t count)
{
    pcap_t *capture = pcap_open_dead(link_type, (int)snap_length);
    pcap_dumper_t *file = pcap_dump_open(capture, path);

    cr_assert_not_null(file);
    for (size_t i = 0; i < count; i++) {
        struct pcap_pkthdr header = {
            .ts = {SAMPLE_SECONDS, SAMPLE_MICROSECONDS},
            .caplen = MIN(frames[i].size, snap_length),
            .len = frames[i].size,
        };

        pcap_dump((u_char *)file, &header, frames[i].bytes);
    }
    pcap_dump_close(file);
    pcap_close(capture);
}

/* Blocks are written big-endian, which makes their 16-bit fields the same on every host. */
static void write_block(FILE *file, uint32_t type, const uint32_t *words, size_t count,
                        const struct sample *frame)
{
    size_t data = frame ? roundup(frame->size, 4) : 0;
    uint32_t ends[] = {htobe32(type), htobe32((count + 3) * 4 + data)};

    fwrite(ends, 4, 2, file);
    for (size_t i = 0; i < count; i++)
        fwrite(&(uint32_t){htobe32(words[i])}, 4, 1, file);
    if (frame)
        fwrite(frame->bytes, 1, data, file);
    fwrite(&ends[1], 4, 1, file);
}

void write_pcapng(const char *path, const struct sample *frames, size_t count)
{
    const uint32_t section[] = {0x1A2B3C4D, 1 << 16, UINT32_MAX, UINT32_MAX};
    const uint32_t interface[] = {DLT_EN10MB << 16, 0};
    uint64_t time = SAMPLE_SECONDS * UINT64_C(1000000) + SAMPLE_MICROSECONDS;
    FILE *file = fopen(path, "wb");

    cr_assert_not_null(file);
    write_block(file, 0x0A0D0D0A, section, 4, NULL);
    write_block(file, 1, interface, 2, NULL);
    for (size_t i = 0; i < count; i++) {
        const uint32_t header[] = {0, time >> 32, time, frames[i].size, frames[i].size};

        write_block(file, 6, header, 5, &frames[i]);
    }
    cr_assert_eq(fclose(file), 0);
}

const char *decode_packet(const struct sample *packet, const char *rest)
{
    char hex[2 * sizeof packet->bytes + 1] = "";

    for (size_t i = 0; i < packet->size; i++)
        snprintf(hex + 2 * i, 3, "%02x", packet->bytes[i]);
    struct outcome outcome = sh("shfi decode --hex %s %s", hex, rest);

    assert_succeeds(outcome);
    return outcome.out;
}

const char *decode_frame(const struct sample *frame, const char *rest)
{
    write_pcap("frame.pcap", DLT_EN10MB, UINT16_MAX, frame, 1);
    struct outcome outcome = sh("shfi decode frame.pcap %s", rest);

    assert_succeeds(outcome);
    return outcome.out;
}
