/*
 * The values that the fields in fields.h take. A row is C(constant, value, name as shown to users).
 * wire.h makes an enum of each list, and `shfi decode` and the Wireshark dissector print the names.
 */
#pragma once

/* The base header's header_type. */
#define WIRE_PACKET_TYPES(C)                                                                       \
    C(PACKET_SEND_RECEIVE, 0x00, "send/receive")                                                   \
    C(PACKET_IP, 0x08, "IP with payload")                                                          \
    C(PACKET_IP_MULTICAST, 0x09, "IP multicast with payload")                                      \
    C(PACKET_IP_DESCRIPTORS, 0x0C, "IP with descriptors")                                          \
    C(PACKET_IP_MULTICAST_DESCRIPTORS, 0x0D, "IP multicast with descriptors")                      \
    C(PACKET_FULL_WRITE, 0x10, "full RDMA write")                                                  \
    C(PACKET_FULL_READ, 0x11, "full RDMA read")                                                    \
    C(PACKET_FULL_COMPLETION, 0x12, "full RDMA completion")                                        \
    C(PACKET_PREFENCE, 0x13, "full RDMA prefence")                                                 \
    C(PACKET_FENCE, 0x14, "full RDMA fence")                                                       \
    C(PACKET_FULL_WRITE_ALIAS, 0x15, "full RDMA write alias")                                      \
    C(PACKET_HALF_WRITE, 0x18, "half RDMA write")                                                  \
    C(PACKET_HALF_READ, 0x19, "half RDMA read")                                                    \
    C(PACKET_HALF_COMPLETION, 0x1A, "half RDMA completion")                                        \
    C(PACKET_HALF_READ_ALIAS, 0x1D, "half RDMA read alias")                                        \
    C(PACKET_SMALL_WRITE, 0x20, "small RDMA write")                                                \
    C(PACKET_SMALL_COMPLETION, 0x22, "small RDMA completion")                                      \
    C(PACKET_SMALL_COMPLETION_FETCH, 0x23, "small RDMA completion with fetch")                     \
    C(PACKET_GUPS_1, 0x28, "GUPS, 1 element")                                                      \
    C(PACKET_GUPS_2, 0x29, "GUPS, 2 elements")                                                     \
    C(PACKET_GUPS_3, 0x2A, "GUPS, 3 elements")                                                     \
    C(PACKET_GUPS_4, 0x2B, "GUPS, 4 elements")                                                     \
    C(PACKET_CAU_REDUCE, 0x30, "CAU reduce")                                                       \
    C(PACKET_CAU_MULTICAST, 0x31, "CAU multicast")                                                 \
    C(PACKET_CAU_ACK, 0x32, "CAU acknowledgement")                                                 \
    C(PACKET_CAU_RETRANSMIT, 0x33, "CAU retransmit request")

/* The operation of an RDMA atomic or a GUPS update. */
#define WIRE_OPCODES(C)                                                                            \
    C(OPCODE_ADD, 0, "add")                                                                        \
    C(OPCODE_AND, 1, "and")                                                                        \
    C(OPCODE_OR, 2, "or")                                                                          \
    C(OPCODE_XOR, 3, "xor")                                                                        \
    C(OPCODE_SWAP_IF_UNEQUAL, 5, "compare and swap if unequal")                                    \
    C(OPCODE_SWAP_IF_EQUAL, 6, "compare and swap if equal")                                        \
    C(OPCODE_SWAP, 7, "swap")

/* How a CAU reduction combines its operands. */
#define WIRE_CAU_FUNCTIONS(C)                                                                      \
    C(CAU_NOP, 0x00, "no-op")                                                                      \
    C(CAU_SUM, 0x01, "sum")                                                                        \
    C(CAU_MIN, 0x02, "min")                                                                        \
    C(CAU_MAX, 0x03, "max")                                                                        \
    C(CAU_AND, 0x11, "and")                                                                        \
    C(CAU_XOR, 0x16, "xor")                                                                        \
    C(CAU_OR, 0x17, "or")

/* The base header's status. Each is a bit, and several may be set. */
#define WIRE_STATUSES(C)                                                                           \
    C(STATUS_GOOD, 0x00, "good")                                                                   \
    C(STATUS_DESCRIPTOR_FAILURE, 0x01, "descriptor failure")                                       \
    C(STATUS_KILLED, 0x02, "packet killed")                                                        \
    C(STATUS_UNEXPECTED_LAST_FLIT, 0x04, "unexpected last flit")                                   \
    C(STATUS_POWERBUS_MASTER, 0x08, "PowerBus master")                                             \
    C(STATUS_TRANSLATION_FAULT, 0x10, "translation fault")

/*
 * The RDMA header's status. These are bits too. "Killed" has another value than in the list above,
 * as it does in IBM's definition.
 */
#define WIRE_RDMA_STATUSES(C)                                                                      \
    C(RDMA_GOOD, 0x00, "good")                                                                     \
    C(RDMA_MIGRATION_CONFLICT, 0x01, "migration conflict")                                         \
    C(RDMA_KILLED, 0x04, "packet killed")                                                          \
    C(RDMA_POWERBUS_MASTER, 0x08, "PowerBus master")                                               \
    C(RDMA_TRANSLATION_FAULT, 0x10, "translation fault")

