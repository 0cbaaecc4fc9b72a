/* The PMIx side of launcher.h, for ranks that mpirun or srun has started. */
#include <errno.h>
#include <pmix.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "hfi/job/launcher.h"

static pmix_proc_t self;
static atomic_uint users;        /* calls of pmix_open() that no pmix_close() has followed */
static atomic_bool *ended_ranks; /* a flag for each rank of the job */
static uint32_t job_size;

static int pmix_failure(const char *step, pmix_status_t status)
{
    return fail(ECONNRESET, "the launcher failed %s (%s): has another rank ended?", step,
                PMIx_Error_string(status));
}

static pmix_status_t get_value(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t process = self;

    process.rank = rank;
    return PMIx_Get(&process, key, NULL, 0, value);
}

int pmix_exchange(const struct launcher *launcher, const void *mine, size_t bytes, void *everyones)
{
    static unsigned round;
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)mine, bytes}};
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                           .value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_key_t key;

    snprintf(key, sizeof key, "shfi.%u", round++);
    pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);

    status = status ? status : PMIx_Commit();
    status = status ? status : PMIx_Fence(NULL, 0, &collect, 1);
    for (int rank = 0; !status && rank < launcher->ranks; rank++) {
        pmix_value_t *theirs;

        if ((status = get_value(rank, key, &theirs)))
            break;
        if (theirs->type == PMIX_BYTE_OBJECT && theirs->data.bo.size == bytes)
            memcpy((char *)everyones + rank * bytes, theirs->data.bo.bytes, bytes);
        else
            status = PMIX_ERR_TYPE_MISMATCH;
        PMIX_VALUE_RELEASE(theirs);
    }
    /* A get may have to ask its rank's daemon, and waits for ever if that rank has ended. */
    status = status ? status : PMIx_Fence(NULL, 0, NULL, 0);
    return status ? pmix_failure("to exchange addresses", status) : 0;
}

/* Runs on PMIx's own thread. Other handlers, such as an MPI library's, get the event too. */
static void note_ended_rank(size_t registration, pmix_status_t event, const pmix_proc_t *source,
                            pmix_info_t *info, size_t info_count, pmix_info_t *results,
                            size_t result_count, pmix_event_notification_cbfunc_fn_t done,
                            void *context)
{
    for (size_t i = 0; i < info_count; i++) {
        if (!PMIX_CHECK_KEY(&info[i], PMIX_EVENT_AFFECTED_PROC) || info[i].value.type != PMIX_PROC)
            continue;
        const pmix_proc_t *process = info[i].value.data.proc;

        if (strcmp(process->nspace, self.nspace) == 0 && process->rank < job_size)
            ended_ranks[process->rank] = true;
    }
    if (done)
        done(PMIX_EVENT_NO_ACTION_TAKEN, NULL, 0, NULL, NULL, context);
}

const atomic_bool *pmix_watch_ranks(const struct launcher *launcher)
{
    pmix_status_t events[] = {PMIX_EVENT_PROC_TERMINATED,   PMIX_ERR_PROC_ABORTED,
                              PMIX_ERR_PROC_ABORTED_BY_SIG, PMIX_ERR_PROC_TERM_WO_SYNC,
                              PMIX_ERR_PROC_KILLED_BY_CMD,  PMIX_ERR_EXIT_NONZERO_TERM};

    if (ended_ranks || !(ended_ranks = calloc(launcher->ranks, sizeof *ended_ranks)))
        return ended_ranks;
    job_size = launcher->ranks;
    /*
     * A launcher need not offer these events. Without them, a rank's end shows only as a closed
     * port or as silence.
     */
    PMIx_Register_event_handler(events, sizeof events / sizeof *events, NULL, 0, note_ended_rank,
                                NULL, NULL);
    return ended_ranks;
}

/*
 * Finalises PMIx only if the process has left its job. If it exits while still in one, the launcher
 * sees that it did not finalise and ends the whole job, as we want.
 */
static void finalise_at_exit(void *unused)
{
    if (!users)
        PMIx_Finalize(NULL, 0);
}

/*
 * PMIx cannot be started again once it has been finalised, but it counts its users. So the first of
 * them takes one more reference, which lasts until the process exits.
 */
static pmix_status_t initialise_pmix(void)
{
    static struct exit_hook at_exit;

    if (!PMIx_Initialized() && !at_exit.run) {
        const pmix_status_t status = PMIx_Init(&self, NULL, 0);

        if (status)
            return status;
        exit_hook_add(&at_exit, finalise_at_exit, NULL);
    }
    users++;
    return PMIx_Init(&self, NULL, 0);
}

int pmix_open(struct launcher *launcher)
{
    pmix_status_t status = initialise_pmix();
    pmix_value_t *size;

    status = status ? status : get_value(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &size);
    if (status)
        return pmix_failure("to answer through PMIx", status);
    *launcher = (struct launcher){self.rank, size->data.uint32, launcher->job, -1, true, true};
    PMIX_VALUE_RELEASE(size);
    if (get_value(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, &size) == PMIX_SUCCESS) {
        launcher->is_spread = size->data.uint32 != (uint32_t)launcher->ranks;
        PMIX_VALUE_RELEASE(size);
    }
    return 0;
}

void pmix_close(void)
{
    users--;
    PMIx_Finalize(NULL, 0);
}
