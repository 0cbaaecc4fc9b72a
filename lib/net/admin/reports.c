#include "net/admin/reports.h"

const struct report_field hub_report_fields[] = {
    REPORT_TEXT(hub_report, host),
    REPORT_NUMBER(hub_report, isr),
    REPORT_NUMBER(hub_report, number),
    REPORT_TEXT(hub_report, role),
    REPORT_NUMBER(hub_report, pid),
    REPORT_NUMBER(hub_report, lcores),
    REPORT_TEXT(hub_report, transport),
    REPORT_NUMBER(hub_report, mtu),
    REPORT_NUMBER(hub_report, queues),
    REPORT_COUNTER(hub_report, frames_sent, NULL),
    REPORT_COUNTER(hub_report, frames_received, NULL),
    REPORT_COUNTER(hub_report, frames_forwarded, NULL),
    REPORT_COUNTER(hub_report, frames_resent, "the network lost or delayed frames"),
    REPORT_COUNTER(hub_report, frames_damaged, "a bad CRC, or another version of SoftHFI"),
    REPORT_COUNTER(hub_report, frames_stray, "for another host, or of a session that is over"),
    REPORT_COUNTER(hub_report, frames_dropped,
                   "by a full or closed port, or by the fabric file's faults"),
    REPORT_COUNTER(hub_report, wrong_keys, "a host has another key: give all the same key file"),
    REPORT_COUNTER(hub_report, old_handshakes, "delayed or replayed"),
    REPORT_COUNTER(hub_report, malformed, "calls from windows that made no sense"),
    REPORT_TROUBLE(hub_report, refused_users, "they may not write to the fabric's folder"),
    REPORT_TROUBLE(hub_report, bad_commands, "an unknown opcode, or not a command at all"),
    {0},
};

const struct report_field port_report_fields[] = {
    REPORT_NUMBER(port_report, port),
    REPORT_TEXT(port_report, device),
    REPORT_TEXT(port_report, address),
    REPORT_TEXT(port_report, state),
    REPORT_NUMBER(port_report, sent),
    REPORT_NUMBER(port_report, received),
    REPORT_TROUBLE(port_report, dropped, "the port would take no more"),
    {0},
};

const struct report_field link_report_fields[] = {
    REPORT_TEXT(link_report, host),
    REPORT_NUMBER(link_report, id),
    REPORT_TEXT(link_report, state),
    REPORT_TEXT(link_report, route),
    REPORT_TEXT(link_report, way),
    REPORT_NUMBER(link_report, round_trip_ns),
    REPORT_NUMBER(link_report, ping_ns),
    REPORT_NUMBER(link_report, window),
    REPORT_NUMBER(link_report, in_flight),
    REPORT_NUMBER(link_report, channels),
    REPORT_NUMBER(link_report, sent),
    REPORT_NUMBER(link_report, received),
    REPORT_NUMBER(link_report, resent),
    {"last_loss", offsetof(struct link_report, last_loss), REPORT_TEXT_BYTES, "why it went down"},
    {0},
};

const struct report_field event_report_fields[] = {
    REPORT_NUMBER(event_report, time_ns),
    REPORT_TEXT(event_report, event),
    REPORT_TEXT(event_report, host),
    REPORT_TEXT(event_report, detail),
    {0},
};
