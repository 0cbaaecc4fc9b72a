/* shfi demo: a short run of each main benchmark, printed as one table. */
#include <argp.h>
#include <stdio.h>

#include "bench/bench.h"
#include "command.h"

enum {
    LOG2_TABLE = 22
};

static const struct demo_row {
    const struct bench_spec *benchmark;
    const char *label;
    size_t size;
} rows[] = {
    {&bench_loopback, "Loopback, 64 B frames", 64},
    {&bench_loopback, "Loopback, 1518 B frames", 1518},
    {&bench_fwd, "Forwarding, 64 B frames", 64},
    {&bench_latency, "Message latency, 8 B", 8},
    {&bench_rate, "Message rate, 8 B", 8},
    {&bench_put, "RDMA write, 1 MiB", 1 << 20},
    {&bench_atomic, "Fetching adds", 8},
    {&bench_gups, "GUPS, 2^22 words", 8},
    {&bench_barrier, "Barrier", 0},
    {&bench_allreduce, "Allreduce, 8 B", 8},
};

static void print_cell(const struct bench_settings *settings, const struct bench_result *result)
{
    const struct bench_spec *benchmark = settings->benchmark;

    printf(" %13.3f %-4s", result->value, benchmark->frames ? "Mpps" : unit_names[benchmark->unit]);
    fflush(stdout);
}

int command_demo(int argc, char **argv)
{
    static const struct argp argp = {
        .doc =
            "Run each kind of work briefly, on shared memory and on Ethernet frames, and print a "
            "table. It needs no root, hugepages or set-up.\vExample:\n  shfi demo"};

    if (argp_parse(&argp, argc, argv, 0, NULL, NULL))
        return EXIT_FAILURE;
    printf("SoftHFI %s on %s: two ranks; Ethernet frames cross DPDK memif ports\n\n", SHFI_VERSION,
           cpu_name());
    printf("%-24s %18s %18s\n", "", "shared memory", "Ethernet frames");
    for (const struct demo_row *row = rows; row < rows + RTE_DIM(rows); row++) {
        printf("%-24s", row->label);
        for (enum bench_link link = BENCH_SHM; link <= BENCH_MEMIF; link++) {
            struct bench_settings settings = {.benchmark = row->benchmark,
                                              .ranks = RTE_MIN(row->benchmark->max_ranks, 2),
                                              .link = link,
                                              .seconds = 0.2,
                                              .log2_table = LOG2_TABLE,
                                              .size_count = 1,
                                              .sizes = {row->size},
                                              .report = print_cell};
            int status = bench_run(&settings);

            if (status)
                return status;
        }
        putchar('\n');
    }
    puts("\nEvery result was checked: no errors. `shfi bench --help` has more.");
    return EXIT_SUCCESS;
}
