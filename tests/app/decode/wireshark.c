/* The generated dissector, in tshark. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "vectors.h"

enum {
    MAX_FRAMES = 256,
    NOISY_FRAMES = 3000,
};

static struct sample frames[MAX_FRAMES];
static size_t frame_count;
static FILE *expected; /* a line for each field that tshark must show, in order */

static void enter(void)
{
    scratch_enter();
    expected = fopen("expected", "w");
    cr_assert_not_null(expected);
}

TestSuite(wireshark, .init = enter, .fini = scratch_leave);

/*
 * Wireshark may be set to refuse scripts to root, so root runs it as nobody, who may not reach the
 * build folder. An empty environment keeps out the user's own plugins and preferences.
 */
static const char *tshark(const char *rest)
{
    if (sh("command -v tshark").status)
        cr_skip_test("tshark is not installed");
    struct outcome outcome =
        sh("cp \"$BUILD/config/wireshark/shfi.lua\" . && chmod -R a+rX . && "
           "%s env -i PATH=\"$PATH\" HOME=\"$SCRATCH\" tshark -n -X lua_script:shfi.lua -r "
           "frames.pcap %s",
           geteuid() ? "" : "setpriv --reuid 65534 --regid 65534 --clear-groups", rest);

    assert_succeeds(outcome);
    cr_assert_null(strstr(outcome.err, "Lua"), "%s", outcome.err);
    return outcome.out;
}

static void capture(struct sample frame)
{
    cr_assert_lt(frame_count, MAX_FRAMES);
    frames[frame_count++] = frame;
}

static void capture_sealed(struct sample frame)
{
    seal(&frame);
    capture(frame);
}

static void write_frames(size_t snap_length)
{
    write_pcap("frames.pcap", DLT_EN10MB, snap_length, frames, frame_count);
}

static struct sample carrying(const struct sample *packet)
{
    struct sample frame = sample_frame(LINK_DATA);

    add_parcel(&frame, PARCEL_PACKET, packet->bytes, packet->size);
    return frame;
}

static void expect_header(const char *header, const uint8_t *at)
{
    for (const struct field *field = fields; field->name; field++) {
        if (strcmp(field->header, header) != 0)
            continue;
        uint64_t value = field->get(at) << (strcmp(field->style, "WORD_ADDRESS") == 0 ? 3 : 0);

        fprintf(expected,
                strcmp(field->style, "NUMBER") == 0 ? "%s.%s %" PRIu64 "\n"
                                                    : "%s.%s 0x%016" PRIx64 "\n",
                header, field->name, value);
    }
}

static void expect_packet(const uint8_t *packet)
{
    unsigned type = base_header_type(packet);

    if (type_is_gups(type))
        for (unsigned i = 0; i < gups_elements(type); i++)
            expect_header("gups", packet + i * WIRE_END_gups);
    else
        expect_header("base", packet);
    if (type_is_rdma(type))
        expect_header("rdma", packet);
    if (type_is_cau(type))
        expect_header("cau", packet);
}

/* Compares every field of the headers that a regular expression names. */
static void assert_fields_as_expected(const char *headers)
{
    char rest[256];

    cr_assert_gt(ftell(expected), 0);
    cr_assert_eq(fclose(expected), 0);
    write_frames(UINT16_MAX);
    snprintf(rest, sizeof rest,
             "-T pdml | sed -nE 's/.* name=\"shfi\\.((%s)\\.\\w+)\".* show=\"(\\w+)\".*/\\1 \\3/p' "
             "| diff expected -",
             headers);
    tshark(rest);
}

static void capture_on_every_carrier(struct sample frame)
{
    seal(&frame);
    capture(frame);
    capture(in_vlan(frame));
    capture(in_udp(frame, RANDOM_PORT, LINK_UDP_PORT));
    capture(in_vlan(in_udp(frame, RANDOM_PORT, RANDOM_PORT)));
}

