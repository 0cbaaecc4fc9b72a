/* The CAU's steps and arithmetic, with every member in one process. */
#include <criterion/criterion.h>
#include <errno.h>
#include <math.h>

#include "cau/reduction.h"
#include "support/random.h"

enum {
    MOST = 40
};

static struct member {
    struct cau_plan plan;
    struct reduction reduction;
    unsigned step;
    bool has_mail[MOST];
    _Alignas(8) uint8_t mail[MOST][LINE_BYTES];
} members[MOST];

static bool take_step(size_t me)
{
    struct member *member = &members[me];
    struct cau_step step = member->plan.steps[member->step];
    size_t other = member->plan.neighbours[step.edge];

    if (step.action <= CAU_SEND_MULTICAST) {
        struct header header =
            reduction_header(&member->reduction, (struct header){{0}}, step.action);

        cr_assert_not(members[other].has_mail[me], "an edge carried two packets one way");
        reduction_write(&member->reduction,
                        memcpy(members[other].mail[me], &header, sizeof header));
        return members[other].has_mail[me] = true;
    }
    if (member->has_mail[other])
        reduction_read(&member->reduction, step.action, member->mail[other]);
    return member->has_mail[other];
}

/* Members take their steps in a random order. Each one's `values` become its result. */
static void reduce(size_t count, const uint32_t *hosts, shfi_type type, shfi_function function,
                   uint64_t values[][CAU_LANES], uint64_t seed)
{
    size_t finished = 0;

    memset(members, 0, count * sizeof *members);
    for (size_t i = 0; i < count; i++) {
        cr_assert_eq(cau_plan(&members[i].plan, hosts, count, i), 0);
        reduction_begin(&members[i].reduction, 0, type, (unsigned)function, CAU_LANES, values[i],
                        CAU_LANES);
        finished += members[i].plan.step_count == 0;
    }
    for (int tries = 0; finished < count; tries++) {
        size_t i = random_below(&seed, count);

        cr_assert_lt(tries, 100000, "the members wait for each other");
        if (members[i].step < members[i].plan.step_count && take_step(i))
            finished += ++members[i].step == members[i].plan.step_count;
    }
    for (size_t i = 0; i < count; i++) {
        reduction_result(&members[i].reduction, values[i]);
        cr_assert_eq(members[i].reduction.status, 0);
        cr_assert_arr_eq(values[i], values[0], CAU_LANES * cau_type_bytes(type));
    }
}

Test(cau, every_member_counts_once_in_any_placement)
{
    uint64_t seed = 1;

    for (size_t count = 1; count <= MOST; count++) {
        for (uint32_t spread = 1; spread <= 64; spread *= 2) {
            uint64_t values[MOST][CAU_LANES] = {0};
            uint32_t hosts[MOST];
            size_t crossing = 0;

            for (size_t i = 0; i < count; i++) {
                hosts[i] = random_below(&seed, spread);
                values[i][0] = UINT64_C(1) << i;
            }
            reduce(count, hosts, SHFI_UINT64, SHFI_SUM, values, seed);
            cr_assert_eq(values[0][0], (UINT64_C(1) << count) - 1);

            uint64_t used = 0;

            for (size_t i = 0; i < count; i++) {
                used |= UINT64_C(1) << hosts[i];
                for (unsigned edge = 0; edge < members[i].plan.edge_count; edge++)
                    crossing += hosts[members[i].plan.neighbours[edge]] != hosts[i];
            }
            cr_assert_eq(crossing, 2U * (__builtin_popcountl(used) - 1), "a host spoke twice");
        }
    }
}

Test(cau, a_float_sum_has_the_same_bits_in_any_order_of_arrival)
{
    const uint32_t hosts[MOST] = {[20] = 1, [21] = 1, [30] = 2};
    uint64_t first[CAU_LANES];

    for (uint64_t run = 0; run < 50; run++) {
        uint64_t values[MOST][CAU_LANES];

        for (size_t i = 0; i < MOST * CAU_LANES; i++) {
            double value = ldexp((int32_t)scramble(i), scramble(i + 999) % 40);

            memcpy(&values[i / CAU_LANES][i % CAU_LANES], &value, sizeof value);
        }
        reduce(MOST, hosts, SHFI_DOUBLE, SHFI_SUM, values, run << 20);
        if (run == 0)
            memcpy(first, values[0], sizeof first);
        cr_assert_arr_eq(values[0], first, sizeof first);
    }
}

#define assert_gives(c_type, type, function, a, b, wanted)                                         \
    do {                                                                                           \
        uint64_t values[2][CAU_LANES] = {0};                                                       \
        memcpy(values[0], &(c_type){a}, sizeof(c_type));                                           \
        memcpy(values[1], &(c_type){b}, sizeof(c_type));                                           \
        reduce(2, (uint32_t[]){0, 0}, type, function, values, 0);                                  \
        cr_assert_arr_eq(values[0], &(c_type){wanted}, sizeof(c_type));                            \
    } while (0)

Test(cau, integers_keep_their_width_and_sign)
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

Test(cau, floats_treat_nan_and_signed_zero_as_promised)
{
    assert_gives(float, SHFI_FLOAT, SHFI_SUM, 1.5F, 2.25F, 3.75F);
    assert_gives(float, SHFI_FLOAT, SHFI_MAX, -3, -2, -2);
    assert_gives(float, SHFI_FLOAT, SHFI_MIN, 1, NAN, NAN);
    assert_gives(double, SHFI_DOUBLE, SHFI_MAX, NAN, 1, NAN);
    assert_gives(double, SHFI_DOUBLE, SHFI_MIN, 0.0, -0.0, -0.0);
    assert_gives(double, SHFI_DOUBLE, SHFI_MAX, -0.0, 0.0, 0.0);
    assert_gives(double, SHFI_DOUBLE, SHFI_SUM, INFINITY, -INFINITY, NAN);
}

Test(cau, a_combination_that_makes_no_sense_is_refused)
{
    cr_assert_eq(cau_check(SHFI_DOUBLE, SHFI_BIT_XOR), -EINVAL);
    cr_assert_eq(cau_check(5, SHFI_SUM), -EINVAL);
    cr_assert_eq(cau_check(SHFI_INT32, 9), -EINVAL);
    cr_assert_eq(cau_check(SHFI_UINT64, SHFI_BIT_OR), 0);
}
