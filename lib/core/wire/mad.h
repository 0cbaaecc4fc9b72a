/*
 * The layouts of InfiniBand's management datagrams (MADs), for connection management (CM) and
 * Device Management (DM).
 */
#pragma once

#include "core/wire/bits.h"

enum {
    MAD_BYTES = 256,
    MAD_QPN = 1,
    MAD_BASE_VERSION = 1,

    CLASS_DM = 0x06,
    DM_VERSION = 1,
    CLASS_CM = 0x07,
    CM_VERSION = 2,

    METHOD_GET = 0x01,
    METHOD_SET = 0x02,
    METHOD_SEND = 0x03,
    METHOD_TRAP = 0x05,
    METHOD_TRAP_REPRESS = 0x07,
    METHOD_RESPONSE_BIT = 0x80,
    METHOD_GET_RESPONSE = METHOD_RESPONSE_BIT | METHOD_GET,

    STATUS_BAD_VERSION = 0x0004,
    STATUS_BAD_METHOD = 0x0008,
    STATUS_BAD_ATTRIBUTE = 0x000C, /* unknown, or not supported with that method */
    STATUS_BAD_VALUE = 0x001C,
    STATUS_EMPTY_SLOT = 0x0100,
    STATUS_NO_SERVICES = 0x0200,
    STATUS_FAILURE = 0x8000,
};

#define MAD_QKEY UINT32_C(0x80010000)

enum mad_attribute {
    ATTRIBUTE_CLASS_PORT_INFO = 0x01,
    ATTRIBUTE_NOTICE = 0x02,

    CM_REQ = 0x10,
    CM_MRA,
    CM_REJ,
    CM_REP,
    CM_RTU,
    CM_DREQ,
    CM_DREP,
    CM_SIDR_REQ,
    CM_SIDR_REP,

    DM_UNIT_INFO = 0x10,
    DM_PROFILE,
    DM_SERVICE_ENTRIES,
    DM_DIAGNOSTIC_TIMEOUT = 0x20,
    DM_PREPARE_TO_TEST,
    DM_TEST_ONCE,
    DM_TEST_LOOP,
    DM_DIAG_CODE,
};

enum {
    REJECT_NO_RESOURCES = 3,
    REJECT_TIMEOUT = 4,
    REJECT_BAD_ID = 6,
    REJECT_BAD_SERVICE = 8,
    REJECT_BAD_TRANSPORT = 9,
    REJECT_BAD_GID = 12,
    REJECT_BAD_MTU = 26,
    REJECT_BY_CONSUMER = 28,

    SIDR_NO_SERVICE = 1,
    SIDR_REJECTED = 2,

    /* Which message a REJ or an MRA is about. */
    ABOUT_REQ = 0,
    ABOUT_REP = 1,
    ABOUT_OTHER = 2,

    CM_DATA = 24,
    IP_CM_BYTES = 36, /* the IP CM header, at the start of a request's private data */
    DM_DATA = 64,
    DM_SLOTS = 255,
    DM_MOST_SERVICES = 255,
    DM_SERVICES_PER_MAD = 4,
    DM_SERVICE_BYTES = 48,
    SLOT_PRESENT = 1,
};

/*
 * N(part, name, byte, bit, bits) is a number, and B(part, name, byte, bytes) a string. They count
 * from the start of the datagram, except in the parts `ip_cm` and `service`.
 */
