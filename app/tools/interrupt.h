/* Ending a tool's loop on SIGINT or SIGTERM. */
#pragma once

#include <signal.h>

/* Set by either signal, once catch_interrupts() has been called. */
extern volatile sig_atomic_t interrupted;

void catch_interrupts(void);

/* Sleeps, unless a signal has come or until one does. */
void pause_for(double seconds);
