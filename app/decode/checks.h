/* The rules that the field table cannot express. Each call needs its header to be whole. */
#pragma once

#include "output.h"

void check_base(const struct output *out, const uint8_t *packet);
void check_rdma(const struct output *out, const uint8_t *packet);
void check_cau(const struct output *out, const uint8_t *packet);
void check_gups(const struct output *out, const uint8_t *element, unsigned packet_type);

/* `at` is the record's offset, and `end` is where the first record says that they all end. */
void check_record(const struct output *out, const uint8_t *record, size_t at, size_t end);

/* Where the next record starts, when the data of one ends at `data_end`. */
static inline size_t record_after(size_t data_end)
{
    return (data_end + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}
