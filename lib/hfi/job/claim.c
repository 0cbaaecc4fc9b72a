/* A claim is an abstract socket named after the rank, which the kernel frees with its process. */
#include "hfi/job/claim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/base/crc.h"
#include "core/base/machine.h"
#include "core/base/process.h"
#include "core/base/settings.h"
#include "hfi/job/launcher.h"

/* Three variables together tell a rank from every other on this host. */
static struct sockaddr_un claim_address(enum rank_kind kind)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *const identities[RANK_KINDS][3] = {
        [RANK_OF_SHFI_RUN] = {setting_name(SETTING_JOB), setting_name(SETTING_RANK),
                              setting_name(SETTING_RANKS)},
        [RANK_OF_PMIX] = {"PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_TMPDIR"},
    };
    uint64_t digests[RTE_DIM(identities[kind])];

    for (size_t i = 0; i < RTE_DIM(digests); i++) {
        const char *value = secure_getenv(identities[kind][i]);

        digests[i] = value ? checksum_crc64(value, strlen(value)) : 0;
    }
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
             "shfi-rank-%" PRIx64 "-%" PRIx64 "-%" PRIx64, digests[0], digests[1], digests[2]);
    return address;
}

/* Anyone can take an abstract name, so a claim counts only if it is this user's. */
static bool is_claimed_by_this_user(int socket, const struct sockaddr_un *address)
{
    struct ucred holder;

    if (connect(socket, (const struct sockaddr *)address, sizeof *address))
        return errno == EAGAIN; /* the holder never accepts, and its backlog is full */
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &holder, &(socklen_t){sizeof holder}) == 0 &&
           holder.uid == geteuid();
}

bool rank_claim(enum rank_kind kind)
{
    static _Atomic pid_t claimants[RANK_KINDS]; /* a forked child is not its parent */

    if (claimants[kind] == getpid())
        return true;
    const struct sockaddr_un address = claim_address(kind);
    int claim = PRIVATE(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (claim < 0)
        return true; /* with no descriptor left, joining will fail and say so */
    if (bind(claim, (const struct sockaddr *)&address, sizeof address) == 0 &&
        listen(claim, SOMAXCONN) == 0) {
        claimants[kind] = getpid();
        return true;
    }
    const bool is_taken = is_claimed_by_this_user(claim, &address);

    close_private(&claim);
    return !is_taken || claimants[kind] == getpid(); /* another of our threads was first */
}
