/*
 * Using DPDK from inside a library: starting the EAL without the program noticing, and releasing
 * our resources before the program's rte_eal_cleanup() takes them away.
 */
#pragma once

#include "net/port/port.h"

/* True for a --vdev string, and false for a PCI address. */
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
 * Between these two calls, an rte_eal_cleanup() on another thread waits before it takes anything
 * away. Call eal_start() after eal_hold(), to learn whether the cleanup has begun already. The
 * calls nest.
 */
void eal_hold(void);
void eal_release(void);

/* Has rte_eal_cleanup() call run(object) before it removes any device. The newest runs first. */
void cleanup_hook_add(struct cleanup_hook *hook, void (*run)(void *), void *object);

/*
 * Removes a hook, and waits if another thread is running it. The hook may be all zeros, or may have
 * run already.
 */
void cleanup_hook_remove(struct cleanup_hook *hook);

/*
 * Runs work() on the EAL's interrupt thread and waits for it, so that it cannot race with any
 * driver's interrupt handler.
 */
void eal_between_interrupts(void (*work)(void *), void *argument);

/* DPDK's last log message, if we started the EAL. Otherwise it went to the program's log. */
const char *eal_last_message(void);
