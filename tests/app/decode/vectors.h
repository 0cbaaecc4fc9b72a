/* The field table as data, and packets laid out by a compiler for POWER. */
#pragma once

#include <jansson.h>

#include "samples.h"

struct field {
    const char *header, *name, *style;
    unsigned bit, width, header_end;
    uint64_t (*get)(const void *at);
    void (*set)(void *at, uint64_t value);
};

/* Ends with a row that has no name. */
extern const struct field fields[];

/* Calls `check` for each test vector in tests/data/hfi-headers.jsonl. */
void each_vector(void (*check)(json_t *vector, const struct sample *packet));
