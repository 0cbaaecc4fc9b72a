/* Valid packets, frames and captures for the decoder's tests to start from. */
#pragma once

#include <pcap/pcap.h>

#include "core/wire/wire.h"
#include "support/shell.h"

struct sample {
    uint8_t bytes[2 * PACKET_MAX_BYTES];
    size_t size;
};

enum {
    ETHERNET_BYTES = 14,
    PAYLOAD_AT = ETHERNET_BYTES + WIRE_END_link,
    RANDOM_PORT = 50001, /* as under a launcher */
    SAMPLE_SECONDS = 1700000000,
    SAMPLE_MICROSECONDS = 250,
};

void append(struct sample *sample, const void *bytes, size_t size);

/* A valid packet of that type, one FIFO line long. */
struct sample sample_packet(unsigned type);

/* Adds a record to a packet, and returns its header. */
uint8_t *add_record(struct sample *packet, unsigned kind, const void *data, size_t length);

/* An Ethernet frame with a link header and any fixed payload, to be finished by seal(). */
struct sample sample_frame(unsigned kind);
uint8_t *add_parcel(struct sample *frame, unsigned kind, const void *body, size_t length);

/* Sets the link header's length, and appends the CRC. */
void seal(struct sample *frame);

/* A frame with what follows its Ethernet header moved into UDP/IPv4, from 10.0.0.1 to 10.0.0.2. */
struct sample in_udp(struct sample frame, unsigned src_port, unsigned dst_port);
struct sample in_vlan(struct sample frame);

/* Seeded noise. It damages valid samples, since little else would get past the link header. */
struct sample noisy_packet(void);
void write_noisy_pcap(const char *path, size_t count);

void write_pcap(const char *path, int link_type, size_t snap_length, const struct sample *frames,
                size_t count);
void write_pcapng(const char *path, const struct sample *frames, size_t count);

/* `rest` follows the command, as options or a pipeline. Both assert that it succeeds. */
const char *decode_packet(const struct sample *packet, const char *rest);
const char *decode_frame(const struct sample *frame, const char *rest);

/* A `rest` that picks values out of the JSON, with no newline after them. */
#define JQ(filter) "--json | jq -cj '" filter "'"

#define assert_prints(text, expected)                                                              \
    do {                                                                                           \
        const char *printed = (text);                                                              \
        cr_assert_str_eq(printed, expected, "wanted %s\n   got %s", expected, printed);            \
    } while (0)
