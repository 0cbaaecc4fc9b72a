#include "job/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/number.h"

uint32_t launcher_new_job(void)
{
    return random_word() % INT32_MAX + 2;
}

int launcher_find(struct launcher *launcher)
{
    uint64_t rank, ranks, job, descriptor;
    socklen_t size = sizeof(int);
    int type = 0;

    *launcher = (struct launcher){.ranks = 1, .job = launcher_new_job(), .socket = -1};
    if (!secure_getenv(LAUNCHER_SOCKET))
        return 0;
    if (!parse_whole(secure_getenv(LAUNCHER_SOCKET), 0, INT_MAX, &descriptor) ||
        !parse_whole(secure_getenv(LAUNCHER_RANKS), 1, INT_MAX, &ranks) ||
        !parse_whole(secure_getenv(LAUNCHER_RANK), 0, ranks - 1, &rank) ||
        !parse_whole(secure_getenv(LAUNCHER_JOB), 1, UINT32_MAX, &job) ||
        getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) || type != SOCK_SEQPACKET)
        return fail(EBADF,
                    "this process has the variables of `shfi run` but not its socket: keep "
                    "descriptor $" LAUNCHER_SOCKET " open, or unset that variable to run alone");
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    *launcher = (struct launcher){rank, ranks, job, descriptor};
    return 0;
}

int launcher_exchange(const struct launcher *launcher, uint64_t mine, uint64_t *everyones)
{
    ssize_t bytes = launcher->ranks * sizeof mine;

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

void launcher_abandon(const struct launcher *launcher)
{
    if (launcher->socket >= 0)
        shutdown(launcher->socket, SHUT_RDWR);
}
