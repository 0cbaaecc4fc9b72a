/* Bytes as hex digits, in both directions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Reads hex as people paste it into `bytes`, which has room for strlen(text) / 2. Returns the
 * count, or 0 after saying on stderr what is wrong.
 */
size_t hex_parse(const char *text, uint8_t *bytes);

/* Writes 2 * size digits and no terminator. Returns their end. */
char *hex_format(char *text, const uint8_t *bytes, size_t size);
