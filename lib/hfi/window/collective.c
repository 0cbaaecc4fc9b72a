/*
 * A group's collectives. The program queues them, and they run one at a time: in the program's own
 * calls, or in the engine.
 */
#include "core/base/error.h"
#include "hfi/window/group.h"

/* How long a blocking call spins on a neighbour's CAU entry before it polls everything else. */
enum {
    FIRST_PAUSES = 32,
    LATER_PAUSES = 8,
};

/* Running. */

/* Marks the running collective as over, and starts the next. */
static inline void finish_collective(struct shfi_group *group, unsigned failures)
{
    struct shfi_request *request = group->running;

    request->failures = failures;
    request->is_over = true;
    if (unlikely(request->wants_event))
        group->window->reporting_groups |= group_bit(group);
    group->window->work++;
    group->running = TAILQ_NEXT(request, entry);
    if (unlikely(group->running) && !group->has_ended)
        cau_start(&group->unit, group->running->collective, group->running->is_valid);
}

/* Advances the running collective. True if it has finished. */
static __rte_always_inline bool take_steps(struct shfi_group *group, unsigned pauses)
{
    struct shfi_window *window = group->window;
    const unsigned work = cau_work(&group->unit);
    const uint64_t sent = window->traffic.sent[TRAFFIC_CAU];

    const bool is_over = cau_advance(&group->unit, pauses);

    window->work += cau_work(&group->unit) != work;
    if (group->placement.host_count > 1 && window->traffic.sent[TRAFFIC_CAU] != sent &&
        !window->on_progress_thread)
        window_run_hub(window);
    if (is_over)
        finish_collective(group, cau_status(&group->unit));
    return is_over;
}

/* Runs the queued collectives. If the group has ended, fails them once no read is under way. */
static void advance_group(struct shfi_group *group)
{
    while (group->running && !group->has_ended && take_steps(group, 0))
        continue;
    group_check_edges(group);
    while (unlikely(group->has_ended) && group->running && !stage_is_reading(group))
        finish_collective(group, CAU_ENDED);
}

void groups_advance(struct shfi_window *window)
{
    for (uint64_t ids = window->busy_groups; ids; ids &= ids - 1) {
        struct shfi_group *group = window->groups[__builtin_ctzll(ids)];

        if (group)
            advance_group(group);
        if (!group || !group->running)
            window->busy_groups &= ~(ids & -ids);
    }
}

/* Reporting. */

static __rte_noinline int explain_collective_failure(const struct shfi_request *request)
{
    const struct cau_end_reason *end_reason = &request->group->end_reason;

    if (!request->is_valid)
        return cau_check(&request->group->unit, request->collective);
    if (request->failures & CAU_ENDED)
        return fail(ECONNRESET, "the group's member at window %u:%u %s",
                    address_isr(end_reason->address), address_window(end_reason->address),
                    end_reason->status ? conn_status_name(end_reason->status)
                                       : "has closed the group");
    if (request->failures & CAU_MEMBERS_DIFFER)
        return fail(EINVAL, "the members of the group made different calls, or passed different "
                            "counts, types, functions, roots or lists of members");
    if (request->failures & CAU_NO_MEMORY)
        return fail(ENOMEM, "a member of the group had no memory or region to stage a long vector");
    return fail(ECONNRESET, "a member of the group has gone, or cannot be reached by another");
}

/* With the lock. Removes a finished request from its group, and returns its status. */
static inline int retire_request(struct shfi_request *request)
{
    TAILQ_REMOVE(&request->group->requests, request, entry);
    return likely(!request->failures) ? 0 : explain_collective_failure(request);
}

int groups_report(struct shfi_window *window, struct shfi_event *events, int most)
{
    int count = 0;

    while (window->reporting_groups) {
        struct shfi_group *group = window->groups[__builtin_ctzll(window->reporting_groups)];

        for (struct shfi_request *request = TAILQ_FIRST(&group->requests), *next;
             request != group->running; request = next) {
            next = TAILQ_NEXT(request, entry);
            if (!request->wants_event)
                continue;
            if (count == most)
                return count;
            events[count++] = (struct shfi_event){.kind = SHFI_EVENT_COLLECTED,
                                                  .status = retire_request(request),
                                                  .cookie = request->collective->cookie};
            free(request);
        }
        window->reporting_groups &= ~group_bit(group);
    }
    return count;
}

/* Starting and waiting. */

/* Queues a request, and starts it if it is the first. Takes the lock, and returns holding it. */
static __rte_always_inline void submit_request(struct shfi_request *request, unsigned pauses)
{
    struct shfi_group *group = request->group;
    struct shfi_window *window = group->window;
    const bool is_valid =
        request->collective->kind == SHFI_BARRIER || !cau_check(&group->unit, request->collective);

    request->is_valid = is_valid;
    if (is_valid && cau_is_long(&group->unit, request->collective) &&
        unlikely(!group->unit.own_key))
        stage_open(group);
    window_enter(window);
    if (unlikely(atomic_load_explicit(&window->batch_due_at, memory_order_relaxed)))
        window_send_batch_now(
            window); /* a batch that is held back should not follow the collective */
    const bool is_first = !group->running;

    TAILQ_INSERT_TAIL(&group->requests, request, entry);
    window->busy_groups |= group_bit(group); /* even if it finishes here, to check the edges */
    if (likely(is_first))
        group->running = request;
    if (likely(is_first && !group->has_ended)) {
        cau_start(&group->unit, request->collective, is_valid);
        take_steps(group, window->crowded ? 0 : pauses);
    }
}

