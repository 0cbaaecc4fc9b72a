#include "core/base/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/machine.h"
#include "core/base/process.h"

enum {
    LONGEST_TICK_MS = 8
};

/* The start of the kernel's struct sched_attr, which glibc 2.36 lacks. */
struct scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
};

/*
 * From Linux 6.12, a thread that asks for short time slices takes the CPU from a computing one as
 * soon as it wakes, rather than milliseconds later. Its share of the CPU stays the same.
 */
static void ask_for_short_slices(void)
{
    struct scheduling wish;

    if (syscall(SYS_sched_getattr, 0, &wish, sizeof wish, 0) || wish.policy != SCHED_OTHER)
        return;
    wish.slice_ns = 100 * MICROSECOND;
    syscall(SYS_sched_setattr, 0, &wish, 0);
}

static void *run(void *argument)
{
    struct worker *worker = argument;
    bool readable = false;
    eventfd_t count;

    ask_for_short_slices();
    while (!atomic_load(&worker->stopping)) {
        struct worker_rest rest = worker->turn(worker->object, readable);
        struct pollfd waits[] = {{worker->wakeups, POLLIN, 0},
                                 {worker->alarm, POLLIN, 0},
                                 {rest.watch ? worker->watched : -1, POLLIN, 0}};

        poll(waits, RTE_DIM(waits), rest.timeout_ms);
        if (waits[0].revents)
            eventfd_read(worker->wakeups, &count);
        if (waits[1].revents)
            eventfd_read(worker->alarm, &count); /* a timerfd reads as an eventfd does */
        readable = waits[2].revents;
    }
    return NULL;
}

/* It takes the alarm, even if it fails. */
static int start(struct worker *worker, const char *name, struct worker settings)
{
    *worker = settings;
    worker->wakeups = PRIVATE(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    const int error = worker->wakeups < 0 ? fail_errno("cannot create an eventfd")
                                          : thread_start(&worker->thread, run, worker);

    if (error) {
        worker->turn = NULL;
        close_private(&worker->wakeups);
        close_private(&worker->alarm);
        return error;
    }
    pthread_setname_np(worker->thread, name);
    return 0;
}

int worker_start(struct worker *worker, const char *name, int watched, worker_turn *turn,
                 void *object)
{
    return start(worker, name, (struct worker){turn, object, watched, .alarm = -1});
}

int worker_start_with_alarm(struct worker *worker, const char *name, int watched, worker_turn *turn,
                            void *object)
{
    const int alarm = PRIVATE(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));

    return alarm < 0 ? fail_errno("cannot create a timer")
                     : start(worker, name, (struct worker){turn, object, watched, .alarm = alarm});
}

void worker_stop(struct worker *worker)
{
    if (!worker->turn)
        return;
    atomic_store(&worker->stopping, true);
    worker_wake(worker);
    pthread_join(worker->thread, NULL);
    close_private(&worker->wakeups);
    close_private(&worker->alarm);
    worker->turn = NULL;
}

void worker_wake(struct worker *worker)
{
    if (worker->turn)
        eventfd_write(worker->wakeups, 1);
}

void worker_set_alarm(struct worker *worker, uint64_t at)
{
    if (worker->turn)
        timerfd_settime(worker->alarm, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = {at / SECOND, at % SECOND}}, nullptr);
}

struct worker_rest worker_stand_by(struct worker *worker, bool watch)
{
    worker->tick_ms = RTE_MIN(worker->tick_ms ? 2 * worker->tick_ms : 1, LONGEST_TICK_MS);
    return (struct worker_rest){worker->tick_ms, watch};
}
