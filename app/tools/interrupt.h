/* Ending a tool's loop on SIGINT or SIGTERM. */
#pragma once

#include <signal.h>

/* Set by either, once catch_interrupts() has been called. */
extern volatile sig_atomic_t interrupted;

void catch_interrupts(void);
void pause_for(double seconds);
