/* Each thing that can be wrong with a packet is reported, and reported alone. */
#include "samples.h"

SUITE(decode_problems);

static void assert_problem(const struct sample *packet, const char *expected)
{
    const char *problems = decode_packet(packet, JQ(".problems | length, \" \", .[]"));

    cr_assert_eq(strncmp(problems, "1 ", 2), 0, "wanted only '%s', got %s", expected, problems);
    assert_contains(problems, expected);
}

/* Sets one field of a valid packet to a bad value, which must be the only problem reported. */
static void assert_field_problem(unsigned type, void (*set)(void *, uint64_t), uint64_t value,
                                 const char *expected)
{
    struct sample packet = sample_packet(type);

    set(packet.bytes, value);
    assert_problem(&packet, expected);
}

Test(decode_problems, a_truncated_packet_keeps_the_fields_that_are_whole)
{
    struct sample packet = sample_packet(PACKET_HALF_WRITE);

    packet.size = 30;
    assert_problem(&packet, "truncated: the packet has 30 of 128 bytes");
    assert_prints(decode_packet(&packet, JQ(".rdma | keys")), "[\"source_ea\"]");
    packet.size = 4;
    assert_problem(&packet, "truncated");
    assert_prints(decode_packet(&packet, JQ("[.type, .base]")), "[\"unknown\",{\"job_id\":42}]");
    packet = sample_packet(PACKET_GUPS_3);
    packet.size = 64;
    assert_problem(&packet, "64 of 96 bytes");
}

Test(decode_problems, the_length_must_match_pkt_len)
{
    struct sample packet = sample_packet(PACKET_SEND_RECEIVE);

    packet.size++;
    assert_problem(&packet, "length does not match");
    assert_field_problem(PACKET_IP, set_base_pkt_len, 0, "128 of 2048 bytes");
}

Test(decode_problems, unknown_codes_are_reported)
{
    assert_field_problem(PACKET_IP, set_base_header_type, 127, "unknown packet type 127");
    assert_field_problem(PACKET_SMALL_WRITE, set_rdma_opcode, 4, "reserved opcode 4");
    assert_field_problem(PACKET_GUPS_1, set_gups_opcode, 4, "reserved opcode 4");
    assert_field_problem(PACKET_CAU_REDUCE, set_cau_function, 4, "unknown CAU function 4");
    assert_field_problem(PACKET_HALF_COMPLETION, set_rdma_status, 7, "status bits 0x02");
}

Test(decode_problems, job_id_zero_is_reported_in_text_too)
{
    struct sample packet = sample_packet(PACKET_GUPS_2);

    assert_field_problem(PACKET_IP, set_base_job_id, 0, "job id 0");
    set_gups_job_id(packet.bytes + WIRE_END_gups, 0);
    assert_problem(&packet, "gups[1]: job id 0");
    assert_contains(decode_packet(&packet, ""), "problem: job id 0");
}

