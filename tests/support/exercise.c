#include "support/exercise.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PERIOD = 509, /* elements repeat after so many, which keeps the serial computation short */
    MARGIN = 72,
    UNTOUCHED = 0xA5,
};

struct combination combination_at(unsigned index)
{
    static const shfi_type types[] = {SHFI_INT32,  SHFI_INT64, SHFI_UINT32,
                                      SHFI_UINT64, SHFI_FLOAT, SHFI_DOUBLE};
    static const shfi_function any[] = {SHFI_SUM, SHFI_MIN, SHFI_MAX, SHFI_NO_OP};
    static const shfi_function bitwise[] = {SHFI_BIT_AND, SHFI_BIT_OR, SHFI_BIT_XOR};

    index %= COMBINATIONS;
    return index < 24 ? (struct combination){types[index % 6], any[index / 6]}
                      : (struct combination){types[index % 4], bitwise[(index - 24) / 4]};
}

static bool combines(enum shfi_collective_kind kind)
{
    return kind == SHFI_REDUCE || kind == SHFI_ALLREDUCE || kind == SHFI_REDUCE_SCATTER;
}

static size_t element_bytes(const struct shfi_collective *call)
{
    if (!combines(call->kind))
        return 1;
    return call->type == SHFI_INT64 || call->type == SHFI_UINT64 || call->type == SHFI_DOUBLE ? 8
                                                                                              : 4;
}

struct exercise exercise_of(enum shfi_collective_kind kind, struct combination combination,
                            size_t bytes, int members, uint64_t seed)
{
    struct exercise exercise = {.call = {.kind = kind,
                                         .type = combination.type,
                                         .function = combination.function,
                                         .root = scramble(seed + 1) % members},
                                .seed = seed,
                                .members = members};
    const size_t size = element_bytes(&exercise.call);

    exercise.call.count = kind == SHFI_BARRIER ? 0 : (bytes + size - 1) / size;
    return exercise;
}

size_t exercise_lengths(enum shfi_collective_kind kind, int members, size_t most,
                        size_t lengths[MOST_LENGTHS])
{
    const size_t blocks = kind >= SHFI_REDUCE_SCATTER ? members : 1;
    const size_t carried = kind == SHFI_ALLTOALL ? blocks * blocks : blocks; /* by one round */
    const size_t limits[] = {8,
                             32 / carried,
                             64 / carried,
                             1984 / carried,
                             2048 / carried,
                             8192 / carried,
                             8192,
                             16384,
                             (size_t)2048 * members,
                             65536,
                             ((size_t)1 << 20) / blocks / 64 * 64,
                             ((size_t)5 << 19) / blocks};
    size_t count = 0;

    lengths[count++] = 0;
    for (size_t i = 0; kind != SHFI_BARRIER && i < sizeof limits / sizeof limits[0]; i++) {
        if (limits[i] * blocks > most)
            continue;
        lengths[count++] = limits[i] / 8 * 8;
        lengths[count++] = limits[i] + 1;
    }
    return count;
}

/* The serial computation. */

static void element_of(const struct exercise *exercise, int member, size_t index, void *to)
{
    const uint64_t bits = scramble(scramble(exercise->seed + member) + index % PERIOD + 1);
    const int whole = (int16_t)bits;

    if (combines(exercise->call.kind) && exercise->call.type == SHFI_FLOAT)
        memcpy(to, &(float){(float)whole}, sizeof(float));
    else if (combines(exercise->call.kind) && exercise->call.type == SHFI_DOUBLE)
        memcpy(to, &(double){whole * 0x1p-9}, sizeof(double));
    else
        memcpy(to, &bits, element_bytes(&exercise->call));
}

union element {
    int32_t i32;
    int64_t i64;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
};

static bool is_less(shfi_type type, union element a, union element b)
{
    return type == SHFI_INT32    ? a.i32 < b.i32
           : type == SHFI_INT64  ? a.i64 < b.i64
           : type == SHFI_FLOAT  ? a.f32 < b.f32
           : type == SHFI_DOUBLE ? a.f64 < b.f64
           : type == SHFI_UINT32 ? a.u32 < b.u32
                                 : a.u64 < b.u64;
}

