/* shfi decode --hex: what it accepts, and what it shows of valid packets. */
#include "samples.h"

SUITE(decode_hex);

static void assert_refused(const char *arguments, const char *cause)
{
    struct outcome outcome = sh("shfi decode %s", arguments);

    cr_assert_neq(outcome.status, 0);
    cr_assert_str_empty(outcome.out);
    assert_contains(outcome.err, cause);
}

Test(decode_hex, hex_is_accepted_as_people_paste_it)
{
    assert_prints(sh("shfi decode --hex ' 0xAB:cd\n0X01, 0xef\t2345\r\n' " JQ(".hex")).out,
                  "abcd01ef2345");
}

Test(decode_hex, unreadable_hex_is_an_error_that_names_the_position)
{
    assert_refused("--hex '00 1g'", "'g' at position 5");
    assert_refused("--hex $'00\\xc3'", "0xc3 at position 3");
    assert_refused("--hex 00112", "odd number of digits: the one at position 5");
    assert_refused("--hex '1 2'", "position 1");
    assert_refused("--hex ''", "no bytes");
}

Test(decode_hex, exactly_one_input_is_needed)
{
    assert_refused("", "give a FILE");
    assert_refused("--hex 00 11", "quote hex");
}

Test(decode_hex, the_example_in_the_help_is_a_valid_packet)
{
    assert_prints(
        sh("eval \"$(shfi decode --help | grep -A1 \"decode --hex '\")\" " JQ("[.type, .problems]"))
            .out,
        "[\"GUPS, 1 element\",[]]");
}

Test(decode_hex, output_that_cannot_be_written_is_a_failure)
{
    assert_refused("--hex 00 >/dev/full", "cannot write");
}

Test(decode_hex, every_type_is_named_and_has_a_valid_packet)
{
    for (unsigned type = 0; type <= PACKET_CAU_RETRANSMIT; type++) {
        if (!packet_type_name(type))
            continue;
        struct sample packet = sample_packet(type);
        const char *text = decode_packet(&packet, "");

        assert_contains(text, packet_type_name(type));
        cr_assert_null(strstr(text, "problem"), "%s", text);
    }
}

Test(decode_hex, text_names_opcodes_routes_and_each_status_bit)
{
    struct sample packet = sample_packet(PACKET_SMALL_WRITE);

    set_base_status(packet.bytes, STATUS_KILLED | STATUS_TRANSLATION_FAULT);
    set_base_route_control(packet.bytes, ROUTE_DIRECT_STRIPED);
    set_rdma_status(packet.bytes, RDMA_KILLED);
    set_rdma_opcode(packet.bytes, OPCODE_XOR);
    const char *text = decode_packet(&packet, "");

    assert_contains(text, "status=18 (packet killed, translation fault)");
    assert_contains(text, "route_control=2 (direct, striped)");
    assert_contains(text, "status=4 (packet killed)");
    assert_contains(text, "opcode=3 (xor)");
}

Test(decode_hex, the_immediate_header_is_shown_only_when_it_looks_like_one)
{
    struct sample packet = sample_packet(PACKET_SEND_RECEIVE);

    set_base_job_id(packet.bytes, 0x003A0105);
    assert_prints(decode_packet(&packet, JQ(".immediate")), "null");
    set_base_send_origin(packet.bytes, 1);
    assert_prints(decode_packet(&packet, JQ(".immediate")), "{\"cop_type\":58,\"src_win\":261}");
    set_base_job_id(packet.bytes, 0x003A0305);
    assert_prints(decode_packet(&packet, JQ(".immediate")), "null");
}

Test(decode_hex, lanes_are_those_that_payload_cnt_marks)
{
    struct sample packet = sample_packet(PACKET_CAU_REDUCE);

    set_cau_function(packet.bytes, CAU_MAX);
    set_cau_payload_cnt(packet.bytes, 0xA0);
    packet.bytes[WIRE_END_cau + 7] = 1;
    packet.bytes[WIRE_END_cau + 16] = 2;
    assert_prints(decode_packet(&packet, JQ("[.lanes[][]]")),
                  "[0,\"0x0000000000000001\",2,\"0x0200000000000000\"]");
    const char *text = decode_packet(&packet, "");

    assert_contains(text, "function=3 (max)");
    assert_contains(text, "lane: index=2 value=0x0200000000000000");
}

Test(decode_hex, records_are_found_after_each_others_padding)
{
    struct sample packet = sample_packet(PACKET_IP);

    add_record(&packet, RECORD_WHOLE, "abc", 3);
    add_record(&packet, RECORD_WHOLE, "", 0);
    add_record(&packet, RECORD_FIRST, "\0\0\0\0\0\0\1\0z", 9);
    assert_prints(decode_packet(&packet, JQ("[(.records[] | [.data, .total]), .problems]")),
                  "[[\"616263\",null],[null,null],[\"7a\",256],[]]");
}

Test(decode_hex, each_repeat_of_a_record_is_shown)
{
    struct sample packet = sample_packet(PACKET_SEND_RECEIVE);
    uint8_t *record = add_record(&packet, RECORD_WHOLE, "ab......cd......ef", 18);

    set_record_length(record, 2);
    set_record_repeats(record, 2);
    assert_prints(decode_packet(&packet, JQ("[(.records[] | .data, .repeated), .problems]")),
                  "[\"6162\",[\"6364\",\"6566\"],[]]");
}
