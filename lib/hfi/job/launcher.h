/*
 * How ranks find each other: through `shfi run`, or through PMIx under mpirun or srun.
 *
 * `shfi run` gives each rank a socket, and sets SHFI_LAUNCHER, SHFI_JOB, SHFI_RANK and SHFI_RANKS.
 * In an exchange, every rank writes one 64-bit word and then reads everyone's. If a rank ends,
 * `shfi run` closes all the sockets.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct launcher {
    int rank;
    int ranks;
    uint32_t job; /* the job's id */
    int socket;   /* -1 unless under shfi run */
    bool pmix;
    bool is_spread; /* over several hosts, as far as PMIx says */
};

/* A random job id, which is neither the default nor a reserved one. */
uint32_t launcher_new_job(void);

/* True if this process is one of several tasks or ranks, or a rank of a PMIx launcher. */
bool launcher_is_present(void);

/* True if launcher_open() would use PMIx, were it not for `shfi run`. */
bool launcher_offers_pmix(void);

/* Finds this process's rank and job. With no launcher, it is rank 0 of a job of one. */
int launcher_open(struct launcher *launcher);

/* Collective: an allgather of one word from each rank, which is also a barrier. */
int launcher_exchange(const struct launcher *launcher, uint64_t mine, uint64_t *everyones);

/* True once any rank under `shfi run` has ended. A PMIx launcher ends the job itself. */
bool launcher_has_lost_a_rank(const struct launcher *launcher);

/* Leaves the launcher. With `failed`, it makes sure that no rank waits for this one. */
void launcher_close(const struct launcher *launcher, bool failed);

/* pmix.c */

/* Connects to the PMIx server, and fills in everything but the job's id. */
int pmix_open(struct launcher *launcher);

/* Collective: an allgather of `bytes` from each rank. */
int pmix_exchange(const struct launcher *launcher, const void *mine, size_t bytes, void *everyones);

/* Undoes one pmix_open(). */
void pmix_close(void);

/*
 * Returns a flag for each rank, which is set when the launcher says that the rank has ended. NULL
 * if there is no memory.
 */
const atomic_bool *pmix_watch_ranks(const struct launcher *launcher);
