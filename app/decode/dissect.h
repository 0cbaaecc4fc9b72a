/* The dissectors, outermost first. Each accepts any input, and never reads past its end. */
#pragma once

#include <pcap/pcap.h>

#include "output.h"

/* Dissects a pcap or pcapng file, or "-". If it cannot, it says why on stderr and returns false. */
bool dissect_capture(const struct output *out, const char *path);

/* Returns the link-layer header's layout for a pcap link type, or NULL if it is not supported. */
const struct framing *framing_for(int link_type);

/*
 * Dissects one captured frame, whose time in `captured` is in nanoseconds. This call and those
 * below add their fields to the output's open group.
 */
void dissect_frame(const struct output *out, const struct framing *framing,
                   const struct pcap_pkthdr *captured, const uint8_t *bytes);

/*
 * Dissects an IPv4 packet, of which `size` bytes were captured out of `sent`. If it holds neither a
 * link frame nor RoCEv2, this adds nothing and returns false.
 */
bool dissect_ipv4(const struct output *out, const uint8_t *bytes, size_t size, size_t sent);

/* Dissects an IP packet that is UDP to RoCEv2's port. */
void dissect_roce(const struct output *out, const uint8_t *ip, size_t size, size_t sent);

/* Dissects a management datagram, which has MAD_BYTES. */
void dissect_mad(const struct output *out, const uint8_t *mad);

/*
 * Dissects a link frame: what follows SoftHFI's EtherType or a UDP header. Returns how many bytes
 * were sent after its CRC.
 */
size_t dissect_link(const struct output *out, const uint8_t *bytes, size_t size, size_t sent);

/* Whether the bytes start with a whole link frame that has our version and a right CRC. */
bool is_link_frame(const uint8_t *bytes, size_t size);

/* How much of an HFI packet dissect_packet() is given. */
enum extent {
    EXTENT_PADDED,   /* whole lines, as in a FIFO */
    EXTENT_TRIMMED,  /* without its padding, as in a parcel */
    EXTENT_BEGINNING /* the rest is elsewhere, so only headers are shown */
};

/* Dissects one HFI packet. */
void dissect_packet(const struct output *out, const uint8_t *bytes, size_t size,
                    enum extent extent);
