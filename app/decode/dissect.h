/* The dissectors, outermost first. Each takes any bytes at all, and reads only those it is given.
 */
#pragma once

#include <pcap/pcap.h>

#include "output.h"

/* A pcap or pcapng file, or "-". Returns false after saying on stderr why it cannot be read. */
bool dissect_capture(const struct output *out, const char *path);

/* How frames of one pcap link type begin; NULL for a type that is not supported. */
const struct framing *framing_for(int link_type);

/* The rest add to the open group. The time in `captured` is in nanoseconds. */
void dissect_frame(const struct output *out, const struct framing *framing,
                   const struct pcap_pkthdr *captured, const uint8_t *bytes);

/* `size` bytes were captured of the `sent` on the wire. Adds nothing unless it returns true. */
bool dissect_ipv4(const struct output *out, const uint8_t *bytes, size_t size, size_t sent);

/* An IP packet that is UDP to RoCEv2's port. */
void dissect_roce(const struct output *out, const uint8_t *ip, size_t size, size_t sent);

/* A management datagram, of MAD_BYTES. */
void dissect_mad(const struct output *out, const uint8_t *mad);

/* What follows our EtherType or a UDP header. Returns the bytes sent after the CRC. */
size_t dissect_link(const struct output *out, const uint8_t *bytes, size_t size, size_t sent);

/* Whether the bytes start with a whole link frame that has our version and a right CRC. */
bool is_link_frame(const uint8_t *bytes, size_t size);

enum extent {
    EXTENT_PADDED,   /* whole lines, as in a FIFO */
    EXTENT_TRIMMED,  /* without its padding, as in a parcel */
    EXTENT_BEGINNING /* the rest is elsewhere, so only headers are shown */
};

void dissect_packet(const struct output *out, const uint8_t *bytes, size_t size,
                    enum extent extent);