Test(wireshark,
     tshark_with_our_dissector_decodes_a_capture_of_every_packet_type_with_no_malformed_frame)
{
    const uint8_t zeros[WIRE_END_call] = {0};

    for (unsigned kind = 0; link_kind_name(kind); kind++)
        capture_on_every_carrier(sample_frame(kind));
    for (unsigned kind = PARCEL_CREDIT; parcel_kind_name(kind); kind++) {
        struct sample frame = sample_frame(LINK_DATA);

        add_parcel(&frame, kind, zeros, kind == PARCEL_CREDIT ? WIRE_END_credit : WIRE_END_call);
        capture_on_every_carrier(frame);
    }
    for (unsigned type = 0; type <= PACKET_CAU_RETRANSMIT; type++) {
        if (!packet_type_name(type))
            continue;
        struct sample packet = sample_packet(type);
        size_t first = frame_count;

        if (type_has_records(type))
            add_record(&packet, RECORD_WHOLE, "abc", 3);
        packet.size = packet_bytes(
            &(struct header){{wire_word(packet.bytes, 0), wire_word(packet.bytes, 64)}},
            packet.bytes);
        capture_on_every_carrier(carrying(&packet));
        for (size_t i = first; i < frame_count; i++)
            expect_packet(packet.bytes);
    }
    assert_fields_as_expected("base|rdma|cau|gups");
    assert_prints(tshark("-Y '!shfi.crc || _ws.malformed || _ws.lua.error || _ws.expert'"), "");
}

static void capture_vector(json_t *vector, const struct sample *packet)
{
    capture_sealed(carrying(packet));
    expect_packet(packet->bytes);
}

Test(wireshark, every_vector_has_the_values_that_the_accessors_give)
{
    each_vector(capture_vector);
    assert_fields_as_expected("base|rdma|cau|gups");
}

static void scramble(const char *header, uint8_t *at)
{
    static uint64_t value = 1;

    for (const struct field *field = fields; field->name; field++) {
        bool gives_shape = strcmp(field->name, "kind") == 0 || strcmp(field->name, "length") == 0;

        value = value * UINT64_C(0x9E3779B97F4A7C15) + 1;
        if (strcmp(field->header, header) == 0 && !gives_shape)
            field->set(at, value >> (64 - field->width));
    }
}

Test(wireshark, the_links_headers_have_the_values_that_the_accessors_give)
{
    static const char *const payloads[] = {
        [LINK_HELLO] = "handshake", [LINK_WELCOME] = "handshake", [LINK_DATA] = "parcel",
        [LINK_PING] = "ping",       [LINK_PONG] = "ping",
    };

    for (unsigned kind = 0; kind <= LINK_PONG; kind++) {
        struct sample frame = sample_frame(kind);
        uint8_t credit[WIRE_END_credit] = {0};
        uint8_t call[WIRE_END_call] = {0};
        uint8_t *second = NULL;

        scramble("link", frame.bytes + ETHERNET_BYTES);
        if (kind == LINK_DATA) {
            scramble("credit", credit);
            scramble("call", call);
            add_parcel(&frame, PARCEL_CREDIT, credit, sizeof credit);
            second = add_parcel(&frame, PARCEL_CONNECT, call, sizeof call);
        }
        if (payloads[kind])
            scramble(payloads[kind], frame.bytes + PAYLOAD_AT);
        seal(&frame);
        capture(frame);
        expect_header("link", frame.bytes + ETHERNET_BYTES);
        if (payloads[kind])
            expect_header(payloads[kind], frame.bytes + PAYLOAD_AT);
        if (second) {
            expect_header("credit", credit);
            expect_header("parcel", second);
            expect_header("call", call);
        }
    }
    assert_fields_as_expected("link|handshake|ping|parcel|credit|call");
}

