/* All that shfi stat shows, as one JSON object; and the same as text. */
#pragma once

#include "json.h"
#include "survey.h"

/* Queries every hub, window and verbs device. The caller frees the result with json_decref(). */
json_t *status_gather(struct survey *survey);

/* Prints what status_gather() returned, as tables. */
void status_print(const json_t *status);
