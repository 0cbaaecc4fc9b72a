#include "fuzz/fuzz.h"

void tape_damage(struct tape *tape, uint8_t *bytes, size_t size)
{
    for (size_t edits = size ? tape_below(tape, 4) : 0; edits; edits--) {
        size_t at = tape_below(tape, 4) ? tape_below(tape, 96) % size : tape_below(tape, size);
        const size_t manner = tape_below(tape, 4);

        for (size_t run = 1 << tape_below(tape, 4); run && at < size; run--, at++) {
            if (manner < 2) {
                bytes[at] = manner ? UINT8_MAX : 0;
            } else if (manner == 2) {
                bytes[at] = tape_take(tape, 1);
            } else {
                bytes[at] ^= 1 << tape_below(tape, 8);
                break;
            }
        }
    }
}

uint8_t *tape_damaged_copy(struct tape *tape, const uint8_t *bytes, size_t *size, size_t most)
{
    const size_t wanted = tape_below(tape, 8) == 1 ? 1 + tape_length(tape, most) : *size;
    uint8_t *copy = calloc(1, wanted);

    REQUIRE(copy);
    memcpy(copy, bytes, wanted < *size ? wanted : *size);
    tape_damage(tape, copy, *size = wanted);
    return copy;
}

void touch_bytes(const void *bytes, size_t size)
{
    static uint8_t sink[4096];

    for (size_t at = 0; at < size; at += sizeof sink) {
        memcpy(sink, (const uint8_t *)bytes + at,
               size - at < sizeof sink ? size - at : sizeof sink);
        __asm__("" : : "r"(sink) : "memory");
    }
}
