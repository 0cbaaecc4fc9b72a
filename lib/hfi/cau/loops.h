/*
 * The loops that combine elements of one width, which the compiler turns into vector code.
 * arithmetic.c includes this for each width, with WORD, SIGNED_WORD, REAL and NAMED() defined.
 *
 * Floats are ordered by their bits, and every NaN becomes the same one, since processors differ on
 * both.
 */

#define SIGN ((WORD)1 << (8 * sizeof(WORD) - 1))

union NAMED(bits) {
    REAL real;
    WORD word;
};

static __rte_always_inline WORD NAMED(word_of)(REAL real)
{
    return (union NAMED(bits)){real}.word;
}

static __rte_always_inline REAL NAMED(real_of)(WORD word)
{
    return (union NAMED(bits)){.word = word}.real;
}

static __rte_always_inline WORD NAMED(add)(WORD a, WORD b)
{
    const REAL sum = NAMED(real_of)(a) + NAMED(real_of)(b);

    return NAMED(word_of)(isnan(sum) ? NAN : sum);
}

/* Picks the element with the lesser signed key; or the greater, if `flip` is all ones. */
static __rte_always_inline WORD NAMED(pick)(WORD a, WORD b, WORD a_key, WORD b_key, WORD flip)
{
    return (SIGNED_WORD)(a_key ^ flip) < (SIGNED_WORD)(b_key ^ flip) ? a : b;
}

static __rte_always_inline WORD NAMED(pick_real)(WORD a, WORD b, WORD flip)
{
    const SIGNED_WORD infinity = NAMED(word_of)(INFINITY);
    const WORD picked = NAMED(pick)(a, b, (SIGNED_WORD)a < 0 ? a ^ ~SIGN : a,
                                    (SIGNED_WORD)b < 0 ? b ^ ~SIGN : b, flip);
    const WORD unless_a = (SIGNED_WORD)(a & ~SIGN) > infinity ? NAMED(word_of)(NAN) : picked;

    return (SIGNED_WORD)(b & ~SIGN) > infinity ? NAMED(word_of)(NAN) : unless_a;
}

#define EACH(expression)                                                                           \
    _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                         \
    {                                                                                              \
        const WORD a = ((const element *)left)[i], b = ((const element *)right)[i];                \
                                                                                                   \
        ((element *)to)[i] = (expression);                                                         \
    }

static __rte_always_inline void NAMED(loops)(shfi_type type, shfi_function function, void *to,
                                             const void *left, const void *right, size_t count)
{
    typedef WORD element __attribute__((aligned(1), may_alias));
    const WORD flip = function == SHFI_MAX ? ~(WORD)0 : 0;

    if (type & SHFI_FLOAT && function == SHFI_SUM) { // NOLINT(bugprone-branch-clone): they differ
        EACH(NAMED(add)(a, b))
    } else if (type & SHFI_FLOAT) {
        EACH(NAMED(pick_real)(a, b, flip))
    } else if (function == SHFI_SUM) {
        EACH(a + b)
    } else if (function == SHFI_BIT_AND) {
        EACH(a & b)
    } else if (function == SHFI_BIT_OR) {
        EACH(a | b)
    } else if (function == SHFI_BIT_XOR) {
        EACH(a ^ b)
    } else {
        EACH(NAMED(pick)(a, b, a, b, flip ^ (type & SHFI_UINT32 ? SIGN : 0)))
    }
}

#undef EACH
#undef SIGN
#undef NAMED
#undef REAL
#undef SIGNED_WORD
#undef WORD
