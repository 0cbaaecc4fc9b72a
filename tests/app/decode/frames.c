/* The link's frames, and the parcels in them. */
#include "samples.h"

SUITE(decode_frames);

static void assert_sealed_problem(struct sample frame, const char *expected)
{
    seal(&frame);
    assert_prints(decode_frame(&frame, JQ(".problems[]")), expected);
}

Test(decode_frames, the_crc_covers_the_link_but_not_ethernet_padding)
{
    struct sample frame = sample_frame(LINK_HELLO);

    seal(&frame);
    append(&frame, "\xff\xff", 2);
    assert_prints(decode_frame(&frame, JQ("[.type, .crc_ok, .problems]")), "[\"hello\",true,[]]");
    set_link_echo(frame.bytes + ETHERNET_BYTES, 1);
    assert_prints(decode_frame(&frame, JQ("[.crc_ok, .link.echo, .problems[][:11]]")),
                  "[false,1,\"bad CRC-32C\"]");
}

Test(decode_frames, hellos_and_welcomes_show_their_handshake_and_route)
{
    for (unsigned kind = LINK_HELLO; kind <= LINK_WELCOME; kind++) {
        struct sample frame = sample_frame(kind);

        set_link_route_control(frame.bytes + ETHERNET_BYTES, ROUTE_INDIRECT);
        set_handshake_proof_right(frame.bytes + PAYLOAD_AT, 0xAB);
        seal(&frame);
        assert_prints(decode_frame(&frame, JQ("[.handshake.proof_right, .problems]")),
                      "[\"0x00000000000000ab\",[]]");
        assert_contains(decode_frame(&frame, ""), "route_control=1 (indirect)");
    }
}

Test(decode_frames, a_ping_may_go_on_with_zeros_and_nothing_else)
{
    struct sample frame = sample_frame(LINK_PING);

    set_ping_way(frame.bytes + PAYLOAD_AT, 3);
    assert_sealed_problem(frame, "");
    frame.size += 1000;
    struct sample full = frame;

    seal(&full);
    assert_prints(decode_frame(&full, JQ("[.ping.way, .zeros, .problems]")), "[3,1000,[]]");
    frame.bytes[frame.size - 1] = 1;
    assert_sealed_problem(frame, "a ping goes on with zeros, but byte 1015 of its payload is 0x01");
}

Test(decode_frames, fixed_payloads_of_the_wrong_size_are_reported)
{
    struct sample hello = sample_frame(LINK_HELLO);
    struct sample ping = sample_frame(LINK_PING);
    struct sample pong = sample_frame(LINK_PONG);

    assert_sealed_problem(pong, "");
    hello.size = PAYLOAD_AT;
    ping.size--;
    pong.size++;
    assert_sealed_problem(hello, "length does not match: a hello frame holds 24 bytes, not 0");
    assert_sealed_problem(ping, "length does not match: a ping frame holds 16 bytes, not 15");
    assert_sealed_problem(pong, "length does not match: a pong frame holds 16 bytes, not 17");
}

Test(decode_frames, an_acks_bitmap_counts_from_ack_and_wraps)
{
    struct sample frame = sample_frame(LINK_ACK);

    set_link_ack(frame.bytes + ETHERNET_BYTES, UINT32_MAX - 1);
    append(&frame, "\x06\x80", 2);
    seal(&frame);
    assert_prints(decode_frame(&frame, JQ(".arrived")), "[4294967295,0,13]");
    assert_contains(decode_frame(&frame, ""), "arrived=4294967295,0,13");
}

