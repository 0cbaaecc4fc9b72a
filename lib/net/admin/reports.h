/*
 * The reports that a hub gives of itself, in the replies to its admin commands. The members' names
 * are the keys that users see, in JSON and in DPDK's telemetry.
 */
#pragma once

#include "core/command/report.h"
#include "shfi/common.h"

struct hub_report {
    char host[REPORT_NAME_BYTES];
    char role[REPORT_WORD_BYTES];
    char transport[REPORT_WORD_BYTES];
    uint64_t isr;
    uint64_t number; /* of the hub on its host */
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

struct link_report {
    char host[REPORT_NAME_BYTES];
    char state[REPORT_WORD_BYTES];
    char route[REPORT_WORD_BYTES];
    char way[REPORT_TEXT_BYTES];       /* the path in use, such as "port 0" or "via gamma" */
    char last_loss[REPORT_TEXT_BYTES]; /* why the link last went down */
    uint64_t id;
    uint64_t round_trip_ns; /* the smoothed round-trip time */
    uint64_t ping_ns;
    uint64_t window; /* the congestion window, in frames */
    uint64_t in_flight;
    uint64_t channels; /* proxy channels */
    uint64_t sent;
    uint64_t received;
    uint64_t resent; /* retransmitted frames */
};

struct event_report {
    uint64_t time_ns; /* since 1970 */
    char event[REPORT_WORD_BYTES];
    char host[REPORT_NAME_BYTES];
    char detail[REPORT_TEXT_BYTES + REPORT_NAME_BYTES];
};

/* The fields of each report, for printing. Each table ends with a field that has no name. */
extern const struct report_field hub_report_fields[], port_report_fields[], link_report_fields[],
    event_report_fields[];
