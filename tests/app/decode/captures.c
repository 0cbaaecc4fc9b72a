/* Capture files: formats, link types, and the ways in which they are cut short. */
#include "samples.h"

SUITE(decode_captures);

/* The same frame, with `header` in place of its Ethernet header. */
static struct sample reframed(const char *header, size_t size)
{
    struct sample hello = sample_frame(LINK_HELLO);
    struct sample frame = {0};

    seal(&hello);
    append(&frame, header, size);
    append(&frame, hello.bytes + ETHERNET_BYTES, hello.size - ETHERNET_BYTES);
    return frame;
}
#define REFRAMED(header) reframed(header, sizeof(header) - 1)

static void write_both_formats(void)
{
    struct sample frames[] = {sample_frame(LINK_HELLO), sample_frame(LINK_ACK)};

    seal(&frames[0]);
    seal(&frames[1]);
    write_pcap("two.pcap", DLT_EN10MB, UINT16_MAX, frames, 2);
    write_pcapng("two.pcapng", frames, 2);
}

static void assert_unreadable(const char *name, const char *cause, const char *frames)
{
    struct outcome outcome = sh("shfi decode %s " JQ(".frame"), name);

    cr_assert_eq(outcome.status, 1);
    assert_prints(outcome.out, frames);
    assert_contains(outcome.err, name);
    assert_contains(outcome.err, cause);
}

Test(decode_captures, pcap_pcapng_and_standard_input_give_the_same_line_for_each_frame)
{
    write_both_formats();
    assert_prints(sh("shfi decode two.pcap --json | tee expected | sed -n 2p | "
                     "jq -cj '[.frame, .time, .length, .dst, .src, .ethertype, .type]'")
                      .out,
                  "[2,\"1700000000.000250000\",66,\"02:00:00:00:00:0b\",\"02:00:00:00:00:0a\","
                  "34997,\"ack\"]");
    struct outcome outcome = sh("shfi decode two.pcapng --json | diff - expected && "
                                "cat two.pcapng | shfi decode - --json | diff - expected");

    assert_succeeds(outcome);
}

Test(decode_captures, a_file_cut_short_prints_its_whole_frames_and_then_fails)
{
    write_both_formats();
    cr_assert_eq(sh("truncate -s -10 two.pcap two.pcapng").status, 0);
    assert_unreadable("two.pcap", "frame 2: truncated", "1");
    assert_unreadable("two.pcapng", "frame 2: truncated", "1");
}

Test(decode_captures, an_unreadable_file_is_named_with_the_cause)
{
    write_pcap("raw.pcap", DLT_RAW, UINT16_MAX, NULL, 0);
    cr_assert_eq(sh("echo some words > words; touch empty").status, 0);
    assert_unreadable("absent", "No such file", "");
    assert_unreadable("words", "pcap or pcapng", "");
    assert_unreadable("empty", "pcap or pcapng", "");
    assert_unreadable("raw.pcap", "link type is Raw IP", "");
}

Test(decode_captures, our_frames_are_found_behind_vlan_tags)
{
    struct sample frame = REFRAMED("dstmacsrcmac\x88\xa8\x00\x07\x81\x00\x61\x00\x88\xb5");

    assert_prints(decode_frame(&frame, JQ("[(.vlans[] | .priority, .id), .crc_ok]")),
                  "[0,7,3,256,true]");
}

Test(decode_captures, our_frames_are_found_in_linux_cooked_captures)
{
    struct sample sll = REFRAMED("\0\0\0\1\0\6ABCDEF\0\0\x88\xb5");
    struct sample sll2 = REFRAMED("\x88\xb5\0\0\0\0\0\2\0\1\0\6ABCDEF\0\0");

    write_pcap("1.pcap", DLT_LINUX_SLL, UINT16_MAX, &sll, 1);
    write_pcap("2.pcap", DLT_LINUX_SLL2, UINT16_MAX, &sll2, 1);
    for (int i = 1; i <= 2; i++)
        assert_prints(sh("shfi decode %d.pcap " JQ("[.src, .dst, .crc_ok]"), i).out,
                      "[\"41:42:43:44:45:46\",null,true]");
}

Test(decode_captures, a_frame_cut_by_the_snap_length_says_so_and_nothing_else)
{
    struct sample frame = sample_frame(LINK_DATA);
    struct sample packet = sample_packet(PACKET_HALF_WRITE);

    add_parcel(&frame, PARCEL_PACKET, packet.bytes, packet.size);
    seal(&frame);
    write_pcap("snapped.pcap", DLT_EN10MB, 88, &frame, 1);
    assert_prints(sh("shfi decode snapped.pcap " JQ("[.snapped_to, .crc_ok, .problems[][:22], "
                                                    ".parcels[0].packet.base.job_id]"))
                      .out,
                  "[88,null,\"cut by the snap length\",42]");
}

Test(decode_captures, other_peoples_frames_are_no_problem)
{
    struct sample frame = REFRAMED("dstmacsrcmac\x08\x00");

    assert_prints(decode_frame(&frame, JQ("[.type, .link, .problems]")),
                  "[\"not SoftHFI\",null,[]]");
}
