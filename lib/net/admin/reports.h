/* What a hub says of itself, and the one table of names that text, JSON and telemetry share. */
#pragma once

#include "core/channel/inquiry.h"

enum {
    REPORT_WORD_BYTES = 16,
    REPORT_NAME_BYTES = 48,
    REPORT_TEXT_BYTES = 96,
};

struct hub_report {
    char host[REPORT_NAME_BYTES];
    char role[REPORT_WORD_BYTES];
    char transport[REPORT_WORD_BYTES];
    uint64_t isr;
    uint64_t number;
    uint64_t pid;
    uint64_t lcores;
    uint64_t ports;
    uint64_t mtu;
    uint64_t queues; /* of events and of captured frames */
    uint64_t refused_users;
    uint64_t bad_commands;
    struct shfi_counters counters;
};

struct port_report {
    char device[REPORT_TEXT_BYTES];
    char address[REPORT_NAME_BYTES];
    char state[REPORT_WORD_BYTES];
    uint64_t port;
    uint64_t sent;
    uint64_t received;
    uint64_t dropped;
};

struct qp_report {
    char type[REPORT_WORD_BYTES];
    char state[REPORT_WORD_BYTES];
    char far_address[REPORT_WORD_BYTES];
    uint64_t window;
    uint64_t qpn;
    uint64_t far_qpn;
    uint64_t mtu;
    uint64_t sends_queued;
    uint64_t sent;
    uint64_t received;
    uint64_t resent;
    uint64_t dropped;
};

struct link_report {
    char host[REPORT_NAME_BYTES];
    char state[REPORT_WORD_BYTES];
    char route[REPORT_WORD_BYTES];
    char way[REPORT_TEXT_BYTES];
    char last_loss[REPORT_TEXT_BYTES];
    uint64_t id;
    uint64_t round_trip_ns;
    uint64_t ping_ns;
    uint64_t window;
    uint64_t in_flight;
    uint64_t channels;
    uint64_t sent;
    uint64_t received;
    uint64_t resent;
};

struct event_report {
    uint64_t time_ns; /* since 1970 */
    char event[REPORT_WORD_BYTES];
    char host[REPORT_NAME_BYTES];
    char detail[REPORT_TEXT_BYTES + REPORT_NAME_BYTES];
};

/* One member of a report. A list ends with a NULL name. */
struct figure {
    const char *name;
    size_t offset;
    size_t text_bytes;   /* 0 for a uint64_t */
    const char *trouble; /* what it means, if anything but 0 is worth a remark */
};

extern const struct figure hub_figures[], port_figures[], link_figures[], qp_figures[],
    event_figures[], window_figures[];

static inline uint64_t figure_number(const struct figure *figure, const void *report)
{
    return *(const uint64_t *)((const char *)report + figure->offset);
}

/* Not terminated, if the report came from a faulty process. */
static inline const char *figure_text(const struct figure *figure, const void *report)
{
    return (const char *)report + figure->offset;
}
