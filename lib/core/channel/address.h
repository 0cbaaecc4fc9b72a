/*
 * An address is | incarnation: 32 | hub: 9 | ISR: 14 | window: 9 |. With the first two 0 it stands
 * for any window that has the number. The hub matters where each rank of a host has its own.
 */
#pragma once

#include <stdint.h>

#include "core/wire/wire.h"

enum {
    ADDRESS_NUMBER_BITS = 23
};

static inline uint64_t address_of(unsigned isr, unsigned window)
{
    return (uint64_t)isr * WINDOWS_PER_ISR + window;
}

/* The address without its incarnation. */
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

static inline bool address_is_exact(uint64_t address)
{
    return address >> ADDRESS_NUMBER_BITS;
}

static inline bool address_matches(uint64_t wanted, uint64_t actual)
{
    return wanted == (address_is_exact(wanted) ? actual : address_number(actual));
}
