/* Findings, printed as they are made: as a table, or as one JSON object a line. */
#pragma once

#include <jansson.h>

enum level {
    FINE,
    ADVICE,  /* it works, but could work better */
    PROBLEM, /* it will not work */
    LEVELS,
};

struct doctor_report {
    bool json;
    unsigned counts[LEVELS];
    char fix[512];
};

/* Sets the fix for the next finding. It is shown only if that one is not FINE. */
void remedy(struct doctor_report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints and counts one finding. */
void finding(struct doctor_report *report, enum level level, const char *topic, const char *format,
             ...) __attribute__((format(printf, 4, 5)));

/* Prints the summary line, unless the output is JSON. */
void report_end(const struct doctor_report *report);

/* A JSON string. If the text is not UTF-8, its bytes above 127 are overwritten with '?'. */
json_t *json_text(char *text);

/* Prints the object, and frees it. */
void report_print_json(json_t *object);

static inline const char *plural(unsigned count)
{
    return count == 1 ? "" : "s";
}