Test(decode_frames, parcels_of_every_kind_follow_each_other_unpadded)
{
    struct sample frame = sample_frame(LINK_DATA);
    struct sample packet = sample_packet(PACKET_SEND_RECEIVE);
    uint8_t credit[WIRE_END_credit] = {0};
    uint8_t call[WIRE_END_call] = {0};

    add_record(&packet, RECORD_WHOLE, "abc", 3);
    set_credit_position(credit, 77);
    set_call_verdict(call, CONN_BUSY);
    add_parcel(&frame, PARCEL_PACKET, packet.bytes, 32);
    add_parcel(&frame, PARCEL_CREDIT, credit, sizeof credit);
    for (unsigned kind = PARCEL_CONNECT; kind <= PARCEL_DISCONNECT; kind++)
        add_parcel(&frame, kind, call, sizeof call);
    seal(&frame);
    assert_prints(decode_frame(&frame, JQ("[.problems, (.parcels[] | .packet.records[0].data // "
                                          ".credit.position // .call.verdict)]")),
                  "[[],\"616263\",77,2,2,2]");
    assert_contains(decode_frame(&frame, ""), "verdict=2 (is busy)");
}

Test(decode_frames, a_split_packet_shows_its_headers_and_then_continuations)
{
    struct sample frame = sample_frame(LINK_DATA);
    struct sample packet = sample_packet(PACKET_HALF_WRITE);

    set_parcel_more(add_parcel(&frame, PARCEL_PACKET, packet.bytes, 40), 1);
    set_parcel_offset(add_parcel(&frame, PARCEL_PACKET, "xy", 2), 40);
    seal(&frame);
    assert_prints(decode_frame(&frame, JQ("[.problems, (.parcels[] | .packet.rdma.msg_len, "
                                          ".continuation)]")),
                  "[[],8,null,null,\"7879\"]");
}

Test(decode_frames, a_packet_may_lose_its_padding_but_not_its_contents)
{
    struct sample frame = sample_frame(LINK_DATA);
    struct sample packet = sample_packet(PACKET_CAU_REDUCE);

    set_cau_payload_cnt(packet.bytes, 0xC0);
    add_parcel(&frame, PARCEL_PACKET, packet.bytes, 64);
    add_parcel(&frame, PARCEL_PACKET, packet.bytes, 56);
    assert_sealed_problem(frame, "parcels[1]: truncated: the packet has 56 of 64 bytes");
}

Test(decode_frames, bad_link_headers_are_reported)
{
    struct sample frame = sample_frame(LINK_GOODBYE);

    append(&frame, "x", 1);
    assert_sealed_problem(frame, "a goodbye frame has no payload, but its length is 1");
    assert_sealed_problem(sample_frame(15), "unknown link kind 15");
    frame = sample_frame(LINK_GOODBYE);
    assert_prints(decode_frame(&frame, JQ(".problems[]")),
                  "truncated: the link has 48 of 52 bytes");
    set_link_version(frame.bytes + ETHERNET_BYTES, 9);
    assert_sealed_problem(frame, "unknown link version 9: decoded as version 1");
    frame.size = 5;
    assert_contains(decode_frame(&frame, ""), "5 bytes of a 14-byte header");
}

Test(decode_frames, bad_parcels_are_reported)
{
    struct sample frame = sample_frame(LINK_DATA);
    uint8_t *parcel = add_parcel(&frame, PARCEL_CREDIT, "four", 4);

    assert_sealed_problem(
        frame, "parcels[0]: length does not match: a credit parcel holds 8 bytes, not 4");
    set_parcel_kind(parcel, 9);
    assert_sealed_problem(frame, "parcels[0]: unknown parcel kind 9");
    set_parcel_kind(parcel, PARCEL_PACKET);
    set_parcel_offset(parcel, 2045);
    assert_sealed_problem(frame,
                          "parcels[0]: the piece ends at byte 2049, but a packet has at most 2048");
    set_parcel_offset(parcel, 8);
    set_parcel_length(parcel, 5);
    assert_sealed_problem(frame, "parcels[0]: truncated: the parcel has 12 of 13 bytes");
    set_parcel_length(parcel, 1);
    assert_sealed_problem(frame, "parcels[1]: truncated: the parcel has 3 of 8 bytes");
}
