/* A job's messages: sending them, reassembling long ones, and running the handler. */
#include "core/base/copy.h"
#include "core/base/error.h"
#include "hfi/job/job.h"

enum {
    EVENTS_PER_STEP = 64,
    LAUNCHER_CHECK_MS = 500, /* how often to check for the end of a rank that has no channel */
};

/*
 * A post that is under way; its cookie points here. A handler cannot wait for room, so a message
 * that it sends may have to be copied.
 */
struct pending_send {
    int status;
    bool is_copy;
    uint8_t copy[];
};

/* Receiving. */

static void run_handler(shfi_job *job, int rank, const void *message, size_t length)
{
    job->hooks.in_handler = true;
    job->handler(job->context, rank, message, length);
    job->hooks.in_handler = false;
    job->handled++;
}

/* A message waits if there is no handler, or if its sender has finished a sync and we have not. */
static bool can_handle_now(const shfi_job *job, uint32_t epoch)
{
    return job->handler && epoch != job->epoch + 1;
}

static void handle_deferred(shfi_job *job)
{
    /* Messages of the next epoch come only during shfi_sync(), which began by handling the rest. */
    for (struct deferred_message *deferred;
         (deferred = STAILQ_FIRST(&job->deferred)) && can_handle_now(job, deferred->epoch);) {
        STAILQ_REMOVE_HEAD(&job->deferred, entry);
        run_handler(job, deferred->rank, deferred->data, deferred->length);
        free(deferred);
    }
}

static __rte_noinline void defer_message(shfi_job *job, int rank, uint32_t epoch,
                                         const void *message, size_t length)
{
    struct deferred_message *deferred = malloc(sizeof *deferred + length);

    if (!deferred) {
        job->lost_message = -ENOMEM;
        return;
    }
    *deferred = (struct deferred_message){.rank = rank, .epoch = epoch, .length = length};
    copy_long(deferred->data, message, length);
    STAILQ_INSERT_TAIL(&job->deferred, deferred, entry);
}

/*
 * Adds a piece. Returns the whole message after its last piece; otherwise, or with no memory, NULL.
 */
static __rte_noinline const void *reassemble_message(struct buffer_pool *pool, struct rank *rank,
                                                     const struct shfi_event *piece)
{
    if (piece->offset == 0) {
        buffer_give_back(pool, &rank->assembly); /* of a message that its sender never finished */
        rank->assembly = buffer_take(pool, piece->total);
    }
    if (!rank->assembly || piece->total > rank->assembly->room)
        return NULL;
    window_copy_message(rank->assembly->data + piece->offset, piece);
    return piece->offset + piece->length == piece->total ? rank->assembly->data : NULL;
}

static inline void take_message(shfi_job *job, struct rank *rank, const struct shfi_event *event)
{
    const void *message = likely(event->length == event->total)
                              ? event->data
                              : reassemble_message(&job->buffers, rank, event);

    if (unlikely(!message) && event->offset + event->length < event->total)
        return;
    job->received += event->tag == job->epoch; /* an older one outlived a sync that failed */
    job->early += event->tag == job->epoch + 1;
    if (unlikely(!message))
        job->lost_message = -ENOMEM;
    else if (likely(can_handle_now(job, event->tag)))
        run_handler(job, rank - job->ranks, message, event->total);
    else
        defer_message(job, rank - job->ranks, event->tag, message, event->total);
    if (unlikely(message != event->data))
        buffer_give_back(&job->buffers, &rank->assembly);
}

/* Finds the rank of a peer that connected to us. NULL if it has our job id but is not a rank. */
static __rte_noinline struct rank *look_up_rank(shfi_job *job, shfi_peer *peer)
{
    shfi_address address = shfi_peer_address(peer);

    for (int rank = 0; rank < shfi_ranks(job); rank++) {
        if (job->addresses[rank] == address)
            return *shfi_peer_context(peer) = &job->ranks[rank];
    }
    return NULL;
}

/* Peers are not freed while the job has them open, so the last one's rank can be remembered. */
static inline struct rank *rank_of_peer(shfi_job *job, shfi_peer *peer)
{
    if (likely(job->last_sender->peer == peer))
        return job->last_sender;
    struct rank *rank =
        *shfi_peer_context(peer) ? *shfi_peer_context(peer) : look_up_rank(job, peer);

    job->last_sender = rank ? rank : job->last_sender;
    return rank;
}

static void finish_sending(shfi_job *job, const struct shfi_event *event)
{
    struct pending_send *sending =
        (struct pending_send *)(uintptr_t)event->cookie; // NOLINT(performance-no-int-to-ptr)

    sending->status = event->status;
    if (!sending->is_copy)
        return;
    if (event->status)
        job->lost_message = event->status;
    job->copies--;
    free(sending);
}

/* job_step(). With for_messages, the poll may spin a moment for a reply. */
static __rte_always_inline bool poll_and_handle(shfi_job *job, bool for_messages)
{
    struct shfi_event events[EVENTS_PER_STEP];

    if (unlikely(job->hooks.in_handler)) {
        window_progress(job->window);
        return false;
    }
    if (unlikely(!STAILQ_EMPTY(&job->deferred)))
        handle_deferred(job);
    int count = window_poll(job->window, events, EVENTS_PER_STEP, for_messages);

    for (const struct shfi_event *event = events; event < events + count; event++) {
        struct rank *rank = rank_of_peer(job, event->peer);

        if (likely(event->kind == SHFI_EVENT_MESSAGE && rank))
            take_message(job, rank, event);
        else if (event->kind == SHFI_EVENT_SENT)
            finish_sending(job, event);
        else if (event->kind == SHFI_EVENT_GONE && !job->gone)
            job->gone = rank;
        if (unlikely(event->length > SHFI_SHORT_MAX) && event->kind == SHFI_EVENT_MESSAGE)
            shfi_peer_give_back(event->peer);
    }
    return count;
}

