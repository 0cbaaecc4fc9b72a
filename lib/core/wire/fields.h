/*
 * The field table: every header on the wire and in a FIFO, and the only place that knows a layout.
 * wire.h makes accessors from it. `shfi decode` and the Wireshark dissector show users the names of
 * the headers and fields, so those names cannot change.
 *
 * A row is F(header, name, first bit, width, style), where the style says how decoders print the
 * value. Bits are counted from the most significant bit of the first byte, as on big-endian POWER,
 * and no field crosses an aligned 64-bit word. HFI headers count from the start of their packet;
 * the others from their own start.
 *
 * A few names on the wire differ from the words that the code uses:
 *
 *   call     a connect request; also the body that all three control parcels share
 *   answer   the reply to a connect request
 *   hang-up  a disconnect
 *   mirror   the id of a proxy channel: a hub's channel to a local window, on which the hub
 *            stands for a window on another host
 *   verdict  the status of a reply, or the reason for a disconnect: an enum conn_status
 *   way      the index of a path to another hub
 */
#pragma once

/* The HFI's own headers. */

#define WIRE_BASE_FIELDS(F)                                                                        \
    F(base, job_id, 0, 32, NUMBER)                                                                 \
    F(base, header_type, 32, 7, NUMBER)                                                            \
    F(base, send_origin, 39, 1, NUMBER)                                                            \
    F(base, dst_isr, 41, 14, NUMBER)                                                               \
    F(base, dst_win, 55, 9, NUMBER)                                                                \
    F(base, src_isr, 65, 14, NUMBER)                                                               \
    F(base, src_win, 79, 9, NUMBER)                                                                \
    F(base, src_cau, 88, 1, NUMBER)                                                                \
    F(base, dst_cau, 89, 1, NUMBER)                                                                \
    F(base, pkt_len, 92, 4, NUMBER)                                                                \
    F(base, trc_enable, 104, 1, NUMBER)                                                            \
    F(base, ctr_incr, 105, 1, NUMBER)                                                              \
    F(base, sii, 106, 1, NUMBER)                                                                   \
    F(base, dii, 107, 1, NUMBER)                                                                   \
    F(base, pkt_valid, 111, 1, NUMBER)                                                             \
    F(base, status, 112, 5, NUMBER)                                                                \
    F(base, route_control, 117, 2, NUMBER)                                                         \
    F(base, ind_node, 119, 9, NUMBER)

/* What software gives the adapter in place of the job id, for an immediate send. */
#define WIRE_IMMEDIATE_FIELDS(F)                                                                   \
    F(immediate, cop_type, 8, 8, NUMBER)                                                           \
    F(immediate, src_win, 23, 9, NUMBER)

#define WIRE_RDMA_FIELDS(F)                                                                        \
    F(rdma, source_ea, 128, 64, HEX)                                                               \
    F(rdma, dest_ea, 192, 64, HEX)                                                                 \
    F(rdma, pkt_len, 256, 4, NUMBER)                                                               \
    F(rdma, msg_len, 263, 25, NUMBER)                                                              \
    F(rdma, rcxt_offset, 293, 20, NUMBER)                                                          \
    F(rdma, breakup, 314, 6, NUMBER)                                                               \
    F(rdma, epoch, 320, 32, NUMBER)                                                                \
    F(rdma, seq_num, 352, 14, NUMBER)                                                              \
    F(rdma, pkt_cnt, 366, 18, NUMBER)                                                              \
    F(rdma, rcxt_index, 387, 5, NUMBER)                                                            \
    F(rdma, read_indicator, 392, 1, NUMBER)                                                        \
    F(rdma, src_completion, 393, 1, NUMBER)                                                        \
    F(rdma, src_completion_notify, 394, 1, NUMBER)                                                 \
    F(rdma, dst_completion_notify, 395, 1, NUMBER)                                                 \
    F(rdma, status, 396, 5, NUMBER)                                                                \
    F(rdma, fetch, 404, 1, NUMBER)                                                                 \
    F(rdma, opcode, 405, 3, NUMBER)                                                                \
    F(rdma, cookie, 448, 64, HEX)

