/*
 * Usage: shfi run -n 2 --bind busy_target POLLING_US COMPUTING_US GAP_US
 *
 * Times a fetching add on a rank that is computing, and so is served by its progress thread. In
 * each round both ranks poll for POLLING_US. Rank 1 then computes for COMPUTING_US, while rank 0
 * fetches from it with GAP_US between one reply and the next request. It prints the median, the
 * mean and the 99th percentile, in microseconds.
 */
#define _GNU_SOURCE 1
#include <err.h>
#include <shfi.h>
#include <stdio.h>
#include <stdlib.h>

#include "timing.h"

#define TIMED_SECONDS 1.0
#define MOST_SAMPLES 4000000

static double samples[MOST_SAMPLES];
static size_t sample_count;

static void must(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", shfi_why());
}

static void compute_until(double end)
{
    while (now_seconds() < end)
        continue;
}

/* The last one starts early enough that the other rank cannot have finished computing. */
static void fetch_until(shfi_array *array, double end, double gap)
{
    static uint64_t expected;

    for (double start; (start = now_seconds() + gap) < end && sample_count < MOST_SAMPLES;) {
        uint64_t old;

        compute_until(start);
        must(shfi_fetch(array, 1, 0, SHFI_ADD, 1, &old));
        samples[sample_count++] = (now_seconds() - start) * 1e6;
        if (old != expected++)
            errx(EXIT_FAILURE, "a fetch gave the wrong value");
    }
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

static void print_figures(void)
{
    double sum = 0;

    if (!sample_count)
        errx(EXIT_FAILURE, "the gap must be shorter than half of the computing time");
    qsort(samples, sample_count, sizeof *samples, ascending);
    for (size_t i = 0; i < sample_count; i++)
        sum += samples[i];
    printf("%.1f %.1f %.1f\n", samples[sample_count / 2], sum / sample_count,
           samples[sample_count * 99 / 100]);
}

int main(int argc, char **argv)
{
    shfi_job *job;
    shfi_array *array;

    if (argc != 4)
        errx(EXIT_FAILURE, "give the times to poll, to compute and between fetches");
    const double polling = strtod(argv[1], NULL) / 1e6, computing = strtod(argv[2], NULL) / 1e6,
                 gap = strtod(argv[3], NULL) / 1e6;

    must(shfi_join(&job));
    must(shfi_array_new(job, 1, sizeof(uint64_t), &array));
    for (int round = 0; round < TIMED_SECONDS / (polling + computing); round++) {
        for (const double end = now_seconds() + polling; now_seconds() < end;)
            must(shfi_poll(job, 0));
        must(shfi_barrier(job));
        if (shfi_rank(job) == 0)
            fetch_until(array, now_seconds() + computing / 2, gap);
        else
            compute_until(now_seconds() + computing);
        must(shfi_barrier(job));
    }
    if (shfi_rank(job) == 0)
        print_figures();
    must(shfi_leave(job));
    return 0;
}
