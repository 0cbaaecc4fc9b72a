#include "core/command/report.h"

#include "core/channel/inquiry.h"

const struct report_field window_report_fields[] = {
    REPORT_NUMBER(window_report, isr),
    REPORT_NUMBER(window_report, number),
    REPORT_TEXT(window_report, kind),
    REPORT_NUMBER(window_report, pid),
    REPORT_TEXT(window_report, program),
    REPORT_NUMBER(window_report, job),
    REPORT_NUMBER(window_report, peers),
    REPORT_NUMBER(window_report, packets_sent),
    REPORT_NUMBER(window_report, packets_received),
    REPORT_COUNTER(window_report, updates, NULL),
    REPORT_TROUBLE(window_report, unsendable, "frames that could not be carried"),
    REPORT_COUNTER(window_report, wrong_job, "calls, packets or updates with another job's id"),
    REPORT_COUNTER(window_report, stale_region, "updates to a region that is not registered"),
    REPORT_COUNTER(window_report, out_of_bounds, "updates past the end of a region"),
    REPORT_COUNTER(window_report, forbidden, "updates to a region that does not allow them"),
    REPORT_COUNTER(window_report, malformed, "calls, packets or updates that made no sense"),
    {0},
};
