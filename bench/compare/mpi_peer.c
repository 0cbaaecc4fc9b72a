/*
 * Usage: mpi_peer NAME BYTES SECONDS [--malloc] [--cold] [--offset BYTES]
 *
 * The work of `shfi bench NAME`, done with MPI and reported in the same JSON.
 */
#define _GNU_SOURCE 1
#include <getopt.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "timing.h"

#define IN_FLIGHT 64
#define REPLY_BYTES 4
#define CALIBRATION_SHARE 0.125
#define COLD_BYTES ((size_t)256 << 20)

/* Each use moves on by `stride`, if the buffers are to be cold. */
struct buffer {
    char *start;
    size_t at;
};

struct work {
    int rank;
    int ranks;
    int bytes;
    size_t stride;
    struct buffer out;
    struct buffer in;
};

struct benchmark {
    const char *name;
    /* Returns how many operations it made. */
    int (*step)(struct work *work);
    enum {
        TIME,
        RATE,
        BANDWIDTH
    } unit;
    enum {
        NOTHING,
        FIRST_RANKS,
        THE_SUM
    } received; /* what the last rank must then hold, when rank r sends r + 1 */
    bool is_for_pairs;
};

static inline char *use(const struct work *work, struct buffer *buffer)
{
    char *place = buffer->start + buffer->at;

    buffer->at = buffer->at + 2 * work->stride > COLD_BYTES ? 0 : buffer->at + work->stride;
    return place;
}

