/*
 * The fields that hold a code, for `shfi decode` and the Wireshark dissector. A row is
 *
 *   C(header, field, list in codes.h, what to call an unnamed value, whether it is a bit mask)
 *
 * The `call` header is the body of a connect request, a reply or a disconnect, which on the wire
 * are named call, answer and hang-up. Its `verdict` is the connection's status.
 */
#pragma once

#define CODED_FIELDS(C)                                                                            \
    C(base, header_type, packet_type, "unknown packet type", false)                                \
    C(base, status, packet_status, "unknown status bits", true)                                    \
    C(base, route_control, route, "unknown route", false)                                          \
    C(rdma, status, rdma_status, "unknown RDMA status bits", true)                                 \
    C(rdma, opcode, opcode, "reserved opcode", false)                                              \
    C(gups, header_type, packet_type, "unknown packet type", false)                                \
    C(gups, opcode, opcode, "reserved opcode", false)                                              \
    C(cau, function, cau_function, "unknown CAU function", false)                                  \
    C(record, kind, record_kind, "unknown record kind", false)                                     \
    C(link, kind, link_kind, "unknown link kind", false)                                           \
    C(link, route_control, route, "unknown route", false)                                          \
    C(parcel, kind, parcel_kind, "unknown parcel kind", false)                                     \
    C(call, verdict, conn_status, "unknown verdict", false)
