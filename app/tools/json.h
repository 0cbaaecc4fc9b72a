/* What other processes report, as JSON. */
#pragma once

#include <jansson.h>

#include "net/admin/reports.h"

/* Up to a box of text that another process wrote, and that may be bound for a terminal. */
json_t *printable(const char *text, size_t most);

json_t *report_to_json(const struct report_field *fields, const void *report);
void print_json_line(const json_t *value);
