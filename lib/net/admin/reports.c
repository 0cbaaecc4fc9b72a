#include "net/admin/reports.h"

#define TEXT(type, member)                                                                         \
    {#member, offsetof(struct type, member), sizeof(((struct type *)0)->member), NULL}
#define NUMBER(type, member) TROUBLE(type, member, NULL)
#define TROUBLE(type, member, meaning) {#member, offsetof(struct type, member), 0, meaning}
#define COUNTER(type, member, meaning)                                                             \
    {#member, offsetof(struct type, counters) + offsetof(struct shfi_counters, member), 0, meaning}

const struct figure hub_figures[] = {
    TEXT(hub_report, host),
    NUMBER(hub_report, isr),
    NUMBER(hub_report, number),
    TEXT(hub_report, role),
    NUMBER(hub_report, pid),
    NUMBER(hub_report, lcores),
    TEXT(hub_report, transport),
    NUMBER(hub_report, mtu),
    NUMBER(hub_report, queues),
    COUNTER(hub_report, frames_sent, NULL),
    COUNTER(hub_report, frames_received, NULL),
    COUNTER(hub_report, frames_forwarded, NULL),
    COUNTER(hub_report, frames_resent, "the network lost or delayed frames"),
    COUNTER(hub_report, frames_damaged, "a bad CRC, or another version of SoftHFI"),
    COUNTER(hub_report, frames_stray, "for another host, or of a session that is over"),
    COUNTER(hub_report, frames_dropped, "by a full or closed port, or by the fabric file's faults"),
    COUNTER(hub_report, wrong_keys, "a host has another key: give all the same key file"),
    COUNTER(hub_report, old_handshakes, "delayed or replayed"),
    COUNTER(hub_report, malformed, "calls from windows that made no sense"),
    TROUBLE(hub_report, refused_users, "they may not write to the fabric's folder"),
    TROUBLE(hub_report, bad_commands, "an unknown opcode, or not a command at all"),
    {0},
};

const struct figure port_figures[] = {
    NUMBER(port_report, port),
    TEXT(port_report, device),
    TEXT(port_report, address),
    TEXT(port_report, state),
    NUMBER(port_report, sent),
    NUMBER(port_report, received),
    TROUBLE(port_report, dropped, "the port would take no more"),
    {0},
};

const struct figure link_figures[] = {
    TEXT(link_report, host),
    NUMBER(link_report, id),
    TEXT(link_report, state),
    TEXT(link_report, route),
    TEXT(link_report, way),
    NUMBER(link_report, round_trip_ns),
    NUMBER(link_report, ping_ns),
    NUMBER(link_report, window),
    NUMBER(link_report, in_flight),
    NUMBER(link_report, channels),
    NUMBER(link_report, sent),
    NUMBER(link_report, received),
    NUMBER(link_report, resent),
    {"last_loss", offsetof(struct link_report, last_loss), REPORT_TEXT_BYTES, "why it went down"},
    {0},
};

const struct figure qp_figures[] = {
    NUMBER(qp_report, window),
    NUMBER(qp_report, qpn),
    TEXT(qp_report, type),
    TEXT(qp_report, state),
    TEXT(qp_report, far_address),
    NUMBER(qp_report, far_qpn),
    NUMBER(qp_report, mtu),
    NUMBER(qp_report, sends_queued),
    NUMBER(qp_report, sent),
    NUMBER(qp_report, received),
    NUMBER(qp_report, resent),
    TROUBLE(qp_report, dropped, "out of order, with no receive posted, or not meant for it"),
    {0},
};

const struct figure event_figures[] = {
    NUMBER(event_report, time_ns),
    TEXT(event_report, event),
    TEXT(event_report, host),
    TEXT(event_report, detail),
    {0},
};

const struct figure window_figures[] = {
    NUMBER(window_report, isr),
    NUMBER(window_report, number),
    TEXT(window_report, kind),
    NUMBER(window_report, pid),
    TEXT(window_report, program),
    NUMBER(window_report, job),
    NUMBER(window_report, peers),
    NUMBER(window_report, packets_sent),
    NUMBER(window_report, packets_received),
    COUNTER(window_report, updates, NULL),
    TROUBLE(window_report, unsendable, "frames that could not be carried"),
    COUNTER(window_report, wrong_job, "calls, packets or updates with another job's id"),
    COUNTER(window_report, stale_region, "updates to a region that is not registered"),
    COUNTER(window_report, out_of_bounds, "updates past the end of a region"),
    COUNTER(window_report, forbidden, "updates to a region that does not allow them"),
    COUNTER(window_report, malformed, "calls, packets or updates that made no sense"),
    {0},
};
