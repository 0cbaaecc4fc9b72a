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
    struct standin *standin = argument;
    bool readable = false;
    eventfd_t count;

    ask_for_short_slices();
    while (!atomic_load(&standin->stopping)) {
        struct standin_rest rest = standin->turn(standin->object, readable);
        struct pollfd waits[] = {{standin->nudges, POLLIN, 0},
                                 {standin->alarm, POLLIN, 0},
                                 {rest.watch ? standin->watched : -1, POLLIN, 0}};

        poll(waits, RTE_DIM(waits), rest.timeout_ms);
        if (waits[0].revents)
            eventfd_read(standin->nudges, &count);
        if (waits[1].revents)
            eventfd_read(standin->alarm, &count); /* a timerfd reads as an eventfd does */
        readable = waits[2].revents;
    }
    return NULL;
}

/* It takes the alarm, even if it fails. */
static int start(struct standin *standin, const char *name, struct standin settings)
{
    *standin = settings;
    standin->nudges = PRIVATE(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    const int error = standin->nudges < 0 ? fail_errno("cannot create an eventfd")
                                          : thread_start(&standin->thread, run, standin);

    if (error) {
        standin->turn = NULL;
        close_private(&standin->nudges);
        close_private(&standin->alarm);
        return error;
    }
    pthread_setname_np(standin->thread, name);
    return 0;
}

int standin_start(struct standin *standin, const char *name, int watched, standin_turn *turn,
                  void *object)
{
    return start(standin, name, (struct standin){turn, object, watched, .alarm = -1});
}

int standin_start_with_alarm(struct standin *standin, const char *name, int watched,
                             standin_turn *turn, void *object)
{
    const int alarm = PRIVATE(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));

    return alarm < 0
               ? fail_errno("cannot create a timer")
               : start(standin, name, (struct standin){turn, object, watched, .alarm = alarm});
}

void standin_stop(struct standin *standin)
{
    if (!standin->turn)
        return;
    atomic_store(&standin->stopping, true);
    standin_nudge(standin);
    pthread_join(standin->thread, NULL);
    close_private(&standin->nudges);
    close_private(&standin->alarm);
    standin->turn = NULL;
}

void standin_nudge(struct standin *standin)
{
    if (standin->turn)
        eventfd_write(standin->nudges, 1);
}

void standin_set_alarm(struct standin *standin, uint64_t at)
{
    if (standin->turn)
        timerfd_settime(standin->alarm, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = {at / SECOND, at % SECOND}}, nullptr);
}

struct standin_rest standin_stand_by(struct standin *standin, bool watch)
{
    standin->tick_ms = RTE_MIN(standin->tick_ms ? 2 * standin->tick_ms : 1, LONGEST_TICK_MS);
    return (struct standin_rest){standin->tick_ms, watch};
}
