/* Combining vectors, to the same bits whichever of the processor's instructions do it. */
#pragma once

#include "shfi/group.h"

/* `to` may be either operand, but does not otherwise overlap them. */
typedef void cau_combiner(shfi_type type, shfi_function function, void *to, const void *left,
                          const void *right, size_t bytes);

static inline size_t cau_type_bytes(shfi_type type)
{
    return type & SHFI_INT64 ? sizeof(uint64_t) : sizeof(uint32_t);
}

static inline bool cau_can_combine(shfi_type type, shfi_function function)
{
    const bool is_integer = !(type & ~(SHFI_INT64 | SHFI_UINT32));

    if ((unsigned)function <= SHFI_MAX)
        return is_integer || type == SHFI_FLOAT || type == SHFI_DOUBLE;
    return is_integer &&
           (function == SHFI_BIT_AND || function == SHFI_BIT_OR || function == SHFI_BIT_XOR);
}

/* Says why it cannot, and returns -EINVAL. */
int cau_refuse_combination(shfi_type type, shfi_function function);

/* By name: "avx512", "avx2" or "portable"; or with none, the widest that this processor has. */
int cau_choose_combiner(const char *name, cau_combiner **combiner);
