/*
 * An exercise is one member's part in a test of a collective: its buffers, and the result that they
 * must hold, from a plain serial computation. Floating-point inputs are chosen so that their sums
 * are exact, so the order of a reduction does not matter here.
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
    uint8_t *wanted; /* what all of `memory` must hold afterwards */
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

/* Returns one of the combinations. The index wraps around at COMBINATIONS. */
struct combination combination_at(unsigned index);

/*
 * Describes a collective of that kind, with enough elements to fill `bytes`. The seed chooses the
 * root.
 */
struct exercise exercise_of(enum shfi_collective_kind kind, struct combination combination,
                            size_t bytes, int members, uint64_t seed);

/* The room that exercise_lengths() needs. */
enum {
    MOST_LENGTHS = 40
};

/*
 * Lists the block lengths in bytes that are worth testing: those on each side of every size at
 * which the library changes its algorithm, for buffers of up to `most` bytes. Returns how many
 * there are.
 */
size_t exercise_lengths(enum shfi_collective_kind kind, int members, size_t most,
                        size_t lengths[MOST_LENGTHS]);

/* Allocates that member's buffers, fills in its input and computes the result that it must get. */
void exercise_begin(struct exercise *exercise, int member);

/* Frees the buffers. True if the output is right, and nothing else around it has changed. */
bool exercise_end(struct exercise *exercise);

/* Describes the exercise, for a failure's message. The next call overwrites the text. */
const char *exercise_name(const struct exercise *exercise);