#define MAD_FIELDS(N, B)                                                                           \
    N(mad, base_version, 0, 0, 8)                                                                  \
    N(mad, class, 1, 0, 8)                                                                         \
    N(mad, class_version, 2, 0, 8)                                                                 \
    N(mad, method, 3, 0, 8)                                                                        \
    N(mad, status, 4, 0, 16)                                                                       \
    N(mad, transaction, 8, 0, 64)                                                                  \
    N(mad, attribute, 16, 0, 16)                                                                   \
    N(mad, modifier, 20, 0, 32)                                                                    \
    N(cm, local_id, CM_DATA, 0, 32)                                                                \
    N(cm, remote_id, CM_DATA + 4, 0, 32)                                                           \
    N(req, service, CM_DATA + 8, 0, 64)                                                            \
    N(req, guid, CM_DATA + 16, 0, 64)                                                              \
    N(req, qpn, CM_DATA + 32, 0, 24)                                                               \
    N(req, responder_resources, CM_DATA + 35, 0, 8)                                                \
    N(req, initiator_depth, CM_DATA + 39, 0, 8)                                                    \
    N(req, remote_cm_timeout, CM_DATA + 43, 0, 5)                                                  \
    N(req, transport, CM_DATA + 43, 5, 2)                                                          \
    N(req, flow_control, CM_DATA + 43, 7, 1)                                                       \
    N(req, psn, CM_DATA + 44, 0, 24)                                                               \
    N(req, local_cm_timeout, CM_DATA + 47, 0, 5)                                                   \
    N(req, retry_count, CM_DATA + 47, 5, 3)                                                        \
    N(req, pkey, CM_DATA + 48, 0, 16)                                                              \
    N(req, mtu, CM_DATA + 50, 0, 4)                                                                \
    N(req, rnr_retry_count, CM_DATA + 50, 5, 3)                                                    \
    N(req, cm_retries, CM_DATA + 51, 0, 4)                                                         \
    N(req, srq, CM_DATA + 51, 4, 1)                                                                \
    N(req, lids, CM_DATA + 52, 0, 32)                                                              \
    B(req, local_gid, CM_DATA + 56, 16)                                                            \
    B(req, remote_gid, CM_DATA + 72, 16)                                                           \
    N(req, traffic_class, CM_DATA + 92, 0, 8)                                                      \
    N(req, hop_limit, CM_DATA + 93, 0, 8)                                                          \
    N(req, ack_timeout, CM_DATA + 95, 0, 5)                                                        \
    B(req, private_data, CM_DATA + 140, 92)                                                        \
    N(mra, about, CM_DATA + 8, 0, 2)                                                               \
    N(mra, service_timeout, CM_DATA + 9, 0, 5)                                                     \
    N(rej, about, CM_DATA + 8, 0, 2)                                                               \
    N(rej, reason, CM_DATA + 10, 0, 16)                                                            \
    B(rej, private_data, CM_DATA + 84, 148)                                                        \
    N(rep, qpn, CM_DATA + 12, 0, 24)                                                               \
    N(rep, psn, CM_DATA + 20, 0, 24)                                                               \
    N(rep, responder_resources, CM_DATA + 24, 0, 8)                                                \
    N(rep, initiator_depth, CM_DATA + 25, 0, 8)                                                    \
    N(rep, flow_control, CM_DATA + 26, 7, 1)                                                       \
    N(rep, rnr_retry_count, CM_DATA + 27, 0, 3)                                                    \
    N(rep, srq, CM_DATA + 27, 3, 1)                                                                \
    N(rep, guid, CM_DATA + 28, 0, 64)                                                              \
    B(rep, private_data, CM_DATA + 36, 196)                                                        \
    N(dreq, remote_qpn, CM_DATA + 8, 0, 24)                                                        \
    N(sidr_req, id, CM_DATA, 0, 32)                                                                \
    N(sidr_req, pkey, CM_DATA + 4, 0, 16)                                                          \
    N(sidr_req, service, CM_DATA + 8, 0, 64)                                                       \
    B(sidr_req, private_data, CM_DATA + 16, 216)                                                   \
    N(sidr_rep, id, CM_DATA, 0, 32)                                                                \
    N(sidr_rep, status, CM_DATA + 4, 0, 8)                                                         \
    N(sidr_rep, qpn, CM_DATA + 8, 0, 24)                                                           \
    N(sidr_rep, service, CM_DATA + 12, 0, 64)                                                      \
    N(sidr_rep, qkey, CM_DATA + 20, 0, 32)                                                         \
    B(sidr_rep, private_data, CM_DATA + 96, 136)                                                   \
    N(ip_cm, ip_version, 1, 0, 4)                                                                  \
    N(ip_cm, source_port, 2, 0, 16)                                                                \
    N(ip_cm, source, 16, 0, 32)                                                                    \
    N(ip_cm, destination, 32, 0, 32)                                                               \
    N(port_info, base_version, DM_DATA, 0, 8)                                                      \
    N(port_info, class_version, DM_DATA + 1, 0, 8)                                                 \
    N(port_info, capabilities, DM_DATA + 2, 0, 16)                                                 \
    N(port_info, response_time, DM_DATA + 7, 3, 5)                                                 \
    B(port_info, trap_gid, DM_DATA + 40, 16)                                                       \
    N(port_info, trap_qpn, DM_DATA + 65, 0, 24)                                                    \
    N(port_info, trap_qkey, DM_DATA + 68, 0, 32)                                                   \
    N(notice, type, DM_DATA, 1, 7)                                                                 \
    N(notice, count, DM_DATA + 8, 1, 15)                                                           \
    N(notice, cause, DM_DATA + 10, 0, 16)                                                          \
    N(notice, slot, DM_DATA + 12, 0, 16)                                                           \
    N(notice, code, DM_DATA + 14, 0, 16)                                                           \
    N(unit, change_id, DM_DATA, 0, 16)                                                             \
    N(unit, slots, DM_DATA + 2, 0, 8)                                                              \
    B(unit, controllers, DM_DATA + 4, 128)                                                         \
    N(profile, guid, DM_DATA, 0, 64)                                                               \
    N(profile, vendor_id, DM_DATA + 8, 0, 24)                                                      \
    N(profile, device_id, DM_DATA + 12, 0, 32)                                                     \
    N(profile, subsystem_id, DM_DATA + 24, 0, 32)                                                  \
    N(profile, io_class, DM_DATA + 28, 0, 16)                                                      \
    N(profile, io_subclass, DM_DATA + 30, 0, 16)                                                   \
    N(profile, send_depth, DM_DATA + 40, 0, 16)                                                    \
    N(profile, read_depth, DM_DATA + 43, 0, 8)                                                     \
    N(profile, send_size, DM_DATA + 44, 0, 32)                                                     \
    N(profile, rdma_size, DM_DATA + 48, 0, 32)                                                     \
    N(profile, operations, DM_DATA + 52, 0, 8)                                                     \
    N(profile, services, DM_DATA + 54, 0, 8)                                                       \
    B(profile, name, DM_DATA + 64, 64)                                                             \
    B(service, name, 0, 40)                                                                        \
    N(service, id, 40, 0, 64)                                                                      \
    N(diagnostic, timeout_ms, DM_DATA, 0, 32)                                                      \
    N(diag, code, DM_DATA, 0, 16)

/*
 * For a number, these define accessors such as req_psn(mad) and set_req_psn(mad, value). For a
 * string, they define its offset and size, such as req_local_gid_at and req_local_gid_bytes.
 */
#define MAD_NUMBER(part, name, byte, bit, bits) BIT_FIELD(part##_##name, 8 * (byte) + (bit), bits)
#define MAD_STRING(part, name, byte, bytes)                                                        \
    enum {                                                                                         \
        part##_##name##_at = (byte),                                                               \
        part##_##name##_bytes = (bytes)                                                            \
    };
MAD_FIELDS(MAD_NUMBER, MAD_STRING)

/* Zeroes a datagram of MAD_BYTES, and writes its common header. */
static inline void mad_begin(uint8_t *mad, unsigned class, unsigned method,
                             enum mad_attribute attribute, uint64_t transaction)
{
    memset(mad, 0, MAD_BYTES);
    set_mad_base_version(mad, MAD_BASE_VERSION);
    set_mad_class(mad, class);
    set_mad_class_version(mad, class == CLASS_CM ? CM_VERSION : DM_VERSION);
    set_mad_method(mad, method);
    set_mad_attribute(mad, attribute);
    set_mad_transaction(mad, transaction);
}
