/* Strict parsing of the numbers that users type. */
#pragma once

#include <stdint.h>

/* True if all of `text` is a decimal number from `least` to `most`. */
bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *number);

/* Like parse_whole(), for a real number. The decimal mark is a point, whatever the locale. */
bool parse_real(const char *text, double least, double most, double *number);
