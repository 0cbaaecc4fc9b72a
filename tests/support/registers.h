/* The state of the processor's vector registers. */
#pragma once

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* False where the processor cannot say which registers are in use. */
static inline bool can_see_vector_state(void)
{
#ifdef __x86_64__
    unsigned eax, ebx, ecx, edx;

    return __builtin_cpu_supports("avx") && __get_cpuid_count(0xD, 1, &eax, &ebx, &ecx, &edx) &&
           eax & 1U << 2;
#else
    return false;
#endif
}

/* True if the upper halves of the AVX or AVX-512 registers are in use, which slows SSE code. */
static inline bool vector_registers_are_dirty(void)
{
#ifdef __x86_64__
    unsigned low, high;

    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1));
    return low & (1U << 2 | 1U << 6);
#else
    return false;
#endif
}
