/*
 * Usage: mpi_peer NAME BYTES SECONDS [--malloc], as two ranks or, for allreduce, more
 *
 * The work of `shfi bench NAME`, done with MPI and reported in the same JSON.
 */
#define _GNU_SOURCE 1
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

struct work {
    int rank;
    int bytes;
    double *out;
    double *in;
};

struct benchmark {
    const char *name;
    void (*step)(const struct work *work);
    int operations_per_step;
    enum {
        TIME,
        RATE,
        BANDWIDTH
    } unit;
    enum {
        NOTHING,
        FIRST_RANKS,
        THE_SUM
    } received; /* what rank 1 must then hold, when rank r sends r + 1 */
};

static void send_to_peer(const struct work *work, int bytes)
{
    MPI_Send(work->out, bytes, MPI_BYTE, 1 - work->rank, 0, MPI_COMM_WORLD);
}

static void receive_from_peer(const struct work *work, int bytes)
{
    MPI_Recv(work->in, bytes, MPI_BYTE, 1 - work->rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void ping_pong(const struct work *work)
{
    if (work->rank == 0)
        send_to_peer(work, work->bytes);
    receive_from_peer(work, work->bytes);
    if (work->rank == 1)
        send_to_peer(work, work->bytes);
}

static void stream(const struct work *work)
{
    MPI_Request requests[IN_FLIGHT];

    for (int i = 0; i < IN_FLIGHT; i++) {
        if (work->rank == 0)
            MPI_Isend(work->out, work->bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(work->in, work->bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
    if (work->rank == 0)
        receive_from_peer(work, REPLY_BYTES);
    else
        send_to_peer(work, REPLY_BYTES);
}

static void barrier(const struct work *work)
{
    (void)work;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(const struct work *work)
{
    MPI_Allreduce(work->out, work->in, work->bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
}

/* The root moves on at each call, so that calls cannot overlap. */
static void bcast(const struct work *work)
{
    for (int root = 0; root < 2; root++)
        MPI_Bcast(work->rank == root ? work->out : work->in, work->bytes, MPI_BYTE, root,
                  MPI_COMM_WORLD);
}

static void alltoall(const struct work *work)
{
    MPI_Alltoall(work->out, work->bytes, MPI_BYTE, work->in, work->bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static const struct benchmark benchmarks[] = {
    {"latency", ping_pong, 2, TIME, FIRST_RANKS},
    {"rate", stream, IN_FLIGHT, RATE, FIRST_RANKS},
    {"bandwidth", stream, IN_FLIGHT, BANDWIDTH, FIRST_RANKS},
    {"barrier", barrier, 1, TIME, NOTHING},
    {"allreduce", allreduce, 1, TIME, THE_SUM},
    {"bcast", bcast, 2, TIME, FIRST_RANKS},
    {"alltoall", alltoall, 1, TIME, FIRST_RANKS},
};

static const struct benchmark *find_benchmark(const char *name)
{
    for (size_t i = 0; i < sizeof(benchmarks) / sizeof(benchmarks[0]); i++) {
        if (strcmp(benchmarks[i].name, name) == 0)
            return &benchmarks[i];
    }
    return NULL;
}

/* Both ranks get rank 0's time, so that they agree on the length of the next loop. */
static double time_steps(const struct benchmark *benchmark, const struct work *work, long steps)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_seconds();
    for (long i = 0; i < steps; i++)
        benchmark->step(work);
    double elapsed = now_seconds() - start;
    MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return elapsed;
}

static double us_per_operation(const struct benchmark *benchmark, const struct work *work,
                               double seconds)
{
    long steps = 1;
    double elapsed;

    time_steps(benchmark, work, steps); /* makes the connection */
    while ((elapsed = time_steps(benchmark, work, steps)) < seconds * CALIBRATION_SHARE)
        steps *= 2;
    steps = 1 + (long)((double)steps * seconds / elapsed);
    return time_steps(benchmark, work, steps) * 1e6 / (double)steps /
           benchmark->operations_per_step;
}

static void measure(const struct benchmark *benchmark, int rank, int ranks, int bytes,
                    double seconds, bool huge)
{
    const size_t count = (size_t)bytes / sizeof(double);
    const size_t blocks = benchmark->step == alltoall ? ranks : 1;
    const int received[] = {0, 1, ranks * (ranks + 1) / 2};
    struct work work = {rank, bytes, new_buffer(blocks * bytes, huge),
                        new_buffer(blocks * bytes, huge)};

    for (size_t i = 0; i < blocks * count; i++)
        work.out[i] = rank + 1;
    double us = us_per_operation(benchmark, &work, seconds);
    if (rank == 1) {
        static const char *const units[] = {"us", "Mops", "GB/s"};
        const double values[] = {us, 1 / us, bytes / us / 1e3};
        int errors = 0;

        for (size_t i = 0; i < count; i++)
            errors += work.in[i] != received[benchmark->received];
        printf("{\"name\": \"%s\", \"value\": %g, \"unit\": \"%s\", \"errors\": %d}\n",
               benchmark->name, values[benchmark->unit], units[benchmark->unit], errors);
    }
    free(work.out);
    free(work.in);
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    const struct benchmark *benchmark = argc >= 4 ? find_benchmark(argv[1]) : NULL;
    int bytes = benchmark ? (int)strtol(argv[2], NULL, 10) : 0;
    bool usable = bytes > 0 && (ranks == 2 || (ranks > 2 && benchmark->step == allreduce));

    if (usable)
        measure(benchmark, rank, ranks, bytes, strtod(argv[3], NULL), argc == 4);
    else if (rank == 0)
        fprintf(stderr, "Usage: mpi_peer NAME BYTES SECONDS [--malloc], as two ranks\n");
    MPI_Finalize();
    return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}
