/* The ICRC check and damaged packets: first by itself, and then in a running program. */
#include "verbs/roce/icrc.h"

#include <arpa/inet.h>
#include <rte_ip.h>

#include "core/base/machine.h"
#include "core/wire/roce.h"
#include "pairs.h"

enum {
    NIC_PORT = 0xC123,
    PAYLOAD_BYTES = 1024,
    SEND_MIDDLE = ROCE_SEND_FIRST + 1,
    UNDAMAGED = -1,
    /* Bit 3 of payload byte 161. Flipping it is just like a change to the identification. */
    DISGUISED_BIT = 8 * (ROCE_OUTER_BYTES + ROCE_BTH_BYTES + 161) + 3,
};

static struct icrc_checker checker;
static uint64_t now;

/* Sends a packet with that bit flipped, and checks it as it would come out of a socket. */
static bool passes(uint16_t port, uint16_t identification, unsigned segment, int bit)
{
    const uint32_t from = inet_addr("10.0.0.1"), to = inet_addr("10.0.0.2");
    alignas(uint64_t) uint8_t ip[ROCE_MOST_BYTES] = {0};
    const size_t size =
        roce_end(ip,
                 roce_begin(ip, &(struct roce_packet){from, to, .opcode = SEND_MIDDLE,
                                                      .length = PAYLOAD_BYTES}),
                 PAYLOAD_BYTES);

    roce_write_outer(ip, from, to, port, 0, size);
    roce_set_segment_index(ip, segment);
    ((struct rte_ipv4_hdr *)ip)->packet_id = htons(identification);
    roce_seal(ip, size);
    if (bit != UNDAMAGED)
        ip[bit / 8] ^= 1 << bit % 8;
    roce_write_outer(ip, from, to, port, 0, size);
    return icrc_check(&checker, ip, size, now);
}

/*
 * Flips each bit in turn, after the part of the BTH that switches may change, and counts the
 * packets that still pass.
 */
static unsigned damaged_that_pass(uint16_t port, uint16_t identification, unsigned segment)
{
    unsigned count = 0;

    for (int bit = 8 * (ROCE_OUTER_BYTES + 5);
         bit < 8 * (ROCE_OUTER_BYTES + ROCE_BTH_BYTES + PAYLOAD_BYTES + ROCE_ICRC_BYTES); bit++)
        count += passes(port, identification, segment, bit);
    return count;
}

Test(icrc, no_flipped_bit_passes_between_our_own_ends_in_any_gso_segment)
{
    for (unsigned segment = 0; segment < 32; segment++) {
        cr_assert_eq(damaged_that_pass(ROCE_UDP_PORT, segment, segment), 0);
        cr_assert(passes(ROCE_UDP_PORT, segment, segment, UNDAMAGED));
    }
    for (int i = 0; i < 1000; i++)
        cr_assert_not(passes(ROCE_UDP_PORT, 0, 0, DISGUISED_BIT), "the same damage, time %d", i);
}

Test(icrc, a_fixed_identification_is_learned_and_after_a_minute_forgotten)
{
    for (int i = 0; i < 4; i++)
        cr_assert(passes(NIC_PORT, 7, 0, UNDAMAGED));
    cr_assert_eq(damaged_that_pass(NIC_PORT, 7, 0), 0);
    cr_assert(passes(NIC_PORT, 7, 0, UNDAMAGED));
    cr_assert_not(passes(NIC_PORT, 9000, 0, UNDAMAGED));
    now += 60 * SECOND;
    cr_assert(passes(NIC_PORT, 9000, 0, UNDAMAGED));
}

Test(icrc, a_sender_whose_identification_skips_and_repeats_loses_nothing)
{
    for (unsigned i = 1; i < 70000; i++)
        cr_assert(passes(NIC_PORT, i < 9 ? i : i / 9 * (i / 9), 0, UNDAMAGED), "packet %u", i);
}

Test(icrc, a_nic_that_happens_to_send_from_our_port_loses_only_its_first_two_packets)
{
    for (unsigned i = 0; i < 1000; i++)
        cr_assert_eq(passes(ROCE_UDP_PORT, 0x9D40 + 12 * i, 0, UNDAMAGED), i >= 2, "packet %u", i);
}

SUITE(icrc_live);

/* The packets have no UDP checksum, like a NIC's, so only the ICRC can show the damage. */
Test(icrc_live, damage_that_looks_like_another_identification_does_not_reach_memory)
{
    static const char *const senders[] = {"4791 0", "49152 0", "49152 4660"};

    for (size_t i = 0; i < RTE_DIM(senders); i++)
        assert_lines(against_scapy(text("--damage %s", senders[i])), "no damage reached", 1);
}