static void send_to(struct work *work, int rank, int bytes)
{
    MPI_Send(use(work, &work->out), bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
}

static void receive_from(struct work *work, int rank, int bytes)
{
    MPI_Recv(use(work, &work->in), bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void start_sends(struct work *work, int rank, MPI_Request *requests)
{
    for (int i = 0; i < IN_FLIGHT; i++)
        MPI_Isend(use(work, &work->out), work->bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                  &requests[i]);
}

static void start_receives(struct work *work, int rank, MPI_Request *requests)
{
    for (int i = 0; i < IN_FLIGHT; i++)
        MPI_Irecv(use(work, &work->in), work->bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                  &requests[i]);
}

static int ping_pong(struct work *work)
{
    if (work->rank == 0)
        send_to(work, 1, work->bytes);
    receive_from(work, 1 - work->rank, work->bytes);
    if (work->rank == 1)
        send_to(work, 0, work->bytes);
    return 2;
}

/* Every other rank streams to the last, which takes them in turn. */
static int stream(struct work *work)
{
    const int last = work->ranks - 1;
    MPI_Request requests[IN_FLIGHT];
    char reply[REPLY_BYTES] = {0};

    if (work->rank != last) {
        start_sends(work, last, requests);
        MPI_Waitall(IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
        MPI_Recv(reply, sizeof reply, MPI_BYTE, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int rank = last - 1; work->rank == last && rank >= 0; rank--) {
        start_receives(work, rank, requests);
        MPI_Waitall(IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
        MPI_Send(reply, sizeof reply, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
    }
    return last * IN_FLIGHT;
}

static int stream_both_ways(struct work *work)
{
    MPI_Request requests[2 * IN_FLIGHT];

    start_receives(work, 1 - work->rank, requests);
    start_sends(work, 1 - work->rank, requests + IN_FLIGHT);
    MPI_Waitall(2 * IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
    return 2 * IN_FLIGHT;
}

static int barrier(struct work *work)
{
    (void)work;
    MPI_Barrier(MPI_COMM_WORLD);
    return 1;
}

static int allreduce(struct work *work)
{
    MPI_Allreduce(work->out.start, work->in.start, work->bytes / (int)sizeof(double), MPI_DOUBLE,
                  MPI_SUM, MPI_COMM_WORLD);
    return 1;
}

/* The root moves on at each call, so that calls cannot overlap. */
static int bcast(struct work *work)
{
    for (int root = work->ranks - 1; root >= 0; root--)
        MPI_Bcast(work->rank == root ? work->out.start : work->in.start, work->bytes, MPI_BYTE,
                  root, MPI_COMM_WORLD);
    return work->ranks;
}

static int alltoall(struct work *work)
{
    MPI_Alltoall(work->out.start, work->bytes, MPI_BYTE, work->in.start, work->bytes, MPI_BYTE,
                 MPI_COMM_WORLD);
    return 1;
}

static const struct benchmark benchmarks[] = {
    {"latency", ping_pong, TIME, FIRST_RANKS, true},
    {"rate", stream, RATE, FIRST_RANKS, true},
    {"bandwidth", stream, BANDWIDTH, FIRST_RANKS, true},
    {"duplex", stream_both_ways, BANDWIDTH, FIRST_RANKS, true},
    {"incast", stream, BANDWIDTH, FIRST_RANKS, false},
    {"barrier", barrier, TIME, NOTHING, false},
    {"allreduce", allreduce, TIME, THE_SUM, false},
    {"bcast", bcast, TIME, FIRST_RANKS, false},
    {"alltoall", alltoall, TIME, FIRST_RANKS, false},
};

static const struct benchmark *find_benchmark(const char *name)
{
    for (size_t i = 0; i < sizeof(benchmarks) / sizeof(benchmarks[0]); i++) {
        if (strcmp(benchmarks[i].name, name) == 0)
            return &benchmarks[i];
    }
    return NULL;
}

struct timing {
    double seconds;
    long operations;
};

/* Every rank gets the slowest one's time, so that they agree on the length of the next loop. */
static struct timing time_steps(const struct benchmark *benchmark, struct work *work, long steps)
{
    struct timing timing = {0};

    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_seconds();
    for (long i = 0; i < steps; i++)
        timing.operations += benchmark->step(work);
    timing.seconds = now_seconds() - start;
    MPI_Allreduce(MPI_IN_PLACE, &timing.seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return timing;
}

static double us_per_operation(const struct benchmark *benchmark, struct work *work, double seconds)
{
    long steps = 1;
    struct timing timing;

    time_steps(benchmark, work, steps); /* makes the connections */
    while ((timing = time_steps(benchmark, work, steps)).seconds < seconds * CALIBRATION_SHARE)
        steps *= 2;
    timing = time_steps(benchmark, work, 1 + (long)((double)steps * seconds / timing.seconds));
    return timing.seconds * 1e6 / (double)timing.operations;
}

struct options {
    int is_plain;
    int is_cold;
    size_t offset;
};

static void measure(const struct benchmark *benchmark, struct work *work, double seconds,
                    struct options options)
{
    const size_t bytes = (size_t)work->bytes * (benchmark->step == alltoall ? work->ranks : 1);
    const size_t room = options.is_cold && bytes < COLD_BYTES ? COLD_BYTES : bytes;
    const int received[] = {0, 1, work->ranks * (work->ranks + 1) / 2};
    char *out = new_buffer(options.offset + room, !options.is_plain);
    char *in = new_buffer(2 * options.offset + room, !options.is_plain);
    double value = work->rank + 1;

    work->out.start = out + options.offset;
    work->in.start = in + 2 * options.offset;
    work->stride = options.is_cold ? (bytes / 64 + 1) * 64 : 0;
    for (size_t at = 0; at + sizeof value <= room; at += sizeof(double))
        memcpy(work->out.start + at, &value, sizeof value);
    double us = us_per_operation(benchmark, work, seconds);
    if (work->rank == work->ranks - 1) {
        static const char *const units[] = {"us", "Mops", "GB/s"};
        const double values[] = {us, 1 / us, work->bytes / us / 1e3};
        int errors = 0;

        for (size_t at = 0; at + sizeof value <= (size_t)work->bytes; at += sizeof(double)) {
            memcpy(&value, work->in.start + at, sizeof value);
            errors += value != received[benchmark->received];
        }
        printf("{\"name\": \"%s\", \"value\": %g, \"unit\": \"%s\", \"errors\": %d}\n",
               benchmark->name, values[benchmark->unit], units[benchmark->unit], errors);
    }
    free(out);
    free(in);
}

static bool read_options(int argc, char **argv, struct options *options)
{
    const struct option known[] = {{"malloc", no_argument, &options->is_plain, true},
                                   {"cold", no_argument, &options->is_cold, true},
                                   {"offset", required_argument, NULL, 'o'},
                                   {0}};

    for (int key; (key = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (key == '?')
            return false;
        if (key == 'o')
            options->offset = strtoul(optarg, NULL, 10);
    }
    return argc - optind == 3;
}

int main(int argc, char **argv)
{
    struct options options = {0};
    struct work work = {0};

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &work.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &work.ranks);

    const struct benchmark *benchmark =
        read_options(argc, argv, &options) ? find_benchmark(argv[optind]) : NULL;

    work.bytes = benchmark ? (int)strtol(argv[optind + 1], NULL, 10) : 0;
    bool usable =
        work.bytes > 0 && (work.ranks == 2 || (work.ranks > 2 && !benchmark->is_for_pairs));

    if (usable)
        measure(benchmark, &work, strtod(argv[optind + 2], NULL), options);
    else if (work.rank == 0)
        fprintf(stderr,
                "Usage: mpi_peer NAME BYTES SECONDS [--malloc] [--cold] [--offset BYTES]\n");
    MPI_Finalize();
    return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}
