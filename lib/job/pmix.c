#include <errno.h>
#include <pmix.h>

#include "base/error.h"
#include "job/launcher.h"

static pmix_proc_t self;

static int pmix_failure(const char *step, pmix_status_t status)
{
    return fail(ECONNRESET, "the launcher failed %s (%s): has another rank ended?", step,
                PMIx_Error_string(status));
}

static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_value_t **value)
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

        if ((status = get(rank, key, &theirs)))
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

int pmix_open(struct launcher *launcher)
{
    pmix_status_t status = PMIx_Init(&self, NULL, 0);
    pmix_value_t *size;

    status = status ? status : get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &size);
    if (status)
        return pmix_failure("to answer through PMIx", status);
    *launcher = (struct launcher){self.rank, size->data.uint32, launcher->job, -1, true, true};
    PMIX_VALUE_RELEASE(size);
    if (get(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, &size) == PMIX_SUCCESS) {
        launcher->is_spread = size->data.uint32 != (uint32_t)launcher->ranks;
        PMIX_VALUE_RELEASE(size);
    }
    return 0;
}

void pmix_close(void)
{
    PMIx_Finalize(NULL, 0);
}
