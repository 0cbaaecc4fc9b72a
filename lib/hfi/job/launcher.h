/*
 * How ranks find each other: through `shfi run`, or through PMIx under mpirun or srun.
 *
 * `shfi run` gives each rank a socket, and sets SHFI_RANK and its kin. In an exchange, every rank
 * writes one 64-bit word and then reads everyone's. If a rank ends, it closes all the sockets.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct launcher {
    int rank;
    int ranks;
    uint32_t job;
    int socket; /* -1 unless under shfi run */
    bool pmix;
    bool is_spread; /* over several hosts, as far as PMIx says */
};

/* A random job id, which is none of those that have a meaning. */
uint32_t launcher_new_job(void);

/* True if this process is one of several tasks or ranks, or a rank of a PMIx launcher. */
bool launcher_is_present(void);

/* True if launcher_open() would use PMIx, were it not for `shfi run`. */
bool launcher_offers_pmix(void);

int launcher_open(struct launcher *launcher);
int launcher_exchange(const struct launcher *launcher, uint64_t mine, uint64_t *everyones);

/* True once any rank has ended. A PMIx launcher sees to that itself. */
bool launcher_has_lost_a_rank(const struct launcher *launcher);

/* After a failure, it makes sure that no rank waits for this one. */
void launcher_close(const struct launcher *launcher, bool failed);

/* pmix.c */

int pmix_open(struct launcher *launcher);
int pmix_exchange(const struct launcher *launcher, const void *mine, size_t bytes, void *everyones);
void pmix_close(void);

/* A flag for each rank, which is set when the launcher says that it has ended. NULL if there is no
 * memory. */
const atomic_bool *pmix_watch_ranks(const struct launcher *launcher);
