/* What small RDMA does to a word. One engine applies them all, so none needs a locked instruction.
 */
#pragma once

#include <stdatomic.h>

#include "core/base/machine.h"
#include "core/wire/wire.h"

static inline bool atomic_compares(unsigned opcode)
{
    return opcode == OPCODE_SWAP_IF_EQUAL || opcode == OPCODE_SWAP_IF_UNEQUAL;
}

static inline bool atomic_is_sound(unsigned opcode, size_t size)
{
    return (opcode <= OPCODE_XOR || atomic_compares(opcode) || opcode == OPCODE_SWAP) &&
           (size == 1 || size == 2 || size == 4 || size == 8);
}

static inline uint64_t atomic_load_sized(const void *word, unsigned size)
{
    return size == 8   ? atomic_load_explicit((const _Atomic uint64_t *)word, memory_order_acquire)
           : size == 4 ? atomic_load_explicit((const _Atomic uint32_t *)word, memory_order_acquire)
           : size == 2 ? atomic_load_explicit((const _Atomic uint16_t *)word, memory_order_acquire)
                       : atomic_load_explicit((const _Atomic uint8_t *)word, memory_order_acquire);
}

/* A release, so that a word can flag the writes that came before it. */
static inline void atomic_store_sized(void *word, unsigned size, uint64_t value)
{
    if (size == 8)
        atomic_store_explicit((_Atomic uint64_t *)word, value, memory_order_release);
    else if (size == 4)
        atomic_store_explicit((_Atomic uint32_t *)word, value, memory_order_release);
    else if (size == 2)
        atomic_store_explicit((_Atomic uint16_t *)word, value, memory_order_release);
    else
        atomic_store_explicit((_Atomic uint8_t *)word, value, memory_order_release);
}

/* Returns the old value. Of the operands, only the low `size` bytes count. */
static inline uint64_t atomic_apply(void *word, unsigned size, unsigned opcode, uint64_t value,
                                    uint64_t compare)
{
    const uint64_t old = atomic_load_sized(word, size);
    const bool is_equal = (old ^ compare) << (64 - 8 * size) == 0;

    if (atomic_compares(opcode) && is_equal != (opcode == OPCODE_SWAP_IF_EQUAL))
        return old;
    atomic_store_sized(word, size,
                       opcode == OPCODE_ADD   ? old + value
                       : opcode == OPCODE_AND ? old & value
                       : opcode == OPCODE_OR  ? old | value
                       : opcode == OPCODE_XOR ? old ^ value
                                              : value);
    return old;
}
