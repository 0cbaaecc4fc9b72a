/* Seeded numbers and bytes, the same on every machine. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 31) * UINT64_C(0x9E3779B97F4A7C15);
    value = (value ^ value >> 29) * UINT64_C(0xD1342543DE82EF95);
    return value ^ value >> 32;
}

static inline uint64_t random_next(uint64_t *seed)
{
    return scramble(++*seed);
}

static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    return random_next(seed) % bound;
}

/* Writes bytes [offset, offset + length) of a pseudo-random test pattern, which `name` selects. */
static inline void text_fill(void *data, uint64_t name, size_t offset, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)data)[i] = scramble((name << 32) + name + offset + i + 1);
}

/* True if the data is what text_fill() writes for the same arguments. */
static inline bool text_matches(const void *data, uint64_t name, size_t offset, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (((const uint8_t *)data)[i] != (uint8_t)scramble((name << 32) + name + offset + i + 1))
            return false;
    }
    return true;
}

/* The length of message `name`: often tiny, sometimes near a packet's limit, sometimes far past. */
static inline size_t text_length(uint64_t name)
{
    static const size_t least[] = {0, 0, 8, 30, 100, 2000, 2000, 0};
    static const size_t spread[] = {1, 64, 1, 20, 1000, 64, 64, 20000};
    uint64_t choice = scramble(name + 1);

    return least[choice % 8] + choice / 8 % spread[choice % 8];
}
