/* The libfabric provider when a peer is killed or stopped, and what it logs about failures. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugins/rig.h"

static void open_with_warnings(void)
{
    setenv("FI_LOG_LEVEL", "warn", 1);
    setenv("FI_LOG_SUBSYS", "domain", 1);
    rig_open();
    cr_assert_not_null(freopen("log", "w", stderr));
}

static void open_as_for_btl(void)
{
    setenv("FI_SHFI_BTL", "1", 1);
    rig_open();
}

TestSuite(ofi_failures, .init = open_with_warnings, .fini = rig_close);
TestSuite(ofi_btl, .init = open_as_for_btl, .fini = rig_close);

enum {
    BYTES = 1000000
};

static uint8_t local[BYTES], remote[1];

/* In memory that is shared with the child. */
struct child_export {
    char name[FI_NAME_MAX];
    uint64_t key;
    uint8_t memory[BYTES];
};

struct child {
    pid_t pid;
    fi_addr_t address;
    uint64_t key;
    const uint8_t *memory;
};

/* The child's body. Criterion's assertions cannot be used in a forked process. */
static void run_child(struct child_export *exported, int signal)
{
    struct fid_fabric *fabric;
    struct fid_mr *region;

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || fi_fabric(info->fabric_attr, &fabric, NULL) ||
        fi_domain(fabric, info, &b.domain, NULL) ||
        fi_av_open(b.domain, &(struct fi_av_attr){0}, &b.av, NULL) ||
        fi_av_insert(b.av, exported->name, 1, NULL, 0, NULL) != 1 ||
        fi_endpoint(b.domain, info, &b.ep, NULL) || fi_ep_bind(b.ep, &b.av->fid, 0) ||
        fi_enable(b.ep) || fi_getname(&b.ep->fid, exported->name, &(size_t){FI_NAME_MAX}) ||
        fi_mr_reg(b.domain, exported->memory, BYTES, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
                  &region, NULL))
        _exit(1);
    exported->key = fi_mr_key(region);
    while (signal == SIGKILL && fi_inject(b.ep, "last", 4, 0) == -FI_EAGAIN)
        usleep(1000);
    _exit(raise(signal) || pause());
}

/*
 * Forks a process that registers memory and then raises `signal`, which is SIGSTOP or SIGKILL.
 * Before SIGKILL, it sends the message "last" to side a.
 */
static struct child start_child(int signal)
{
    struct child_export *exported =
        mmap(NULL, sizeof *exported, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;

    cr_assert_neq(exported, MAP_FAILED);
    assert_zero(fi_getname(&a.ep->fid, exported->name, &(size_t){FI_NAME_MAX}));
    struct child child = {.pid = fork(), .memory = exported->memory};

    if (child.pid == 0)
        run_child(exported, signal);
    cr_assert(waitpid(child.pid, &status, WUNTRACED) > 0 && !WIFEXITED(status));
    cr_assert_eq(fi_av_insert(a.av, exported->name, 1, &child.address, 0, NULL), 1);
    child.key = exported->key;
    return child;
}

Test(ofi_failures, the_memory_of_a_rank_that_was_killed_is_an_error_and_its_message_is_not)
{
    const struct child child = start_child(SIGKILL);
    const fi_addr_t dead = child.address;
    const ssize_t refused = fi_read(a.ep, local, BYTES, NULL, dead, 0, child.key, remote);

    cr_assert_eq(refused ? -refused : rig_next(&a).err, FI_ECONNRESET);
    assert_zero(fi_recv(a.ep, local, BYTES, NULL, dead, local));
    cr_assert(rig_expect(&a, local, 0).len == 4 && !memcmp(local, "last", 4));
    assert_zero(fi_recv(a.ep, local, BYTES, NULL, dead, local));
    rig_expect(&a, local, FI_ECONNRESET);
    assert_zero(fi_recvmsg(a.ep,
                           &(struct fi_msg){&(struct iovec){local, BYTES}, NULL, 1, dead, local, 0},
                           FI_MULTI_RECV));
    rig_expect(&a, local, FI_ECONNRESET);
}

Test(ofi_failures, closing_waits_for_a_write_that_was_injected_to_a_stopped_peer)
{
    const struct child child = start_child(SIGSTOP);
    char command[100];

    snprintf(command, sizeof command, "sleep 1.5; kill -CONT %d", child.pid);
    const pid_t waker = sh_start(command, -1, STDOUT_FILENO, STDOUT_FILENO);

    assert_zero(fi_inject_write(a.ep, "x", 1, child.address, 0, child.key));
    rig_close_side(&a);
    assert_zero(sh_wait(waker));
    cr_assert_eq(child.memory[0], 'x');
}

Test(ofi_failures, a_cause_is_warned_of_once_and_a_lack_of_regions_not_at_all)
{
    static struct fid_mr *regions[5000];
    size_t count = 0;
    int error = 0;

    for (int i = 0; i < 3; i++) {
        assert_zero(fi_read(a.ep, local, 1, NULL, B, 0, UINT64_C(1) << 40, NULL));
        rig_expect(&a, NULL, FI_EKEYREJECTED);
    }
    while (count < count_of(regions) &&
           !(error = fi_mr_reg(b.domain, local, 1, FI_REMOTE_READ, 0, 0, 0, &regions[count], NULL)))
        count++;
    cr_assert(error == -FI_ENOSPC && count == info->domain_attr->mr_cnt);
    while (count)
        assert_zero(fi_close(&regions[--count]->fid));
    assert_zero(fflush(stderr));
    assert_lines(sh("cat log"), "<warn>", 1);
}

Test(ofi_btl, a_lost_peer_is_reported_though_no_operation_names_it_and_at_each_send)
{
    const struct child child = start_child(SIGKILL);

    rig_expect(&a, NULL, FI_ECONNRESET);
    cr_assert_eq(fi_send(a.ep, "x", 1, NULL, child.address, local), -FI_ECONNRESET);
    rig_expect(&a, NULL, FI_ECONNRESET);
    rig_expect_nothing(&a);
}
