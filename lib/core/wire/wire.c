#include "core/wire/wire.h"

#define WIRE_CASE(constant, value, name)                                                           \
    case constant:                                                                                 \
        return name;
#define WIRE_DEFINE_NAMES(list, rows)                                                              \
    const char *list##_name(unsigned value)                                                        \
    {                                                                                              \
        switch (value) {                                                                           \
            rows(WIRE_CASE) default : return NULL;                                                 \
        }                                                                                          \
    }
WIRE_CODE_LISTS(WIRE_DEFINE_NAMES)

static unsigned rdma_payload_bytes(unsigned type, const void *packet)
{
    switch (type) {
    case PACKET_FULL_WRITE:
        return rdma_source_ea(packet) < RDMA_PAYLOAD_BYTES ? rdma_source_ea(packet)
                                                           : RDMA_PAYLOAD_BYTES;
    case PACKET_SMALL_WRITE:
        return 2 * sizeof(uint64_t);
    case PACKET_HALF_WRITE:
    case PACKET_HALF_COMPLETION:
    case PACKET_SMALL_COMPLETION_FETCH:
        return rdma_msg_len(packet);
    default:
        return 0;
    }
}

unsigned packet_bytes(const struct header *header, const void *packet)
{
    unsigned type = base_header_type(header);
    unsigned most = packet_lines(header) * LINE_BYTES;
    unsigned bytes = most;

    if (type_is_gups(type))
        bytes = gups_elements(type) * WIRE_END_gups;
    else if (type_has_records(type))
        bytes = base_status(header) & STATUS_KILLED
                    ? WIRE_END_base
                    : record_packet_bytes((const uint8_t *)packet + WIRE_END_base);
    else if (type_is_cau(type))
        bytes = WIRE_END_cau + cau_lanes(packet) * sizeof(uint64_t);
    else if (type_is_rdma(type))
        bytes = WIRE_END_rdma + rdma_payload_bytes(type, packet);
    return bytes >= WIRE_END_base && bytes <= most ? bytes : most;
}