/*
 * The route_control field. An indirect route passes through a third host's hub, the via hub. A
 * striped route spreads its frames over all the ports that work.
 */
#define WIRE_ROUTES(C)                                                                             \
    C(ROUTE_DIRECT, 0, "direct")                                                                   \
    C(ROUTE_INDIRECT, 1, "indirect")                                                               \
    C(ROUTE_DIRECT_STRIPED, 2, "direct, striped")                                                  \
    C(ROUTE_INDIRECT_STRIPED, 3, "indirect, by the hub's choice")

/* What a record in a packet holds: see core/fifo/record.h. */
#define WIRE_RECORD_KINDS(C)                                                                       \
    C(RECORD_WHOLE, 0, "whole")                                                                    \
    C(RECORD_FIRST, 1, "first piece")                                                              \
    C(RECORD_NEXT, 2, "next piece")                                                                \
    C(RECORD_REFERENCE, 3, "reference")

/*
 * The kinds of frame between two hubs. Hello and welcome set up a session, and goodbye ends it.
 * Ping and pong test a path. A data frame carries parcels, and is resent until it is acknowledged.
 */
#define WIRE_LINK_KINDS(C)                                                                         \
    C(LINK_HELLO, 0, "hello")                                                                      \
    C(LINK_WELCOME, 1, "welcome")                                                                  \
    C(LINK_DATA, 2, "data")                                                                        \
    C(LINK_ACK, 3, "ack")                                                                          \
    C(LINK_GOODBYE, 4, "goodbye")                                                                  \
    C(LINK_PING, 5, "ping")                                                                        \
    C(LINK_PONG, 6, "pong")

/*
 * The kinds of item in a data frame. A packet parcel carries a packet, or a piece of one, and a
 * credit returns space in a FIFO. The other three open and close a channel between windows on two
 * hosts, and have names of their own on the wire and in `shfi decode`:
 *
 *   call     a connect request
 *   answer   the reply to a connect request, which accepts or refuses it
 *   hang-up  a disconnect; it follows the window's last packet, and the other hub sends one back
 */
#define WIRE_PARCEL_KINDS(C)                                                                       \
    C(PARCEL_PACKET, 0, "packet")                                                                  \
    C(PARCEL_CREDIT, 1, "credit")                                                                  \
    C(PARCEL_CONNECT, 2, "call")                                                                   \
    C(PARCEL_CONNECT_REPLY, 3, "answer")                                                           \
    C(PARCEL_DISCONNECT, 4, "hang-up")

/*
 * Why a connect request was refused, or why a channel ended. On the wire this is the field named
 * "verdict". Each name completes a sentence that starts "window 1:2 ...".
 *
 * CONN_REFERRED is the reply to a discovery request (JOB_ID_DISCOVERY) that found a port.
 */
#define WIRE_CONN_STATUSES(C)                                                                      \
    C(CONN_OK, 0, "accepted")                                                                      \
    C(CONN_ABSENT, 1, "is not open")                                                               \
    C(CONN_BUSY, 2, "is busy")                                                                     \
    C(CONN_WRONG_JOB, 3, "belongs to another job")                                                 \
    C(CONN_STALE, 4, "has closed, and its number was reused")                                      \
    C(CONN_MISMATCH, 5, "speaks another version of the protocol")                                  \
    C(CONN_NO_ROUTE, 6, "is on a host that the fabric file does not list")                         \
    C(CONN_UNREACHABLE, 7, "is on a host whose hub is down, cut off or has another key")           \
    C(CONN_NO_ROOM, 8, "could not be reached for lack of memory or descriptors")                   \
    C(CONN_CLOSED, 9, "has closed")                                                                \
    C(CONN_DIED, 10, "ended without closing")                                                      \
    C(CONN_FAULTY, 11, "broke the protocol")                                                       \
    C(CONN_FORBIDDEN, 12, "does not admit this user")                                              \
    C(CONN_SMALL_MTU, 13, "gets only short frames: lower the fabric's MTU to the path's")          \
    C(CONN_REFERRED, 14, "is the next port of the switch on its host")                             \
    C(CONN_CONGESTED, 15,                                                                          \
      "could not be reached, as too many of this user's descriptors are in flight: raise ulimit "  \
      "-n")                                                                                        \
    C(CONN_SILENT, 16, "did not answer within SHFI_TIMEOUT: is its process stopped?")              \
    C(CONN_NO_HUB, 17, "is on another host, and this host's hub is down")

/* All the lists above. A row is L(the name of the enum, its rows). */
#define WIRE_CODE_LISTS(L)                                                                         \
    L(packet_type, WIRE_PACKET_TYPES)                                                              \
    L(opcode, WIRE_OPCODES)                                                                        \
    L(cau_function, WIRE_CAU_FUNCTIONS)                                                            \
    L(packet_status, WIRE_STATUSES)                                                                \
    L(rdma_status, WIRE_RDMA_STATUSES)                                                             \
    L(route, WIRE_ROUTES)                                                                          \
    L(record_kind, WIRE_RECORD_KINDS)                                                              \
    L(link_kind, WIRE_LINK_KINDS)                                                                  \
    L(parcel_kind, WIRE_PARCEL_KINDS)                                                              \
    L(conn_status, WIRE_CONN_STATUSES)
