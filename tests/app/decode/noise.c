/* Damaged packets and frames, the same on every run. */
#include "samples.h"

enum {
    SNAP_LENGTH = 400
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

struct sample noisy_packet(void)
{
    struct sample packet = sample_packet(below(4) ? below(PACKET_CAU_RETRANSMIT + 2) : PACKET_IP);

    if (type_has_records(base_header_type(packet.bytes)))
        for (unsigned count = below(4); count; count--)
            add_record(&packet, below(3), "twenty bytes of data", below(20));
    damage(&packet);
    return packet;
}

static struct sample noisy_frame(void)
{
    struct sample frame = sample_frame(below(4) ? LINK_DATA : below(LINK_PONG + 2));

    for (unsigned count = below(4); count; count--) {
        struct sample body = noisy_packet();

        add_parcel(&frame, below(4) ? PARCEL_PACKET : below(PARCEL_DISCONNECT + 2), body.bytes,
                   body.size);
    }
    seal(&frame);
    if (below(3) == 0)
        frame = in_udp(frame, RANDOM_PORT, below(2) ? LINK_UDP_PORT : RANDOM_PORT);
    if (below(2))
        damage(&frame);
    return frame;
}

void write_noisy_pcap(const char *path, size_t count)
{
    struct sample *frames = calloc(count, sizeof *frames);

    cr_assert_not_null(frames);
    for (size_t i = 0; i < count; i++)
        frames[i] = noisy_frame();
    write_pcap(path, DLT_EN10MB, SNAP_LENGTH, frames, count);
    free(frames);
}
