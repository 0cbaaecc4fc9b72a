/* The decoder on seeded noise. */
#include "samples.h"

SUITE(decode_random);

enum {
    FRAMES = 3000,
    PACKETS = 100,
};

Test(decode_random, damaged_frames_each_give_one_object_and_never_a_crash)
{
    write_noisy_pcap("noise.pcap", FRAMES);
    struct outcome outcome = sh("shfi decode noise.pcap | grep -c ^frame: | grep -x %d && "
                                "shfi decode noise.pcap --json | jq -se 'length == %d'",
                                FRAMES, FRAMES);

    assert_succeeds(outcome);
}

Test(decode_random, damaged_packets_in_hex_are_never_a_failure)
{
    for (int i = 0; i < PACKETS; i++) {
        struct sample packet = noisy_packet();

        assert_contains(decode_packet(&packet, ""), "packet: ");
    }
}
