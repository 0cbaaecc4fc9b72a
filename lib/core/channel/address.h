/*
 * The 64-bit address of a window, from its most significant bit down:
 *
 *   | incarnation: 32 | hub: 9 | ISR: 14 | window: 9 |
 *
 * The ISR numbers the host, and the window is a number on that host. The incarnation is random, and
 * tells one opening of a window from the next. The hub field says which of the host's hubs serves
 * the window, which matters where each rank has its own.
 *
 * An address whose incarnation and hub are both 0 is a wildcard: it matches whichever window has
 * that ISR and number. Any other address is exact.
 */
#pragma once

#include <stdint.h>

#include "core/wire/wire.h"

enum {
    ADDRESS_NUMBER_BITS = 23 /* the ISR and the window together */
};

/* Returns the wildcard address of a window. */
static inline uint64_t address_of(unsigned isr, unsigned window)
{
    return (uint64_t)isr * WINDOWS_PER_ISR + window;
}

/* Returns only the ISR and the window, which is the wildcard form of the address. */
static inline uint32_t address_number(uint64_t address)
{
    return address & ((1U << ADDRESS_NUMBER_BITS) - 1);
}

static inline unsigned address_isr(uint64_t address)
{
    return address_number(address) / WINDOWS_PER_ISR;
}

static inline unsigned address_window(uint64_t address)
{
    return address % WINDOWS_PER_ISR;
}

static inline unsigned address_hub(uint64_t address)
{
    return (address >> ADDRESS_NUMBER_BITS) % WINDOWS_PER_ISR;
}

/* True if the address names one opening of a window, and so is not a wildcard. */
static inline bool address_is_exact(uint64_t address)
{
    return address >> ADDRESS_NUMBER_BITS;
}

/* True if `wanted`, which may be a wildcard, names the window whose exact address is `actual`. */
static inline bool address_matches(uint64_t wanted, uint64_t actual)
{
    return wanted == (address_is_exact(wanted) ? actual : address_number(actual));
}
