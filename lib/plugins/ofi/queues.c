/* Completion queues and counters. Reading either is what makes progress. */
#include <unistd.h>

#include "plugins/ofi/transfer.h"

enum {
    IDLE_POLLS_TIMED = 16,   /* how many idle reads are timed, to detect busy polling */
    READS_PER_BUSY_POLL = 4, /* while the program busy-polls, one read in so many polls */
    MAX_UNPOLLED_READS = 64,
    SLEEP_MS = 1,
};

/*
 * Open MPI's blocking send never yields the CPU, so when ranks outnumber cores the provider must.
 * Call this without the lock.
 */
static inline void yield_if_due(struct ofi_domain *domain, bool must_yield)
{
    if (unlikely(must_yield))
        yield_between_polls(&domain->crowded);
}

static __rte_noinline void time_idle_polls(struct ofi_domain *domain)
{
    const uint64_t now = now_ns();

    domain->is_busy_polled = domain->idle_polls % EMPTY_POLLS_PER_YIELD > IDLE_POLLS_TIMED &&
                             now - domain->timed_at < IDLE_POLLS_TIMED * MICROSECOND;
    domain->timed_at = now;
}

/*
 * Makes progress for a read of a CQ or a counter, and returns true if it is time to yield the CPU.
 * Some programs read between every two steps of their own work. While those reads are close
 * together and find nothing, most of them skip the poll.
 */
static inline bool progress_for_read(struct ofi_domain *domain)
{
    const unsigned polls = ++domain->idle_polls % EMPTY_POLLS_PER_YIELD;

    if (domain->is_busy_polled && polls % READS_PER_BUSY_POLL && !domain->needs_poll)
        return false;
    if (domain_progress(domain, 0)) {
        domain->idle_polls = 0;
        domain->is_busy_polled = false;
        return false;
    }
    if (unlikely(polls == IDLE_POLLS_TIMED || polls == 2 * IDLE_POLLS_TIMED))
        time_idle_polls(domain);
    return yield_is_due(polls, &domain->crowded);
}

/*
 * One step of a blocking wait. With a single thread, this sleeps in the window until it has an
 * event. Other threads may need the window, so a threaded domain spins at first and then sleeps
 * briefly outside it. Returns false once the timeout has expired.
 */
static bool wait_for_event(struct ofi_domain *domain, int timeout_ms, uint64_t start)
{
    if (timeout_ms >= 0 && now_ns() - start >= timeout_ms * MILLISECOND)
        return false;
    if (!domain->is_threaded)
        domain_progress(domain, SLEEP_MS);
    else if (now_ns() - start > SLEEP_MS * MILLISECOND)
        usleep(SLEEP_MS * 1000 / 10);
    return true;
}

static bool can_wait_by(enum fi_wait_obj object)
{
    return object == FI_WAIT_NONE || object == FI_WAIT_UNSPEC || object == FI_WAIT_YIELD;
}

/* Completion queues. Every entry format is a prefix of struct fi_cq_tagged_entry. */

/*
 * A program reads until it gets -FI_EAGAIN, so the read after the one that emptied the queue
 * returns that without the cost of a poll. But sends that complete at once could then keep the
 * window from ever being polled, so one in MAX_UNPOLLED_READS such reads polls anyway.
 */
static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t max_count)
{
    struct ofi_cq *cq = (struct ofi_cq *)fid;
    struct ofi_domain *domain = cq->domain;
    size_t count = 0;
    struct ofi_op *op;

    domain_lock(domain);
    const bool polls = domain->needs_poll ||
                       ((STAILQ_EMPTY(&cq->completions) || !max_count) && !cq->just_emptied) ||
                       ++cq->unpolled_reads % MAX_UNPOLLED_READS == 0;
    const bool must_yield = polls && progress_for_read(domain) && STAILQ_EMPTY(&cq->completions);

    for (; (op = STAILQ_FIRST(&cq->completions)) && !op->error && count < max_count; count++) {
        STAILQ_REMOVE_HEAD(&cq->completions, next);
        if (likely(cq->entry_bytes == sizeof op->result))
            ((struct fi_cq_tagged_entry *)entries)[count] = op->result;
        else
            copy_bytes((uint8_t *)entries + count * cq->entry_bytes, &op->result, cq->entry_bytes);
        op_free(domain, op);
    }
    cq->just_emptied = count && count < max_count;
    const ssize_t result = domain_unlock(domain, count       ? (ssize_t)count
                                                 : !op       ? -FI_EAGAIN
                                                 : op->error ? -FI_EAVAIL
                                                             : 0);

    yield_if_due(domain, must_yield);
    return result;
}

static ssize_t cq_wait(struct fid_cq *fid, void *entries, size_t max_count, const void *condition,
                       int timeout_ms)
{
    struct ofi_cq *cq = (struct ofi_cq *)fid;
    const uint64_t start = now_ns();
    ssize_t result;

    while ((result = cq_read(fid, entries, max_count)) == -FI_EAGAIN &&
           !atomic_exchange(&cq->signalled, false) && wait_for_event(cq->domain, timeout_ms, start))
        continue;
    return result;
}

static ssize_t without_sources(ssize_t count, fi_addr_t *sources)
{
    for (ssize_t i = 0; i < count; i++)
        sources[i] = FI_ADDR_NOTAVAIL;
    return count;
}

static ssize_t cq_read_from(struct fid_cq *fid, void *entries, size_t max_count, fi_addr_t *sources)
{
    return without_sources(cq_read(fid, entries, max_count), sources);
}

