#include "report.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const level_names[LEVELS] = {"ok", "advice", "problem"};

json_t *json_text(char *text)
{
    json_t *string = json_string(text);

    for (char *byte = text; !string && *byte; byte++)
        *byte = *byte & 0x80 ? '?' : *byte;
    return string ? string : json_string(text);
}

void report_print_json(json_t *object)
{
    json_dumpf(object, stdout, 0);
    putchar('\n');
    json_decref(object);
}

void remedy(struct doctor_report *report, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(report->fix, sizeof report->fix, format, arguments);
    va_end(arguments);
}

void finding(struct doctor_report *report, enum level level, const char *topic, const char *format,
             ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (report->json) {
        report_print_json(json_pack("{ss ss so so}", "level", level_names[level], "topic", topic,
                                    "finding", json_text(text), "fix",
                                    level == FINE ? json_null() : json_text(report->fix)));
    } else {
        printf("%-8s %-12s %s\n", level_names[level], topic, text);
        if (level != FINE)
            printf("%21s fix: %s\n", "", report->fix);
    }
    report->counts[level]++;
    report->fix[0] = '\0';
}

void report_end(const struct doctor_report *report)
{
    unsigned problems = report->counts[PROBLEM];

    if (report->json)
        return;
    if (problems)
        printf("\n%u problem%s would stop SoftHFI from working.\n", problems, plural(problems));
    else
        puts("\nNothing here would stop SoftHFI from working.");
}
