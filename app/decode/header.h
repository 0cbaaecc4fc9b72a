/* Showing any header of the field table, and the checks that follow from the table alone. */
#pragma once

#include "core/wire/wire.h"
#include "output.h"

#define HEADER_ENUMERATOR(header, rows, end) HEADER_##header,
enum header_id {
    WIRE_HEADERS(HEADER_ENUMERATOR)
};

/*
 * Adds the fields that lie within `size` bytes to the open group, and reports reserved bits and
 * unknown codes. Returns whether the header is whole, and so safe for the accessors.
 */
bool show_fields(const struct output *out, enum header_id id, const uint8_t *bytes, size_t size);

/* Like show_fields(), but in a new group named after the header. */
bool show_header(const struct output *out, enum header_id id, const uint8_t *bytes, size_t size);

/* The offset at which the header ends. */
size_t header_bytes(enum header_id id);

/* The bits of a header's 64-bit word that no field claims, most significant first. */
uint64_t reserved_bits(enum header_id id, unsigned word);

/* Names the open group, given what one of the *_name() functions returned. */
void show_type(const struct output *out, const char *name);
