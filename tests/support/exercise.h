/*
 * One member's side of a collective, and a plain serial computation of what it must give. Floats
 * are whole numbers whose sums are exact, so the order of a reduction does not matter here.
 */
#pragma once

#include "shfi/group.h"
#include "support/random.h"

struct exercise {
    struct shfi_collective call; /* exercise_begin() fills in its buffers */
    uint64_t seed; /* the same on every member; it also chooses where the buffers lie */
    int members;
    int member;
    uint8_t *memory;
    uint8_t *wanted; /* all of `memory`, afterwards */
    size_t bytes;
};

/* Every function with every type that it can combine. */
struct combination {
    shfi_type type;
    shfi_function function;
};

enum {
    COMBINATIONS = 6 * 4 + 4 * 3
};

struct combination combination_at(unsigned index);

/* A call of that kind, with as many elements as that many bytes need, and a root by the seed. */
struct exercise exercise_of(enum shfi_collective_kind kind, struct combination combination,
                            size_t bytes, int members, uint64_t seed);

/* The bytes of a block on each side of every change of method, up to `most`. Returns how many. */
enum {
    MOST_LENGTHS = 40
};

size_t exercise_lengths(enum shfi_collective_kind kind, int members, size_t most,
                        size_t lengths[MOST_LENGTHS]);

void exercise_begin(struct exercise *exercise, int member);

/* Frees the buffers. True if the output is right, and nothing else around it has changed. */
bool exercise_end(struct exercise *exercise);

/* For a failure's message. */
const char *exercise_name(const struct exercise *exercise);
