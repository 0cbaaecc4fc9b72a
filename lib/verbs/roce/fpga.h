/*
 * The boxes of mlx5's commands for its FPGA's queue pairs. Fields are big-endian, and their offsets
 * and widths are in bits.
 */
#pragma once

#include "core/wire/bits.h"

/* F(name, first bit, bits). The context begins at bit 0x80 of a box. */
#define FPGA_FIELDS(F)                                                                             \
    F(opcode, 0x00, 16)                                                                            \
    F(status, 0x00, 8)                                                                             \
    F(clear, 0x40, 1)                                                                              \
    F(qpn, 0x48, 24)                                                                               \
    F(selects_state, 0x7F, 1)                                                                      \
    F(state, 0x80, 4)                                                                              \
    F(qp_type, 0x9F, 1)                                                                            \
    F(service, 0xA4, 4)                                                                            \
    F(traffic_class, 0xB8, 8)                                                                      \
    F(ether_type, 0xC0, 16)                                                                        \
    F(vid, 0xD4, 12)                                                                               \
    F(next_rcv_psn, 0x108, 24)                                                                     \
    F(next_send_psn, 0x128, 24)                                                                    \
    F(pkey, 0x150, 16)                                                                             \
    F(remote_qpn, 0x168, 24)                                                                       \
    F(rnr_retry, 0x195, 3)                                                                         \
    F(retry_count, 0x19D, 3)

enum {
    FPGA_HEAD_BYTES = 16,
    FPGA_BOX_BYTES = FPGA_HEAD_BYTES + 96,
    FPGA_REMOTE_IP_OFFSET = FPGA_HEAD_BYTES + 0x180 / 8,
    FPGA_OWN_IP_OFFSET = FPGA_HEAD_BYTES + 0x280 / 8,
    /* 64-bit counters after the head: acks and sends received, acks and sends sent, and drops. */
    FPGA_COUNTERS = 5,
    FPGA_MOST_MESSAGE = 4096,
};

enum fpga_state {
    FPGA_INIT,
    FPGA_ACTIVE,
    FPGA_ERROR,
};

#define FPGA_FIELD(name, first, bits) BIT_FIELD(fpga_##name, first, bits)
FPGA_FIELDS(FPGA_FIELD)
