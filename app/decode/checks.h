/*
 * Checks of the rules that the field table cannot express. Each call reports what is wrong through
 * out->problem(), and needs the whole of the header that it checks.
 */
#pragma once

#include "core/wire/wire.h"
#include "output.h"

void check_base(const struct output *out, const uint8_t *packet);
void check_rdma(const struct output *out, const uint8_t *packet);
void check_cau(const struct output *out, const uint8_t *packet);
void check_gups(const struct output *out, const uint8_t *element, unsigned packet_type);

/* `at` is the record's offset, and `end` is where the first record says that they all end. */
void check_record(const struct output *out, const uint8_t *record, size_t at, size_t end);

/* The distance in bytes from a record's header to the next record's. */
static inline size_t record_bytes(const uint8_t *record)
{
    return WIRE_END_record + (record_repeats(record) + 1) * record_stride(record_length(record));
}