Test(wireshark, records_repeats_lanes_pieces_and_bitmaps_are_shown_and_summarised)
{
    struct sample message = sample_packet(PACKET_SEND_RECEIVE);
    struct sample reduce = sample_packet(PACKET_CAU_REDUCE);
    struct sample ack = sample_frame(LINK_ACK);
    uint8_t *repeated = add_record(&message, RECORD_WHOLE, "ab\0\0\0\0\0\0cd", 10);

    set_record_length(repeated, 2);
    set_record_repeats(repeated, 1);
    add_record(&message, RECORD_FIRST, "\0\0\0\0\0\0\1\0e", 9);
    set_cau_payload_cnt(reduce.bytes, 0x40);
    wire_set(reduce.bytes + WIRE_END_cau, 64, 64, 0xAB);
    struct sample frame = carrying(&message);

    set_link_src_isr(frame.bytes + ETHERNET_BYTES, 3);
    set_link_sequence(frame.bytes + ETHERNET_BYTES, UINT32_MAX);
    add_parcel(&frame, PARCEL_PACKET, reduce.bytes, reduce.size);
    set_parcel_more(add_parcel(&frame, PARCEL_PACKET, message.bytes, 20), 1);
    set_parcel_offset(add_parcel(&frame, PARCEL_PACKET, "x", 1), 20);
    set_parcel_offset(add_parcel(&frame, PARCEL_PACKET, "y", 1), 21);
    capture_sealed(frame);
    set_link_ack(ack.bytes + ETHERNET_BYTES, UINT32_MAX - 1);
    append(&ack, "\x06\x80", 2);
    capture_sealed(ack);
    write_frames(UINT16_MAX);
    assert_prints(tshark("-T fields -E separator='|' -e shfi.data -e shfi.total -e shfi.lane "
                         "-e shfi.continuation -e shfi.arrived -e _ws.expert -e _ws.col.Info"),
                  "6162,6364,65|256|0x00000000000000ab|78,79|||3.0 > 0.0 data seq=4294967295 ack=0 "
                  "[send/receive; CAU reduce; send/receive (first piece); 2 x continuation]\n"
                  "||||4294967295,0,13||0.0 > 0.0 ack ack=4294967294\n");
}

Test(wireshark, other_ports_need_a_right_crc_and_what_follows_it_is_a_trailer)
{
    struct sample frame = sample_frame(LINK_HELLO);

    seal(&frame);
    append(&frame, "\0\0\1", 3);
    capture(in_udp(frame, RANDOM_PORT, RANDOM_PORT));
    frame.bytes[PAYLOAD_AT]++;
    capture(in_udp(frame, RANDOM_PORT, RANDOM_PORT));
    capture(in_udp(frame, LINK_UDP_PORT, RANDOM_PORT));
    write_frames(UINT16_MAX);
    assert_prints(tshark("-Y 'shfi.link.kind == \"hello\"' -T fields -e frame.number -e "
                         "shfi.trailer -e _ws.expert.message"),
                  "1\t000001\t\n3\t000001\tBad CRC-32C\n");
}

Test(wireshark, each_fault_gets_one_expert_note)
{
    struct sample packet = sample_packet(PACKET_HALF_WRITE);
    struct sample pong = sample_frame(LINK_PONG);

    capture_sealed(carrying(&packet));
    capture(sample_frame(LINK_ACK));
    capture_sealed(sample_frame(15));
    pong.size++;
    capture_sealed(pong);
    packet.size = 30;
    capture_sealed(carrying(&packet));
    write_frames(ETHERNET_BYTES + 100);
    assert_prints(tshark("-T fields -e _ws.expert.message"),
                  "Cut by the snap length: 100 of 188 bytes\n"
                  "Truncated: the link has 48 of 52 bytes\n"
                  "unknown link kind 15\n"
                  "Length does not match: 17 bytes where 16 belong\n"
                  "Truncated: the rdma header has 30 of 64 bytes\n");
}

Test(wireshark, damaged_frames_never_cause_a_lua_error)
{
    write_noisy_pcap("frames.pcap", NOISY_FRAMES);
    assert_prints(tshark("-Y _ws.lua.error -T fields -e frame.number -e _ws.expert.message"), "");
    cr_assert_gt(strtol(tshark("-Y shfi.truncated | wc -l"), NULL, 10), NOISY_FRAMES / 10);
}
