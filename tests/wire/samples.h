/* Sound packets, frames and captures for the decoder's tests to start from. */
#pragma once

#include <pcap/pcap.h>

#include "support/shell.h"
#include "wire/wire.h"

struct sample {
    uint8_t bytes[2 * PACKET_MAX_BYTES];
    size_t size;
};

enum {
    ETHERNET_BYTES = 14,
    SAMPLE_SECONDS = 1700000000,
    SAMPLE_MICROSECONDS = 250,
};

void append(struct sample *sample, const void *bytes, size_t size);

/* One line, with nothing wrong. */
struct sample sample_packet(unsigned type);

/* Adds a record to a packet, and returns its header. */
uint8_t *add_record(struct sample *packet, unsigned kind, const void *data, size_t length);

/* An Ethernet frame with a link header, to be finished by seal(). */
struct sample sample_frame(unsigned kind);
uint8_t *add_parcel(struct sample *frame, unsigned kind, const void *body, size_t length);
void seal(struct sample *frame);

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
