/* Combining vectors, with each kind of vector code that this processor can run. */
#include <criterion/criterion.h>
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <math.h>

#include "hfi/cau/arithmetic.h"
#include "support/exercise.h"

static const char *const codes[] = {"portable", "avx2", "avx512"};

enum {
    ELEMENTS = 67 /* some for the widest vectors, and some left over */
};

static void check_combination(shfi_type type, shfi_function function, const void *a, const void *b,
                              const void *wanted, int line)
{
    const size_t size = cau_type_bytes(type);
    uint8_t left[1 + ELEMENTS * 8], right[ELEMENTS * 8];
    cau_combiner *combine;

    for (size_t code = 0; code < 3 && !cau_choose_combiner(codes[code], &combine); code++) {
        for (size_t i = 0; i < ELEMENTS; i++) {
            memcpy(left + 1 + i * size, i % 2 ? a : b, size);
            memcpy(right + i * size, i % 2 ? b : a, size);
        }
        combine(type, function, left + 1, left + 1, right, ELEMENTS * size);
        for (size_t i = 0; i < ELEMENTS; i++)
            cr_assert_arr_eq(left + 1 + i * size, wanted, size, "line %d, %s, element %zu", line,
                             codes[code], i);
    }
}

#define assert_gives(c_type, type, function, a, b, wanted)                                         \
    check_combination(type, function, &(c_type){a}, &(c_type){b}, &(c_type){wanted}, __LINE__)

Test(arithmetic, integers_keep_their_width_and_sign_and_wrap_around)
{
    assert_gives(int32_t, SHFI_INT32, SHFI_MIN, 1, -1, -1);
    assert_gives(int32_t, SHFI_INT32, SHFI_MAX, -1, 1, 1);
    assert_gives(int32_t, SHFI_INT32, SHFI_SUM, INT32_MAX, 1, INT32_MIN);
    assert_gives(uint32_t, SHFI_UINT32, SHFI_MIN, UINT32_MAX, 1, 1);
    assert_gives(int64_t, SHFI_INT64, SHFI_MIN, 1, INT64_MIN, INT64_MIN);
    assert_gives(uint64_t, SHFI_UINT64, SHFI_MAX, 1, UINT64_MAX, UINT64_MAX);
    assert_gives(uint64_t, SHFI_UINT64, SHFI_BIT_AND, 6, 3, 2);
    assert_gives(uint32_t, SHFI_UINT32, SHFI_BIT_OR, 6, 3, 7);
    assert_gives(int64_t, SHFI_INT64, SHFI_BIT_XOR, 6, 3, 5);
}

Test(arithmetic, floats_treat_nan_signed_zero_and_overflow_as_promised)
{
    assert_gives(float, SHFI_FLOAT, SHFI_SUM, 1.5F, 2.25F, 3.75F);
    assert_gives(float, SHFI_FLOAT, SHFI_MAX, -3, -2, -2);
    assert_gives(float, SHFI_FLOAT, SHFI_MIN, 1, -nanf("5"), NAN);
    assert_gives(float, SHFI_FLOAT, SHFI_SUM, FLT_MAX, FLT_MAX, INFINITY);
    assert_gives(float, SHFI_FLOAT, SHFI_MIN, 0.0F, -0.0F, -0.0F);
    assert_gives(double, SHFI_DOUBLE, SHFI_MAX, -nan("7"), 1, NAN);
    assert_gives(double, SHFI_DOUBLE, SHFI_MAX, INFINITY, 1, INFINITY);
    assert_gives(double, SHFI_DOUBLE, SHFI_MIN, 0.0, -0.0, -0.0);
    assert_gives(double, SHFI_DOUBLE, SHFI_MAX, -0.0, 0.0, 0.0);
    assert_gives(double, SHFI_DOUBLE, SHFI_SUM, -0.0, -0.0, -0.0);
    assert_gives(double, SHFI_DOUBLE, SHFI_SUM, INFINITY, -INFINITY, NAN);
    assert_gives(double, SHFI_DOUBLE, SHFI_SUM, nan("1"), -nan("2"), NAN);
}

Test(arithmetic, the_programs_floating_point_modes_change_nothing_and_are_kept)
{
    fesetround(FE_UPWARD);
    feenableexcept(FE_OVERFLOW | FE_INVALID);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* as -ffast-math does */
#endif
    assert_gives(double, SHFI_DOUBLE, SHFI_SUM, 1, 0x1p-60, 1);
    assert_gives(double, SHFI_DOUBLE, SHFI_SUM, 0x1p-1070, 0x1p-1070, 0x1p-1069);
    assert_gives(double, SHFI_DOUBLE, SHFI_MAX, 0x1p-1070, 0, 0x1p-1070);
    assert_gives(float, SHFI_FLOAT, SHFI_SUM, FLT_MAX, FLT_MAX, INFINITY);
    volatile double one = 1;

    cr_assert_gt(one + 0x1p-60, 1);
    fesetenv(FE_DFL_ENV);
}

static void compare_with_portable(const char *code)
{
    static uint8_t left[8000], right[8000], wanted[8000], got[8000];
    cau_combiner *portable, *combine;

    cr_assert_eq(cau_choose_combiner("portable", &portable), 0);
    if (cau_choose_combiner(code, &combine))
        cr_skip_test("this processor has no %s", code);
    cr_assert_neq(combine, portable);
    for (unsigned i = 0; i < 10 * COMBINATIONS; i++) {
        const struct combination how = combination_at(i);
        const size_t bytes = scramble(i + 1) % 1000 * 8;

        text_fill(left, i, 0, bytes);
        text_fill(right, ~i, 0, bytes);
        portable(how.type, how.function ? how.function : SHFI_SUM, wanted, left, right, bytes);
        combine(how.type, how.function ? how.function : SHFI_SUM, got, left, right, bytes);
        cr_assert_arr_eq(got, wanted, sizeof got);
    }
}

Test(arithmetic, avx2_gives_the_same_bits_as_portable_code_on_any_input)
{
    compare_with_portable("avx2");
}

Test(arithmetic, avx512_gives_the_same_bits_as_portable_code_on_any_input)
{
    compare_with_portable("avx512");
}

Test(arithmetic, a_combination_that_makes_no_sense_is_refused)
{
    unsigned accepted = 0;
    cau_combiner *combine;

    for (int type = -1; type < 40; type++) {
        for (int function = -1; function < 40; function++)
            accepted += cau_can_combine(type, function);
    }
    for (unsigned i = 0; i < COMBINATIONS; i++)
        cr_assert(cau_can_combine(combination_at(i).type, combination_at(i).function));
    cr_assert_eq(accepted, COMBINATIONS);
    cr_assert_eq(cau_choose_combiner("mmx", &combine), -EINVAL);
}
