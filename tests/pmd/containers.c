/* Two testpmds that have nothing in common but one folder. */
#include <unistd.h>

#include "pmd/testpmd.h"

enum {
    FIRST_USER = 61001,
    SECOND_USER = 61002,
    GROUP = 61000
};

PROGRAM_SUITE(containers);

static struct program *start_inside(int user, const char *shm_size, const char *wrapper,
                                    const char *device)
{
    return testpmd_start((struct testpmd_plan){
        .prefix = text("container %d:%d meeting %s %s", user, GROUP, shm_size, wrapper),
        .devices = device});
}

static void check_containers(const char *shm_size, const char *wrapper, const char *arguments)
{
    if (geteuid() != 0)
        cr_skip_test("only root can run programs as two other users");
    if (sh("unshare --mount --pid --net --ipc --fork true").status)
        cr_skip_test("this system does not let root make namespaces");
    struct outcome outcome = sh("install -d -g %d -m 770 meeting", GROUP);

    assert_succeeds(outcome);
    arguments = text(",dir=/shared%s", arguments);
    struct program *source = start_inside(FIRST_USER, shm_size, wrapper, cable(1, 2, arguments));
    struct program *echo = start_inside(SECOND_USER, shm_size, wrapper, cable(2, 1, arguments));

    assert_flood_returns(source, echo, "macswap");
    assert_counters_add_up(source, echo, 0);
    outcome = sh("find meeting -type s -printf '%%U\\n' | sort -u");
    cr_assert_str_eq(outcome.out, text("%d\n%d\n", FIRST_USER, SECOND_USER));
    program_end(echo, 0);
    testpmd_await_link(source, 0, false);
    program_end(source, 0);
    outcome = sh("ls -A meeting");
    cr_assert_str_empty(outcome.out, "left behind: %s", outcome.out);
}

Test(containers, two_users_forward_from_their_own_mount_pid_and_network_namespaces)
{
    check_containers("64m", "", "");
}

Test(containers, one_page_of_dev_shm_is_enough)
{
    check_containers("4k", "", "");
}

Test(containers, zero_copy_works_between_containers)
{
    check_containers("4k", "", ",zero-copy=1");
}

Test(containers, each_may_be_root_in_a_user_namespace_of_its_own)
{
    if (geteuid() == 0 &&
        sh("setpriv --reuid %d unshare --user --map-root-user true", FIRST_USER).status)
        cr_skip_test("this system does not allow ordinary users their own user namespaces");
    check_containers("64m", "unshare --user --map-root-user", "");
}
