#include "cau/reduction.h"

#include <errno.h>
#include <math.h>

#include "base/error.h"

int cau_check(shfi_type type, shfi_function function)
{
    bool floating = type == SHFI_FLOAT || type == SHFI_DOUBLE;

    if (!floating && (type & ~(SHFI_INT64 | SHFI_UINT32)))
        return fail(EINVAL, "%d is not an shfi_type", type);
    if (function == SHFI_SUM || function == SHFI_MIN || function == SHFI_MAX)
        return 0;
    if (function != SHFI_BIT_AND && function != SHFI_BIT_OR && function != SHFI_BIT_XOR)
        return fail(EINVAL, "%d is not an shfi_function", function);
    return floating ? fail(EINVAL, "bitwise %s needs an integer type", cau_function_name(function))
                    : 0;
}

union lane {
    uint64_t bits;
    double f64;
};

union half_lane {
    uint32_t bits;
    float f32;
};

static double value_of(shfi_type type, uint64_t bits)
{
    return type == SHFI_DOUBLE ? (union lane){bits}.f64 : (union half_lane){bits}.f32;
}

static uint64_t combine_floats(shfi_type type, enum cau_function function, uint64_t left,
                               uint64_t right)
{
    double a = value_of(type, left);
    double b = value_of(type, right);

    /* Chosen here, because processors differ on which NaN a sum gives. */
    if (unlikely(isnan(a) || isnan(b)))
        return isnan(a) ? left : right;
    if (function != CAU_SUM)
        return (a < b || (a == b && signbit(a))) == (function == CAU_MIN) ? left : right;
    if (unlikely(isnan(a + b)))
        return type == SHFI_DOUBLE ? (union lane){.f64 = NAN}.bits
                                   : (union half_lane){.f32 = NAN}.bits;
    return type == SHFI_DOUBLE ? (union lane){.f64 = a + b}.bits
                               : (union half_lane){.f32 = (float)a + (float)b}.bits;
}

static bool is_less(shfi_type type, uint64_t a, uint64_t b)
{
    if (type == SHFI_INT32)
        return (int32_t)a < (int32_t)b;
    if (type == SHFI_UINT32)
        return (uint32_t)a < (uint32_t)b;
    return type == SHFI_INT64 ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t combine(shfi_type type, enum cau_function function, uint64_t left, uint64_t right)
{
    if (type & SHFI_FLOAT)
        return combine_floats(type, function, left, right);
    switch (function) {
    case CAU_SUM:
        return cau_type_bytes(type) == 8 ? left + right : (uint32_t)(left + right);
    case CAU_AND:
        return left & right;
    case CAU_OR:
        return left | right;
    case CAU_XOR:
        return left ^ right;
    default:
        return is_less(type, left, right) == (function == CAU_MIN) ? left : right;
    }
}

void reduction_combine(struct reduction *reduction, enum cau_action action, const uint8_t *packet)
{
    for (unsigned i = 0; i < reduction->lane_count; i++) {
        uint64_t theirs = be64toh(fifo_load(packet + WIRE_END_cau + 8 * i));
        uint64_t ours = reduction->lanes[i];
        bool ours_first = action == CAU_COMBINE_AFTER;

        reduction->lanes[i] = action == CAU_TAKE_RESULT
                                  ? theirs
                                  : combine(reduction->type, reduction->function,
                                            ours_first ? ours : theirs, ours_first ? theirs : ours);
    }
}