static union element combine(const struct shfi_collective *call, union element a, union element b)
{
    if (call->function == SHFI_MIN || call->function == SHFI_MAX)
        return is_less(call->type, a, b) == (call->function == SHFI_MIN) ? a : b;
    if (call->type == SHFI_FLOAT)
        return (union element){.f32 = a.f32 + b.f32};
    if (call->type == SHFI_DOUBLE)
        return (union element){.f64 = a.f64 + b.f64};
    return (union element){.u64 = call->function == SHFI_SUM       ? a.u64 + b.u64
                                  : call->function == SHFI_BIT_AND ? a.u64 & b.u64
                                  : call->function == SHFI_BIT_OR  ? a.u64 | b.u64
                                                                   : a.u64 ^ b.u64};
}

/* `count` elements from `first` on: one member's, or with -1 all of theirs combined. */
static void write_elements(const struct exercise *exercise, int member, size_t first, size_t count,
                           uint8_t *to)
{
    const size_t size = element_bytes(&exercise->call);

    for (size_t i = 0; i < count && i < PERIOD; i++) {
        union element result = {.u64 = 0}, next = {.u64 = 0};

        element_of(exercise, member < 0 ? 0 : member, first + i, &result);
        for (int other = 1; member < 0 && other < exercise->members; other++) {
            element_of(exercise, other, first + i, &next);
            result = combine(&exercise->call, result, next);
        }
        memcpy(to + i * size, &result, size);
    }
    for (size_t done = PERIOD; done < count; done *= 2)
        memcpy(to + done * size, to, (count - done < done ? count - done : done) * size);
}

static void write_wanted(const struct exercise *exercise, uint8_t *output)
{
    const struct shfi_collective *call = &exercise->call;
    const size_t own_block = exercise->member * call->count;

    if (call->kind == SHFI_BCAST)
        write_elements(exercise, call->root, 0, call->count, output);
    else if (combines(call->kind) && call->function != SHFI_NO_OP &&
             (call->kind != SHFI_REDUCE || call->root == exercise->member))
        write_elements(exercise, -1, call->kind == SHFI_REDUCE_SCATTER ? own_block : 0, call->count,
                       output);
    for (int from = 0; call->kind >= SHFI_ALLGATHER && from < exercise->members; from++)
        write_elements(exercise, from, call->kind == SHFI_ALLTOALL ? own_block : 0, call->count,
                       output + from * call->count);
}

/* The buffers. */

void exercise_begin(struct exercise *exercise, int member)
{
    struct shfi_collective *call = &exercise->call;
    uint64_t seed = scramble(exercise->seed) + 16 * member;
    const size_t block = call->count * element_bytes(call);
    const size_t inputs =
        call->kind == SHFI_REDUCE_SCATTER || call->kind == SHFI_ALLTOALL ? exercise->members : 1;
    const size_t outputs = call->kind >= SHFI_ALLGATHER ? exercise->members : 1;
    size_t input = MARGIN - random_below(&seed, 2) * random_below(&seed, MARGIN / 2);
    size_t output = input + inputs * block + MARGIN - random_below(&seed, MARGIN / 2);

    if (call->kind == SHFI_BCAST || random_below(&seed, 2)) { /* in place, at any block */
        output = input + random_below(&seed, inputs > outputs ? inputs : 1) * block;
        input += random_below(&seed, outputs > inputs ? outputs : 1) * block;
    }
    exercise->member = member;
    exercise->bytes = (inputs + outputs) * block + 3 * MARGIN;
    exercise->memory = memset(malloc(exercise->bytes), UNTOUCHED, exercise->bytes);
    call->input = exercise->memory + input;
    call->output = exercise->memory + output;
    write_elements(exercise, member, 0, inputs * call->count, exercise->memory + input);
    exercise->wanted = memcpy(malloc(exercise->bytes), exercise->memory, exercise->bytes);
    write_wanted(exercise, exercise->wanted + output);
}

bool exercise_end(struct exercise *exercise)
{
    const bool is_right = !memcmp(exercise->memory, exercise->wanted, exercise->bytes);

    free(exercise->memory);
    free(exercise->wanted);
    return is_right;
}

const char *exercise_name(const struct exercise *exercise)
{
    static char name[160];
    const struct shfi_collective *call = &exercise->call;

    snprintf(name, sizeof name,
             "kind %d, type %d, function %#x, count %zu, root %d, seed %lu, member %d of %d",
             call->kind, call->type, call->function, call->count, call->root, exercise->seed,
             exercise->member, exercise->members);
    return name;
}
