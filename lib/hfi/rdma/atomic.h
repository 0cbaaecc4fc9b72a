/*
 * The atomic operations, which travel as small RDMA. Only the engine of the window that owns a word
 * applies them to it, under that window's lock, so none needs a locked instruction.
 *
 * To add an operation, change these places. The `opcode` fields of core/wire/fields.h have three
 * bits, and only the value 4 is free.
 *
 * 1. `enum shfi_op` in include/shfi/common.h, and WIRE_OPCODES in core/wire/codes.h. Give both the
 *    same number, and add it to the assertion below. SHFI_SUM, SHFI_MIN and SHFI_MAX are taken by
 *    the collectives.
 * 2. atomic_is_valid() and atomic_apply() below. The latter takes any opcode that it does not know
 *    for a swap, and gets operands whose high bytes may be set: mask them before comparing by size.
 *    The source, the target and arrays all call these, and need no change.
 * 3. If it has a second operand: atomic_compares() below, and its twin in app/decode/checks.c.
 * Handle it in atomic_apply() before the test that takes every such operation for a conditional
 * swap. shfi_fetch() then refuses it and shfi_compare_swap() accepts it, so update the latter's
 * error message in window/array_access.c and its comment in include/shfi.h.
 * 4. If it may be a GUPS update too, which has one operand: gups_op_is_known() in gups/gups.h, and
 *    apply_update() in gups/gups.c, which also takes an unknown opcode for a swap. Such updates
 *    take the slow path until the last condition in take_usual_line() lets them through.
 * 5. To offer it through libfabric: translate_atomic() in plugins/ofi/rma.c, which accepts signed
 * and unsigned types alike; the list in docs/fi_shfi.7; and tests/plugins/rma.c.
 * 6. The tests' models: apply_to_model() and start_operation() in tests/programs/model.c, and for
 *    an update tests/hfi/updates.c. A test there, and one in tests/app/decode/problems.c, use 4 as
 *    an invalid opcode.
 * 7. The lists of operations in docs/concepts.md and docs/protocol.md, and "the reserved opcode" in
 *    docs/decode.md.
 */
#pragma once

#include <stdatomic.h>

#include "core/base/machine.h"
#include "core/wire/wire.h"
#include "shfi/common.h"

static_assert(+SHFI_ADD == OPCODE_ADD && +SHFI_AND == OPCODE_AND && +SHFI_OR == OPCODE_OR &&
                  +SHFI_XOR == OPCODE_XOR && +SHFI_SWAP_IF_UNEQUAL == OPCODE_SWAP_IF_UNEQUAL &&
                  +SHFI_SWAP_IF_EQUAL == OPCODE_SWAP_IF_EQUAL && +SHFI_SWAP == OPCODE_SWAP,
              "an shfi_op goes on the wire untranslated");

/* True for the operations that have a second operand, with which they compare the word. */
static inline bool atomic_compares(unsigned opcode)
{
    return opcode == OPCODE_SWAP_IF_EQUAL || opcode == OPCODE_SWAP_IF_UNEQUAL;
}

/* True if the opcode is known and the word has 1, 2, 4 or 8 bytes. */
static inline bool atomic_is_valid(unsigned opcode, size_t size)
{
    return (opcode <= OPCODE_XOR || atomic_compares(opcode) || opcode == OPCODE_SWAP) &&
           (size == 1 || size == 2 || size == 4 || size == 8);
}

/* Loads a word of `size` bytes, with acquire ordering. */
static inline uint64_t atomic_load_sized(const void *word, unsigned size)
{
    return size == 8   ? atomic_load_explicit((const _Atomic uint64_t *)word, memory_order_acquire)
           : size == 4 ? atomic_load_explicit((const _Atomic uint32_t *)word, memory_order_acquire)
           : size == 2 ? atomic_load_explicit((const _Atomic uint16_t *)word, memory_order_acquire)
                       : atomic_load_explicit((const _Atomic uint8_t *)word, memory_order_acquire);
}

/* Stores a word of `size` bytes. It is a release, so the word can flag the writes before it. */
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

/* Applies an operation and returns the old value. Only the operands' low `size` bytes count. */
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
