/* Whether the upper halves of the vector registers are in use, which slows SSE code. */
#pragma once

#ifdef __x86_64__
#include <cpuid.h>

static inline bool vector_registers_are_dirty(void)
{
    constexpr unsigned upper_halves = 1 << 2 | 1 << 6; /* of the first 16 YMM and ZMM registers */
    unsigned low, high;

    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1));
    return low & upper_halves;
}

static inline void clean_vector_registers(void)
{
    __asm__ volatile("vzeroupper");
}

/*
 * True if the two functions above work here. Some processors report the registers as always in use.
 */
static inline bool can_see_vector_state(void)
{
    constexpr unsigned xsave_leaf = 0xD;
    constexpr unsigned has_xgetbv_1 = 1 << 2;
    unsigned a, b, c, d;

    if (!__builtin_cpu_supports("avx") || !__get_cpuid_count(xsave_leaf, 1, &a, &b, &c, &d) ||
        !(a & has_xgetbv_1))
        return false;
    clean_vector_registers();
    return !vector_registers_are_dirty();
}
#else
#define vector_registers_are_dirty() false
#define clean_vector_registers() (void)0
#define can_see_vector_state() false
#endif
