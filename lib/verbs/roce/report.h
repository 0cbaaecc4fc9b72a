/* The report that `shfi stat` prints for each queue pair. "Far" means the remote side. */
#pragma once

#include "core/command/report.h"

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
    uint64_t resent; /* retransmitted packets */
    uint64_t dropped;
};

extern const struct report_field qp_report_fields[];