/* One element. A GUPS packet is one to four of them, with no base header. */
#define WIRE_GUPS_FIELDS(F)                                                                        \
    F(gups, job_id, 0, 32, NUMBER)                                                                 \
    F(gups, header_type, 32, 7, NUMBER)                                                            \
    F(gups, dst_isr, 41, 14, NUMBER)                                                               \
    F(gups, dst_win, 55, 9, NUMBER)                                                                \
    F(gups, ctr_incr, 79, 1, NUMBER)                                                               \
    F(gups, isr_route_hdr, 80, 16, NUMBER)                                                         \
    F(gups, dest_ea, 128, 61, WORD_ADDRESS)                                                        \
    F(gups, opcode, 189, 3, NUMBER)                                                                \
    F(gups, payload, 192, 64, HEX)

#define WIRE_CAU_FIELDS(F)                                                                         \
    F(cau, group_id, 128, 27, NUMBER)                                                              \
    F(cau, dst_sub_id, 155, 9, NUMBER)                                                             \
    F(cau, src_sub_id, 164, 9, NUMBER)                                                             \
    F(cau, op_attr_unsigned, 176, 1, NUMBER)                                                       \
    F(cau, op_attr_64bit, 177, 1, NUMBER)                                                          \
    F(cau, op_attr_float, 178, 1, NUMBER)                                                          \
    F(cau, function, 179, 5, NUMBER)                                                               \
    F(cau, payload_cnt, 184, 8, NUMBER)                                                            \
    F(cau, seq_num, 192, 32, NUMBER)                                                               \
    F(cau, entry, 230, 1, NUMBER)                                                                  \
    F(cau, cookie_left, 256, 64, HEX)                                                              \
    F(cau, cookie_right, 320, 64, HEX)

/* SoftHFI's additions. docs/protocol.md explains each. */

/* Bits that the base header and a GUPS element both leave to the FIFO. */
#define WIRE_FIFO_FIELDS(F)                                                                        \
    F(fifo, burst_lines, 96, 8, NUMBER)                                                            \
    F(fifo, valid, 111, 1, NUMBER)

/* Before each message, frame or piece of one in a send/receive or IP packet. */
#define WIRE_RECORD_FIELDS(F)                                                                      \
    F(record, tag, 0, 32, NUMBER)                                                                  \
    F(record, packet_bytes, 32, 12, NUMBER)                                                        \
    F(record, length, 44, 11, NUMBER)                                                              \
    F(record, kind, 55, 2, NUMBER)                                                                 \
    F(record, repeats, 57, 7, NUMBER)

/* In place of a frame's bytes, one for each segment, in an IP packet with descriptors. */
#define WIRE_DESCRIPTOR_FIELDS(F)                                                                  \
    F(descriptor, area, 0, 8, NUMBER)                                                              \
    F(descriptor, offset, 8, 40, HEX)                                                              \
    F(descriptor, length, 48, 16, NUMBER)

/* After a frame's Ethernet or UDP header. `length` bytes and then a CRC-32C follow. */
#define WIRE_LINK_FIELDS(F)                                                                        \
    F(link, version, 0, 8, NUMBER)                                                                 \
    F(link, kind, 8, 4, NUMBER)                                                                    \
    F(link, gaps, 12, 1, NUMBER)                                                                   \
    F(link, prompt, 13, 1, NUMBER)                                                                 \
    F(link, route_control, 14, 2, NUMBER)                                                          \
    F(link, length, 16, 16, NUMBER)                                                                \
    F(link, forwarded, 32, 1, NUMBER)                                                              \
    F(link, via_isr, 41, 14, NUMBER)                                                               \
    F(link, via_hub, 55, 9, NUMBER)                                                                \
    F(link, dst_isr, 73, 14, NUMBER)                                                               \
    F(link, dst_hub, 87, 9, NUMBER)                                                                \
    F(link, src_isr, 105, 14, NUMBER)                                                              \
    F(link, src_hub, 119, 9, NUMBER)                                                               \
    F(link, session, 128, 64, HEX)                                                                 \
    F(link, ticket, 192, 64, HEX)                                                                  \
    F(link, sequence, 256, 32, NUMBER)                                                             \
    F(link, ack, 288, 32, NUMBER)                                                                  \
    F(link, stamp, 320, 32, NUMBER)                                                                \
    F(link, echo, 352, 32, NUMBER)

