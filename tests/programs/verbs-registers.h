/* Whether a call leaves the upper halves of the vector registers in use, which slows SSE code. */
#pragma once

#include <err.h>
#include <stdlib.h>

static bool watches_registers;

#ifdef __x86_64__
#include <cpuid.h>

enum {
    XSAVE_LEAF = 0xD,
    HAS_XGETBV_1 = 1 << 2,
    UPPER_HALVES = 1 << 2 | 1 << 6, /* of the first 16 YMM and ZMM registers */
};

static inline bool registers_are_dirty(void)
{
    unsigned low, high;

    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1));
    return low & UPPER_HALVES;
}

static inline void registers_clean(void)
{
    __asm__ volatile("vzeroupper");
}

/* A processor may report them as in use at all times. */
static inline bool registers_can_be_watched(void)
{
    unsigned a, b, c, d;

    if (!__builtin_cpu_supports("avx") || !__get_cpuid_count(XSAVE_LEAF, 1, &a, &b, &c, &d) ||
        !(a & HAS_XGETBV_1))
        return false;
    registers_clean();
    return !registers_are_dirty();
}
#else
#define registers_are_dirty() false
#define registers_clean() (void)0
#define registers_can_be_watched() false
#endif

static inline int registers_check(int result, const char *call)
{
    if (watches_registers && registers_are_dirty())
        errx(EXIT_FAILURE, "the vector registers are dirty after %s", call);
    return result;
}

#define WATCHED(call)                                                                              \
    (watches_registers ? registers_clean() : (void)0, registers_check(call, #call))
