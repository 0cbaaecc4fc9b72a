/* Big-endian fields of control messages, counted in bits from the top of the first byte. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t bits_get(const void *bytes, unsigned first, unsigned count)
{
    uint64_t value = 0;

    for (unsigned bit = first; bit < first + count; bit++)
        value = value << 1 | (((const uint8_t *)bytes)[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

static inline void bits_set(void *bytes, unsigned first, unsigned count, uint64_t value)
{
    for (unsigned bit = first + count; bit-- > first; value >>= 1)
        ((uint8_t *)bytes)[bit / 8] ^= ((value ^ bits_get(bytes, bit, 1)) & 1) << (7 - bit % 8);
}

/* Defines the accessors name(bytes) and set_name(bytes, value) for one field. */
#define BIT_FIELD(name, first, count)                                                              \
    static inline uint64_t name(const void *bytes)                                                 \
    {                                                                                              \
        return bits_get(bytes, first, count);                                                      \
    }                                                                                              \
    static inline void set_##name(void *bytes, uint64_t value)                                     \
    {                                                                                              \
        bits_set(bytes, first, count, value);                                                      \
    }
