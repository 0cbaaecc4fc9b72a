#include "support/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char scratch[] = "/tmp/shfi-test-XXXXXX";

/* The tests that stay root when root starts the suite, as patterns for SUITE/TEST. */
static const char *const root_tests[] = {
    "*/as_root_*",
    "containers/*", /* they run programs as two other users */
    "secondary/*",  /* they reserve hugepages */
};

static bool is_root_test(void)
{
    char name[512];

    snprintf(name, sizeof name, "%s/%s", criterion_current_test->category,
             criterion_current_test->name);
    for (size_t i = 0; i < sizeof root_tests / sizeof root_tests[0]; i++) {
        if (fnmatch(root_tests[i], name, 0) == 0)
            return true;
    }
    return false;
}

void need_root(const char *why)
{
    cr_assert(is_root_test(), "the name of a test that needs root must start with as_root_");
    if (geteuid() != 0)
        cr_skip_test("only root can %s", why);
}

static void lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    cr_assert_eq(getrlimit(resource, &limit), 0);
    limit.rlim_cur = limit.rlim_max = limit.rlim_max < most ? limit.rlim_max : most;
    cr_assert_eq(setrlimit(resource, &limit), 0);
}

static void become_user(uid_t user)
{
    int death_signal;

    prctl(PR_GET_PDEATHSIG, &death_signal);
    cr_assert(!setgroups(0, NULL) && !setgid(user) && !setuid(user), "cannot become user %u: %s",
              user, strerror(errno));
    /* A change of user clears both of these. */
    prctl(PR_SET_PDEATHSIG, death_signal);
    prctl(PR_SET_DUMPABLE, 1);
    setenv("HOME", "/nonexistent", 1);
    setenv("USER", "shfi-test", 1);
    setenv("LOGNAME", "shfi-test", 1);
    unsetenv("XDG_RUNTIME_DIR");
}

static void drop_privileges(void)
{
    const char *user = getenv("TEST_USER");
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    lower_limit(RLIMIT_NOFILE, STOCK_DESCRIPTORS);
    lower_limit(RLIMIT_MEMLOCK, STOCK_LOCKED_BYTES);
    if (geteuid() == 0 && user && strcmp(user, "0") != 0 && !is_root_test())
        become_user(strtoul(user, NULL, 10));
    if (geteuid() != 0)
        cr_assert_eq(syscall(SYS_capset, &header, none), 0);
}

/* Leaves out folders that this user cannot enter, which would make a missing program EACCES. */
static void set_path(void)
{
    char *inherited, *path;
    size_t length;
    FILE *stream = open_memstream(&path, &length);

    cr_assert_gt(asprintf(&inherited, "%s:/usr/sbin", getenv("PATH")), 0);
    fputs(TEST_BUILD "/app:" TEST_BUILD "/tests:" TEST_SOURCE "/tests/programs", stream);
    for (char *rest = inherited, *folder; (folder = strsep(&rest, ":"));) {
        if (access(folder, X_OK) == 0)
            fprintf(stream, ":%s", folder);
    }
    fclose(stream);
    setenv("PATH", path, 1);
    free(path);
    free(inherited);
}

void scratch_enter(void)
{
    drop_privileges();
    cr_assert_not_null(mkdtemp(scratch));
    cr_assert_eq(chdir(scratch), 0);
    set_path();
    setenv("SCRATCH", scratch, 1);
    setenv("SHFI_DIR", scratch, 1);
    setenv("RUNTIME_DIRECTORY", scratch, 1); /* where DPDK keeps its own files */
    /* In a user namespace, Open MPI would try to use the real root's folder in /tmp. */
    setenv("TMPDIR", scratch, 1);
    setenv("BUILD", TEST_BUILD, 1);
    setenv("SOURCE", TEST_SOURCE, 1);
}

void need_namespaces(void)
{
    if (sh("unshare --user --map-root-user --net true").status)
        cr_skip_test("this system does not allow user namespaces");
}

void need_no_sanitiser(const char *why)
{
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("under a sanitiser, %s", why);
#endif
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

void scratch_leave(void)
{
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Replaces *text with the contents of a file, and closes the file. */
static void read_and_close(int file, char **text)
{
    off_t size = lseek(file, 0, SEEK_END);

    free(*text);
    *text = calloc(1, size < 0 ? 1 : size + 1);
    cr_assert_eq(pread(file, *text, size, 0), size);
    close(file);
}

pid_t sh_start(const char *command, int in, int out, int err)
{
    const char *argv[] = {"timeout", "-k",       "5",  "100",   "bash",
                          "-o",      "pipefail", "-c", command, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    if (in < 0)
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    else
        posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    cr_assert_eq(posix_spawnp(&child, argv[0], &actions, NULL, (char **)argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

int sh_wait(pid_t child)
{
    int status;

    cr_assert_eq(waitpid(child, &status, 0), child);
    kill(-child, SIGKILL); /* timeout leads a process group: this ends any stragglers */
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

struct outcome sh(const char *format, ...)
{
    static struct outcome outcome;
    int out = memfd_create("out", MFD_CLOEXEC);
    int err = memfd_create("err", MFD_CLOEXEC);
    va_list arguments;
    char *command;

    va_start(arguments, format);
    cr_assert_gt(vasprintf(&command, format, arguments), 0);
    va_end(arguments);
    outcome.status = sh_wait(sh_start(command, -1, out, err));
    free(command);
    read_and_close(out, &outcome.out);
    read_and_close(err, &outcome.err);
    return outcome;
}

void assert_lines(struct outcome outcome, const char *text, int wanted)
{
    int count = 0;

    assert_succeeds(outcome);
    for (const char *at = outcome.out; (at = strstr(at, text)); at++)
        count++;
    cr_assert_eq(count, wanted, "'%s' came %d times in:\n%s%s", text, count, outcome.out,
                 outcome.err);
}

void write_memif_fabric(void)
{
    assert_succeeds(sh("umask 077; head -c 32 /dev/urandom | base64 >key; "
                       "port=\"port=net_memif,socket=$PWD/wire,socket-abstract=no,role\"; "
                       "printf '[fabric]\\nkey=key\\n" BAD_NETWORK
                       "\\n[host h0]\\nisr=1\\n%%s=server\\n[host h1]\\nisr=2\\n%%s=client\\n' "
                       "\"$port\" \"$port\" >fabric.ini"));
}
