/* All that shfi stat shows, as one JSON object; and the same as text. */
#pragma once

#include "json.h"
#include "survey.h"

json_t *status_gather(struct survey *survey);
void status_print(const json_t *status);
