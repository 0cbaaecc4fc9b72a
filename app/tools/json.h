/* What other processes report, as JSON. */
#pragma once

#include <jansson.h>

#include "net/admin/reports.h"

/*
 * Makes a JSON string of text that another process wrote, of at most COMMAND_BOX_BYTES. Since it
 * may go to a terminal, unprintable bytes become '?'.
 */
json_t *printable(const char *text, size_t max_bytes);

/* Makes a JSON object with a key for each of the report's fields. */
json_t *report_to_json(const struct report_field *fields, const void *report);
void print_json_line(const json_t *value);
