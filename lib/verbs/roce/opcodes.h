/*
 * The commands of a verbs device. A "box" is what mlx4 calls a mailbox: the struct that a command
 * takes or returns. docs/verbs.md gives each command's arguments.
 */
#pragma once

#include <infiniband/verbs.h>

#include "core/command/command.h"

/* Numbered as mlx4's are, and from 0x960 as mlx5's. */
enum roce_opcode {
    ROCE_QUERY_DEV_CAP = 0x03,
    ROCE_INIT_PORT = 0x09,
    ROCE_CLOSE_PORT = 0x0A,
    ROCE_SET_PORT = 0x0C,
    ROCE_SW2HW_MPT = 0x0D,
    ROCE_QUERY_MPT = 0x0E,
    ROCE_HW2SW_MPT = 0x0F,
    ROCE_MAP_EQ = 0x12,
    ROCE_SW2HW_EQ = 0x13,
    ROCE_HW2SW_EQ = 0x14,
    ROCE_QUERY_EQ = 0x15,
    ROCE_SW2HW_CQ = 0x16,
    ROCE_HW2SW_CQ = 0x17,
    ROCE_QUERY_CQ = 0x18,
    ROCE_RST2INIT_QP = 0x19,
    ROCE_INIT2RTR_QP = 0x1A,
    ROCE_RTR2RTS_QP = 0x1B,
    ROCE_RTS2RTS_QP = 0x1C,
    ROCE_SQERR2RTS_QP = 0x1D,
    ROCE_2ERR_QP = 0x1E,
    ROCE_RTS2SQD_QP = 0x1F,
    ROCE_SQD2RTS_QP = 0x20,
    ROCE_2RST_QP = 0x21,
    ROCE_QUERY_QP = 0x22,
    ROCE_READ_MCG = 0x25,
    ROCE_MODIFY_CQ = 0x2C,
    ROCE_INIT2INIT_QP = 0x2D,
    ROCE_NOP = 0x31,
    ROCE_SW2HW_SRQ = 0x35,
    ROCE_HW2SW_SRQ = 0x36,
    ROCE_QUERY_SRQ = 0x37,
    ROCE_SQD2SQD_QP = 0x38,
    ROCE_ARM_SRQ = 0x40,
    ROCE_QUERY_PORT = 0x43,
    ROCE_QUERY_IF_STAT = 0x54,
    ROCE_FPGA_CREATE_QP = 0x960,
    ROCE_FPGA_MODIFY_QP,
    ROCE_FPGA_QUERY_QP,
    ROCE_FPGA_DESTROY_QP,
    ROCE_FPGA_QUERY_QP_COUNTERS,
    ROCE_ALLOC_RES = 0xF00,
    ROCE_FREE_RES = 0xF01,
    ROCE_QP_ATTACH = 0xF0B,
};

enum roce_resource {
    RESOURCE_PD = 1,
    RESOURCE_QP,
    RESOURCE_MR,
    RESOURCE_CQ,
    RESOURCE_EQ,
    RESOURCE_SRQ,
    RESOURCE_FPGA_QP,
};

/* Op modifiers. ALLOC_RES and FREE_RES take RESOURCE_PD or RESOURCE_QP. */
enum {
    SET_PORT_VLAN_TABLE = 3,
    SET_PORT_GID_TABLE = 5,
    MODIFY_CQ_RESIZE = 0,
    MODIFY_CQ_MODERATE = 1,
    MPT_CHANGE = 1, /* SW2HW_MPT changes the region that in_modifier names */
    QP_DETACH = 0,
    QP_ATTACH = 1,
};

enum {
    ROCE_VENDOR_ID = 0x024846, /* locally administered, then "HF" */
    ROCE_PART_ID = 'I',
    ROCE_QPS = 1 << 14,
    ROCE_QPN_SHIFT = 15, /* a QPN's bits from here up are its device's window number */
    ROCE_MOST_WRS = 1 << 15,
    ROCE_MOST_SGES = 16,
    ROCE_MOST_INLINE = 1024,
    ROCE_MOST_CQES = 1 << 22,
    ROCE_MOST_MRS = 1 << 20,
    ROCE_MOST_READS = 16,
    ROCE_GIDS = 8,
    ROCE_VLANS = 8,
    ROCE_GROUPS = 16,
    ROCE_GROUP_QPS = 64,
};

#define ROCE_MOST_MESSAGE (UINT32_C(1) << 31)

/* Event types beyond enum ibv_event_type, and the syndromes of the two FPGA events. */
enum {
    EVENT_COMPLETION = 0x100,
    EVENT_ALMOST_OVERFLOW, /* `number` is the event queue */
    EVENT_FPGA_ERROR,
    EVENT_FPGA_QP_ERROR,

    FPGA_INTERNAL_LINK_ERROR = 3,
    FPGA_RETRIES_EXPIRED = 1,
    FPGA_RNR_EXPIRED = 2,
};

struct roce_event {
    uint32_t type;
    uint32_t syndrome;
    uint64_t number; /* a queue pair's number, a port's number, or a resource's id */
    void *cookie;    /* NULL for a client in another process */
};

/* MAP_EQ's mask, which says which asynchronous events a queue gets. */
enum {
    EQ_OWN_EVENTS = 1,        /* those of its own client's objects, and of the port */
    EQ_ALL_EVENTS = 2,        /* those of every client */
    EQ_ONLY_VERBS_EVENTS = 4, /* leaves out the types that libibverbs does not have */
};

/* Holds events back until there are `count`, or the first has waited `period_us`. */
struct moderation_box {
    uint32_t count;
    uint32_t period_us;
};

struct eq_box {
    uint32_t depth; /* it warns when three quarters full, and grows rather than overflow */
    struct moderation_box moderation;
};

/*
 * The next four boxes hold pointers, so only the device's own process can use them. They name other
 * resources by their ids.
 */

struct mr_box {
    uint32_t pd;
    uint32_t access;
    void *base;
    uint64_t address; /* the IOVA: the address by which work requests and packets name `base` */
    uint64_t length;
    uint32_t key; /* filled in by the device */
};

struct cq_box {
    uint32_t eq; /* or 0 */
    uint32_t depth;
    void *cookie;
};

struct srq_box {
    uint32_t pd;
    struct ibv_srq_attr attr;
    void *cookie;
};

struct qp_box {
    uint32_t pd;
    uint32_t send_cq;
    uint32_t recv_cq;
    uint32_t srq; /* or 0 */
    enum ibv_qp_type type;
    bool signals_all;
    struct ibv_qp_cap cap;
    void *cookie;
};

struct gid_entry {
    uint32_t address;   /* IPv4, in network order; 0 for none */
    uint32_t interface; /* the network interface's index */
    uint32_t vlan;
};

struct port_box {
    uint32_t is_up;
    enum ibv_mtu mtu;
    struct gid_entry gids[ROCE_GIDS];
    uint16_t vlans[ROCE_VLANS];
    uint64_t bad_icrcs;
    uint64_t bad_packets;
    uint64_t bad_qkeys;
    uint64_t push_backs; /* times that a post found the doorbell ring pushing back */
};