/* Waits a little where the next packet will come: at the hub's ports, or in a neighbour's entry. */
static void spin_for_packet(struct shfi_request *request)
{
    struct shfi_group *group = request->group;
    struct shfi_window *window = group->window;

    if (group->placement.host_count == 1) {
        take_steps(group, LATER_PAUSES);
        return;
    }
    const unsigned work = window->work;

    engine_run(window);
    if (!request->is_over && window->work == work && window_listen(window))
        engine_run(window);
}

static int test_request(struct shfi_request *request, bool will_wait)
{
    struct shfi_window *window = request->group->window;

    window_enter(window);
    if (will_wait && !request->is_over && !request->group->has_ended && !window->crowded)
        spin_for_packet(request);
    int status = request->is_over ? retire_request(request) : -EAGAIN;

    window_leave(window);
    return status;
}

static int attempt_request(void *request)
{
    return test_request(request, true);
}

static int await_request(struct shfi_request *request)
{
    struct shfi_window *window = request->group->window;
    int status = attempt_request(request);

    if (likely(status != -EAGAIN))
        return status;
    return window->hooks ? window->hooks->wait(window->hooks, status, attempt_request, request)
                         : window_wait(window, attempt_request, request);
}

static inline int may_wait(const struct shfi_window *window)
{
    return likely(!window->hooks || !window->hooks->in_handler)
               ? 0
               : fail(EDEADLK, "a handler cannot wait for a collective");
}

int shfi_group_start(shfi_group *group, const struct shfi_collective *collective,
                     shfi_request **result)
{
    if (!result && group->window->hooks)
        return fail(EINVAL, "a job has no events, so its collectives need a request");
    struct shfi_request *request = malloc(sizeof *request + sizeof *collective);

    if (!request)
        return fail_no_memory();
    *request =
        (struct shfi_request){.collective = memcpy(request + 1, collective, sizeof *collective),
                              .group = group,
                              .wants_event = !result};
    submit_request(request, 0);
    window_leave(group->window);
    if (result)
        *result = request;
    return 0;
}

int shfi_request_test(shfi_request *request)
{
    struct shfi_window *window = request->group->window;

    if (window->hooks)
        window->hooks->step(window->hooks);
    else
        window_progress(window);
    int status = test_request(request, false);

    if (status != -EAGAIN)
        free(request);
    return status;
}

int shfi_request_wait(shfi_request *request)
{
    int status = may_wait(request->group->window);

    if (status)
        return status;
    status = await_request(request);
    free(request);
    return status;
}

/* The blocking calls. */

static __rte_always_inline int run_blocking_collective(struct shfi_request *request)
{
    int error = may_wait(request->group->window);

    if (unlikely(error))
        return error;
    submit_request(request, FIRST_PAUSES);
    int status = likely(request->is_over) ? retire_request(request) : -EAGAIN;

    window_leave(request->group->window);
    return likely(status != -EAGAIN) ? status : await_request(request);
}

#define COLLECT(...)                                                                               \
    run_blocking_collective(                                                                       \
        &(struct shfi_request){&(const struct shfi_collective){__VA_ARGS__}, .group = group})

int shfi_group_barrier(shfi_group *group)
{
    return COLLECT(.kind = SHFI_BARRIER);
}

int shfi_group_bcast(shfi_group *group, void *data, size_t length, int root)
{
    return COLLECT(SHFI_BCAST, .output = data, .count = length, .root = root);
}

int shfi_group_reduce(shfi_group *group, const void *input, void *output, size_t count,
                      shfi_type type, shfi_function function, int root)
{
    return COLLECT(SHFI_REDUCE, input, output, count, type, function, .root = root);
}

int shfi_group_allreduce(shfi_group *group, const void *input, void *output, size_t count,
                         shfi_type type, shfi_function function)
{
    return COLLECT(SHFI_ALLREDUCE, input, output, count, type, .function = function);
}

int shfi_group_reduce_scatter(shfi_group *group, const void *input, void *output, size_t count,
                              shfi_type type, shfi_function function)
{
    return COLLECT(SHFI_REDUCE_SCATTER, input, output, count, type, .function = function);
}

int shfi_group_allgather(shfi_group *group, const void *input, void *output, size_t length)
{
    return COLLECT(SHFI_ALLGATHER, input, output, .count = length);
}

int shfi_group_alltoall(shfi_group *group, const void *input, void *output, size_t length)
{
    return COLLECT(SHFI_ALLTOALL, input, output, .count = length);
}
