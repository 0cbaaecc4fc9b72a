/* Link frames in UDP/IPv4, and the IP traffic that is not ours. */
#include <netinet/ip.h>

#include "samples.h"

SUITE(decode_udp);

#define SUMMARY JQ("[.type, .crc_ok, .problems[][:9]]")
#define NOT_OURS "[\"not SoftHFI\",null]"

static struct sample hello(void)
{
    struct sample frame = sample_frame(LINK_HELLO);

    seal(&frame);
    return frame;
}

static void assert_summary(struct sample frame, const char *expected)
{
    assert_prints(decode_frame(&frame, SUMMARY), expected);
}

Test(decode_udp, addresses_and_ports_are_shown_with_or_without_tags)
{
    struct sample frame = in_udp(hello(), RANDOM_PORT, LINK_UDP_PORT);

    for (int tags = 0; tags <= 2; tags++, frame = in_vlan(frame))
        assert_prints(decode_frame(&frame, JQ("[.udp[], .type, .bytes_after, .problems]")),
                      "[\"10.0.0.1\",50001,\"10.0.0.2\",18502,\"hello\",null,[]]");
    assert_contains(decode_frame(&frame, ""), "udp: src=10.0.0.1 src_port=50001 dst=10.0.0.2");
}

Test(decode_udp, our_port_at_either_end_claims_even_a_damaged_frame)
{
    struct sample frame = hello();

    frame.bytes[PAYLOAD_AT]++;
    assert_summary(in_udp(frame, LINK_UDP_PORT, RANDOM_PORT), "[\"hello\",false,\"bad CRC-3\"]");
    frame.size--;
    frame = in_udp(frame, RANDOM_PORT, LINK_UDP_PORT);
    frame.size += 8; /* Ethernet's padding must not pass for the missing byte */
    assert_summary(frame, "[\"hello\",null,\"truncated\"]");
}

Test(decode_udp, other_ports_need_our_version_and_a_right_crc)
{
    struct sample frame = hello();

    assert_summary(in_udp(frame, RANDOM_PORT, RANDOM_PORT), "[\"hello\",true]");
    frame.bytes[PAYLOAD_AT]++;
    assert_summary(in_udp(frame, RANDOM_PORT, RANDOM_PORT), NOT_OURS);
    frame = sample_frame(LINK_HELLO);
    set_link_version(frame.bytes + ETHERNET_BYTES, LINK_VERSION + 1);
    seal(&frame);
    assert_summary(in_udp(frame, RANDOM_PORT, RANDOM_PORT), NOT_OURS);
}

Test(decode_udp, a_datagram_of_several_frames_shows_the_first_and_counts_the_rest)
{
    struct sample frame = hello();

    frame.size = ETHERNET_BYTES + 100;
    append(&frame, frame.bytes + ETHERNET_BYTES, 100);
    frame = in_udp(frame, RANDOM_PORT, RANDOM_PORT);
    assert_prints(decode_frame(&frame, JQ("[.type, .bytes_after, .problems]")),
                  "[\"hello\",124,[]]");
}

Test(decode_udp, ip_options_are_skipped)
{
    struct sample frame = in_udp(hello(), RANDOM_PORT, LINK_UDP_PORT);
    uint8_t *ip = frame.bytes + ETHERNET_BYTES;
    uint8_t *options = ip + sizeof(struct iphdr);

    memmove(options + 4, options, frame.bytes + frame.size - options);
    memset(options, IPOPT_NOP, 4);
    frame.size += 4;
    ip[0]++;
    ip[offsetof(struct iphdr, tot_len) + 1] += 4;
    assert_summary(frame, "[\"hello\",true]");
}

Test(decode_udp, other_protocols_later_fragments_and_bad_ip_headers_are_not_ours)
{
    static const struct {
        size_t at;
        uint8_t value;
    } cases[] = {
        {offsetof(struct iphdr, protocol), IPPROTO_TCP},
        {offsetof(struct iphdr, frag_off) + 1, 1},
        {offsetof(struct iphdr, tot_len) + 1, 27},
        {0, 0x65},
        {0, 0x44},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct sample frame = in_udp(hello(), LINK_UDP_PORT, LINK_UDP_PORT);

        frame.bytes[ETHERNET_BYTES + cases[i].at] = cases[i].value;
        assert_summary(frame, NOT_OURS);
    }
}
