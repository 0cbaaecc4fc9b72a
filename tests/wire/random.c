/* Seeded noise. It starts from sound frames, or little would get past the link header. */
#include "samples.h"

SUITE(decode_random);

enum {
    FRAMES = 3000,
    PACKETS = 100,
};

static unsigned below(unsigned limit)
{
    static unsigned short state[3] = {7, 7, 5};

    return nrand48(state) % limit;
}

static void damage(struct sample *sample)
{
    for (unsigned count = below(2) ? below(4) : below(sample->size); count; count--)
        sample->bytes[below(sample->size)] = below(256);
    if (below(4) == 0)
        sample->size = 1 + below(sample->size);
}

static struct sample random_packet(void)
{
    struct sample packet = sample_packet(below(4) ? below(PACKET_CAU_RETRANSMIT + 2) : PACKET_IP);

    if (type_has_records(base_header_type(packet.bytes)))
        for (unsigned count = below(4); count; count--)
            add_record(&packet, below(3), "twenty bytes of data", below(20));
    damage(&packet);
    return packet;
}

Test(decode_random, damaged_frames_each_give_one_object_and_never_a_crash)
{
    static struct sample frames[FRAMES];

    for (int i = 0; i < FRAMES; i++) {
        frames[i] = sample_frame(below(8) ? LINK_DATA : below(6));
        for (unsigned count = below(4); count; count--) {
            struct sample body = random_packet();

            add_parcel(&frames[i], below(4) ? PARCEL_PACKET : below(6), body.bytes, body.size);
        }
        seal(&frames[i]);
        if (below(2))
            damage(&frames[i]);
    }
    write_pcap("noise.pcap", DLT_EN10MB, 400, frames, FRAMES);
    struct outcome outcome = sh("shfi decode noise.pcap | grep -c ^frame: | grep -x %d && "
                                "shfi decode noise.pcap --json | jq -se 'length == %d'",
                                FRAMES, FRAMES);

    assert_succeeds(outcome);
}

Test(decode_random, damaged_packets_in_hex_are_never_a_failure)
{
    for (int i = 0; i < PACKETS; i++) {
        struct sample packet = random_packet();

        assert_contains(decode_packet(&packet, ""), "packet: ");
    }
}
