/* Starting DPDK from inside a library, without the program noticing. */
#pragma once

#include "port/port.h"

static inline bool device_is_virtual(const char *device)
{
    return device_is(device, "net_");
}

/*
 * Starts the EAL, unless the program has its own. Hugepages and PCI are used only if one of the
 * plan's devices is a PCI address.
 */
int eal_start(const struct ports_plan *plan);

/* Runs work() on the EAL's interrupt thread and waits for it, so it races with no driver's handler.
 */
void eal_between_interrupts(void (*work)(void *), void *argument);

/* DPDK's last complaint, if the EAL is ours; otherwise it went to the program's log. */
const char *eal_complaint(void);
