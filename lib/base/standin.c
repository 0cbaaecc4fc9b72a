#include "base/standin.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/process.h"

enum {
    LONGEST_TICK_MS = 8
};

static void *run(void *argument)
{
    struct standin *standin = argument;
    bool readable = false;
    eventfd_t nudges;

    while (!atomic_load(&standin->stopping)) {
        struct standin_rest rest = standin->turn(standin->object, readable);
        struct pollfd waits[] = {{standin->nudges, POLLIN, 0}, {standin->watched, POLLIN, 0}};

        poll(waits, rest.watch ? 2 : 1, rest.timeout_ms);
        if (waits[0].revents)
            eventfd_read(standin->nudges, &nudges);
        readable = waits[1].revents;
    }
    return NULL;
}

int standin_start(struct standin *standin, const char *name, int watched, standin_turn *turn,
                  void *object)
{

    *standin = (struct standin){.object = object, .watched = watched};
    standin->nudges = PRIVATE(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (standin->nudges < 0)
        return fail_errno("cannot create an eventfd");

    standin->turn = turn;
    int error = thread_start(&standin->thread, run, standin);

    if (error) {
        standin->turn = NULL;
        close_private(&standin->nudges);
        return error;
    }
    pthread_setname_np(standin->thread, name);
    return 0;
}

void standin_stop(struct standin *standin)
{
    if (!standin->turn)
        return;
    atomic_store(&standin->stopping, true);
    standin_nudge(standin);
    pthread_join(standin->thread, NULL);
    close_private(&standin->nudges);
    standin->turn = NULL;
}

void standin_nudge(struct standin *standin)
{
    if (standin->turn)
        eventfd_write(standin->nudges, 1);
}

struct standin_rest standin_stand_by(struct standin *standin, bool watch)
{
    standin->tick_ms = RTE_MIN(standin->tick_ms ? 2 * standin->tick_ms : 1, LONGEST_TICK_MS);
    return (struct standin_rest){standin->tick_ms, watch};
}
