#include "core/base/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/machine.h"
#include "core/base/process.h"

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

/* Returns whether the descriptor is readable. */
static bool sleep_between_turns(struct worker *worker, struct worker_sleep sleep)
{
    struct pollfd waits[] = {
        {worker->wakeups, POLLIN, 0}, {worker->alarm, POLLIN, 0}, {sleep.descriptor, POLLIN, 0}};
    const uint64_t now = now_ns(), left = sleep.until > now ? sleep.until - now : 0;
    eventfd_t count;

    ppoll(waits, RTE_DIM(waits),
          sleep.until == NEVER ? nullptr : &(struct timespec){left / SECOND, left % SECOND},
          nullptr);
    if (waits[0].revents)
        eventfd_read(worker->wakeups, &count);
    if (waits[1].revents)
        eventfd_read(worker->alarm, &count); /* a timerfd reads as an eventfd does */
    return waits[2].revents;
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;

    ask_for_short_slices();
    for (bool readable = false; !atomic_load(&worker->stopping);)
        readable = sleep_between_turns(worker, worker->turn(worker->object, readable));
    return NULL;
}

static void close_descriptors(struct worker *worker)
{
    close_private(&worker->wakeups);
    close_private(&worker->alarm);
    worker->turn = NULL;
}

int worker_start(struct worker *worker, const char *name, worker_turn *turn, void *object,
                 bool has_alarm)
{
    int error = 0;

    *worker = (struct worker){turn, object, .alarm = -1};
    worker->wakeups = PRIVATE(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (worker->wakeups < 0)
        error = fail_errno("cannot create an eventfd");
    else if (has_alarm && (worker->alarm = PRIVATE(
                               timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK))) < 0)
        error = fail_errno("cannot create a timer");
    else
        error = thread_start(&worker->thread, worker_main, worker);
    if (error)
        close_descriptors(worker);
    else
        pthread_setname_np(worker->thread, name);
    return error;
}

void worker_stop(struct worker *worker)
{
    if (!worker->turn)
        return;
    atomic_store(&worker->stopping, true);
    worker_wake(worker);
    pthread_join(worker->thread, NULL);
    close_descriptors(worker);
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
