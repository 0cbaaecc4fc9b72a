#include "hfi/cau/arithmetic.h"

#include <errno.h>
#include <math.h>

#include "core/base/error.h"
#include "core/base/machine.h"
#include "core/wire/wire.h"

int cau_refuse_combination(shfi_type type, shfi_function function)
{
    if (!cau_can_combine(type, SHFI_SUM))
        return fail(EINVAL, "%d is not an shfi_type", type);
    if (!cau_can_combine(SHFI_INT32, function))
        return fail(EINVAL, "%d is not an shfi_function", function);
    return fail(EINVAL, "bitwise %s needs an integer type", cau_function_name(function));
}

#define WORD uint32_t
#define SIGNED_WORD int32_t
#define REAL float
#define NAMED(name) name##32
#include "hfi/cau/loops.h"

#define WORD uint64_t
#define SIGNED_WORD int64_t
#define REAL double
#define NAMED(name) name##64
#include "hfi/cau/loops.h"

/*
 * Sums of floats use the default mode, since a program may have set another rounding, flushing to
 * zero (as -ffast-math does), or traps.
 */
#if defined(__x86_64__)
enum {
    DEFAULT_FLOAT_MODE = 0x1F80,
    FLOAT_FLAGS = 0x3F
};
#define float_mode __builtin_ia32_stmxcsr
#define set_float_mode __builtin_ia32_ldmxcsr
#else
#include <arm_acle.h>

enum {
    DEFAULT_FLOAT_MODE,
    FLOAT_FLAGS = 0
};
#define float_mode() __arm_rsr64("fpcr")
#define set_float_mode(mode) __arm_wsr64("fpcr", mode)
#endif

static __rte_always_inline void combine_vectors(shfi_type type, shfi_function function, void *to,
                                                const void *left, const void *right, size_t bytes)
{
    const unsigned mode =
        type & SHFI_FLOAT && function == SHFI_SUM ? float_mode() : DEFAULT_FLOAT_MODE;
    const bool is_unusual = (mode & ~FLOAT_FLAGS) != DEFAULT_FLOAT_MODE;

    if (unlikely(is_unusual))
        set_float_mode(DEFAULT_FLOAT_MODE);
    if (type & SHFI_INT64)
        loops64(type, function, to, left, right, bytes / sizeof(uint64_t));
    else
        loops32(type, function, to, left, right, bytes / sizeof(uint32_t));
    if (unlikely(is_unusual))
        set_float_mode(mode);
}

#define DEFINE_COMBINER(name, attributes)                                                          \
    attributes static void name(shfi_type type, shfi_function function, void *to,                  \
                                const void *left, const void *right, size_t bytes)                 \
    {                                                                                              \
        combine_vectors(type, function, to, left, right, bytes);                                   \
        clear_upper_vector_halves();                                                               \
    }

DEFINE_COMBINER(combine_portable, )
#ifdef __x86_64__
DEFINE_COMBINER(combine_avx2, __attribute__((target("avx2"))))
DEFINE_COMBINER(combine_avx512, __attribute__((target("avx512f"))))
#endif

int cau_choose_combiner(const char *name, cau_combiner **combiner)
{
    const struct {
        const char *name;
        bool runs_here;
        cau_combiner *combiner;
    } choices[] = {
#ifdef __x86_64__
        {"avx512", __builtin_cpu_supports("avx512f"), combine_avx512},
        {"avx2", __builtin_cpu_supports("avx2"), combine_avx2},
#endif
        {"portable", true, combine_portable},
    };

    for (size_t i = 0; i < RTE_DIM(choices); i++) {
        *combiner = choices[i].combiner;
        if (choices[i].runs_here && (!name || !*name || !strcmp(name, choices[i].name)))
            return 0;
    }
    return fail(
        EINVAL,
        "SHFI_VECTOR is '%s', but must be portable, or avx2 or avx512 on a processor that has it",
        name);
}
