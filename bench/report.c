/* Results, as tables in the field's usual shapes and as JSON. */
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "bench/bench.h"

const char *cpu_name(void)
{
    static char name[128] = "unknown CPU";
    FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256];

    while (file && fgets(line, sizeof line, file) &&
           sscanf(line, "model name : %127[^\n]", name) != 1)
        ;
    if (file)
        fclose(file);
    return name;
}

static double mean_bytes(const struct bench_result *result)
{
    return result->size == SIZE_IMIX ? IMIX_MEAN_BYTES : (double)result->size;
}

static double gigabits(const struct bench_result *result)
{
    return result->value * mean_bytes(result) * 8 / 1e3;
}

static void print_random_access(const struct bench_settings *settings,
                                const struct bench_result *result)
{
    printf("Total main table size = 2^%u = %" PRIu64 " words\n", settings->log2_table,
           UINT64_C(1) << settings->log2_table);
    printf("Number of updates     = %" PRIu64 "\n", result->operations);
    printf("Real time used        = %.6f seconds\n", result->seconds);
    printf("%.9f billion (10^9) updates per second [GUP/s]\n", result->value);
    printf("%.9f billion (10^9) updates per rank per second [GUP/s]\n",
           result->value / settings->ranks);
    printf("Found %" PRIu64 " errors (%s)\n", result->errors, result->errors ? "failed" : "passed");
}

static void print_row(const struct bench_settings *settings, const struct bench_result *result)
{
    const struct bench_spec *benchmark = settings->benchmark;
    bool timed = benchmark->unit == UNIT_MICROSECONDS;

    if (result->size == settings->sizes[0]) {
        printf("%10s %12s", "bytes",
               benchmark->frames ? "Mpps"
               : timed           ? "mean us"
                                 : unit_names[benchmark->unit]);
        if (timed || benchmark->frames)
            printf(" %12s %12s", timed ? "median us" : "Gb/s", timed ? "99% us" : "lost");
        printf(" %8s\n", "errors");
    }
    if (result->size == SIZE_IMIX)
        printf("%10s %12.3f", "IMIX", result->value);
    else
        printf("%10zu %12.3f", result->size, result->value);
    if (timed)
        printf(" %12.3f %12.3f", result->median, result->p99);
    if (benchmark->frames)
        printf(" %12.3f %12" PRIu64, gigabits(result), result->lost);
    printf(" %8" PRIu64 "\n", result->errors);
}

void report_text(const struct bench_settings *settings, const struct bench_result *result)
{
    if (result->size == settings->sizes[0])
        printf("# %s\n# %d rank%s, link %s, port %s, %s pages, %s\n", settings->benchmark->work,
               settings->ranks, settings->ranks == 1 ? "" : "s", bench_link_names[settings->link],
               settings->port, result->pages, cpu_name());
    if (settings->benchmark == &bench_gups)
        print_random_access(settings, result);
    else
        print_row(settings, result);
    if (faults_any(&settings->faults))
        printf("# Ethernet frames: %" PRIu64 " sent, %" PRIu64 " dropped, %" PRIu64 " sent again\n",
               result->frames, result->dropped, result->resent);
    fflush(stdout);
}

void report_json(const struct bench_settings *settings, const struct bench_result *result)
{
    const struct bench_spec *benchmark = settings->benchmark;
    json_t *line = json_pack(
        "{ss ss si sI sf ss sI sI sI sI sI sf ss ss ss}", "name", benchmark->name, "link",
        bench_link_names[settings->link], "ranks", settings->ranks, "size",
        (json_int_t)round(mean_bytes(result)), "value", result->value, "unit",
        unit_names[benchmark->unit], "errors", (json_int_t)result->errors, "frames",
        (json_int_t)result->frames, "dropped", (json_int_t)result->dropped, "resent",
        (json_int_t)result->resent, "operations", (json_int_t)result->operations, "seconds",
        result->seconds, "cpu", cpu_name(), "port", settings->port, "pages", result->pages);

    if (benchmark->unit == UNIT_MICROSECONDS)
        json_object_update_new(line, json_pack("{sf sf sf}", "median", result->median, "p99",
                                               result->p99, "longest", result->longest));
    if (benchmark->frames)
        json_object_update_new(line, json_pack("{sf sI sb}", "gbps", gigabits(result), "lost",
                                               (json_int_t)result->lost, "imix",
                                               result->size == SIZE_IMIX));
    if (benchmark == &bench_gups)
        json_object_set_new(line, "log2_table", json_integer(settings->log2_table));
    json_dumpf(line, stdout, JSON_REAL_PRECISION(6));
    json_decref(line);
    putchar('\n');
    fflush(stdout);
}
