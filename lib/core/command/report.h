/*
 * A report is a struct of numbers and short texts, in which a hub, a window or a queue pair
 * describes itself. A table of its fields gives their names, which text output, JSON and DPDK's
 * telemetry all use.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    REPORT_WORD_BYTES = 16,
    REPORT_NAME_BYTES = 48,
    REPORT_TEXT_BYTES = 96,
};

/* One member of a report. A table of them ends with a NULL name. */
struct report_field {
    const char *name;
    size_t offset;
    size_t text_bytes;   /* 0 for a uint64_t */
    const char *trouble; /* if any value but 0 is a sign of trouble: what it means; or NULL */
};

/* Rows of such a table. REPORT_COUNTER is for a member of the report's struct shfi_counters. */
#define REPORT_TEXT(type, member)                                                                  \
    {#member, offsetof(struct type, member), sizeof(((struct type *)0)->member), NULL}
#define REPORT_NUMBER(type, member) REPORT_TROUBLE(type, member, NULL)
#define REPORT_TROUBLE(type, member, meaning) {#member, offsetof(struct type, member), 0, meaning}
#define REPORT_COUNTER(type, member, meaning)                                                      \
    {#member, offsetof(struct type, counters) + offsetof(struct shfi_counters, member), 0, meaning}

/* The fields of a struct window_report (core/channel/inquiry.h). */
extern const struct report_field window_report_fields[];

static inline uint64_t report_number(const struct report_field *field, const void *report)
{
    return *(const uint64_t *)((const char *)report + field->offset);
}

/* The text may lack its terminator, if the report came from a faulty process. */
static inline const char *report_text(const struct report_field *field, const void *report)
{
    return (const char *)report + field->offset;
}
