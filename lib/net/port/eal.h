/* Using DPDK from inside a library: starting it unnoticed, and letting go before it ends. */
#pragma once

#include "net/port/port.h"

static inline bool device_is_virtual(const char *device)
{
    return device_is(device, "net_");
}

/*
 * Starts the EAL, unless the program has its own. Hugepages and PCI are used only if one of the
 * plan's devices is a PCI address. It fails once rte_eal_cleanup() has begun.
 */
int eal_start(const struct ports_plan *plan);

/*
 * Between these, an rte_eal_cleanup() on another thread waits before it takes anything away. Call
 * eal_start() after the first, to learn whether it is too late. They nest.
 */
void eal_hold(void);
void eal_release(void);

/* rte_eal_cleanup() runs these, newest first, before it removes any device. */
void cleanup_hook_add(struct cleanup_hook *hook, void (*run)(void *), void *object);

/* Waits if another thread is running the hook. It may be all zeros, or have run already. */
void cleanup_hook_remove(struct cleanup_hook *hook);

/* Runs work() on the EAL's interrupt thread and waits for it, so it races with no driver's handler.
 */
void eal_between_interrupts(void (*work)(void *), void *argument);

/* DPDK's last complaint, if the EAL is ours; otherwise it went to the program's log. */
const char *eal_complaint(void);
