#include "verbs/roce/report.h"

const struct report_field qp_report_fields[] = {
    REPORT_NUMBER(qp_report, window),
    REPORT_NUMBER(qp_report, qpn),
    REPORT_TEXT(qp_report, type),
    REPORT_TEXT(qp_report, state),
    REPORT_TEXT(qp_report, far_address),
    REPORT_NUMBER(qp_report, far_qpn),
    REPORT_NUMBER(qp_report, mtu),
    REPORT_NUMBER(qp_report, sends_queued),
    REPORT_NUMBER(qp_report, sent),
    REPORT_NUMBER(qp_report, received),
    REPORT_NUMBER(qp_report, resent),
    REPORT_TROUBLE(qp_report, dropped, "out of order, with no receive posted, or not meant for it"),
    {0},
};
