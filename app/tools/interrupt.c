#include "interrupt.h"

#include "core/base/machine.h"

volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
    interrupted = 1;
}

void catch_interrupts(void)
{
    /* A second signal ends the program, in case it is blocked writing to a slow reader. */
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void pause_for(double seconds)
{
    uint64_t ns = seconds * SECOND;

    if (!interrupted)
        nanosleep(&(struct timespec){ns / SECOND, ns % SECOND}, NULL);
}
