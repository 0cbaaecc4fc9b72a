/*
 * Usage: handoff CPU CPU [LINES]
 *
 * Prints the time, in microseconds, for one core to see a cache line that the other wrote. With
 * LINES, a power of two, each direction goes round a ring of that many instead of using one.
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
#define MOST_LINES 4096

/* The counters guard no other data, so relaxed order is enough. */
static struct line {
    alignas(LINE_BYTES) _Atomic uint64_t counter;
} ping[MOST_LINES], pong[MOST_LINES];
static alignas(LINE_BYTES) uint64_t mask;
static _Thread_local uint64_t trips;

static void post(struct line *lines, uint64_t trip, uint64_t value)
{
    atomic_store_explicit(&lines[trip & mask].counter, value, memory_order_relaxed);
}

static uint64_t wait_for(struct line *lines, uint64_t trip)
{
    _Atomic uint64_t *counter = &lines[trip & mask].counter;
    uint64_t value;

    while ((value = atomic_load_explicit(counter, memory_order_relaxed)) < trip) {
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
    for (uint64_t trip = 1; wait_for(ping, trip) != STOP; trip++)
        post(pong, trip, trip);
    return NULL;
}

static double one_way_us(double seconds)
{
    uint64_t count = trips;
    double start = now_seconds();
    double elapsed;

    do {
        for (int trip = 0; trip < TRIPS_PER_CLOCK_READ; trip++) {
            post(ping, count + 1, count + 1);
            count = wait_for(pong, count + 1);
        }
        elapsed = now_seconds() - start;
    } while (elapsed < seconds);
    elapsed /= (double)(count - trips);
    trips = count;
    return elapsed * 1e6 / 2;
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

    if (argc == 4)
        mask = (strtoul(argv[3], NULL, 10) - 1) % MOST_LINES;
    if (argc != 3 && argc != 4) {
        fprintf(stderr, "Usage: handoff CPU CPU [LINES]\n");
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
    post(ping, trips + 1, STOP);
    pthread_join(other, NULL);
    return EXIT_SUCCESS;
}
