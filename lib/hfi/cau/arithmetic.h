/* The CAU's arithmetic. The portable, AVX2 and AVX-512 versions give exactly the same bits. */
#pragma once

#include "shfi/group.h"

/* Combines two vectors element by element. `to` may be either, but may not overlap them in part. */
typedef void cau_combiner(shfi_type type, shfi_function function, void *to, const void *left,
                          const void *right, size_t bytes);

/* The size of an element. An shfi_type is flags: SHFI_INT64's bit is set in every 64-bit type. */
static inline size_t cau_type_bytes(shfi_type type)
{
    return type & SHFI_INT64 ? sizeof(uint64_t) : sizeof(uint32_t);
}

/* True if both are valid, and the function applies to the type. */
static inline bool cau_can_combine(shfi_type type, shfi_function function)
{
    const bool is_integer = !(type & ~(SHFI_INT64 | SHFI_UINT32));

    if ((unsigned)function <= SHFI_MAX)
        return is_integer || type == SHFI_FLOAT || type == SHFI_DOUBLE;
    return is_integer &&
           (function == SHFI_BIT_AND || function == SHFI_BIT_OR || function == SHFI_BIT_XOR);
}

/* Leaves a message that says why cau_can_combine() is false, and returns -EINVAL. */
int cau_refuse_combination(shfi_type type, shfi_function function);

/*
 * Chooses a version by name: "avx512", "avx2" or "portable". With no name, it takes the widest that
 * this processor has. Returns 0 or -EINVAL.
 */
int cau_choose_combiner(const char *name, cau_combiner **combiner);
