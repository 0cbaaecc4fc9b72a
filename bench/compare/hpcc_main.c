/*
 * Usage: hpcc_main LOG2_WORDS, under mpirun
 *
 * Runs hpcc's own MPIRandomAccess, without the minutes that the rest of its suite takes.
 */
#include <hpcc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    /* With no output file named, hpcc reports on stderr. */
    static HPCC_Params params;
    int ranks;

    if (argc != 2) {
        fprintf(stderr, "Usage: hpcc_main LOG2_WORDS\n");
        return EXIT_FAILURE;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    params.HPLMaxProcMem = (sizeof(u64Int) << strtoul(argv[1], NULL, 10)) / (size_t)ranks;
    HPCC_MPIRandomAccess(&params);
    MPI_Finalize();
    return params.Failure;
}
