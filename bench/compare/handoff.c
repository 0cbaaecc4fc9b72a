/*
 * Usage: handoff CPU CPU
 *
 * Prints the time, in microseconds, for one core to see a cache line that the other wrote.
 */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "timing.h"

#define LINE_BYTES 128
#define WARM_UP_SECONDS 0.002
#define TIMED_SECONDS 0.02
#define TRIPS_PER_CLOCK_READ 256
#define STOP UINT64_MAX

/* The counters guard no other data, so relaxed order is enough. */
static struct {
    alignas(LINE_BYTES) _Atomic uint64_t ping;
    alignas(LINE_BYTES) _Atomic uint64_t pong;
} lines;

static uint64_t wait_for_change(_Atomic uint64_t *counter, uint64_t old)
{
    uint64_t value;

    while ((value = atomic_load_explicit(counter, memory_order_relaxed)) == old) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
    return value;
}

static void *echo(void *unused)
{
    (void)unused;
    for (uint64_t count = 0; count != STOP;) {
        count = wait_for_change(&lines.ping, count);
        atomic_store_explicit(&lines.pong, count, memory_order_relaxed);
    }
    return NULL;
}

static double one_way_us(double seconds)
{
    uint64_t first = atomic_load_explicit(&lines.pong, memory_order_relaxed);
    uint64_t count = first;
    double start = now_seconds();
    double elapsed;

    do {
        for (int trip = 0; trip < TRIPS_PER_CLOCK_READ; trip++) {
            atomic_store_explicit(&lines.ping, count + 1, memory_order_relaxed);
            count = wait_for_change(&lines.pong, count);
        }
        elapsed = now_seconds() - start;
    } while (elapsed < seconds);
    return elapsed * 1e6 / (double)(count - first) / 2;
}

static int pin(pthread_t thread, const char *cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(strtoul(cpu, NULL, 10), &set);
    return pthread_setaffinity_np(thread, sizeof(set), &set);
}

int main(int argc, char **argv)
{
    pthread_t other;

    if (argc != 3) {
        fprintf(stderr, "Usage: handoff CPU CPU\n");
        return EXIT_FAILURE;
    }
    int error = pthread_create(&other, NULL, echo, NULL);
    if (!error)
        error = pin(other, argv[2]);
    if (!error)
        error = pin(pthread_self(), argv[1]);
    if (error) {
        fprintf(stderr, "handoff: cannot pin two threads: %s\n", strerror(error));
        return EXIT_FAILURE;
    }
    one_way_us(WARM_UP_SECONDS);
    printf("%.5f\n", one_way_us(TIMED_SECONDS));
    atomic_store_explicit(&lines.ping, STOP, memory_order_relaxed);
    pthread_join(other, NULL);
    return EXIT_SUCCESS;
}
