#include "hfi/job/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/machine.h"
#include "core/base/number.h"
#include "core/base/settings.h"
#include "hfi/job/claim.h"

uint32_t launcher_new_job(void)
{
    return random_word() % INT32_MAX + 2;
}

/*
 * The variable by which a launcher says that it started several tasks, or NULL. SLURM_NTASKS is not
 * one, since an sbatch script has it too.
 */
static const char *sign_of_several_tasks(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                            "SLURM_STEP_NUM_TASKS"};
    uint64_t tasks;

    for (size_t i = 0; i < RTE_DIM(variables); i++) {
        if (parse_whole(secure_getenv(variables[i]), 2, UINT64_MAX, &tasks))
            return variables[i];
    }
    return NULL;
}

bool launcher_offers_pmix(void)
{
    return secure_getenv("PMIX_NAMESPACE") && rank_claim(RANK_OF_PMIX);
}

static bool is_under_shfi_run(void)
{
    return setting_text(SETTING_LAUNCHER) && rank_claim(RANK_OF_SHFI_RUN);
}

bool launcher_is_present(void)
{
    uint64_t ranks;

    if (is_under_shfi_run())
        return parse_whole(setting_text(SETTING_RANKS), 2, INT_MAX, &ranks);
    return secure_getenv("PMIX_NAMESPACE") ? launcher_offers_pmix()
                                           : sign_of_several_tasks() != NULL;
}

static int open_foreign(struct launcher *launcher)
{
    if (secure_getenv("PMIX_NAMESPACE"))
        return pmix_open(launcher);
    return fail(ENOTSUP,
                "%s says that there are several tasks, but their launcher offers no PMIx: use "
                "`srun --mpi=pmix`, Open MPI's mpirun, or on one host `shfi run`",
                sign_of_several_tasks());
}

int launcher_open(struct launcher *launcher)
{
    uint64_t rank, ranks, job, descriptor;
    socklen_t size = sizeof(int);
    int type = 0;

    *launcher = (struct launcher){.ranks = 1, .job = launcher_new_job(), .socket = -1};
    if (!is_under_shfi_run())
        return launcher_is_present() ? open_foreign(launcher) : 0;
    if (!parse_whole(setting_text(SETTING_LAUNCHER), 0, INT_MAX, &descriptor) ||
        !parse_whole(setting_text(SETTING_RANKS), 1, INT_MAX, &ranks) ||
        !parse_whole(setting_text(SETTING_RANK), 0, ranks - 1, &rank) ||
        !parse_whole(setting_text(SETTING_JOB), 1, UINT32_MAX, &job) ||
        getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) || type != SOCK_SEQPACKET)
        return fail(EBADF, "this process has the variables of `shfi run` but not its socket: keep "
                           "descriptor $SHFI_LAUNCHER open, or unset that variable to run alone");
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    *launcher = (struct launcher){rank, ranks, job, descriptor, false, false};
    return 0;
}

int launcher_exchange(const struct launcher *launcher, uint64_t mine, uint64_t *everyones)
{
    ssize_t bytes = launcher->ranks * sizeof mine;

    if (launcher->pmix)
        return pmix_exchange(launcher, &mine, sizeof mine, everyones);
    everyones[launcher->rank] = mine;
    if (launcher->socket < 0)
        return 0;
    if (TEMP_FAILURE_RETRY(send(launcher->socket, &mine, sizeof mine, MSG_NOSIGNAL)) !=
            sizeof mine ||
        TEMP_FAILURE_RETRY(recv(launcher->socket, everyones, bytes, 0)) != bytes)
        return fail(ECONNRESET,
                    "another rank has ended: every rank must call shfi_join() and shfi_leave()");
    return 0;
}

bool launcher_has_lost_a_rank(const struct launcher *launcher)
{
    char nothing;

    return launcher->socket >= 0 &&
           recv(launcher->socket, &nothing, 1, MSG_DONTWAIT | MSG_PEEK) == 0;
}

/* A PMIx launcher ends the whole job when a rank exits without having finalised. */
void launcher_close(const struct launcher *launcher, bool failed)
{
    if (launcher->pmix && !failed)
        pmix_close();
    if (launcher->socket >= 0 && failed)
        shutdown(launcher->socket, SHUT_RDWR);
}