static ssize_t cq_wait_from(struct fid_cq *fid, void *entries, size_t max_count, fi_addr_t *sources,
                            const void *condition, int timeout_ms)
{
    return without_sources(cq_wait(fid, entries, max_count, condition, timeout_ms), sources);
}

static ssize_t cq_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    struct ofi_cq *cq = (struct ofi_cq *)fid;

    domain_lock(cq->domain);
    struct ofi_op *op = STAILQ_FIRST(&cq->completions);

    if (!op || !op->error)
        return domain_unlock(cq->domain, -FI_EAGAIN);
    memcpy(entry, &op->result, sizeof op->result);
    entry->olen = op->error == FI_ETRUNC ? op->header.length - op->capacity : 0;
    entry->err = entry->prov_errno = op->error;
    if (FI_VERSION_LT(cq->domain->fabric->fid.api_version, FI_VERSION(1, 5)) ||
        !entry->err_data_size)
        entry->err_data = NULL;
    else
        entry->err_data_size = 0;
    STAILQ_REMOVE_HEAD(&cq->completions, next);
    op_free(cq->domain, op);
    return domain_unlock(cq->domain, 1);
}

static int cq_signal(struct fid_cq *fid)
{
    atomic_store(&((struct ofi_cq *)fid)->signalled, true);
    return 0;
}

static const char *cq_strerror(struct fid_cq *fid, int error, const void *data, char *text,
                               size_t capacity)
{
    return ofi_strerror(error, text, capacity);
}

static int cq_close(struct fid *fid)
{
    struct ofi_cq *cq = (struct ofi_cq *)fid;

    domain_lock(cq->domain);
    for (struct ofi_op *op; !cq->users && (op = STAILQ_FIRST(&cq->completions));
         op_free(cq->domain, op))
        STAILQ_REMOVE_HEAD(&cq->completions, next);
    domain_unlock(cq->domain, 0);
    return domain_free_child(cq->domain, cq, cq->users);
}

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **result,
            void *context)
{
    static struct fi_ops fid_ops = ONLY_CLOSES(cq_close);
    static struct fi_ops_cq ops = {sizeof ops, cq_read,      cq_read_from, cq_read_error,
                                   cq_wait,    cq_wait_from, cq_signal,    cq_strerror};
    static const size_t entry_bytes[] = {
        sizeof(struct fi_cq_entry), sizeof(struct fi_cq_entry), sizeof(struct fi_cq_msg_entry),
        sizeof(struct fi_cq_data_entry), sizeof(struct fi_cq_tagged_entry)};

    if ((unsigned)attr->format >= RTE_DIM(entry_bytes) || !can_wait_by(attr->wait_obj))
        return -FI_ENOSYS;
    struct ofi_cq *cq = domain_new_child((struct ofi_domain *)domain, sizeof *cq,
                                         (struct fid){FI_CLASS_CQ, context, &fid_ops});

    if (!cq)
        return -FI_ENOMEM;
    attr->format = attr->format ? attr->format : FI_CQ_FORMAT_CONTEXT;
    cq->fid.ops = &ops;
    cq->domain = (struct ofi_domain *)domain;
    cq->entry_bytes = entry_bytes[attr->format];
    STAILQ_INIT(&cq->completions);
    *result = &cq->fid;
    return 0;
}

/* Counters. */

#define COUNTER ((struct ofi_counter *)fid)

static uint64_t read_count(struct ofi_counter *counter, const _Atomic uint64_t *count)
{
    domain_lock(counter->domain);
    yield_if_due(counter->domain,
                 domain_unlock(counter->domain, progress_for_read(counter->domain)));
    return *count;
}

static uint64_t read_successes(struct fid_cntr *fid)
{
    return read_count(COUNTER, &COUNTER->successes);
}

static uint64_t read_errors(struct fid_cntr *fid)
{
    return read_count(COUNTER, &COUNTER->errors);
}

static int add_successes(struct fid_cntr *fid, uint64_t count)
{
    COUNTER->successes += count;
    return 0;
}

static int add_errors(struct fid_cntr *fid, uint64_t count)
{
    COUNTER->errors += count;
    return 0;
}

static int set_successes(struct fid_cntr *fid, uint64_t count)
{
    COUNTER->successes = count;
    return 0;
}

static int set_errors(struct fid_cntr *fid, uint64_t count)
{
    COUNTER->errors = count;
    return 0;
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
    const uint64_t start = now_ns(), errors = COUNTER->errors;

    while (read_successes(fid) < threshold) {
        if (COUNTER->errors != errors)
            return -FI_EAVAIL;
        if (!wait_for_event(COUNTER->domain, timeout_ms, start))
            return -FI_ETIMEDOUT;
    }
    return 0;
}

static int counter_close(struct fid *fid)
{
    return domain_free_child(COUNTER->domain, fid, COUNTER->users);
}

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **result,
                 void *context)
{
    static struct fi_ops fid_ops = ONLY_CLOSES(counter_close);
    static struct fi_ops_cntr ops = {sizeof ops,    read_successes, read_errors, add_successes,
                                     set_successes, counter_wait,   add_errors,  set_errors};

    if (attr->events != FI_CNTR_EVENTS_COMP || !can_wait_by(attr->wait_obj))
        return -FI_ENOSYS;
    struct ofi_counter *counter = domain_new_child((struct ofi_domain *)domain, sizeof *counter,
                                                   (struct fid){FI_CLASS_CNTR, context, &fid_ops});

    if (!counter)
        return -FI_ENOMEM;
    counter->fid.ops = &ops;
    counter->domain = (struct ofi_domain *)domain;
    *result = &counter->fid;
    return 0;
}