Test(decode_problems, reserved_bits_are_reported_in_every_header)
{
    static const struct {
        unsigned type, bit;
        const char *problem;
    } cases[] = {
        {PACKET_IP, 40, "base header: 0x0000000000800000 at byte 0"},
        {PACKET_FULL_READ, 447, "rdma header: 0x0000000000000001 at byte 48"},
        {PACKET_CAU_ACK, 255, "cau header: 0x0000000000000001 at byte 24"},
        {PACKET_GUPS_1, 39, "gups header: 0x0000000001000000 at byte 0"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct sample packet = sample_packet(cases[i].type);

        wire_set(packet.bytes, cases[i].bit, 1, 1);
        assert_problem(&packet, cases[i].problem);
    }
}

Test(decode_problems, the_fifos_fields_are_not_reserved_bits)
{
    struct sample packets[] = {sample_packet(PACKET_IP), sample_packet(PACKET_GUPS_4)};

    for (int i = 0; i < 2; i++) {
        set_fifo_burst_lines(packets[i].bytes, 255);
        set_fifo_valid(packets[i].bytes, 1);
        assert_prints(decode_packet(&packets[i], JQ("[.fifo[], .problems]")), "[255,1,[]]");
    }
}

Test(decode_problems, gups_elements_must_agree_and_cannot_compare)
{
    struct sample packet = sample_packet(PACKET_GUPS_2);

    set_gups_header_type(packet.bytes + WIRE_END_gups, PACKET_GUPS_1);
    assert_problem(&packet, "disagree on type");
    assert_field_problem(PACKET_GUPS_1, set_gups_opcode, OPCODE_SWAP_IF_EQUAL, "cannot compare");
    assert_field_problem(PACKET_GUPS_1, set_gups_opcode, OPCODE_SWAP_IF_UNEQUAL, "cannot compare");
}

Test(decode_problems, floats_are_neither_bitwise_nor_unsigned)
{
    struct sample packet = sample_packet(PACKET_CAU_REDUCE);

    set_cau_op_attr_float(packet.bytes, 1);
    set_cau_function(packet.bytes, CAU_XOR);
    assert_problem(&packet, "'xor' does not apply to floats");
    set_cau_function(packet.bytes, CAU_SUM);
    set_cau_op_attr_unsigned(packet.bytes, 1);
    assert_problem(&packet, "both float and unsigned");
}

Test(decode_problems, each_kind_of_rdma_keeps_to_its_limits)
{
    assert_field_problem(PACKET_FULL_WRITE, set_rdma_rcxt_index, 0, "rcxt_index is 0");
    assert_field_problem(PACKET_HALF_READ, set_rdma_msg_len, 2049, "half RDMA of 2049 bytes");
    assert_field_problem(PACKET_SMALL_WRITE, set_rdma_msg_len, 0, "small RDMA of 0 bytes");
    assert_field_problem(PACKET_SMALL_WRITE, set_rdma_msg_len, 3, "small RDMA of 3 bytes");
    assert_field_problem(PACKET_SMALL_WRITE, set_rdma_msg_len, 16, "small RDMA of 16 bytes");
}

Test(decode_problems, rdma_at_its_limits_is_valid)
{
    struct sample half = sample_packet(PACKET_HALF_READ);
    struct sample small = sample_packet(PACKET_SMALL_WRITE);

    set_rdma_msg_len(half.bytes, 2048);
    assert_prints(decode_packet(&half, JQ(".problems")), "[]");
    set_rdma_msg_len(small.bytes, 16);
    set_rdma_opcode(small.bytes, OPCODE_SWAP_IF_EQUAL);
    assert_prints(decode_packet(&small, JQ(".problems")), "[]");
}

Test(decode_problems, bad_records_are_reported)
{
    static const struct {
        void (*set)(void *, uint64_t);
        unsigned record, value;
        const char *problem;
    } cases[] = {
        {set_record_kind, 1, RECORD_REFERENCE, "a reference has 16 bytes"},
        {set_record_kind, 1, RECORD_FIRST, "cannot hold the total"},
        {set_record_kind, 0, RECORD_FIRST, "gives a total of 1"},
        {set_record_length, 1, 9, "ends at byte 72, but packet_bytes is 64"},
        {set_record_repeats, 1, 2, "ends at byte 80, but packet_bytes is 64"},
        {set_record_packet_bytes, 1, 59, "not the first record"},
        {set_record_packet_bytes, 0, 8, "packet_bytes is 8"},
        {set_record_packet_bytes, 0, 136, "pkt_len allows 128"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct sample packet = sample_packet(PACKET_SEND_RECEIVE);
        uint8_t *records[2];

        records[0] = add_record(&packet, RECORD_WHOLE, "\0\0\0\0\0\0\0\1some data", 17);
        records[1] = add_record(&packet, RECORD_WHOLE, "abc", 3);
        cases[i].set(records[cases[i].record], cases[i].value);
        assert_problem(&packet, cases[i].problem);
    }
}