bool job_step(shfi_job *job)
{
    return poll_and_handle(job, false);
}

void job_drop_messages(shfi_job *job)
{
    for (struct deferred_message *deferred; (deferred = STAILQ_FIRST(&job->deferred));) {
        STAILQ_REMOVE_HEAD(&job->deferred, entry);
        free(deferred);
    }
    for (int rank = 0; job->ranks && rank < shfi_ranks(job); rank++)
        buffer_give_back(&job->buffers, &job->ranks[rank].assembly);
    buffer_pool_free(&job->buffers);
}

/*
 * What a handler sends to a full FIFO is copied, and the call that ran the handler normally waits
 * until the copies have gone. If the handler calls exit(), this hook waits instead. Incoming
 * messages are dropped meanwhile, so that two ranks that both exit in this way cannot deadlock.
 */
void job_send_copies_at_exit(void *object)
{
    shfi_job *job = object;
    const int timeout_ms = window_timeout(job->window) / MILLISECOND; /* each event restarts it */
    struct waiter waiter = {0};
    struct shfi_event event;

    /* The window is in use if the exit is another thread's, or a signal handler's inside a call. */
    if (!job->hooks.in_handler || !pthread_equal(job->copier, pthread_self()) ||
        window_is_entered(job->window))
        return;
    while (window_has_unsent_posts(job->window) && waiter_has_time(&waiter, timeout_ms)) {
        if (window_poll(job->window, &event, 1, false))
            waiter = (struct waiter){0};
        else
            window_idle(job->window, &waiter);
    }
}

int shfi_on_message(shfi_job *job, shfi_handler *handler, void *context)
{
    job->handler = handler;
    job->context = context;
    return 0;
}

int shfi_poll(shfi_job *job, int timeout_ms)
{
    unsigned before = job->handled;
    struct waiter waiter = {.longest_sleep_ms = LAUNCHER_CHECK_MS};
    int error = job_may_wait(job, __func__);

    if (error)
        return error;
    for (bool eventful; eventful = poll_and_handle(job, timeout_ms),
                        job->handled == before && waiter_has_time(&waiter, timeout_ms);) {
        if (eventful)
            waiter =
                (struct waiter){.deadline = waiter.deadline, .longest_sleep_ms = LAUNCHER_CHECK_MS};
        else if (job->gone)
            return fail(ECONNRESET, "rank %td has gone", job->gone - job->ranks);
        else if (waiter.slept_long && launcher_has_lost_a_rank(&job->launcher))
            return fail(ECONNRESET, "a rank has ended without calling shfi_leave()");
        window_idle(job->window, &waiter);
    }
    job_wait(job, 0, NULL, NULL);
    return job->handled - before;
}

/* Sending. */

struct short_send {
    shfi_peer *peer;
    uint32_t tag;
    const void *message;
    size_t length;
};

static int try_short_send(void *argument)
{
    const struct short_send *send = argument;

    return shfi_peer_send(send->peer, send->tag, send->message, send->length);
}

static int test_sending(void *sending)
{
    return ((const struct pending_send *)sending)->status;
}

static int send_copy(shfi_job *job, shfi_peer *peer, const void *message, size_t length)
{
    struct pending_send *sending = malloc(sizeof *sending + length);

    if (!sending)
        return fail_no_memory();
    sending->is_copy = true;
    job->copier = pthread_self();
    if (length)
        copy_long(sending->copy, message, length);
    int error = shfi_peer_post(peer, job->epoch, sending->copy, length, (uintptr_t)sending);

    if (error)
        free(sending);
    job->copies += !error; // NOLINT(clang-analyzer-unix.Malloc): finish_sending() frees it

    return error;
}

static __rte_noinline int send_slowly(shfi_job *job, shfi_peer *peer, const void *message,
                                      size_t length)
{
    if (job->hooks.in_handler)
        return send_copy(job, peer, message, length);
    if (length <= SHFI_SHORT_MAX)
        return job_wait(job, -EAGAIN, try_short_send,
                        &(struct short_send){peer, job->epoch, message, length});

    struct pending_send sending = {.status = -EAGAIN};
    int error = peer_post_and_poll(peer, job->epoch, message, length, (uintptr_t)&sending);

    return error ? error : job_wait(job, -EAGAIN, test_sending, &sending);
}

int shfi_send(shfi_job *job, int rank, const void *message, size_t length)
{
    shfi_peer *peer = (unsigned)rank < (unsigned)job->launcher.ranks ? job->ranks[rank].peer : NULL;
    int error = likely(peer) ? 0 : job_peer(job, rank, &peer);

    if (error)
        return error;
    error = likely(length <= SHFI_SHORT_MAX) ? shfi_peer_send(peer, job->epoch, message, length)
                                             : -EAGAIN;
    if (unlikely(error == -EAGAIN))
        error = send_slowly(job, peer, message, length);
    job->sent += !error;
    return error;
}