/* The payload of a hello or a welcome. */
#define WIRE_HANDSHAKE_FIELDS(F)                                                                   \
    F(handshake, nonce, 0, 64, HEX)                                                                \
    F(handshake, proof_left, 64, 64, HEX)                                                          \
    F(handshake, proof_right, 128, 64, HEX)

/*
 * The payload of a ping, which may be padded with zeros to the MTU, and of its pong. `way` is the
 * path that is being tested, and `full` says that the ping was padded.
 */
#define WIRE_PING_FIELDS(F)                                                                        \
    F(ping, sent_at, 0, 64, HEX)                                                                   \
    F(ping, way, 64, 8, NUMBER)                                                                    \
    F(ping, full, 72, 1, NUMBER)

/*
 * Before each item in a data frame. `length` bytes follow, with no padding. `mirror` is the id of
 * the proxy channel in the hub that receives the parcel. A packet that is split has its position in
 * `offset`, and `more` set in all its pieces but the last.
 */
#define WIRE_PARCEL_FIELDS(F)                                                                      \
    F(parcel, mirror, 0, 16, NUMBER)                                                               \
    F(parcel, fifo, 16, 16, NUMBER)                                                                \
    F(parcel, kind, 32, 4, NUMBER)                                                                 \
    F(parcel, offset, 36, 12, NUMBER)                                                              \
    F(parcel, more, 48, 1, NUMBER)                                                                 \
    F(parcel, length, 52, 12, NUMBER)

/* The body of a credit parcel: how far the consumer of one FIFO has read. */
#define WIRE_CREDIT_FIELDS(F) F(credit, position, 0, 32, NUMBER)

/*
 * The body of a control parcel: a connect request (call), its reply (answer) or a disconnect
 * (hang-up). Most of it is a struct connect_request, with `from` as the window on the sender's
 * host. Here `mirror` is the id of the sender's own proxy channel, to which the other hub addresses
 * its later parcels. `verdict` is an enum conn_status.
 */
#define WIRE_CALL_FIELDS(F)                                                                        \
    F(call, from, 0, 64, HEX)                                                                      \
    F(call, to, 64, 64, HEX)                                                                       \
    F(call, job_id, 128, 32, NUMBER)                                                               \
    F(call, mirror, 160, 16, NUMBER)                                                               \
    F(call, verdict, 176, 8, NUMBER)                                                               \
    F(call, log2_messages, 192, 8, NUMBER)                                                         \
    F(call, log2_requests, 200, 8, NUMBER)                                                         \
    F(call, log2_replies, 208, 8, NUMBER)                                                          \
    F(call, has_lanes, 216, 1, NUMBER)

/*
 * All the headers. A row is H(header, its rows, bytes from the origin of its offsets to its end).
 */
#define WIRE_HEADERS(H)                                                                            \
    H(base, WIRE_BASE_FIELDS, 16)                                                                  \
    H(immediate, WIRE_IMMEDIATE_FIELDS, 4)                                                         \
    H(rdma, WIRE_RDMA_FIELDS, 64)                                                                  \
    H(gups, WIRE_GUPS_FIELDS, 32)                                                                  \
    H(cau, WIRE_CAU_FIELDS, 48)                                                                    \
    H(fifo, WIRE_FIFO_FIELDS, 16)                                                                  \
    H(record, WIRE_RECORD_FIELDS, 8)                                                               \
    H(descriptor, WIRE_DESCRIPTOR_FIELDS, 8)                                                       \
    H(link, WIRE_LINK_FIELDS, 48)                                                                  \
    H(handshake, WIRE_HANDSHAKE_FIELDS, 24)                                                        \
    H(ping, WIRE_PING_FIELDS, 16)                                                                  \
    H(parcel, WIRE_PARCEL_FIELDS, 8)                                                               \
    H(credit, WIRE_CREDIT_FIELDS, 8)                                                               \
    H(call, WIRE_CALL_FIELDS, 32)
