/* The benchmarks, as `shfi bench` and `shfi demo` run them. */
#pragma once

#include <err.h>

#include "net/link/faults.h"
#include "shfi.h"

enum bench_link {
    BENCH_SHM,
    BENCH_MEMIF,
    BENCH_VETH,
    /* Under a launcher: */
    BENCH_UDP,    /* each rank has a hub on a socket */
    BENCH_FABRIC, /* as the fabric file says */
};

extern const char *const bench_link_names[5];

/* Stands for the simple IMIX, of 64, 594 and 1518 bytes as 7:4:1. */
#define SIZE_IMIX SIZE_MAX
#define IMIX_MEAN_BYTES ((7 * 64 + 4 * 594 + 1518) / 12.0)

/* What was measured for one size. */
struct bench_result {
    size_t size;
    double value; /* in the benchmark's unit */
    double median;
    double p99;
    double longest; /* these three are set only if the unit is a time */
    double seconds;
    uint64_t operations;
    uint64_t errors;
    uint64_t lost;   /* of the benchmark's own frames; each is an error too */
    uint64_t frames; /* this and the next two count the hubs' Ethernet frames */
    uint64_t dropped;
    uint64_t resent;
    const char *pages; /* the size of the buffers' pages, as text */
};

/* What to run, and how. */
struct bench_settings {
    const struct bench_spec *benchmark;
    int ranks;
    enum bench_link link;
    struct fault_rates faults;
    double seconds;
    unsigned log2_table;
    bool simple_api;   /* use shfi.h rather than shfi/window.h */
    bool plain_memory; /* use malloc() rather than shfi_alloc() */
    bool cold;         /* each operation has new buffers, out of more than the caches hold */
    size_t offset;     /* of what is sent, into its page; what is received has twice that */
    int idle_peers;
    bool launched; /* a launcher such as mpirun has started the ranks */
    size_t size_count;
    size_t sizes[64];
    const char *port; /* the DPDK driver that is the wire */

    /* Runs in rank 0, for each size. */
    void (*report)(const struct bench_settings *settings, const struct bench_result *result);
    void *context;
};

/* One rank's view of a run. */
struct trial {
    const struct bench_settings *settings;
    shfi_job *job;
    int rank;
    size_t size;
    bool checking; /* every byte is written anew and checked, untimed */
    uint64_t errors;
    uint64_t lost;
    const char *pages;
    struct shfi_window *other_host; /* the second host's window, in a loopback on a wire */
    void *state;                    /* the benchmark's own, from its open() */
};

enum unit {
    UNIT_MICROSECONDS,
    UNIT_MOPS,
    UNIT_GIGABYTES,
    UNIT_GUPS,
};

extern const char *const unit_names[4];

struct bench_spec {
    const char *name;
    const char *work; /* a description, for --help and the table's heading */
    enum unit unit;
    int min_ranks;
    int max_ranks;
    size_t min_size;
    size_t max_size;
    /* the first and last, doubling; zeros for frames, or if it has no size */
    size_t default_sizes[2];
    bool frames;   /* moves Ethernet frames, by default of RFC 2544's sizes and IMIX */
    bool once;     /* has a fixed amount of work */
    bool in_pairs; /* moves buffers in pairs, so it heeds `cold`, `offset` and `idle_peers` */

    void (*open)(struct trial *trial);
    /* Does the work `rounds` times, and returns the operations that count as this rank's. */
    uint64_t (*run)(struct trial *trial, uint64_t rounds);
    /* For work that is done once: checks its outcome. */
    void (*verify)(struct trial *trial);
    void (*close)(struct trial *trial);
};

extern const struct bench_spec bench_latency, bench_rate, bench_bandwidth, bench_duplex,
    bench_incast, bench_loopback, bench_fwd, bench_put, bench_get, bench_atomic, bench_overtake,
    bench_gups, bench_barrier, bench_allreduce, bench_bcast, bench_alltoall;

/*
 * Runs a benchmark. It starts the ranks in a fabric of their own or, under a launcher, runs as one
 * rank. Returns an exit status, which is 1 if there was any error.
 */
int bench_run(struct bench_settings *settings);

/* A `report` that prints a table's row, and one that prints a line of JSON. */
void report_text(const struct bench_settings *settings, const struct bench_result *result);
void report_json(const struct bench_settings *settings, const struct bench_result *result);

/* The CPU's model name, from /proc/cpuinfo. */
const char *cpu_name(void);

/* Returns a libshfi call's result, or ends the rank with a message if that is an error. */
static inline int must(int status)
{
    if (unlikely(status < 0))
        errx(EXIT_FAILURE, "%s", shfi_why());
    return status;
}

/* Returns zeroed, page-aligned memory, or ends the rank. */
void *must_allocate(size_t bytes);

/* Names the size of the pages under memory that the window allocated. */
const char *pages_of(const struct shfi_window *window, const void *memory);

/*
 * Returns this rank's partner, or -1 for the odd rank out. Each rank of the first half leads a pair
 * with one of the second.
 */
static inline int bench_partner(const struct trial *trial)
{
    int half = trial->settings->ranks / 2;

    return trial->rank < half       ? trial->rank + half
           : trial->rank < 2 * half ? trial->rank - half
                                    : -1;
}

/* These write and check a pattern that depends on `seed` and on each byte's position. */
void pattern_fill(void *data, size_t length, uint64_t seed);
bool pattern_holds(const void *data, size_t length, uint64_t seed);
